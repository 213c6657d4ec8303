//! Our types as parameters and as columns.

use std::borrow::Cow;
use std::vec;

use custody_evidence::receipt::{Status, Summary};
use custody_evidence::{Digest, Envelope, Time, operation};
use uuid::Uuid;

use crate::{Error, Kind, Result, Standing};

/// A parameter or a column.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value<'a> {
    Null,
    Integer(i64),
    Text(Cow<'a, str>),
    Blob(Cow<'a, [u8]>),
}

impl Value<'_> {
    /// The bytes of a text or a blob.
    pub fn size(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Blob(bytes) => bytes.len(),
            Self::Null | Self::Integer(_) => 0,
        }
    }
}

/// An array of parameters.
macro_rules! values {
    ($($value:expr),* $(,)?) => { [$($crate::sql::Value::from($value)),*] };
}
pub(crate) use values;

macro_rules! parameters {
    ($($name:ident: $type:ty => $value:expr;)*) => {$(
        impl<'a> From<$type> for Value<'a> {
            fn from($name: $type) -> Self {
                $value
            }
        }
    )*};
}

parameters! {
    number: i64 => Self::Integer(number);
    number: u64 => Self::Integer(number.try_into().unwrap_or(i64::MAX));
    number: usize => Self::from(number as u64);
    flag: bool => Self::Integer(flag.into());
    time: Time => Self::Integer(time.millis());
    kind: Kind => Self::Integer(kind as i64);
    text: &'a str => Self::Text(text.into());
    text: &'a String => Self::Text(text.into());
    text: String => Self::Text(text.into());
    status: Status => Self::from(status.as_str());
    envelope: &Envelope => Self::from(envelope.to_json().to_exact());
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

/// The columns of a row that have not been read yet.
pub(crate) struct Row(vec::IntoIter<Value<'static>>);

impl Row {
    pub fn new(columns: Vec<Value<'static>>) -> Self {
        Self(columns.into_iter())
    }

    pub fn read<T: Decode>(&mut self) -> Result<T> {
        T::decode(self)
    }

    /// The bytes of text and blobs that are left.
    pub fn size(&self) -> usize {
        self.0.as_slice().iter().map(Value::size).sum()
    }

    pub fn into_columns(self) -> Vec<Value<'static>> {
        self.0.collect()
    }
}

/// A type that is read from the next column or columns.
pub(crate) trait Decode: Sized {
    fn decode(row: &mut Row) -> Result<Self>;
}

macro_rules! columns {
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

columns! {
    Integer(number) => i64: Some(number);
    Integer(number) => u64: number.try_into().ok();
    Integer(number) => bool: Some(number != 0);
    Integer(millis) => Time: Some(Time::from_millis(millis));
    Integer(number) => Kind: Kind::ALL.into_iter().find(|kind| *kind as i64 == number);
    Integer(number) => Standing: Standing::ALL.into_iter().find(|it| *it as i64 == number);
    Text(text) => String: Some(text.into_owned());
    Text(name) => Status: Status::named(&name);
    Text(name) => operation::Status: operation::Status::named(&name);
    Text(text) => Envelope: Envelope::parse(&*text).ok();
    Blob(bytes) => Vec<u8>: Some(bytes.into_owned());
    Blob(bytes) => Uuid: Uuid::from_slice(&bytes).ok();
    Blob(bytes) => Digest: bytes[..].try_into().ok().map(Digest);
}

/// `None` if the next column is null. For a type of several columns, this must be read last.
impl<T: Decode> Decode for Option<T> {
    fn decode(row: &mut Row) -> Result<Self> {
        if row.0.as_slice().first() == Some(&Value::Null) {
            row.0.next();
            return Ok(None);
        }
        row.read().map(Some)
    }
}

/// The columns `id, time, agent, principal, tool, status`.
impl Decode for Summary {
    fn decode(row: &mut Row) -> Result<Self> {
        let (id, time, agent, principal, tool, status) = row.read()?;
        Ok(Self { id, time, agent, principal, tool, status })
    }
}

macro_rules! tuples {
    ($(($($part:ident),*))*) => {$(
        impl<$($part: Decode),*> Decode for ($($part),*) {
            fn decode(row: &mut Row) -> Result<Self> {
                Ok(($(row.read::<$part>()?),*))
            }
        }
    )*};
}

tuples! { (A, B) (A, B, C) (A, B, C, D) (A, B, C, D, E) (A, B, C, D, E, F) }
