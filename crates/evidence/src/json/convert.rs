//! Conversions between [`Json`], Rust types and serde.

use std::fmt;

use serde::de::{DeserializeOwned, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use smol_str::SmolStr;

use super::{Json, Number, Object};

/// A value that is JSON, but not of the expected shape.
#[derive(Debug, thiserror::Error)]
#[error("{}{problem}", if path == "." { String::new() } else { format!("{path}: ") })]
pub struct ShapeError {
    /// The field at fault, such as `upstreams[0].url`.
    pub path: String,
    /// What is wrong with it.
    pub problem: String,
}

impl Json {
    /// Reads a typed value; an error names the field at fault.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, ShapeError> {
        serde_path_to_error::deserialize(Value::from(self)).map_err(|error| ShapeError {
            path: error.path().to_string(),
            problem: error.inner().to_string(),
        })
    }

    /// The JSON form of one of our own types.
    ///
    /// # Panics
    /// If the type has no JSON form, as a map whose keys are not strings.
    pub fn encode(value: &impl Serialize) -> Self {
        serde_json::to_value(value).expect("the type serializes to JSON").into()
    }

    /// Indented text that ends in a newline, for a file that people may open.
    pub fn to_pretty(&self) -> String {
        format!("{:#}\n", Value::from(self))
    }
}

macro_rules! json_from {
    ($($source:ty => |$value:ident| $json:expr;)*) => {$(
        impl From<$source> for Json {
            fn from($value: $source) -> Self {
                $json
            }
        }
    )*};
}

json_from! {
    bool => |value| Self::Bool(value);
    i32 => |value| Self::Number(Number::from_integer(value.into()));
    i64 => |value| Self::Number(Number::from_integer(value.into()));
    u32 => |value| Self::Number(Number::from_integer(value.into()));
    u64 => |value| Self::Number(Number::from_integer(value.into()));
    usize => |value| Self::Number(Number::from_integer(value as i128));
    &str => |text| Self::String(text.into());
    &String => |text| Self::String(text.into());
    String => |text| Self::String(text.into());
    &SmolStr => |text| Self::String(text.clone());
    SmolStr => |text| Self::String(text);
    uuid::Uuid => |id| Self::String(SmolStr::new(id.hyphenated().encode_lower(&mut [0; 36])));
    &Json => |json| json.clone();
    &Object => |object| Self::Object(object.clone());
    Object => |object| Self::Object(object);
}

impl<T: Into<Json>> From<Option<T>> for Json {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<T: Into<Json>> From<Vec<T>> for Json {
    fn from(items: Vec<T>) -> Self {
        items.into_iter().collect()
    }
}

impl<T: Into<Json>> FromIterator<T> for Json {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::Array(items.into_iter().map(Into::into).collect())
    }
}

impl From<Value> for Json {
    fn from(value: Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(value) => Self::Bool(value),
            Value::Number(number) => {
                Number::from_literal(&number.to_string()).map_or(Self::Null, Self::Number)
            }
            Value::String(text) => text.into(),
            Value::Array(items) => items.into(),
            Value::Object(members) => Self::Object(members.into_iter().collect()),
        }
    }
}

/// This loses what `Value` cannot hold: digits beyond 64 bits, and lone surrogates.
impl From<&Json> for Value {
    fn from(json: &Json) -> Self {
        match json {
            Json::Null => Self::Null,
            Json::Bool(value) => Self::Bool(*value),
            Json::Number(number) => match (number.as_i64(), number.as_str().parse::<u64>()) {
                (Some(whole), _) => whole.into(),
                (None, Ok(whole)) => whole.into(),
                (None, Err(_)) => number.as_f64().into(),
            },
            Json::String(text) => text.as_str().into(),
            Json::IllFormedString(units) => String::from_utf16_lossy(units).into(),
            Json::Array(items) => items.iter().collect(),
            Json::Object(object) => {
                Self::Object(object.iter().map(|(k, v)| (k.to_string(), v.into())).collect())
            }
        }
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::String(text) => serializer.serialize_str(text),
            Self::Array(items) => serializer.collect_seq(items),
            Self::Object(object) => serializer.collect_map(object.iter()),
            scalar => Value::from(scalar).serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue)
    }
}

/// Not `Value`'s own visitor, which takes an object with one reserved key for the JSON text in it.
struct AnyValue;

macro_rules! visit_scalars {
    ($($method:ident($type:ty)),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Json, E> {
            Ok(Value::from(value).into())
        }
    )*};
}

impl<'de> Visitor<'de> for AnyValue {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    visit_scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64));

    fn visit_unit<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_none<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_str<E>(self, text: &str) -> Result<Json, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Json, A::Error> {
        std::iter::from_fn(|| items.next_element::<Json>().transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Json, A::Error> {
        let members = std::iter::from_fn(|| members.next_entry::<SmolStr, Json>().transpose());
        members.collect::<Result<_, _>>().map(Json::Object)
    }
}
