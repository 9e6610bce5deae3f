//! The `consort` binary. All of it is in the library, which the tests in `tests/` also link.

fn main() -> std::process::ExitCode {
    consort::main()
}
