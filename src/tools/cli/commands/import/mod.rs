//! `import`: makes the nodes of an export, under any path.
//!
//! A parent whose ACL may forbid its children, or a node whose ACL is replaced, first gets one more entry, for
//! this session alone, and its exact ACL at the end. So no node is ever open to more clients than it is meant to be.

mod input;
mod overwrite;
mod sequence;

use std::io::{self, IsTerminal};

use serde_json::json;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::Call;
use super::export::{BATCH_BYTES, read_nodes};
use super::subtree::Missed;
use crate::node_json::Node;
use crate::protocol::request::{ANY_VERSION, Create, CreateMode, Op};
use crate::protocol::{Acl, AclList, ErrorCode, NodeKind, path, perms};
use crate::tools::cli::failure::{Failure, Result};
use crate::tools::cli::session::{Answer, Session};
use crate::tools::cli::walk::WINDOW;
use crate::tools::output::remark;
use crate::tools::progress_bar;
use input::{Entry, Input};
use overwrite::Change;
use sequence::Sequences;

/// The server replaces `auth` with the identities of the session.
const SCAFFOLD: Acl = Acl::new(perms::CREATE | perms::DELETE | perms::WRITE | perms::ADMIN, "auth", "");

pub fn import(call: &mut Call) -> Result {
    let (target, session) = (call.path()?, call.session.clone());
    if io::stdin().is_terminal() || call.operand(1).is_some() {
        return Err("import reads standard input, as in: zkCli.sh import /app < app.jsonl".into());
    }
    let mut input = Input::read(&mut io::stdin().lock())?;
    if input.survey.is_cut_short && !call.has("partial") {
        return Err("Nothing was imported: no line is marked \"end\", so the export is incomplete; \
                    --partial takes it as it is"
            .into());
    }
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        session.interrupt_on(signal).map_err(|error| error.to_string())?;
    }
    let bar = progress_bar("Importing", input.survey.nodes);
    let mut import = Import {
        session: &session,
        overwrite: call.has("overwrite"),
        tally: Tally::default(),
        missed: Missed::new(&bar),
        last_missed: None,
        final_acls: Vec::new(),
    };
    let outcome = import.place_all(&mut input, &target, |count| bar.inc(count));
    let finished = import.set_final_acls();
    bar.finish_and_clear();
    if finished.is_err() {
        import.final_acls.iter().for_each(|(path, _)| report_scaffold(path));
    }
    let Tally { created, overwritten, unchanged, kept, skipped } = import.tally;
    call.print(
        format!("{created} created, {overwritten} overwritten, {unchanged} unchanged, {kept} kept, {skipped} skipped"),
        || json!({"created": created, "overwritten": overwritten, "unchanged": unchanged, "kept": kept, "skipped": skipped}),
    )?;
    outcome.and(finished)?;
    import.missed.conclude(if kept > 0 {
        "imported; --overwrite replaces those that exist"
    } else {
        "imported"
    })
}

#[derive(Default)]
struct Tally {
    created: u64,
    overwritten: u64,
    /// They were there already, just as in the input.
    unchanged: u64,
    /// They were there already, and differ.
    kept: u64,
    /// Ephemerals, which belong to their sessions, and the server's own nodes.
    skipped: u64,
}

struct Import<'a> {
    session: &'a Session,
    overwrite: bool,
    tally: Tally,
    missed: Missed<'a>,
    /// What lies below it fails as a matter of course, and is only counted.
    last_missed: Option<String>,
    /// Those of the nodes that have the [`SCAFFOLD`].
    final_acls: Vec<(String, AclList<'static>)>,
}

impl Import<'_> {
    fn place_all(&mut self, input: &mut Input, target: &str, progress: impl Fn(u64)) -> Result {
        if let Some((parent, _)) = path::split(target).filter(|_| target != path::ROOT)
            && matches!(self.session.exists(parent), Ok(false))
        {
            return Err(Failure::Refused(ErrorCode::NoNode, parent.to_owned()));
        }
        let meets_own_nodes = self.session.server_path(target) == path::ROOT;
        let (mut batch, mut bytes) = (Vec::new(), 0);
        let mut sequences = Sequences::default();
        while let Some(entry) = input.next(target)? {
            let Node { path, data, kind, .. } = &entry.node;
            progress(1);
            if matches!(kind, NodeKind::Ephemeral(_))
                || (meets_own_nodes && path::is_within(path, path::ZOOKEEPER))
            {
                self.tally.skipped += 1;
                continue;
            }
            if path != target {
                sequences.note(path);
            }
            bytes += path.len() + data.as_deref().map_or(0, <[u8]>::len);
            batch.push(entry);
            if batch.len() == WINDOW || bytes >= BATCH_BYTES {
                self.place(&std::mem::take(&mut batch))?;
                bytes = 0;
            }
        }
        self.place(&batch)?;
        sequences.raise_counters(self.session, &mut self.missed)
    }

    fn place(&mut self, batch: &[Entry]) -> Result {
        let guards = || batch.iter().filter(|entry| entry.guards_children);
        if guards().next().is_some() {
            self.take_an_identity()?;
        }
        let answers = self.session.pipeline(batch.iter().map(create).map(Op::Create));
        if let Err(Failure::ConnectionLoss { .. }) = answers {
            guards().for_each(|entry| report_scaffold(&entry.node.path));
        }
        let mut refused = Vec::new();
        for (entry, answer) in batch.iter().zip(answers?) {
            match answer {
                Ok(_) if entry.guards_children => self.set_acl_later(&entry.node),
                Ok(_) => {}
                Err(code) => refused.push((entry, code)),
            }
        }
        self.tally.created += (batch.len() - refused.len()) as u64;
        self.reconcile(&refused)
    }

    /// Deals with the nodes that could not be created. Whatever the error, that may be because they exist.
    fn reconcile(&mut self, refused: &[(&Entry, ErrorCode)]) -> Result {
        let paths: Vec<_> = refused.iter().map(|(entry, _)| entry.node.path.to_string()).collect();
        let mut changes = Vec::new();
        for (&(Entry { node, .. }, refusal), found) in refused.iter().zip(read_nodes(self.session, &paths)?) {
            match found {
                Err(ErrorCode::NoNode) => self.miss(refusal, &node.path),
                Err(code) => self.miss(code, &node.path),
                Ok(found) if (&found.data, &found.acl) == (&node.data, &node.acl) => {
                    self.tally.unchanged += 1
                }
                Ok(found) if self.overwrite => changes.push(Change {
                    node,
                    old_acl: (found.acl != node.acl).then(|| found.acl.into_owned()),
                    data: found.data != node.data,
                }),
                Ok(_) => {
                    self.tally.kept += 1;
                    self.missed.add(ErrorCode::NodeExists, &node.path);
                }
            }
        }
        self.replace(&changes)
    }

    fn miss(&mut self, code: ErrorCode, path: &str) {
        if code == ErrorCode::NoNode
            && self.last_missed.as_ref().is_some_and(|above| path::is_within(path, above))
        {
            self.missed.count += 1;
        } else {
            self.missed.add(code, path);
            self.last_missed = Some(path.to_owned());
        }
    }

    /// The [`SCAFFOLD`] needs one. A session that has none gets one whose password dies with the process.
    fn take_an_identity(&self) -> Result {
        if self.session.is_authenticated() {
            return Ok(());
        }
        let random = || getrandom::u64().map_err(|error| error.to_string());
        self.session.add_auth("digest", format!("zkd-import:{:x}{:x}", random()?, random()?).as_bytes())
    }

    fn set_acl_later(&mut self, node: &Node) {
        self.final_acls.push((node.path.to_string(), node.acl.clone().into_owned()));
    }

    fn set_final_acls(&mut self) -> Result {
        while !self.final_acls.is_empty() {
            let start = self.final_acls.len().saturating_sub(WINDOW);
            let batch = &self.final_acls[start..];
            let ops = batch.iter().map(|(path, acl)| Op::set_acl(path, acl.borrowed(), ANY_VERSION));
            let (answers, is_repeat) = match self.tidy(ops.clone()) {
                Err(Failure::ConnectionLoss { .. }) => (self.tidy(ops)?, true),
                other => (other?, false),
            };
            for ((path, _), answer) in self.final_acls.drain(start..).zip(answers) {
                match answer {
                    Ok(_) => {}
                    // The scaffold would allow it, so the lost attempt has removed that, or it was never set.
                    Err(ErrorCode::NoAuth) if is_repeat => {}
                    Err(code) => self.missed.add(code, &path),
                }
            }
        }
        Ok(())
    }

    /// Sends requests that an interrupt has to wait for.
    fn tidy<'r>(&self, requests: impl Iterator<Item = Op<'r>> + Clone) -> Result<Vec<Answer>> {
        loop {
            match self.session.pipeline(requests.clone()) {
                Err(Failure::Interrupted) => {}
                other => return other,
            }
        }
    }
}

fn report_scaffold(path: &str) {
    remark(format_args!("The ACL may be a temporary one, with an entry for this import: {path}"));
}

fn create(Entry { node, guards_children }: &Entry) -> Create<'_> {
    let path = &*node.path;
    let create = match node.kind {
        NodeKind::Container => Create::new(path, b"", CreateMode::Container),
        NodeKind::Ttl { ms } => Create::new(path, b"", CreateMode::Ttl).with_ttl(ms),
        _ => Create::new(path, b"", CreateMode::Persistent),
    };
    let acl = if *guards_children { scaffolded(node) } else { node.acl.borrowed() };
    Create { data: node.data.as_deref(), acl, ..create }
}

fn scaffolded(node: &Node) -> AclList<'static> {
    node.acl.iter().chain([SCAFFOLD]).collect()
}
