//! Apache ZooKeeper's snapshots and logs, as `consort import` reads them.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;

use adler2::adler32_slice;
use bstr::ByteSlice;
use consort_backup::Header;
use consort_backup::import::{Error, Import, Options};
use consort_wire::Put;
use flate2::Compression;
use flate2::write::GzEncoder;

use crate::{pieces, samples, trees};

/// Begins a file. The body is its name.
const FILE: u8 = 0;
/// Adds the body as it is.
const BYTES: u8 = 1;
/// Adds the body, and then the checksum that ends each part of a snapshot.
const SEALED: u8 = 2;
/// Adds the body as a record of a log.
const RECORD: u8 = 3;
/// Compresses what the file holds so far.
const GZIP: u8 = 4;
const SNAPPY: u8 = 5;

const LOG_HEADER_BYTES: usize = 16;
/// How a snapshot's checksum ends, and its list of nodes too.
const ROOT_PATH: &[u8] = b"\0\0\0\x01/";

/// An import may fail. One that succeeds must give a backup that restores to a usable tree.
pub fn run(input: &[u8]) {
    let Ok(import) = import(input) else { return };
    let mut backup = Vec::new();
    import.write(&mut backup, Header { ensemble: 0, zxid: 1, taken_at: 0 }).unwrap();
    trees::exercise(trees::restore(&backup).expect("what was imported can be restored"));
}

fn import(input: &[u8]) -> Result<Import, Error> {
    let dir = tempfile::tempdir().unwrap();
    for (name, contents) in files_in(input) {
        fs::write(dir.path().join(name), contents).unwrap();
    }
    // The digests are checksums too. They are still computed and compared.
    let options = Options {
        data_dir: dir.path().into(),
        log_dir: None,
        snapshot_only: true,
        ignore_digest: true,
    };
    Import::read(&options, |_| {})
}

fn files_in(input: &[u8]) -> BTreeMap<String, Vec<u8>> {
    let (mut files, mut name) = (BTreeMap::<_, Vec<u8>>::new(), String::from("log.1"));
    for (tag, body) in pieces::split(input) {
        if tag == FILE {
            let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'.';
            if (3..64).contains(&body.len()) && body.iter().all(is_plain) {
                name = String::from_utf8_lossy(body).into_owned();
            }
            continue;
        }
        let file = files.entry(name.clone()).or_default();
        match tag {
            SEALED => {
                file.extend_from_slice(body);
                let checksum = adler32_slice(file);
                file.put_long(checksum.into()).extend_from_slice(ROOT_PATH);
            }
            RECORD => file.put_long(adler32_slice(body).into()).put_buffer(Some(body)).push(0x42),
            GZIP => {
                let mut encoder = GzEncoder::new(Vec::new(), Compression::none());
                encoder.write_all(file).unwrap();
                *file = encoder.finish().unwrap();
            }
            SNAPPY => {
                let block = snap::raw::Encoder::new().compress_vec(file).unwrap();
                *file = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01".to_vec();
                file.put_buffer(Some(&block));
            }
            _ => file.extend_from_slice(body),
        }
    }
    files
}

/// The directory that a real ZooKeeper wrote, from each of its snapshots and in each compression.
pub fn seeds() -> Vec<Vec<u8>> {
    let (mut logs, mut snapshots) = (Vec::new(), Vec::new());
    for path in samples("zookeeper/version-2") {
        let (name, contents) =
            (path.file_name().unwrap().to_str().unwrap(), fs::read(&path).unwrap());
        if name.starts_with("log.") {
            pieces::push(&mut logs, FILE, name.as_bytes());
            push_log(&mut logs, &contents);
        } else {
            snapshots.push((name.to_owned(), contents));
        }
    }
    let mut seeds = vec![logs.clone()];
    for (name, contents) in snapshots {
        for (suffix, last_step) in [("", BYTES), (".gz", GZIP), (".snappy", SNAPPY)] {
            let mut input = Vec::new();
            pieces::push(&mut input, FILE, format!("{name}{suffix}").as_bytes());
            push_snapshot(&mut input, &contents);
            pieces::push(&mut input, last_step, &[]);
            input.extend(&logs);
            let import = import(&input).expect("ZooKeeper's own files can be imported");
            assert!(import.summary().snapshot.is_some() && import.summary().warnings.is_empty());
            seeds.push(input);
        }
    }
    seeds
}

fn push_log(input: &mut Vec<u8>, log: &[u8]) {
    pieces::push(input, BYTES, &log[..LOG_HEADER_BYTES]);
    let mut reader = consort_wire::Reader::new(&log[LOG_HEADER_BYTES..]);
    while reader.long().is_ok_and(|checksum| checksum != 0) {
        pieces::push(input, RECORD, reader.buffer().unwrap().unwrap());
        reader.array::<1>().unwrap();
    }
}

fn push_snapshot(input: &mut Vec<u8>, snapshot: &[u8]) {
    let mut start = 0;
    for seal_end in snapshot.find_iter(ROOT_PATH) {
        let end = seal_end - 8;
        if snapshot[end..seal_end] == u64::from(adler32_slice(&snapshot[..end])).to_be_bytes() {
            pieces::push(input, SEALED, &snapshot[start..end]);
            start = seal_end + ROOT_PATH.len();
        }
    }
}
