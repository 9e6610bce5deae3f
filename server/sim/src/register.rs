//! Checks what clients saw of one znode, knowing nothing of the servers (I5).
//!
//! Each write is a multi that sets the znode's data to the write's [`Call`] and creates a
//! sequential child named after it. The children are thus a journal of the order in which writes
//! took effect, so that no search for a linearization is needed.

use std::collections::BTreeMap;
use std::fmt;

use crate::{CheckResult, Violation, ensure};

/// A request's place among all requests, in the order that they were made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Call(usize);

impl fmt::Display for Call {
    /// The data that the write sets, and the name of its child before the sequence number.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-", self.0)
    }
}

/// What a client asks of the znode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ask {
    /// A write with no condition.
    Write,
    /// A write on condition that the znode has this version.
    CompareAndSet(i32),
    /// A plain read, which may be stale.
    Read,
    /// A sync and a read, which together must be as fresh as a write.
    SyncedRead,
}

/// What a client is told.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The write took effect.
    Written {
        /// The version that it gave the znode.
        version: i32,
    },
    /// The write's condition did not hold.
    BadVersion,
    /// The znode as it was read.
    Read {
        /// Its data version.
        version: i32,
        /// Its data, which names the [`Call`] that wrote it.
        data: Vec<u8>,
    },
}

#[derive(Debug)]
struct Record {
    session: i64,
    ask: Ask,
    /// The newest version that any client knew of when the request was made.
    newest_when_asked: i32,
    /// `None` if the connection was lost first.
    answer: Option<Answer>,
}

/// The history of all clients' requests. Tell it of each request before sending it, and of each
/// answer after receiving it.
#[derive(Debug, Default)]
pub struct Register {
    records: Vec<Record>,
    newest: i32,
}

impl Register {
    /// Records a request that is about to be sent.
    pub fn ask(&mut self, session: i64, ask: Ask) -> Call {
        self.records.push(Record { session, ask, newest_when_asked: self.newest, answer: None });
        Call(self.records.len() - 1)
    }

    /// Records the answer to a request. A request whose connection is lost gets none.
    pub fn answer(&mut self, call: Call, answer: Answer) {
        let record = &mut self.records[call.0];
        self.newest = self.newest.max(record.lowest_version_given(&answer));
        record.answer = Some(answer);
    }

    /// A watch has shown that the znode has reached this version.
    pub fn hear_of(&mut self, version: i32) {
        self.newest = self.newest.max(version);
    }

    /// The newest version that any client has been shown.
    pub fn newest(&self) -> i32 {
        self.newest
    }

    /// Judges the history, given the znode's children once no write is under way.
    pub fn check(&self, children: &[impl AsRef<str>]) -> CheckResult {
        let journal = journal(children)?;
        let (newest, kept) = (self.newest, journal.len());
        ensure!(newest as usize <= kept, "I3: clients saw version {newest}, and {kept} are left");
        let mut versions = BTreeMap::new();
        for (version, &call) in (1..).zip(&journal) {
            ensure!(call.0 < self.records.len(), "I5: nobody made {call:?}");
            ensure!(versions.insert(call, version).is_none(), "I5: {call:?} took effect twice");
        }
        let mut seen_by_session = BTreeMap::new();
        for (index, record) in self.records.iter().enumerate() {
            let seen = seen_by_session.entry(record.session).or_insert(0);
            let written = versions.get(&Call(index)).copied();
            *seen = record.check(written, *seen, &journal).map_err(|Violation(fault)| {
                Violation(format!("I5: {fault}: {:?}, {record:?}, after {seen}", Call(index)))
            })?;
        }
        Ok(())
    }
}

impl Record {
    /// The version that the znode must have reached for this answer to be right.
    fn lowest_version_given(&self, answer: &Answer) -> i32 {
        match (answer, self.ask) {
            (Answer::Written { version } | Answer::Read { version, .. }, _) => *version,
            // Clients expect only versions that they have seen, so the znode has moved past it.
            (Answer::BadVersion, Ask::CompareAndSet(expected)) => expected + 1,
            (Answer::BadVersion, _) => i32::MAX,
        }
    }

    /// Takes the version that this request wrote and the one that its session had reached, and
    /// returns the one that the session has reached now.
    fn check(&self, written: Option<i32>, seen: i32, journal: &[Call]) -> Result<i32, Violation> {
        if let Some(version) = written {
            let answer_matches =
                self.answer.as_ref().is_none_or(|a| *a == Answer::Written { version });
            ensure!(answer_matches, "a write's answer hides that it made version {version}");
            let meets_condition = [Ask::Write, Ask::CompareAndSet(version - 1)].contains(&self.ask);
            ensure!(meets_condition, "a request made version {version}, against its condition");
            ensure!(
                version > self.newest_when_asked,
                "a write went in before one that had already been seen"
            );
            ensure!(version > seen, "a write overtook an earlier request of its session");
            return Ok(version);
        }
        match &self.answer {
            None => Ok(seen),
            Some(Answer::Written { .. }) => Err(Violation("an acknowledged write is lost".into())),
            Some(answer @ Answer::BadVersion) => Ok(seen.max(self.lowest_version_given(answer))),
            Some(Answer::Read { version, data }) => {
                let writer = journal[..*version as usize].last().map(Call::to_string);
                ensure!(*data == writer.unwrap_or_default().as_bytes(), "a read saw a lost write");
                ensure!(*version >= seen, "a session's read went back");
                let fresh = self.ask == Ask::Read || *version >= self.newest_when_asked;
                ensure!(fresh, "a read after a sync is stale");
                Ok(*version)
            }
        }
    }
}

/// The writes that took effect, in order. The one at index `n` made version `n + 1`.
fn journal(children: &[impl AsRef<str>]) -> Result<Vec<Call>, Violation> {
    let parse = |name: &str| {
        let (call, sequence) = name.split_once('-')?;
        Some((sequence.parse::<usize>().ok()?, Call(call.parse().ok()?)))
    };
    let by_sequence: BTreeMap<_, _> = children.iter().filter_map(|c| parse(c.as_ref())).collect();
    let gapless = by_sequence.keys().copied().eq(0..children.len());
    ensure!(gapless, "I5: sequence numbers are missing or repeated in {by_sequence:?}");
    Ok(by_sequence.into_values().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(version: i32) -> Option<Answer> {
        Some(Answer::Written { version })
    }

    fn read(version: i32, data: &str) -> Option<Answer> {
        Some(Answer::Read { version, data: data.into() })
    }

    /// Judges requests that were made one after another.
    fn judge(requests: &[(i64, Ask, Option<Answer>)], journal: &[usize]) -> String {
        let mut register = Register::default();
        for (session, ask, answer) in requests.iter().cloned() {
            let call = register.ask(session, ask);
            answer.into_iter().for_each(|answer| register.answer(call, answer));
        }
        let name = |(sequence, call)| format!("{call}-{sequence:010}");
        let children = Vec::from_iter(journal.iter().enumerate().map(name));
        register.check(&children).map_or_else(|violation| violation.0, |()| "ok".into())
    }

    #[test]
    fn a_write_without_an_answer_may_or_may_not_happen() {
        let requests = [(1, Ask::Write, written(1)), (1, Ask::Write, None)];
        assert_eq!(judge(&requests, &[0]), "ok");
        assert_eq!(judge(&requests, &[0, 1]), "ok");
        assert!(judge(&requests, &[0, 1, 1]).contains("twice"));
        assert!(judge(&requests, &[1]).contains("lost"));
        assert!(judge(&requests, &[]).contains("0 are left"));
    }

    #[test]
    fn only_another_sessions_plain_read_may_be_stale() {
        let after_write =
            |session, ask| judge(&[(1, Ask::Write, written(1)), (session, ask, read(0, ""))], &[0]);
        assert_eq!(after_write(2, Ask::Read), "ok");
        assert!(after_write(2, Ask::SyncedRead).contains("stale"));
        assert!(after_write(1, Ask::Read).contains("went back"));
    }

    #[test]
    fn writes_keep_the_order_of_time_and_of_their_session() {
        let in_turn = [(1, Ask::Write, written(2)), (2, Ask::Write, written(1))];
        assert!(judge(&in_turn, &[1, 0]).contains("already been seen"));
        let pipelined = [(1, Ask::Write, None), (1, Ask::Write, None)];
        assert!(judge(&pipelined, &[1, 0]).contains("overtook"));
    }

    #[test]
    fn conditions_and_values_must_match_the_journal() {
        let both = [(1, Ask::CompareAndSet(0), None), (2, Ask::CompareAndSet(0), None)];
        assert!(judge(&both, &[0, 1]).contains("against its condition"));
        let reads_lost_write =
            [(1, Ask::Write, None), (2, Ask::Write, None), (3, Ask::Read, read(1, "0-"))];
        assert!(judge(&reads_lost_write, &[1]).contains("saw a lost write"));
    }
}
