//! The words' answers, in ZooKeeper's layout. Monitoring tools read these by position and by pattern.

use std::fmt::{Display, Result, Write};

use serde_json::Value;

use super::listings::connection_lines;
use crate::admin::facts::{Facts, SERVER_STATE, process};
use crate::admin::text::Text;
use crate::logging::Escaped;
use crate::net::Word;
use crate::version;

pub fn srvr(facts: &Facts, _: &Word, out: &mut Text) -> Result {
    writeln!(out, "Zookeeper version: {}", version::FULL)?;
    server_stats(facts, out)
}

pub fn stat(facts: &Facts, word: &Word, out: &mut Text) -> Result {
    writeln!(out, "Zookeeper version: {}\nClients:", version::FULL)?;
    connection_lines(facts, word, false, out)?;
    server_stats(facts, out)
}

fn server_stats(facts: &Facts, out: &mut Text) -> Result {
    let (metrics, latency, tree) = (facts.metrics(), facts.latency(), facts.tree_stats());
    writeln!(out, "Latency min/avg/max: {}/{:?}/{}", latency.min, latency.avg, latency.max)?;
    writeln!(out, "Received: {}", metrics.packets_received.get())?;
    writeln!(out, "Sent: {}", metrics.packets_sent.get())?;
    writeln!(out, "Connections: {}", metrics.alive_connections.get())?;
    writeln!(out, "Outstanding: {}", metrics.outstanding_requests.get())?;
    writeln!(out, "Zxid: {}\nMode: {SERVER_STATE}\nNode count: {}", tree.last_zxid, tree.node_count)
}

pub fn mntr(facts: &Facts, _: &Word, out: &mut Text) -> Result {
    facts.flat_measurements().try_for_each(|(name, value)| match value {
        Value::String(text) => writeln!(out, "zk_{name}\t{text}"),
        number => writeln!(out, "zk_{name}\t{number}"),
    })
}

pub fn conf(facts: &Facts, _: &Word, out: &mut Text) -> Result {
    let (settings, sizes) = (facts.settings(), facts.directory_sizes());
    let lines: [(&str, &dyn Display); 12] = [
        ("clientPort", &settings.client_port),
        ("secureClientPort", &settings.secure_client_port),
        ("dataDir", &settings.data_dir),
        ("dataDirSize", &sizes.snap_dir_bytes),
        ("dataLogDir", &settings.data_log_dir),
        ("dataLogSize", &sizes.log_dir_bytes),
        ("tickTime", &settings.tick_time),
        ("maxClientCnxns", &settings.max_client_cnxns),
        ("minSessionTimeout", &settings.min_session_timeout),
        ("maxSessionTimeout", &settings.max_session_timeout),
        ("clientPortListenBacklog", &settings.listen_backlog),
        ("serverId", &settings.server_id),
    ];
    assignments(lines, out)
}

pub fn envi(_: &Facts, _: &Word, out: &mut Text) -> Result {
    writeln!(out, "Environment:")?;
    assignments(process::environment(), out)
}

fn assignments<'a>(lines: impl IntoIterator<Item = (&'a str, impl Display)>, out: &mut Text) -> Result {
    lines.into_iter().try_for_each(|(key, value)| writeln!(out, "{key}={}", Escaped(value)))
}

pub fn dirs(facts: &Facts, _: &Word, out: &mut Text) -> Result {
    let sizes = facts.directory_sizes();
    writeln!(out, "datadir_size: {}\nlogdir_size: {}", sizes.snap_dir_bytes, sizes.log_dir_bytes)
}

pub fn hash(facts: &Facts, _: &Word, out: &mut Text) -> Result {
    facts
        .digests()
        .iter()
        .try_for_each(|(zxid, digest)| writeln!(out, "{:x}: {}", zxid.0, digest.cast_signed()))
}

pub fn trace_mask(facts: &Facts, word: &Word, out: &mut Text) -> Result {
    word.argument.inspect(|&mask| facts.set_trace_mask(mask));
    write!(out, "{}", facts.trace_mask())
}

pub fn srst(facts: &Facts, _: &Word, out: &mut Text) -> Result {
    facts.metrics().reset();
    writeln!(out, "Server stats reset.")
}

pub fn crst(facts: &Facts, _: &Word, out: &mut Text) -> Result {
    facts.net.reset_connection_stats(None);
    writeln!(out, "Connection stats reset.")
}
