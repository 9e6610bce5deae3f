//! Imports what real Apache ZooKeeper servers wrote, and compares with what they recover.

mod damage;
mod recovery;
mod workload;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use consort_backup::import::{Error, Import, Options, Summary};
use consort_backup::{Header, Reader};
use consort_testkit::{Builder, Ensemble, Program};
use consort_tree::{Kind, StoredStat};
use zookeeper_client::Client;

#[derive(Debug, PartialEq)]
struct Node {
    data: Vec<u8>,
    /// Each entry's permissions, scheme and id.
    acl: Vec<(i32, String, String)>,
    kind: Kind,
    stat: StoredStat,
}

type Tree = BTreeMap<String, Node>;

fn zookeeper(mut program: Program) -> Builder {
    if let Program::ZooKeeper { jvm_options, .. } = &mut program {
        // Nothing may be reaped or expire between a recovery and the comparison.
        jvm_options.push("-Dznode.container.checkIntervalMs=3600000".into());
    }
    Ensemble::builder(program)
        .config("minSessionTimeout=600000\nmaxSessionTimeout=600000\nextendedTypesEnabled=true")
        .config("preAllocSize=64\nforceSync=no")
}

async fn connect(ensemble: &Ensemble) -> Client {
    Client::connect(&ensemble.connect_string()).await.unwrap()
}

fn import(options: &Options) -> Result<(Tree, Summary), Error> {
    let (import, mut file, mut tree) = (Import::read(options, |_| {})?, Vec::new(), Tree::new());
    import.write(&mut file, Header::now(0, import.summary().zxid)).unwrap();
    let read = Reader::new(&file[..]).unwrap().visit(|node| {
        let acl = node.acl.iter().map(|entry| entry.as_wire());
        let acl = acl.map(|a| (a.perms, a.scheme.to_owned(), a.id.to_owned())).collect();
        let data = node.data.unwrap_or_default().to_vec();
        tree.insert(node.path.into(), Node { data, acl, kind: node.kind, stat: node.stat });
        Ok(())
    });
    read.unwrap();
    Ok((tree, import.summary().clone()))
}

/// The files with this prefix in `version-2`, oldest first.
fn files(dir: &Path, prefix: &str) -> Vec<PathBuf> {
    let zxid = |path: &Path| {
        let name = path.file_name()?.to_str()?.strip_prefix(prefix)?;
        u64::from_str_radix(name.split('.').nth(1)?, 16).ok()
    };
    let paths = fs::read_dir(dir.join("version-2")).unwrap().map(|entry| entry.unwrap().path());
    let found: BTreeMap<_, _> = paths.filter_map(|path| Some((zxid(&path)?, path))).collect();
    found.into_values().collect()
}
