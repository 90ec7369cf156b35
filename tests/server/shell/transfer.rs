//! `export` and `import`.

use std::io::Read;

use rustix::process::{Pid, Signal, kill_process};
use zkd::protocol::request::Create;

use super::*;

const OPEN: &str = r#""acl":[{"scheme":"world","id":"anyone","perms":"cdrwa"}]"#;

fn small_export(server: &Server) -> String {
    script(server, "create /t top\ncreate /t/a one\ncreate /t/b two\nexport /t").ok().to_owned()
}

#[test]
fn data_survives_exactly_under_another_path_and_ephemerals_stay_behind() {
    let server = Server::start(&[]);
    let mut client = server.client();
    create_all(&mut client, &bush("/t", 300));
    client.create("/t/bytes é\"", &(0..=255).collect::<Vec<u8>>(), CreateMode::Persistent).unwrap();
    client.create("/t/empty", b"", CreateMode::Persistent).unwrap();
    client.create("/t/large", &[7; 1_000_000], CreateMode::Persistent).unwrap();
    client.create_with(Create { data: None, ..Create::new("/t/null", b"", CreateMode::Persistent) }).unwrap();
    client.create("/t/lock", b"", CreateMode::Ephemeral).unwrap();

    let ran = feed(&server, "import /copy", once(&server, "export /t").ok());
    assert_eq!(ran.ok(), "905 created, 0 overwritten, 0 unchanged, 0 kept, 1 skipped\n");
    client.delete("/t/lock", -1).unwrap();
    assert!(once(&server, "export /copy").ok().replace("\"/copy", "\"/t") == once(&server, "export /t").ok());
    assert_eq!(client.get_data("/copy/bytes é\"", false).unwrap().0, Some((0..=255).collect()));
    assert_eq!(
        ["/copy/null", "/copy/empty"].map(|path| client.get_data(path, false).unwrap().0),
        [None, Some(vec![])]
    );
}

#[test]
fn nothing_is_overwritten_unless_asked() {
    let server = Server::start(&[]);
    let export = small_export(&server);
    script(&server, "set /t/a newer\nsetAcl /t/a world:anyone:rwa\ndelete /t/b\ncreate /t/c").ok();
    let ran = feed(&server, "import /t", &export);
    assert_eq!(
        ran.fails(1, "Node already exists: /t/a").text(),
        "1 created, 0 overwritten, 1 unchanged, 1 kept, 0 skipped\n"
    );
    assert_eq!(once(&server, "get /t/a").ok(), "newer\n");
    assert!(
        feed(&server, "import --overwrite /t", &export)
            .ok()
            .starts_with("0 created, 1 overwritten, 2 unchanged")
    );
    assert_eq!(script(&server, "delete /t/c\nexport /t").ok(), export);
}

#[test]
fn parents_that_forbid_children_get_them_and_then_their_exact_acl() {
    let server = Server::start(&[]);
    let lines = "create /t\ncreate /t/a\ncreate /t/a/b s auth::r,world:anyone:a\n\
                 setAcl /t/a auth::ra\nsetAcl /t auth::cdrwa\nexport /t";
    let export = as_bob(&server, lines).ok().to_owned();
    feed(&server, "import /anonymous", &export).ok();
    as_bob(&server, &format!("import /bobs\n{export}")).ok();
    for top in ["/anonymous", "/bobs"] {
        assert_eq!(
            as_bob(&server, &format!("export {top}")).ok().replace(&format!("\"{top}"), "\"/t"),
            export
        );
    }
}

#[test]
fn an_export_that_lacks_nodes_or_digests_fails_and_is_not_taken_for_whole() {
    let server = Server::start(&[]);
    as_bob(
        &server,
        "create /t\ncreate /t/hidden x auth::cdrwa\ncreate /t/masked x auth::a,world:anyone:r\ncreate /t/z",
    )
    .ok();
    let export = once(&server, "export /t");
    export.fails(1, "Insufficient permission : /t/hidden\nInsufficient permission : /t/masked\n2 node(s)");
    feed(&server, "import /copy", export.text()).fails(1, "the export is incomplete");
    assert!(feed(&server, "import --partial /copy", export.text()).ok().starts_with("2 created"));
    assert_eq!(once(&server, "export /t/masked").fails(1, "Insufficient permission").text(), "");
}

#[test]
fn bad_input_is_named_and_changes_nothing() {
    let server = Server::start(&[]);
    let export = small_export(&server);
    let two_lines: String = export.split_inclusive('\n').take(2).collect();
    for (input, words) in [
        (String::new(), "the input is empty"),
        (export[..export.len() - 9].to_owned(), "line 3: it is cut short"),
        (two_lines, "the export is incomplete"),
        (format!("Connecting to somewhere\n{export}"), "line 1: it is not JSON"),
        (export.replace("/t/b", "/tb"), "line 3: /tb is not below /t"),
        (export.replace("/t/b", "/t/../b"), "line 3: \"path\""),
        (export.replace("dHdv", "two!"), "line 3: \"data\" must be base64"),
        (export.replace("\"acl\"", "\"ACL\""), "line 1: \"acl\""),
    ] {
        feed(&server, "import /copy", input).fails(1, words);
    }
    feed(&server, "import /copy", b"\xff\xfe{\0").fails(1, "not UTF-8");
    feed(&server, "import /no/parent", &export).fails(1, "Node does not exist: /no\n");
    assert_eq!(once(&server, "ls /").ok(), "[t, zookeeper]\n");
}

#[test]
fn the_input_of_a_failed_import_does_not_run_as_commands() {
    let server = Server::start(&[]);
    for (import, words) in [("import /copy", "not JSON"), ("import copy", "Path"), ("import -f /", "option")]
    {
        script(&server, &format!("{import}\nnotes\ncreate /stray\n")).fails(1, words);
    }
    assert_eq!(once(&server, "ls /").ok(), "[zookeeper]\n");
}

#[test]
fn an_export_fails_if_a_node_was_protected_when_it_was_listed() {
    let server = Server::start(&[]);
    let mut client = server.client();
    // These fill the first batch, so /t/z is listed before the first line comes and read after it.
    for path in ["/t", "/t/a", "/t/b", "/t/c", "/t/d"] {
        client.create(path, &[7; 1_000_000], CreateMode::Persistent).unwrap();
    }
    script(&server, "create /t/z x world:anyone:ca\ncreate /t/z/child").ok();
    let mut command = Command::new(ZKD);
    command.args(["cli", "-server", &server.address().to_string(), "export", "/t"]);
    let mut export = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    export.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    once(&server, "setAcl /t/z world:anyone:r").ok();
    let output = export.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(output.stderr.starts_with(b"Insufficient permission : /t/z\n"));
}

#[test]
fn a_file_from_windows_means_the_same() {
    let server = Server::start(&[]);
    let export = small_export(&server);
    once(&server, "deleteall /t").ok();
    feed(&server, "import /t", format!("\u{feff}{}", export.replace('\n', "\r\n \r\n").trim_end())).ok();
    assert_eq!(once(&server, "export /t").ok(), export);
}

#[test]
fn a_whole_tree_moves_without_the_servers_own_nodes() {
    let (from, to) = (Server::start(&[]), Server::start(&[]));
    small_export(&from);
    let export = script(&from, "setquota -n 9 /t\nexport /").ok().to_owned();
    assert!(feed(&to, "import /", &export).ok().starts_with("3 created, 0 overwritten, 1 unchanged"));
    assert_eq!(once(&to, "export /").ok(), export);
}

#[test]
fn containers_and_ttls_are_made_as_marked() {
    let mut server = Server::start(&["extendedTypesEnabled=true", "znode.container.checkIntervalMs=50"]);
    let lines = [("/t", ""), ("/t/c", r#","container":true"#), ("/t/c/x", ""), ("/t/ttl", r#","ttlMs":1"#)];
    let input =
        lines.map(|(path, kind)| format!("{{\"path\":\"{path}\",\"data\":null,{OPEN}{kind}}}\n")).concat();
    feed(&server, "import /t", &input).ok();
    once(&server, "delete /t/c/x").ok();
    wait_until("both are gone", || once(&server, "ls /t").ok() == "[]\n");
    server.unset("extendedTypesEnabled");
    server.restart();
    feed(&server, "import /t", &input).fails(1, "Unimplemented for /t/ttl");
}

#[test]
fn an_interrupted_import_leaves_exact_acls() {
    let server = Server::start(&[]);
    let guarded = r#"{"path":"/t","data":null,"acl":[{"scheme":"world","id":"anyone","perms":"r"}]}"#;
    let children: String =
        (0..20_000).map(|n| format!("\n{{\"path\":\"/t/{n}\",\"data\":null,{OPEN}}}")).collect();
    let mut client = server.client();
    client.exists("/t", true).unwrap();
    let mut shell = Running::start(&[], server.address(), &["import", "/t"]);
    shell.send(format!("{guarded}{children}"));
    drop(shell.process.stdin.take());
    client.next_event().unwrap();
    kill_process(Pid::from_child(&shell.process), Signal::TERM).unwrap();
    shell.finish("").fails(1, "Interrupted");
    assert_eq!(once(&server, "getAcl /t").ok(), "'world,'anyone\n: r\n");
}

#[test]
fn overwriting_puts_no_data_under_an_acl_that_could_not_be_replaced() {
    let server = Server::start(&[]);
    let export = as_bob(&server, "create /t secret auth::cdrwa\nexport /t").ok().to_owned();
    script(&server, "create /public old world:anyone:rw\ncreate /open old").ok();
    feed(&server, "import --overwrite /public", &export).fails(1, "Insufficient permission : /public");
    assert_eq!(once(&server, "get /public").ok(), "old\n");

    feed(&server, "import --overwrite /open", &export).ok();
    assert_eq!(as_bob(&server, "export /open").ok().replace("\"/open", "\"/t"), export);
}

fn next_name(server: &Server, parent: &str) -> String {
    server.client().create(&format!("{parent}/n"), b"", CreateMode::PersistentSequential).unwrap()
}

fn queue(perms: &str, names: &[&str]) -> String {
    let children = names.iter().map(|name| format!("\n{{\"path\":\"/q/{name}\",\"data\":null,{OPEN}}}"));
    let top = format!("{{\"path\":\"/q\",\"data\":null,{}}}", OPEN.replace("cdrwa", perms));
    [top].into_iter().chain(children).collect()
}

#[test]
fn new_sequential_names_follow_the_imported_ones() {
    let server = Server::start(&[]);
    for (top, perms, last, next) in
        [("/a", "cdrwa", "n0000000001", "/a/n0000000002"), ("/b", "cr", "n0000006000", "/b/n0000006001")]
    {
        // The second import finds nothing to raise.
        for _ in 0..2 {
            feed(&server, &format!("import {top}"), queue(perms, &[last])).ok();
        }
        assert_eq!(once(&server, &format!("ls {top}")).ok(), format!("[{last}]\n"));
        assert_eq!(once(&server, &format!("getAcl {top}")).ok(), format!("'world,'anyone\n: {perms}\n"));
        assert_eq!(next_name(&server, top), next);
    }
}

#[test]
fn a_counter_that_is_not_raised_is_named() {
    let server = Server::start(&[]);
    let ran = feed(&server, "import /times", queue("cdrwa", &["at-1700000000", "é123456789"]));
    ran.fails(0, "The sequence counter of /times stays below 1700000000");
    assert_eq!(next_name(&server, "/times"), "/times/n0000000002");

    once(&server, "create /kept x world:anyone:cr").ok();
    feed(&server, "import /kept", queue("cr", &["n0000000005"]))
        .fails(1, "The sequence counter of /kept could not be raised\nInsufficient permission : /kept");
    assert_eq!(once(&server, "ls /kept").ok(), "[n0000000005]\n");
}

#[test]
fn a_node_whose_data_could_not_be_overwritten_keeps_its_acl() {
    let server = Server::start(&["enforceQuota=true"]);
    let export = script(&server, "create /t public-and-too-long\nexport /t").ok().to_owned();
    let before = as_bob(&server, "create /s secret auth::cdrwa\nsetquota -B 8 /s\nexport /s").ok().to_owned();
    as_bob(&server, &format!("import --overwrite /s\n{export}")).fails(1, "/s");
    assert_eq!(as_bob(&server, "export /s").ok(), before);
}
