//! Estimates of the size of JSON, for the limits on memory and storage.

use std::iter::Sum;
use std::ops::Add;

use super::write::plain_prefix;
use super::{Json, Object};

/// The longest text of a double, which is what any number but an integer is written as.
const DOUBLE_BYTES: usize = 24;

/// How large a value is. Its text tells little of the memory that it takes once it is parsed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    /// About how many bytes its text has.
    pub bytes: usize,
    /// About how many keys and values it holds.
    pub values: usize,
}

impl Size {
    /// The size of the value that `text` spells, without parsing it. Anything after the first
    /// fault is not counted, since the parser stops there too.
    pub fn of_json_text(text: &[u8]) -> Self {
        // The parser takes no text that is not UTF-8.
        let mut rest = str::from_utf8(text).unwrap_or_default();
        let mut values = 1;
        while let Some(at) =
            rest.bytes().position(|byte| matches!(byte, b'"' | b',' | b':' | b'[' | b'{'))
        {
            let is_string = rest.as_bytes()[at] == b'"';
            values += usize::from(!is_string);
            rest = if is_string { after_string(&rest[at + 1..]) } else { &rest[at + 1..] };
        }
        Self { bytes: text.len(), values }
    }

    fn one(bytes: usize) -> Self {
        // One more byte is for the comma or colon.
        Self { bytes: bytes + 1, values: 1 }
    }

    fn of_string(mut text: &str) -> Self {
        let mut bytes = text.len() + 2;
        loop {
            text = &text[plain_prefix(text)..];
            bytes += match text.bytes().next() {
                None => return Self::one(bytes),
                Some(b'"' | b'\\' | b'\n' | b'\r' | b'\t') => 1,
                Some(_) => 5,
            };
            text = &text[1..];
        }
    }
}

/// What follows the string that `content` is the inside of.
fn after_string(mut content: &str) -> &str {
    loop {
        let rest = &content[plain_prefix(content)..];
        content = match rest.as_bytes() {
            [b'"', ..] => return &rest[1..],
            [b'\\', ..] => rest.get(2..).unwrap_or_default(),
            _ => return "",
        };
    }
}

impl Json {
    /// Its size, with each character counted as it is escaped.
    pub fn size(&self) -> Size {
        match self {
            Self::Null | Self::Bool(_) => Size::one("false".len()),
            Self::Number(number) if number.is_integer_literal() => Size::one(number.as_str().len()),
            Self::Number(number) => Size::one(number.as_str().len().max(DOUBLE_BYTES)),
            Self::String(text) => Size::of_string(text),
            Self::IllFormedString(units) => Size::one(6 * units.len() + 2),
            Self::Array(items) => Size::one(2) + items.iter().map(Self::size).sum(),
            Self::Object(object) => object.size(),
        }
    }
}

impl Object {
    /// As [`Json::size`].
    pub fn size(&self) -> Size {
        Size::one(2) + self.iter().map(|(key, value)| Size::of_string(key) + value.size()).sum()
    }
}

impl Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { bytes: self.bytes + other.bytes, values: self.values + other.values }
    }
}

impl Sum for Size {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::default(), Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_and_tree_agree_on_the_number_of_values() {
        for (text, values) in
            [("0", 1), ("[[0],[0]]", 5), (r#"{"a,:[{":"\"[,\\","b":[1,2.5]}"#, 7), (r#""é""#, 1)]
        {
            assert_eq!(Size::of_json_text(text.as_bytes()).values, values, "{text}");
            assert_eq!(Json::parse(text).unwrap().size().values, values, "{text}");
        }
    }

    #[test]
    fn a_tree_never_writes_more_than_its_size() {
        for text in [r#""\u0001\n\"""#, "[1e20,1e20]", r#"{"\u0000":"\ud800"}"#, "[[],{},null]"] {
            let json = Json::parse(text).unwrap();
            assert!(json.to_canonical().len() <= json.size().bytes, "{text}");
        }
    }

    #[test]
    fn text_that_is_no_json_is_measured_without_a_panic() {
        for text in [&b"\"\\"[..], "\"\\é,".as_bytes(), b"\"\x01,", b"\xff,"] {
            assert_eq!(Size::of_json_text(text), Size { bytes: text.len(), values: 1 });
        }
    }
}
