use std::cmp::Ordering;
use std::fmt::{self, Write};

use smol_str::SmolStr;

use super::{Json, Number, Object};
use crate::Digest;

/// The ways to write a value. None has white space.
#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// Keys and numbers as they were read.
    AsRead,
    /// The form that is hashed: keys sorted, every number a double.
    Canonical,
    /// The form that is signed: canonical, but long integers keep their digits.
    Exact,
}

/// Gives a type the text forms of the value that it stands for.
macro_rules! text_forms {
    ($type:ty, $write:ident) => {
        impl $type {
            /// Canonical JSON: array-index keys first, then UTF-16 order; numbers as ECMAScript prints them.
            pub fn to_canonical(&self) -> String {
                written(|out| $write(out, self, Style::Canonical))
            }

            /// Canonical JSON, except that integers beyond 2^53 keep their digits.
            pub fn to_exact(&self) -> String {
                written(|out| $write(out, self, Style::Exact))
            }

            /// Appends compact JSON with keys and numbers as they were read.
            pub fn write_to(&self, out: &mut String) {
                $write(out, self, Style::AsRead);
            }

            /// Compact JSON with keys and numbers as they were read.
            pub fn to_compact(&self) -> String {
                written(|out| self.write_to(out))
            }

            /// SHA-256 of the canonical form.
            pub fn digest(&self) -> Digest {
                Digest::of(self.to_canonical())
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.to_compact())
            }
        }
    };
}

text_forms!(Json, write_value);
text_forms!(Object, write_object);

fn written(write: impl FnOnce(&mut String)) -> String {
    let mut out = String::with_capacity(512);
    write(&mut out);
    out
}

fn write_value(out: &mut String, value: &Json, style: Style) {
    match value {
        Json::Null => out.push_str("null"),
        Json::Bool(true) => out.push_str("true"),
        Json::Bool(false) => out.push_str("false"),
        Json::Number(number) => write_number(out, number, style),
        Json::String(text) => write_string(out, text),
        Json::IllFormedString(units) => write_units(out, units),
        Json::Array(items) => {
            write_list(out, ['[', ']'], items, |out, item| write_value(out, item, style))
        }
        Json::Object(object) => write_object(out, object, style),
    }
}

fn write_object(out: &mut String, object: &Object, style: Style) {
    let write_member = |out: &mut String, (key, value): &(SmolStr, Json)| {
        write_string(out, key);
        out.push(':');
        write_value(out, value, style);
    };
    let members = object.members();
    if style == Style::AsRead || members.is_sorted_by(|a, b| key_order(&a.0, &b.0).is_lt()) {
        return write_list(out, ['{', '}'], members, write_member);
    }
    let mut sorted: Vec<_> = members.iter().collect();
    sorted.sort_unstable_by(|a, b| key_order(&a.0, &b.0));
    write_list(out, ['{', '}'], sorted, write_member);
}

fn write_list<T>(
    out: &mut String,
    [open, close]: [char; 2],
    items: impl IntoIterator<Item = T>,
    write_item: impl Fn(&mut String, T),
) {
    out.push(open);
    for (position, item) in items.into_iter().enumerate() {
        if position > 0 {
            out.push(',');
        }
        write_item(out, item);
    }
    out.push(close);
}

/// JavaScript lists array-index keys before all others, whatever order they were sorted into.
fn key_order(a: &str, b: &str) -> Ordering {
    match (array_index(a), array_index(b)) {
        (Some(a), Some(b)) => a.cmp(&b),
        (Some(_), None) => Ordering::Less,
        (None, Some(_)) => Ordering::Greater,
        (None, None) => a.encode_utf16().cmp(b.encode_utf16()),
    }
}

fn array_index(key: &str) -> Option<u32> {
    match key.as_bytes() {
        [b'0'] | [b'1'..=b'9', ..] => key.parse().ok().filter(|index| *index != u32::MAX),
        _ => None,
    }
}

fn write_number(out: &mut String, number: &Number, style: Style) {
    let keeps_digits = match style {
        Style::AsRead => true,
        Style::Canonical => number.is_short_integer(),
        Style::Exact => number.is_integer_literal() && number.as_str() != "-0",
    };
    if keeps_digits {
        out.push_str(number.as_str());
    } else {
        out.push_str(ryu_js::Buffer::new().format_finite(number.as_f64()));
    }
}

fn write_string(out: &mut String, text: &str) {
    out.push('"');
    write_escaped(out, text);
    out.push('"');
}

fn write_units(out: &mut String, units: &[u16]) {
    out.push('"');
    for decoded in char::decode_utf16(units.iter().copied()) {
        match decoded {
            Ok(character) => write_escaped(out, character.encode_utf8(&mut [0; 4])),
            Err(lone) => write_unit(out, lone.unpaired_surrogate()),
        }
    }
    out.push('"');
}

fn write_escaped(out: &mut String, mut text: &str) {
    loop {
        let (plain, rest) = text.split_at(plain_prefix(text));
        out.push_str(plain);
        match rest.bytes().next() {
            None => return,
            Some(b'"') => out.push_str("\\\""),
            Some(b'\\') => out.push_str("\\\\"),
            Some(0x08) => out.push_str("\\b"),
            Some(0x0c) => out.push_str("\\f"),
            Some(b'\n') => out.push_str("\\n"),
            Some(b'\r') => out.push_str("\\r"),
            Some(b'\t') => out.push_str("\\t"),
            Some(control) => write_unit(out, control.into()),
        }
        text = &rest[1..];
    }
}

fn write_unit(out: &mut String, unit: u16) {
    write!(out, "\\u{unit:04x}").expect("a String takes any text");
}

/// The length of the leading text that stands for itself inside a JSON string.
pub(super) fn plain_prefix(text: &str) -> usize {
    let special = |byte: u8| (byte < 0x20) | (byte == b'"') | (byte == b'\\');
    // With no early exit inside a block, the compiler tests sixteen bytes at once.
    let is_plain =
        |block: &&[u8; 16]| !block.iter().fold(false, |found, byte| found | special(*byte));
    let skipped = 16 * text.as_bytes().as_chunks().0.iter().take_while(is_plain).count();
    skipped + text.as_bytes()[skipped..].iter().take_while(|byte| !special(**byte)).count()
}
