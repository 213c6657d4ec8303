//! Undoing the escapes that may hide a secret, and finding the way back to the original text.

use std::ops::Range;

use memchr::{memchr_iter, memchr3_iter};

/// PEM breaks base64 after 64 characters, MIME and `base64` after 76, and Ruby after 60.
const SHORTEST_WRAPPED_LINE: usize = 60;

/// A family of escapes that are undone together.
#[derive(Clone, Copy)]
pub enum Escapes {
    /// Percent-encoding, backslash escapes as in JSON, and HTML's character references.
    Characters,
    /// The line breaks in wrapped base64.
    LineBreaks,
}

/// What an escape stands for.
#[derive(Clone, Copy)]
enum Meaning {
    Nothing,
    Byte(u8),
    Character(char),
}

impl Meaning {
    fn bytes(self, buffer: &mut [u8; 4]) -> &[u8] {
        match self {
            Self::Nothing => &[],
            Self::Byte(byte) => {
                buffer[0] = byte;
                &buffer[..1]
            }
            Self::Character(character) => character.encode_utf8(buffer).as_bytes(),
        }
    }
}

impl Escapes {
    /// `text` with one level of escapes undone, if it has any.
    pub fn undo(self, text: &[u8]) -> Option<Vec<u8>> {
        let (mut plain, mut copied) = (Vec::new(), 0);
        self.for_each(text, |escape, meaning| {
            if copied == 0 {
                plain.reserve(text.len());
            }
            plain.extend_from_slice(&text[copied..escape.start]);
            plain.extend_from_slice(meaning.bytes(&mut [0; 4]));
            copied = escape.end;
        });
        (copied > 0).then(|| {
            plain.extend_from_slice(&text[copied..]);
            plain
        })
    }

    /// Turns ordered, disjoint `ranges` of what [`undo`](Self::undo) made of `text` into ranges of `text`.
    pub fn locate(self, text: &[u8], ranges: &mut [Range<usize>]) {
        if ranges.is_empty() {
            return;
        }
        let mut bounds = ranges.iter_mut().flat_map(|it| [&mut it.start, &mut it.end]).peekable();
        let mut saved = 0;
        self.for_each(text, |escape, meaning| {
            while let Some(bound) = bounds.next_if(|bound| **bound + saved <= escape.start) {
                *bound += saved;
            }
            saved += escape.len() - meaning.bytes(&mut [0; 4]).len();
        });
        bounds.for_each(|bound| *bound += saved);
    }

    fn for_each(self, text: &[u8], mut visit: impl FnMut(Range<usize>, Meaning)) {
        match self {
            Self::Characters => {
                let mut end = 0;
                for start in memchr3_iter(b'%', b'\\', b'&', text) {
                    if start >= end
                        && let Some((length, meaning)) = character_escape(&text[start..])
                    {
                        end = start + length;
                        visit(start..end, meaning);
                    }
                }
            }
            Self::LineBreaks => {
                for feed in memchr_iter(b'\n', text) {
                    let line = text[..feed].strip_suffix(b"\r").unwrap_or(&text[..feed]);
                    let tail = line.last_chunk::<SHORTEST_WRAPPED_LINE>();
                    if tail.is_some_and(|tail| tail.iter().rev().all(is_base64)) {
                        visit(line.len()..feed + 1, Meaning::Nothing);
                    }
                }
            }
        }
    }
}

/// Whether `byte` belongs to either alphabet of base64.
pub fn is_base64(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'-' | b'_')
}

/// The length and meaning of the escape that `text` begins with.
fn character_escape(text: &[u8]) -> Option<(usize, Meaning)> {
    let byte = |digits| Some(Meaning::Byte(number(digits, 16)?.try_into().ok()?));
    match text {
        [b'%', rest @ ..] => Some((3, byte(rest.get(..2)?)?)),
        [b'\\', b'x', rest @ ..] => Some((4, byte(rest.get(..2)?)?)),
        [b'\\', b'u', ..] => unicode_escape(text),
        [b'\\', letter, ..] => Some((2, Meaning::Byte(backslashed(*letter)?))),
        [b'&', rest @ ..] => {
            let name = &rest[..rest.iter().take(9).position(|byte| *byte == b';')?];
            Some((name.len() + 2, Meaning::Character(reference(name)?)))
        }
        _ => None,
    }
}

fn backslashed(letter: u8) -> Option<u8> {
    match letter {
        b'"' | b'\'' | b'/' | b'\\' => Some(letter),
        b'b' => Some(0x08),
        b'f' => Some(0x0c),
        b'n' => Some(b'\n'),
        b'r' => Some(b'\r'),
        b't' => Some(b'\t'),
        _ => None,
    }
}

/// `\uXXXX`, or two of them that form a surrogate pair.
fn unicode_escape(text: &[u8]) -> Option<(usize, Meaning)> {
    let unit = |at: usize| number(text.get(at..at + 6)?.strip_prefix(b"\\u")?, 16)?.try_into().ok();
    let character = char::decode_utf16([0, 6].into_iter().map_while(unit)).next()?.ok()?;
    Some((6 * character.len_utf16(), Meaning::Character(character)))
}

fn reference(name: &[u8]) -> Option<char> {
    match name {
        b"amp" => Some('&'),
        b"apos" => Some('\''),
        b"gt" => Some('>'),
        b"lt" => Some('<'),
        b"quot" => Some('"'),
        [b'#', b'x' | b'X', digits @ ..] => char::from_u32(number(digits, 16)?),
        [b'#', digits @ ..] => char::from_u32(number(digits, 10)?),
        _ => None,
    }
}

/// The value of `digits`, which are too few to overflow.
fn number(digits: &[u8], radix: u32) -> Option<u32> {
    let add = |value: u32, digit: &u8| Some(value * radix + char::from(*digit).to_digit(radix)?);
    digits.iter().try_fold(0, add).filter(|_| !digits.is_empty())
}
