//! Requests that change znodes. The order of the checks is ZooKeeper's, and clients rely on it.
//!
//! Every member runs these checks itself, on each committed request. [`Tree::write`] decodes the
//! request, and a method of [`Write`] checks it, changes the nodes, records the watch events and
//! appends the reply.

use std::borrow::Cow;
use std::cmp::Ordering;

use consort_wire::{Acl, Create, CreateMode, ErrorCode, EventType, List, MultiHeader, OpCode};
use consort_wire::{Put, Request, perms};

use crate::child_table::Usage;
use crate::node::{ChildStat, Cleanup, MAX_TTL_MS, Node};
use crate::slab::Id;
use crate::{CONFIG, Caller, Changes, Kind, Rules, Stamp, StoredStat, Tree, acl, path};

/// The expected version that matches every version.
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
        // The session may have expired while the request was on its way. An ephemeral node
        // created for it after that would never be deleted.
        self.session(session).ok_or(ErrorCode::SessionExpired)?;
        let auth_budget = acl::AuthBudget::for_request(body);
        let footprint = self.footprint();
        let is_full = caller.rules.max_footprint.is_some_and(|max| footprint >= max);
        let footprint_when_full = is_full.then_some(footprint);
        let mut write = Write {
            tree: self,
            stamp,
            session,
            caller,
            auth_budget,
            footprint_when_full,
            reply,
            changes,
        };
        let request = Request::decode(op, body)?;
        // A multi checks its own growth, so that it can say which of its entries is to blame.
        if is_full && op != OpCode::Multi {
            write.apply_unless_it_grows(request)
        } else {
            write.apply(request)
        }
    }

    /// The childless TTL nodes whose time has run out at `now_ms`.
    pub fn expired_ttl_nodes(&self, now_ms: i64) -> impl Iterator<Item = String> {
        self.paths_to_clean_up(
            Cleanup::Ttl { expires_at_ms: i64::MIN },
            Cleanup::Ttl { expires_at_ms: now_ms },
        )
    }

    /// The containers that have had a child, and have been empty ever since the transaction `zxid`.
    pub fn containers_empty_since(&self, zxid: i64) -> impl Iterator<Item = String> {
        self.paths_to_clean_up(
            Cleanup::EmptyContainer { since_zxid: i64::MIN },
            Cleanup::EmptyContainer { since_zxid: zxid },
        )
    }

    fn paths_to_clean_up(&self, first: Cleanup, last: Cleanup) -> impl Iterator<Item = String> {
        self.nodes.cleanups_between(first, last).map(|id| self.nodes.pages().path(id))
    }

    /// Deletes an emptied container or an expired TTL node, and says whether the node was one.
    pub fn reap(&mut self, stamp: Stamp, path: &str, changes: &mut Changes) -> bool {
        let Some(id) = self.nodes.find(path) else { return false };
        // The node was chosen before this transaction was committed. A client may have given it a
        // child since, or renewed its TTL, and then it must stay.
        let is_still_eligible = match self.nodes[id].cleanup() {
            Some(Cleanup::EmptyContainer { .. }) => true,
            Some(Cleanup::Ttl { expires_at_ms }) => expires_at_ms <= stamp.time_ms,
            None => false,
        };
        if is_still_eligible {
            self.remove(stamp, id, path, changes);
        }
        is_still_eligible
    }

    /// Publishes the membership in `/zookeeper/config`.
    pub fn set_config(&mut self, stamp: Stamp, text: &str, changes: &mut Changes) {
        self.put_data(stamp, self.config, CONFIG, Some(text.as_bytes()), -1, changes);
    }

    /// Sets a node's data without any check, and records the watch event.
    fn put_data(
        &mut self,
        stamp: Stamp,
        id: Id,
        path: &str,
        data: Option<&[u8]>,
        version: i32,
        changes: &mut Changes,
    ) {
        self.nodes.set_data(id, data, |node| {
            node.mzxid = stamp.zxid;
            node.mtime = stamp.time_ms;
            node.version = version;
        });
        self.refresh_quotas(path);
        changes.push(EventType::DataChanged, path, self.nodes.acl(id));
    }

    /// Deletes a childless node without any check, and records the watch events.
    pub(crate) fn remove(&mut self, stamp: Stamp, id: Id, path: &str, changes: &mut Changes) {
        let parent = self.nodes[id].parent;
        let parent_path = &path[..path.len() - self.nodes[id].name().len() - 1];
        changes.push(EventType::Deleted, path, self.nodes.acl(id));
        changes.push(EventType::ChildrenChanged, parent_path, self.nodes.acl(parent));
        self.nodes.remove(id);
        let child_stat = ChildStat { pzxid: stamp.zxid, ..self.nodes[parent].child_stat() };
        self.nodes.set_child_stat(parent, child_stat);
        self.refresh_quotas(path);
    }
}

/// Why a multi failed.
struct MultiFailure {
    /// The position of the entry to blame.
    index: usize,
    error: ErrorCode,
}

/// One request being applied. Each operation makes all its checks before it changes anything.
struct Write<'a> {
    tree: &'a mut Tree,
    stamp: Stamp,
    session: i64,
    caller: &'a Caller,
    auth_budget: acl::AuthBudget,
    /// The tree's footprint before the request, if that had reached the limit.
    footprint_when_full: Option<u64>,
    /// `None` on a member that does not hold the client's connection.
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

    /// Applies a request to a full tree, and rolls it back if the tree has grown. Its cost is not
    /// known beforehand, as that depends on what it shares with other nodes, such as its ACL.
    fn apply_unless_it_grows(&mut self, request: Request) -> Result<(), ErrorCode> {
        self.atomically(|write| {
            write.apply(request)?;
            if write.has_grown_a_full_tree() { Err(ErrorCode::QuotaExceeded) } else { Ok(()) }
        })
    }

    fn has_grown_a_full_tree(&self) -> bool {
        self.footprint_when_full.is_some_and(|before| self.tree.footprint() > before)
    }

    /// If `steps` fails, its changes, its events and its part of the reply are taken back.
    fn atomically<E>(&mut self, steps: impl FnOnce(&mut Self) -> Result<(), E>) -> Result<(), E> {
        let reply_start = self.reply.as_ref().map_or(0, |out| out.len());
        let first_change = self.changes.len();
        self.tree.nodes.begin();
        let outcome = steps(self);
        if outcome.is_ok() {
            self.tree.nodes.commit();
        } else {
            self.tree.nodes.roll_back();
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
        let acl = acl::resolve(create.acl, self.caller, &mut self.auth_budget)?;
        let parent = self.tree.find_permitted(parent_path, self.caller, perms::CREATE)?;
        let sequence = self.tree.nodes[parent].child_stat().created;
        let path = if mode.is_sequential() {
            Cow::Owned(with_sequence_number(create.path, sequence))
        } else {
            Cow::Borrowed(create.path)
        };
        if self.caller.rules.max_path_bytes.is_some_and(|max| path.len() as u64 > max) {
            return Err(ErrorCode::BadArguments);
        }
        let name = &path[parent_path.len() + 1..];
        // The parent was found, so its part of the path is valid and need not be scanned again.
        // The exception is `//name`, whose parent `/` is found too.
        let starts_with_two_slashes = parent_path == "/";
        if starts_with_two_slashes || !path::is_name(name) {
            path::validate(&path)?;
        }
        let is_root = path == "/";
        if is_root || self.tree.nodes.child(parent, name.as_bytes()).is_some() {
            return Err(ErrorCode::NodeExists);
        }
        let parent_is_ephemeral = self.tree.nodes[parent].kind().session().is_some();
        if parent_is_ephemeral {
            return Err(ErrorCode::NoChildrenForEphemerals);
        }
        self.check_quotas(parent_path, Usage { nodes: 1, bytes: data_len(create.data) })?;

        let nodes = &mut self.tree.nodes;
        let (acl, stat) = (nodes.acls.acquire(&acl), StoredStat::created(self.stamp));
        let id = nodes.insert(Node::new(parent, name, create.data, acl, kind, stat));
        let child_stat = ChildStat { created: sequence.wrapping_add(1), pzxid: self.stamp.zxid };
        nodes.set_child_stat(parent, child_stat);
        self.changes.push(EventType::Created, &path, nodes.acl(id));
        self.changes.push(EventType::ChildrenChanged, parent_path, nodes.acl(parent));
        if let Some(out) = &mut self.reply {
            out.put_string(&path);
        }
        // Only the oldest of the create opcodes is answered without a stat.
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
        let parent = self.tree.find_permitted(parent_path, self.caller, perms::DELETE)?;
        // The path `//a` also splits into the root and `a`, but it must not delete `/a`.
        if parent_path == "/" {
            return Err(ErrorCode::NoNode);
        }
        let id = self.tree.nodes.child(parent, name.as_bytes()).ok_or(ErrorCode::NoNode)?;
        check_version(self.tree.nodes[id].version, version)?;
        let has_children = self.tree.nodes[id].child_table().is_some();
        if has_children {
            return Err(ErrorCode::NotEmpty);
        }
        self.tree.remove(self.stamp, id, path, self.changes);
        Ok(())
    }

    fn set_data(&mut self, path: &str, data: Option<&[u8]>, version: i32) -> Result<(), ErrorCode> {
        let id = self.find_valid(path, perms::WRITE)?;
        let node = &self.tree.nodes[id];
        self.check_quotas(path, Usage { nodes: 0, bytes: data_len(data) - node.data_len() })?;
        check_version(node.version, version)?;
        let version = next_version(node.version);
        self.tree.put_data(self.stamp, id, path, data, version, self.changes);
        self.reply_stat(id);
        Ok(())
    }

    fn set_acl(&mut self, path: &str, acl: List<Acl>, version: i32) -> Result<(), ErrorCode> {
        path::validate(path)?;
        let acl = acl::resolve(acl, self.caller, &mut self.auth_budget)?;
        let id = self.tree.find_permitted(path, self.caller, perms::ADMIN)?;
        let nodes = &mut self.tree.nodes;
        let mut node = nodes[id].clone();
        check_version(node.aversion(), version)?;
        node.set_aversion(next_version(node.aversion()));
        node.acl = nodes.acls.acquire(&acl);
        nodes.replace(id, node);
        self.reply_stat(id);
        Ok(())
    }

    fn check(&self, path: &str, version: i32) -> Result<(), ErrorCode> {
        let id = self.find_valid(path, perms::READ)?;
        check_version(self.tree.nodes[id].version, version)
    }

    /// Applies all of the entries or none. A failure is reported in the reply, entry by entry.
    fn multi(&mut self, entries: List<Request>) {
        let outcome = self.atomically(|write| write.apply_entries(entries));
        let Some(out) = &mut self.reply else { return };
        if let Err(failure) = outcome {
            for index in 0..entries.len() {
                // As in ZooKeeper, the entries that were rolled back report no error, and those
                // after the one to blame report RuntimeInconsistency.
                let result = match index.cmp(&failure.index) {
                    Ordering::Less => Ok(()),
                    Ordering::Equal => Err(failure.error),
                    Ordering::Greater => Err(ErrorCode::RuntimeInconsistency),
                };
                MultiHeader::write_failure(result, out);
            }
        }
        out.put_record(&MultiHeader::END);
    }

    fn apply_entries(&mut self, entries: List<Request>) -> Result<(), MultiFailure> {
        // A later entry may free what an earlier one took, so a full tree refuses a multi only if
        // it is larger at the end. The entry to blame is the one since which it has been larger.
        let mut grown_since = None;
        for (index, entry) in entries.iter().map(as_multi_entry).enumerate() {
            if let Some(out) = &mut self.reply {
                // ZooKeeper labels the result of every create that has a stat as create2.
                out.put_record(&MultiHeader::success(match entry.op() {
                    OpCode::CreateContainer | OpCode::CreateTtl => OpCode::Create2,
                    op => op,
                }));
            }
            self.apply(entry).map_err(|error| MultiFailure { index, error })?;
            if !self.has_grown_a_full_tree() {
                grown_since = None;
            } else if grown_since.is_none() {
                grown_since = Some(index);
            }
        }
        match grown_since {
            Some(index) => Err(MultiFailure { index, error: ErrorCode::QuotaExceeded }),
            None => Ok(()),
        }
    }

    /// Finds a node on which the caller has a `wanted` permission. As in ZooKeeper, a malformed path
    /// is reported as `BadArguments`, ahead of any other error.
    fn find_valid(&self, path: &str, wanted: i32) -> Result<Id, ErrorCode> {
        let found = self.tree.find_permitted(path, self.caller, wanted);
        // A path that leads to a node needs no scan, except the empty one, which finds the root.
        let is_known_valid = found.is_ok() && !path.is_empty();
        if !is_known_valid {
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
            out.put_record(&self.tree.nodes.stat(id));
        }
    }
}

/// In a multi, and only there, the flags are enough to make a container.
fn as_multi_entry(request: Request) -> Request {
    match request {
        Request::Create(create) if create.flags == CreateMode::Container.code() => {
            Request::Create(Create { op: OpCode::CreateContainer, ..create })
        }
        other => other,
    }
}

/// The kind of node that a create asks for, unless its opcode, flags and TTL disagree.
fn kind_of(
    create: &Create,
    mode: CreateMode,
    session: i64,
    rules: Rules,
) -> Result<Kind, ErrorCode> {
    let has_ttl_opcode = create.op == OpCode::CreateTtl;
    if mode.is_ttl() {
        if !rules.extended_types {
            return Err(ErrorCode::Unimplemented);
        }
        let is_ttl_in_range = (1..=MAX_TTL_MS).contains(&create.ttl_ms);
        if !has_ttl_opcode || !is_ttl_in_range {
            return Err(ErrorCode::BadArguments);
        }
        Ok(Kind::Ttl { millis: create.ttl_ms })
    } else if has_ttl_opcode {
        Err(ErrorCode::BadArguments)
    } else if create.op == OpCode::CreateContainer {
        Ok(Kind::Container)
    } else if mode.is_ephemeral() {
        Ok(Kind::Ephemeral { session })
    } else {
        Ok(Kind::Persistent)
    }
}

fn with_sequence_number(prefix: &str, sequence: i32) -> String {
    use std::fmt::Write;
    let mut path = String::with_capacity(prefix.len() + 11);
    _ = write!(path, "{prefix}{sequence:010}");
    path
}

fn check_version(current: i32, expected: i32) -> Result<(), ErrorCode> {
    let is_match = expected == ANY_VERSION || expected == current;
    if is_match { Ok(()) } else { Err(ErrorCode::BadVersion) }
}

/// A version that wraps around skips -1, which a client could not name without meaning "any".
fn next_version(current: i32) -> i32 {
    let next = current.wrapping_add(1);
    if next == ANY_VERSION { 0 } else { next }
}

fn data_len(data: Option<&[u8]>) -> i64 {
    data.map_or(0, |data| data.len() as i64)
}
