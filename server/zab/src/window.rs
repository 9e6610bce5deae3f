//! Flow control by bytes.

use std::collections::VecDeque;

use crate::{Entry, Zxid};

/// The sizes of entries that have been passed on and not yet acknowledged.
///
/// Invariant: `bytes` is the sum of `sizes`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Window {
    sizes: VecDeque<(Zxid, usize)>,
    bytes: usize,
}

impl Window {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn add(&mut self, entry: &Entry) {
        let size = entry.size();
        self.bytes += size;
        self.sizes.push_back((entry.zxid, size));
    }

    pub fn release_through(&mut self, zxid: Zxid) {
        while let Some((_, size)) = self.sizes.pop_front_if(|(at, _)| *at <= zxid) {
            self.bytes -= size;
        }
    }
}
