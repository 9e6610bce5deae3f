//! What one server says of itself.

use std::str::FromStr;

use consort_admin::Status;
use serde::{Serialize, Serializer};

use super::version::Versions;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Leading,
    Following,
    Observing,
    Standalone,
    ReadOnly,
    /// It runs, but is in no quorum.
    Looking,
    Unreachable,
}

impl State {
    /// From ZooKeeper's word for it in `srvr` and `mntr`.
    fn from_mode(mode: &str) -> Option<Self> {
        Some(match mode {
            "leader" => Self::Leading,
            "follower" => Self::Following,
            "observer" => Self::Observing,
            "standalone" => Self::Standalone,
            "read-only" => Self::ReadOnly,
            _ => return None,
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Leading => "LEADING",
            Self::Following => "FOLLOWING",
            Self::Observing => "OBSERVING",
            Self::Standalone => "STANDALONE",
            Self::ReadOnly => "READ-ONLY",
            Self::Looking => "LOOKING",
            Self::Unreachable => "UNREACHABLE",
        }
    }

    pub fn serves(self) -> bool {
        matches!(self, Self::Leading | Self::Following | Self::Observing | Self::Standalone)
    }
}

impl Serialize for State {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Figures {
    #[serde(serialize_with = "hexadecimal")]
    pub zxid: u64,
    pub epoch: u64,
    pub clients: u64,
    pub znodes: u64,
    pub outstanding: Option<u64>,
    /// Requests since it started.
    pub received: Option<u64>,
    /// The mean over those, in milliseconds.
    #[serde(skip)]
    pub latency: Option<f64>,
}

impl Figures {
    fn new(zxid: u64, clients: u64, znodes: u64) -> Self {
        Self {
            zxid,
            epoch: zxid >> 32,
            clients,
            znodes,
            outstanding: None,
            received: None,
            latency: None,
        }
    }

    /// A four-letter word counts the connection that asked, and counts the root twice.
    fn from_word(zxid: u64, connections: u64, nodes: u64) -> Self {
        Self::new(zxid, connections.saturating_sub(1), nodes.saturating_sub(1))
    }
}

fn hexadecimal<S: Serializer>(number: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{number:#x}"))
}

/// The value on the line that begins with `key`.
pub fn field<T: FromStr>(answer: &str, key: &str) -> Option<T> {
    answer.lines().find_map(|line| line.strip_prefix(key))?.trim().parse().ok()
}

/// A figure in the answer to `mntr`.
pub fn metric<T: FromStr>(mntr: &str, key: &str) -> Option<T> {
    field(mntr, &format!("zk_{key}\t"))
}

/// What one server has said of itself.
#[derive(Clone)]
pub struct Report {
    /// Its id, if that came in the same answer as its state.
    pub id: Option<u8>,
    pub state: State,
    pub figures: Option<Figures>,
    pub versions: Option<Versions>,
    /// Whether it runs Consort, and so has an ensemble version, even if it did not report one.
    pub is_consort: bool,
    /// Its answer to `mntr`, or nothing.
    pub mntr: String,
}

impl Report {
    /// A report with nothing but a state.
    pub fn bare(state: State) -> Self {
        let mntr = String::new();
        Self { id: None, state, figures: None, versions: None, is_consort: false, mntr }
    }

    /// Reads the answer to `srvr`, which does not say who gave it. `None` if it is no such thing.
    pub fn from_srvr(srvr: &str) -> Option<Self> {
        if srvr.contains("not currently serving") {
            return Some(Self::bare(State::Looking));
        }
        let text = |key| field::<String>(srvr, key);
        let state = State::from_mode(&text("Mode:")?)?;
        let zxid = u64::from_str_radix(text("Zxid:")?.strip_prefix("0x")?, 16).ok()?;
        let figures = Figures {
            outstanding: field(srvr, "Outstanding:"),
            received: field(srvr, "Received:"),
            latency: text("Latency min/avg/max:")?.split('/').nth(1)?.parse().ok(),
            ..Figures::from_word(zxid, field(srvr, "Connections:")?, field(srvr, "Node count:")?)
        };
        let is_consort = srvr.contains("-consort-");
        Some(Self { figures: Some(figures), is_consort, ..Self::bare(state) })
    }

    /// Reads Consort's answer to `mntr`. `None` for Apache ZooKeeper's, which has no id or zxid.
    pub fn from_mntr(mntr: &str) -> Option<Self> {
        let count = |key| metric::<u64>(mntr, key);
        let (connections, nodes) = (count("num_alive_connections")?, count("znode_count")?);
        let figures = Figures {
            outstanding: count("outstanding_requests"),
            received: count("packets_received"),
            latency: metric(mntr, "avg_latency"),
            ..Figures::from_word(count("zxid")?, connections, nodes)
        };
        Some(Self {
            id: Some(metric(mntr, "server_id")?),
            state: State::from_mode(&metric::<String>(mntr, "server_state")?)?,
            figures: Some(figures),
            versions: Some(Versions::from_mntr(mntr)),
            is_consort: true,
            mntr: mntr.to_owned(),
        })
    }

    /// Reads a Consort member's status page, which has no figures on requests.
    pub fn from_page(status: &Status) -> Self {
        let state = match status.state {
            consort_admin::ServerState::Leading if status.serving => State::Leading,
            consort_admin::ServerState::Following if status.serving => State::Following,
            consort_admin::ServerState::Observing if status.serving => State::Observing,
            _ => State::Looking,
        };
        let figures = Figures::new(status.zxid, status.connections, status.znodes);
        Self {
            id: Some(status.id),
            figures: state.serves().then_some(figures),
            versions: Some(Versions::from_page(status)),
            is_consort: true,
            ..Self::bare(state)
        }
    }
}

/// How many transactions lie between two zxids, which is unknown across epochs.
pub fn distance(earlier: u64, later: u64) -> Option<u64> {
    // A zxid is an epoch in its upper half, and a counter within that epoch in its lower half.
    let (earlier_counter, later_counter) = (earlier as u32, later as u32);
    let is_same_epoch = earlier >> 32 == later >> 32;
    // ZooKeeper's leader shows a new epoch before its first transaction, and its followers do not.
    let is_later_epoch_empty = later_counter == 0;
    if is_same_epoch || is_later_epoch_empty {
        Some(later_counter.saturating_sub(earlier_counter).into())
    } else {
        None
    }
}
