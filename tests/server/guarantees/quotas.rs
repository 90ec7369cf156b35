//! Hard quotas hold exactly, whatever is pipelined or in a multi.

use std::thread;

use zkd::protocol::request::Write;

use super::*;

const STATS: &str = "/zookeeper/quota/q/zookeeper_stats";
const EXCEEDED: Option<ErrorCode> = Some(ErrorCode::QuotaExceeded);

/// Queues the creation of `/q` and of a quota on it.
fn set_quota(client: &mut Client, limits: &str) {
    let limits = Op::create("/zookeeper/quota/q/zookeeper_limits", limits.as_bytes(), CreateMode::Persistent);
    for op in [create("/q"), create("/zookeeper/quota/q"), limits, create(STATS)] {
        client.send(op);
    }
}

fn usage(client: &mut Client) -> String {
    String::from_utf8(client.get_data(STATS, false).unwrap().0.unwrap()).unwrap()
}

#[test]
fn concurrent_pipelines_fill_a_quota_exactly() {
    with_each_selector_count(&["enforceQuota=true"], |server| {
        let mut owner = server.client();
        set_quota(&mut owner, "count=-1,bytes=-1=;byteHardLimit=-1;countHardLimit=101");
        succeed(&mut owner);
        let mut clients = [(); 3].map(|()| server.client());
        let fill = |client: &mut Client| {
            for _ in 0..100 {
                client.send(Op::create("/q/", b"abc", CreateMode::EphemeralSequential));
                client.flush().unwrap();
            }
            errors(client).into_iter().filter(|&error| error == EXCEEDED).count()
        };
        let refused: usize = thread::scope(|scope| {
            let threads = clients.each_mut().map(|client| scope.spawn(move || fill(client)));
            threads.map(|thread| thread.join().unwrap()).iter().sum()
        });
        assert_eq!((refused, usage(&mut owner).as_str()), (200, "count=101,bytes=300"));
        clients.iter_mut().for_each(|client| client.close().unwrap());
        assert_eq!(usage(&mut owner), "count=1,bytes=0");
    });
}

#[test]
fn a_quota_binds_the_requests_right_behind_it_and_a_failed_multi_uses_none_of_it() {
    let mut server = Server::start(&["enforceQuota=true"]);
    let mut client = server.client();
    let sized = |path, bytes| Op::create(path, &[0; 11][..bytes], CreateMode::Persistent);
    set_quota(&mut client, "count=-1,bytes=-1=;byteHardLimit=10;countHardLimit=-1");
    client.send(Write::Multi(vec![sized("/q/a", 6), sized("/q/b", 6)]));
    client.send(sized("/q/a", 10));
    client.send(Op::set_data("/q", b"x", -1));
    client.send(Write::Multi(vec![Op::delete("/q/a", -1), sized("/q/b", 9), Op::set_data("/q", b"x", -1)]));
    client.send(sized("/q/c", 1));
    assert_eq!(errors(&mut client)[4..], [EXCEEDED, None, EXCEEDED, None, EXCEEDED]);
    server.restart();
    assert_eq!(usage(&mut server.client()), "count=2,bytes=10");
}

#[test]
fn a_quota_that_comes_and_goes_over_busy_nodes_is_counted_anew_each_time() {
    for setting in ["enforceQuota=true", "enforceQuota=false"] {
        let server = Server::start(&[setting]);
        let mut client = server.client();
        run_all(&mut client, ["/q", "/q/a", "/zookeeper/quota/q"].map(create));
        for bytes in [5, 500] {
            client.set_data("/q/a", &vec![0; bytes], -1).unwrap();
            run_all(&mut client, ["/zookeeper/quota/q/zookeeper_limits", STATS].map(create));
            client.set_data("/q", &vec![0; 100 * bytes], -1).unwrap();
            // The server has rewritten the stats node, with no txn, since the last write to it.
            let stat = client.set_acl(STATS, &AclList::OPEN, -1).unwrap();
            let expected = format!("count=2,bytes={}", 101 * bytes);
            assert_eq!((stat.data_length as usize, usage(&mut client)), (expected.len(), expected));
            client.delete(STATS, -1).unwrap();
            client.delete("/zookeeper/quota/q/zookeeper_limits", -1).unwrap();
        }
    }
}

#[test]
fn limits_that_are_soft_unenforced_or_unreadable_refuse_nothing() {
    for (setting, limits) in [
        ("enforceQuota=true", "count=1,bytes=-1"),
        ("enforceQuota=true", "count=;;countHardLimit=few"),
        ("enforceQuota=false", "countHardLimit=1"),
    ] {
        let server = Server::start(&[setting]);
        let mut client = server.client();
        set_quota(&mut client, limits);
        run_all(&mut client, numbered("/q/", 0..3).map(create));
        assert_eq!(usage(&mut client), "count=4,bytes=0");
    }
}
