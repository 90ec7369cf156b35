//! The answers that have a line for each connection, session or watch, in ZooKeeper's layout.

use std::fmt::{Result, Write};

use crate::admin::facts::process::Clocks;
use crate::admin::facts::{Facts, Groups};
use crate::admin::text::{Hex, Piece, Text};
use crate::java_date::JavaDate;
use crate::logging::Escaped;
use crate::net::Word;

pub fn cons(facts: &Facts, word: &Word, out: &mut Text) -> Result {
    connection_lines(facts, word, true, out)
}

/// A word lists the connections of the port that was asked.
fn is_listed(facts: &Facts, word: &Word, secure: bool) -> bool {
    secure == word.secure || facts.config().net.port_unification
}

pub fn connection_lines(facts: &Facts, word: &Word, in_full: bool, out: &mut Text) -> Result {
    for it in facts.connections().filter(|it| is_listed(facts, word, it.secure)) {
        out.put((" /", it.peer, "[", it.interest_ops, "](queued=", it.outstanding_requests));
        out.put((",recved=", it.packets_received, ",sent=", it.packets_sent));
        if in_full && it.has_session() {
            out.put((",sid=", it.session, ",lop=", it.last_operation));
            out.put((",est=", it.established, ",to=", it.session_timeout));
            if let Some(cxid) = it.last_cxid {
                out.put((",lcxid=0x", Hex(cxid.cast_unsigned().into())));
            }
            out.put((",lzxid=", it.last_zxid, ",lresp=", it.last_response_time, ",llat=", it.last_latency));
            out.put((",minlat=", it.min_latency, ",avglat=", it.avg_latency, ",maxlat=", it.max_latency));
        }
        out.put(")\n");
    }
    writeln!(out)
}

pub fn dump(facts: &Facts, word: &Word, out: &mut Text) -> Result {
    writeln!(out, "SessionTracker dump:")?;
    expiry_sets("Session", facts.sessions_by_expiry(), |session| session, out)?;
    let ephemerals = facts.ephemerals();
    writeln!(out, "ephemeral nodes dump:\nSessions with Ephemerals ({}):", ephemerals.len())?;
    for (session, paths) in ephemerals {
        section((session, ":"), paths.iter().map(|path| Escaped(path.as_str())), out);
    }
    writeln!(out, "Connections dump:")?;
    let sets = facts.connections_by_expiry(|secure| is_listed(facts, word, secure));
    expiry_sets("Connections", sets, |(peer, session)| ("ip: /", peer, " sessionId: ", session), out)
}

fn expiry_sets<T, P: Piece>(
    kind: &str,
    sets: Groups<i64, T>,
    line: impl Fn(T) -> P,
    out: &mut Text,
) -> Result {
    let (clocks, total) = (Clocks::read(), sets.iter().map(|(_, set)| set.len()).sum::<usize>());
    writeln!(out, "{kind} Sets ({})/({total}):", sets.len())?;
    for (tick, set) in sets {
        let (count, date) = (set.len(), Escaped(JavaDate(clocks.wall(tick))));
        section(format_args!("{count} expire at {date}:"), set.into_iter().map(&line), out);
    }
    Ok(())
}

pub fn wchs(facts: &Facts, _: &Word, out: &mut Text) -> Result {
    let summary = facts.watch_summary();
    writeln!(out, "{} connections watching {} paths", summary.connections, summary.paths)?;
    writeln!(out, "Total watches:{}", summary.watches)
}

pub fn wchc(facts: &Facts, _: &Word, out: &mut Text) -> Result {
    for (session, paths) in facts.watches().by_session() {
        section(session, paths.into_iter().map(Escaped), out);
    }
    writeln!(out)
}

pub fn wchp(facts: &Facts, _: &Word, out: &mut Text) -> Result {
    for (path, sessions) in facts.watches().by_path() {
        section(Escaped(path), sessions.iter().copied(), out);
    }
    writeln!(out)
}

/// A heading with indented items.
fn section(heading: impl Piece, items: impl Iterator<Item: Piece>, out: &mut Text) {
    out.put((heading, "\n"));
    items.for_each(|item| out.put(("\t", item, "\n")));
}
