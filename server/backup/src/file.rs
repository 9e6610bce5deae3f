//! The backup file.
//!
//! ```text
//! file:    header  zstd(znode...  end)  crc32c of all before
//! header:  "CNSRTBAK"  version int  crc32c of those int  ensemble long  zxid long  time long
//! znode:   path str  data buf  ACL number int  [ACL, if the number is new]  stat [60]
//! end:     a null path
//! ```

use std::io::{self, BufReader, Read, Write};
use std::sync::Arc;

use consort_tree::{AclEntry, CONFIG, Kind, Principals, Znode};
use consort_wire::Put;
use crc32c::{Crc32cReader, crc32c, crc32c_append};
use foldhash::HashMap;

use crate::jute::{ReadJute, describe, invalid};
use crate::znode::{read_shared_acl, read_stat, write_acl, write_stat};

const MAGIC: &[u8; 8] = b"CNSRTBAK";
const VERSION: i32 = 1;
/// The CRC-32C of any bytes followed by their own, little-endian.
const CRC_RESIDUE: u32 = 0x4867_4bc7;
/// A member compresses while it serves, so speed matters more than size.
const ZSTD_LEVEL: i32 = 1;
const BUFFER_BYTES: usize = 128 << 10;

/// What a backup says of itself, at the start of its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// The identity of the ensemble that it was taken from; 0 for an import.
    pub ensemble: u64,
    /// The last transaction that the backup holds.
    pub zxid: u64,
    /// When it was taken, in milliseconds since 1970.
    pub taken_at: i64,
}

/// Why a backup cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// The file does not start as a backup does.
    #[error("this is not a Consort backup. `consort import` makes one from ZooKeeper's files")]
    NotABackup,
    /// It has this format version, which a later release wrote.
    #[error(
        "the backup has format version {0}, and this release reads up to {VERSION}. Use the \
         release that wrote it, or a later one"
    )]
    NewerFormat(i32),
    /// It is cut short, fails a checksum, or holds an impossible node.
    #[error("the backup is damaged: {0}. Use another backup, or another copy of this one")]
    Damaged(String),
    /// The bytes could not be fetched; they may well be sound.
    #[error(transparent)]
    Source(io::Error),
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        match error.downcast() {
            Ok(SourceFailed(error)) => Self::Source(error),
            Err(error) => Self::Damaged(describe(&error)),
        }
    }
}

impl Header {
    /// The header of a backup that is taken at this moment, by the system's clock.
    pub fn now(ensemble: u64, zxid: u64) -> Self {
        let elapsed = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { ensemble, zxid, taken_at: elapsed.as_millis() as i64 }
    }

    /// Whether it was made from Apache ZooKeeper's files, which name no ensemble.
    pub fn is_import(&self) -> bool {
        self.ensemble == 0
    }

    /// The bytes with which a backup file starts.
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = MAGIC.to_vec();
        bytes.put_int(VERSION);
        let checksum = crc32c(&bytes) as i32;
        bytes.put_int(checksum).put_long(self.ensemble as i64);
        bytes.put_long(self.zxid as i64).put_long(self.taken_at);
        bytes
    }

    /// Reads no further than the header. Only reading the whole backup vouches for it.
    pub fn read(source: impl Read) -> Result<Self, ReadError> {
        let mut source = Source(source);
        let mut start = Vec::new();
        source.by_ref().take(MAGIC.len() as u64).read_to_end(&mut start)?;
        if !MAGIC.starts_with(&start) {
            return Err(ReadError::NotABackup);
        }
        let version = source.int()?;
        start.put_int(version);
        if source.int()? != crc32c(&start) as i32 {
            return Err(invalid("the header fails its checksum").into());
        }
        if version != VERSION {
            return Err(ReadError::NewerFormat(version));
        }
        let (ensemble, zxid) = (source.long()? as u64, source.long()? as u64);
        Ok(Self { ensemble, zxid, taken_at: source.long()? })
    }
}

/// Writes a backup. No reader accepts the bytes until it is [finished](Self::finish).
pub struct Writer<W: Write> {
    encoder: zstd::Encoder<'static, ChecksumWriter<W>>,
    pending: Vec<u8>,
    acl_numbers: HashMap<Arc<[AclEntry]>, i32>,
}

impl<W: Write> Writer<W> {
    /// Writes `header` to `out`, and is then ready for the nodes.
    pub fn new(out: W, header: Header) -> io::Result<Self> {
        let mut out = ChecksumWriter { out, crc: 0 };
        out.write_all(&header.encode())?;
        let mut encoder = zstd::Encoder::new(out, ZSTD_LEVEL)?;
        encoder.include_checksum(true)?;
        Ok(Self { encoder, pending: Vec::new(), acl_numbers: HashMap::default() })
    }

    /// Adds a node, after its parent. Ephemeral nodes and `/zookeeper/config` are left out.
    pub fn add(&mut self, node: Znode) -> io::Result<()> {
        if node.path == CONFIG || matches!(node.kind, Kind::Ephemeral { .. }) {
            return Ok(());
        }
        let out = &mut self.pending;
        out.put_string(node.path).put_buffer(node.data);
        let next = self.acl_numbers.len() as i32;
        let number = *self.acl_numbers.entry(node.acl.clone()).or_insert(next);
        out.put_int(number);
        if number == next {
            write_acl(node.acl, out);
        }
        write_stat(&node.stat, node.kind, out);
        if out.len() >= BUFFER_BYTES {
            self.encoder.write_all(out)?;
            out.clear();
        }
        Ok(())
    }

    /// Where the bytes go. Taking them from there does not disturb the checksum.
    pub fn get_mut(&mut self) -> &mut W {
        &mut self.encoder.get_mut().out
    }

    /// Writes the end mark and the checksum, and gives back the flushed output.
    pub fn finish(mut self) -> io::Result<W> {
        self.pending.put_buffer(None);
        self.encoder.write_all(&self.pending)?;
        let ChecksumWriter { mut out, crc } = self.encoder.finish()?;
        out.write_all(&crc.to_le_bytes())?;
        out.flush().map(|()| out)
    }
}

struct ChecksumWriter<W> {
    out: W,
    crc: u32,
}

impl<W: Write> Write for ChecksumWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.crc = crc32c_append(self.crc, bytes);
        self.out.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

type Compressed<R> = BufReader<Source<Crc32cReader<R>>>;

/// Reads a backup. Its nodes are not to be trusted until [`visit`](Self::visit) has succeeded.
pub struct Reader<R: Read> {
    header: Header,
    records: BufReader<zstd::Decoder<'static, Compressed<R>>>,
}

impl<R: Read> Reader<R> {
    /// Reads the header, and fails if `source` is not a backup that this release can read.
    pub fn new(source: R) -> Result<Self, ReadError> {
        let mut source = Crc32cReader::new(source);
        let header = Header::read(&mut source)?;
        let compressed = BufReader::with_capacity(BUFFER_BYTES, Source(source));
        let decoder = zstd::Decoder::with_buffer(compressed)?.single_frame();
        Ok(Self { header, records: BufReader::with_capacity(BUFFER_BYTES, decoder) })
    }

    /// The file's header. Only a successful [`visit`](Self::visit) shows that it is undamaged.
    pub fn header(&self) -> Header {
        self.header
    }

    /// Visits every node, checks the whole file, and counts the nodes. An error from `visit` says
    /// why a node cannot be right.
    pub fn visit(
        mut self,
        mut visit: impl FnMut(Znode) -> Result<(), String>,
    ) -> Result<u64, ReadError> {
        let (input, mut acls, mut count) = (&mut self.records, Vec::new(), 0);
        let mut principals = Principals::default();
        while let Some(path) = ReadJute::buffer(input)? {
            let path = str::from_utf8(&path).map_err(|_| invalid("a path is not UTF-8"))?;
            let data = ReadJute::buffer(input)?;
            let number = input.int()? as usize;
            if number == acls.len() {
                acls.push(read_shared_acl(input, &mut principals)?);
            }
            let acl = acls.get(number).ok_or_else(|| invalid("an ACL is missing"))?;
            let (stat, kind) = read_stat(input)?;
            visit(Znode { path, data: data.as_deref(), acl, kind, stat }).map_err(invalid)?;
            count += 1;
        }
        self.check_end()?;
        Ok(count)
    }

    fn check_end(mut self) -> io::Result<()> {
        let more_records = self.records.read(&mut [0])? > 0;
        let mut rest = self.records.into_inner().finish();
        rest.array::<4>()?;
        if more_records || rest.read(&mut [0])? > 0 {
            return Err(invalid("other bytes follow its end"));
        }
        match rest.into_inner().0.crc32c() {
            CRC_RESIDUE => Ok(()),
            _ => Err(invalid("the file fails its checksum")),
        }
    }
}

/// Marks a reader's own errors, to tell them from those of decoding what it gave.
struct Source<R>(R);

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct SourceFailed(io::Error);

impl<R: Read> Read for Source<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| io::Error::new(error.kind(), SourceFailed(error)))
    }
}

#[cfg(test)]
mod tests {
    use consort_tree::StoredStat;
    use consort_wire::Acl;

    use super::*;

    const HEADER: Header = Header { ensemble: 9, zxid: 0x3_0000_0007, taken_at: 1_800_000_000_000 };

    fn sample(visit: impl FnMut(Znode)) {
        let acl = |id: &str| Arc::from([AclEntry::from(Acl { perms: 31, scheme: "ip", id })]);
        let (first, second) = (acl("10.0.0.1"), acl("10.0.0.2"));
        let stat = StoredStat {
            czxid: 1,
            mzxid: 2,
            children_created: 3,
            pzxid: 4,
            ..StoredStat::default()
        };
        let root = Znode { path: "/", data: None, acl: &first, kind: Kind::Persistent, stat };
        let nodes = [
            root,
            Znode { path: "/a", data: Some(b""), acl: &second, kind: Kind::Container, ..root },
            Znode { path: "/a/é", data: Some(b"\0\xff"), kind: Kind::Ttl { millis: 9 }, ..root },
        ];
        nodes.into_iter().for_each(visit);
    }

    fn sample_file() -> Vec<u8> {
        let mut writer = Writer::new(Vec::new(), HEADER).unwrap();
        sample(|node| writer.add(node).unwrap());
        writer.finish().unwrap()
    }

    fn verify(source: impl Read) -> Result<u64, ReadError> {
        Reader::new(source)?.visit(|_| Ok(()))
    }

    #[test]
    fn nodes_come_back_as_they_went_in() {
        let (file, mut written, mut read) = (sample_file(), Vec::new(), Vec::new());
        sample(|node| written.push(format!("{node:?}")));
        let reader = Reader::new(&file[..]).unwrap();
        assert_eq!(reader.header(), HEADER);
        let count = reader.visit(|node| {
            read.push(format!("{node:?}"));
            Ok(())
        });
        assert_eq!((count.unwrap(), read), (3, written));
    }

    #[test]
    fn every_cut_every_flipped_bit_and_any_addition_is_refused() {
        let file = sample_file();
        for index in 0..file.len() {
            assert!(matches!(verify(&file[..index]), Err(ReadError::Damaged(_))), "cut at {index}");
            for bit in 0..8 {
                let mut flipped = file.clone();
                flipped[index] ^= 1 << bit;
                let refusal = verify(&flipped[..]);
                assert!(matches!(refusal, Err(ReadError::Damaged(_) | ReadError::NotABackup)));
            }
        }
        assert!(matches!(verify(file.chain(&b"\n"[..])), Err(ReadError::Damaged(_))));
    }

    #[test]
    fn a_later_format_is_not_called_damage() {
        let mut file = MAGIC.to_vec();
        file.put_int(2);
        file.extend(crc32c(&file).to_be_bytes());
        assert!(matches!(verify(&file[..]), Err(ReadError::NewerFormat(2))));
    }

    #[test]
    fn a_failing_source_is_not_called_damage() {
        let (file, dir) = (sample_file(), tempfile::tempdir().unwrap());
        for length in [0, 50, file.len()] {
            let unreadable = std::fs::File::open(&dir).unwrap();
            assert!(matches!(verify(file[..length].chain(unreadable)), Err(ReadError::Source(_))));
        }
    }
}
