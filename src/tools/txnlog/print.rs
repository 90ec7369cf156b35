//! A txn in the words of ZooKeeper's toolkit, stray quotes and line breaks included, or as JSON.

use std::fmt::{self, Display};
use std::io::{self, Write};

use serde_json::{Value, json};

use crate::java_date::ShortJavaDate;
use crate::protocol::txn::{CreateTxn, Txn, TxnBody, TxnHeader, TxnOp};
use crate::protocol::{Acl, NodeKind, OpCode, Reader};
use crate::storage::RawRecord;
use crate::tools::offline::{add_op_json, header_json, txn_name};
use crate::tools::output::Outcome;

/// `payload` is what `txn` was decoded from.
pub fn write_line(out: &mut impl Write, txn: &Txn, payload: &[u8]) -> Outcome {
    let TxnHeader { session, cxid, zxid, time } = txn.header;
    let (date, cxid, name) = (ShortJavaDate(time), i64::from(cxid), txn_name(txn.body.op()));
    write!(out, "{date} session {session} cxid {cxid:#x} zxid {zxid} {name} ")?;
    match &txn.body {
        TxnBody::Single(op) => write_op(out, op)?,
        TxnBody::Multi(_) => return write_parts(out, payload),
        TxnBody::CreateSession { timeout_ms } => write!(out, "{timeout_ms}")?,
        TxnBody::CloseSession { ephemerals: None } => {}
        TxnBody::CloseSession { ephemerals: Some(paths) } => {
            write!(out, "v{{{}}}", joined(paths.iter().map(|path| Jute(Some(path)).to_string()), ","))?;
        }
    }
    Ok(writeln!(out)?)
}

fn write_op(out: &mut impl Write, op: &TxnOp) -> io::Result<()> {
    match op {
        TxnOp::Create(create) => write_create(out, create),
        TxnOp::SetData(set) | TxnOp::Reconfig(set) => {
            write!(
                out,
                "{},{},{}",
                set.path,
                String::from_utf8_lossy(set.data.unwrap_or_default()),
                set.version
            )
        }
        TxnOp::Delete { path } | TxnOp::DeleteContainer { path } => write!(out, "{}", Jute(Some(path))),
        TxnOp::SetAcl { path, acl, version } => {
            let entries = joined(acl.iter().map(|entry| format!("s{{{}}}", JuteAcl(entry))), ",");
            write!(out, "{},v{{{entries}}},{version}", Jute(Some(path)))
        }
        TxnOp::Check { path, version } => write!(out, "{},{version}", Jute(Some(path))),
        TxnOp::Error { code } => write!(out, "{code}"),
    }
}

fn write_create(out: &mut impl Write, create: &CreateTxn) -> io::Result<()> {
    write!(out, "{},{},[", create.path, String::from_utf8_lossy(create.data.unwrap_or_default()))?;
    for (index, entry) in create.acl.iter().enumerate() {
        writeln!(out, "{}{}", if index == 0 { "" } else { ", " }, JuteAcl(entry))?;
    }
    let cversion = create.parent_cversion;
    match create.kind {
        NodeKind::Container => write!(out, "],{cversion}"),
        NodeKind::Ttl { ms } => write!(out, "],{cversion},{ms}"),
        kind => write!(out, "],{},{cversion}", kind != NodeKind::Persistent),
    }
}

/// ZooKeeper shows the parts of a multi undecoded, and lets a last byte of 10 end the line.
fn write_parts(out: &mut impl Write, payload: &[u8]) -> Outcome {
    let reader = &mut Reader::new(payload);
    TxnHeader::decode(reader)?;
    reader.i32()?;
    let parts = reader.list(|part| {
        let name = txn_name(OpCode::from_code(part.i32()?)?);
        Ok(format!("{name}:{}", String::from_utf8_lossy(part.buffer()?.unwrap_or_default())))
    })?;
    let text = parts.join(";");
    Ok(writeln!(out, "{}", text.strip_suffix('\n').unwrap_or(&text))?)
}

fn joined(items: impl Iterator<Item = String>, separator: &str) -> String {
    items.collect::<Vec<_>>().join(separator)
}

/// A string as ZooKeeper's records show it.
struct Jute<'a>(Option<&'a str>);

impl Display for Jute<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(mut text) = self.0 else { return Ok(()) };
        f.write_str("'")?;
        while let Some(at) = text.find(['\0', '\n', '\r', ',', '}', '%']) {
            write!(f, "{}%{:02X}", &text[..at], text.as_bytes()[at])?;
            text = &text[at + 1..];
        }
        f.write_str(text)
    }
}

struct JuteAcl<'a>(Acl<'a>);

impl Display for JuteAcl<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{},s{{{},{}}}", self.0.perms, Jute(Some(self.0.scheme)), Jute(self.0.id))
    }
}

pub fn to_json(txn: &Txn, record: &RawRecord) -> Value {
    let mut object = header_json(&txn.header);
    object["op"] = txn_name(txn.body.op()).into();
    match &txn.body {
        TxnBody::Single(op) => add_op_json(&mut object, op),
        TxnBody::Multi(parts) => {
            let part = |op| {
                let mut part = json!({});
                add_op_json(&mut part, op);
                part
            };
            object["parts"] = parts.iter().map(part).collect();
        }
        TxnBody::CreateSession { timeout_ms } => object["timeoutMs"] = (*timeout_ms).into(),
        TxnBody::CloseSession { ephemerals } => object["ephemerals"] = json!(ephemerals),
    }
    object["offset"] = record.offset.into();
    object["intact"] = record.is_intact().into();
    object
}
