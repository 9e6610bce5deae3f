//! Postcard, in which members write to their disks and to each other.

use serde::Serialize;

/// Encodes `value` at the end of `out`.
pub(crate) fn append(value: &impl Serialize, out: &mut Vec<u8>) {
    postcard::to_io(value, out).expect("our types all have a known length, and a Vec takes any");
}

/// Encodes `value` into a buffer of its own.
pub(crate) fn to_vec(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    append(value, &mut bytes);
    bytes
}
