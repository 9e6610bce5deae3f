//! One of each message that members send to each other.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use consort_zab::{
    Body, Change, Checkpoint, ElectionState, Entry, FollowerMessage, Identity, LeaderMessage,
    Message, Notification, Priority, Refusal, Role, SnapshotChunk, Submission, Version, Zxid,
};

use super::Golden;
use crate::runtime::peers::Frame;
use crate::runtime::peers::hello::{Extension, Greeting, Hello};

pub(super) fn add_version_1(golden: &mut Golden) {
    for (name, notification) in notifications() {
        golden
            .add(&format!("notification-{name}"), &Frame::Zab(Message::Notification(notification)));
    }
    for (name, body) in orders() {
        golden.add(
            &format!("from-leader-{name}"),
            &Frame::Zab(Message::FromLeader { attempt: 3, body }),
        );
    }
    for (name, refusal) in refusals() {
        golden.add(&format!("refusal-{name}"), &refusal);
    }
    for (name, report) in reports() {
        golden.add(&format!("to-leader-{name}"), &Frame::Zab(Message::ToLeader(report)));
    }
    golden.add("introduce", &Frame::Introduce { id: 4, address: "four:2888".into() });
}

pub(super) fn add_version_2(golden: &mut Golden) {
    golden.add("stream", &Frame::Zab(Message::Stream(0x4444)));
    golden.add("flushed", &Frame::Zab(Message::Flushed(Zxid::new(7, 3))));
    golden.add("priority-slow-disk", &Priority::SlowDisk);
    golden.add_bytes("hello", &hello(Version::V2).encode());
}

fn hello(newest_version: Version) -> Hello {
    let hints = BTreeMap::from([(3, ([10, 0, 0, 3], 2888).into())]);
    let home = (newest_version > Version::V1).then(|| "zk-peers.apps.svc".into());
    Hello {
        oldest_version: Version::V1,
        greeting: Greeting { from: 1, to: 2, boot: 5, port: 2888, hints },
        extension: Extension { newest_version, home },
    }
}

#[tokio::test]
async fn a_hello_of_version_1_is_read_and_so_is_one_with_parts_from_a_later_release() {
    let released = "434e535254504552 00000001 0000000e 010205c816 0103000a000003c816";
    let released = hex::decode(released.replace(' ', "")).unwrap();
    assert_eq!(Hello::read(&mut &released[..]).await.unwrap(), hello(Version::V1));

    let mut later = hello(Version(3)).encode();
    later.push(0xff);
    later[15] += 1;
    assert_eq!(Hello::read(&mut &later[..]).await.unwrap(), hello(Version(3)));
}

fn notifications() -> [(&'static str, Notification); 5] {
    let notification = |priority, election_state| Notification {
        incarnation: 0x1111,
        identity: Some(Identity { ensemble: 0x2222, predecessor: Some(0x3333) }),
        bound: true,
        accepted_epoch: 7,
        last: Zxid::new(6, 9),
        delivered: Zxid::new(6, 8),
        up_to_date: false,
        priority,
        election_state,
    };
    let looking = ElectionState::Looking { asked_voters: vec![1, 2, 3], vote: Some(2) };
    [
        ("ineligible", notification(Priority::Ineligible, looking.clone())),
        ("backing-off", notification(Priority::BackingOff, looking.clone())),
        ("successor", notification(Priority::Successor, looking)),
        (
            "following",
            notification(Priority::Leaving, ElectionState::Following { leader: 2, epoch: 7 }),
        ),
        (
            "leading",
            notification(Priority::Normal, ElectionState::Leading { epoch: 7, agreed: true }),
        ),
    ]
}

fn submission() -> Submission {
    Submission { stream: 0x4444, sequence: 5, count: 2, payload: Bytes::from_static(b"payload") }
}

fn orders() -> [(&'static str, LeaderMessage); 10] {
    let (previous, zxid) = (Zxid::new(7, 1), Zxid::new(7, 3));
    let body = Body::Data(vec![submission()]);
    let entry = Arc::new(Entry { zxid, committed: previous, time_ms: 1_800_000_000_000, body });
    let bytes = Bytes::from_static(b"chunk");
    [
        ("resume", LeaderMessage::Resume(zxid)),
        (
            "snapshot",
            LeaderMessage::Snapshot(SnapshotChunk { zxid, offset: 4096, bytes, is_last: true }),
        ),
        ("propose", LeaderMessage::Propose { previous, entry }),
        ("commit", LeaderMessage::Commit(zxid)),
        ("catch-up-to", LeaderMessage::CatchUpTo(zxid)),
        ("probe", LeaderMessage::Probe(11)),
        (
            "confirmed",
            LeaderMessage::Confirmed { id: 12, checkpoint: Checkpoint { zxid, digest: 0x5555 } },
        ),
        ("accepted", LeaderMessage::ReconfigureOutcome { id: 13, outcome: Ok(zxid) }),
        (
            "refused",
            LeaderMessage::ReconfigureOutcome { id: 13, outcome: Err(Refusal::InProgress) },
        ),
        ("take-over", LeaderMessage::TakeOver),
    ]
}

fn refusals() -> [(&'static str, Refusal); 11] {
    [
        ("no-leader", Refusal::NoLeader),
        ("not-leader", Refusal::NotLeader),
        ("in-progress", Refusal::InProgress),
        ("stale-version", Refusal::StaleVersion(Zxid::new(7, 2))),
        ("no-voters", Refusal::NoVoters),
        ("not-caught-up", Refusal::NotCaughtUp(4)),
        ("no-quorum", Refusal::NoQuorum),
        ("no-successor", Refusal::NoSuccessor),
        ("interrupted", Refusal::Interrupted),
        ("other-history", Refusal::OtherHistory(0x6666)),
        ("not-a-founder", Refusal::NotAFounder),
    ]
}

fn reports() -> [(&'static str, FollowerMessage); 7] {
    let epoch_ends = vec![Zxid::new(5, 4), Zxid::new(6, 9)];
    let change = Change {
        expected_version: Some(Zxid::new(7, 2)),
        set: BTreeMap::from([(4, (Role::Observer, "four:2888".to_owned()))]),
        remove: vec![2],
        remove_others: true,
    };
    [
        (
            "follow",
            FollowerMessage::Follow { attempt: 3, epoch: 7, is_first_promise: true, epoch_ends },
        ),
        ("ack", FollowerMessage::Ack(Zxid::new(7, 3))),
        ("chunk-stored", FollowerMessage::ChunkStored),
        ("probed", FollowerMessage::Probed(11)),
        ("forward", FollowerMessage::Forward(submission())),
        ("confirm", FollowerMessage::Confirm { id: 12, note: Bytes::from_static(b"note") }),
        ("reconfigure", FollowerMessage::Reconfigure { id: 13, change }),
    ]
}
