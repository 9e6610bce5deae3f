//! The command line, through the real binary, against Consort and Apache ZooKeeper.

/// Makes a test of each function for each server.
macro_rules! against_both {
    ($($test:ident),* $(,)?) => {
        mod consort {
            $(#[test] fn $test() { super::$test(crate::harness::consort()) })*
        }
        mod zookeeper {
            $(#[test] fn $test() { super::$test(consort_testkit::Program::zookeeper()) })*
        }
    };
}

mod balancer;
mod bench;
mod connecting;
mod data;
mod harness;
mod health;
mod lock;
mod recipes;
mod register;
mod shell;
mod tmux;
mod watch;
mod zkcli;
mod znodes;
