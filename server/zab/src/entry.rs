//! What the log holds. These types are stored on disk, so they change only with the
//! [`Version`](crate::Version).

use std::sync::Arc;

use bytes::Bytes;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use crate::{Membership, Phase, Zxid};

/// One proposal. It is logged, acknowledged, committed and truncated as a whole.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Entry {
    /// The zxid of its last transaction.
    pub zxid: Zxid,
    /// What the leader knew to be committed when it proposed this. A restart applies that much
    /// without waiting for a leader.
    pub committed: Zxid,
    /// The leader's wall clock, in milliseconds since 1970.
    pub time_ms: i64,
    /// What is proposed.
    pub body: Body,
}

/// The content of an [`Entry`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Body {
    /// Transactions, which take consecutive zxids. The marker that opens an epoch has none.
    Data(Vec<Submission>),
    /// Governs quorums from the moment that it is logged.
    Membership(#[serde(deserialize_with = "founded")] Arc<Membership>),
}

/// No leader proposes an unfounded membership, and one that found it in its log would try to found
/// the ensemble a second time.
fn founded<'de, D: Deserializer<'de>>(from: D) -> Result<Arc<Membership>, D::Error> {
    let membership = Arc::<Membership>::deserialize(from)?;
    if membership.phase == Phase::Unfounded {
        return Err(D::Error::custom("an entry holds an unfounded membership"));
    }
    Ok(membership)
}

/// Transactions from one member.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Submission {
    /// The process that it came from; see [`Settings::stream`](crate::Settings::stream).
    pub stream: u64,
    /// Its place in that stream.
    pub sequence: u64,
    /// How many transactions the payload holds; at least one.
    pub count: u32,
    /// The encoded transactions. Opaque to this crate.
    pub payload: Bytes,
}

impl Entry {
    /// The transactions that it holds, which for a membership is none.
    pub fn submissions(&self) -> &[Submission] {
        match &self.body {
            Body::Data(submissions) => submissions,
            Body::Membership(_) => &[],
        }
    }

    /// The zxid of its first transaction.
    pub fn first_zxid(&self) -> Zxid {
        let count: u64 = self.submissions().iter().map(|s| u64::from(s.count)).sum();
        Zxid(self.zxid.0.saturating_sub(count.saturating_sub(1)))
    }

    /// Roughly the memory that it takes.
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.submissions().iter().map(Submission::size).sum::<usize>()
    }
}

impl Submission {
    pub(crate) fn size(&self) -> usize {
        size_of::<Self>() + self.payload.len()
    }
}
