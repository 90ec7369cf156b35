//! The commands that only tell, with ZooKeeper's keys in ZooKeeper's order.

use std::time::SystemTime;

use serde_json::{Value, json};

use crate::admin::facts::{Facts, SERVER_STATE, process};
use crate::{logging, version};

/// The only way of computing the tree's digest that ZooKeeper has released.
const DIGEST_VERSION: u8 = 2;

pub fn nothing(_: &Facts) -> Value {
    json!({})
}

pub fn is_read_only(_: &Facts) -> Value {
    json!({ "read_only": false })
}

pub fn monitor(facts: &Facts) -> Value {
    facts.flat_measurements().collect()
}

pub fn server_stats(facts: &Facts) -> Value {
    let (metrics, tree, latency) = (facts.metrics(), facts.tree_stats(), facts.latency());
    let (sizes, [last, min, max]) = (facts.directory_sizes(), facts.response_sizes());
    let responses = json!({ "last_buffer_size": last, "min_buffer_size": min, "max_buffer_size": max });
    json!({
        "version": version::FULL,
        "read_only": false,
        "server_stats": {
            "packets_sent": metrics.packets_sent.get(),
            "packets_received": metrics.packets_received.get(),
            "fsync_threshold_exceed_count": metrics.fsync_threshold_exceeded.get(),
            "client_response_stats": responses,
            "data_dir_size": sizes.snap_dir_bytes,
            "log_dir_size": sizes.log_dir_bytes,
            "provider_null": false,
            "last_processed_zxid": tree.last_zxid.0,
            "server_state": SERVER_STATE,
            "outstanding_requests": metrics.outstanding_requests.get(),
            "avg_latency": latency.avg,
            "max_latency": latency.max,
            "min_latency": latency.min,
            "num_alive_client_connections": metrics.alive_connections.get(),
            "uptime": facts.uptime_ms(),
            "auth_failed_count": metrics.auth_failed.get(),
            "non_mtlsremote_conn_count": metrics.plain_remote_connections.get(),
            "non_mtlslocal_conn_count": metrics.plain_local_connections.get(),
        },
        "client_response": responses,
        "node_count": tree.node_count,
    })
}

pub fn configuration(facts: &Facts) -> Value {
    let settings = facts.settings();
    json!({
        "client_port": settings.client_port,
        "data_dir": settings.data_dir,
        "data_log_dir": settings.data_log_dir,
        "tick_time": settings.tick_time,
        "max_client_cnxns": settings.max_client_cnxns,
        "min_session_timeout": settings.min_session_timeout,
        "max_session_timeout": settings.max_session_timeout,
        "server_id": settings.server_id,
        "client_port_listen_backlog": settings.listen_backlog,
    })
}

pub fn initial_configuration(facts: &Facts) -> Value {
    json!({ "initial_configuration": facts.config().report.file_text })
}

pub fn system_properties(facts: &Facts) -> Value {
    facts.config().report.system_properties.iter().cloned().collect()
}

pub fn environment(_: &Facts) -> Value {
    process::environment().into_iter().collect()
}

pub fn dirs(facts: &Facts) -> Value {
    let sizes = facts.directory_sizes();
    json!({ "datadir_size": sizes.snap_dir_bytes, "logdir_size": sizes.log_dir_bytes })
}

pub fn last_snapshot(facts: &Facts) -> Value {
    let seconds =
        |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
    let last = facts.db().storage.last_snapshot();
    let (zxid, timestamp) = last.map_or((-1, -1), |(zxid, time)| (zxid.0, seconds(time).cast_signed()));
    json!({ "zxid": format!("{zxid:x}"), "timestamp": timestamp })
}

pub fn hash(facts: &Facts) -> Value {
    let digests = facts.digests().into_iter().map(|(zxid, digest)| {
        json!({ "zxid": zxid.0, "digest": digest.cast_signed(), "digest_version": DIGEST_VERSION })
    });
    json!({ "digests": Value::from_iter(digests) })
}

pub fn trace_mask(facts: &Facts) -> Value {
    json!({ "tracemask": facts.trace_mask() })
}

pub fn log_level(_: &Facts) -> Value {
    json!({ "level": logging::level().as_str() })
}

// What a standalone ZooKeeper says when asked about its ensemble.

pub fn leader(_: &Facts) -> Value {
    json!({ "error": "server is not initialized" })
}

pub fn observers(_: &Facts) -> Value {
    json!({ "synced_observers": 0, "observers": [] })
}

pub fn voting_view(_: &Facts) -> Value {
    json!({ "current_config": {} })
}

pub fn zabstate(_: &Facts) -> Value {
    json!({ "voting": false, "zabstate": "" })
}
