//! The records that requests and replies are made of, and the handshake.

use crate::{ErrorCode, EventType, List, Malformed, OpCode, Put, Reader, Record, ReplyHeader};
use crate::{frame, perms, xid};

/// A znode's metadata, as clients see it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stat {
    /// The transaction that created the znode.
    pub czxid: i64,
    /// The transaction that last set its data.
    pub mzxid: i64,
    /// When it was created, in milliseconds since 1970.
    pub ctime: i64,
    /// When its data was last set, in milliseconds since 1970.
    pub mtime: i64,
    /// How many times its data has been set.
    pub version: i32,
    /// How many times a child has been created or deleted.
    pub cversion: i32,
    /// How many times its ACL has been set.
    pub aversion: i32,
    /// The id of the session that owns it; 0 unless it is ephemeral.
    pub ephemeral_owner: i64,
    /// The length of its data, in bytes.
    pub data_length: i32,
    /// How many children it has.
    pub num_children: i32,
    /// The transaction that last created or deleted a child, or else `czxid`.
    pub pzxid: i64,
}

impl Record<'_> for Stat {
    #[inline]
    fn read(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok(Self {
            czxid: reader.long()?,
            mzxid: reader.long()?,
            ctime: reader.long()?,
            mtime: reader.long()?,
            version: reader.int()?,
            cversion: reader.int()?,
            aversion: reader.int()?,
            ephemeral_owner: reader.long()?,
            data_length: reader.int()?,
            num_children: reader.int()?,
            pzxid: reader.long()?,
        })
    }

    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        out.put_long(self.czxid).put_long(self.mzxid).put_long(self.ctime).put_long(self.mtime);
        out.put_int(self.version).put_int(self.cversion).put_int(self.aversion);
        out.put_long(self.ephemeral_owner).put_int(self.data_length).put_int(self.num_children);
        out.put_long(self.pzxid);
    }
}

/// One entry of an access control list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Acl<'a> {
    /// What the entry allows, as bits from [`perms`].
    pub perms: i32,
    /// How `id` is to be matched, such as `world`, `digest` or `ip`.
    pub scheme: &'a str,
    /// Whom the entry is for, in the scheme's own form.
    pub id: &'a str,
}

impl Acl<'static> {
    /// Anyone may do anything: ZooKeeper's `OPEN_ACL_UNSAFE`.
    pub const OPEN: List<'static, Self> = List::of(&[Self::anyone(perms::ALL)]);

    /// An entry that gives `perms` to `world:anyone`.
    pub const fn anyone(perms: i32) -> Self {
        Self { perms, scheme: "world", id: "anyone" }
    }
}

impl<'a> Record<'a> for Acl<'a> {
    #[inline]
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        Ok(Self { perms: reader.int()?, scheme: reader.string()?, id: reader.string()? })
    }

    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        out.put_int(self.perms).put_string(self.scheme).put_string(self.id);
    }
}

/// One identity in the answer to whoAmI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClientInfo<'a> {
    /// How the identity was established, such as `ip` or `digest`.
    pub scheme: &'a str,
    /// The identity, without any password hash.
    pub user: &'a str,
}

impl<'a> Record<'a> for ClientInfo<'a> {
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        Ok(Self { scheme: reader.string()?, user: reader.string()? })
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.put_string(self.scheme).put_string(self.user);
    }
}

/// Precedes each entry of a multi, in the request and in the reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MultiHeader {
    /// The entry's [`OpCode`]. It is -1 in the end mark, and before the result of an entry that had
    /// no effect.
    pub op: i32,
    /// Set only in the mark that ends the multi.
    pub done: bool,
    /// In a reply, the entry's [`ErrorCode`] or 0. In a request, -1.
    pub err: i32,
}

impl MultiHeader {
    /// The mark that follows the last entry.
    pub const END: Self = Self { op: Self::NO_OP, done: true, err: -1 };
    pub(crate) const NO_OP: i32 = -1;

    /// Precedes the result of an entry that succeeded.
    pub fn success(op: OpCode) -> Self {
        Self { op: op.code(), done: false, err: 0 }
    }

    /// Appends the whole result of an entry that had no effect. `Ok` means that it was undone.
    pub fn write_failure(outcome: Result<(), ErrorCode>, out: &mut Vec<u8>) {
        let err = outcome.err().map_or(0, ErrorCode::code);
        out.put_record(&Self { op: Self::NO_OP, done: false, err }).put_int(err);
    }
}

impl Record<'_> for MultiHeader {
    #[inline]
    fn read(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok(Self { op: reader.int()?, done: reader.bool()?, err: reader.int()? })
    }

    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        out.put_int(self.op).put_bool(self.done).put_int(self.err);
    }
}

/// The body of a message whose xid is [`xid::WATCH_EVENT`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WatchEvent<'a> {
    /// What happened.
    pub event: EventType,
    /// The znode that it happened to. For `ChildrenChanged`, that is the parent.
    pub path: &'a str,
}

impl<'a> WatchEvent<'a> {
    const STATE_CONNECTED: i32 = 3;

    /// Reads what follows the [`ReplyHeader`].
    pub fn decode(body: &'a [u8]) -> Result<Self, Malformed> {
        let mut reader = Reader::new(body);
        let (event, _state) = (reader.read()?, reader.int()?);
        Ok(Self { event, path: reader.string()? })
    }

    /// Appends a whole frame. `zxid` is that of the change, or -1 when it is replayed.
    pub fn encode(&self, zxid: i64, out: &mut Vec<u8>) {
        frame(out, |out| {
            out.put_record(&ReplyHeader { xid: xid::WATCH_EVENT, zxid, outcome: Ok(()) });
            out.put_record(&self.event).put_int(Self::STATE_CONNECTED).put_string(self.path);
        });
    }
}

/// What a client must present to take up its session again.
pub type Password = [u8; 16];

const PROTOCOL_VERSION: i32 = 0;

/// A connection's first frame. It has no `Debug`, to keep the password out of logs.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct ConnectRequest<'a> {
    /// The latest zxid that the client has seen. A server that is behind it must not serve the
    /// client, whose view would go back in time.
    pub last_zxid_seen: i64,
    /// The session timeout that the client asks for.
    pub timeout_ms: i32,
    /// The session to resume, or 0 to ask for a new one.
    pub session_id: i64,
    /// The password of the session to resume.
    pub password: &'a [u8],
    /// Whether a read-only server will do. Old clients leave it out.
    pub read_only: Option<bool>,
}

impl<'a> ConnectRequest<'a> {
    /// Reads a frame that has been stripped of its length.
    pub fn decode(frame: &'a [u8]) -> Result<Self, Malformed> {
        let mut reader = Reader::new(frame);
        let _version = reader.int()?;
        Ok(Self {
            last_zxid_seen: reader.long()?,
            timeout_ms: reader.int()?,
            session_id: reader.long()?,
            password: reader.buffer()?.unwrap_or_default(),
            read_only: reader.bool().ok(),
        })
    }

    /// Appends a whole frame.
    pub fn encode(&self, out: &mut Vec<u8>) {
        frame(out, |out| {
            out.put_int(PROTOCOL_VERSION).put_long(self.last_zxid_seen).put_int(self.timeout_ms);
            out.put_long(self.session_id).put_buffer(Some(self.password));
            out.extend(self.read_only.map(u8::from));
        });
    }
}

/// The answer to a [`ConnectRequest`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ConnectResponse {
    /// The session timeout that the server grants; 0 if the session has expired.
    pub timeout_ms: i32,
    /// The session that the connection now holds.
    pub session_id: i64,
    /// What the client must present to resume that session.
    pub password: Password,
    /// Whether the server is read-only. Sent only if the request had the field.
    pub read_only: Option<bool>,
}

impl ConnectResponse {
    /// Tells the client that its session is gone for good.
    pub fn expired(read_only: Option<bool>) -> Self {
        Self { timeout_ms: 0, session_id: 0, password: Password::default(), read_only }
    }

    /// Reads a frame that has been stripped of its length.
    pub fn decode(frame: &[u8]) -> Result<Self, Malformed> {
        let mut reader = Reader::new(frame);
        let _version = reader.int()?;
        Ok(Self {
            timeout_ms: reader.int()?,
            session_id: reader.long()?,
            password: reader.buffer()?.and_then(|bytes| bytes.try_into().ok()).ok_or(Malformed)?,
            read_only: reader.bool().ok(),
        })
    }

    /// Appends a whole frame.
    pub fn encode(&self, out: &mut Vec<u8>) {
        frame(out, |out| {
            out.put_int(PROTOCOL_VERSION).put_int(self.timeout_ms).put_long(self.session_id);
            out.put_buffer(Some(&self.password)).extend(self.read_only.map(u8::from));
        });
    }
}
