//! Bytes as text, exactly or not at all.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE};

/// Browsers read these as Windows-1252. HTTP means the charset that they name.
const LATIN_1: [&str; 5] = ["iso-8859-1", "iso8859-1", "iso_8859-1", "latin-1", "latin1"];
/// Servers that say so tend to send UTF-8, of which ASCII is a part.
const ASCII: [&str; 2] = ["ascii", "us-ascii"];
const MAX_XML_DECLARATION: usize = 128;

/// Decodes `bytes` by their byte order mark, or else by `charset`, their XML declaration or as UTF-8.
pub fn decode<'a>(bytes: &'a [u8], charset: Option<&str>) -> Option<Cow<'a, str>> {
    match bytes {
        [0xff, 0xfe, 0, 0, rest @ ..] => return utf_32(rest, u32::from_le_bytes),
        [0, 0, 0xfe, 0xff, rest @ ..] => return utf_32(rest, u32::from_be_bytes),
        _ => {}
    }
    let label = charset.or_else(|| xml_encoding(bytes)).map(str::to_ascii_lowercase);
    let (encoding, mark) = match (Encoding::for_bom(bytes), label.as_deref()) {
        (Some(marked), _) => marked,
        (_, Some("utf-32" | "utf-32be")) => return utf_32(bytes, u32::from_be_bytes),
        (_, Some("utf-32le")) => return utf_32(bytes, u32::from_le_bytes),
        (_, Some(label)) if LATIN_1.contains(&label) => {
            return Some(encoding_rs::mem::decode_latin1(bytes));
        }
        // RFC 2781 says big-endian, but Windows sends the opposite, which shows in a first letter of ASCII.
        (_, Some("utf-16")) if bytes.get(1) != Some(&0) => (UTF_16BE, 0),
        (_, Some(label)) if !ASCII.contains(&label) => {
            match Encoding::for_label(label.as_bytes()) {
                Some(encoding) => (encoding, 0),
                // Nothing tells what an unknown charset means by any other byte.
                None if label.starts_with("utf8") || bytes.is_ascii() => (UTF_8, 0),
                None => return None,
            }
        }
        _ => (UTF_8, 0),
    };
    encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..])
}

fn utf_32(bytes: &[u8], unit: fn([u8; 4]) -> u32) -> Option<Cow<'static, str>> {
    let (units, []) = bytes.as_chunks() else { return None };
    units.iter().map(|bytes| char::from_u32(unit(*bytes))).collect()
}

fn xml_encoding(bytes: &[u8]) -> Option<&str> {
    let rest = bytes.strip_prefix(b"<?xml")?;
    let end = rest.iter().take(MAX_XML_DECLARATION).position(|byte| *byte == b'>')?;
    str::from_utf8(&rest[..end]).ok()?.split_once("encoding")?.1.split(['"', '\'']).nth(1)
}
