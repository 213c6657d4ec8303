//! SQL values, and the conversion of Rust types into statement parameters.

use std::borrow::Cow;

use custody_evidence::receipt::Status;
use custody_evidence::{Digest, Time};
use serde::Serialize;
use serde_json::Value as Json;
use uuid::Uuid;

/// The value of a parameter or a column.
#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    /// `NULL`.
    Null,
    /// An `INTEGER` in SQLite, and a `BIGINT` in Postgres.
    Integer(i64),
    /// A `TEXT`.
    Text(Cow<'a, str>),
    /// A `BLOB` in SQLite, and a `BYTEA` in Postgres.
    Blob(Cow<'a, [u8]>),
}

impl Value<'_> {
    /// Converts `value` to the integer or the text that it serializes as.
    pub fn serialized(value: &impl Serialize) -> Self {
        match serde_json::to_value(value).expect("a parameter is plain data") {
            Json::Null => Self::Null,
            Json::Number(number) => number.as_i64().unwrap_or(i64::MAX).into(),
            Json::String(text) => text.into(),
            other => other.to_string().into(),
        }
    }

    pub(crate) fn to_static(&self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Integer(number) => Value::Integer(*number),
            Self::Text(text) => text.to_string().into(),
            Self::Blob(bytes) => bytes.to_vec().into(),
        }
    }

    /// The length in bytes of a text or a blob, and otherwise 0.
    pub fn size(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Blob(bytes) => bytes.len(),
            Self::Null | Self::Integer(_) => 0,
        }
    }
}

/// Makes an array of parameters. A time becomes milliseconds, and an id or a digest becomes a blob.
#[macro_export]
macro_rules! values {
    ($($value:expr),* $(,)?) => { [$($crate::Value::from($value)),*] };
}

/// Returns `$1, $2` and so on, for `count` parameters.
pub fn placeholders(count: usize) -> String {
    (1..=count).map(|number| format!("${number}")).collect::<Vec<_>>().join(", ")
}

macro_rules! impl_from {
    ($($name:ident: $type:ty => $value:expr;)*) => {$(
        impl<'a> From<$type> for Value<'a> {
            fn from($name: $type) -> Self {
                $value
            }
        }
    )*};
}

impl_from! {
    number: i64 => Self::Integer(number);
    number: u64 => Self::Integer(number.try_into().unwrap_or(i64::MAX));
    number: usize => Self::from(number as u64);
    flag: bool => Self::Integer(flag.into());
    time: Time => Self::Integer(time.millis());
    text: &'a str => Self::Text(text.into());
    text: &'a String => Self::Text(text.into());
    text: String => Self::Text(text.into());
    status: Status => Self::from(status.as_str());
    bytes: &'a [u8] => Self::Blob(bytes.into());
    bytes: Vec<u8> => Self::Blob(bytes.into());
    id: &'a Uuid => Self::from(&id.as_bytes()[..]);
    digest: &'a Digest => Self::from(&digest.0[..]);
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, T::into)
    }
}
