//! The four-letter words. Tools parse these answers, so they keep ZooKeeper's layout.

mod clients;
mod server;

use std::fmt::Display;

use consort_admin::{ServerState, Status};
use consort_config::{Deployment, WORDS};

use crate::logic::statistics::Summary;
use crate::runtime::handle::Handle;

const NOT_SERVING: &str = "This ZooKeeper instance is not currently serving requests\n";

/// `None` if the connection is just to be closed.
pub(crate) fn answer(member: &Handle, word: &str) -> Option<String> {
    if !member.config().words.allows(word) {
        let refusal = || format!("{word} is not executed because it is not in the whitelist.\n");
        return WORDS.contains(&word).then(refusal);
    }
    let (service, status) = (member.service(), member.status());
    Some(match (word, mode(member, &status)) {
        ("ruok", _) => "imok".to_owned(),
        ("isro", None) => "null".to_owned(),
        ("isro", Some(_)) => if status.serving { "rw" } else { "ro" }.to_owned(),
        ("envi", _) => server::environment(),
        // There is no trace log, so its mask selects nothing.
        ("gtmk" | "stmk", _) => "0".to_owned(),
        (_, None) => WORDS.contains(&word).then_some(NOT_SERVING)?.to_owned(),
        ("srvr", Some(mode)) => server::summary(member, &status, mode, ""),
        ("stat", Some(mode)) => {
            let listing = format!("Clients:\n{}", clients::connections(service, false));
            server::summary(member, &status, mode, &listing)
        }
        ("mntr", Some(mode)) => server::monitor(member, &status, mode),
        ("conf", _) => server::configuration(member),
        ("dirs", _) => server::directories(member),
        ("hash", _) => server::digest(member),
        ("cons", _) => clients::connections(service, true),
        ("dump", _) => clients::sessions(service),
        ("wchs", _) => clients::watch_summary(service),
        ("wchc", _) => clients::watches_by_session(service),
        ("wchp", _) => clients::watches_by_path(service),
        ("crst", _) => {
            service.connections().iter().for_each(|connection| connection.reset_traffic());
            "Connection stats reset.\n".to_owned()
        }
        ("srst", _) => {
            service.reset_traffic();
            "Server stats reset.\n".to_owned()
        }
        _ => return None,
    })
}

/// `None` while the member serves nobody.
fn mode(member: &Handle, status: &Status) -> Option<&'static str> {
    match status.state {
        _ if !status.serving => member.service().is_read_only().then_some("read-only"),
        _ if member.config().deployment == Deployment::Standalone => Some("standalone"),
        ServerState::Leading => Some("leader"),
        ServerState::Following => Some("follower"),
        ServerState::Observing => Some("observer"),
        ServerState::Looking => None,
    }
}

/// One line for each key and value.
fn lines(prefix: &str, separator: &str, pairs: &[(&str, &dyn Display)]) -> String {
    pairs.iter().map(|(key, value)| format!("{prefix}{key}{separator}{value}\n")).collect()
}

/// The least, mean and greatest latency in milliseconds. Only the mean has a fraction.
fn latencies(summary: Summary) -> (u64, f64, u64) {
    let mean_us = summary.total_us.checked_div(summary.count).unwrap_or(0);
    (summary.min_us / 1000, mean_us as f64 / 1000.0, summary.max_us / 1000)
}
