//! `import --overwrite` over a connection that breaks, at each of its requests in turn.

use std::io::{self, Read};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::*;

#[derive(Clone, Copy, Debug)]
struct Break {
    /// How many requests are answered first, the handshake among them.
    after: usize,
    /// Whether the server gets the next request, so that only its answer is lost.
    delivers: bool,
    /// Whether the shell can connect again.
    heals: bool,
}

fn read_frame(from: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    from.read_exact(&mut length)?;
    let mut body = vec![0; u32::from_be_bytes(length) as usize];
    from.read_exact(&mut body)?;
    Ok([&length[..], &body].concat())
}

/// Passes on one request and its answer at a time. It ends without an error only at the break.
fn relay(mut shell: TcpStream, server: SocketAddr, at: Option<Break>, broke: &AtomicBool) -> io::Result<()> {
    let mut server = TcpStream::connect(server)?;
    shell.set_nodelay(true)?;
    for answered in 0.. {
        let (request, at) = (read_frame(&mut shell)?, at.filter(|at| at.after == answered));
        if at.is_none_or(|at| at.delivers) {
            server.write_all(&request)?;
            let answer = read_frame(&mut server)?;
            if at.is_none() {
                shell.write_all(&answer)?;
                continue;
            }
        }
        break;
    }
    broke.store(true, SeqCst);
    Ok(())
}

/// `None` if the import needs too few requests to meet the break.
fn import_with(at: Break, server: &Server, path: &str, export: &str) -> Option<Ran> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, server) = (listener.local_addr().unwrap(), server.address());
    let broke = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&broke);
    std::thread::spawn(move || {
        let mut shells = listener.incoming().flatten();
        if relay(shells.next().unwrap(), server, Some(at), &flag).is_ok() && at.heals {
            _ = relay(shells.next().unwrap(), server, None, &flag);
        }
    });
    let ran =
        Running::start(&[], address, &[]).finish(format!("{AS_BOB}import --overwrite {path}\n{export}"));
    broke.load(SeqCst).then_some(ran)
}

/// A node is given by the data and the ACL of its `create`. Either has "secret" for bob alone.
fn overwrite_with_every_break(old: &str, new: &str) {
    // This is the digest of root:pw.
    let server =
        Server::start(&["DigestAuthenticationProvider.superDigest=root:qScoE+LkbrbWBh/au3OD5Aq2Yx0="]);
    let state = |path: &str| script(&server, &format!("addauth digest root:pw\nget {path}\ngetAcl {path}"));
    let export = as_bob(&server, &format!("create /old {old}\ncreate /new {new}\nexport /new"));
    let whole = ["/old", "/new"].map(|path| state(path).ok().to_owned());
    for (delivers, heals) in [(true, true), (true, false), (false, true), (false, false)] {
        let mut left = Vec::new();
        // The handshake and `addauth` are not the import's.
        for after in 2.. {
            let (at, path) = (Break { after, delivers, heals }, format!("/{delivers}-{heals}-{after}"));
            as_bob(&server, &format!("create {path} {old}")).ok();
            let Some(ran) = import_with(at, &server, &path, export.ok()) else { break };
            assert!(!once(&server, &format!("get {path}")).text().contains("secret"), "{at:?} exposes it");
            let now = state(&path).ok().to_owned();
            assert!(ran.status != 0 || now == whole[1], "{at:?} succeeds with {now}");
            if !whole.contains(&now) {
                assert!(!heals, "{at:?} leaves {now}");
                ran.fails(1, &format!("an entry for this import: {path}"));
            }
            left.push(now);
        }
        assert!(left.contains(&whole[0]) && left.contains(&whole[1]), "the breaks span the import: {left:?}");
    }
}

#[test]
fn no_break_leaves_new_data_under_the_old_more_open_acl() {
    overwrite_with_every_break("public world:anyone:cdrwa", "secret auth::cdrwa");
}

#[test]
fn no_break_leaves_old_data_under_the_new_more_open_acl() {
    overwrite_with_every_break("secret auth::cdrwa", "public world:anyone:cdrwa");
}
