//! The message with which a member renews its lease. The consensus layer carries it as a note.

use consort_zab::MemberId;
use serde::{Deserialize, Serialize};

use crate::logic::codec;
use crate::logic::service::capacity::CapacityReport;

/// What a member tells the leader each tick, as a ZooKeeper follower does in its reply to a ping.
#[derive(Serialize, Deserialize)]
pub(in crate::logic::service) struct Renewal {
    /// The sessions whose timeout the leader should restart.
    pub active_sessions: Vec<i64>,
    /// The member's own id, if its digest differs from the leader's.
    pub disputer: Option<MemberId>,
    /// Since ensemble version 2. It follows the other fields with no tag, so that a renewal without
    /// it has the bytes of version 1.
    #[serde(skip)]
    pub capacity: Option<CapacityReport>,
}

impl Renewal {
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = codec::to_vec(self);
        if let Some(report) = &self.capacity {
            codec::append(report, &mut bytes);
        }
        bytes
    }

    pub fn decode(bytes: &[u8]) -> postcard::Result<Self> {
        let (mut renewal, rest) = postcard::take_from_bytes::<Self>(bytes)?;
        if !rest.is_empty() {
            renewal.capacity = Some(postcard::from_bytes(rest)?);
        }
        Ok(renewal)
    }
}
