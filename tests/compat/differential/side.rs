//! One ensemble's sessions, and their answers as text that does not depend on which server it is.
//!
//! A zxid is named after the write that got it, a session after the order of its opening, and a
//! time after the zxid that it must go with. Lists whose order is not promised are sorted.

use std::collections::HashMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use consort_testkit::{Ensemble, Member, Message, PATIENCE, Session};
use consort_wire::{Entry, List, OpCode, Reply, Request, SetWatches, Stat, WatchEvent};

use super::script::{Step, USERS};

#[derive(Default)]
pub struct Side<'a> {
    members: &'a [Member],
    clients: Vec<Session>,
    connections: usize,
    sessions: Vec<i64>,
    /// Every write's zxid, which must rise.
    writes: Vec<i64>,
    /// For each step, the last of `writes` by its end.
    step_zxids: Vec<i64>,
    times: HashMap<i64, i64>,
    created: Vec<String>,
}

impl<'a> Side<'a> {
    pub fn new(ensemble: &'a Ensemble) -> Self {
        let mut side = Self { members: ensemble.members(), ..Self::default() };
        side.clients = (0..USERS.len()).map(|session| side.connect(session, false)).collect();
        side
    }

    /// Takes the members in turn.
    fn connect(&mut self, session: usize, resume: bool) -> Session {
        self.connections += 1;
        let member = &self.members[self.connections % self.members.len()];
        let mut client = if resume {
            self.clients[session].resume_at(member).unwrap()
        } else {
            let client = Session::open(member).unwrap();
            self.sessions.push(client.id());
            client
        };
        assert!(self.sessions.contains(&client.id()), "the session was not resumed");
        if let Some(user) = USERS[session] {
            let auth = Request::Auth { scheme: "digest", credential: user.as_bytes() };
            assert_eq!(client.call(auth), Ok(()));
        }
        settle(std::slice::from_mut(&mut client));
        client
    }

    /// The paths created since the last call.
    pub fn take_created(&mut self) -> Vec<String> {
        std::mem::take(&mut self.created)
    }

    /// Returns a line for everything that any session receives because of the step.
    pub fn take(&mut self, step: &Step) -> Vec<String> {
        let (actor, messages) = self.act(step);
        let writes_before = self.writes.len();
        let changes = |op: OpCode| op.is_write() || op == OpCode::CloseSession;
        for message in messages.iter().filter(|message| message.op.is_some_and(changes)) {
            assert!(self.writes.last() < Some(&message.header.zxid), "a write's zxid did not rise");
            self.writes.push(message.header.zxid);
        }
        self.step_zxids.push(*self.writes.last().expect("the first step writes"));

        let mut received: Vec<_> = messages.into_iter().map(|message| (actor, message)).collect();
        if self.writes.len() > writes_before {
            received.extend(settle(&mut self.clients));
        }
        let mut lines: Vec<_> = received
            .iter()
            .map(|(to, message)| format!("#{to} {}", self.describe(message)))
            .collect();
        if matches!(step, Step::Close { .. }) {
            // Ephemeral nodes go in no fixed order.
            lines.sort();
        }
        lines
    }

    fn act(&mut self, step: &Step) -> (usize, Vec<Message>) {
        match *step {
            Step::Pipeline { session, ref requests } => {
                (session, self.clients[session].exchange(requests.clone()).unwrap())
            }
            Step::Close { session } => {
                let messages = self.clients[session].exchange([Request::CloseSession]).unwrap();
                self.clients[session] = self.connect(session, false);
                (session, messages)
            }
            Step::Move { session, since_step, ref watches } => {
                self.clients[session] = self.connect(session, true);
                let lists =
                    watches.each_ref().map(|paths| paths.iter().map(|p| &**p).collect::<Vec<_>>());
                let [data, exist, child, persistent, recursive] =
                    lists.each_ref().map(|l| List::of(l));
                let zxid = self.step_zxids[since_step];
                let set = Request::SetWatches(SetWatches {
                    zxid,
                    data,
                    exist,
                    child,
                    persistent,
                    recursive,
                });
                (session, self.clients[session].exchange([set]).unwrap())
            }
        }
    }

    fn describe(&mut self, Message { op, header, body }: &Message) -> String {
        let Some(op) = *op else {
            return format!(
                "{:?} at {}",
                WatchEvent::decode(body).unwrap(),
                self.zxid(header.zxid)
            );
        };
        if let Err(error) = header.outcome {
            return format!("{op:?}: {error:?} {body:?}");
        }
        let reply = Reply::decode(op, body).unwrap();
        // The length shows bytes that decoding would pass over.
        format!("{op:?} in {} bytes: {}", body.len(), self.reply(op, reply))
    }

    fn reply(&mut self, op: OpCode, reply: Reply) -> String {
        if let (true, Reply::Path(path) | Reply::Created(path, _)) = (op.is_create(), reply) {
            self.created.push(path.into());
        }
        match reply {
            Reply::Created(path, stat) => format!("{path} {}", self.stat(stat)),
            Reply::Stat(stat) => self.stat(stat),
            Reply::Data(data, stat) => format!("{data:?} {}", self.stat(stat)),
            Reply::Acl(acl, stat) => format!("{acl:?} {}", self.stat(stat)),
            Reply::Names(names) => sorted(names.iter()),
            Reply::Children(names, stat) => format!("{} {}", sorted(names.iter()), self.stat(stat)),
            Reply::Identities(all) => sorted(all.iter().map(|info| (info.scheme, info.user))),
            Reply::Multi(entries) => {
                let describe = |entry| match entry {
                    Entry::Done(op, reply) => format!("{op:?} {}", self.reply(op, reply)),
                    other => format!("{other:?}"),
                };
                entries.iter().map(describe).collect::<Vec<_>>().join(" | ")
            }
            other => format!("{other:?}"),
        }
    }

    fn zxid(&self, zxid: i64) -> String {
        self.writes
            .binary_search(&zxid)
            .map_or(format!("zxid {zxid}"), |nth| format!("write {nth}"))
    }

    fn stat(&mut self, stat: Stat) -> String {
        let Stat { czxid, mzxid, ctime, mtime, version, cversion, aversion, pzxid, .. } = stat;
        for (zxid, time) in [(czxid, ctime), (mzxid, mtime)] {
            assert_eq!(*self.times.entry(zxid).or_insert(time), time, "one zxid has two times");
            let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
            assert!(now.abs_diff(Duration::from_millis(time as u64)) < 5 * PATIENCE, "{stat:?}");
        }
        let zxids = [czxid, mzxid, pzxid].map(|zxid| self.zxid(zxid));
        let owner = self
            .sessions
            .iter()
            .position(|&id| id == stat.ephemeral_owner)
            .ok_or(stat.ephemeral_owner);
        let (versions, sizes) =
            ([version, cversion, aversion], [stat.data_length, stat.num_children]);
        format!("{zxids:?} versions {versions:?} sizes {sizes:?} owner {owner:?}")
    }
}

/// Waits until each client's member has caught up, and returns the events that this brought.
fn settle(clients: &mut [Session]) -> Vec<(usize, Message)> {
    clients.iter_mut().for_each(|client| client.send([Request::Sync { path: "/" }]).unwrap());
    let mut events = Vec::new();
    for (session, client) in clients.iter_mut().enumerate() {
        let mut messages = client.receive_until_answered().unwrap();
        assert_eq!(messages.pop().unwrap().header.outcome, Ok(()));
        events.extend(messages.into_iter().map(|event| (session, event)));
    }
    events
}

fn sorted<T: Ord + std::fmt::Debug>(items: impl Iterator<Item = T>) -> String {
    let mut items: Vec<_> = items.collect();
    items.sort();
    format!("{items:?}")
}
