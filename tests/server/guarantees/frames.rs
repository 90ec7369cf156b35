//! Requests that are malformed, misplaced or too large cost their sender an error or the connection,
//! and nobody else anything.

use std::time::Instant;

use proptest::prelude::*;
use proptest::sample::Index;
use zkd::client::Wire;
use zkd::protocol::request::{AddWatchMode, Create, Read, SetWatches, WatcherType, Write};
use zkd::protocol::{OpCode, Put, Zxid};

use super::*;
use crate::harness::PATIENCE;

/// The opcode and the body.
fn encoded<'a>(request: impl Into<Request<'a>>) -> (OpCode, Vec<u8>) {
    let (request, mut frame) = (request.into(), Vec::new());
    request.encode(1, &mut frame);
    (request.op().unwrap(), frame.split_off(12))
}

fn decoded(op: OpCode, body: &[u8]) -> Option<Request<'_>> {
    if op.is_write() {
        Write::decode(op, body).map(Request::from)
    } else {
        Read::decode(op, body).map(Request::from)
    }
    .ok()
}

/// A request of each shape that has a body.
fn requests<'a>(path: &'a str, data: &'a [u8], number: i32) -> Vec<Request<'a>> {
    let acl: AclList = [Acl::new(number, "digest", path), Acl::world(31)].into_iter().collect();
    let ttl = Create::new(path, data, CreateMode::Ttl).with_acl(acl.clone()).with_ttl(number.into());
    let ops = vec![
        Op::Create(ttl),
        Op::create(path, data, CreateMode::EphemeralSequential),
        Op::delete(path, number),
        Op::set_data(path, data, number),
    ];
    let reads = vec![Read::get_data(path, false), Read::get_children(path, false)];
    let watches = SetWatches { child: vec![path.into()], recursive: vec![path.into()], ..Default::default() };
    let others = [
        Write::Multi([ops.clone(), vec![Op::check(path, number)]].concat()).into(),
        Op::set_acl(path, acl, number).into(),
        Op::Delete { path: None, version: number }.into(),
        Read::Multi(reads.clone()).into(),
        Read::exists(path, true).into(),
        Read::get_acl(path).into(),
        Read::Sync { path: Some(data) }.into(),
        Read::add_watch(path, AddWatchMode::Persistent).into(),
        Read::remove_watches(path, WatcherType::Any).into(),
        Read::SetWatches(Box::new(watches)).into(),
    ];
    ops.into_iter().map(Request::from).chain(reads.into_iter().map(Request::from)).chain(others).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, cases: sized(256, 50_000), ..Default::default() })]

    #[test]
    fn a_request_decodes_to_itself_and_no_part_of_it_decodes(
        path in ".{0,12}", data: Vec<u8>, number: i32, which: Index, cut: Index,
    ) {
        let request = which.get(&requests(&path, &data, number)).clone();
        let (op, body) = encoded(request.clone());
        prop_assert_eq!(decoded(op, &body), Some(request));
        prop_assert_eq!(decoded(op, &body[..cut.index(body.len())]), None);
    }

    #[test]
    fn what_a_damaged_request_decodes_to_survives_a_round_trip(which: Index, at: Index, damage: [u8; 2]) {
        let (op, mut body) = encoded(which.get(&requests("/a/b", b"data", 1)).clone());
        let at = at.index(body.len() - 1);
        body[at..at + 2].copy_from_slice(&damage);
        if let Some(request) = decoded(op, &body) {
            let (op, body) = encoded(request.clone());
            prop_assert_eq!(decoded(op, &body), Some(request));
        }
    }
}

#[test]
fn every_damaged_request_is_answered_and_the_log_stays_readable() {
    let (mut server, mut rng) = (Server::start(&["extendedTypesEnabled=true"]), seeded());
    let mut client = server.client();
    run_all(&mut client, ["/a", "/a/b"].map(create));
    let valid: Vec<_> = requests("/a/b", b"data", -1).into_iter().map(encoded).collect();
    for _ in 0..sized(20, 2000) {
        for _ in 0..100 {
            let (op, mut body) = rng.choice(&valid).unwrap().clone();
            let at = rng.usize(..body.len() - 3);
            match rng.u8(..3) {
                0 => body.truncate(at),
                1 => body[at] = rng.u8(..),
                _ => body[at..at + 4]
                    .copy_from_slice(&rng.choice([-1, -2, 0, i32::MAX]).unwrap().to_be_bytes()),
            }
            client.send(Request::Raw(op.code(), &body));
        }
        client.receive_all().unwrap();
    }
    server.restart();
    server.client_with(&client.resume_options()).ping().unwrap();
    assert!(!server.log().contains("Digest"));
}

#[test]
fn a_write_that_cannot_be_decoded_takes_no_zxid_and_keeps_the_connection() {
    let server = Server::start(&[]);
    let mut client = server.client();
    let before = client.round_trip(create("/a")).unwrap().zxid;
    let reply = client.round_trip(Request::Raw(OpCode::Create.code(), b"\0\0")).unwrap();
    assert_eq!((error(&reply), reply.zxid), (Some(ErrorCode::MarshallingError), before));
    assert_eq!(client.round_trip(create("/b")).unwrap().zxid, before.next());
}

#[test]
fn an_unknown_or_internal_opcode_is_refused_in_its_turn_and_ends_the_connection() {
    let mut server = Server::start(&[]);
    server.client().create("/c", b"", CreateMode::Container).unwrap();
    for op in [999, OpCode::Check.code(), OpCode::DeleteContainer.code(), OpCode::CreateSession.code()] {
        let mut client = server.client();
        client.send(touch("/c"));
        client.send(Request::Raw(op, &encoded(Op::check("/c", -1)).1));
        let [write, refused] = &client.receive_all().unwrap()[..] else { panic!("two replies") };
        assert_eq!(
            (error(write), error(refused), refused.zxid),
            (None, Some(ErrorCode::Unimplemented), Zxid(-1))
        );
        client.wait_closed().unwrap();
    }
    server.restart();
    assert_eq!(server.client().get_data("/c", false).unwrap().1.version, 4);
}

#[test]
fn a_create_whose_opcode_flags_and_ttl_disagree_is_refused() {
    use CreateMode::*;
    let server = Server::start(&["extendedTypesEnabled=true"]);
    let mut client = server.client();
    let new = |mode| Create::new("/a", b"", mode);
    let container = |mode| Create { op: OpCode::CreateContainer, ..new(mode) };
    let ttls = [new(Ttl), new(Ttl).with_ttl(0), new(Ttl).with_ttl(1 << 40), new(Ephemeral).with_ttl(5)];
    for create in ttls.into_iter().chain([container(Ephemeral), container(Ttl)]) {
        client.send(create.clone());
        client.send(Write::Multi(vec![Op::Create(create)]));
        assert_eq!(errors(&mut client), [Some(ErrorCode::BadArguments); 2]);
    }
    assert_eq!(client.exists("/a", false), Ok(None));
}

#[test]
fn a_bad_length_ends_the_connection_and_leaves_the_session() {
    let server = Server::start(&[]);
    let mut client = server.client();
    for length in [-1, i32::MIN, 0, 7, 1 << 20, i32::MAX] {
        client.wire().output().put_i32(length);
        assert_eq!(client.wire().read_to_end(Instant::now() + PATIENCE), Ok(vec![]), "{length}");
        client = server.client_with(&client.resume_options());
    }
    for greeting in [&b"GET / HTTP/1.1\r\n\r\n"[..], b"\0\0\0\x08garbage!", b"\0\x01\0\0"] {
        let mut wire = Wire::connect(server.address(), None, PATIENCE).unwrap();
        wire.output().extend(greeting);
        assert_eq!(wire.read_to_end(Instant::now() + PATIENCE), Ok(vec![]));
    }
    client.ping().unwrap();
}

#[test]
fn jute_maxbuffer_limits_requests_but_not_child_lists_and_the_log_explains_both() {
    let server = Server::start(&["jute.maxbuffer=2000"]);
    let mut client = server.client();
    let fitting = 2000 - 8 - encoded(touch("/")).1.len();
    client.set_data("/", &vec![1; fitting], -1).unwrap();
    assert_eq!(client.set_data("/", &vec![1; fitting + 1], -1), Err(Error::Closed));
    let warning = server.wait_for_log("2001 bytes, over jute.maxbuffer (2000)");
    assert!(warning.contains("127.0.0.1"), "{warning}");

    let mut client = server.client_with(&client.resume_options());
    assert_eq!(client.get_data("/", false).unwrap().1.version, 1);
    run_all(&mut client, ["/list".into()].into_iter().chain(numbered("/list/", 1000..1300)).map(create));
    assert_eq!(client.get_children("/list", false).unwrap().len(), 300);
    let warning = server.wait_for_log("2404 bytes, over jute.maxbuffer (2000)");
    assert!(warning.contains("127.0.0.1") && warning.contains("/list"), "{warning}");
}

#[test]
fn a_failed_item_of_a_multi_read_has_its_error_twice_and_stops_nothing() {
    let server = Server::start(&[]);
    let (op, body) = encoded(Read::Multi(vec![Read::get_data("/no", false), Read::get_children("/", false)]));
    let mut expected = Vec::new();
    let header = |out: &mut Vec<u8>, op: i32, done: u8, error: i32| {
        out.extend([&op.to_be_bytes()[..], &[done], &error.to_be_bytes()].concat());
    };
    header(&mut expected, -1, 0, -101);
    expected.put_i32(-101);
    header(&mut expected, 8, 0, 0);
    expected.put_i32(1);
    expected.put_str("zookeeper");
    header(&mut expected, -1, 1, -1);
    assert_eq!(server.client().call(Request::Raw(op.code(), &body)), Ok(Response::Bytes(Some(expected))));
}

#[test]
fn the_reply_to_add_watch_has_four_zero_bytes() {
    let server = Server::start(&[]);
    let (op, body) = encoded(Read::add_watch("/", AddWatchMode::Persistent));
    assert_eq!(server.client().call(Request::Raw(op.code(), &body)), Ok(Response::Bytes(Some(vec![0; 4]))));
}

#[test]
fn a_path_that_only_ends_like_a_nodes_does_not_read_that_node() {
    let server = Server::start(&[]);
    let mut client = server.client();
    for (path, expected) in [("/zookeeper", None), ("x/zookeeper", Some(ErrorCode::NoNode))] {
        client.send(Read::get_data(path, false));
        assert_eq!(error(&client.receive().unwrap()), expected, "{path}");
    }
}
