//! Text put together from typed pieces. `fmt` would take most of the time of a long listing.

use std::fmt::{self, Write};
use std::net::SocketAddr;

use crate::logging::Escaped;
use crate::protocol::{SessionId, Zxid};

/// UTF-8. What is not repeated for each entry may also be written with `write!`.
#[derive(Default)]
pub struct Text(Vec<u8>);

impl Text {
    #[inline]
    pub fn put(&mut self, piece: impl Piece) {
        piece.put_in(self);
    }

    /// For text that is known to need no escaping.
    #[inline]
    pub fn put_verbatim(&mut self, text: &str) {
        self.0.extend_from_slice(text.as_bytes());
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }
}

impl Write for Text {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.put_verbatim(text);
        Ok(())
    }
}

/// A client's text is never `'static`, so it is a piece only when it is [`Escaped`].
pub trait Piece {
    fn put_in(self, out: &mut Text);
}

pub fn text_of(piece: impl Piece) -> String {
    let mut out = Text::default();
    out.put(piece);
    String::from_utf8(out.0).expect("every piece is UTF-8")
}

impl Piece for &'static str {
    #[inline]
    fn put_in(self, out: &mut Text) {
        out.put_verbatim(self);
    }
}

impl Piece for Escaped<&str> {
    fn put_in(self, out: &mut Text) {
        if all_bytes(self.0, |byte| matches!(byte, b' '..=b'~')) {
            out.put_verbatim(self.0);
        } else {
            out.put(format_args!("{self}"));
        }
    }
}

/// It does not stop early, which lets the compiler test many bytes at once.
#[inline]
pub fn all_bytes(text: &str, test: impl Fn(u8) -> bool) -> bool {
    text.bytes().fold(true, |all, byte| all & test(byte))
}

impl Piece for fmt::Arguments<'_> {
    fn put_in(self, out: &mut Text) {
        out.write_fmt(self).expect("memory takes all that is written to it");
    }
}

/// As `{:x}` writes it.
pub struct Hex(pub u64);

impl Piece for Hex {
    #[inline]
    fn put_in(self, out: &mut Text) {
        let digits: [u8; 16] =
            std::array::from_fn(|place| b"0123456789abcdef"[(self.0 >> (60 - 4 * place)) as usize & 15]);
        out.0.extend_from_slice(&digits[(self.0 | 1).leading_zeros() as usize / 4..]);
    }
}

impl Piece for SessionId {
    #[inline]
    fn put_in(self, out: &mut Text) {
        out.put(("0x", Hex(self.0.cast_unsigned())));
    }
}

impl Piece for Zxid {
    fn put_in(self, out: &mut Text) {
        out.put(("0x", Hex(self.0.cast_unsigned())));
    }
}

/// As Java writes it, which never abbreviates with `::`.
impl Piece for SocketAddr {
    fn put_in(self, out: &mut Text) {
        match self {
            Self::V4(address) => {
                let [a, b, c, d] = address.ip().octets();
                out.put((a, ".", b, ".", c, ".", d));
            }
            Self::V6(address) => {
                for (index, segment) in address.ip().segments().into_iter().enumerate() {
                    out.put((if index == 0 { "[" } else { ":" }, Hex(segment.into())));
                }
                out.put("]");
            }
        }
        out.put((":", self.port()));
    }
}

macro_rules! decimal_pieces {
    ($($integer:ty)*) => {$(
        impl Piece for $integer {
            #[inline]
            fn put_in(self, out: &mut Text) {
                out.put_verbatim(itoa::Buffer::new().format(self));
            }
        }
    )*};
}
decimal_pieces!(u8 u16 i32 i64 u64 usize);

/// A tuple is its pieces, one after the other.
macro_rules! tuple_pieces {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: Piece, $($rest: Piece),*> Piece for ($first, $($rest),*) {
            #[inline]
            #[expect(non_snake_case, reason = "each value is named after its type")]
            fn put_in(self, out: &mut Text) {
                let ($first, $($rest),*) = self;
                out.put($first);
                $(out.put($rest);)*
            }
        }
        tuple_pieces!($($rest)*);
    };
}
tuple_pieces!(A B C D E F G);

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn addresses_are_written_as_java_writes_them() {
        let written = |address: &str| text_of(address.parse::<SocketAddr>().unwrap());
        assert_eq!(written("10.0.200.31:2181"), "10.0.200.31:2181");
        assert_eq!(written("[fe80::a:1]:80"), "[fe80:0:0:0:0:0:a:1]:80");
    }

    proptest! {
        #[test]
        fn ids_are_written_as_they_are_displayed(bits: u64, shift in 0..=64u32) {
            let id = bits.unbounded_shr(shift).cast_signed();
            prop_assert_eq!(text_of((SessionId(id), " ", Zxid(id))), format!("{} {}", SessionId(id), Zxid(id)));
        }
    }

    #[test]
    fn a_clients_text_is_escaped_as_in_the_log() {
        for character in '\0'..='\u{2100}' {
            let path = format!("/a{character}b");
            assert_eq!(text_of(Escaped(&*path)), Escaped(&path).to_string());
        }
    }
}
