//! The `consort` program, as the tests of this package run it.
//!
//! Before a test runs, Cargo builds only the binaries of that test's own package. Running
//! `target/debug/consort` would therefore test whatever an earlier build had left there.

fn main() -> std::process::ExitCode {
    consort::main()
}
