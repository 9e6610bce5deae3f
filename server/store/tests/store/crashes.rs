//! Random work, cut short by random faults, compared with a model after every restart.

use consort_store::{
    DirectoryFormat, ErrorKind, Flush, Flushed, MemDisk, ObsoleteFiles, Result, SnapshotWriter,
    Store,
};
use fastrand::Rng;

use crate::{History, Opened, ROOMY, SMALL, append, checked_zxid, fill, open_with, zxid};

/// What a restart may find.
#[derive(Default)]
struct Model {
    history: History,
    /// How much of the history was vouched for, and how much of that can never be truncated.
    durable: usize,
    committed: usize,
    /// The history that a truncation or an install was about to leave.
    next_history: Option<History>,
    state: Option<Vec<u8>>,
    next_state: Option<Vec<u8>>,
    highest_epoch: u64,
}

impl Model {
    fn restarted(&mut self, Opened { state, history, .. }: &Opened) {
        assert!(*state == self.state || (state.is_some() && *state == self.next_state));
        if self.next_history.take().as_ref() == Some(history) {
            self.committed = history.len();
        } else {
            assert!(self.history.starts_with(history), "{history:x?} was never written");
            assert!(history.len() >= self.durable, "acknowledged records were lost");
        }
        self.committed = self.committed.min(history.len());
        (self.state, self.next_state) = (state.clone(), None);
        (self.history, self.durable) = (history.clone(), history.len());
    }

    fn replace_history(&mut self, next: History, step: impl FnOnce() -> Result<()>) -> Result<()> {
        self.next_history = Some(next.clone());
        step()?;
        (self.durable, self.history, self.next_history) = (next.len(), next, None);
        Ok(())
    }

    fn new_epoch(&mut self) -> u64 {
        self.highest_epoch += 1;
        zxid(self.highest_epoch, 1)
    }
}

/// One life of a process, with the jobs that other threads would have in hand.
struct Process<'a> {
    store: Store,
    model: &'a mut Model,
    rng: &'a mut Rng,
    writer: Option<SnapshotWriter>,
    obsolete: ObsoleteFiles,
    overlaps: bool,
    flushes: Vec<Flush>,
    flushed: Vec<Flushed>,
}

impl Process<'_> {
    fn step(&mut self) -> Result<()> {
        match self.rng.u8(..if self.overlaps { 80 } else { 20 }) {
            _ if self.model.state.is_none() => self.save_state()?,
            0 => self.save_state()?,
            1 => self.truncate()?,
            2 => self.install()?,
            3..=5 => self.advance_snapshot()?,
            6 => std::mem::replace(&mut self.obsolete, self.store.purge(None)).delete()?,
            7 => self.check_reads()?,
            8..=12 => {
                self.store.flush()?;
                assert_eq!(self.store.durable(), self.store.last());
            }
            13..20 => self.append()?,
            20..55 => self.begin_flush()?,
            55..65 => self.flushed.extend(take_any(&mut self.flushes, self.rng).map(Flush::run)),
            _ => {
                if let Some(flushed) = take_any(&mut self.flushed, self.rng) {
                    self.store.finish_flush(flushed)?;
                }
            }
        }
        assert_eq!(self.store.last(), self.model.history.last().copied().unwrap_or(0));
        self.model.durable = self.model.history.partition_point(|&z| z <= self.store.durable());
        Ok(())
    }

    fn save_state(&mut self) -> Result<()> {
        let state = vec![self.rng.u8(..); self.rng.usize(..1500)];
        self.model.next_state = Some(state.clone());
        if self.overlaps {
            self.store.raise_format(DirectoryFormat::V2, &state)?;
        }
        self.store.save_state(&state)?;
        self.model.state = self.model.next_state.take();
        Ok(())
    }

    fn append(&mut self) -> Result<()> {
        let last = self.store.last();
        let next = if self.rng.u8(..10) == 0 { self.model.new_epoch() } else { last + 1 };
        self.model.history.push(next);
        append(&mut self.store, [next])
    }

    fn begin_flush(&mut self) -> Result<()> {
        self.append()?;
        if self.store.may_begin_flush() {
            self.flushes.push(self.store.begin_flush()?);
        }
        Ok(())
    }

    fn truncate(&mut self) -> Result<()> {
        let kept = self.rng.usize(self.model.committed..=self.model.history.len());
        let next = self.model.history[..kept].to_vec();
        let after = next.last().copied().unwrap_or(0);
        self.model.replace_history(next, || self.store.truncate(after))
    }

    /// Installs another history, which often ends before records that this one holds.
    fn install(&mut self) -> Result<()> {
        let last = self.rng.u64(1..self.store.last() + 2);
        self.model.highest_epoch = self.model.highest_epoch.max(last >> 32);
        let mut writer = self.store.begin_replacement(last)?;
        fill(&mut writer, &[0, last])?;
        let staged = writer.stage()?;
        self.model.replace_history(vec![0, last], || self.store.install(staged))?;
        self.model.committed = 2;
        Ok(())
    }

    fn advance_snapshot(&mut self) -> Result<()> {
        if let Some(writer) = self.writer.take() {
            return self.store.add_snapshot(writer.finish()?).map(drop);
        }
        let Model { history, committed, .. } = &mut *self.model;
        *committed = self.rng.usize(*committed..=history.len());
        if let Some(&last) = history[..*committed].last() {
            fill(self.writer.insert(self.store.begin_snapshot(last)?), &history[..*committed])?;
        }
        Ok(())
    }

    fn check_reads(&mut self) -> Result<()> {
        let base = self.store.base();
        let held: Vec<_> = self.model.history.iter().copied().filter(|&z| z > base).collect();
        let mut read = Vec::new();
        while read.len() < held.len() {
            let after = read.last().copied().unwrap_or(base);
            let records = self.store.read(after, self.rng.usize(..3000))?.expect("a held zxid");
            assert!(!records.is_empty());
            read.extend(records.iter().map(checked_zxid));
        }
        assert_eq!(read, held);

        let all: Vec<_> = [base].into_iter().filter(|&z| z != 0).chain(held).collect();
        let epochs = all.chunk_by(|a, b| a >> 32 == b >> 32);
        let ends: Vec<_> = epochs.map(|epoch| epoch[epoch.len() - 1]).collect();
        assert_eq!(self.store.epoch_ends(), ends);
        for end in ends {
            assert!(self.store.read(end + 1, 1)?.is_none());
        }
        Ok(())
    }
}

fn take_any<T>(items: &mut Vec<T>, rng: &mut Rng) -> Option<T> {
    (!items.is_empty()).then(|| items.swap_remove(rng.usize(..items.len())))
}

fn run(seed: u64, overlaps: bool) {
    let (disk, mut rng, mut model) = (MemDisk::new(seed), Rng::with_seed(seed), Model::default());
    let log_dir = if rng.bool() { "/data" } else { "/log" };
    let options = if overlaps && rng.bool() { ROOMY } else { SMALL };
    for _ in 0..20 {
        match rng.u8(..6) {
            0 => disk.fail_sync_after(rng.u64(..20)),
            1 => {
                let used: u64 = disk.files().iter().map(|(_, bytes)| bytes).sum();
                disk.set_capacity(Some(used + rng.u64(..10_000)));
            }
            _ => disk.crash_after(rng.u64(..70)),
        }
        let life = open_with(&disk, log_dir, options).and_then(|opened| {
            model.restarted(&opened);
            let (store, model, rng) = (opened.store, &mut model, &mut rng);
            let (writer, obsolete, flushes, flushed) = Default::default();
            let mut process =
                Process { store, model, rng, writer, obsolete, overlaps, flushes, flushed };
            (0..40).try_for_each(|_| process.step())
        });
        if let Err(error) = life {
            assert_eq!(error.kind(), ErrorKind::Disk, "{error}");
        }
        disk.set_capacity(None);
        if rng.bool() { disk.kill() } else { disk.cut_power() }
    }
}

/// `SEEDS=100000` runs more.
fn run_seeds(overlaps: bool) {
    let seeds = std::env::var("SEEDS").map_or(500, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        assert!(std::panic::catch_unwind(|| run(seed, overlaps)).is_ok(), "seed {seed} failed");
    }
}

#[test]
fn no_fault_loses_acknowledged_history_or_revives_dropped_history() {
    run_seeds(false);
}

#[test]
fn no_fault_does_so_or_passes_for_damage_when_flushes_overlap() {
    run_seeds(true);
}
