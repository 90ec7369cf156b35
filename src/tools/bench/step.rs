//! A request and its right answer, encoded once with blanks for the number of a node.
//!
//! Sending one is then a copy and a few stores, and checking its reply a comparison.

use crate::client::{Error, Header, Request};
use crate::protocol::OpCode;

/// Numbers are written as this many hex digits.
pub const DIGITS: usize = 8;
/// Begins a blank. No valid path holds these two bytes, and no value of the benchmark's.
const MARK: &str = "\x7f\x1f";
/// What the five hex digits of a blank can add to a node's number.
pub const MAX_OFFSET: u32 = 0xf_ffff;

/// Stands for the number of the node that is `offset` after the chosen one.
pub fn node_blank(offset: u32) -> String {
    format!("{MARK}n{offset:05x}")
}

/// Stands for the number of that node's parent.
pub fn parent_blank(offset: u32) -> String {
    format!("{MARK}p{offset:05x}")
}

/// How nodes are numbered: from 0, with `children` of them to a parent.
#[derive(Debug, Clone, Copy)]
pub struct Shape {
    pub nodes: u32,
    pub children: u32,
}

struct Blank {
    at: usize,
    offset: u32,
    is_parent: bool,
}

impl Blank {
    fn parse(at: usize, text: &[u8]) -> Option<Self> {
        let (kind, offset) = str::from_utf8(text.strip_prefix(MARK.as_bytes())?).ok()?.split_at_checked(1)?;
        Some(Self { at, offset: u32::from_str_radix(offset, 16).ok()?, is_parent: kind == "p" })
    }

    #[inline]
    fn digits(&self, node: u32, shape: Shape) -> [u8; DIGITS] {
        let node = if self.offset == 0 { node } else { (node + self.offset) % shape.nodes };
        hex(if self.is_parent { node / shape.children } else { node })
    }
}

struct Pattern {
    bytes: Vec<u8>,
    blanks: Vec<Blank>,
}

impl Pattern {
    fn new(bytes: Vec<u8>) -> Self {
        let blanks =
            bytes.windows(DIGITS).enumerate().filter_map(|(at, text)| Blank::parse(at, text)).collect();
        Self { bytes, blanks }
    }
}

pub struct Step {
    pub op: OpCode,
    request: Pattern,
    reply_start: Pattern,
    reply_bytes: usize,
}

impl Step {
    /// The body of the right reply is `reply_start` and then `more_bytes` that vary, such as a `Stat`.
    pub fn new<'a>(request: impl Into<Request<'a>>, reply_start: Vec<u8>, more_bytes: usize) -> Self {
        let (request, mut frame) = (request.into(), Vec::new());
        request.encode(0, &mut frame);
        Self {
            op: request.op().expect("no raw requests here"),
            request: Pattern::new(frame),
            reply_bytes: reply_start.len() + more_bytes,
            reply_start: Pattern::new(reply_start),
        }
    }

    /// One whose reply has no body.
    pub fn bare<'a>(request: impl Into<Request<'a>>) -> Self {
        Self::new(request, Vec::new(), 0)
    }

    pub fn request_bytes(&self) -> usize {
        self.request.bytes.len()
    }

    #[inline]
    pub fn put(&self, xid: i32, node: u32, shape: Shape, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend_from_slice(&self.request.bytes);
        let frame = &mut out[start..];
        frame[4..8].copy_from_slice(&xid.to_be_bytes());
        for blank in &self.request.blanks {
            frame[blank.at..][..DIGITS].copy_from_slice(&blank.digits(node, shape));
        }
    }

    #[inline]
    pub fn check(&self, header: Header, body: &[u8], node: u32, shape: Shape) -> Result<(), Error> {
        match header.error {
            None if self.is_right(body, node, shape) => Ok(()),
            None => Err(Error::Protocol(format!("its reply to {:?} of node {node:08x} is wrong", self.op))),
            Some(code) => Err(code.into()),
        }
    }

    #[inline]
    fn is_right(&self, body: &[u8], node: u32, shape: Shape) -> bool {
        let (Pattern { bytes, blanks }, mut from) = (&self.reply_start, 0);
        let mut matches_through = |blank: &Blank| {
            let before = from..blank.at;
            from = blank.at + DIGITS;
            body[blank.at..from] == blank.digits(node, shape) && body[before.clone()] == bytes[before]
        };
        body.len() == self.reply_bytes
            && blanks.iter().all(&mut matches_through)
            // memcmp is very slow on the dangling pointer of an empty Vec.
            && (bytes.is_empty() || body[from..bytes.len()] == bytes[from..])
    }
}

/// As `{:08x}`, in a few instructions: spreads the nibbles over bytes, then turns all into digits at once.
#[inline]
fn hex(number: u32) -> [u8; DIGITS] {
    const ONES: u64 = 0x0101_0101_0101_0101;
    let spread = u64::from(number);
    let spread = (spread | spread << 16) & 0x0000_ffff_0000_ffff;
    let spread = (spread | spread << 8) & 0x00ff_00ff_00ff_00ff;
    let nibbles = (spread | spread << 4) & (0x0f * ONES);
    let letters = ((nibbles + 6 * ONES) >> 4) & ONES;
    (nibbles + u64::from(b'0') * ONES + letters * u64::from(b'a' - b'9' - 1)).to_be_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::request::Read;
    use crate::protocol::{ErrorCode, Zxid};

    const SHAPE: Shape = Shape { nodes: 0xfedc_0000, children: 0x100 };

    #[test]
    fn a_filled_in_request_equals_one_encoded_whole() {
        let path = format!("/{}/{}", parent_blank(1), node_blank(1));
        let (mut filled, mut whole) = (Vec::new(), Vec::new());
        Step::bare(Read::exists(path, true)).put(7, 0x09ab_cdef, SHAPE, &mut filled);
        Request::from(Read::exists("/0009abcd/09abcdf0", true)).encode(7, &mut whole);
        assert_eq!(filled, whole);
    }

    #[test]
    fn only_the_right_reply_passes() {
        let step = Step::new(Read::Ping, format!("a{}b", node_blank(0)).into_bytes(), 1);
        let check = |error, body| step.check(Header { xid: 1, zxid: Zxid(1), error }, body, 0x2a, SHAPE);
        assert_eq!(check(None, b"a0000002ab?"), Ok(()));
        for wrong in ["x0000002ab?", "a0000002bb?", "a0000002ax?", "a0000002ab", "a0000002ab??", ""] {
            assert!(matches!(check(None, wrong.as_bytes()), Err(Error::Protocol(_))), "{wrong}");
        }
        assert_eq!(check(Some(ErrorCode::NoNode), b""), Err(ErrorCode::NoNode.into()));
    }
}
