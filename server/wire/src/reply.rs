//! What servers send back.

use crate::{Acl, ClientInfo, ErrorCode, List, Malformed, MultiHeader, OpCode, Put, Reader};
use crate::{Record, Stat, frame};

/// Starts every reply and watch event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReplyHeader {
    /// The request's xid, or one of the reserved values in [`xid`](crate::xid).
    pub xid: i32,
    /// The last transaction that the server had applied, which the client remembers for when it
    /// reconnects.
    pub zxid: i64,
    /// ZooKeeper's `err` field. A body follows only on success.
    pub outcome: Result<(), ErrorCode>,
}

impl ReplyHeader {
    /// Returns the header and the body.
    #[inline]
    pub fn decode(frame: &[u8]) -> Result<(Self, &[u8]), Malformed> {
        let mut reader = Reader::new(frame);
        Ok((reader.read()?, reader.rest()))
    }
}

impl Record<'_> for ReplyHeader {
    #[inline]
    fn read(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let (xid, zxid) = (reader.int()?, reader.long()?);
        Ok(Self { xid, zxid, outcome: ErrorCode::outcome(reader.int()?) })
    }

    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        out.put_int(self.xid).put_long(self.zxid);
        out.put_int(self.outcome.err().map_or(0, ErrorCode::code));
    }
}

/// Appends a whole reply whose body is what `body` appends. If that fails, the reply carries the
/// error and no body. Returns what `body` did.
#[inline]
pub fn reply(
    out: &mut Vec<u8>,
    xid: i32,
    zxid: i64,
    body: impl FnOnce(&mut Vec<u8>) -> Result<(), ErrorCode>,
) -> Result<(), ErrorCode> {
    frame(out, |out| {
        let start = out.len();
        let outcome = body(out.put_record(&ReplyHeader { xid, zxid, outcome: Ok(()) }));
        if outcome.is_err() {
            out.truncate(start);
            out.put_record(&ReplyHeader { xid, zxid, outcome });
        }
        outcome
    })
}

/// The body of a reply that reports no error.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reply<'a> {
    /// For requests that have no result, such as delete and ping.
    Empty,
    /// For create and sync.
    Path(&'a str),
    /// For create2, createContainer and createTTL: the new znode's path and stat.
    Created(&'a str, Stat),
    /// For exists, setData and setACL.
    Stat(Stat),
    /// For getData and reconfig. `None` is null data.
    Data(Option<&'a [u8]>, Stat),
    /// For getACL.
    Acl(List<'a, Acl<'a>>, Stat),
    /// For getChildren and getEphemerals.
    Names(List<'a, &'a str>),
    /// For getChildren2: the names, and the parent's stat.
    Children(List<'a, &'a str>, Stat),
    /// For getAllChildrenNumber and addWatch.
    Number(i32),
    /// For whoAmI.
    Identities(List<'a, ClientInfo<'a>>),
    /// For sasl: the server's next token.
    Token(Option<&'a [u8]>),
    /// For multi and multiRead: one result for each entry, in order.
    Multi(List<'a, Entry<'a>>),
}

/// The result of one entry of a multi or a multiRead.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Entry<'a> {
    /// It succeeded, with this opcode's usual reply.
    Done(OpCode, Reply<'a>),
    /// It would have succeeded, but a later one failed.
    Undone,
    /// It failed, or was not tried because an earlier one had.
    Failed(ErrorCode),
}

impl<'a> Reply<'a> {
    /// Reads the body of the reply to a request whose opcode was `op`.
    #[inline]
    pub fn decode(op: OpCode, body: &'a [u8]) -> Result<Self, Malformed> {
        Self::read_body(op, &mut Reader::new(body))
    }

    fn read_body(op: OpCode, r: &mut Reader<'a>) -> Result<Self, Malformed> {
        use OpCode::*;
        Ok(match op {
            Create | Sync => Self::Path(r.string()?),
            Create2 | CreateContainer | CreateTtl => Self::Created(r.string()?, r.read()?),
            Exists | SetData | SetAcl => Self::Stat(r.read()?),
            GetData | Reconfig => Self::Data(r.buffer()?, r.read()?),
            GetAcl => Self::Acl(r.read()?, r.read()?),
            GetChildren | GetEphemerals => Self::Names(r.read()?),
            GetChildren2 => Self::Children(r.read()?, r.read()?),
            GetAllChildrenNumber | AddWatch => Self::Number(r.int()?),
            WhoAmI => Self::Identities(r.read()?),
            Sasl => Self::Token(r.buffer()?),
            Multi | MultiRead => Self::Multi(List::read_entries(r, |entry| {
                entry == MultiHeader::NO_OP
                    || OpCode::from_code(entry).is_some_and(|e| op.admits(e))
            })?),
            Delete | Check | Ping | CheckWatches | RemoveWatches | Auth | SetWatches
            | SetWatches2 | CloseSession => Self::Empty,
        })
    }

    /// Appends what [`Reply::decode`] reads.
    #[inline]
    pub fn write_body(&self, out: &mut Vec<u8>) {
        match self {
            Self::Empty => out,
            Self::Path(path) => out.put_string(path),
            Self::Created(path, stat) => out.put_string(path).put_record(stat),
            Self::Stat(stat) => out.put_record(stat),
            Self::Data(data, stat) => out.put_buffer(*data).put_record(stat),
            Self::Acl(acl, stat) => out.put_record(acl).put_record(stat),
            Self::Names(names) => out.put_record(names),
            Self::Children(names, stat) => out.put_record(names).put_record(stat),
            Self::Number(number) => out.put_int(*number),
            Self::Identities(identities) => out.put_record(identities),
            Self::Token(token) => out.put_buffer(*token),
            Self::Multi(entries) => entries.write_entries(out),
        };
    }
}

impl<'a> Record<'a> for Entry<'a> {
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        let header: MultiHeader = reader.read()?;
        Ok(match OpCode::from_code(header.op) {
            Some(op) => Self::Done(op, Reply::read_body(op, reader)?),
            None => ErrorCode::outcome(reader.int()?).map_or_else(Self::Failed, |()| Self::Undone),
        })
    }

    fn write(&self, out: &mut Vec<u8>) {
        match *self {
            Self::Done(op, reply) => reply.write_body(out.put_record(&MultiHeader::success(op))),
            Self::Undone => MultiHeader::write_failure(Ok(()), out),
            Self::Failed(error) => MultiHeader::write_failure(Err(error), out),
        }
    }
}
