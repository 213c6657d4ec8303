//! Settings inside a resource, before their references are looked up.

use std::borrow::Cow;
use std::marker::PhantomData;

use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::schema::FILE_ONLY;
use crate::{FieldError, Lookup, Reader};

/// The fields of a `T` as a resource writes them. It has the schema of `T`, and deserializing it
/// checks the keys and types against that schema.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Unresolved<T> {
    fields: Value,
    #[serde(skip)]
    resolved: PhantomData<T>,
}

impl<T: JsonSchema + DeserializeOwned + 'static> Unresolved<T> {
    /// Looks the references up. `path` is the place of these fields in the resource.
    pub fn resolve(&self, path: &str, lookup: Lookup) -> Result<T, FieldError> {
        Reader::Resource(lookup).read(&self.fields, path)
    }

    /// The value that is written at a JSON pointer, for a caller that has no access to the Secrets.
    pub fn get<V: DeserializeOwned>(&self, pointer: &str) -> Option<V> {
        V::deserialize(self.fields.pointer(pointer)?).ok()
    }

    /// A copy that has only the fields with these keys.
    pub fn select(&self, keys: &[&str]) -> Self {
        let field = |key: &&str| Some((key.to_string(), self.fields.get(key)?.clone()));
        Self { fields: keys.iter().filter_map(field).collect(), resolved: PhantomData }
    }

    /// Replaces the field `key` with a string.
    pub fn set(&mut self, key: &str, value: &str) {
        self.fields[key] = value.into();
    }
}

impl<T> Default for Unresolved<T> {
    fn default() -> Self {
        Self { fields: Value::Object(serde_json::Map::new()), resolved: PhantomData }
    }
}

impl<'de, T: JsonSchema + 'static> Deserialize<'de> for Unresolved<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields = Value::deserialize(deserializer)?;
        Reader::ResourceShape.resolve::<Self>(&fields, "").map_err(D::Error::custom)?;
        Ok(Self { fields, resolved: PhantomData })
    }
}

impl<T: JsonSchema> JsonSchema for Unresolved<T> {
    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = T::json_schema(generator);
        let remove_file_only = |schema: &mut Schema| {
            if let Some(Value::Object(fields)) = schema.get_mut("properties") {
                fields.retain(|_, field| field.get(FILE_ONLY).is_none());
            }
        };
        RecursiveTransform(remove_file_only).transform(&mut schema);
        schema
    }
}
