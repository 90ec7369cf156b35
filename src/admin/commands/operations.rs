//! The commands that change something, those in place of JMX's operations included.

use std::net::SocketAddr;

use serde_json::json;

use super::{Failure, Outcome, reports, session_parameter};
use crate::admin::facts::{Connection, Facts};
use crate::admin::http::Request;
use crate::logging;

/// All statistics, or with `only` the one of that name.
pub fn stat_reset(facts: &Facts, request: &Request) -> Outcome {
    let metrics = facts.metrics();
    match request.parameter("only").as_deref() {
        None => metrics.reset(),
        Some("latency") => {
            [&metrics.read_latency_us, &metrics.update_latency_us].iter().for_each(|it| it.reset())
        }
        Some(only) => {
            let found = metrics.instruments().find(|&(name, ..)| name == only);
            if !found.is_some_and(|(.., instrument)| instrument.reset()) {
                return Err(Failure(400, format!("only={only} names no counter or summary")));
            }
        }
    }
    Ok(json!({}))
}

pub fn connection_stat_reset(facts: &Facts, request: &Request) -> Outcome {
    facts.net.reset_connection_stats(named_connection(facts, request)?.map(|connection| connection.id));
    Ok(json!({}))
}

pub fn set_trace_mask(facts: &Facts, request: &Request) -> Outcome {
    // Like ZooKeeper's, it fails with status 200.
    let mask = request.parameter("traceMask").and_then(|mask| mask.parse().ok());
    facts.set_trace_mask(
        mask.ok_or_else(|| Failure(200, "setTraceMask requires long traceMask argument".into()))?,
    );
    Ok(reports::trace_mask(facts))
}

pub fn set_log_level(facts: &Facts, request: &Request) -> Outcome {
    let level = request.parameter("level").and_then(|level| level.parse().ok());
    let level =
        level.ok_or_else(|| Failure(400, "Give ?level=off, error, warn, info, debug or trace".into()))?;
    // Said under whichever of the two levels shows more.
    logging::set_level(logging::level().max(level));
    log::warn!("{} sets the log level to {level}", request.peer.ip);
    logging::set_level(level);
    Ok(reports::log_level(facts))
}

/// Answers once the session's end is on disk.
pub fn terminate_session(facts: &Facts, request: &Request) -> Outcome {
    let session = session_parameter(request)?.ok_or_else(|| Failure(400, "Give a sessionId".into()))?;
    if !facts.pipeline.end_session(session) {
        return Err(Failure(404, format!("There is no session {session}")));
    }
    log::info!("{} has ended session {session}", request.peer.ip);
    Ok(json!({}))
}

/// Its session lives on, and the client may reconnect.
pub fn terminate_connection(facts: &Facts, request: &Request) -> Outcome {
    let connection = named_connection(facts, request)?;
    let connection = connection.ok_or_else(|| Failure(400, "Give a sessionId or an address".into()))?;
    facts.net.close(connection.id);
    log::info!("{} has closed the connection from {}", request.peer.ip, connection.peer);
    Ok(json!({}))
}

/// The connection that the parameters `sessionId` and `address` name, if there is either.
fn named_connection(facts: &Facts, request: &Request) -> Result<Option<Connection>, Failure> {
    let parse =
        |text: String| text.parse().map_err(|_| Failure(400, format!("address={text} is not ip:port")));
    let address: Option<SocketAddr> = request.parameter("address").map(parse).transpose()?;
    let session = session_parameter(request)?;
    if session.is_none() && address.is_none() {
        return Ok(None);
    }
    let is_named = |it: &Connection| {
        session.is_none_or(|session| it.session == session)
            && address.is_none_or(|address| it.peer == address)
    };
    let found = facts.connections().find(is_named);
    found.map(Some).ok_or_else(|| Failure(404, "There is no such connection".into()))
}
