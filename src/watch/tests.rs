use super::*;
use EventType::*;

const ANN: ConnectionId = ConnectionId(1);
const BOB: ConnectionId = ConnectionId(2);

fn manager(watches: &[(ConnectionId, &str, WatchKinds)]) -> WatchManager {
    let mut manager = WatchManager::default();
    watches.iter().for_each(|&(connection, path, kind)| manager.add(connection, path, kind).unwrap());
    manager
}

fn fire(manager: &mut WatchManager, event: EventType, path: &str) -> Vec<ConnectionId> {
    let mut fired = Vec::new();
    manager.trigger(event, path, &mut fired);
    fired
}

#[test]
fn a_change_is_told_once_and_uses_up_every_matching_one_shot_watch() {
    let mut watches = manager(&[
        (ANN, "/a/b", WatchKinds::DATA),
        (ANN, "/a/b", WatchKinds::CHILD),
        (ANN, "/", WatchKinds::RECURSIVE),
    ]);
    assert_eq!(fire(&mut watches, NodeDeleted, "/a/b"), [ANN]);
    assert_eq!(watches.watch_count(), 1);
}

#[test]
fn a_recursive_watch_covers_its_subtree_but_not_child_lists() {
    let mut watches = manager(&[(ANN, "/a", WatchKinds::RECURSIVE), (BOB, "/a", WatchKinds::PERSISTENT)]);
    assert_eq!(fire(&mut watches, NodeCreated, "/a/b/c"), [ANN]);
    assert_eq!(fire(&mut watches, NodeDataChanged, "/a"), [ANN, BOB]);
    assert_eq!(fire(&mut watches, NodeChildrenChanged, "/a"), [BOB]);
    assert_eq!(fire(&mut watches, NodeCreated, "/ab"), []);
}

#[test]
fn removing_one_kind_leaves_the_others() {
    let mut watches = manager(&[(ANN, "/a", WatchKinds::DATA), (ANN, "/a", WatchKinds::RECURSIVE)]);
    watches.remove(ANN, "/a", WatchKinds::RECURSIVE);
    assert_eq!(fire(&mut watches, NodeCreated, "/a/b"), []);
    assert_eq!(fire(&mut watches, NodeDataChanged, "/a"), [ANN]);
    assert!(watches.paths.is_empty() && watches.ledger.recursive_lengths.is_empty());
}

#[test]
fn a_connection_at_its_limit_keeps_its_watches_and_gets_no_more() {
    let mut watches = manager(&[(ANN, "/a", WatchKinds::DATA)]);
    watches.ledger.connections.get_mut(&ANN).unwrap().bytes = MAX_CONNECTION_BYTES;
    assert_eq!(watches.add(ANN, "/b", WatchKinds::DATA), Err(TooManyWatches::OfConnection));
    assert_eq!(watches.add(BOB, "/b", WatchKinds::DATA), Ok(()));
    assert_eq!(fire(&mut watches, NodeDeleted, "/a"), [ANN]);
    assert_eq!(watches.add(ANN, "/b", WatchKinds::DATA), Ok(()));
}

#[test]
fn at_the_limit_for_all_only_those_who_hold_much_are_refused() {
    let long = format!("/{}", "x".repeat(ALLOWANCE_BYTES));
    let mut watches = manager(&[(ANN, &long, WatchKinds::DATA)]);
    watches.ledger.bytes += MAX_TOTAL_BYTES;
    assert_eq!(watches.add(ANN, "/a", WatchKinds::DATA), Err(TooManyWatches::InAll));
    assert_eq!(watches.add(BOB, "/a", WatchKinds::DATA), Ok(()));

    assert_eq!(watches.detach(ANN).count(), 1);
    assert_eq!(fire(&mut watches, NodeDeleted, "/a"), [BOB]);
    assert_eq!(watches.ledger.bytes, MAX_TOTAL_BYTES);
}
