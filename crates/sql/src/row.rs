//! The rows of a query, and the conversion of their columns into Rust types.

use std::vec;

use custody_evidence::receipt::{Status, Summary};
use custody_evidence::{Digest, Envelope, Time, operation};
use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use uuid::Uuid;

use crate::{Error, Result, Value};

/// The columns of a row that have not been read yet.
#[derive(Clone)]
pub struct Row(vec::IntoIter<Value<'static>>);

impl Row {
    pub(crate) fn new(columns: Vec<Value<'static>>) -> Self {
        Self(columns.into_iter())
    }

    /// Reads a `T` from the next column or columns.
    pub fn read<T: Decode>(&mut self) -> Result<T> {
        T::decode(self)
    }

    /// The bytes of text and blobs in the remaining columns.
    pub(crate) fn size(&self) -> usize {
        self.0.as_slice().iter().map(Value::size).sum()
    }

    /// The remaining columns, unconverted.
    pub fn into_columns(self) -> Vec<Value<'static>> {
        self.0.collect()
    }

    /// Deserializes a `T` from an object that has the columns under their `names`.
    pub(crate) fn deserialize<T: DeserializeOwned>(self, names: &[String]) -> Result<T> {
        let columns = self.0.map(|column| match column {
            Value::Null => Json::Null,
            Value::Integer(number) => number.into(),
            Value::Text(text) => text.into(),
            Value::Blob(bytes) => bytes.into_owned().into(),
        });
        let object = Json::Object(names.iter().cloned().zip(columns).collect());
        serde_json::from_value(object).map_err(|error| Error::Damaged(error.to_string()))
    }
}

/// A type that can be read from the next column or columns of a row.
pub trait Decode: Sized {
    /// Takes as many columns from `row` as the type needs.
    fn decode(row: &mut Row) -> Result<Self>;
}

/// Takes all remaining columns, unconverted.
impl Decode for Row {
    fn decode(row: &mut Row) -> Result<Self> {
        Ok(Self(std::mem::take(&mut row.0)))
    }
}

macro_rules! decode_columns {
    ($($variant:ident($name:ident) => $type:ty: $value:expr;)*) => {$(
        impl Decode for $type {
            fn decode(row: &mut Row) -> Result<Self> {
                let value = match row.0.next() {
                    Some(Value::$variant($name)) => $value,
                    _ => None,
                };
                let problem = concat!("a column holds no valid ", stringify!($type));
                value.ok_or_else(|| Error::Damaged(problem.to_owned()))
            }
        }
    )*};
}

decode_columns! {
    Integer(number) => i64: Some(number);
    Integer(number) => u64: number.try_into().ok();
    Integer(number) => bool: Some(number != 0);
    Integer(millis) => Time: Some(Time::from_millis(millis));
    Text(text) => String: Some(text.into_owned());
    Text(name) => Status: Status::named(&name);
    Text(name) => operation::Status: operation::Status::named(&name);
    Text(text) => Envelope: Envelope::parse(&*text).ok();
    Blob(bytes) => Vec<u8>: Some(bytes.into_owned());
    Blob(bytes) => Uuid: Uuid::from_slice(&bytes).ok();
    Blob(bytes) => Digest: bytes[..].try_into().ok().map(Digest);
}

/// Reads `None` if the next column is null. That skips only one column, so an optional type of
/// several columns must be read last.
impl<T: Decode> Decode for Option<T> {
    fn decode(row: &mut Row) -> Result<Self> {
        if row.0.as_slice().first() == Some(&Value::Null) {
            row.0.next();
            return Ok(None);
        }
        row.read().map(Some)
    }
}

/// Reads the columns `id, time, agent, principal, tool, status`.
impl Decode for Summary {
    fn decode(row: &mut Row) -> Result<Self> {
        let (id, time, agent, principal, tool, status) = row.read()?;
        Ok(Self { id, time, agent, principal, tool, status })
    }
}

macro_rules! decode_tuples {
    ($(($($part:ident),*))*) => {$(
        impl<$($part: Decode),*> Decode for ($($part),*) {
            fn decode(row: &mut Row) -> Result<Self> {
                Ok(($(row.read::<$part>()?),*))
            }
        }
    )*};
}

decode_tuples! { (A, B) (A, B, C) (A, B, C, D) (A, B, C, D, E) (A, B, C, D, E, F) }
