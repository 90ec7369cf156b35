//! The keys for the client ports, and the server lines, which can name one.

use std::net::IpAddr;
use std::path::Path;

use super::forms::{
    AboveZero, BOOL, Choice, FilePath, Form, Host, Int, Optional, PORT, POSITIVE, POSITIVE_MILLIS, Text,
    UnlessEmpty,
};
use super::reader::Reader;
use super::{file_entries, read_value_file};
use crate::config::{ListenAddr, NetConfig};

/// More threads than this only contend for the tree's lock.
const SELECTOR_THREADS: Int = Int(1, 256);

/// One selector serves both, so the choice is checked and changes nothing.
const FACTORIES: Choice<u8> = Choice(&[
    ("org.apache.zookeeper.server.NIOServerCnxnFactory", 0),
    ("org.apache.zookeeper.server.NettyServerCnxnFactory", 1),
]);

pub fn read(reader: &mut Reader, data_dir: &Path) -> NetConfig {
    let mut net = NetConfig {
        client: listener(reader, "clientPort"),
        secure_client: listener(reader, "secureClientPort"),
        ..NetConfig::default()
    };
    if let Some(key) = only_server_line(reader) {
        apply_server_line(reader, &key, data_dir, &mut net.client);
    }
    if net.client.is_none() && net.secure_client.is_none() {
        reader.warn("clientPort", "is not set, nor is secureClientPort, so no client can connect");
    }
    reader.set("java.net.preferIPv4Stack", &mut net.ipv4_only, BOOL);
    reader.set("client.portUnification", &mut net.port_unification, BOOL);
    reader.set("clientPortListenBacklog", &mut net.listen_backlog, AboveZero(POSITIVE, "automatic"));
    reader.set("clientTcpKeepAlive", &mut net.tcp_keep_alive, BOOL);
    reader.set("nio.numSelectorThreads", &mut net.selector_threads, SELECTOR_THREADS);
    reader.set("nio.sessionlessCnxnTimeout", &mut net.handshake_timeout, POSITIVE_MILLIS);
    reader.get("serverCnxnFactory", None, Optional(FACTORIES, "either"));
    net
}

fn listener(reader: &mut Reader, port_key: &str) -> Option<ListenAddr> {
    let address_key = format!("{port_key}Address");
    let port = reader.get(port_key, None, Optional(PORT, "none"));
    let ip = reader.get(&address_key, None, Optional(Host, "all"));
    if ip.is_some() && !reader.is_given(port_key) {
        reader.refuse(&address_key, format_args!("is set, but {port_key} is not; set both or neither"));
    }
    port.map(|port| listen_addr(ip, port))
}

/// Java takes 0.0.0.0 for every address, those of IPv6 included.
fn listen_addr(ip: Option<IpAddr>, port: u16) -> ListenAddr {
    ListenAddr { ip: ip.filter(|ip| !ip.is_unspecified()), port }
}

/// The key of the server line, if there is just one.
fn only_server_line(reader: &mut Reader) -> Option<String> {
    const DYNAMIC: &str = "dynamicConfigFile";
    if let Some(path) = reader.get(DYNAMIC, None, UnlessEmpty(FilePath)) {
        if !reader.family("server.").is_empty() {
            reader.refuse(DYNAMIC, "is set, so the server lines belong in that file alone");
        }
        match file_entries(&path) {
            Ok(entries) => {
                for entry in entries.into_iter().filter(|entry| entry.key != "version") {
                    if !["server.", "group.", "weight."].iter().any(|head| entry.key.starts_with(head)) {
                        reader.problems.push(format!("{}: only server lines belong here", entry.origin));
                    }
                    reader.entries.push(entry);
                }
            }
            Err(why) => reader.refuse(DYNAMIC, why),
        }
    }
    let mut keys = reader.family("server.");
    if let [_, second, ..] = &keys[..] {
        keys.iter().for_each(|key| drop(reader.get(key, String::new(), Text)));
        let why =
            "but zkd has no ensemble mode, and members that served alone would each grant the same lock";
        reader.refuse(second, format_args!("{} server lines make an ensemble, {why}", keys.len()));
        return None;
    }
    keys.pop()
}

fn apply_server_line(reader: &mut Reader, key: &str, data_dir: &Path, client: &mut Option<ListenAddr>) {
    let line = reader.get(key, None, Optional(ServerLines, "none"));
    let Ok(id) = key.trim_start_matches("server.").parse::<i64>() else {
        return reader.refuse(key, "a server line's key ends in a number, as in server.1");
    };
    let Some(named) = line.and_then(|line| line.client) else { return };
    let myid_file = data_dir.join("myid");
    let myid = read_value_file(&myid_file).ok().and_then(|text| text.trim().parse().ok());
    if myid != Some(id) {
        let what = "does not hold this line's number, so the client port after its ';' is not used";
        reader.warn(key, format_args!("{} {what}", myid_file.display()));
    } else if client.is_some_and(|set| set.port != named.port || (set.ip.is_some() && set.ip != named.ip)) {
        reader.refuse(key, format_args!("its client port, {named}, is not that of clientPort; remove one"));
    } else {
        *client = Some(named);
        reader.correct("clientPort", named.port, key);
        named.ip.inspect(|ip| reader.correct("clientPortAddress", ip, key));
    }
}

struct ServerLine {
    text: String,
    client: Option<ListenAddr>,
}

struct ServerLines;

impl Form<ServerLine> for ServerLines {
    fn parse(&self, text: &str) -> Result<ServerLine, String> {
        let (peer, client) = text.split_once(';').unwrap_or((text, ""));
        if peer.split(':').count() < 3 {
            return Err("is not host:port:port[;[address:]clientPort]".to_owned());
        }
        let client = Some(client.trim()).filter(|client| !client.is_empty()).map(|client| {
            let (host, port) =
                client.rsplit_once(':').map_or((None, client), |(host, port)| (Some(host), port));
            let ip = host.map(|host| Host.parse(host)).transpose();
            let ip = ip.map_err(|why| format!("has a client address that {why}"))?;
            let port = PORT.parse(port).map_err(|why| format!("has a client port that {why}"))?;
            Ok::<_, String>(listen_addr(ip, port))
        });
        Ok(ServerLine { text: text.to_owned(), client: client.transpose()? })
    }

    fn show(&self, line: &ServerLine) -> String {
        line.text.clone()
    }
}
