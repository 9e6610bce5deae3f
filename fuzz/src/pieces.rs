//! An input as a list of pieces, each a tag byte and a body.
//!
//! A separator divides them. With lengths instead, inserting one byte would spoil all that follows.

use bstr::ByteSlice;

const SEPARATOR: &[u8] = b"\xfe|\xfd|";

/// The tag and the body of each piece.
pub fn split(input: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    input.split_str(SEPARATOR).filter_map(<[u8]>::split_first).map(|(tag, body)| (*tag, body))
}

/// Adds a piece to an input.
pub fn push(input: &mut Vec<u8>, tag: u8, body: &[u8]) {
    input.push(tag);
    input.extend_from_slice(body);
    input.extend_from_slice(SEPARATOR);
}

/// An input of one piece, which is not split any further.
pub fn single(tag: u8, body: &[u8]) -> Vec<u8> {
    [&[tag], body].concat()
}
