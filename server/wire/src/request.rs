//! What clients send after the handshake.

use crate::{Acl, CreateMode, List, Malformed, MultiHeader, OpCode, Put, Reader, Record};
use crate::{WatchKind, WatchMode, frame};

/// What starts every request after the handshake.
#[derive(Clone, Copy, Debug)]
pub struct RequestHeader {
    /// The client's number for the request, which the reply repeats.
    pub xid: i32,
    /// `None` if no request has this opcode.
    pub op: Option<OpCode>,
}

impl RequestHeader {
    /// Returns the header and the body.
    #[inline]
    pub fn decode(frame: &[u8]) -> Result<(Self, &[u8]), Malformed> {
        let mut reader = Reader::new(frame);
        let xid = reader.int()?;
        let op = OpCode::from_code(reader.int()?).filter(|&op| op != OpCode::Check);
        Ok((Self { xid, op }, reader.rest()))
    }
}

/// Any of the four creates.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Create<'a> {
    /// Which of the four it is. That decides whether the reply has a stat.
    pub op: OpCode,
    /// The path to create. For a sequential znode, the part before the counter.
    pub path: &'a str,
    /// The initial data. `None` is null.
    pub data: Option<&'a [u8]>,
    /// The new znode's ACL.
    pub acl: List<'a, Acl<'a>>,
    /// A [`CreateMode`], unless the client is wrong.
    pub flags: i32,
    /// The time to live, in milliseconds; -1 unless `op` is [`OpCode::CreateTtl`].
    pub ttl_ms: i64,
}

impl<'a> Create<'a> {
    /// A create that is open to anyone, with the oldest opcode that serves `mode`.
    pub fn new(path: &'a str, data: &'a [u8], mode: CreateMode) -> Self {
        let op = match mode {
            CreateMode::Container => OpCode::CreateContainer,
            CreateMode::Ttl | CreateMode::TtlSequential => OpCode::CreateTtl,
            _ => OpCode::Create,
        };
        Self { op, path, data: Some(data), acl: Acl::OPEN, flags: mode.code(), ttl_ms: -1 }
    }
}

/// The watches that a client held on its last connection.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SetWatches<'a> {
    /// The last zxid that the client saw. A one-time watch on what has changed since then fires at
    /// once.
    pub zxid: i64,
    /// The paths with a one-time watch on a znode that existed.
    pub data: List<'a, &'a str>,
    /// The paths with a one-time watch for a znode to be created.
    pub exist: List<'a, &'a str>,
    /// The paths with a one-time watch on the children.
    pub child: List<'a, &'a str>,
    /// The paths with a persistent watch. Only setWatches2 carries them.
    pub persistent: List<'a, &'a str>,
    /// The paths with a persistent recursive watch. Only setWatches2 carries them.
    pub recursive: List<'a, &'a str>,
}

/// A change of membership. Each list is comma-separated, and empty if it is not given.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reconfig<'a> {
    /// The `server.N=...` lines to add or change.
    pub joining: &'a str,
    /// The ids to remove.
    pub leaving: &'a str,
    /// The whole new membership, as `server.N=...` lines, in place of `joining` and `leaving`.
    pub members: &'a str,
    /// The version of the membership that this change expects, or -1 for any: ZooKeeper's
    /// `curConfigId`.
    pub from_version: i64,
}

/// A request's body. `Debug` shows credentials, so it is not for logs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Request<'a> {
    /// Creates a znode.
    Create(Create<'a>),
    /// Deletes a childless znode.
    Delete {
        /// The znode to delete.
        path: &'a str,
        /// The data version that it must have, or -1 for any.
        version: i32,
    },
    /// Replaces a znode's data.
    SetData {
        /// The znode to change.
        path: &'a str,
        /// The new data. `None` is null.
        data: Option<&'a [u8]>,
        /// The data version that it must have, or -1 for any.
        version: i32,
    },
    /// Replaces a znode's ACL.
    SetAcl {
        /// The znode to change.
        path: &'a str,
        /// The new list.
        acl: List<'a, Acl<'a>>,
        /// The ACL version (`aversion`) that it must have, or -1 for any.
        version: i32,
    },
    /// Fails the multi that it is in unless a znode exists at a version.
    Check {
        /// The znode to check.
        path: &'a str,
        /// The data version that it must have, or -1 for any.
        version: i32,
    },
    /// Applies creates, deletes, setDatas and checks, all or none.
    Multi(List<'a, Request<'a>>),
    /// Reads a znode's stat.
    Exists {
        /// The znode to look for.
        path: &'a str,
        /// Sets a one-time watch, even if the znode does not exist.
        watch: bool,
    },
    /// Reads a znode's data and stat.
    GetData {
        /// The znode to read.
        path: &'a str,
        /// Sets a one-time watch on its data.
        watch: bool,
    },
    /// Lists the names of a znode's children.
    GetChildren {
        /// The parent.
        path: &'a str,
        /// Sets a one-time watch on its list of children.
        watch: bool,
        /// Asks for the parent's stat too, which is getChildren2.
        with_stat: bool,
    },
    /// Reads a znode's ACL and stat.
    GetAcl {
        /// The znode to read.
        path: &'a str,
    },
    /// Lists the paths of the session's ephemeral znodes.
    GetEphemerals {
        /// Keeps only the paths that start with this text.
        prefix: &'a str,
    },
    /// Counts a znode's descendants, at every depth.
    GetAllChildrenNumber {
        /// The top of the subtree, which is not counted.
        path: &'a str,
    },
    /// Makes several getData and getChildren reads, each of which succeeds or fails on its own.
    MultiRead(List<'a, Request<'a>>),
    /// Lists the connection's identities.
    WhoAmI,
    /// Sets a watch that stays after it has fired.
    AddWatch {
        /// The path to watch, which need not exist.
        path: &'a str,
        /// Whether the watch covers the descendants too.
        mode: WatchMode,
    },
    /// Fails with `NoWatcher` unless the connection has such a watch.
    CheckWatches {
        /// The watched path.
        path: &'a str,
        /// The kind of watch to look for.
        kind: WatchKind,
    },
    /// Removes watches of the connection.
    RemoveWatches {
        /// The watched path.
        path: &'a str,
        /// The kind of watch to remove.
        kind: WatchKind,
    },
    /// Sets a session's watches again after it has reconnected.
    SetWatches(SetWatches<'a>),
    /// Waits until the server has applied all that was committed before the request.
    Sync {
        /// Only repeated in the reply: a sync covers the whole tree.
        path: &'a str,
    },
    /// Changes the ensemble's membership.
    Reconfig(Reconfig<'a>),
    /// Adds a credential to the connection, as `addauth` does.
    Auth {
        /// The scheme that is to check it, such as `digest`.
        scheme: &'a str,
        /// For `digest`, `user:password` in the clear.
        credential: &'a [u8],
    },
    /// Takes one step of a SASL exchange.
    Sasl {
        /// The client's next token. Null reads as empty.
        token: &'a [u8],
    },
    /// Keeps an idle session alive.
    Ping,
    /// Ends the session, and deletes its ephemeral znodes.
    CloseSession,
}

impl<'a> Request<'a> {
    /// Reads the body of a request whose header gave `op`. Any bytes after it are ignored.
    #[inline]
    pub fn decode(op: OpCode, body: &'a [u8]) -> Result<Self, Malformed> {
        Self::read_body(op, &mut Reader::new(body))
    }

    fn read_body(op: OpCode, r: &mut Reader<'a>) -> Result<Self, Malformed> {
        let admit = |entry| OpCode::from_code(entry).is_some_and(|entry| op.admits(entry));
        Ok(match op {
            OpCode::Create | OpCode::Create2 | OpCode::CreateContainer | OpCode::CreateTtl => {
                Self::Create(Create {
                    op,
                    path: r.path()?,
                    data: r.buffer()?,
                    acl: r.read()?,
                    flags: r.int()?,
                    ttl_ms: if op == OpCode::CreateTtl { r.long()? } else { -1 },
                })
            }
            OpCode::Delete => Self::Delete { path: r.path()?, version: r.int()? },
            OpCode::SetData => {
                Self::SetData { path: r.string()?, data: r.buffer()?, version: r.int()? }
            }
            OpCode::SetAcl => Self::SetAcl { path: r.string()?, acl: r.read()?, version: r.int()? },
            OpCode::Check => Self::Check { path: r.string()?, version: r.int()? },
            OpCode::Multi => Self::Multi(List::read_entries(r, admit)?),
            OpCode::Exists => Self::Exists { path: r.path()?, watch: r.bool()? },
            OpCode::GetData => Self::GetData { path: r.path()?, watch: r.bool()? },
            OpCode::GetChildren | OpCode::GetChildren2 => Self::GetChildren {
                path: r.path()?,
                watch: r.bool()?,
                with_stat: op == OpCode::GetChildren2,
            },
            OpCode::GetAcl => Self::GetAcl { path: r.path()? },
            OpCode::GetEphemerals => Self::GetEphemerals { prefix: r.string()? },
            OpCode::GetAllChildrenNumber => Self::GetAllChildrenNumber { path: r.path()? },
            OpCode::MultiRead => Self::MultiRead(List::read_entries(r, admit)?),
            OpCode::WhoAmI => Self::WhoAmI,
            OpCode::AddWatch => Self::AddWatch { path: r.path()?, mode: r.read()? },
            OpCode::CheckWatches => Self::CheckWatches { path: r.path()?, kind: r.read()? },
            OpCode::RemoveWatches => Self::RemoveWatches { path: r.path()?, kind: r.read()? },
            OpCode::SetWatches | OpCode::SetWatches2 => {
                let added = |r: &mut Reader<'a>| match op {
                    OpCode::SetWatches2 => r.read(),
                    _ => Ok(List::EMPTY),
                };
                Self::SetWatches(SetWatches {
                    zxid: r.long()?,
                    data: r.read()?,
                    exist: r.read()?,
                    child: r.read()?,
                    persistent: added(r)?,
                    recursive: added(r)?,
                })
            }
            OpCode::Sync => Self::Sync { path: r.string()? },
            OpCode::Reconfig => Self::Reconfig(Reconfig {
                joining: r.string()?,
                leaving: r.string()?,
                members: r.string()?,
                from_version: r.long()?,
            }),
            OpCode::Auth => {
                let _type = r.int()?;
                Self::Auth { scheme: r.string()?, credential: r.buffer()?.unwrap_or_default() }
            }
            OpCode::Sasl => Self::Sasl { token: r.buffer()?.unwrap_or_default() },
            OpCode::Ping => Self::Ping,
            OpCode::CloseSession => Self::CloseSession,
        })
    }

    /// The opcode that this request is sent with.
    pub fn op(&self) -> OpCode {
        match self {
            Self::Create(create) => create.op,
            Self::Delete { .. } => OpCode::Delete,
            Self::SetData { .. } => OpCode::SetData,
            Self::SetAcl { .. } => OpCode::SetAcl,
            Self::Check { .. } => OpCode::Check,
            Self::Multi(_) => OpCode::Multi,
            Self::Exists { .. } => OpCode::Exists,
            Self::GetData { .. } => OpCode::GetData,
            Self::GetChildren { with_stat: false, .. } => OpCode::GetChildren,
            Self::GetChildren { with_stat: true, .. } => OpCode::GetChildren2,
            Self::GetAcl { .. } => OpCode::GetAcl,
            Self::GetEphemerals { .. } => OpCode::GetEphemerals,
            Self::GetAllChildrenNumber { .. } => OpCode::GetAllChildrenNumber,
            Self::MultiRead(_) => OpCode::MultiRead,
            Self::WhoAmI => OpCode::WhoAmI,
            Self::AddWatch { .. } => OpCode::AddWatch,
            Self::CheckWatches { .. } => OpCode::CheckWatches,
            Self::RemoveWatches { .. } => OpCode::RemoveWatches,
            Self::SetWatches(set) if set.persistent.is_empty() && set.recursive.is_empty() => {
                OpCode::SetWatches
            }
            Self::SetWatches(_) => OpCode::SetWatches2,
            Self::Sync { .. } => OpCode::Sync,
            Self::Reconfig(_) => OpCode::Reconfig,
            Self::Auth { .. } => OpCode::Auth,
            Self::Sasl { .. } => OpCode::Sasl,
            Self::Ping => OpCode::Ping,
            Self::CloseSession => OpCode::CloseSession,
        }
    }

    /// Appends a whole frame.
    pub fn encode(&self, xid: i32, out: &mut Vec<u8>) {
        frame(out, |out| self.write_body(out.put_int(xid).put_record(&self.op())));
    }

    /// Appends what [`Request::decode`] reads.
    pub fn write_body(&self, out: &mut Vec<u8>) {
        match *self {
            Self::Create(Create { op, path, data, acl, flags, ttl_ms }) => {
                out.put_string(path).put_buffer(data).put_record(&acl).put_int(flags);
                if op == OpCode::CreateTtl {
                    out.put_long(ttl_ms);
                }
            }
            Self::Delete { path, version } | Self::Check { path, version } => {
                out.put_string(path).put_int(version);
            }
            Self::SetData { path, data, version } => {
                out.put_string(path).put_buffer(data).put_int(version);
            }
            Self::SetAcl { path, acl, version } => {
                out.put_string(path).put_record(&acl).put_int(version);
            }
            Self::Multi(entries) | Self::MultiRead(entries) => {
                entries.write_entries(out);
            }
            Self::Exists { path, watch }
            | Self::GetData { path, watch }
            | Self::GetChildren { path, watch, .. } => {
                out.put_string(path).put_bool(watch);
            }
            Self::GetAcl { path }
            | Self::GetEphemerals { prefix: path }
            | Self::GetAllChildrenNumber { path }
            | Self::Sync { path } => path.write(out),
            Self::AddWatch { path, mode } => mode.write(out.put_string(path)),
            Self::CheckWatches { path, kind } | Self::RemoveWatches { path, kind } => {
                kind.write(out.put_string(path));
            }
            Self::SetWatches(set) => {
                out.put_long(set.zxid);
                out.put_record(&set.data).put_record(&set.exist).put_record(&set.child);
                if self.op() == OpCode::SetWatches2 {
                    out.put_record(&set.persistent).put_record(&set.recursive);
                }
            }
            Self::Reconfig(Reconfig { joining, leaving, members, from_version }) => {
                for list in [joining, leaving, members] {
                    out.put_buffer(Some(list.as_bytes()).filter(|list| !list.is_empty()));
                }
                out.put_long(from_version);
            }
            Self::Auth { scheme, credential } => {
                out.put_int(0).put_string(scheme).put_buffer(Some(credential));
            }
            Self::Sasl { token } => {
                out.put_buffer(Some(token));
            }
            Self::WhoAmI | Self::Ping | Self::CloseSession => {}
        }
    }
}

/// As an entry of a multi.
impl<'a> Record<'a> for Request<'a> {
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        let header: MultiHeader = reader.read()?;
        Self::read_body(OpCode::from_code(header.op).ok_or(Malformed)?, reader)
    }

    fn write(&self, out: &mut Vec<u8>) {
        self.write_body(out.put_record(&MultiHeader {
            op: self.op().code(),
            done: false,
            err: -1,
        }));
    }
}
