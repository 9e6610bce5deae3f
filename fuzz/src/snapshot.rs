//! A snapshot as a leader sends it: the file's blocks, the membership, and the tree.

use consort_node::Fatal;
use consort_node::logic::replica::Replica;
use consort_store::{Access, Error, MemDisk};
use consort_tree::{SnapshotError, Tree};
use consort_zab::{DiskOp, DiskReply, SnapshotChunk, Zxid};

use crate::member::{self, Step};
use crate::{checksums, pieces, trees, workload};

/// The first byte says what the rest is: a tree, a file to be mended, or else a file as it is.
const TREE: u8 = 0;
const MENDED_FILE: u8 = 1;
/// After the length of the tree's first block, and its format.
const DIGEST: std::ops::Range<usize> = 8..16;

/// A snapshot may be refused, but must not stop the member. One that is accepted must be usable.
pub fn run(input: &[u8]) {
    let Some((&kind, rest)) = input.split_first() else { return };
    let mut bytes = rest.to_vec();
    if kind == MENDED_FILE {
        checksums::recompute(&mut bytes);
    }
    let tree = if kind == TREE { read_with_any_digest(bytes) } else { receive(bytes) };
    tree.into_iter().for_each(trees::exercise);
}

fn read_with_any_digest(mut bytes: Vec<u8>) -> Option<Tree> {
    match Tree::read_from(&mut &bytes[..]) {
        Err(SnapshotError::WrongDigest { found, .. }) => {
            bytes[DIGEST].copy_from_slice(&found.to_be_bytes());
            Some(Tree::read_from(&mut &bytes[..]).expect("only the digest was wrong"))
        }
        outcome => outcome.ok(),
    }
}

fn receive(file: Vec<u8>) -> Option<Tree> {
    let zxid = Zxid(u64::from_le_bytes(*file.get(20..)?.first_chunk()?));
    let chunk = SnapshotChunk { zxid, offset: 0, bytes: file.into(), is_last: true };
    let mut disk = member::open(&MemDisk::new(0), 1).unwrap().disk;
    match disk.execute(vec![DiskOp::Receive(chunk)]) {
        Ok(replies) => replies.into_iter().find_map(|reply| {
            let DiskReply::Installed { snapshot, .. } = reply else { return None };
            Some(snapshot.into_state::<Replica>().unwrap().tree)
        }),
        // The member stops, and says to run a later release.
        Err(Fatal::Store(Error::NewerFormat { .. })) => None,
        Err(fatal) => panic!("a bad snapshot stopped the member that received it: {fatal}"),
    }
}

/// An empty tree and a varied one, each by itself and in a file.
pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for mut steps in [Vec::new(), workload::writes()] {
        pieces::push(&mut steps, Step::Snapshot.tag(0), &[]);
        let member = workload::member_after(&steps);
        let tree = member.service.inspect(|replica| trees::snapshot(&replica.tree));
        let mut files = member.files.files().into_iter();
        let (path, size) = files.find(|(it, _)| it.to_string_lossy().contains("snapshot")).unwrap();
        let mut file = vec![0; size as usize];
        member.files.mount().open(&path, Access::Read).unwrap().read_at(&mut file, 0).unwrap();
        checksums::recompute(&mut file);
        assert!(receive(file.clone()).is_some(), "mending a sound snapshot changes nothing");
        seeds.extend([pieces::single(TREE, &tree), pieces::single(MENDED_FILE, &file)]);
    }
    seeds
}
