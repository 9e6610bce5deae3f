//! The protocol's numbers.

use crate::{Malformed, Put, Reader, Record};

/// An enumeration that travels as an int.
macro_rules! codes {
    ($(#[$doc:meta])* $name:ident { $($(#[$attr:meta])* $variant:ident = $code:literal,)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        $(#[$doc])*
        #[repr(i32)]
        pub enum $name {
            $($(#[$attr])* $variant = $code,)*
        }

        impl $name {
            /// Every value, in the order of declaration.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The value that this int stands for on the wire, if any.
            #[inline]
            pub fn from_code(code: i32) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// The int that stands for this value on the wire.
            #[inline]
            pub fn code(self) -> i32 {
                self as i32
            }
        }

        impl Record<'_> for $name {
            #[inline]
            fn read(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
                Self::from_code(reader.int()?).ok_or(Malformed)
            }

            #[inline]
            fn write(&self, out: &mut Vec<u8>) {
                out.put_int(self.code());
            }
        }
    };
}

codes! {
    /// What a request asks for: ZooKeeper's `ZooDefs.OpCode`.
    OpCode {
        /// Creates a znode, and answers with its path.
        Create = 1,
        /// Deletes a childless znode.
        Delete = 2,
        /// Reads a znode's stat. Its watch can wait for the znode to be created.
        Exists = 3,
        /// Reads a znode's data and stat.
        GetData = 4,
        /// Replaces a znode's data.
        SetData = 5,
        /// Reads a znode's ACL and stat.
        GetAcl = 6,
        /// Replaces a znode's ACL.
        SetAcl = 7,
        /// Lists the names of a znode's children.
        GetChildren = 8,
        /// Waits until the server has applied all that was committed before the request.
        Sync = 9,
        /// Keeps an idle session alive.
        Ping = 11,
        /// As `GetChildren`, and answers with the parent's stat too.
        GetChildren2 = 12,
        /// Requires a znode to have a version. Valid only inside a multi.
        Check = 13,
        /// Applies several writes, all or none.
        Multi = 14,
        /// As `Create`, and answers with the new stat too.
        Create2 = 15,
        /// Changes the ensemble's membership.
        Reconfig = 16,
        /// Asks whether the connection has a watch on a path.
        CheckWatches = 17,
        /// Removes the connection's watches on a path.
        RemoveWatches = 18,
        /// Creates a znode that the server deletes after its last child has gone.
        CreateContainer = 19,
        /// Creates a znode that the server deletes once it is childless and unmodified for a time.
        CreateTtl = 21,
        /// Makes several reads, each of which succeeds or fails on its own.
        MultiRead = 22,
        /// Adds a credential to the connection, as `addauth` does.
        Auth = 100,
        /// Sets a session's one-time watches again after it has reconnected.
        SetWatches = 101,
        /// Carries one token of a SASL exchange.
        Sasl = 102,
        /// Lists the session's ephemeral znodes.
        GetEphemerals = 103,
        /// Counts all of a znode's descendants.
        GetAllChildrenNumber = 104,
        /// As `SetWatches`, with persistent and recursive watches too.
        SetWatches2 = 105,
        /// Sets a watch that stays after it has fired.
        AddWatch = 106,
        /// Lists the connection's identities.
        WhoAmI = 107,
        /// Ends the session, and deletes its ephemeral znodes.
        CloseSession = -11,
    }
}

impl OpCode {
    /// Whether it is any of the four opcodes that create a znode.
    #[inline]
    pub fn is_create(self) -> bool {
        matches!(self, Self::Create | Self::Create2 | Self::CreateContainer | Self::CreateTtl)
    }

    /// Whether it changes znodes. Closing a session and reconfig are not counted.
    #[inline]
    pub fn is_write(self) -> bool {
        self.is_create()
            || matches!(self, Self::Delete | Self::SetData | Self::SetAcl | Self::Multi)
    }

    /// Whether a multi or a multiRead may hold `entry`.
    pub(crate) fn admits(self, entry: Self) -> bool {
        match self {
            Self::MultiRead => matches!(entry, Self::GetData | Self::GetChildren),
            _ => entry.is_create() || matches!(entry, Self::Delete | Self::SetData | Self::Check),
        }
    }
}

codes! {
    /// Why a request failed: ZooKeeper's `KeeperException.Code`. Success is 0 on the wire, and `Ok`
    /// here.
    #[derive(thiserror::Error)]
    ErrorCode {
        /// `SYSTEMERROR`. A code that this crate does not know also reads as this one.
        #[error("system error")]
        System = -1,
        /// `RUNTIMEINCONSISTENCY`: this entry of a multi was not tried, as an earlier one failed.
        #[error("an earlier operation of the multi failed")]
        RuntimeInconsistency = -2,
        /// `CONNECTIONLOSS`: the request may or may not have taken effect.
        #[error("connection lost")]
        ConnectionLoss = -4,
        /// `MARSHALLINGERROR`: the request could not be decoded.
        #[error("malformed request")]
        Marshalling = -5,
        /// `UNIMPLEMENTED`: the server lacks the operation, or has it turned off.
        #[error("not implemented")]
        Unimplemented = -6,
        /// `OPERATIONTIMEOUT`: no answer came in time.
        #[error("timed out")]
        OperationTimeout = -7,
        /// `BADARGUMENTS`: a path, flag or other argument is invalid.
        #[error("bad arguments")]
        BadArguments = -8,
        /// `UNKNOWNSESSION`: the server has no record of the session.
        #[error("unknown session")]
        UnknownSession = -12,
        /// `NEWCONFIGNOQUORUM`: too few of the new voters are connected and caught up.
        #[error("the new configuration has no quorum")]
        NewConfigNoQuorum = -13,
        /// `RECONFIGINPROGRESS`: an earlier change of membership has yet to finish.
        #[error("another reconfiguration is in progress")]
        ReconfigInProgress = -14,
        /// `NONODE`: the znode, or the parent of one to create, does not exist.
        #[error("no such node")]
        NoNode = -101,
        /// `NOAUTH`: the ACL does not give the caller the permission needed.
        #[error("not permitted")]
        NoAuth = -102,
        /// `BADVERSION`: the version is not the one that the request expects.
        #[error("version does not match")]
        BadVersion = -103,
        /// `NOCHILDRENFOREPHEMERALS`: the parent of the znode to create is ephemeral.
        #[error("ephemeral nodes cannot have children")]
        NoChildrenForEphemerals = -108,
        /// `NODEEXISTS`: the path to create is taken.
        #[error("node exists")]
        NodeExists = -110,
        /// `NOTEMPTY`: the znode to delete has children.
        #[error("node has children")]
        NotEmpty = -111,
        /// `SESSIONEXPIRED`: the session has ended, and its ephemeral znodes are gone.
        #[error("session expired")]
        SessionExpired = -112,
        /// `INVALIDACL`: the ACL is empty, or has an entry that its scheme does not accept.
        #[error("invalid ACL")]
        InvalidAcl = -114,
        /// `AUTHFAILED`: a credential was refused.
        #[error("authentication failed")]
        AuthFailed = -115,
        /// `SESSIONMOVED`: another connection has taken the session over.
        #[error("session moved to another server")]
        SessionMoved = -118,
        /// `NOTREADONLY`: a write was sent to a server in read-only mode.
        #[error("the server is read-only")]
        NotReadOnly = -119,
        /// `EPHEMERALONLOCALSESSION`: only a global session can create an ephemeral znode.
        #[error("a local session cannot own ephemeral nodes")]
        EphemeralOnLocalSession = -120,
        /// `NOWATCHER`: the watch to check or remove is not set.
        #[error("no such watch")]
        NoWatcher = -121,
        /// `RECONFIGDISABLED`: clients may not change the membership.
        #[error("reconfiguration is disabled")]
        ReconfigDisabled = -123,
        /// `SESSIONCLOSEDREQUIRESASLAUTH`: the server serves only clients that have authenticated.
        #[error("authentication is required")]
        AuthRequired = -124,
        /// `QUOTAEXCEEDED`: the write would pass a hard quota, or grow a tree that is full.
        #[error("quota exceeded")]
        QuotaExceeded = -125,
        /// `THROTTLEDOP`: the server dropped the request without applying it.
        #[error("the server is overloaded")]
        Throttled = -127,
    }
}

impl ErrorCode {
    /// The outcome that an `err` field stands for.
    #[inline]
    pub(crate) fn outcome(err: i32) -> Result<(), Self> {
        if err == 0 { Ok(()) } else { Err(Self::from_code(err).unwrap_or(Self::System)) }
    }
}

codes! {
    /// The `flags` of a create.
    CreateMode {
        /// The znode lasts until it is deleted.
        Persistent = 0,
        /// The znode is deleted when its session ends.
        Ephemeral = 1,
        /// As `Persistent`, with the parent's ten-digit counter added to the name.
        PersistentSequential = 2,
        /// As `Ephemeral`, with the parent's ten-digit counter added to the name.
        EphemeralSequential = 3,
        /// The server deletes the znode after its last child has gone.
        Container = 4,
        /// `PERSISTENT_WITH_TTL`: the server deletes the znode once it is childless and unmodified
        /// for a time.
        Ttl = 5,
        /// `PERSISTENT_SEQUENTIAL_WITH_TTL`: as `Ttl`, with the parent's counter added to the name.
        TtlSequential = 6,
    }
}

impl CreateMode {
    /// Whether the znode ends with its session.
    pub fn is_ephemeral(self) -> bool {
        matches!(self, Self::Ephemeral | Self::EphemeralSequential)
    }

    /// Whether the server adds a counter to the name.
    pub fn is_sequential(self) -> bool {
        matches!(self, Self::PersistentSequential | Self::EphemeralSequential | Self::TtlSequential)
    }

    /// Whether the create must carry a time to live.
    pub fn is_ttl(self) -> bool {
        matches!(self, Self::Ttl | Self::TtlSequential)
    }
}

codes! {
    /// What a watch reports.
    EventType {
        /// `NodeCreated`: the watched path has come to exist.
        Created = 1,
        /// `NodeDeleted`: the watched znode is gone.
        Deleted = 2,
        /// `NodeDataChanged`: its data was set, even if to the same bytes.
        DataChanged = 3,
        /// `NodeChildrenChanged`: a child of it was created or deleted.
        ChildrenChanged = 4,
    }
}

codes! {
    /// The watches that checkWatches and removeWatches mean: ZooKeeper's `WatcherType`.
    WatchKind {
        /// A one-time watch that getChildren set.
        Children = 1,
        /// A one-time watch that getData or exists set.
        Data = 2,
        /// Every kind of watch on the path.
        Any = 3,
        /// A watch that addWatch set on the znode alone.
        Persistent = 4,
        /// A watch that addWatch set on the znode and all below it.
        Recursive = 5,
    }
}

codes! {
    /// The watch that addWatch sets: ZooKeeper's `AddWatchMode`.
    WatchMode {
        /// Reports every change to the znode and to its list of children.
        Persistent = 0,
        /// Reports every create, delete and change of data at or below the path.
        Recursive = 1,
    }
}

/// The permission bits of an ACL entry.
pub mod perms {
    /// Allows reading the znode and listing its children.
    pub const READ: i32 = 1;
    /// Allows setting its data.
    pub const WRITE: i32 = 2;
    /// Allows creating its children.
    pub const CREATE: i32 = 4;
    /// Allows deleting its children.
    pub const DELETE: i32 = 8;
    /// Allows setting its ACL.
    pub const ADMIN: i32 = 16;
    /// All five permissions.
    pub const ALL: i32 = 31;
}

/// The xids that are not a client's own count.
pub mod xid {
    /// Marks a watch notification, which answers no request.
    pub const WATCH_EVENT: i32 = -1;
    /// Marks a ping and its reply.
    pub const PING: i32 = -2;
    /// Marks an auth request and its reply.
    pub const AUTH: i32 = -4;
    /// Marks a setWatches request and its reply.
    pub const SET_WATCHES: i32 = -8;
}
