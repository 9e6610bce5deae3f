use consort_store::{ErrorKind, IncomingSnapshot, Store};

use crate::{files_named, fill, flush_each, history_after_power_cut, new_store, snapshot};

fn source_with(history: &[u64]) -> Store {
    let (_, mut store) = new_store();
    flush_each(&mut store, history.iter().copied());
    snapshot(&mut store, history).unwrap();
    store
}

fn transfer(from: &Store, to: &mut Store, tamper: impl Fn(&mut Vec<u8>)) -> IncomingSnapshot {
    let zxid = from.snapshot().unwrap().zxid;
    let mut incoming = to.receive_snapshot(zxid).unwrap();
    let mut bytes = Vec::new();
    loop {
        let chunk = from.read_snapshot_chunk(zxid, bytes.len() as u64, 50).unwrap().unwrap();
        bytes.extend_from_slice(&chunk.bytes);
        if chunk.is_last {
            break;
        }
    }
    tamper(&mut bytes);
    for chunk in bytes.chunks(50) {
        incoming.write_chunk(incoming.info().bytes, chunk).unwrap();
    }
    incoming
}

#[test]
fn an_install_replaces_a_longer_history() {
    let (disk, mut store) = new_store();
    flush_each(&mut store, [1, 50, 51]);
    snapshot(&mut store, &[1, 50]).unwrap();
    let staged = transfer(&source_with(&[1, 2, 3]), &mut store, |_| {}).finish().unwrap();
    store.install(staged).unwrap();
    flush_each(&mut store, [4]);
    assert_eq!(history_after_power_cut(&disk), [1, 2, 3, 4]);
}

#[test]
fn a_bad_transfer_leaves_the_old_history_and_no_file() {
    let source = source_with(&(1..30).collect::<Vec<_>>());
    let faults: [fn(&mut Vec<u8>); 3] =
        [|bytes| bytes[100] ^= 1, |bytes| bytes.truncate(bytes.len() - 8), Vec::clear];
    for fault in faults {
        let (disk, mut store) = new_store();
        flush_each(&mut store, [7]);
        let error = transfer(&source, &mut store, fault).finish().err().unwrap();
        assert_eq!(error.kind(), ErrorKind::Transfer);
        assert!(files_named(&disk, "unfinished").is_empty());
        assert_eq!(history_after_power_cut(&disk), [7]);
    }
}

#[test]
fn a_snapshot_that_an_install_overtakes_is_dropped() {
    let (disk, mut store) = new_store();
    flush_each(&mut store, [9]);
    let mut writer = store.begin_snapshot(9).unwrap();
    let staged = transfer(&source_with(&[1]), &mut store, |_| {}).finish().unwrap();
    store.install(staged).unwrap();
    let elsewhere =
        std::thread::spawn(move || fill(&mut writer, &[9]).and_then(|()| writer.finish()));
    assert!(!store.add_snapshot(elsewhere.join().unwrap().unwrap()).unwrap());
    assert_eq!(history_after_power_cut(&disk), [1]);
}

#[test]
fn a_purge_spares_what_a_transfer_needs() {
    let (disk, mut store) = new_store();
    let history: Vec<_> = (1..=40).collect();
    flush_each(&mut store, history.clone());
    for end in [10, 20, 30, 40] {
        snapshot(&mut store, &history[..end]).unwrap();
    }
    let holds = |store: &Store, zxid| {
        let snapshot = store.read_snapshot_chunk(zxid, 0, 1).unwrap();
        snapshot.is_some() && store.read(zxid, 1).unwrap().is_some()
    };
    store.purge(Some(20)).delete().unwrap();
    assert!(holds(&store, 20) && !holds(&store, 10));
    store.purge(None).delete().unwrap();
    assert!(holds(&store, 30) && store.base() > 20);
    assert_eq!(files_named(&disk, "snapshot").len(), 2);
    assert_eq!(history_after_power_cut(&disk), history);
}
