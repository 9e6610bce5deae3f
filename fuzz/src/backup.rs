//! A backup file, and the tree that it restores to.

use consort_backup::Header;

use crate::{pieces, trees, workload};

/// The first byte says what the rest is: the znodes before compression, or else a whole file.
const ZNODES: u8 = 0;
const FILE: u8 = 1;
const HEADER: Header = Header { ensemble: 1, zxid: 1, taken_at: 0 };

/// A backup may be refused. One that is accepted must give a usable tree.
pub fn run(input: &[u8]) {
    let Some((&kind, rest)) = input.split_first() else { return };
    let file = if kind == ZNODES { file_of(rest) } else { rest.to_vec() };
    trees::restore(&file).into_iter().for_each(trees::exercise);
}

fn file_of(znodes: &[u8]) -> Vec<u8> {
    let mut file = HEADER.encode();
    file.extend(zstd::bulk::compress(znodes, 1).unwrap());
    file.extend(crc32c::crc32c(&file).to_le_bytes());
    file
}

/// A backup of an empty tree and of a varied one, each as its znodes and as a file.
pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for steps in [Vec::new(), workload::writes()] {
        let file = workload::member_after(&steps).service.inspect(|it| trees::back_up(&it.tree));
        let znodes = zstd::decode_all(&file[HEADER.encode().len()..file.len() - 4]).unwrap();
        trees::restore(&file_of(&znodes)).expect("sound znodes make a sound file");
        seeds.extend([pieces::single(ZNODES, &znodes), pieces::single(FILE, &file)]);
    }
    seeds
}
