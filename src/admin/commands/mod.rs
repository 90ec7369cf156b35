//! The admin commands: the table of them, and what all their answers have in common.

mod backup;
mod beans;
mod listings;
mod operations;
mod reports;

use std::sync::Arc;

use serde_json::{Map, Value};

use super::access::{Denial, Need};
use super::facts::Facts;
use super::http::{Request, Response, percent_decode};
use super::json::Json;
use super::permits::Permits;
use crate::auth::Identities;
use crate::protocol::SessionId;
use backup::RateLimiter;

/// Each is held in memory until its caller has read it.
const MAX_LISTINGS: usize = 2;

type Outcome = Result<Value, Failure>;
/// Of a command that writes its fields itself.
type Written = Result<(), Failure>;

/// A status, and the text of `error`.
struct Failure(u16, String);

enum Run {
    /// By GET.
    Report(fn(&Facts) -> Value),
    /// By GET, and as large as the server.
    Listing(fn(&Facts, &Request, &mut Json) -> Written),
    /// By GET because ZooKeeper's are, although they change something.
    Legacy(fn(&Facts, &Request) -> Outcome),
    /// By POST.
    Operation(fn(&Facts, &Request) -> Outcome),
    Snapshot,
    Restore,
}

/// The primary name and then the aliases, who may ask, and what is done.
struct Command(&'static [&'static str], Need, Run);

#[rustfmt::skip]
const COMMANDS: &[Command] = {
    use Need::*;
    use Run::*;
    &[
        Command(&["configuration", "conf", "config"], Inspect, Report(reports::configuration)),
        Command(&["connection_beans"], Inspect, Listing(beans::connections)),
        Command(&["connection_stat_reset", "crst"], Change, Legacy(operations::connection_stat_reset)),
        Command(&["connections", "cons"], Inspect, Listing(listings::connections)),
        Command(&["data_tree_bean"], Inspect, Report(beans::data_tree)),
        Command(&["dirs"], Inspect, Report(reports::dirs)),
        Command(&["dump"], Inspect, Listing(listings::dump)),
        Command(&["environment", "env", "envi"], Inspect, Report(reports::environment)),
        Command(&["get_log_level"], Inspect, Report(reports::log_level)),
        Command(&["get_trace_mask", "gtmk"], Inspect, Report(reports::trace_mask)),
        Command(&["hash"], Inspect, Report(reports::hash)),
        Command(&["initial_configuration", "icfg"], Inspect, Report(reports::initial_configuration)),
        Command(&["is_read_only", "isro"], Public, Report(reports::is_read_only)),
        Command(&["last_snapshot", "lsnp"], Inspect, Report(reports::last_snapshot)),
        Command(&["leader", "lead"], Inspect, Report(reports::leader)),
        Command(&["monitor", "mntr"], Public, Report(reports::monitor)),
        Command(&["observer_connection_stat_reset", "orst"], Inspect, Report(reports::nothing)),
        Command(&["observers", "obsr"], Inspect, Report(reports::observers)),
        Command(&["restore", "rest"], SuperUser, Restore),
        Command(&["ruok"], Public, Report(reports::nothing)),
        Command(&["server_bean"], Inspect, Report(beans::server)),
        Command(&["server_stats", "srvr"], Public, Report(reports::server_stats)),
        Command(&["set_log_level"], Change, Operation(operations::set_log_level)),
        Command(&["set_trace_mask", "stmk"], Change, Legacy(operations::set_trace_mask)),
        Command(&["snapshot", "snap"], SuperUser, Snapshot),
        Command(&["stat_reset", "srst"], Change, Legacy(operations::stat_reset)),
        Command(&["stats", "stat"], Inspect, Listing(listings::stats)),
        Command(&["system_properties", "sysp"], Inspect, Report(reports::system_properties)),
        Command(&["terminate_connection"], SuperUser, Operation(operations::terminate_connection)),
        Command(&["terminate_session"], SuperUser, Operation(operations::terminate_session)),
        Command(&["voting_view"], Inspect, Report(reports::voting_view)),
        Command(&["watch_summary", "wchs"], Inspect, Listing(listings::watch_summary)),
        Command(&["watches", "wchc"], Inspect, Listing(listings::watches)),
        Command(&["watches_by_path", "wchp"], Inspect, Listing(listings::watches_by_path)),
        Command(&["zabstate"], Inspect, Report(reports::zabstate)),
    ]
};

pub fn index(command_url: &str) -> Response {
    let link =
        |Command(names, ..): &Command| format!("<a href=\"{command_url}/{0}\">{0}</a>\n<br/>\n", names[0]);
    Response::new(200, "text/html; charset=utf-8", COMMANDS.iter().map(link).collect::<String>())
}

pub struct Commands {
    facts: Arc<Facts>,
    listings: Permits,
    snapshots: RateLimiter,
    restores: RateLimiter,
}

impl Commands {
    pub fn new(facts: Arc<Facts>) -> Self {
        let limiter = || RateLimiter::new(facts.config().admin.rate_limiter_interval);
        Self { listings: Permits::new(MAX_LISTINGS), snapshots: limiter(), restores: limiter(), facts }
    }

    pub fn run(
        &self,
        name: &str,
        request: &mut Request,
        admit: impl FnOnce(Need, &Request) -> Result<Identities, Denial>,
    ) -> Response {
        let name = percent_decode(name);
        let Some(Command(names, need, run)) = COMMANDS.iter().find(|command| command.0.contains(&&*name))
        else {
            return answer(&name, Err(Failure(200, format!("Unknown command: {name}"))));
        };
        let (name, facts) = (names[0], &*self.facts);
        let methods = match run {
            Run::Report(_) | Run::Listing(_) => "GET, HEAD",
            Run::Legacy(_) | Run::Snapshot => "GET",
            Run::Operation(_) | Run::Restore => "POST",
        };
        if !methods.split(", ").any(|method| method == request.method()) {
            return answer(name, Err(Failure(405, format!("Use {methods}")))).with_header("Allow", methods);
        }
        if let Err(denial) = admit(*need, request) {
            return answer(name, Err(Failure(denial.status(), denial.to_string())));
        }
        match run {
            Run::Report(report) => answer(name, Ok(report(facts))),
            Run::Listing(list) => match self.listings.take(facts.config().admin.idle_timeout) {
                Some(permit) => listing(name, |json| list(facts, request, json)).holding(permit),
                None => answer(name, Err(Failure(503, "Other listings are still being read".to_owned()))),
            },
            Run::Legacy(change) | Run::Operation(change) => answer(name, change(facts, request)),
            Run::Snapshot => {
                backup::snapshot(facts, &self.snapshots, request, || answer(name, Ok(Value::Null)))
                    .unwrap_or_else(|failure| answer(name, Err(failure)))
            }
            Run::Restore => answer(name, backup::restore(facts, &self.restores, request)),
        }
    }
}

fn answer(name: &str, outcome: Outcome) -> Response {
    conclude(Json::new(), name, outcome)
}

fn listing(name: &str, write: impl FnOnce(&mut Json) -> Written) -> Response {
    let mut json = Json::new();
    match write(&mut json) {
        Ok(()) => conclude(json, name, Ok(Value::Null)),
        Err(failure) => answer(name, Err(failure)),
    }
}

/// Adds the outcome's fields, then `command` and `error`.
fn conclude(mut json: Json, name: &str, outcome: Outcome) -> Response {
    let (status, mut fields, error) = match outcome {
        Ok(Value::Object(fields)) => (200, fields, Value::Null),
        Ok(_) => (200, Map::new(), Value::Null),
        Err(Failure(status, error)) => (status, Map::new(), error.into()),
    };
    fields.insert("command".to_owned(), name.into());
    fields.entry("error").or_insert(error);
    json.fields(&fields);
    Response::new(status, "application/json", json.finish())
}

/// The parameter `sessionId`: in hex after `0x`, as words and logs show it, or in decimal, as JSON does.
fn session_parameter(request: &Request) -> Result<Option<SessionId>, Failure> {
    let Some(text) = request.parameter("sessionId") else { return Ok(None) };
    let id = match text.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16).map(u64::cast_signed),
        None => text.parse(),
    };
    let id = id.ok().map(SessionId).filter(|&id| id != SessionId::NONE);
    id.map(Some).ok_or_else(|| Failure(400, format!("sessionId={text} is not a session id")))
}
