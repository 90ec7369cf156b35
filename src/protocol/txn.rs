//! Txns: the results of writes, as the payload of a log record holds them.
//!
//! A txn carries everything that applying it needs: the path with its sequence number, the new
//! version, the expanded ACL, the time.

use std::borrow::Cow;

use super::{AclList, DecodeError, NodeKind, OpCode, Put, Reader, SessionId, Zxid};

pub const DIGEST_VERSION: i32 = 2;
const DIGEST_BYTES: usize = 12;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Txn<'a> {
    pub header: TxnHeader,
    pub body: TxnBody<'a>,
    /// The tree's digest once this txn is applied.
    pub digest: Option<u64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct TxnHeader {
    pub session: SessionId,
    pub cxid: i32,
    pub zxid: Zxid,
    /// Milliseconds since 1970.
    pub time: i64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum TxnBody<'a> {
    Single(TxnOp<'a>),
    /// If any part is an error, none is applied.
    Multi(Vec<TxnOp<'a>>),
    CreateSession {
        timeout_ms: i32,
    },
    /// The list may be partial or, before 3.6, absent: whatever else the session owns goes too.
    CloseSession {
        ephemerals: Option<Vec<Cow<'a, str>>>,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum TxnOp<'a> {
    Create(CreateTxn<'a>),
    Delete {
        path: &'a str,
    },
    /// The server's removal of a container or TTL node.
    DeleteContainer {
        path: &'a str,
    },
    SetData(SetDataTxn<'a>),
    /// An ensemble's change to `/zookeeper/config`.
    Reconfig(SetDataTxn<'a>),
    SetAcl {
        path: &'a str,
        acl: AclList<'a>,
        version: i32,
    },
    Check {
        path: &'a str,
        version: i32,
    },
    Error {
        code: i32,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CreateTxn<'a> {
    pub path: Cow<'a, str>,
    pub data: Option<&'a [u8]>,
    pub acl: AclList<'a>,
    /// An ephemeral's owner is the txn's session.
    pub kind: NodeKind,
    /// The parent's stored cversion afterwards; -1 (before 3.4) means one more than it was.
    pub parent_cversion: i32,
    /// Whether a persistent or ephemeral node is logged as `create2`, which applies just the same.
    pub create2: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SetDataTxn<'a> {
    pub path: &'a str,
    pub data: Option<&'a [u8]>,
    pub version: i32,
}

impl TxnHeader {
    #[inline]
    pub fn decode(r: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Ok(Self { session: SessionId(r.i64()?), cxid: r.i32()?, zxid: Zxid(r.i64()?), time: r.i64()? })
    }
}

impl<'a> Txn<'a> {
    /// The path of a txn on one node, without decoding the rest. For any other txn it is arbitrary.
    #[inline]
    pub fn likely_path(payload: &[u8]) -> Option<&[u8]> {
        let r = &mut Reader::new(payload);
        TxnHeader::decode(r).and_then(|_| r.i32()).and_then(|_| r.buffer()).ok()?
    }

    #[inline]
    pub fn decode(payload: &'a [u8]) -> Result<Self, DecodeError> {
        let r = &mut Reader::new(payload);
        let header = TxnHeader::decode(r)?;
        let part = |r: &mut Reader<'a>| {
            let op = OpCode::from_code(r.i32()?)?;
            TxnOp::decode(op, header.session, &mut Reader::new(r.buffer()?.unwrap_or_default()))
        };
        let body = match OpCode::from_code(r.i32()?)? {
            OpCode::Multi => TxnBody::Multi(r.list(part)?),
            OpCode::CreateSession => TxnBody::CreateSession { timeout_ms: r.i32()? },
            OpCode::CloseSession => {
                // No list of two paths is as short as a digest, which begins with a 2 as well.
                let listed = !r.rest().is_empty() && digest(r.rest()).is_none();
                let ephemerals = listed.then(|| r.list(|r| r.str().map(Cow::from))).transpose()?;
                TxnBody::CloseSession { ephemerals }
            }
            op => TxnBody::Single(TxnOp::decode(op, header.session, r)?),
        };
        Ok(Self { header, body, digest: digest(r.rest()) })
    }

    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.put_i64(self.header.session.0);
        out.put_i32(self.header.cxid);
        out.put_i64(self.header.zxid.0);
        out.put_i64(self.header.time);
        out.put_i32(self.body.op().code());
        match &self.body {
            TxnBody::Single(op) => op.encode(out),
            TxnBody::Multi(parts) => {
                out.put_length(parts.len());
                for part in parts {
                    // ZooKeeper 3.8.0 silently drops a create2 here, and every part after it.
                    let op = if part.op() == OpCode::Create2 { OpCode::Create } else { part.op() };
                    out.put_i32(op.code());
                    out.put_frame(|out| part.encode(out));
                }
            }
            TxnBody::CreateSession { timeout_ms } => out.put_i32(*timeout_ms),
            TxnBody::CloseSession { ephemerals: None } => {}
            TxnBody::CloseSession { ephemerals: Some(paths) } => {
                out.put_length(paths.len());
                paths.iter().for_each(|path| out.put_str(path));
            }
        }
        if let Some(digest) = self.digest {
            out.put_i32(DIGEST_VERSION);
            out.put_i64(digest.cast_signed());
        }
    }
}

fn digest(trailer: &[u8]) -> Option<u64> {
    let mut reader = Reader::new(trailer);
    let known = trailer.len() == DIGEST_BYTES && reader.i32() == Ok(DIGEST_VERSION);
    reader.i64().ok().filter(|_| known).map(i64::cast_unsigned)
}

impl<'a> TxnBody<'a> {
    pub fn op(&self) -> OpCode {
        match self {
            Self::Single(op) => op.op(),
            Self::Multi(_) => OpCode::Multi,
            Self::CreateSession { .. } => OpCode::CreateSession,
            Self::CloseSession { .. } => OpCode::CloseSession,
        }
    }

    /// The operations that take effect, which for a failed write is none.
    pub fn effective_ops(&self) -> &[TxnOp<'a>] {
        let ops = match self {
            Self::Single(op) => std::slice::from_ref(op),
            Self::Multi(parts) => parts,
            Self::CreateSession { .. } | Self::CloseSession { .. } => &[],
        };
        if ops.iter().any(|op| matches!(op, TxnOp::Error { .. })) { &[] } else { ops }
    }
}

impl<'a> TxnOp<'a> {
    pub fn op(&self) -> OpCode {
        match self {
            Self::Create(CreateTxn { kind: NodeKind::Container, .. }) => OpCode::CreateContainer,
            Self::Create(CreateTxn { kind: NodeKind::Ttl { .. }, .. }) => OpCode::CreateTtl,
            Self::Create(CreateTxn { create2: true, .. }) => OpCode::Create2,
            Self::Create(_) => OpCode::Create,
            Self::Delete { .. } => OpCode::Delete,
            Self::DeleteContainer { .. } => OpCode::DeleteContainer,
            Self::SetData(_) => OpCode::SetData,
            Self::Reconfig(_) => OpCode::Reconfig,
            Self::SetAcl { .. } => OpCode::SetAcl,
            Self::Check { .. } => OpCode::Check,
            Self::Error { .. } => OpCode::Error,
        }
    }

    pub fn path(&self) -> Option<&str> {
        match self {
            Self::Create(create) => Some(&create.path),
            Self::SetData(SetDataTxn { path, .. })
            | Self::Reconfig(SetDataTxn { path, .. })
            | Self::Delete { path }
            | Self::DeleteContainer { path }
            | Self::SetAcl { path, .. }
            | Self::Check { path, .. } => Some(path),
            Self::Error { .. } => None,
        }
    }

    #[inline]
    fn decode(op: OpCode, session: SessionId, r: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let set_data =
            |r: &mut Reader<'a>| Ok(SetDataTxn { path: r.str()?, data: r.buffer()?, version: r.i32()? });
        Ok(match op {
            OpCode::Delete => Self::Delete { path: r.str()? },
            OpCode::DeleteContainer => Self::DeleteContainer { path: r.str()? },
            OpCode::SetData => Self::SetData(set_data(r)?),
            OpCode::Reconfig => Self::Reconfig(set_data(r)?),
            OpCode::SetAcl => Self::SetAcl { path: r.str()?, acl: AclList::decode(r)?, version: r.i32()? },
            OpCode::Check => Self::Check { path: r.str()?, version: r.i32()? },
            OpCode::Error => Self::Error { code: r.i32()? },
            _ if op.is_create() => Self::Create(CreateTxn::decode(op, session, r)?),
            _ => return Err(DecodeError::Invalid { what: "txn type", value: op.code() }),
        })
    }

    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        if let Some(path) = self.path() {
            out.put_str(path);
        }
        match self {
            Self::Create(create) => create.encode_after_path(out),
            Self::Delete { .. } | Self::DeleteContainer { .. } => {}
            Self::SetData(set) | Self::Reconfig(set) => {
                out.put_buffer(set.data);
                out.put_i32(set.version);
            }
            Self::SetAcl { acl, version, .. } => {
                out.extend_from_slice(acl.as_bytes());
                out.put_i32(*version);
            }
            Self::Check { version: value, .. } | Self::Error { code: value } => out.put_i32(*value),
        }
    }
}

impl<'a> CreateTxn<'a> {
    #[inline]
    fn decode(op: OpCode, session: SessionId, r: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let (path, data, acl) = (r.str()?.into(), r.buffer()?, AclList::decode(r)?);
        let ephemeral = matches!(op, OpCode::Create | OpCode::Create2) && r.bool()?;
        let parent_cversion = if r.rest().is_empty() { -1 } else { r.i32()? };
        let kind = match op {
            OpCode::CreateContainer => NodeKind::Container,
            OpCode::CreateTtl => NodeKind::Ttl { ms: r.i64()? },
            _ if ephemeral => NodeKind::Ephemeral(session),
            _ => NodeKind::Persistent,
        };
        Ok(Self { path, data, acl, kind, parent_cversion, create2: op == OpCode::Create2 })
    }

    #[inline]
    fn encode_after_path(&self, out: &mut Vec<u8>) {
        out.put_buffer(self.data);
        out.extend_from_slice(self.acl.as_bytes());
        if matches!(self.kind, NodeKind::Persistent | NodeKind::Ephemeral(_)) {
            out.put_bool(self.kind != NodeKind::Persistent);
        }
        out.put_i32(self.parent_cversion);
        if let NodeKind::Ttl { ms } = self.kind {
            out.put_i64(ms);
        }
    }
}
