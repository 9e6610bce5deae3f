//! Reads history for followers that are catching up, and gets round files that turn out damaged.
//!
//! The tree in memory holds all that such a file did, so the leader need not stop. It has the
//! store mark the file as damaged, which makes a snapshot due. A follower that is given nothing asks
//! again, and in time gets that snapshot.

use std::collections::BTreeMap;
use std::path::Path;

use consort_store::{Chunk, Error, Record, Store};
use consort_zab::{MemberId, SnapshotChunk, Zxid};

/// A follower does not say why it asks for a snapshot again. If it has had all of one this often,
/// the contents may be wrong in a way that the file's checksums cannot show.
const MOST_SENDS: u32 = 3;

#[derive(Default)]
pub(super) struct CatchUpReader {
    /// The furthest that a follower had come when it was refused the log that follows. A
    /// snapshot replaces all that a follower holds, so one that is not past this could take
    /// acknowledged entries from it.
    stranded_at: Zxid,
    /// For each follower, the snapshot that it was last sent the whole of.
    sent: BTreeMap<MemberId, Sent>,
    tree: Option<TreeSize>,
    /// A follower waits for a snapshot that is later than this.
    wanted_after: Option<Zxid>,
}

/// How large the tree was at a zxid, which is about what a snapshot of it would take.
#[derive(Clone, Copy)]
pub struct TreeSize {
    /// When it was measured.
    pub zxid: Zxid,
    /// What its names and values take.
    pub bytes: u64,
}

struct Sent {
    zxid: Zxid,
    times: u32,
}

impl CatchUpReader {
    pub fn set_tree_size(&mut self, tree: TreeSize) {
        self.tree = Some(tree);
    }

    /// Whether a follower that is at `after` had better be sent a snapshot than the log. If so, and
    /// the newest snapshot would leave as much log to send, a new one becomes due.
    pub fn prefers_snapshot(&mut self, store: &Store, after: Zxid) -> bool {
        let Some(tree) = self.tree else { return false };
        let is_far_behind = |zxid: Zxid| store.is_log_larger_than(tree.bytes, zxid.0, tree.zxid.0);
        if !is_far_behind(after) {
            return false;
        }
        self.stranded_at = self.stranded_at.max(after);
        let newest = store.snapshot().map_or(Zxid::ZERO, |newest| Zxid(newest.zxid)).max(after);
        if is_far_behind(newest) {
            self.wanted_after = self.wanted_after.max(Some(newest));
        }
        true
    }

    pub fn awaits_snapshot(&self, store: &Store) -> bool {
        let newest = store.snapshot().map(|newest| Zxid(newest.zxid));
        self.wanted_after.is_some() && newest <= self.wanted_after
    }

    /// `None` if the log does not reach back that far, or is damaged there.
    pub fn read_log(
        &mut self,
        store: &mut Store,
        after: Zxid,
        max_bytes: usize,
    ) -> Result<Option<Vec<Record>>, Error> {
        match store.read(after.0, max_bytes) {
            Ok(Some(records)) => {
                let goes_on = records.first().is_none_or(|first| first.zxid > after.0);
                assert!(goes_on, "a read of the log after {after} went back");
                Ok(Some(records))
            }
            Err(Error::Damaged { path, cause }) => {
                self.stranded_at = self.stranded_at.max(after);
                mark_damaged(store, &path, &cause).map(|()| None)
            }
            outcome => outcome,
        }
    }

    /// `at` is a snapshot and an offset, or `None` to begin one. `None` if the snapshot is gone or
    /// damaged, or there is none to begin.
    pub fn read_chunk(
        &mut self,
        store: &mut Store,
        peer: MemberId,
        at: Option<(Zxid, u64)>,
        max_bytes: usize,
    ) -> Result<Option<SnapshotChunk>, Error> {
        let at = at.or_else(|| self.choose_snapshot(store, peer).map(|zxid| (zxid, 0)));
        let Some((zxid, offset)) = at else { return Ok(None) };
        match store.read_snapshot_chunk(zxid.0, offset, max_bytes) {
            Ok(Some(Chunk { bytes, is_last })) => {
                assert!(!bytes.is_empty(), "a transfer moves on with every chunk");
                if is_last {
                    let times = self.times_sent(peer, zxid) + 1;
                    self.sent.insert(peer, Sent { zxid, times });
                }
                Ok(Some(SnapshotChunk { zxid, offset, bytes, is_last }))
            }
            Ok(None) => Ok(None),
            Err(Error::Damaged { path, cause }) => {
                mark_damaged(store, &path, &cause).map(|()| None)
            }
            Err(error) => Err(error),
        }
    }

    fn choose_snapshot(&mut self, store: &mut Store, peer: MemberId) -> Option<Zxid> {
        let newest = Zxid(store.snapshot()?.zxid);
        if self.times_sent(peer, newest) >= MOST_SENDS {
            tracing::warn!(
                "member {peer} has been sent the snapshot at {newest} {MOST_SENDS} times and asks \
                 again, so a new one takes its place. That member's log should say why"
            );
            self.sent.retain(|_, sent| sent.zxid != newest);
            store.mark_snapshot_damaged(newest.0);
        }
        let too_old = self.stranded_at.max(self.wanted_after.unwrap_or_default());
        Some(Zxid(store.snapshot()?.zxid)).filter(|&zxid| zxid > too_old)
    }

    fn times_sent(&self, peer: MemberId, zxid: Zxid) -> u32 {
        self.sent.get(&peer).filter(|sent| sent.zxid == zxid).map_or(0, |sent| sent.times)
    }
}

fn mark_damaged(store: &mut Store, path: &Path, cause: &str) -> Result<(), Error> {
    if store.mark_damaged(path)? {
        tracing::error!(
            "{}: {cause}. No data is lost, as a snapshot takes the place of this file. Check the \
             disk",
            path.display()
        );
    }
    Ok(())
}
