//! A small vocabulary for the shapes of closed JSON formats, and the check of a value against one.

use custody_evidence::{Json, Object, Time};

/// The largest integer that RFC 8785 can write.
pub const MAX_SAFE: i64 = (1 << 53) - 1;

/// What a value must be.
#[derive(Clone, Copy)]
pub enum Shape {
    /// Whatever passes the test. The words end the sentence "it must be ...".
    Such(&'static str, fn(&Json) -> bool),
    /// A whole number between two bounds, both included.
    Between(i64, i64),
    /// One of some strings.
    OneOf(&'static [&'static str]),
    /// An array, with the least and the most items that it may have.
    List(&'static Shape, usize, usize),
    /// An object with these members and no others.
    Record(&'static [Member]),
    /// All of several shapes.
    All(&'static [Shape]),
}

/// One member of a [`Shape::Record`].
#[derive(Clone, Copy)]
pub enum Member {
    /// It must be there.
    Must(&'static str, Shape),
    /// It may be left out.
    May(&'static str, Shape),
    /// It may be left out, or be null.
    Nullable(&'static str, Shape),
}

pub const TEXT: Shape = Shape::Such("a string", is_text);
pub const WORDS: Shape = Shape::Such("a non-empty string", has_text);
pub const FLAG: Shape = Shape::Such("true or false", |value| value.as_bool().is_some());
pub const URI: Shape = Shape::Such("a URI", is_uri);
pub const INSTANT: Shape =
    Shape::Such("an RFC 3339 time", |value| value.parse_str::<Time>().is_some());
pub const COUNT: Shape = Shape::Between(0, MAX_SAFE);
pub const POSITIVE: Shape = Shape::Between(1, MAX_SAFE);
pub const TEXTS: Shape = list(&TEXT);

/// An array of any length.
pub const fn list(item: &'static Shape) -> Shape {
    Shape::List(item, 0, usize::MAX)
}

impl Shape {
    /// Names the first place where `value` departs from this shape; `name` stands for the whole.
    pub fn check(&self, name: &str, value: &Json) -> Result<(), String> {
        self.departure(value).map_or(Ok(()), |rest| Err(format!("{name}{rest}")))
    }

    /// The path below `value`, followed by the fault.
    fn departure(&self, value: &Json) -> Option<String> {
        match *self {
            Self::Such(what, holds) => (!holds(value)).then(|| format!(" must be {what}")),
            Self::Between(least, most) => {
                let holds = value.as_i64().is_some_and(|number| (least..=most).contains(&number));
                (!holds).then(|| format!(" must be an integer from {least} to {most}"))
            }
            Self::OneOf(words) => (!words.iter().any(|word| value == word))
                .then(|| format!(" must be one of: {}", words.join(", "))),
            Self::List(item, least, most) => match value.as_array() {
                None => Some(" must be an array".into()),
                Some(items) if items.len() < least => {
                    Some(format!(" must have at least {least} items"))
                }
                Some(items) if items.len() > most => {
                    Some(format!(" must have at most {most} items"))
                }
                Some(items) => (items.iter().enumerate()).find_map(|(index, value)| {
                    Some(format!("[{index}]{}", item.departure(value)?))
                }),
            },
            Self::Record(members) => match value.as_object() {
                None => Some(" must be an object".into()),
                Some(object) => record_departure(members, object),
            },
            Self::All(shapes) => shapes.iter().find_map(|shape| shape.departure(value)),
        }
    }
}

impl Member {
    fn parts(&self) -> (&'static str, &Shape) {
        let (Self::Must(key, shape) | Self::May(key, shape) | Self::Nullable(key, shape)) = self;
        (key, shape)
    }
}

fn record_departure(members: &[Member], object: &Object) -> Option<String> {
    let is_known = |key: &str| members.iter().any(|member| member.parts().0 == key);
    if let Some(unknown) = object.keys().find(|key| !is_known(key)) {
        return Some(format!(" has the unknown member {unknown:?}"));
    }
    members.iter().find_map(|member| {
        let (key, shape) = member.parts();
        match (member, object.get(key)) {
            (Member::Must(..), None) => Some(format!(".{key} is missing")),
            (_, None) | (Member::Nullable(..), Some(Json::Null)) => None,
            (_, Some(value)) => Some(format!(".{key}{}", shape.departure(value)?)),
        }
    })
}

pub fn is_text(value: &Json) -> bool {
    value.as_str().is_some()
}

pub fn has_text(value: &Json) -> bool {
    text_is(value, |text| !text.is_empty())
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
