//! `zkd cli`, as scripts use it. The comparison with ZooKeeper's shell, and the prompt, are in tests/interop.

mod commands;
mod connection;
mod interrupted;
mod recovery;
mod subtrees;
mod transfer;

use std::fmt::Display;
use std::fs::{self, File};
use std::io::Write;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;
use zkd::client::Client;
use zkd::protocol::request::{CreateMode, Op};

use crate::harness::{Server, ZKD, wait_for, wait_until};

const AS_BOB: &str = "addauth digest bob:pw\n";

#[derive(Debug)]
struct Ran {
    status: i32,
    stdout: Vec<u8>,
    stderr: String,
}

impl Ran {
    fn text(&self) -> &str {
        str::from_utf8(&self.stdout).unwrap()
    }

    /// What it printed, given that it succeeded.
    #[track_caller]
    fn ok(&self) -> &str {
        assert_eq!(self.status, 0, "{}", self.stderr);
        self.text()
    }

    #[track_caller]
    fn fails(&self, status: i32, words: &str) -> &Self {
        assert!(self.status == status && self.stderr.contains(words), "{}: {}", self.status, self.stderr);
        self
    }
}

/// A shell whose input stays open.
struct Running {
    process: Child,
    directory: TempDir,
}

impl Running {
    fn start(flags: &[String], server: impl Display, args: &[&str]) -> Self {
        let directory = TempDir::new().unwrap();
        let [stdout, stderr] = ["out", "err"].map(|name| File::create(directory.path().join(name)).unwrap());
        let mut command = Command::new(ZKD);
        command.arg("cli").args(flags).args(["-server", &server.to_string()]).args(args);
        Self {
            process: command.stdin(Stdio::piped()).stdout(stdout).stderr(stderr).spawn().unwrap(),
            directory,
        }
    }

    fn send(&mut self, input: impl AsRef<[u8]>) {
        // A shell that refuses its input may be gone before it has read it all.
        _ = self.process.stdin.as_mut().map(|stdin| stdin.write_all(input.as_ref()));
    }

    fn printed(&self, stream: &str) -> Vec<u8> {
        fs::read(self.directory.path().join(stream)).unwrap()
    }

    #[track_caller]
    fn wait_for(&self, stream: &str, words: &str) {
        let has_words = || String::from_utf8_lossy(&self.printed(stream)).contains(words);
        wait_until(&format!("the shell prints {words:?}"), has_words);
    }

    fn finish(mut self, input: impl AsRef<[u8]>) -> Ran {
        self.send(input);
        drop(self.process.stdin.take());
        let status = wait_for("the shell exits", || self.process.try_wait().unwrap()).code().unwrap();
        Ran { status, stdout: self.printed("out"), stderr: String::from_utf8(self.printed("err")).unwrap() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

/// One command, whose words are parted by spaces, with `input`.
fn feed(server: &Server, command: &str, input: impl AsRef<[u8]>) -> Ran {
    Running::start(&[], server.address(), &command.split_whitespace().collect::<Vec<_>>()).finish(input)
}

fn once(server: &Server, command: &str) -> Ran {
    feed(server, command, "")
}

fn script(server: &Server, lines: &str) -> Ran {
    feed(server, "", lines)
}

fn as_bob(server: &Server, lines: &str) -> Ran {
    script(server, &format!("{AS_BOB}{lines}"))
}

/// Each node's data is its path.
fn create_all(client: &mut Client, paths: &[String]) {
    for path in paths {
        client.send(Op::create(path, path.as_bytes(), CreateMode::Persistent));
    }
    assert!(client.receive_all().unwrap().iter().all(|reply| reply.result.is_ok()));
}

/// `top` and `width` children, each with two of its own; parents first, and by name.
fn bush(top: &str, width: usize) -> Vec<String> {
    let branch = |index| ["", "/x", "/y"].map(|leaf| format!("{top}/n{index:04}{leaf}"));
    std::iter::once(top.to_owned()).chain((0..width).flat_map(branch)).collect()
}
