//! JSON as evidence needs it.
//!
//! A general-purpose value type loses what a receipt must keep: it merges duplicate keys, rounds
//! long integers and cannot hold half a surrogate pair. [`Json`] refuses the first and keeps the
//! others, so that one parsed value can be checked, forwarded and recorded.

mod convert;
mod number;
mod object;
mod parse;
mod size;
mod style;
#[cfg(test)]
mod tests;
mod write;

use std::ops::Index;

use smol_str::SmolStr;

pub use convert::ShapeError;
pub use number::Number;
pub use object::Object;
pub use parse::{DEFAULT_DEPTH, ParseError, ParseErrorKind};
pub use size::Size;
pub use style::Style;

/// A JSON value. Strings are shared, so a clone costs little however long they are.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Json {
    /// `null`
    #[default]
    Null,
    /// `true` or `false`
    Bool(bool),
    /// A number, with its digits as they were written.
    Number(Number),
    /// A string.
    String(SmolStr),
    /// A string that holds a lone surrogate, as JavaScript makes by cutting text short: its UTF-16 units.
    IllFormedString(Box<[u16]>),
    /// An array.
    Array(Vec<Json>),
    /// An object.
    Object(Object),
}

static NULL: Json = Json::Null;

impl Json {
    /// The member `key`, if this is an object that has it.
    pub fn get(&self, key: &str) -> Option<&Json> {
        self.as_object()?.get(key)
    }

    /// The value that `keys` lead to through nested objects.
    pub fn at<K: AsRef<str>>(&self, keys: impl IntoIterator<Item = K>) -> Option<&Json> {
        keys.into_iter().try_fold(self, |value, key| value.get(key.as_ref()))
    }

    /// Like [`Json::at`], for changing the value.
    pub fn at_mut<K: AsRef<str>>(
        &mut self,
        keys: impl IntoIterator<Item = K>,
    ) -> Option<&mut Json> {
        keys.into_iter().try_fold(self, |value, key| value.as_object_mut()?.get_mut(key.as_ref()))
    }

    /// Whether this is `null`.
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// The boolean, if this is one.
    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(value) = self { Some(*value) } else { None }
    }

    /// Whether this is `true` itself. A missing member, `"true"` and `1` are not.
    pub fn is_true(&self) -> bool {
        matches!(self, Self::Bool(true))
    }

    /// The number, if this is a whole one in range. `2.0` is 2.
    pub fn as_i64(&self) -> Option<i64> {
        if let Self::Number(number) = self { number.as_i64() } else { None }
    }

    /// The number, if this is a whole one that is not negative.
    pub fn as_u64(&self) -> Option<u64> {
        self.as_i64()?.try_into().ok()
    }

    /// The text, if this is a well-formed string.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    /// The value that a string spells, such as a time or a digest.
    pub fn parse_str<T: std::str::FromStr>(&self) -> Option<T> {
        self.as_str()?.parse().ok()
    }

    /// The items, if this is an array.
    pub fn as_array(&self) -> Option<&[Json]> {
        if let Self::Array(items) = self { Some(items) } else { None }
    }

    /// The items of an array; none for any other value.
    pub fn items(&self) -> &[Json] {
        self.as_array().unwrap_or_default()
    }

    /// The members, if this is an object.
    pub fn as_object(&self) -> Option<&Object> {
        if let Self::Object(object) = self { Some(object) } else { None }
    }

    /// An object's members. Any other value has none.
    pub fn members(&self) -> impl Iterator<Item = (&SmolStr, &Json)> {
        self.as_object().into_iter().flat_map(Object::iter)
    }

    /// A string's own text, or any other value as compact JSON.
    pub fn to_plain_text(&self) -> String {
        self.as_str().map_or_else(|| self.to_compact(), str::to_owned)
    }

    /// The members, for changing, if this is an object.
    pub fn as_object_mut(&mut self) -> Option<&mut Object> {
        if let Self::Object(object) = self { Some(object) } else { None }
    }

    /// The members, by value, if this is an object.
    pub fn into_object(self) -> Option<Object> {
        if let Self::Object(object) = self { Some(object) } else { None }
    }

    /// The path, such as `.items[2].id`, of the first integer that canonical JSON would round.
    pub fn first_unsafe_integer(&self) -> Option<String> {
        match self {
            Self::Number(number) => number.is_unsafe_integer().then(String::new),
            Self::Array(items) => items
                .iter()
                .enumerate()
                .find_map(|(i, item)| Some(format!("[{i}]{}", item.first_unsafe_integer()?))),
            Self::Object(object) => object
                .iter()
                .find_map(|(key, value)| Some(format!(".{key}{}", value.first_unsafe_integer()?))),
            _ => None,
        }
    }
}

/// A missing member, or a member of something that is no object, reads as `null`.
impl Index<&str> for Json {
    type Output = Json;

    fn index(&self, key: &str) -> &Json {
        self.get(key).unwrap_or(&NULL)
    }
}

impl PartialEq<str> for Json {
    fn eq(&self, text: &str) -> bool {
        self.as_str() == Some(text)
    }
}

impl PartialEq<&str> for Json {
    fn eq(&self, text: &&str) -> bool {
        self == *text
    }
}

/// Builds an [`Object`] from distinct literal keys and anything that converts into [`Json`].
#[macro_export]
macro_rules! object {
    ($($key:literal: $value:expr),* $(,)?) => {
        $crate::json::Object::from_distinct(vec![
            $(($crate::json::Object::key($key), $crate::json::Json::from($value))),*
        ])
    };
}
