//! Vectors that are checked when read and decoded when iterated, so that they need no memory.

use std::fmt;

use crate::{Malformed, MultiHeader, Put, Reader, Record};

/// A received vector, or a slice to send (`List::of(&[..])`). Null reads as empty.
#[derive(Clone, Copy)]
pub struct List<'a, T>(Items<'a, T>);

#[derive(Clone, Copy)]
enum Items<'a, T> {
    Encoded { count: usize, bytes: &'a [u8] },
    Slice(&'a [T]),
}

impl<'a, T> List<'a, T> {
    /// A vector with no items.
    pub const EMPTY: Self = Self::of(&[]);

    /// Wraps items that are to be sent, without copying them.
    pub const fn of(items: &'a [T]) -> Self {
        Self(Items::Slice(items))
    }

    /// The number of items, which is known without decoding them.
    pub fn len(&self) -> usize {
        match self.0 {
            Items::Encoded { count, .. } => count,
            Items::Slice(items) => items.len(),
        }
    }

    /// Whether it has no items, as is so for a null vector.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<'a, T: Record<'a> + Copy> List<'a, T> {
    /// The items in order. A received one is decoded each time that it is visited.
    pub fn iter(&self) -> impl Iterator<Item = T> + use<'a, T> {
        let mut items = self.0;
        std::iter::from_fn(move || match &mut items {
            Items::Slice(items) => items.split_off_first().copied(),
            Items::Encoded { count, bytes } => {
                *count = count.checked_sub(1)?;
                let mut reader = Reader::new(bytes);
                let item = reader.read().ok();
                *bytes = reader.rest();
                item
            }
        })
    }

    /// Reads the entries of a multi, which end with a mark where a vector starts with a count.
    /// `admit` sees each entry's type before its body is read, so entries cannot nest.
    pub(crate) fn read_entries(
        reader: &mut Reader<'a>,
        admit: impl Fn(i32) -> bool,
    ) -> Result<Self, Malformed> {
        let (bytes, mut count) = (reader.rest(), 0);
        loop {
            let mut ahead = *reader;
            let header: MultiHeader = ahead.read()?;
            if header.done {
                *reader = ahead;
                return Ok(Self(Items::Encoded { count, bytes }));
            }
            if !admit(header.op) {
                return Err(Malformed);
            }
            reader.read::<T>()?;
            count += 1;
        }
    }

    pub(crate) fn write_entries<'o>(&self, out: &'o mut Vec<u8>) -> &'o mut Vec<u8> {
        self.iter().for_each(|entry| entry.write(out));
        out.put_record(&MultiHeader::END)
    }
}

impl<'a, T: Record<'a> + Copy> Record<'a> for List<'a, T> {
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        let count = reader.length()?.unwrap_or(0);
        let bytes = reader.rest();
        for _ in 0..count {
            reader.read::<T>()?;
        }
        Ok(Self(Items::Encoded { count, bytes }))
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.put_int(self.len() as i32);
        self.iter().for_each(|item| item.write(out));
    }
}

impl<'a, T: Record<'a> + Copy + PartialEq> PartialEq for List<'a, T> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl<'a, T: Record<'a> + Copy + fmt::Debug> fmt::Debug for List<'a, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
