//! What the log costs, and what it does when the disk fails.

use super::sim_disk::Fault;
use super::*;
use crate::storage::disk::BLOCK_BYTES;

/// The writes, syncs and bytes that `work` takes.
fn cost(server: &mut Server, work: impl FnOnce(&mut Server)) -> (u64, u64, u64) {
    let counts = |disk: &SimDisk| {
        let state = disk.state();
        (state.writes, state.syncs, state.written_bytes)
    };
    let before = counts(&server.disk);
    work(server);
    let after = counts(&server.disk);
    (after.0 - before.0, after.1 - before.1, after.2 - before.2)
}

fn start(config: &StorageConfig) -> Server {
    Server::start(&SimDisk::new(0), config).unwrap()
}

#[test]
fn a_record_is_encoded_as_zookeeper_does() {
    let header = TxnHeader {
        session: SessionId(0x0100_00e6_92e8_0000),
        cxid: 1,
        zxid: Zxid(4),
        time: 0x1a2_d73f_06c3,
    };
    let mut body = create("/plain", b"hello", NodeKind::Persistent);
    if let TxnBody::Single(TxnOp::Create(create)) = &mut body {
        create.parent_cversion = 1;
    }
    let (txn, mut records) = (Txn { header, body, digest: Some(0x1_43f1_1912) }, Records::default());
    let (first, second) = (records.push(&txn), records.push(&txn));
    records.pop(second);
    assert_eq!((records.count(), Txn::decode(records.payload(first)).unwrap()), (1, txn));

    let mut server = Server::new();
    server.log.append(&records).and_then(|()| server.log.commit()).unwrap();
    let log = &server.disk.files()[&path("log.4")];
    assert_eq!(log[..28], *b"ZKLG\0\0\0\x02\0\0\0\0\0\0\0\0\0\0\0\0\xed\x12\x0f\x8c\0\0\0\x5f");
    assert_eq!(log[28 + 0x5f..][..2], [0x42, 0]);
}

#[test]
fn a_batch_takes_one_write_and_one_sync() {
    let mut server = Server::with_history();
    let (writes, syncs, _) = cost(&mut server, |server| {
        for _ in 0..50 {
            let mut records = Records::default();
            server.prepare(TxnBody::Single(TxnOp::Error { code: -101 }), &mut records);
            server.log.append(&records).unwrap();
        }
        server.log.commit().and_then(|()| server.log.roll()).unwrap();
    });
    assert_eq!((writes, syncs), (1, 1));
}

#[test]
fn small_batches_land_on_zeros_and_large_ones_are_written_once() {
    let mut server = start(&StorageConfig::new("/data"));
    server.fill(1, b"small");
    let size = server.disk.files()[&path("log.1")].len();
    server.fill(100, b"small");
    assert_eq!(server.disk.files()[&path("log.1")].len(), size);
    let (_, _, bytes) = cost(&mut server, |server| server.fill(20, &[1; 40_000]));
    assert!(bytes < 20 * (40_200 + 2 * BLOCK_BYTES as u64), "{bytes}");
}

#[test]
fn batches_that_end_around_a_block_or_a_whole_write_survive_a_power_cut() {
    for boundary in [BLOCK_BYTES, 1 << 20] {
        for short_by in 0..3 {
            let mut server = start(&StorageConfig::new("/data"));
            let overhead = {
                let mut records = Records::default();
                Server::new().prepare(create("/a", b"", NodeKind::Persistent), &mut records);
                16 + records.len()
            };
            let data = vec![7; boundary + 1 - short_by - overhead];
            server.commit(create("/a", &data, NodeKind::Persistent)).unwrap();
            server.commit(create("/b", b"next", NodeKind::Persistent)).unwrap();
            server.disk.cut_power();
            let tree = Server::start(&server.disk, &config()).unwrap().tree;
            assert_eq!(fingerprint(&tree), fingerprint(&server.tree), "{boundary} {short_by}");
        }
    }
}

#[test]
fn settings_turn_off_the_sync_and_bound_the_file() {
    let mut server = start(&StorageConfig { force_sync: false, txn_log_size_limit: Some(2000), ..config() });
    assert_eq!(cost(&mut server, |server| server.fill(5, &[1; 1000])).1, 0);
    assert_eq!(server.names(), ["log.1", "log.3", "log.5", "snapshot.0"]);
}

#[test]
fn after_a_failed_sync_nothing_more_is_written_and_a_restart_does_not_trust_the_cache() {
    let mut server = Server::with_history();
    server.disk.state().planned = Some((Fault::Error, 1));
    let failure = server.commit(create("/lost", b"", NodeKind::Persistent)).unwrap_err();
    assert_says(&failure.to_string(), &["cannot sync the log /data/version-2/log.9"]);
    assert!(matches!(server.log.commit(), Err(StorageError::Stopped)));
    assert_eq!(Server::start(&server.disk, &config()).unwrap().tree.last_zxid(), Zxid(0xc));
}

#[test]
fn an_oversized_batch_is_synced_in_parts_and_a_power_cut_in_it_is_a_torn_tail() {
    let data = vec![9; 9 << 20];
    let (_, syncs, _) = cost(&mut Server::with_history(), |server| server.fill(1, &data));
    assert_eq!(syncs, 3);
    for (seed, steps) in [(4, 4), (6, 6)] {
        let mut server = Server::start(&SimDisk::new(seed), &config()).unwrap();
        server.fill(1, b"acknowledged");
        server.disk.state().planned = Some((Fault::Crash, steps));
        server.commit(create("/large", &data, NodeKind::Persistent)).unwrap_err();
        server.disk.cut_power();
        assert!(Server::start(&server.disk, &config()).unwrap().tree.get("/n1").is_some());
    }
}

#[test]
fn a_record_larger_than_zookeeper_would_read_is_read_back() {
    let mut server = Server::new();
    let paths: Vec<_> = (0..300).map(|n| format!("/{n:010000}")).collect();
    server.commit(TxnBody::CreateSession { timeout_ms: 4000 }).unwrap();
    paths.iter().for_each(|path| server.commit(create(path, b"", NodeKind::Ephemeral(SESSION))).unwrap());
    server.snapshot();
    server
        .commit(TxnBody::CloseSession { ephemerals: Some(paths.iter().map(Into::into).collect()) })
        .unwrap();
    let tree = Server::start(&server.disk, &config()).unwrap().tree;
    assert_eq!((fingerprint(&tree), tree.ephemeral_count()), (fingerprint(&server.tree), 0));
}

#[test]
fn a_reader_follows_a_log_that_is_being_written() {
    let mut server = Server::new();
    server.fill(1, b"first");
    let dir = server.storage.list().unwrap();
    let mut reader = dir.read_log(&dir.logs[0]).unwrap();
    let mut next = || reader.next_record().unwrap().map(|record| record.txn.header.zxid.0);
    assert_eq!(next(), Some(1));
    server.fill(2, b"over zeros that the reader has already buffered");
    assert_eq!([next(), next(), next()], [Some(2), Some(3), None]);
}
