//! Declares the schemas of closed JSON formats, and validates values against them.

use custody_evidence::{Json, Object, Time};

/// The largest integer that RFC 8785 can write.
pub const MAX_SAFE_INTEGER: i64 = (1 << 53) - 1;

/// What a value must be.
#[derive(Clone, Copy)]
pub enum Schema {
    /// Any value that passes the predicate. The text completes the sentence "it must be ...".
    Predicate(&'static str, fn(&Json) -> bool),
    /// A whole number between two bounds, both included.
    Between(i64, i64),
    /// One of some strings.
    OneOf(&'static [&'static str]),
    /// An array, with its minimum and maximum length.
    List(&'static Schema, usize, usize),
    /// An object with these members and no others.
    Record(&'static [Member]),
    /// A value that fits all of these schemas.
    All(&'static [Schema]),
}

/// One member of a [`Schema::Record`].
#[derive(Clone, Copy)]
pub enum Member {
    /// It must be there.
    Required(&'static str, Schema),
    /// It may be left out.
    Optional(&'static str, Schema),
    /// It may be left out, or be null.
    Nullable(&'static str, Schema),
}

pub const STRING: Schema = Schema::Predicate("a string", is_text);
pub const NON_EMPTY: Schema =
    Schema::Predicate("a non-empty string", |value| text_is(value, |text| !text.is_empty()));
pub const BOOLEAN: Schema = Schema::Predicate("true or false", |value| value.as_bool().is_some());
pub const URI: Schema = Schema::Predicate("a URI", is_uri);
pub const TIMESTAMP: Schema =
    Schema::Predicate("an RFC 3339 time", |value| value.parse_str::<Time>().is_some());
pub const COUNT: Schema = Schema::Between(0, MAX_SAFE_INTEGER);
pub const POSITIVE: Schema = Schema::Between(1, MAX_SAFE_INTEGER);
pub const STRINGS: Schema = list(&STRING);

/// An array of any length.
pub const fn list(item: &'static Schema) -> Schema {
    Schema::List(item, 0, usize::MAX)
}

impl Schema {
    /// Reports the first place where `value` violates this schema. `name` is the root of its path.
    pub fn check(&self, name: &str, value: &Json) -> Result<(), String> {
        self.violation(value).map_or(Ok(()), |rest| Err(format!("{name}{rest}")))
    }

    /// The path to the first violation below `value`, followed by what is wrong there.
    fn violation(&self, value: &Json) -> Option<String> {
        match *self {
            Self::Predicate(what, is_ok) => (!is_ok(value)).then(|| format!(" must be {what}")),
            Self::Between(min, max) => {
                let is_ok = value.as_i64().is_some_and(|number| (min..=max).contains(&number));
                (!is_ok).then(|| format!(" must be an integer from {min} to {max}"))
            }
            Self::OneOf(words) => (!words.iter().any(|word| value == word))
                .then(|| format!(" must be one of: {}", words.join(", "))),
            Self::List(item, min, max) => match value.as_array() {
                None => Some(" must be an array".into()),
                Some(items) if items.len() < min => {
                    Some(format!(" must have at least {min} items"))
                }
                Some(items) if items.len() > max => Some(format!(" must have at most {max} items")),
                Some(items) => (items.iter().enumerate()).find_map(|(index, value)| {
                    Some(format!("[{index}]{}", item.violation(value)?))
                }),
            },
            Self::Record(members) => match value.as_object() {
                None => Some(" must be an object".into()),
                Some(object) => record_violation(members, object),
            },
            Self::All(shapes) => shapes.iter().find_map(|schema| schema.violation(value)),
        }
    }
}

impl Member {
    fn parts(&self) -> (&'static str, &Schema) {
        let (Self::Required(key, schema)
        | Self::Optional(key, schema)
        | Self::Nullable(key, schema)) = self;
        (key, schema)
    }
}

fn record_violation(members: &[Member], object: &Object) -> Option<String> {
    let is_known = |key: &str| members.iter().any(|member| member.parts().0 == key);
    if let Some(unknown) = object.keys().find(|key| !is_known(key)) {
        return Some(format!(" has the unknown member {unknown:?}"));
    }
    members.iter().find_map(|member| {
        let (key, schema) = member.parts();
        match (member, object.get(key)) {
            (Member::Required(..), None) => Some(format!(".{key} is missing")),
            (_, None) | (Member::Nullable(..), Some(Json::Null)) => None,
            (_, Some(value)) => Some(format!(".{key}{}", schema.violation(value)?)),
        }
    })
}

pub fn is_text(value: &Json) -> bool {
    value.as_str().is_some()
}

/// Whether `value` is a string that passes `test`.
pub fn text_is(value: &Json, test: impl Fn(&str) -> bool) -> bool {
    value.as_str().is_some_and(test)
}

/// Whether `value` begins with a URI's scheme.
pub fn is_uri(value: &Json) -> bool {
    let is_scheme = |scheme: &str| {
        scheme.starts_with(|first: char| first.is_ascii_lowercase())
            && scheme
                .bytes()
                .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'+' | b'.' | b'-'))
    };
    text_is(value, |text| text.split_once(':').is_some_and(|(scheme, _)| is_scheme(scheme)))
}

/// Whether `value` is `prefix` and then that many lowercase hex digits.
pub fn is_hash(value: &Json, prefix: &str, digits: usize) -> bool {
    text_is(value, |text| text.strip_prefix(prefix).is_some_and(|hex| is_hex(hex, digits)))
}

pub fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}
