//! JSON laid out as Jackson prints it, because scripts grep for `"error" : null`.
//!
//! It is written as it is given, so a listing is never held as a tree of values.

use serde_json::Value;

use super::text::{Piece, Text, all_bytes};

/// An object that is being written.
pub struct Json {
    out: Text,
    /// How many objects are open. Only they indent; an array stays on the line it began on.
    depth: usize,
    has_fields: bool,
}

impl Json {
    pub fn new() -> Self {
        let mut json = Self { out: Text::default(), depth: 0, has_fields: false };
        json.open();
        json
    }

    #[inline]
    pub fn field(&mut self, name: &'static str, value: impl ToJson) {
        self.entry(Quoted(name), value);
    }

    #[inline]
    fn entry(&mut self, key: impl ToJson, value: impl ToJson) {
        if self.has_fields {
            self.out.put(",");
        }
        self.new_line();
        key.write(self);
        self.out.put(" : ");
        value.write(self);
        self.has_fields = true;
    }

    /// Each key must be one that is written as a string.
    pub fn fields(&mut self, fields: impl IntoIterator<Item = (impl ToJson, impl ToJson)>) {
        fields.into_iter().for_each(|(key, value)| self.entry(key, value));
    }

    /// Those of `value`, if it is an object.
    pub fn fields_of(&mut self, value: &Value) {
        self.fields(value.as_object().into_iter().flatten());
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.close();
        self.out.into_bytes()
    }

    fn scalar(&mut self, value: &Value) {
        self.out.put(format_args!("{value}"));
    }

    fn open(&mut self) {
        self.out.put("{");
        (self.depth, self.has_fields) = (self.depth + 1, false);
    }

    fn close(&mut self) {
        self.depth -= 1;
        if self.has_fields {
            self.new_line();
        } else {
            self.out.put(" ");
        }
        self.out.put("}");
    }

    #[inline]
    fn new_line(&mut self) {
        self.out.put("\n");
        (0..self.depth).for_each(|_| self.out.put("  "));
    }
}

pub trait ToJson {
    fn write(self, json: &mut Json);
}

/// An object with the fields that the function writes.
pub struct Object<F: FnOnce(&mut Json)>(pub F);

impl<F: FnOnce(&mut Json)> ToJson for Object<F> {
    fn write(self, json: &mut Json) {
        json.open();
        self.0(json);
        json.close();
    }
}

pub struct Array<I>(pub I);

impl<I: IntoIterator<Item: ToJson>> ToJson for Array<I> {
    fn write(self, json: &mut Json) {
        json.out.put("[");
        for (index, item) in self.0.into_iter().enumerate() {
            if index > 0 {
                json.out.put(",");
            }
            json.out.put(" ");
            item.write(json);
        }
        json.out.put(" ]");
    }
}

/// A name, a number or an address as a string. It is not escaped, so it must not hold a client's text.
pub struct Quoted<P>(pub P);

impl<P: Piece> ToJson for Quoted<P> {
    #[inline]
    fn write(self, json: &mut Json) {
        json.out.put(("\"", self.0, "\""));
    }
}

impl ToJson for &str {
    #[inline]
    fn write(self, json: &mut Json) {
        if all_bytes(self, |byte| byte >= b' ' && byte != b'"' && byte != b'\\') {
            ["\"", self, "\""].into_iter().for_each(|part| json.out.put_verbatim(part));
        } else {
            json.scalar(&self.into());
        }
    }
}

impl ToJson for &String {
    fn write(self, json: &mut Json) {
        self.as_str().write(json);
    }
}

impl ToJson for &Value {
    fn write(self, json: &mut Json) {
        match self {
            Value::Array(items) => Array(items).write(json),
            Value::Object(fields) => Object(|json| json.fields(fields)).write(json),
            scalar => json.scalar(scalar),
        }
    }
}

impl<T: ToJson> ToJson for Option<T> {
    fn write(self, json: &mut Json) {
        match self {
            Some(value) => value.write(json),
            None => json.out.put("null"),
        }
    }
}

macro_rules! numbers {
    ($($integer:ty)*) => {$(
        impl ToJson for $integer {
            #[inline]
            fn write(self, json: &mut Json) {
                json.out.put(self);
            }
        }
    )*};
}
numbers!(u8 i32 i64 u64 usize);

#[cfg(test)]
mod tests {
    use super::*;

    fn printed(object: &Value) -> String {
        let mut json = Json::new();
        json.fields_of(object);
        String::from_utf8(json.finish()).unwrap()
    }

    #[test]
    fn zookeepers_answers_are_printed_byte_for_byte() {
        let captured = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/operator-output/admin");
        for name in ["connections", "dump", "initial_configuration", "stats", "voting_view", "watches"] {
            let text = std::fs::read_to_string(format!("{captured}/{name}.json")).unwrap();
            assert_eq!(printed(&serde_json::from_str(&text).unwrap()), text);
        }
    }

    #[test]
    fn any_key_is_read_back_as_it_was() {
        let object: Value = ('\0'..='\u{ff}').map(|character| (format!("/a{character}b"), 1)).collect();
        assert_eq!(serde_json::from_str::<Value>(&printed(&object)).unwrap(), object);
    }
}
