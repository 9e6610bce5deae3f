//! Replays the log over a snapshot, and proves as it goes that nothing is missing.

use std::path::{Path, PathBuf};

use super::files::{DataFile, Files};
use super::log::Log;
use super::tree::Tree;
use super::{Error, Options, Summary, snapshot};

/// A zxid that some file shows to have existed. If the replay does not reach it, history is
/// missing.
struct RequiredZxid {
    zxid: u64,
    /// The file that shows it.
    evidence: PathBuf,
    /// What to say of that file if the replay does not reach the zxid.
    problem: String,
}

pub(super) struct Replay {
    tree: Tree,
    summary: Summary,
    required_zxids: Vec<RequiredZxid>,
    ignore_digest: bool,
}

impl Replay {
    /// Loads the newest sound snapshot.
    pub fn start(
        files: &Files,
        options: &Options,
        progress: &mut impl FnMut(&Path),
    ) -> Result<Self, Error> {
        let mut replay = Self {
            tree: Tree::initial(),
            summary: Summary::default(),
            required_zxids: Vec::new(),
            ignore_digest: options.ignore_digest,
        };
        for file in files.snapshots.iter().rev() {
            progress(&file.path);
            match snapshot::read(&file.path).map_err(Error::reading(&file.path)) {
                Ok(snapshot) => return Ok(replay.based_on(file, snapshot)),
                Err(Error::Damaged { cause, .. }) => {
                    let path = file.path.display();
                    replay.summary.warnings.push(format!("{path} was passed over: {cause}"));
                    let problem = format!("{cause}, and the older files do not make up for it");
                    replay.require_zxid(file.zxid, file, problem);
                }
                Err(error) => return Err(error),
            }
        }
        // ZooKeeper 3.4 takes no snapshot of its empty tree.
        match files.logs.first() {
            Some(DataFile { zxid: 1 | 0x1_0000_0001, .. }) => Ok(replay),
            first => Err(replay.damage_error(
                first.map_or(&options.data_dir, |log| &log.path),
                "there is no snapshot, and the log does not go back to the beginning".into(),
            )),
        }
    }

    fn based_on(mut self, file: &DataFile, snapshot: snapshot::Snapshot) -> Self {
        (self.tree, self.summary.zxid) = (snapshot.tree, file.zxid);
        self.summary.snapshot = Some(file.path.clone());
        let reaches = snapshot.reaches;
        if reaches <= file.zxid {
            self.summary.digest_matches = match file.zxid {
                0 => Some(true),
                _ => snapshot.digest.map(|digest| digest == self.tree.digest()),
            };
        }
        let problem = format!("it holds changes up to zxid {reaches:#x}, and the log does not");
        self.require_zxid(reaches, file, problem);
        self
    }

    pub fn zxid(&self) -> u64 {
        self.summary.zxid
    }

    pub fn apply(&mut self, file: &DataFile) -> Result<(), Error> {
        let path = &file.path;
        // The name is evidence even if the file is empty.
        self.check_follows(file.zxid, path)?;
        let mut log = Log::open(path).map_err(Error::reading(path))?;
        while let Some(transaction) = log.next().map_err(Error::reading(path))? {
            let (last, zxid) = (self.zxid(), transaction.zxid);
            if zxid <= last {
                continue;
            }
            self.check_follows(zxid, path)?;
            let before = self.tree.digest();
            let recorded = transaction.apply(&mut self.tree).map_err(Error::reading(path))?;
            // A transaction that failed may have no digest, so the last comparison still holds.
            let unchanged_match =
                self.summary.digest_matches.filter(|_| before == self.tree.digest());
            let matches = recorded.map(|digest| digest == self.tree.digest()).or(unchanged_match);
            // Zxids cannot show whether an epoch's last records are missing, but digests can.
            let diverged = (self.summary.digest_matches, matches) == (Some(true), Some(false));
            let skips_zxids = zxid != last + 1;
            if diverged && skips_zxids && !self.ignore_digest {
                let cause = format!(
                    "ZooKeeper's digest shows that changes are missing between zxids {last:#x} \
                     and {zxid:#x} (--ignore-digest imports without them)"
                );
                return Err(self.damage_error(path, cause));
            }
            self.required_zxids.retain(|required| !required.is_met_by(zxid));
            (self.summary.zxid, self.summary.digest_matches) = (zxid, matches);
            self.summary.transactions += 1;
        }
        if let Some(offset) = log.torn_at() {
            self.summary.warnings.push(format!(
                "{} ends in an unfinished record at byte {offset}, which was left out. A crash \
                 does that, and so does a copy that is cut short",
                path.display()
            ));
        }
        Ok(())
    }

    pub fn finish(mut self, data_dir: &Path) -> Result<(Tree, Summary), Error> {
        let last = self.zxid();
        if let Some(unmet) = self.required_zxids.iter().find(|required| !required.is_met_by(last)) {
            return Err(Error::damaged(&unmet.evidence, &unmet.problem));
        }
        if self.summary.digest_matches == Some(false) {
            let cause = format!(
                "at zxid {last:#x} the tree does not have the digest that ZooKeeper recorded, so \
                 changes are missing or this member differs from the others"
            );
            if !self.ignore_digest {
                let cause = format!("{cause} (--ignore-digest imports it as it is)");
                return Err(self.damage_error(data_dir, cause));
            }
            self.summary.warnings.push(format!("{cause}. Check the result with `consort diff`"));
        }
        Ok((self.tree, self.summary))
    }

    fn require_zxid(&mut self, zxid: u64, evidence: &DataFile, problem: String) {
        if zxid > self.zxid() {
            self.required_zxids.push(RequiredZxid {
                zxid,
                evidence: evidence.path.clone(),
                problem,
            });
        }
    }

    /// Fails if transactions are missing between the last one applied and `zxid`.
    fn check_follows(&self, zxid: u64, path: &Path) -> Result<(), Error> {
        let last = self.zxid();
        let is_in_later_epoch = (zxid >> 32) > (last >> 32);
        let opens_epoch = is_in_later_epoch && zxid as u32 == 1;
        if zxid <= last.saturating_add(1) || opens_epoch {
            return Ok(());
        }
        let cause = format!("the transactions between zxids {last:#x} and {zxid:#x} are missing");
        Err(self.damage_error(path, cause))
    }

    /// The error for missing history. It repeats the warnings so far, since a file that was skipped
    /// is the likely cause.
    fn damage_error(&self, path: &Path, cause: String) -> Error {
        let causes = [cause].into_iter().chain(self.summary.warnings.iter().cloned());
        Error::damaged(path, causes.collect::<Vec<_>>().join("; "))
    }
}

impl RequiredZxid {
    /// No transaction has an epoch's zxid 0, though a snapshot may.
    fn is_met_by(&self, zxid: u64) -> bool {
        zxid == self.zxid || (self.zxid as u32 == 0 && zxid > self.zxid)
    }
}
