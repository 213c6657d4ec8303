//! The JSON parser. It rejects duplicate keys, and its errors say how to mend the text.

use smol_str::SmolStr;

use super::object::repeated_key;
use super::write::plain_prefix;
use super::{Json, Number, Object};

/// The nesting limit of [`Json::parse`]. It leaves room for a receipt around a deeply nested value.
pub const DEFAULT_DEPTH: usize = 256;

/// Why some bytes are not acceptable JSON, and where.
#[derive(Debug, thiserror::Error)]
#[error("{kind} at line {line}, column {column}{hint}")]
pub struct ParseError {
    /// What is wrong.
    pub kind: ParseErrorKind,
    /// The line, from 1.
    pub line: usize,
    /// The byte within the line, from 1.
    pub column: usize,
    hint: &'static str,
}

/// The kinds of [`ParseError`].
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseErrorKind {
    /// The bytes are in another encoding.
    #[error("the text is not UTF-8")]
    NotUtf8,
    /// The grammar asks for something else here.
    #[error("invalid JSON: expected {0}")]
    Expected(&'static str),
    /// An object has a key twice, so different parsers could read different values.
    #[error("duplicate key {0:?} in the object that ends")]
    DuplicateKey(SmolStr),
    /// Arrays and objects nest beyond the limit.
    #[error("JSON is nested deeper than the limit of {0} levels")]
    TooDeep(usize),
    /// A number overflows a double.
    #[error("a number is too large for a double")]
    NumberTooLarge,
}

impl Json {
    /// Parses one value, nested at most [`DEFAULT_DEPTH`] levels. A leading byte order mark is skipped.
    pub fn parse(bytes: impl AsRef<[u8]>) -> Result<Self, ParseError> {
        Self::parse_to_depth(bytes.as_ref(), DEFAULT_DEPTH)
    }

    /// Parses one value in which arrays and objects nest at most `max_depth` levels.
    pub fn parse_to_depth(bytes: &[u8], max_depth: usize) -> Result<Self, ParseError> {
        parse(bytes, max_depth, false).map(|(value, _)| value)
    }

    /// Parses as Python does, for formats that it defines: an integer may have any length, and of
    /// members with one key the last wins. Also returns the first key that was repeated.
    pub fn parse_like_python(
        bytes: &[u8],
        max_depth: usize,
    ) -> Result<(Self, Option<SmolStr>), ParseError> {
        parse(bytes, max_depth, true)
    }
}

fn parse(
    bytes: &[u8],
    max_depth: usize,
    like_python: bool,
) -> Result<(Json, Option<SmolStr>), ParseError> {
    let text = str::from_utf8(bytes)
        .map_err(|error| locate(bytes, error.valid_up_to(), ParseErrorKind::NotUtf8))?;
    let rest = text.trim_start_matches('\u{feff}');
    let mut parser = Parser {
        rest,
        depth: 0,
        max_depth,
        like_python,
        repeated: None,
        members: Vec::with_capacity(16),
    };
    match parser.document() {
        Ok(value) => Ok((value, parser.repeated)),
        Err(kind) => Err(locate(bytes, bytes.len() - parser.rest.len(), kind)),
    }
}

fn locate(bytes: &[u8], offset: usize, kind: ParseErrorKind) -> ParseError {
    let lines = || bytes[..offset].rsplit(|byte| *byte == b'\n');
    let hint =
        if let ParseErrorKind::Expected(_) = kind { hint(bytes.split_at(offset)) } else { "" };
    let column = lines().next().map_or(0, <[u8]>::len) + 1;
    ParseError { kind, line: lines().count(), column, hint }
}

/// Advice on the common mistake that most likely caused an error between `before` and `after`.
fn hint((before, after): (&[u8], &[u8])) -> &'static str {
    match (before.trim_ascii_end(), after) {
        ([] | [0xef, 0xbb, 0xbf], []) => "; the text is empty",
        (_, []) => "; the text is cut short",
        ([.., b','], [b'}' | b']', ..]) => "; remove the comma before it",
        (_, [b'#', ..] | [b'/', b'/' | b'*', ..]) => "; JSON has no comments",
        (_, [b'`', ..]) => "; remove the Markdown fence",
        // The second is “ or ”.
        (_, [b'\'', ..] | [0xe2, 0x80, 0x9c | 0x9d, ..]) => "; use straight double quotes",
        (_, [0xc2, 0xa0, ..]) => "; replace the no-break space with a plain one",
        (_, [b'\\', ..]) => "; write a backslash as two",
        _ => "",
    }
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
    max_depth: usize,
    like_python: bool,
    repeated: Option<SmolStr>,
    /// The members of all open objects. Each object then takes one allocation, of its own size.
    members: Vec<(SmolStr, Json)>,
}

impl<'a> Parser<'a> {
    fn document(&mut self) -> Result<Json, ParseErrorKind> {
        let mut document = Json::Null;
        self.value(|_, value| document = value)?;
        match self.next_token() {
            Some(_) => Err(ParseErrorKind::Expected("the end of the text")),
            None => Ok(document),
        }
    }

    /// Gives the next value to `keep`. Handing it back through a `Result` would copy it several
    /// times, and that slows a parse by almost half.
    #[inline(always)]
    fn value(&mut self, keep: impl FnOnce(&mut Self, Json)) -> Result<(), ParseErrorKind> {
        match self.next_token() {
            Some(b'{') => self.object().map(|object| keep(self, Json::Object(object)))?,
            Some(b'[') => self.array().map(|items| keep(self, Json::Array(items)))?,
            Some(b'"') => match self.plain_string() {
                Some(text) => keep(self, Json::String(SmolStr::new(text))),
                None => self.escaped_string().map(|text| keep(self, text))?,
            },
            Some(b'-' | b'0'..=b'9') => self.number().map(|it| keep(self, Json::Number(it)))?,
            _ if self.eat("true") => keep(self, Json::Bool(true)),
            _ if self.eat("false") => keep(self, Json::Bool(false)),
            _ if self.eat("null") => keep(self, Json::Null),
            _ => return Err(ParseErrorKind::Expected("a value")),
        }
        Ok(())
    }

    fn array(&mut self) -> Result<Vec<Json>, ParseErrorKind> {
        let mut items = Vec::new();
        self.list("]", "`,` or `]`", |parser| {
            // A vector would begin with room for four, which quadruples the cost of `[[0],[0],...]`.
            items.reserve_exact(usize::from(items.is_empty()));
            parser.value(|_, item| items.push(item))
        })?;
        Ok(items)
    }

    fn object(&mut self) -> Result<Object, ParseErrorKind> {
        let first = self.members.len();
        self.list("}", "`,` or `}`", Self::member)?;
        let members = self.members.split_off(first);
        match repeated_key(&members) {
            Some(key) if self.like_python => {
                self.repeated.get_or_insert_with(|| key.clone());
                Ok(members.into_iter().collect())
            }
            Some(key) => Err(ParseErrorKind::DuplicateKey(key.clone())),
            None => Ok(Object::from_distinct(members)),
        }
    }

    fn member(&mut self) -> Result<(), ParseErrorKind> {
        if self.next_token() != Some(b'"') {
            return Err(ParseErrorKind::Expected("a key in double quotes"));
        }
        let escaped;
        let key = match self.plain_string() {
            Some(key) => key,
            None => {
                escaped = self.escaped_string()?;
                escaped
                    .as_str()
                    .ok_or(ParseErrorKind::Expected("a key without a lone surrogate"))?
            }
        };
        let key = SmolStr::new(key);
        if !self.eat_token(":") {
            return Err(ParseErrorKind::Expected("`:`"));
        }
        self.value(
            #[inline(always)]
            |parser, value| parser.members.push((key, value)),
        )
    }

    /// Reads from an opening bracket to its `close`.
    #[inline]
    fn list(
        &mut self,
        close: &str,
        expected: &'static str,
        mut read_item: impl FnMut(&mut Self) -> Result<(), ParseErrorKind>,
    ) -> Result<(), ParseErrorKind> {
        if self.depth == self.max_depth {
            return Err(ParseErrorKind::TooDeep(self.max_depth));
        }
        self.depth += 1;
        self.take(1);
        let mut is_first = true;
        while !self.eat_token(close) {
            if !std::mem::take(&mut is_first) && !self.eat(",") {
                return Err(ParseErrorKind::Expected(expected));
            }
            read_item(self)?;
        }
        self.depth -= 1;
        Ok(())
    }

    /// Reads a string, unless it has an escape.
    #[inline(always)]
    fn plain_string(&mut self) -> Option<&'a str> {
        let content = &self.rest[1..];
        let (plain, rest) = content.split_at(plain_prefix(content));
        self.rest = rest.strip_prefix('"')?;
        Some(plain)
    }

    fn escaped_string(&mut self) -> Result<Json, ParseErrorKind> {
        self.take(1);
        let mut text = String::from(self.take(plain_prefix(self.rest)));
        // Once a lone surrogate was found, this holds everything before `text` as UTF-16.
        let mut units = Vec::new();
        while !self.eat("\"") {
            match self.escape()? {
                Ok(character) => text.push(character),
                Err(surrogate) => {
                    units.extend(std::mem::take(&mut text).encode_utf16().chain([surrogate]))
                }
            }
            text.push_str(self.take(plain_prefix(self.rest)));
        }
        if units.is_empty() {
            return Ok(text.into());
        }
        units.extend(text.encode_utf16());
        Ok(Json::IllFormedString(units.into()))
    }

    /// Reads one escape: a character, or else a lone surrogate.
    fn escape(&mut self) -> Result<Result<char, u16>, ParseErrorKind> {
        let character = match self.rest.as_bytes() {
            [b'\\', b'u', ..] => return self.unicode_escape(),
            [b'\\', same @ (b'"' | b'\\' | b'/'), ..] => char::from(*same),
            [b'\\', b'b', ..] => '\u{8}',
            [b'\\', b'f', ..] => '\u{c}',
            [b'\\', b'n', ..] => '\n',
            [b'\\', b'r', ..] => '\r',
            [b'\\', b't', ..] => '\t',
            [b'\\', ..] => return Err(ParseErrorKind::Expected("a valid escape")),
            _ => return Err(ParseErrorKind::Expected("`\"` to end the string")),
        };
        self.take(2);
        Ok(Ok(character))
    }

    fn unicode_escape(&mut self) -> Result<Result<char, u16>, ParseErrorKind> {
        let first = escaped_unit(self.rest)
            .ok_or(ParseErrorKind::Expected("four hex digits after `\\u`"))?;
        let units = [Some(first), escaped_unit(&self.rest[6..])];
        let character = char::decode_utf16(units.into_iter().flatten()).next().and_then(Result::ok);
        self.take(6 * character.map_or(1, char::len_utf16));
        Ok(character.ok_or(first))
    }

    #[inline]
    fn number(&mut self) -> Result<Number, ParseErrorKind> {
        let start = self.rest;
        self.eat("-");
        if !self.eat("0") {
            self.digits()?;
        }
        if self.eat(".") {
            self.digits()?;
        }
        if self.eat("e") || self.eat("E") {
            let _signed = self.eat("+") || self.eat("-");
            self.digits()?;
        }
        let read =
            if self.like_python { Number::from_python_literal } else { Number::from_literal };
        read(&start[..start.len() - self.rest.len()]).ok_or(ParseErrorKind::NumberTooLarge)
    }

    fn digits(&mut self) -> Result<(), ParseErrorKind> {
        let count = self.rest.bytes().take_while(u8::is_ascii_digit).count();
        if self.take(count).is_empty() { Err(ParseErrorKind::Expected("a digit")) } else { Ok(()) }
    }

    /// Skips white space and peeks at what follows.
    #[inline]
    fn next_token(&mut self) -> Option<u8> {
        while let [b' ' | b'\t' | b'\n' | b'\r', ..] = self.rest.as_bytes() {
            self.take(1);
        }
        self.rest.bytes().next()
    }

    #[inline]
    fn eat_token(&mut self, token: &str) -> bool {
        self.next_token();
        self.eat(token)
    }

    #[inline]
    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    #[inline]
    fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.rest = rest;
        taken
    }
}

/// The code unit of a leading `\uXXXX`.
fn escaped_unit(text: &str) -> Option<u16> {
    let digits = text.strip_prefix("\\u")?.get(..4)?;
    digits.chars().try_fold(0, |unit, digit| Some(unit << 4 | digit.to_digit(16)? as u16))
}
