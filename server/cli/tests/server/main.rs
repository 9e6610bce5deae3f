//! `consort serve` and `consort dev` as real processes: settings, security, limits and monitoring.

mod access;
mod admin;
mod chart;
mod founding;
#[allow(dead_code, reason = "the command line's tests use the rest")]
#[path = "../cli/harness.rs"]
mod harness;
mod homes;
mod limits;
mod monitoring;
mod peers;
mod startup;
mod support;
mod tls;
mod trust;
mod words;
