//! Requests that change znodes. The order of the checks is ZooKeeper's, and clients rely on it.

use std::borrow::Cow;

use consort_wire::{Acl, Create, CreateMode, ErrorCode, EventType, List, MultiHeader, OpCode};
use consort_wire::{Put, Request, perms};

use crate::directory::Usage;
use crate::node::{Due, MAX_TTL_MS, Node, Offspring};
use crate::slab::Id;
use crate::{CONFIG, Caller, Changes, Kind, Rules, Stamp, StoredStat, Tree, acl, path};

const ANY_VERSION: i32 = -1;

impl Tree {
    /// Applies a create, delete, setData, setACL or multi, and on success appends the reply's body
    /// to `reply`. A multi that fails is `Ok`, with the errors in its body, as on the wire.
    #[expect(clippy::too_many_arguments, reason = "a log entry's fields, and two outputs")]
    pub fn write(
        &mut self,
        stamp: Stamp,
        session: i64,
        caller: &Caller,
        op: OpCode,
        body: &[u8],
        reply: Option<&mut Vec<u8>>,
        changes: &mut Changes,
    ) -> Result<(), ErrorCode> {
        self.session(session).ok_or(ErrorCode::SessionExpired)?;
        let allowance = acl::Allowance::for_request(body);
        let footprint = self.footprint();
        let is_full = caller.rules.max_footprint.is_some_and(|max| footprint >= max);
        let full_at = is_full.then_some(footprint);
        let mut write =
            Write { tree: self, stamp, session, caller, allowance, full_at, reply, changes };
        let request = Request::decode(op, body)?;
        if is_full && op != OpCode::Multi {
            write.apply_unless_it_grows(request)
        } else {
            write.apply(request)
        }
    }

    /// The childless TTL nodes whose time has run out at `now_ms`.
    pub fn expired_ttl_nodes(&self, now_ms: i64) -> impl Iterator<Item = String> {
        self.paths_due(Due::Expires { at_ms: i64::MIN }, Due::Expires { at_ms: now_ms })
    }

    /// The containers that have had a child, and have been empty ever since the transaction `zxid`.
    pub fn containers_empty_since(&self, zxid: i64) -> impl Iterator<Item = String> {
        self.paths_due(Due::Emptied { zxid: i64::MIN }, Due::Emptied { zxid })
    }

    fn paths_due(&self, first: Due, last: Due) -> impl Iterator<Item = String> {
        self.forest.due_between(first, last).map(|id| self.forest.pages().path(id))
    }

    /// Deletes an emptied container or an expired TTL node, and says whether the node was one.
    pub fn reap(&mut self, stamp: Stamp, path: &str, changes: &mut Changes) -> bool {
        let is_due = |&id: &Id| match self.forest[id].due() {
            Some(Due::Emptied { .. }) => true,
            Some(Due::Expires { at_ms }) => at_ms <= stamp.time_ms,
            None => false,
        };
        let found = self.forest.find(path).filter(is_due);
        found.map(|id| self.remove(stamp, id, path, changes)).is_some()
    }

    /// Publishes the membership in `/zookeeper/config`.
    pub fn set_config(&mut self, stamp: Stamp, text: &str, changes: &mut Changes) {
        self.put_data(stamp, self.config, CONFIG, Some(text.as_bytes()), -1, changes);
    }

    fn put_data(
        &mut self,
        stamp: Stamp,
        id: Id,
        path: &str,
        data: Option<&[u8]>,
        version: i32,
        changes: &mut Changes,
    ) {
        self.forest.rewrite(id, data, |node| {
            (node.mzxid, node.mtime, node.version) = (stamp.zxid, stamp.time_ms, version);
        });
        self.refresh_quotas(path);
        changes.push(EventType::DataChanged, path, self.forest.acl(id));
    }

    pub(crate) fn remove(&mut self, stamp: Stamp, id: Id, path: &str, changes: &mut Changes) {
        let parent = self.forest[id].parent;
        let parent_path = &path[..path.len() - self.forest[id].name().len() - 1];
        changes.push(EventType::Deleted, path, self.forest.acl(id));
        changes.push(EventType::ChildrenChanged, parent_path, self.forest.acl(parent));
        self.forest.unlink(id);
        let offspring = Offspring { pzxid: stamp.zxid, ..self.forest[parent].offspring() };
        self.forest.set_offspring(parent, offspring);
        self.refresh_quotas(path);
    }
}

/// One request being applied. Each operation makes all its checks before it changes anything.
struct Write<'a> {
    tree: &'a mut Tree,
    stamp: Stamp,
    session: i64,
    caller: &'a Caller,
    allowance: acl::Allowance,
    /// The tree's footprint before the request, if that had reached the limit.
    full_at: Option<u64>,
    reply: Option<&'a mut Vec<u8>>,
    changes: &'a mut Changes,
}

impl Write<'_> {
    fn apply(&mut self, request: Request) -> Result<(), ErrorCode> {
        match request {
            Request::Create(create) => self.create(create),
            Request::Delete { path, version } => self.delete(path, version),
            Request::SetData { path, data, version } => self.set_data(path, data, version),
            Request::SetAcl { path, acl, version } => self.set_acl(path, acl, version),
            Request::Check { path, version } => self.check(path, version),
            Request::Multi(entries) => {
                self.multi(entries);
                Ok(())
            }
            _ => Err(ErrorCode::Unimplemented),
        }
    }

    /// What a write adds depends on what it shares with other nodes, so it is tried and weighed.
    fn apply_unless_it_grows(&mut self, request: Request) -> Result<(), ErrorCode> {
        self.atomically(|write| {
            write.apply(request)?;
            if write.has_grown_a_full_tree() { Err(ErrorCode::QuotaExceeded) } else { Ok(()) }
        })
    }

    fn has_grown_a_full_tree(&self) -> bool {
        self.full_at.is_some_and(|before| self.tree.footprint() > before)
    }

    /// If `steps` fails, its changes, its events and its part of the reply are taken back.
    fn atomically<E>(&mut self, steps: impl FnOnce(&mut Self) -> Result<(), E>) -> Result<(), E> {
        let reply_start = self.reply.as_ref().map_or(0, |out| out.len());
        let first_change = self.changes.len();
        self.tree.forest.begin();
        let outcome = steps(self);
        if outcome.is_ok() {
            self.tree.forest.commit();
        } else {
            self.tree.forest.roll_back();
            self.changes.truncate(first_change);
            if let Some(out) = &mut self.reply {
                out.truncate(reply_start);
            }
        }
        outcome
    }

    fn create(&mut self, create: Create) -> Result<(), ErrorCode> {
        let mode = CreateMode::from_code(create.flags).ok_or(ErrorCode::BadArguments)?;
        let kind = kind_of(&create, mode, self.session, self.caller.rules)?;
        let (parent_path, _) = path::split(create.path)?;
        let acl = acl::resolve(create.acl, self.caller, &mut self.allowance)?;
        let parent = self.tree.open(parent_path, self.caller, perms::CREATE)?;
        let sequence = self.tree.forest[parent].offspring().created;
        let path = match mode.is_sequential() {
            true => Cow::Owned(numbered(create.path, sequence)),
            false => Cow::Borrowed(create.path),
        };
        if self.caller.rules.max_path_bytes.is_some_and(|max| path.len() as u64 > max) {
            return Err(ErrorCode::BadArguments);
        }
        let name = &path[parent_path.len() + 1..];
        // The parent's path leads to a node, so it is valid, unless it makes this one `//name`.
        if parent_path == "/" || !path::is_name(name) {
            path::validate(&path)?;
        }
        if path == "/" || self.tree.forest.child(parent, name.as_bytes()).is_some() {
            return Err(ErrorCode::NodeExists);
        }
        if self.tree.forest[parent].kind().session().is_some() {
            return Err(ErrorCode::NoChildrenForEphemerals);
        }
        self.check_quotas(parent_path, Usage { nodes: 1, bytes: length(create.data) })?;

        let forest = &mut self.tree.forest;
        let (acl, stat) = (forest.acls.acquire(&acl), StoredStat::created(self.stamp));
        let id = forest.link(Node::new(parent, name, create.data, acl, kind, stat));
        let offspring = Offspring { created: sequence.wrapping_add(1), pzxid: self.stamp.zxid };
        forest.set_offspring(parent, offspring);
        self.changes.push(EventType::Created, &path, forest.acl(id));
        self.changes.push(EventType::ChildrenChanged, parent_path, forest.acl(parent));
        if let Some(out) = &mut self.reply {
            out.put_string(&path);
        }
        if create.op != OpCode::Create {
            self.reply_stat(id);
        }
        self.tree.refresh_quotas(&path);
        Ok(())
    }

    fn delete(&mut self, path: &str, version: i32) -> Result<(), ErrorCode> {
        if path::is_system(path) {
            return Err(ErrorCode::BadArguments);
        }
        let (parent_path, name) = path::split(path)?;
        let parent = self.tree.open(parent_path, self.caller, perms::DELETE)?;
        // `//a` has the root for a parent, but is not `/a`.
        let id = self.tree.forest.child(parent, name.as_bytes()).filter(|_| parent_path != "/");
        let id = id.ok_or(ErrorCode::NoNode)?;
        next_version(self.tree.forest[id].version, version)?;
        if self.tree.forest[id].directory().is_some() {
            return Err(ErrorCode::NotEmpty);
        }
        self.tree.remove(self.stamp, id, path, self.changes);
        Ok(())
    }

    fn set_data(&mut self, path: &str, data: Option<&[u8]>, version: i32) -> Result<(), ErrorCode> {
        let id = self.open_valid(path, perms::WRITE)?;
        let node = &self.tree.forest[id];
        self.check_quotas(path, Usage { nodes: 0, bytes: length(data) - node.data_len() })?;
        let version = next_version(node.version, version)?;
        self.tree.put_data(self.stamp, id, path, data, version, self.changes);
        self.reply_stat(id);
        Ok(())
    }

    fn set_acl(&mut self, path: &str, acl: List<Acl>, version: i32) -> Result<(), ErrorCode> {
        path::validate(path)?;
        let acl = acl::resolve(acl, self.caller, &mut self.allowance)?;
        let id = self.tree.open(path, self.caller, perms::ADMIN)?;
        let forest = &mut self.tree.forest;
        let mut node = forest[id].clone();
        node.set_aversion(next_version(node.aversion(), version)?);
        node.acl = forest.acls.acquire(&acl);
        forest.swap(id, node);
        self.reply_stat(id);
        Ok(())
    }

    fn check(&self, path: &str, version: i32) -> Result<(), ErrorCode> {
        let id = self.open_valid(path, perms::READ)?;
        next_version(self.tree.forest[id].version, version).map(drop)
    }

    fn multi(&mut self, entries: List<Request>) {
        let outcome = self.atomically(|write| write.apply_entries(entries));
        let Some(out) = &mut self.reply else { return };
        if let Err((failed, error)) = outcome {
            let outcomes = std::iter::repeat_n(Ok(()), failed).chain([Err(error)]);
            let outcomes = outcomes.chain(std::iter::repeat(Err(ErrorCode::RuntimeInconsistency)));
            outcomes.take(entries.len()).for_each(|each| MultiHeader::write_failure(each, out));
        }
        out.put_record(&MultiHeader::END);
    }

    /// An error comes with the index of the entry to blame.
    fn apply_entries(&mut self, entries: List<Request>) -> Result<(), (usize, ErrorCode)> {
        // A later entry may free what an earlier one took, so a full tree judges them together.
        let mut grown_since = None;
        for (index, entry) in entries.iter().map(as_entry).enumerate() {
            if let Some(out) = &mut self.reply {
                out.put_record(&MultiHeader::success(match entry.op() {
                    OpCode::CreateContainer | OpCode::CreateTtl => OpCode::Create2,
                    op => op,
                }));
            }
            self.apply(entry).map_err(|error| (index, error))?;
            grown_since = self.has_grown_a_full_tree().then(|| grown_since.unwrap_or(index));
        }
        grown_since.map_or(Ok(()), |index| Err((index, ErrorCode::QuotaExceeded)))
    }

    /// Finds a node whose path must be valid. A path that leads to a node is, unless it is empty.
    fn open_valid(&self, path: &str, wanted: i32) -> Result<Id, ErrorCode> {
        let found = self.tree.open(path, self.caller, wanted);
        if found.is_err() || path.is_empty() {
            path::validate(path)?;
        }
        found
    }

    fn check_quotas(&self, path: &str, change: Usage) -> Result<(), ErrorCode> {
        let refused = self.caller.rules.enforce_quota && self.tree.exceeds_quota(path, change);
        if refused { Err(ErrorCode::QuotaExceeded) } else { Ok(()) }
    }

    fn reply_stat(&mut self, id: Id) {
        if let Some(out) = &mut self.reply {
            out.put_record(&self.tree.forest.stat(id));
        }
    }
}

/// In a multi, and only there, the flags are enough to make a container.
fn as_entry(request: Request) -> Request {
    match request {
        Request::Create(create) if create.flags == CreateMode::Container.code() => {
            Request::Create(Create { op: OpCode::CreateContainer, ..create })
        }
        other => other,
    }
}

fn kind_of(
    create: &Create,
    mode: CreateMode,
    session: i64,
    rules: Rules,
) -> Result<Kind, ErrorCode> {
    match (create.op, mode.is_ttl()) {
        (_, true) if !rules.extended_types => Err(ErrorCode::Unimplemented),
        (OpCode::CreateTtl, true) if (1..=MAX_TTL_MS).contains(&create.ttl_ms) => {
            Ok(Kind::Ttl { millis: create.ttl_ms })
        }
        (OpCode::CreateTtl, _) | (_, true) => Err(ErrorCode::BadArguments),
        (OpCode::CreateContainer, _) => Ok(Kind::Container),
        _ if mode.is_ephemeral() => Ok(Kind::Ephemeral { session }),
        _ => Ok(Kind::Persistent),
    }
}

fn numbered(prefix: &str, sequence: i32) -> String {
    use std::fmt::Write;
    let mut path = String::with_capacity(prefix.len() + 11);
    _ = write!(path, "{prefix}{sequence:010}");
    path
}

/// A version that wraps around skips -1, which a client could not name without meaning "any".
fn next_version(current: i32, expected: i32) -> Result<i32, ErrorCode> {
    match current.wrapping_add(1) {
        _ if expected != ANY_VERSION && expected != current => Err(ErrorCode::BadVersion),
        ANY_VERSION => Ok(0),
        next => Ok(next),
    }
}

fn length(data: Option<&[u8]>) -> i64 {
    data.map_or(0, |data| data.len() as i64)
}
