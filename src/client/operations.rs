//! A method for each operation. Each waits for its reply, and gives a refusal as [`Error::Server`].

use super::{Client, Error, Part, Request, Response, Result};
use crate::auth::sasl::Credentials;
use crate::protocol::request::{
    AddWatchMode, Auth, Create, CreateMode, Op, Read, SetWatches, WatcherType, Write,
};
use crate::protocol::{AclList, ErrorCode, Stat};

/// Takes apart the one kind of response that a type of request is decoded to.
macro_rules! unpack {
    ($response:expr, $kind:pat => $value:expr) => {
        match $response {
            $kind => $value,
            other => unreachable!("{other:?} answers another type of request"),
        }
    };
}

macro_rules! call {
    ($client:ident, $request:expr, $kind:pat => $value:expr) => {
        Ok(unpack!($client.call($request)?, $kind => $value))
    };
}

/// For those who pipeline. Each panics on the response to another type of request.
impl Response {
    pub fn into_stat(self) -> Stat {
        unpack!(self, Self::Stat(stat) => stat)
    }

    pub fn into_data(self) -> (Option<Vec<u8>>, Stat) {
        unpack!(self, Self::Data(data, stat) => (data, stat))
    }

    /// Of getChildren2, sorted.
    pub fn into_children(self) -> (Vec<String>, Stat) {
        unpack!(self, Self::Children(names, Some(stat)) => (sorted(names), stat))
    }

    pub fn into_acl(self) -> (AclList<'static>, Stat) {
        unpack!(self, Self::Acl(acl, stat) => (acl, stat))
    }
}

impl Client {
    /// Creates a node that is open to all, and returns its path.
    pub fn create(&mut self, path: &str, data: &[u8], mode: CreateMode) -> Result<String> {
        Ok(self.create_with(Create::new(path, data, mode))?.0)
    }

    /// Any create: with an ACL, a TTL or null data.
    pub fn create_with(&mut self, create: Create) -> Result<(String, Option<Stat>)> {
        call!(self, create, Response::Created(path, stat) => (path, stat))
    }

    pub fn delete(&mut self, path: &str, version: i32) -> Result<()> {
        self.call(Op::delete(path, version)).map(drop)
    }

    pub fn set_data(&mut self, path: &str, data: &[u8], version: i32) -> Result<Stat> {
        call!(self, Op::set_data(path, data, version), Response::Stat(stat) => stat)
    }

    pub fn set_acl(&mut self, path: &str, acl: &AclList, version: i32) -> Result<Stat> {
        call!(self, Op::set_acl(path, acl.borrowed(), version), Response::Stat(stat) => stat)
    }

    /// A multi that fails is `Ok`, with the cause among its parts.
    pub fn multi(&mut self, ops: Vec<Op>) -> Result<Vec<Part>> {
        call!(self, Write::Multi(ops), Response::Multi(parts) => parts)
    }

    pub fn multi_read(&mut self, reads: Vec<Read>) -> Result<Vec<Part>> {
        call!(self, Read::Multi(reads), Response::Multi(parts) => parts)
    }

    pub fn exists(&mut self, path: &str, watch: bool) -> Result<Option<Stat>> {
        let mut stat = || call!(self, Read::exists(path, watch), Response::Stat(stat) => Some(stat));
        match stat() {
            Err(Error::Server(ErrorCode::NoNode)) => Ok(None),
            other => other,
        }
    }

    pub fn get_data(&mut self, path: &str, watch: bool) -> Result<(Option<Vec<u8>>, Stat)> {
        self.call(Read::get_data(path, watch)).map(Response::into_data)
    }

    /// Sorted.
    pub fn get_children(&mut self, path: &str, watch: bool) -> Result<Vec<String>> {
        call!(self, Read::get_children(path, watch), Response::Children(names, _) => sorted(names))
    }

    /// Sorted.
    pub fn get_children2(&mut self, path: &str, watch: bool) -> Result<(Vec<String>, Stat)> {
        self.call(Read::get_children2(path, watch)).map(Response::into_children)
    }

    pub fn get_acl(&mut self, path: &str) -> Result<(AclList<'static>, Stat)> {
        self.call(Read::get_acl(path)).map(Response::into_acl)
    }

    pub fn get_all_children_number(&mut self, path: &str) -> Result<i32> {
        call!(self, Read::GetAllChildrenNumber { path: path.into() }, Response::Count(count) => count)
    }

    /// Sorted.
    pub fn get_ephemerals(&mut self, prefix: &str) -> Result<Vec<String>> {
        call!(self, Read::GetEphemerals { prefix: prefix.into() }, Response::Paths(paths) => sorted(paths))
    }

    /// Scheme and user of each identity, sorted.
    pub fn who_am_i(&mut self) -> Result<Vec<(String, String)>> {
        call!(self, Read::WhoAmI, Response::Identities(identities) => sorted(identities))
    }

    pub fn ping(&mut self) -> Result<()> {
        self.call(Read::Ping).map(drop)
    }

    pub fn add_watch(&mut self, path: &str, mode: AddWatchMode) -> Result<()> {
        self.call(Read::add_watch(path, mode)).map(drop)
    }

    pub fn check_watches(&mut self, path: &str, watcher: WatcherType) -> Result<()> {
        self.call(Read::CheckWatches { path: path.into(), watcher, remove: false }).map(drop)
    }

    pub fn remove_watches(&mut self, path: &str, watcher: WatcherType) -> Result<()> {
        self.call(Read::remove_watches(path, watcher)).map(drop)
    }

    pub fn set_watches(&mut self, watches: SetWatches) -> Result<()> {
        self.call(Read::SetWatches(Box::new(watches))).map(drop)
    }

    pub fn add_auth(&mut self, scheme: &str, credentials: &[u8]) -> Result<()> {
        self.call(Request::Auth(Auth { scheme: scheme.into(), credentials: Some(credentials) })).map(drop)
    }

    /// One step of a SASL exchange. A server without SASL answers `None`.
    pub fn sasl(&mut self, token: &[u8]) -> Result<Option<Vec<u8>>> {
        call!(self, Request::Sasl(token), Response::Bytes(token) => token)
    }

    /// A whole DIGEST-MD5 exchange.
    pub fn log_in(&mut self, credentials: &Credentials) -> Result<()> {
        let challenge =
            self.sasl(b"")?.ok_or_else(|| Error::Sasl("the server has it turned off".to_owned()))?;
        let (response, proof) = credentials.respond(&challenge)?;
        Ok(proof.verify(&self.sasl(&response)?.unwrap_or_default())?)
    }

    /// Ends the session.
    pub fn close(&mut self) -> Result<()> {
        self.call(Write::CloseSession).map(drop)
    }
}

fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort_unstable();
    items
}
