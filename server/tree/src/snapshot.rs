//! A tree as bytes.
//!
//! A snapshot is a run of blocks, each an int length and whole records. The first record holds the
//! format's version, the digest, and the numbers of sessions and nodes. The sessions follow, then
//! the nodes, parents first. A node refers to its parent and its ACL by position, and the first
//! node to use an ACL spells it out.

use std::io::{self, BufRead, Read, Write};

use consort_wire::{Acl, List, Malformed, Put, Reader};

use crate::frozen::ParentsFirst;
use crate::node::Node;
use crate::node_table::NodeTable;
use crate::session::Sessions;
use crate::slab::Id;
use crate::{AclEntry, CONFIG, Frozen, Kind, ROOT, Session, StoredStat, Tree, path};

const VERSION: i32 = 1;
/// A block ends with the record that takes it past this.
const BLOCK: usize = 64 << 10;

/// Why a snapshot cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum SnapshotError {
    /// The source failed, or ended early.
    #[error("cannot read the snapshot: {0}")]
    Io(#[from] io::Error),
    /// It has this format version, which this release does not read.
    #[error("the snapshot has format {0}, and this release reads format {VERSION}")]
    Version(i32),
    /// Its contents are not a valid tree, for this reason.
    #[error("the snapshot is damaged: {0}")]
    Damaged(&'static str),
    /// It is a valid tree, but not the one that was written.
    #[error("the snapshot is damaged: its contents have digest {found:#x}, not {recorded:#x}")]
    WrongDigest {
        /// The digest in its first record.
        recorded: u64,
        /// The digest of the tree that was read.
        found: u64,
    },
}

impl From<Malformed> for SnapshotError {
    fn from(_: Malformed) -> Self {
        Self::Damaged("a record is malformed")
    }
}

impl From<SnapshotError> for io::Error {
    fn from(error: SnapshotError) -> Self {
        match error {
            SnapshotError::Io(error) => error,
            error => Self::new(io::ErrorKind::InvalidData, error),
        }
    }
}

impl Frozen {
    /// Writes the snapshot. Each page of nodes is released once it is written, so that the live
    /// tree no longer has to copy that page in order to change it.
    pub fn write_to(mut self, out: &mut (impl Write + ?Sized)) -> io::Result<()> {
        let mut block = Vec::with_capacity(2 * BLOCK);
        let mut flush_over = |length, block: &mut Vec<u8>| -> io::Result<()> {
            if block.len() > length {
                out.write_all(&(block.len() as u32).to_be_bytes())?;
                out.write_all(block)?;
                block.clear();
            }
            Ok(())
        };
        block.put_int(VERSION).put_long(self.digest() as i64);
        block.put_int(self.counts().sessions as i32).put_int(self.counts().znodes as i32);
        for session in self.sessions.iter() {
            block.put_long(session.id).put_int(session.timeout_ms);
            block.put_long(session.attachment as i64).extend(session.password);
            flush_over(BLOCK, &mut block)?;
        }
        let mut order = ParentsFirst::new(&self.nodes);
        let (mut acl_positions, mut acls_written) = (vec![None; self.acls.capacity()], 0);
        while let Some(id) = order.next(&self.nodes) {
            let node = &self.nodes[id];
            let parent = order.renumbered[node.parent.index()].expect("parents come first");
            let acl = *acl_positions[node.acl.index()].get_or_insert(acls_written);
            block.put_int(parent.index() as i32).put_int(acl);
            if acl == acls_written {
                let entries = &self.acls[node.acl].list.entries;
                block.put_record(&List::of(
                    &entries.iter().map(AclEntry::as_wire).collect::<Vec<_>>(),
                ));
                acls_written += 1;
            }
            write_node(node, &mut block);
            flush_over(BLOCK, &mut block)?;
            self.nodes.release_before(order.cursor);
        }
        flush_over(0, &mut block)
    }
}

fn write_node(node: &Node, out: &mut Vec<u8>) {
    let (stat, (tag, value)) = (node.stored_stat(), node.kind().to_numbers());
    out.push(tag);
    out.put_long(value).put_buffer(Some(node.name())).put_buffer(node.data());
    out.put_long(stat.czxid).put_long(stat.mzxid).put_long(stat.ctime).put_long(stat.mtime);
    out.put_int(stat.version).put_int(stat.children_created).put_int(stat.aversion);
    out.put_long(stat.pzxid);
}

impl Tree {
    /// Reads what [`Frozen::write_to`] wrote, and no further.
    pub fn read_from(input: &mut (impl BufRead + ?Sized)) -> Result<Self, SnapshotError> {
        let mut blocks = Blocks { input, block: Vec::new(), used: 0 };
        let Header { digest, sessions, nodes } = blocks.record(|r| match r.int()? {
            VERSION => Ok(Header {
                digest: r.long()? as u64,
                sessions: r.int()? as u32,
                nodes: r.int()? as u32,
            }),
            other => Err(SnapshotError::Version(other)),
        })?;
        let mut loader = Loader::default();
        (0..sessions).try_for_each(|_| blocks.record(|r| loader.session(r)))?;
        (0..nodes).try_for_each(|_| blocks.record(|r| loader.node(r)))?;
        let tree = loader
            .finish()
            .ok_or(SnapshotError::Damaged("a system node is missing or not persistent"))?;
        if tree.digest() != digest {
            return Err(SnapshotError::WrongDigest { recorded: digest, found: tree.digest() });
        }
        Ok(tree)
    }
}

fn require(holds: bool, otherwise: &'static str) -> Result<(), SnapshotError> {
    if holds { Ok(()) } else { Err(SnapshotError::Damaged(otherwise)) }
}

/// A snapshot's first record, after the format's version.
struct Header {
    digest: u64,
    sessions: u32,
    nodes: u32,
}

struct Blocks<R> {
    input: R,
    block: Vec<u8>,
    used: usize,
}

impl<R: Read> Blocks<R> {
    fn record<T>(
        &mut self,
        read: impl FnOnce(&mut Reader) -> Result<T, SnapshotError>,
    ) -> Result<T, SnapshotError> {
        if self.used == self.block.len() {
            let mut length = [0; 4];
            self.input.read_exact(&mut length)?;
            let length = u32::from_be_bytes(length);
            self.block.clear();
            self.used = 0;
            // The buffer grows only as bytes arrive, so a forged length cannot exhaust memory.
            self.input.by_ref().take(length.into()).read_to_end(&mut self.block)?;
            require(self.block.len() == length as usize, "it is cut short")?;
        }
        let mut reader = Reader::new(&self.block[self.used..]);
        let record = read(&mut reader)?;
        self.used = self.block.len() - reader.rest().len();
        Ok(record)
    }
}

#[derive(Default)]
struct Loader {
    nodes: NodeTable,
    sessions: Sessions,
    acls: Vec<Id>,
}

impl Loader {
    fn session(&mut self, r: &mut Reader) -> Result<(), SnapshotError> {
        let (id, timeout_ms, attachment) = (r.long()?, r.int()?, r.long()? as u64);
        self.sessions.insert(Session { id, timeout_ms, attachment, password: r.array()? });
        Ok(())
    }

    fn node(&mut self, r: &mut Reader) -> Result<(), SnapshotError> {
        let (parent, acl) = (Id::at(r.int()? as u32), self.acl(r)?);
        let kind = Kind::from_numbers(r.array::<1>()?[0], r.long()?).ok_or(Malformed)?;
        let (name, data) = (r.string()?, r.buffer()?);
        let stat = StoredStat {
            czxid: r.long()?,
            mzxid: r.long()?,
            ctime: r.long()?,
            mtime: r.long()?,
            version: r.int()?,
            children_created: r.int()?,
            aversion: r.int()?,
            pzxid: r.long()?,
        };
        let fits = match self.nodes.pages().get(parent) {
            // Only the root, which is its own parent, may come before its parent.
            None => parent == ROOT && name.is_empty(),
            Some(parent_node) => {
                let parent_is_ephemeral = parent_node.kind().session().is_some();
                let is_duplicate = self.nodes.child(parent, name.as_bytes()).is_some();
                path::is_name(name) && !parent_is_ephemeral && !is_duplicate
            }
        };
        require(fits, "a node has no place in the tree")?;
        let owned = kind.session().is_none_or(|id| self.sessions.get(id).is_some());
        require(owned, "an ephemeral node has no session")?;
        self.nodes.insert(Node::new(parent, name, data, acl, kind, stat));
        Ok(())
    }

    fn acl(&mut self, r: &mut Reader) -> Result<Id, Malformed> {
        let position = r.int()? as usize;
        if position != self.acls.len() {
            return Ok(self.nodes.acls.share(*self.acls.get(position).ok_or(Malformed)?));
        }
        let id = self.nodes.acls.acquire(&r.read::<List<Acl>>()?.iter().collect::<Vec<_>>());
        self.acls.push(id);
        Ok(id)
    }

    fn finish(self) -> Option<Tree> {
        let Self { nodes, sessions, .. } = self;
        nodes.pages().get(ROOT)?;
        let system = |path| nodes.find(path).filter(|&id| nodes[id].kind() == Kind::Persistent);
        system("/").and(system("/zookeeper"))?;
        let (config, quota) = (system(CONFIG)?, system(path::QUOTA)?);
        Some(Tree { nodes, sessions, config, quota })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_in_which_a_system_node_could_be_reaped_is_refused() {
        let mut bytes = Vec::new();
        Tree::new().freeze().write_to(&mut bytes).unwrap();
        let name = bytes.windows(9).position(|window| window == b"zookeeper").unwrap();
        // The kind's tag comes before its value and the length of the name.
        bytes[name - 13] = Kind::Container.to_numbers().0;
        let outcome = Tree::read_from(&mut &bytes[..]);
        assert!(matches!(outcome, Err(SnapshotError::Damaged(why)) if why.contains("system")));
    }
}
