//! The real process and its files: killed, damaged, and started twice.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};
use std::thread;

use rustix::process::{Pid, Resource, Rlimit, prlimit};
use zkd::client::Client;
use zkd::config::StorageConfig;
use zkd::protocol::request::{CreateMode, Op};
use zkd::storage::DataDir;

use crate::harness::{Server, wait_until};

const WRITERS: usize = 3;
const IN_FLIGHT: usize = 16;

/// Counts up in a node, data and version in step, until the server is gone.
fn count_up(mut client: Client, path: &str, acknowledged: &AtomicI32) {
    let mut sent = acknowledged.load(SeqCst);
    loop {
        while client.in_flight() < IN_FLIGHT {
            client.send(Op::set_data(path, &counter_data(sent + 1), sent));
            sent += 1;
        }
        let Ok(reply) = client.receive() else { return };
        reply.result.expect("each write follows the one before");
        acknowledged.fetch_add(1, SeqCst);
    }
}

fn counter_data(version: i32) -> Vec<u8> {
    version.to_be_bytes().repeat(version as usize % 200)
}

/// `ZKD_KILLS` asks for a longer run.
#[test]
fn kill_9_under_writes_snapshots_and_purges_loses_nothing_acknowledged() {
    let kills = std::env::var("ZKD_KILLS").map_or(10, |kills| kills.parse().expect("a number"));
    let mut server = Server::start(&["snapCount=100", "autopurge.purgeInterval=1"]);
    let counters: [_; WRITERS] = std::array::from_fn(|n| (format!("/{n}"), AtomicI32::new(0)));
    for (path, _) in &counters {
        server.client().create(path, b"", CreateMode::Persistent).unwrap();
    }
    let total = || counters.iter().map(|(_, acknowledged)| acknowledged.load(SeqCst)).sum::<i32>();
    let (config, mut rng, mut purged) =
        (StorageConfig::new(server.data_dir()), fastrand::Rng::with_seed(1), 0);

    for kill in 0..kills {
        let (goal, killed) = (total() + rng.i32(100..600), AtomicBool::new(false));
        thread::scope(|scope| {
            for (path, acknowledged) in &counters {
                let client = server.client();
                scope.spawn(move || count_up(client, path, acknowledged));
            }
            scope.spawn(|| {
                wait_until("the kill", || {
                    purged += DataDir::list(&config).unwrap().purge(3).unwrap().len();
                    killed.load(SeqCst)
                });
            });
            wait_until("enough is written", || total() >= goal);
            server.kill();
            killed.store(true, SeqCst);
        });

        server.run();
        let mut client = server.client();
        for (path, acknowledged) in &counters {
            let (data, stat) = client.get_data(path, false).unwrap();
            let unacknowledged = stat.version - acknowledged.swap(stat.version, SeqCst);
            assert!(
                (0..=IN_FLIGHT as i32).contains(&unacknowledged),
                "kill {kill}: {unacknowledged} in {path}"
            );
            assert_eq!(data, Some(counter_data(stat.version)));
        }
    }
    assert!(purged > 0 && !server.log().contains("Digests are not matching"));
    println!("{kills} kills, {} writes, {purged} files purged", total());
}

#[test]
fn a_session_with_three_megabytes_of_ephemeral_paths_closes_for_good() {
    let mut server = Server::start(&[]);
    let mut client = server.client();
    for n in 0..300 {
        client.send(Op::create(format!("/{n:010000}"), b"", CreateMode::Ephemeral));
    }
    assert!(client.receive_all().unwrap().iter().all(|reply| reply.result.is_ok()));
    client.close().unwrap();
    server.restart();
    assert_eq!(server.client().get_children("/", false).unwrap(), ["zookeeper"]);
}

#[test]
fn a_second_server_on_the_directory_is_refused() {
    let first = Server::start(&[]);
    let mut second = Server::new(&[&format!("dataDir={}", first.data_dir().display())]);
    assert_eq!(second.try_run().unwrap_err().code(), Some(3));
    second.wait_for_log("another server is running on it");
    first.client().create("/still-served", b"", CreateMode::Persistent).unwrap();
}

pub fn contents(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

#[test]
fn a_flipped_bit_is_refused_with_the_way_out_and_changes_no_file() {
    let mut server = Server::start(&["autopurge.purgeInterval=1"]);
    let mut client = server.client();
    for path in ["/before", "/damaged", "/after"] {
        client.create(path, b"", CreateMode::Persistent).unwrap();
    }
    server.kill();
    let dir = server.data_dir().join("version-2");
    let mut log = fs::read(dir.join("log.1")).unwrap();
    let at = log.windows(7).position(|bytes| bytes == b"damaged").unwrap();
    log[at] ^= 1;
    fs::write(dir.join("log.1"), log).unwrap();

    let before = contents(&dir);
    assert_eq!(server.try_run().unwrap_err().code(), Some(1));
    let message = server.wait_for_log("log.1 is damaged at offset");
    let command = format!("zkd rewind {} --to-zxid 0x2 --out ", server.config_file().display());
    assert!(message.contains(&command), "{message}");
    assert!(contents(&dir) == before);
}

#[test]
fn a_limit_on_file_size_stops_the_server_with_its_cause_and_loses_nothing() {
    let mut server = Server::start(&[]);
    server.client().create("/n", b"", CreateMode::Persistent).unwrap();
    let limit = Rlimit { current: Some(300_001), maximum: Some(300_001) };
    prlimit(Pid::from_raw(server.pid() as i32), Resource::Fsize, limit).unwrap();
    let mut client = server.client();
    let acknowledged = (0..100).take_while(|_| client.set_data("/n", &[1; 10_000], -1).is_ok()).count();
    assert_eq!(server.wait().code(), Some(1));
    assert!(server.log().contains("File too large"), "{}", server.log());

    server.run();
    let stat = server.client().set_data("/n", b"", -1).unwrap();
    assert_eq!(stat.version as usize, acknowledged + 1);
}
