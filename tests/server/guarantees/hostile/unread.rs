//! Clients that ask for much and read none of it.

use std::iter::repeat_n;

use zkd::client::ConnectOptions;
use zkd::protocol::request::{AddWatchMode, Read, Write};

use super::*;

fn get_large() -> Request<'static> {
    Read::get_data("/large", false).into()
}

#[test]
fn large_values_wait_for_a_client_that_does_not_read_and_none_is_lost() {
    withstand(sized(128, 512), &[], |server| {
        let mut owner = with_large_node(server);
        let behind_a_write = || [touch("/").into()].into_iter().chain(repeat_n(get_large(), 1000));
        let _at_once: Vec<_> =
            (0..sized(4, 500)).map(|_| deaf(server, repeat_n(get_large(), 1000))).collect();
        let _pipelined: Vec<_> = (0..sized(4, 500)).map(|_| deaf(server, behind_a_write())).collect();
        owner.ping().unwrap();
    });
    let server = Server::start(&[]);
    let (mut owner, mut late) = (with_large_node(&server), deaf(&server, repeat_n(get_large(), 30)));
    submit(&mut late, &mut owner);
    succeed(&mut late);
}

#[test]
fn reads_behind_a_write_wait_for_room_however_their_node_became_large() {
    withstand(128, &[], |server| {
        let (mut owner, large) = (server.client(), vec![1; LARGE_BYTES]);
        run_all(&mut owner, ["/grown", "/grown/a", "/grown/b", "/made"].map(create));
        owner.create("/made/a", &large, CreateMode::Persistent).unwrap();
        owner.call(create("/made/b")).unwrap();
        for path in ["/grown/a", "/"] {
            owner.set_data(path, &large, -1).unwrap();
        }
        for path in ["/grown/a", "/made/a", "/"] {
            let reads = repeat_n(Request::from(Read::get_data(path, false)), 300);
            let mut reader = deaf(server, [touch("/made/b").into()].into_iter().chain(reads));
            (0..=300).for_each(|_| assert_eq!(error(&reader.receive().unwrap()), None));
        }
    });
}

#[test]
fn a_huge_multi_read_is_refused_and_those_who_hoard_lesser_ones_are_closed() {
    withstand(512, &[], |server| {
        let mut owner = with_large_node(server);
        let parts = |count| vec![Read::get_data("/large", false); count];
        assert_eq!(refusal(owner.multi_read(parts(50_000))), ErrorCode::MarshallingError);
        let _deaf: Vec<_> =
            (0..sized(4, 16)).map(|_| deaf(server, repeat_n(Read::Multi(parts(60)), 20))).collect();
        server.wait_for_log("neither finishing its request nor reading its replies");
        owner.call(get_large()).unwrap();
    });
}

#[test]
fn a_large_read_that_waited_for_memory_is_served_once_expiry_has_freed_it() {
    let lines = ["tickTime=50", "maxSessionTimeout=60000", "nio.sessionlessCnxnTimeout=2000"];
    let server = Server::start(&lines);
    let mut owner = with_large_node(&server);
    let mut hoarders =
        [(); 3].map(|()| server.client_with(&ConnectOptions { timeout_ms: 1000, ..Default::default() }));
    for hoarder in &mut hoarders {
        hoarder.send(Read::Multi(vec![Read::get_data("/large", false); 60]));
        hoarder.flush().unwrap();
    }
    (0..3).for_each(|_| owner.ping().unwrap());
    owner.call(get_large()).unwrap();
}

#[test]
fn reads_of_a_node_that_grows_after_they_were_admitted_stay_bounded() {
    withstand(sized(1024, 1536), &[], |server| {
        let (mut owner, large) = (server.client(), vec![1; LARGE_BYTES]);
        let mut clients = Vec::new();
        owner.call(create("/large")).unwrap();
        for _ in 0..sized(1, 20) {
            owner.call(touch("/large")).unwrap();
            let mut reader = server.client();
            reader.send(touch("/"));
            (0..2000).for_each(|_| _ = reader.send(get_large()));
            owner.send(Op::set_data("/large", &large, -1));
            submit_both(&mut owner, &mut reader);
            clients.push(reader);
        }
    });
}

fn submit_both(writer: &mut Client, reader: &mut Client) {
    writer.flush().unwrap();
    reader.wire().try_flush().unwrap();
    succeed(writer);
}

#[test]
fn lists_of_identities_and_of_ephemerals_are_charged_for_their_size() {
    withstand(128, &[], |server| {
        let long = "x".repeat(100_000);
        let clients = [Read::WhoAmI, Read::GetEphemerals { prefix: "/".into() }].map(|read| {
            let mut client = server.client();
            client.add_auth("digest", format!("{long}{long}:password").as_bytes()).unwrap();
            let prefix = format!("/{}{long}", client.session());
            run_all(&mut client, numbered(&prefix, 0..3).map(ephemeral));
            client.send(touch("/"));
            (0..3000).for_each(|_| _ = client.send(read.clone()));
            client.receive().unwrap();
            client
        });
        clients.iter().for_each(|client| server.client_with(&client.resume_options()).close().unwrap());
    });
}

/// A client that has set a recursive watch on `path`.
fn watcher(server: &Server, path: &str) -> Client {
    let mut client = server.client();
    client.add_watch(path, AddWatchMode::PersistentRecursive).unwrap();
    client
}

#[test]
fn a_watcher_that_does_not_read_is_closed_and_has_no_gap_in_its_events() {
    withstand(sized(512, 1024), &[], |server| {
        // One change to it makes an event of 100 kB.
        let (mut writer, path) = (server.client(), format!("/flood/{}", "x".repeat(100_000)));
        run_all(&mut writer, [create("/flood"), create(&path)]);
        let mut watchers: Vec<_> = (0..sized(1, 1000)).map(|_| watcher(server, "/flood")).collect();
        let mut zxids = Vec::new();
        // For its own backlog or, with many, for the selector's.
        while !server.log().contains("closing the connection") {
            assert!(zxids.len() < 2000, "no watcher was closed");
            zxids.push(writer.set_data(&path, b"", -1).unwrap().mzxid);
        }
        let is_closed = |watcher: &mut Client| watcher.ping() == Err(Error::Closed);
        let closed = watchers.iter_mut().position(is_closed).expect("a watcher was closed");
        let told: Vec<_> = watchers[closed].take_events().iter().map(|event| event.zxid).collect();
        assert!(told.len() < zxids.len() && zxids.starts_with(&told));
        server.client_with(&watchers[closed].resume_options()).ping().unwrap();
    });
}

#[test]
fn many_changes_times_many_watchers_stay_bounded() {
    withstand(sized(256, 1536), &[], |server| {
        let mut writer = server.client();
        writer.call(create("/w")).unwrap();
        let _watchers: Vec<_> = (0..sized(20, 2000)).map(|_| watcher(server, "/w")).collect();
        run_all(&mut writer, repeat_n(Write::Multi(vec![touch("/w"); sized(2000, 40_000)]), 4));
    });
}
