//! How one value is written in a path, a query or a form: OpenAPI's styles and media types.

use std::borrow::Cow;
use std::{mem, slice};

use custody_evidence::Json;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::error::Problem;
use super::types::{JsonType, Types};
use crate::wire::NOT_UNRESERVED;

/// What `allowReserved` still encodes: characters that are not allowed in a query or that structure it.
#[rustfmt::skip]
const DESPITE_ALLOW_RESERVED: &AsciiSet = &CONTROLS
    .add(b' ').add(b'"').add(b'#').add(b'%').add(b'&').add(b'+').add(b'<').add(b'=').add(b'>')
    .add(b'[').add(b'\\').add(b']').add(b'^').add(b'`').add(b'{').add(b'|').add(b'}');

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    /// The whole value as one text.
    Whole(Media),
    /// The same, but an array repeats the name for each item. This is the default in a form.
    PerItem(Media),
    Styled(Styled),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Media {
    /// A string as it is, and anything else as JSON.
    Text,
    Json,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Styled {
    pub style: Style,
    pub explode: bool,
    pub allow_reserved: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Simple,
    Label,
    Matrix,
    Form,
    SpaceDelimited,
    PipeDelimited,
    DeepObject,
}

/// Takes a name as it is, and its percent-encoded value.
pub type Emit<'a> = &'a mut dyn FnMut(&str, &str) -> Result<(), Problem>;

impl Format {
    /// Nested values as `a[b][0]=c`, which is how Stripe, Rails and PHP read them.
    pub const BRACKETS: Self =
        Self::Styled(Styled { style: Style::DeepObject, explode: true, allow_reserved: false });

    /// Whether `value` is left out, as RFC 6570 leaves out what it calls undefined.
    pub fn omits(self, value: &Json) -> bool {
        match (self, value) {
            (Self::Whole(_), _) => false,
            (_, Json::Null) => true,
            (_, Json::Array(items)) => items.is_empty(),
            (Self::Styled(_), Json::Object(members)) => members.is_empty(),
            _ => false,
        }
    }

    /// Whether an object's keys become names of their own in a query or form.
    pub fn spreads_objects(self) -> bool {
        matches!(self, Self::Styled(it) if it.explode && it.style != Style::DeepObject)
    }

    /// What takes the place of `{name}` in a path.
    pub fn in_path(self, name: &str, value: &Json) -> Result<String, Problem> {
        let Styled { style, explode, .. } = match self {
            Self::Whole(media) | Self::PerItem(media) => return Ok(encode(&media.text(value)?)),
            Self::Styled(styled) => styled,
        };
        let kind = JsonType::of(value);
        let is_exploded = explode && matches!(kind, JsonType::Array | JsonType::Object);
        let is_named = style == Style::Matrix || (explode && kind == JsonType::Object);
        let (mut path, mut lead) = (String::new(), self.path_prefix());
        let separator = if lead.is_empty() { "," } else { lead };
        self.write(name, value, &Types::any(), &mut |name, value| {
            let part = match is_named {
                false => value.into(),
                true if style == Style::Matrix && value.is_empty() => encode(name),
                true => format!("{}={value}", encode(name)),
            };
            if is_exploded {
                expect_no(separator, &part)?;
            }
            path.extend([mem::replace(&mut lead, separator), &part]);
            Ok(())
        })?;
        Ok(path)
    }

    /// What a value in a path begins with.
    pub fn path_prefix(self) -> &'static str {
        match self {
            Self::Styled(Styled { style: Style::Label, .. }) => ".",
            Self::Styled(Styled { style: Style::Matrix, .. }) => ";",
            _ => "",
        }
    }

    /// Emits the pairs that stand for `value` in a query or form.
    pub fn write(self, name: &str, value: &Json, types: &Types, emit: Emit) -> Result<(), Problem> {
        let (media, values) = match (self, value) {
            _ if self.omits(value) => return Ok(()),
            (Self::Styled(styled), _) => return styled.write(name, value, types, emit),
            (Self::PerItem(media), Json::Array(items)) => (media, items.as_slice()),
            (Self::Whole(media) | Self::PerItem(media), _) => (media, slice::from_ref(value)),
        };
        if self == Self::PerItem(Media::Text) && values.iter().any(Json::is_null) {
            return Err(Problem::Unrepresentable("a null"));
        }
        values.iter().try_for_each(|value| emit(name, &encode(&media.text(value)?)))
    }
}

impl Media {
    pub fn text(self, value: &Json) -> Result<Cow<'_, str>, Problem> {
        match (self, value) {
            (Self::Text, Json::String(text)) => Ok(text.as_str().into()),
            (Self::Text, Json::IllFormedString(_)) => Err(Problem::IllFormed),
            _ => Ok(value.to_exact().into()),
        }
    }
}

impl Styled {
    /// What separates the items or members within one value, as a server sees it after decoding.
    pub fn delimiter(self) -> Option<char> {
        match (self.style, self.explode) {
            (Style::DeepObject, _) => None,
            (Style::Label, true) => Some('.'),
            (Style::Matrix, true) => Some(';'),
            (Style::Simple, _) | (Style::Label | Style::Matrix | Style::Form, false) => Some(','),
            (Style::SpaceDelimited, false) => Some(' '),
            (Style::PipeDelimited, false) => Some('|'),
            (Style::Form | Style::SpaceDelimited | Style::PipeDelimited, true) => None,
        }
    }

    fn write(self, name: &str, value: &Json, types: &Types, emit: Emit) -> Result<(), Problem> {
        match value {
            _ if self.style == Style::DeepObject => self.nest(name, value, types, emit),
            Json::Array(items) if self.explode => {
                items.iter().try_for_each(|item| emit(name, &self.scalar(item)?))
            }
            Json::Object(members) if self.explode => {
                members.iter().try_for_each(|(key, it)| emit(plain_key(key)?, &self.scalar(it)?))
            }
            Json::Array(items) => emit(name, &self.join(items.iter().map(|it| self.scalar(it)))?),
            Json::Object(members) => {
                let parts =
                    members.iter().flat_map(|(key, it)| [Ok(self.encode(key)), self.scalar(it)]);
                emit(name, &self.join(parts)?)
            }
            scalar => emit(name, &self.scalar(scalar)?),
        }
    }

    fn join(self, parts: impl Iterator<Item = Result<String, Problem>>) -> Result<String, Problem> {
        let separator = match self.style {
            Style::SpaceDelimited => "%20",
            Style::PipeDelimited => "%7C",
            _ => ",",
        };
        let (mut joined, mut lead) = (String::new(), "");
        for part in parts {
            let part = part?;
            expect_no(separator, &part)?;
            joined.extend([mem::replace(&mut lead, separator), &part]);
        }
        Ok(joined)
    }

    /// OpenAPI defines one level of `deepObject`. Below it, and for arrays, this writes what the
    /// APIs that use the style expect: `a[b][0]=1`.
    fn nest(self, name: &str, value: &Json, types: &Types, emit: Emit) -> Result<(), Problem> {
        match value {
            Json::Array(items) if !items.is_empty() => {
                let types = types.items();
                let mut items = items.iter().enumerate();
                items.try_for_each(|(at, it)| self.nest(&format!("{name}[{at}]"), it, &types, emit))
            }
            Json::Object(members)
                if types.allows(JsonType::Array) && members.get("0").is_some() =>
            {
                Err(Problem::Key("0".into()))
            }
            Json::Object(members) if !members.is_empty() => {
                members.iter().try_for_each(|(key, it)| {
                    self.nest(&format!("{name}[{}]", plain_key(key)?), it, &types.member(key), emit)
                })
            }
            Json::Array(_) | Json::Object(_) => {
                Err(Problem::Unrepresentable("an empty array or object"))
            }
            scalar => emit(name, &self.scalar(scalar)?),
        }
    }

    fn scalar(self, value: &Json) -> Result<String, Problem> {
        match value {
            Json::Null => Err(Problem::Unrepresentable("a null")),
            Json::Array(_) | Json::Object(_) => {
                Err(Problem::Unrepresentable("an array or object inside another"))
            }
            scalar => Ok(self.encode(&Media::Text.text(scalar)?)),
        }
    }

    fn encode(self, text: &str) -> String {
        if !self.allow_reserved {
            return encode(text);
        }
        let encode = |text| utf8_percent_encode(text, DESPITE_ALLOW_RESERVED);
        let mut parts = text.split('%');
        let mut encoded = encode(parts.next().unwrap_or_default()).to_string();
        for part in parts {
            // What is percent-encoded already passes as it is.
            let digits = part.as_bytes().first_chunk::<2>();
            let is_escape = digits.is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit));
            encoded.push_str(if is_escape { "%" } else { "%25" });
            encoded.extend(encode(part));
        }
        encoded
    }
}

pub fn encode(text: &str) -> String {
    utf8_percent_encode(text, NOT_UNRESERVED).to_string()
}

/// Some separators look the same on the wire as they do inside an encoded value.
fn expect_no(separator: &str, encoded: &str) -> Result<(), Problem> {
    match encoded.to_ascii_uppercase().contains(separator) {
        true => Err(Problem::Separator(percent_decode_str(separator).decode_utf8_lossy().into())),
        false => Ok(()),
    }
}

pub fn plain_key(key: &str) -> Result<&str, Problem> {
    if key.is_empty() || key.contains(['[', ']']) { Err(Problem::Key(key.into())) } else { Ok(key) }
}
