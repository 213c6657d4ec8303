//! Writes JSON in a given [`Style`].

use std::fmt::{self, Write};

use smol_str::SmolStr;

use super::style::{KeyOrder, NumberFormat};
use super::{Json, Number, Object, Style};
use crate::Digest;

const DELETE: u8 = 0x7f;
const WORD_BYTES: usize = 8;

/// Implements the methods that write a value, for both `Json` and `Object`.
macro_rules! text_forms {
    ($type:ty, $write:ident) => {
        impl $type {
            /// Canonical JSON: array-index keys first, then UTF-16 order; numbers as ECMAScript prints them.
            pub fn to_canonical(&self) -> String {
                collect_text(|out| $write(out, self, Style::CANONICAL))
            }

            /// Canonical JSON, except that integers beyond 2^53 keep their digits.
            pub fn to_exact(&self) -> String {
                collect_text(|out| $write(out, self, Style::EXACT))
            }

            /// The text in another format's `style`.
            pub fn to_text(&self, style: Style) -> String {
                collect_text(|out| self.write_as(out, style))
            }

            /// Appends the text in another format's `style`.
            pub fn write_as(&self, out: &mut String, style: Style) {
                $write(out, self, style);
            }

            /// Appends compact JSON with keys and numbers as they were read.
            pub fn write_to(&self, out: &mut String) {
                $write(out, self, Style::AS_READ);
            }

            /// Compact JSON with keys and numbers as they were read.
            pub fn to_compact(&self) -> String {
                collect_text(|out| self.write_to(out))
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

fn collect_text(write: impl FnOnce(&mut String)) -> String {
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
        Json::String(text) => write_string(out, text, style),
        Json::IllFormedString(units) => write_units(out, units, style),
        Json::Array(items) => {
            write_list(out, ['[', ']'], items, |out, item| write_value(out, item, style))
        }
        Json::Object(object) => write_object(out, object, style),
    }
}

impl Object {
    /// Appends the object as if it had only the members whose keys `keep` accepts.
    pub fn write_part(&self, out: &mut String, style: Style, keep: impl Fn(&str) -> bool) {
        let write_member = |out: &mut String, (key, value): &(SmolStr, Json)| {
            write_string(out, key, style);
            out.push(':');
            write_value(out, value, style);
        };
        let members = || self.members().iter().filter(|(key, _)| keep(key));
        let order = |a: &&(SmolStr, Json), b: &&(SmolStr, Json)| style.keys.order(&a.0, &b.0);
        if style.keys == KeyOrder::AsRead || members().is_sorted_by(|a, b| order(a, b).is_le()) {
            return write_list(out, ['{', '}'], members(), write_member);
        }
        let mut sorted = Vec::with_capacity(self.len());
        sorted.extend(members());
        sorted.sort_by(order);
        write_list(out, ['{', '}'], sorted, write_member);
    }
}

fn write_object(out: &mut String, object: &Object, style: Style) {
    object.write_part(out, style, |_| true);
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

fn write_number(out: &mut String, number: &Number, style: Style) {
    let keeps_digits = match style.numbers {
        NumberFormat::AsRead => true,
        NumberFormat::Doubles => number.is_short_integer(),
        NumberFormat::Exact | NumberFormat::Python => {
            number.is_integer_literal() && number.as_str() != "-0"
        }
    };
    if keeps_digits {
        out.push_str(number.as_str());
    } else if style.numbers == NumberFormat::Python && !number.is_integer_literal() {
        write_python_float(out, number.as_f64());
    } else {
        out.push_str(ryu_js::Buffer::new().format(number.as_f64()));
    }
}

/// Python prints the same digits as ECMAScript, but always shows that the number is a float, and
/// turns to an exponent sooner.
fn write_python_float(out: &mut String, value: f64) {
    if value.is_sign_negative() {
        out.push('-');
    }
    let mut buffer = ryu_js::Buffer::new();
    let text = buffer.format(value.abs());
    if value == 0.0 || (1e-4..1e16).contains(&value.abs()) {
        return out.extend([text, if text.contains('.') { "" } else { ".0" }]);
    }
    let (mantissa, shift) = text.split_once('e').unwrap_or((text, "0"));
    let point = mantissa.find('.').unwrap_or(mantissa.len()) as i32;
    let digits = mantissa.replace('.', "");
    let zeros = digits.bytes().take_while(|digit| *digit == b'0').count() as i32;
    let exponent = shift.parse().unwrap_or(0) + point - zeros - 1;
    let (first, rest) = digits.trim_matches('0').split_at(1);
    let point = if rest.is_empty() { "" } else { "." };
    write!(out, "{first}{point}{rest}e{exponent:+03}").expect("a String takes any text");
}

fn write_string(out: &mut String, text: &str, style: Style) {
    out.push('"');
    write_text(out, text, style);
    out.push('"');
}

fn write_units(out: &mut String, units: &[u16], style: Style) {
    out.push('"');
    for decoded in char::decode_utf16(units.iter().copied()) {
        match decoded {
            Ok(character) => write_text(out, character.encode_utf8(&mut [0; 4]), style),
            Err(lone) => write_unit(out, lone.unpaired_surrogate()),
        }
    }
    out.push('"');
}

#[inline]
fn write_text(out: &mut String, text: &str, style: Style) {
    if !style.ascii || text.bytes().fold(0, u8::max) < DELETE {
        return write_escaped(out, text);
    }
    for unit in text.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ ..DELETE) => write_escaped(out, char::from(byte).encode_utf8(&mut [0; 4])),
            _ => write_unit(out, unit),
        }
    }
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

fn is_special(byte: u8) -> bool {
    (byte < 0x20) | (byte == b'"') | (byte == b'\\')
}

/// The length of the leading text that needs no escape inside a JSON string.
#[inline]
pub(super) fn plain_prefix(text: &str) -> usize {
    let bytes = text.as_bytes();
    let Some(last_word) = bytes.last_chunk() else {
        return bytes.iter().take_while(|byte| !is_special(**byte)).count();
    };
    // With no early exit inside a block, the compiler tests its bytes at once.
    let is_plain = |block: &&[u8; 32]| !block.iter().fold(false, |any, it| any | is_special(*it));
    let mut length = 32 * bytes.as_chunks().0.iter().take_while(is_plain).count();
    for word in bytes[length..].as_chunks().0 {
        match plain_prefix_of_word(word) {
            WORD_BYTES => length += WORD_BYTES,
            plain => return length + plain,
        }
    }
    // The last word may overlap those before it, which are plain.
    bytes.len() - WORD_BYTES + plain_prefix_of_word(last_word)
}

/// Tests all bytes of `word` with a few subtractions. A borrow can mark a plain byte, but only one
/// that follows a special byte.
fn plain_prefix_of_word(word: &[u8; WORD_BYTES]) -> usize {
    let repeated = |byte| u64::from_le_bytes([byte; WORD_BYTES]);
    let below = |word: u64, limit| word.wrapping_sub(repeated(limit)) & !word & repeated(0x80);
    let word = u64::from_le_bytes(*word);
    let equal = |byte| below(word ^ repeated(byte), 1);
    (below(word, 0x20) | equal(b'"') | equal(b'\\')).trailing_zeros() as usize / 8
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_plain_prefix_ends_at_the_first_special_character_wherever_that_is() {
        for (before, after) in (0..75).flat_map(|before| [0, 1, 7, 40].map(|it| (before, it))) {
            for character in '\0'..='\u{17f}' {
                let text = format!("{}{character}{}", "#".repeat(before), " ".repeat(after));
                let expected = text.bytes().position(is_special).unwrap_or(text.len());
                assert_eq!(plain_prefix(&text), expected, "{text:?}");
            }
        }
    }
}
