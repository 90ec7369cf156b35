//! The commands whose answers grow with the server, with ZooKeeper's keys in ZooKeeper's order.

use super::{Written, reports};
use crate::admin::facts::{Connection, Facts};
use crate::admin::http::Request;
use crate::admin::json::{Array, Json, Object, Quoted, ToJson};
use crate::protocol::SessionId;

pub fn stats(facts: &Facts, _: &Request, json: &mut Json) -> Written {
    json.fields_of(&reports::server_stats(facts));
    connection_lists(facts, brief, json);
    Ok(())
}

pub fn connections(facts: &Facts, _: &Request, json: &mut Json) -> Written {
    connection_lists(facts, in_full, json);
    Ok(())
}

fn connection_lists(facts: &Facts, describe: fn(&Connection, &mut Json), json: &mut Json) {
    let all = Vec::from_iter(facts.connections());
    for (name, secure) in [("connections", false), ("secure_connections", true)] {
        let list = all.iter().filter(|it| it.secure == secure);
        json.field(name, Array(list.map(|it| Object(|json| describe(it, json)))));
    }
}

fn brief(it: &Connection, json: &mut Json) {
    json.field("remote_socket_address", Quoted(it.peer));
    json.field("interest_ops", it.interest_ops);
    json.field("outstanding_requests", it.outstanding_requests);
    json.field("packets_received", it.packets_received);
    json.field("packets_sent", it.packets_sent);
}

fn in_full(it: &Connection, json: &mut Json) {
    brief(it, json);
    json.field("session_id", it.session.0);
    json.field("last_operation", it.last_operation);
    json.field("established", it.established);
    json.field("session_timeout", it.session_timeout);
    json.field("last_cxid", it.last_cxid.unwrap_or(-1));
    json.field("last_zxid", it.last_zxid.0);
    json.field("last_response_time", it.last_response_time);
    json.field("last_latency", it.last_latency);
    json.field("min_latency", it.min_latency);
    json.field("avg_latency", it.avg_latency);
    json.field("max_latency", it.max_latency);
}

pub fn dump(facts: &Facts, _: &Request, json: &mut Json) -> Written {
    let (expiries, ephemerals) = (facts.sessions_by_expiry(), facts.ephemerals());
    let expiries = expiries.iter().map(|(tick, set)| (Quoted(*tick), ids(set)));
    json.field("expiry_time_to_session_ids", Object(|json| json.fields(expiries)));
    let ephemerals = ephemerals.iter().map(|(&session, paths)| (session, paths));
    json.field("session_id_to_ephemeral_paths", paths_by_session(ephemerals));
    Ok(())
}

pub fn watches(facts: &Facts, _: &Request, json: &mut Json) -> Written {
    json.field("session_id_to_watched_paths", paths_by_session(facts.watches().by_session()));
    Ok(())
}

pub fn watches_by_path(facts: &Facts, _: &Request, json: &mut Json) -> Written {
    let watches = facts.watches();
    let paths = watches.by_path().into_iter().map(|(path, sessions)| (path, ids(sessions)));
    json.field("path_to_session_ids", Object(|json| json.fields(paths)));
    Ok(())
}

fn ids(sessions: &[SessionId]) -> impl ToJson {
    Array(sessions.iter().map(|session| session.0))
}

fn paths_by_session(
    sets: impl IntoIterator<Item = (SessionId, impl IntoIterator<Item: ToJson>)>,
) -> impl ToJson {
    Object(|json| json.fields(sets.into_iter().map(|(session, paths)| (Quoted(session.0), Array(paths)))))
}

pub fn watch_summary(facts: &Facts, _: &Request, json: &mut Json) -> Written {
    let summary = facts.watch_summary();
    json.field("num_connections", summary.connections);
    json.field("num_paths", summary.paths);
    json.field("num_total_watches", summary.watches);
    Ok(())
}
