//! The four-letter words, against ZooKeeper's own answers.

use std::collections::HashMap;
use std::io::{Read, Write};

use rustix::process::Signal;
use zkd::protocol::request::CreateMode;

use super::{as_captured, captured, http};
use crate::harness::{Server, wait_until};

/// The text with what differs from run to run taken out: numbers, dates, directories and the version.
fn shape(text: &str) -> Vec<String> {
    let line = |line: &str| {
        let cuts = ["version: 3.9.5-", " expire at ", "Dir=/"].into_iter();
        let end = cuts.filter_map(|cut| Some(line.find(cut)? + cut.len())).next().unwrap_or(line.len());
        let words = line[..end].split_inclusive(|c: char| !c.is_ascii_alphanumeric()).map(|word| {
            let mark = word.trim_start_matches(|c: char| c.is_ascii_alphanumeric());
            match word.as_bytes() {
                [b'0', b'x', ..] => format!("0x#{mark}"),
                [b'0'..=b'9', ..] => format!("#{mark}"),
                _ => word.to_owned(),
            }
        });
        words.collect()
    };
    text.split('\n').map(line).collect()
}

fn mntr(server: &Server) -> HashMap<String, String> {
    parse_mntr(&server.four_letter_word("mntr"))
}

fn parse_mntr(text: &str) -> HashMap<String, String> {
    let pairs = text.lines().map(|line| line.strip_prefix("zk_").unwrap().split_once('\t').unwrap());
    pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

#[test]
fn every_word_has_zookeepers_shape() {
    let server = Server::start(&[]);
    let client = as_captured(&server);
    for word in ["srvr", "stat", "cons", "conf", "dirs", "dump", "hash"] {
        // The previous word's connection is listed until the server has seen it close.
        let expected = shape(&captured(&format!("4lw/{word}.txt")));
        wait_until(&format!("{word} looks like {expected:?}"), || {
            shape(&server.four_letter_word(word)) == expected
        });
    }
    for word in ["ruok", "isro", "gtmk", "wchs", "wchc", "wchp", "crst", "srst"] {
        let answer =
            server.four_letter_word(word).replace(&client.session().to_string(), "0x10000e210c00000");
        assert_eq!(answer, captured(&format!("4lw/{word}.txt")), "{word}");
    }
    assert!(server.four_letter_word("srvr").ends_with("Zxid: 0x85\nMode: standalone\nNode count: 7\n"));
    assert!(server.four_letter_word("envi").starts_with("Environment:\nzookeeper.version=3.9.5-"));
}

#[test]
fn mntr_keeps_zookeepers_names_and_forms() {
    let server = Server::start(&[]);
    let _client = as_captured(&server);
    assert!(server.four_letter_word("mntr").starts_with("zk_version\t3.9.5-"));
    let (ours, theirs) = (mntr(&server), parse_mntr(&captured("4lw/mntr.txt")));
    for (name, value) in ours.iter().filter(|(name, _)| !["version", "server_state"].contains(&name.as_str()))
    {
        assert!(value.parse::<f64>().is_ok_and(f64::is_finite) && !value.contains('e'), "{name} is {value}");
        assert!(theirs.get(name).is_none_or(|theirs| theirs.contains('.') == value.contains('.')), "{name}");
    }
    for name in "server_state znode_count watch_count ephemerals_count global_sessions local_sessions \
                 connection_request_count outstanding_requests"
        .split_whitespace()
    {
        assert_eq!(ours[name], theirs[name], "{name}");
    }
    for name in "avg_latency max_latency packets_received packets_sent num_alive_connections uptime \
                 approximate_data_size open_file_descriptor_count max_file_descriptor_count response_bytes \
                 last_client_response_size bytes_received_count cnt_fsynctime cnt_dbinittime cnt_readlatency \
                 cnt_updatelatency max_sync_processor_batch_size max_update_latency_us data_dir_free_bytes \
                 process_resident_memory_bytes"
        .split_whitespace()
    {
        let may_be_zero = ["max_latency", "uptime"].contains(&name);
        assert!(may_be_zero || ours[name].parse::<f64>().unwrap() > 0.0, "{name} is not measured");
    }
}

#[test]
fn only_srvr_is_answered_without_a_whitelist() {
    let mut server = Server::new(&[]);
    server.unset("4lw.commands.whitelist");
    server.run();
    assert_eq!(server.four_letter_word("ruok"), "ruok is not executed because it is not in the whitelist.\n");
    server.wait_for_log("4lw.commands.whitelist");
    assert!(server.four_letter_word("srvr").contains("Node count: 5\n"));
    assert!(server.four_letter_word("dump").starts_with("dump is not executed"));
}

#[test]
fn netcat_gets_its_answer_with_any_line_end() {
    let server = Server::start(&[]);
    for word in ["ruok", "ruok\n", "ruok\r\n"].repeat(30) {
        let (mut socket, mut answer) = (http::connect(server.address()), String::new());
        socket.write_all(word.as_bytes()).unwrap();
        socket.read_to_string(&mut answer).unwrap();
        assert_eq!(answer, "imok");
    }
}

#[test]
fn the_trace_mask_is_kept() {
    let server = Server::start(&[]);
    assert_eq!(server.four_letter_word("stmk\0\0\0\0\0\0\x01\x02"), "258");
    assert_eq!(server.four_letter_word("gtmk"), "258");
}

#[test]
fn statistics_are_reset_but_the_state_is_not() {
    let server = Server::start(&[]);
    let _client = as_captured(&server);
    server.four_letter_word("srst");
    let after = mntr(&server);
    assert_eq!(
        [&after["cnt_updatelatency"], &after["cnt_fsynctime"], &after["znode_count"]],
        ["0", "0", "7"]
    );
    assert!(server.four_letter_word("cons").contains("recved=136,"));
    server.four_letter_word("crst");
    assert!(server.four_letter_word("cons").contains("recved=0,sent=0,sid="));
}

#[test]
fn a_watched_path_cannot_forge_a_line() {
    let server = Server::start(&[]);
    let mut client = server.client();
    client.exists("/a\n0xbad\x1b[2J", true).unwrap();
    assert_eq!(
        server.four_letter_word("wchp"),
        format!("/a\\n0xbad\\u{{1b}}[2J\n\t{}\n\n", client.session())
    );
}

#[test]
fn watches_are_listed_in_order_of_path_and_of_session() {
    let server = Server::start(&[]);
    // More than are copied under one hold of the lock.
    let mut paths: Vec<_> = (0..5000).map(|index| format!("/a/long/shared/beginning/{index}")).collect();
    let clients = [(); 2].map(|()| {
        let mut client = server.client();
        for path in &paths {
            client.send(zkd::protocol::request::Read::exists(path.as_str(), true));
        }
        client.receive_all().unwrap();
        client
    });
    let [first, second] = clients.each_ref().map(|client| client.session());
    paths.sort();

    let by_path: String = paths.iter().map(|path| format!("{path}\n\t{first}\n\t{second}\n")).collect();
    assert_eq!(server.four_letter_word("wchp"), format!("{by_path}\n"));
    let items = paths.join("\n\t");
    assert_eq!(server.four_letter_word("wchc"), format!("{first}\n\t{items}\n{second}\n\t{items}\n\n"));
}

#[test]
fn connections_are_listed_newest_first() {
    // A tick so long that all expire in the same one.
    let server = Server::start(&["tickTime=2000000000", "minSessionTimeout=4000", "maxSessionTimeout=60000"]);
    let clients = [(); 8].map(|()| server.client());
    let newest_first: Vec<_> = clients.iter().rev().map(|client| client.session().to_string()).collect();
    for (word, label) in [("cons", "sid="), ("dump", "sessionId: ")] {
        let answer = server.four_letter_word(word);
        let listed = answer.split(label).skip(1).filter_map(|rest| rest.split([',', '\n']).next());
        assert_eq!(Vec::from_iter(listed.filter(|&id| id != "0x0")), newest_first, "{word}");
    }
}

#[test]
fn callers_that_do_not_read_a_long_answer_hold_up_nobody() {
    let server = Server::start(&["nio.sessionlessCnxnTimeout=600000"]);
    let mut client = server.client();
    let paths: Vec<_> = (0..5000).map(|index| format!("/{index:01000}")).collect();
    for path in &paths {
        client.send(zkd::protocol::request::Read::exists(path.as_str(), true));
    }
    client.receive_all().unwrap();
    assert_eq!(server.four_letter_word("wchs"), "1 connections watching 5000 paths\nTotal watches:5000\n");

    let stalled = [(); 3].map(|()| {
        let mut socket = http::connect(server.address());
        socket.write_all(b"wchp").unwrap();
        socket.read_exact(&mut [0]).unwrap();
        socket
    });
    assert_eq!(mntr(&server)["watch_count"], "5000");
    client.create(&paths[0], b"", CreateMode::Persistent).unwrap();
    assert_eq!(client.next_event().unwrap().path, paths[0]);
    for socket in stalled {
        assert_eq!(std::io::read_to_string(socket).unwrap().lines().count(), 10_001);
    }
}

#[test]
fn a_flood_of_listings_is_cut_short_and_probes_are_still_answered() {
    let mut server = Server::start(&[]);
    // They arrive together, and the first listing cannot end before the selector has handed on all.
    server.signal(Signal::STOP);
    let stat = format!("/proc/{}/stat", server.pid());
    wait_until("the server has stopped", || std::fs::read_to_string(&stat).unwrap().contains(") T "));
    let address = server.address();
    let ask = |word: &str| {
        let mut socket = http::connect(address);
        socket.write_all(word.as_bytes()).unwrap();
        socket
    };
    let (listings, probe) = ([(); 100].map(|()| ask("cons")), ask("mntr"));
    server.signal(Signal::CONT);
    assert!(std::io::read_to_string(probe).unwrap().contains("zk_znode_count\t5\n"));
    let answers = listings.map(|socket| std::io::read_to_string(socket).unwrap());
    let refused = answers.iter().filter(|answer| answer.contains("too many words are waiting")).count();
    assert!((1..=36).contains(&refused), "{refused}");
}
