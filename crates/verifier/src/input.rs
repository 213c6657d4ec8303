//! Parses the input of a check, within limits on its size.

use std::borrow::Cow;

use custody_evidence::Json;
use custody_evidence::json::{DEFAULT_DEPTH, ParseError};

/// The largest input that a check takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Levels of arrays and objects.
    pub max_depth: usize,
    /// Rows in one chain.
    pub max_chain_entries: usize,
    /// Trust Records in one delegation chain.
    pub max_trace_records: usize,
}

impl Limits {
    /// The limits of a public service.
    pub const HOSTED: Self = Self { max_depth: 32, max_chain_entries: 2000, max_trace_records: 64 };
    /// The limits for local files.
    pub const LOCAL: Self = Self {
        max_depth: DEFAULT_DEPTH,
        max_chain_entries: usize::MAX,
        max_trace_records: usize::MAX,
    };
}

/// Evidence as the text of its file, or as a value that somebody else has parsed.
#[derive(Clone, Copy, Debug)]
pub enum Input<'a> {
    /// The file's bytes.
    Text(&'a [u8]),
    /// A value. Whoever parsed it may have turned `1.0` into `1`.
    Value(&'a Json),
}

impl<'a> From<&'a Json> for Input<'a> {
    fn from(json: &'a Json) -> Self {
        json.as_str().map_or(Self::Value(json), Self::from)
    }
}

impl<'a> From<&'a str> for Input<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.as_bytes())
    }
}

/// A value that was parsed as Python's `json` module would parse it.
pub(crate) struct Parsed<'a> {
    pub json: Cow<'a, Json>,
    /// A key that some object had twice. Only its last value is in `json`.
    pub repeated_key: Option<String>,
}

impl<'a> Input<'a> {
    /// The value, for formats in which a repeated key is an error.
    pub(crate) fn strict(self, limits: &Limits) -> Result<Cow<'a, Json>, ParseError> {
        match self {
            Self::Text(text) => Json::parse_to_depth(text, limits.max_depth).map(Cow::Owned),
            Self::Value(json) => Ok(Cow::Borrowed(json)),
        }
    }

    /// The value, for formats that Python defines.
    pub(crate) fn lenient(self, limits: &Limits) -> Result<Parsed<'a>, ParseError> {
        match self {
            Self::Text(text) => {
                Json::parse_like_python(text, limits.max_depth).map(|(json, key)| Parsed {
                    json: Cow::Owned(json),
                    repeated_key: key.map(String::from),
                })
            }
            Self::Value(json) => Ok(Parsed { json: Cow::Borrowed(json), repeated_key: None }),
        }
    }

    /// The items of an array, or of text with one value on each line. It reads at most one line more
    /// than `max`, so that a caller can refuse a long input cheaply.
    pub(crate) fn list(
        self,
        max: usize,
        read: impl Fn(Input<'a>) -> Result<Cow<'a, Json>, ParseError>,
    ) -> Result<Vec<Json>, String> {
        if let Self::Text(text) = self
            && let text = trim_input(text)
            && !text.starts_with(b"[")
        {
            let lines =
                text.split(|byte| *byte == b'\n').filter(|line| !line.trim_ascii().is_empty());
            let read_line = |(index, line)| match read(Self::Text(line)) {
                Ok(json) => Ok(json.into_owned()),
                Err(error) => Err(format!("row {index}: {}", error.kind)),
            };
            return lines.take(max.saturating_add(1)).enumerate().map(read_line).collect();
        }
        match read(self).map_err(|error| error.to_string())?.into_owned() {
            Json::Array(items) => Ok(items),
            _ => Err("expected an array, or text with one JSON value on each line".into()),
        }
    }
}

/// Text without its byte order mark and the white space around it.
pub(crate) fn trim_input(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii()
}
