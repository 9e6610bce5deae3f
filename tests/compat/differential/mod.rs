//! Sends the same random requests to ZooKeeper 3.9.5 and to Consort, and compares all that comes
//! back, in order. `DIFFERENTIAL_SEEDS=100..200` runs other seeds.

mod script;
mod side;

use std::ops::Range;

use consort_testkit::{Ensemble, Program, Session};
use consort_wire::{ErrorCode, Request};

use crate::CONSORT;
use script::Script;
use side::Side;

const STEPS: usize = 500;
const STEPS_SHOWN: usize = 30;

/// The digest is that of `super:test`.
const CONFIG: &str = "extendedTypesEnabled=true
enforceQuota=true
DigestAuthenticationProvider.superDigest=super:D/InIHSb7yEEbrWz8b9l71RjZJU=";

fn seeds() -> Range<u64> {
    let range = std::env::var("DIFFERENTIAL_SEEDS").unwrap_or("0..8".into());
    let (first, end) = range.split_once("..").expect("a range such as 100..200");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn consort_answers_as_zookeeper_does() {
    let zookeeper =
        Ensemble::builder(Program::zookeeper()).config(CONFIG).config("forceSync=no").start();
    let consort = Ensemble::builder(Program::consort(CONSORT)).voters(3).config(CONFIG).start();
    for seed in seeds() {
        let mut script = Script::new(seed);
        let (mut reference, mut subject) = (Side::new(&zookeeper), Side::new(&consort));
        let mut history = Vec::new();
        for number in 0..STEPS {
            let step = script.next_step(number);
            let (expected, actual) = (reference.take(&step), subject.take(&step));
            history.push(format!("{number}: {step:?}\n    {}", expected.join("\n    ")));
            assert!(
                expected == actual,
                "seed {seed}, with ZooKeeper's answers:\n{}\nbut Consort's were:\n    {}",
                history[history.len().saturating_sub(STEPS_SHOWN)..].join("\n"),
                actual.join("\n    "),
            );
            script.learn(reference.take_created());
        }
        println!("seed {seed} agrees");
    }
}

#[test]
fn unlike_zookeeper_it_refuses_a_65th_identity() {
    let server = Ensemble::builder(Program::consort(CONSORT)).start();
    let mut client = Session::open(&server[1]).unwrap();
    for n in 1..=65 {
        let user = format!("user{n}:secret");
        let auth = Request::Auth { scheme: "digest", credential: user.as_bytes() };
        let expected = if n <= 64 { Ok(()) } else { Err(ErrorCode::AuthFailed) };
        assert_eq!(client.call(auth), expected);
    }
}
