//! A backup of a running member's tree.

use std::io;

use consort_tree::{Frozen, Walk};

use crate::{Header, Writer};

/// The chunks of a backup file. Each takes a bounded amount of work, and none is empty.
pub struct Export {
    znodes: Walk,
    /// `None` after the last chunk, or an error.
    writer: Option<Writer<Vec<u8>>>,
}

impl Export {
    /// Begins a backup of `tree`. No node is read until the first chunk is asked for.
    pub fn new(tree: Frozen, header: Header) -> io::Result<Self> {
        Ok(Self { znodes: tree.znodes(), writer: Some(Writer::new(Vec::new(), header)?) })
    }

    fn fill(&mut self, mut writer: Writer<Vec<u8>>) -> io::Result<Vec<u8>> {
        while writer.get_mut().is_empty() {
            match self.znodes.next_znode() {
                Some(znode) => writer.add(znode)?,
                None => return writer.finish(),
            }
        }
        Ok(std::mem::take(self.writer.insert(writer).get_mut()))
    }
}

impl Iterator for Export {
    type Item = io::Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.writer.take().map(|writer| self.fill(writer))
    }
}
