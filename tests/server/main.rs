//! `consort serve` and `consort dev` as real processes: settings, security, limits and monitoring.

mod access;
mod admin;
mod founding;
mod homes;
mod limits;
mod monitoring;
mod peers;
mod startup;
mod support;
mod tls;
mod trust;
mod words;
