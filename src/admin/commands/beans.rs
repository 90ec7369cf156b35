//! The attributes of ZooKeeper's JMX beans, under their JMX names.

use serde_json::{Value, json};

use super::{Written, session_parameter};
use crate::admin::facts::process::Clocks;
use crate::admin::facts::{Connection, Facts};
use crate::admin::http::Request;
use crate::admin::json::{Array, Json, Object, Quoted};
use crate::admin::text::Hex;
use crate::config::Config;
use crate::java_date::JavaDate;
use crate::version;

pub fn server(facts: &Facts) -> Value {
    let (metrics, settings, latency) = (facts.metrics(), facts.settings(), facts.latency());
    let (sizes, [last, min, max]) = (facts.directory_sizes(), facts.response_sizes());
    let Config { limits, commit, .. } = facts.config();
    let port = |port: i32| if port < 0 { String::new() } else { port.to_string() };
    json!({
        "Version": version::FULL,
        "StartTime": JavaDate(facts.start_time()).to_string(),
        "ClientPort": port(settings.client_port),
        "SecureClientPort": port(settings.secure_client_port),
        "MinRequestLatency": latency.min,
        "AvgRequestLatency": latency.avg,
        "MaxRequestLatency": latency.max,
        "PacketsReceived": metrics.packets_received.get(),
        "PacketsSent": metrics.packets_sent.get(),
        "OutstandingRequests": metrics.outstanding_requests.get(),
        "NumAliveConnections": metrics.alive_connections.get(),
        "FsyncThresholdExceedCount": metrics.fsync_threshold_exceeded.get(),
        "AuthFailedCount": metrics.auth_failed.get(),
        "NonMTLSLocalConnCount": metrics.plain_local_connections.get(),
        "NonMTLSRemoteConnCount": metrics.plain_remote_connections.get(),
        "LastClientResponseSize": last,
        "MinClientResponseSize": min,
        "MaxClientResponseSize": max,
        "DataDirSize": sizes.snap_dir_bytes,
        "LogDirSize": sizes.log_dir_bytes,
        "TickTime": settings.tick_time,
        "MinSessionTimeout": settings.min_session_timeout,
        "MaxSessionTimeout": settings.max_session_timeout,
        "MaxClientCnxnsPerHost": settings.max_client_cnxns,
        "MaxCnxns": limits.max_cnxns.unwrap_or(0),
        "JuteMaxBufferSize": limits.max_buffer_bytes,
        "ConnectionMaxTokens": limits.connection_throttle.as_ref().map_or(0, |throttle| throttle.tokens),
        "RequestThrottleLimit": limits.request_throttle_max_requests.unwrap_or(0),
        "ThrottledOpWaitTime": limits.throttled_op_wait_time.unwrap_or_default().as_millis(),
        "LargeRequestThreshold": limits.large_request_threshold_bytes.map_or(-1, |bytes| bytes as i64),
        "LargeRequestMaxBytes": limits.large_request_max_bytes,
        "FlushDelay": commit.flush_delay.as_millis(),
        "MaxWriteQueuePollTime": commit.max_write_queue_poll_time.as_millis(),
        "MaxBatchSize": commit.max_batch_size.unwrap_or(0),
    })
}

pub fn data_tree(facts: &Facts) -> Value {
    let tree = facts.tree_stats();
    json!({
        "NodeCount": tree.node_count,
        "WatchCount": tree.watch_count,
        "LastZxid": tree.last_zxid.to_string(),
        // JMX has these two as operations.
        "ApproximateDataSize": tree.approximate_data_size,
        "EphemeralCount": tree.ephemeral_count,
    })
}

/// Of all connections that have a session, or of the one with `sessionId`.
pub fn connections(facts: &Facts, request: &Request, json: &mut Json) -> Written {
    let (wanted, clocks) = (session_parameter(request)?, Clocks::read());
    let is_wanted = |it: &Connection| it.has_session() && wanted.is_none_or(|session| session == it.session);
    let beans = facts.connections().filter(is_wanted);
    json.field(
        "connections",
        Array(beans.map(|it| Object(move |json| connection(facts, &it, clocks, json)))),
    );
    Ok(())
}

fn connection(facts: &Facts, it: &Connection, clocks: Clocks, json: &mut Json) {
    let answered = (it.last_response_time > 0).then(|| JavaDate(clocks.wall(it.last_response_time)));
    json.field("SessionId", Quoted(it.session));
    json.field("SourceIP", Quoted(it.peer));
    json.field("StartTime", &JavaDate(it.established).to_string());
    json.field("SessionTimeout", it.session_timeout);
    json.field("EphemeralNodes", Array(&facts.ephemerals_of(it.session)));
    json.field("OutstandingRequests", it.outstanding_requests);
    json.field("PacketsReceived", it.packets_received);
    json.field("PacketsSent", it.packets_sent);
    json.field("LastOperation", it.last_operation);
    json.field("LastCxid", Quoted(("0x", Hex(i64::from(it.last_cxid.unwrap_or(-1)).cast_unsigned()))));
    json.field("LastZxid", Quoted(it.last_zxid));
    json.field("LastResponseTime", answered.map(|date| date.to_string()).as_ref());
    json.field("LastLatency", it.last_latency);
    json.field("MinLatency", it.min_latency);
    json.field("AvgLatency", it.avg_latency);
    json.field("MaxLatency", it.max_latency);
}
