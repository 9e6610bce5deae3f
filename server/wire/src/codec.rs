//! Jute's primitives: big-endian integers, and buffers that start with their length.

use bstr::ByteSlice;

use crate::ErrorCode;

/// The bytes are cut short, or hold a value that the record does not allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("malformed record")]
pub struct Malformed;

impl From<Malformed> for ErrorCode {
    fn from(_: Malformed) -> Self {
        Self::Marshalling
    }
}

/// Stands for any string that is not UTF-8. ZooKeeper reads such bytes as U+FFFD, which no path
/// may hold, so it blames the path and not the encoding.
const NOT_UTF8: &str = "/\u{fffd}";

/// Something with one encoding, which may borrow from the bytes that it was read from.
pub trait Record<'a>: Sized {
    /// Decodes one value, and moves `reader` past it.
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed>;
    /// Appends what [`read`](Self::read) decodes.
    fn write(&self, out: &mut Vec<u8>);
}

/// A cursor over received bytes.
#[derive(Clone, Copy, Debug)]
pub struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    /// A cursor at the start of `bytes`.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// What has not been read yet.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.0
    }

    /// Reads any [`Record`].
    #[inline]
    pub fn read<T: Record<'a>>(&mut self) -> Result<T, Malformed> {
        T::read(self)
    }

    /// Reads exactly `N` bytes, which have no length before them.
    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (head, rest) = self.0.split_first_chunk().ok_or(Malformed)?;
        self.0 = rest;
        Ok(*head)
    }

    /// Reads Jute's `int`: four bytes, big-endian.
    #[inline]
    pub fn int(&mut self) -> Result<i32, Malformed> {
        self.array().map(i32::from_be_bytes)
    }

    /// Reads Jute's `long`: eight bytes, big-endian.
    #[inline]
    pub fn long(&mut self) -> Result<i64, Malformed> {
        self.array().map(i64::from_be_bytes)
    }

    /// Reads Jute's `boolean`: one byte, true unless it is zero.
    #[inline]
    pub fn bool(&mut self) -> Result<bool, Malformed> {
        self.array().map(|[byte]| byte != 0)
    }

    /// The length of a buffer or a vector; `None` is null.
    #[inline]
    pub(crate) fn length(&mut self) -> Result<Option<usize>, Malformed> {
        match self.int()? {
            -1 => Ok(None),
            length => usize::try_from(length).map(Some).map_err(|_| Malformed),
        }
    }

    /// Reads Jute's `buffer`: a length, then that many bytes. `None` is null, which is not the same
    /// as empty.
    #[inline]
    pub fn buffer(&mut self) -> Result<Option<&'a [u8]>, Malformed> {
        let Some(length) = self.length()? else { return Ok(None) };
        self.0.split_off(..length).map(Some).ok_or(Malformed)
    }

    #[inline]
    fn nullable_string(&mut self) -> Result<Option<&'a str>, Malformed> {
        // On strings as short as paths, this is several times quicker than `str::from_utf8`.
        Ok(self.buffer()?.map(|bytes| bytes.to_str().unwrap_or(NOT_UTF8)))
    }

    /// Reads Jute's `ustring`. Null reads as empty, since that is how some clients send an empty
    /// string. Bytes that are not UTF-8 read as a path that is never valid.
    #[inline]
    pub fn string(&mut self) -> Result<&'a str, Malformed> {
        Ok(self.nullable_string()?.unwrap_or_default())
    }

    /// A string that must not be null.
    #[inline]
    pub(crate) fn path(&mut self) -> Result<&'a str, Malformed> {
        self.nullable_string()?.ok_or(Malformed)
    }
}

/// Appends to a message. Calls chain.
pub trait Put {
    /// Appends Jute's `int`: four bytes, big-endian.
    fn put_int(&mut self, value: i32) -> &mut Self;
    /// Appends Jute's `long`: eight bytes, big-endian.
    fn put_long(&mut self, value: i64) -> &mut Self;
    /// Appends Jute's `boolean`: one byte.
    fn put_bool(&mut self, value: bool) -> &mut Self;
    /// Appends Jute's `buffer`: a length, then the bytes. `None` is null, whose length is -1.
    fn put_buffer(&mut self, value: Option<&[u8]>) -> &mut Self;
    /// Appends Jute's `ustring`: a buffer of UTF-8.
    fn put_string(&mut self, value: &str) -> &mut Self;
    /// Appends any [`Record`].
    fn put_record<'a>(&mut self, value: &impl Record<'a>) -> &mut Self;
}

impl Put for Vec<u8> {
    #[inline]
    fn put_int(&mut self, value: i32) -> &mut Self {
        self.extend_from_slice(&value.to_be_bytes());
        self
    }

    #[inline]
    fn put_long(&mut self, value: i64) -> &mut Self {
        self.extend_from_slice(&value.to_be_bytes());
        self
    }

    #[inline]
    fn put_bool(&mut self, value: bool) -> &mut Self {
        self.push(value.into());
        self
    }

    #[inline]
    fn put_buffer(&mut self, value: Option<&[u8]>) -> &mut Self {
        self.put_int(value.map_or(-1, |bytes| bytes.len() as i32));
        self.extend_from_slice(value.unwrap_or_default());
        self
    }

    #[inline]
    fn put_string(&mut self, value: &str) -> &mut Self {
        self.put_buffer(Some(value.as_bytes()))
    }

    #[inline]
    fn put_record<'a>(&mut self, value: &impl Record<'a>) -> &mut Self {
        value.write(self);
        self
    }
}

impl<'a> Record<'a> for &'a str {
    #[inline]
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        reader.string()
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.put_string(self);
    }
}
