//! One node, as `getData`, `getACL` and `getAllChildrenNumber` would give it.

use serde_json::{Value, json};

use super::Failure;
use super::viewer::Viewer;
use crate::admin::facts::Facts;
use crate::admin::text::text_of;
use crate::node_json;
use crate::protocol::{ErrorCode, SessionId};

/// All of any node, unless `jute.maxbuffer` was raised.
const MAX_DATA_BYTES: usize = 1 << 20;

pub(super) fn read(facts: &Facts, viewer: &Viewer<'_>, path: &str) -> Result<Value, Failure> {
    let tree = facts.db().tree.read();
    let node = tree.get(path).ok_or(ErrorCode::NoNode)?;
    let (acl, stat) = (node.acl().clone(), node.stat());
    let contents = viewer.may_read(&acl).then(|| {
        let data = node.data().map(|data| data[..data.len().min(MAX_DATA_BYTES)].to_vec());
        (data, node.usage().count - 1)
    });
    drop(tree);

    // With ADMIN but not READ, a client still gets the ACL and the Stat.
    let acl = viewer.auth.shown_acl(&viewer.who, &acl)?;
    let mut answer = json!({
        "stat": node_json::stat(&stat),
        "acl": node_json::acl(&acl),
        "owner": owner(facts, stat.ephemeral_owner),
        "readable": contents.is_some(),
    });
    if let Some((data, descendants)) = contents {
        answer["data"] = node_json::data(data.as_deref());
        answer["descendants"] = descendants.into();
    }
    Ok(answer)
}

/// What `cons` tells any operator about the session.
fn owner(facts: &Facts, id: SessionId) -> Option<Value> {
    let session = facts.db().sessions.get(id)?;
    let connection = facts.connections().find(|it| Some(it.id) == session.connection());
    Some(json!({
        "session": id.to_string(),
        "timeoutMs": session.timeout_ms(),
        "address": connection.map(|connection| text_of(connection.peer)),
    }))
}
