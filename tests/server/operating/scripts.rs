//! bin/zkServer.sh and its kin.

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use rustix::process::{Pid, Signal, kill_process};
use zkd::client::{Client, four_letter_word};
use zkd::config::{Config, ListenAddr};

use super::install::{Install, copy, run};
use crate::harness::{Server, ZKD, wait_until};

const STOPPED: (i32, &str) = (0, "Stopping zookeeper ... STOPPED\n");
const FAILED: (i32, &str) = (1, "Starting zookeeper ... FAILED TO START\n");

#[test]
fn started_means_serving_and_stopped_means_gone() {
    let install = Install::new();
    install.start();
    let address = install.address();
    Client::connect(address).unwrap();

    let pid = fs::read_to_string(install.pid_file()).unwrap();
    let again = format!("Starting zookeeper ... already running as process {pid}.\n");
    assert_eq!(install.server("start").outcome(), (1, &*again));

    install.configure(&format!("clientPort={}", address.port()));
    let found =
        format!("Client port found: {}. Client address: 127.0.0.1. Client SSL: false.\n", address.port());
    assert_eq!(install.server("status").outcome(), (0, &*format!("{found}Mode: standalone\n")));

    install.configure("clientPortAddress=localhost");
    assert!(install.server("status").stdout.contains("Client address: localhost. "));

    install.configure("tickTime=mistaken since the start");
    assert_eq!(install.server("stop").outcome(), STOPPED);
    assert!(!install.pid_file().exists());
    assert_eq!(fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default(), b"");
    let none = format!("no zookeeper to stop (could not find file {})\n", install.pid_file().display());
    assert_eq!(install.server("stop").outcome(), (0, &*format!("Stopping zookeeper ... {none}")));
}

#[test]
fn the_signals_that_zookeeper_survives_do_no_harm() {
    let install = Install::new();
    install.start();
    let pid = Pid::from_raw(fs::read_to_string(install.pid_file()).unwrap().parse().unwrap()).unwrap();
    for signal in [Signal::HUP, Signal::QUIT] {
        kill_process(pid, signal).unwrap();
    }
    wait_until("the last is logged", || install.log().contains("ignoring SIGQUIT"));
    Client::connect(install.address()).unwrap();
}

#[test]
fn status_fails_when_the_port_does_not_serve() {
    let (install, silent) = (Install::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    install.configure(&format!("clientPort={}", silent.local_addr().unwrap().port()));
    std::thread::spawn(move || drop(silent.accept()));
    let ran = install.server("status");
    assert!(
        ran.status == 1 && ran.stdout.ends_with("\nError contacting service. It is probably not running.\n")
    );
}

#[test]
fn restart_gives_a_new_process_with_the_flags_of_the_env_files() {
    let install = Install::new();
    install.start();
    let first = fs::read(install.pid_file()).unwrap();
    let flags = "SERVER_JVMFLAGS='-Xmx1g -Dzookeeper.4lw.commands.whitelist=conf\n -XX:+UseG1GC'";
    fs::write(install.path("conf/zookeeper-env.sh"), flags).unwrap();
    fs::write(install.path("conf/java.env"), "JVMFLAGS='-Dzookeeper.4lw.commands.whitelist=*'").unwrap();
    assert_eq!(install.server("restart").stdout, format!("{}Starting zookeeper ... STARTED\n", STOPPED.1));
    assert_ne!(fs::read(install.pid_file()).unwrap(), first);
    assert_eq!(four_letter_word(install.address(), "ruok").unwrap(), "imok");
}

#[test]
fn a_failed_start_shows_its_cause_and_leaves_no_pid_file() {
    let (install, taken) = (Install::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = taken.local_addr().unwrap();
    for (line, cause) in [
        (format!("clientPort={}", address.port()), "in use"),
        (
            "datadir.autocreate=false\ndataLogDir=/nonexistent".to_owned(),
            "data directory is missing at /nonexistent",
        ),
        ("tickTime=soon".to_owned(), "zoo.cfg:9: tickTime"),
        ("tickTime=soon\nsnapCont=5".to_owned(), "did you mean snapCount?\nerror: "),
    ] {
        install.configure(&line);
        let ran = install.server("start");
        assert_eq!(ran.outcome(), FAILED);
        assert!(ran.stderr.contains(cause) && !install.pid_file().exists(), "{}", ran.stderr);
    }
}

#[test]
fn a_stale_pid_file_gets_nobody_signalled() {
    let (install, mut neighbour) = (Install::new(), Server::start(&[]));
    let mut stranger = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    fs::create_dir(install.path("my data")).unwrap();
    for pid in [stranger.id().to_string(), neighbour.pid().to_string(), "no number".to_owned()] {
        fs::write(install.pid_file(), pid).unwrap();
        let ran = install.server("stop");
        assert!(ran.status == 0 && ran.stdout.contains("no zookeeper to stop"), "{ran:?}");
    }
    fs::write(install.pid_file(), format!("   {}\n", neighbour.pid())).unwrap();
    install.start();
    assert_eq!(install.server("stop").outcome(), STOPPED);
    assert!(neighbour.is_running() && stranger.wait().unwrap().success());
}

#[test]
fn a_server_that_nobody_reaps_still_counts_as_stopped() {
    let (install, server) = (Install::new(), Server::start(&[]));
    let (pid_file, config) = (server.path("run.pid"), server.config_file());
    let stop = || {
        fs::write(&pid_file, server.pid().to_string()).unwrap();
        run(install.script("zkServer.sh", &["stop"]).arg(&config).env("ZOOPIDFILE", &pid_file))
    };
    assert_eq!(stop().outcome(), STOPPED);
    assert!(fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap().contains("zombie"));
    assert!(stop().stdout.contains("no zookeeper to stop"));
}

#[test]
fn start_foreground_becomes_the_server_even_through_a_symlink() {
    let install = Install::new();
    fs::rename(install.path("conf"), install.path("other conf")).unwrap();
    fs::create_dir_all(install.path("usr/local")).unwrap();
    symlink("../../bin/zkServer.sh", install.path("usr/local/zk")).unwrap();
    let log = install.path("stdout");
    let mut command = install.script("../usr/local/zk", &["--config", "other conf", "start-foreground"]);
    command.current_dir(&install.root).stdout(File::create(&log).unwrap()).stderr(Stdio::null());
    let mut server = command.spawn().unwrap();
    let read_log = || fs::read_to_string(&log).unwrap();
    wait_until("it serves or ends", || {
        read_log().contains(" serving\n") || server.try_wait().unwrap().is_some()
    });
    let program = fs::read_link(format!("/proc/{}/exe", server.id()));
    server.kill().and_then(|()| server.wait()).unwrap();
    assert_eq!(program.ok(), fs::canonicalize(ZKD).ok(), "{}", read_log());
}

#[test]
fn an_ordinary_user_can_start_and_stop_it() {
    const NOBODY: u32 = 65_534;
    let install = Install::new();
    let is_root = rustix::process::geteuid().is_root();
    if is_root {
        fs::remove_file(install.path("bin/zkd")).unwrap();
        copy(ZKD.as_ref(), &install.path("bin/zkd"));
        std::os::unix::fs::chown(&install.root, Some(NOBODY), None).unwrap();
    }
    for verb in ["start", "stop"] {
        let mut command = install.script("zkServer.sh", &[verb]);
        let ran = run(if is_root { command.uid(NOBODY).gid(NOBODY) } else { &mut command });
        assert!(ran.status == 0 && ran.stdout.ends_with("ED\n"), "{ran:?}");
    }
}

#[test]
fn the_first_start_writes_a_configuration_for_this_machine_alone() {
    let install = Install::fresh();
    assert_eq!(run(install.script("zkServer.sh", &["start"]).env("ZKD_BIN", "true")).status, 0);
    let config = Config::load(&install.path("conf/zoo.cfg"), &[]).unwrap();
    assert_eq!(config.storage.data_dir, install.path("home/.local/share/zkd"));
    assert_eq!(config.net.client, Some(ListenAddr::loopback(2181)));
    assert_eq!(config.admin.listen, ListenAddr::loopback(8080));
    assert!(config.storage.purge_interval.is_some() && config.whitelist.allows("ruok"));
}

#[test]
fn a_checkout_builds_when_the_binary_is_missing_or_old() {
    let install = Install::new();
    fs::remove_file(install.path("bin/zkd")).unwrap();
    let sources = ["src", "Cargo.toml", "Cargo.lock"].map(|name| File::create(install.path(name)).unwrap());
    let cargo = r#"cargo() { install -D /bin/true "$ZKD_HOME/target/release/zkd"; }"#;
    fs::write(install.path("conf/zookeeper-env.sh"), cargo).unwrap();
    let builds = |verb| install.server(verb).stderr.contains("Building ");
    assert!(builds("start") && !builds("start"));
    sources[0].set_modified(SystemTime::now() + Duration::from_secs(3600)).unwrap();
    assert!(!builds("stop") && builds("start"));
}

#[test]
fn the_other_verbs_print_what_zookeepers_do() {
    let install = Install::new();
    assert!(install.server("version").stdout.starts_with("Apache ZooKeeper, version 3.9.5-zkd-"));
    let command =
        run(install.script("zkServer.sh", &["print-cmd", "my.cfg"]).env("JVMFLAGS", "-Xss1m -Da=b"));
    assert!(command.stdout.contains("/zkd serve -Da=b /") && command.stdout.ends_with("/conf/my.cfg\n"));
    assert_eq!(command.stderr, format!("Using config: {}\n", install.path("conf/my.cfg").display()));
    let usage = install.server("dance");
    assert!(usage.status == 0 && usage.stderr.contains("[--config <conf-dir>] {start|"));
}

#[test]
fn initialize_makes_the_directories_once_and_never_empties_those_in_use() {
    let install = Install::new();
    let logs = install.path("my logs");
    install
        .configure(&format!("dataLogDir={}\ndatadir.autocreate=false\ndb.autocreate=false", logs.display()));
    let initialize = |args: &[&str]| run(&mut install.script("zkServer-initialize.sh", args)).status;
    assert_eq!(install.server("start").outcome(), FAILED);
    assert_eq!((initialize(&["--myid=7"]), initialize(&[])), (0, 1));
    assert_eq!(fs::read_to_string(install.path("my data/myid")).unwrap(), "7\n");

    install.start();
    let snapshot = install.path("my data/version-2/snapshot.0");
    assert!(initialize(&["--force"]) == 1 && snapshot.exists());
    install.server("stop");
    assert!(initialize(&["--force"]) == 0 && !snapshot.exists());
    install.start();
}
