//! The addresses that send the most requests, and the busiest sessions of each.

use std::cmp::Reverse;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use ahash::HashMap;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::pace::paced;
use crate::admin::facts::{Connection, Facts};
use crate::protocol::ConnectionId;

const MAX_ADDRESSES: usize = 8;
const MAX_SESSIONS: usize = 5;
/// Connections looked up under one hold of a lock.
const LOOKUPS_AT_ONCE: usize = 256;
/// A sample that has been due for this long is from a page since closed, and says nothing about now.
const ABANDONED_AFTER: Duration = Duration::from_secs(10);

/// One sample serves all pages.
#[derive(Default)]
pub struct Clients(Mutex<Option<(Sample, Instant)>>);

struct Sample {
    taken: Instant,
    packets: HashMap<ConnectionId, u64>,
    answer: Value,
}

/// In the order by which clients are ranked.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Load {
    /// Since the sample before, if there is one.
    requests: u64,
    watches: usize,
    ephemerals: usize,
}

impl Clients {
    pub fn busiest(&self, facts: &Facts) -> Value {
        let (mut latest, now) = (self.0.lock(), Instant::now());
        let (sample, due) = match latest.take() {
            Some((sample, due)) if now < due => (sample, due),
            Some((sample, due)) if now < due + ABANDONED_AFTER => paced(|| Sample::take(facts, Some(sample))),
            _ => paced(|| Sample::take(facts, None)),
        };
        latest.insert((sample, due)).0.answer.clone()
    }
}

impl Sample {
    fn take(facts: &Facts, previous: Option<Self>) -> Self {
        let (connections, taken) = (Vec::from_iter(facts.connections()), Instant::now());
        let loads = loads(facts, &connections, previous.as_ref());
        let seconds = previous.map(|previous| (taken - previous.taken).as_secs_f64());

        let mut by_address = HashMap::<IpAddr, Vec<_>>::default();
        for (connection, &load) in connections.iter().zip(&loads) {
            by_address.entry(connection.peer.ip().to_canonical()).or_default().push((connection, load));
        }
        let mut ranked: Vec<_> = by_address.into_iter().collect();
        ranked.sort_by_cached_key(|(ip, members)| (Reverse(Load::sum(members.iter().map(|it| it.1))), *ip));
        let busiest = ranked.iter_mut().take(MAX_ADDRESSES).map(|(ip, members)| {
            let load = Load::sum(members.iter().map(|it| it.1));
            members.retain(|(connection, _)| connection.has_session());
            members.sort_by_key(|&(_, load)| Reverse(load));
            let sessions = members.iter().take(MAX_SESSIONS).map(|(connection, load)| {
                let (id, port) = (connection.session.to_string(), connection.peer.port());
                load.add_to(json!({"id": id, "port": port, "lastOp": connection.last_operation}), seconds)
            });
            let sessions: Value = sessions.collect();
            load.add_to(json!({"address": ip, "sessions": members.len(), "busiest": sessions}), seconds)
        });
        let busiest: Value = busiest.collect();
        let answer = json!({"addresses": ranked.len(), "busiest": busiest});
        let packets = connections.iter().map(|it| (it.id, it.packets_received)).collect();
        Self { taken, packets, answer: Load::sum(loads.into_iter()).add_to(answer, seconds) }
    }
}

fn loads(facts: &Facts, connections: &[Connection], previous: Option<&Sample>) -> Vec<Load> {
    let mut loads = Vec::with_capacity(connections.len());
    for some in connections.chunks(LOOKUPS_AT_ONCE) {
        let (tree, watches) = (facts.db().tree.read(), facts.db().watches.lock());
        loads.extend(some.iter().map(|connection| {
            let before = previous.and_then(|sample| sample.packets.get(&connection.id)).unwrap_or(&0);
            // A count that has fallen was reset.
            let requests = connection.packets_received.checked_sub(*before);
            Load {
                requests: requests.unwrap_or(connection.packets_received),
                watches: watches.count_of(connection.id),
                ephemerals: tree.ephemeral_count_of(connection.session),
            }
        }));
    }
    loads
}

impl Load {
    fn sum(loads: impl Iterator<Item = Self>) -> Self {
        loads.fold(Self::default(), |sum, load| Self {
            requests: sum.requests + load.requests,
            watches: sum.watches + load.watches,
            ephemerals: sum.ephemerals + load.ephemerals,
        })
    }

    fn add_to(self, mut object: Value, seconds: Option<f64>) -> Value {
        object["perSecond"] = seconds.map(|seconds| self.requests as f64 / seconds).into();
        object["watches"] = self.watches.into();
        object["ephemerals"] = self.ephemerals.into();
        object
    }
}
