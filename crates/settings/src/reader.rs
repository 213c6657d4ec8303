//! Reads settings from a `gateway.json` or from a resource, guided by their JSON Schema.
//!
//! The reader walks a document and its schema together. It checks each key and type, and replaces
//! each reference by the value that it names. The result has the same form for both kinds of
//! document, and serde turns it into the settings' types.

use std::any::TypeId;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use custody_evidence::{Digest, PublicKey};
use parking_lot::Mutex;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use url::Url;

use crate::schema::{FILE_KEY, KIND, Kind};
use crate::{AtField, FieldError, Interval};

/// Returns the secret, text or public key that a reference names, as a JSON string. If it returns
/// null, the value is left out of its list.
pub type Lookup<'a> = &'a dyn Fn(Kind, &Value) -> Result<Value, String>;

/// Reads one kind of document.
#[derive(Clone, Copy)]
pub enum Reader<'a> {
    /// Reads a `gateway.json`.
    File(Lookup<'a>),
    /// Reads part of a resource.
    Resource(Lookup<'a>),
    /// Checks the keys and types of part of a resource, and looks nothing up.
    ResourceShape,
}

impl Reader<'_> {
    /// Reads `value` as a `T`. `path` is its place in the document, for errors.
    pub fn read<T>(self, value: &Value, path: &str) -> Result<T, FieldError>
    where
        T: JsonSchema + DeserializeOwned + 'static,
    {
        serde_path_to_error::deserialize(self.resolve::<T>(value, path)?).at(path)
    }

    /// Checks `value` against the schema of `T`, and returns it with its references replaced.
    pub fn resolve<T: JsonSchema + 'static>(
        self,
        value: &Value,
        path: &str,
    ) -> Result<Value, FieldError> {
        self.value(&schema_of::<T>(), value, path)
    }

    fn value(self, schema: &Value, value: &Value, path: &str) -> Result<Value, FieldError> {
        if let (Some(kind), Self::File(lookup) | Self::Resource(lookup)) = (kind_of(schema), self) {
            return convert(kind, value, path, lookup);
        }
        // The schema leaves such a value to the user, as it does a tool's `inputSchema`.
        if schema["x-kubernetes-preserve-unknown-fields"] == true {
            return Ok(value.clone());
        }
        check_type(schema, value).at(path)?;
        match value {
            Value::Array(items) => {
                let item = |(i, item)| self.value(&schema["items"], item, &format!("{path}[{i}]"));
                let items = items.iter().enumerate().map(item);
                items.filter(|item| !matches!(item, Ok(Value::Null))).collect()
            }
            Value::Object(members) => {
                match (&schema["properties"], &schema["additionalProperties"]) {
                    (Value::Object(fields), _) => self.fields(schema, fields, members, path),
                    (_, entry @ Value::Object(_)) => (members.iter())
                        .map(|(key, value)| Ok((key, self.value(entry, value, &join(path, key))?)))
                        .collect(),
                    _ => Ok(value.clone()),
                }
            }
            _ => Ok(value.clone()),
        }
    }

    /// Reads the members of a struct. A null counts as absent, as it does to the API server.
    fn fields(
        self,
        schema: &Value,
        fields: &Map<String, Value>,
        members: &Map<String, Value>,
        path: &str,
    ) -> Result<Value, FieldError> {
        let keys: Vec<_> = fields.iter().map(|(name, field)| self.key(name, field)).collect();
        if let Some(unknown) = members.keys().find(|key| !keys.contains(&key.as_str().into())) {
            let problem = format!("unknown field `{unknown}`, expected {}", one_of(&keys));
            return Err(FieldError::new(join(path, unknown), problem));
        }
        let mut resolved = Map::new();
        for ((name, field), key) in fields.iter().zip(keys) {
            if let Some(member) = members.get(&*key).filter(|member| !member.is_null()) {
                resolved.insert(name.clone(), self.value(field, member, &join(path, &key))?);
            } else if list(&schema["required"]).any(|required| required == name) {
                return Err(FieldError::new(path, format!("missing field `{key}`")));
            }
        }
        Ok(resolved.into())
    }

    /// The key that the field `name` has in this kind of document. In `gateway.json`, a secret's
    /// `xFrom` is `xEnv` and a text's `xFrom` is `xFile`, unless the field sets another key.
    fn key<'a>(self, name: &'a str, field: &'a Value) -> Cow<'a, str> {
        let Self::File(_) = self else { return name.into() };
        let kind = kind_of(field).or_else(|| kind_of(&field["additionalProperties"]));
        match (field[FILE_KEY].as_str(), name.strip_suffix("From"), kind) {
            (Some(key), ..) => key.into(),
            (_, Some(stem), Some(Kind::Secret)) => format!("{stem}Env").into(),
            (_, Some(stem), Some(Kind::Text)) => format!("{stem}File").into(),
            _ => name.into(),
        }
    }
}

/// Turns a value of `kind` into the form that its Rust type deserializes from.
fn convert(kind: Kind, value: &Value, path: &str, lookup: Lookup) -> Result<Value, FieldError> {
    match kind {
        Kind::Secret | Kind::Text => lookup(kind, value).at(path),
        Kind::PublicKey => {
            let pem = lookup(kind, value).at(path)?;
            Option::<PublicKey>::deserialize(&pem).at(path).map(|_| pem)
        }
        Kind::Digest => Digest::deserialize(value).at(path).map(|_| value.clone()),
        Kind::Url => match Url::deserialize(value) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(value.clone()),
            _ => Err(FieldError::new(path, "must be an http:// or https:// address")),
        },
        Kind::Duration => {
            let duration = if path.ends_with("Ms") {
                u64::deserialize(value).map(Duration::from_millis)
            } else if path.ends_with("Seconds") {
                u64::deserialize(value).map(Duration::from_secs)
            } else {
                Interval::deserialize(value).map(|interval| interval.duration())
            };
            Ok(json!(duration.at(path)?))
        }
    }
}

/// Checks a value's own type. Serde would do that too, but it cannot say where in a flattened
/// struct the value is.
fn check_type(schema: &Value, value: &Value) -> Result<(), String> {
    let variants = variants(schema);
    if !variants.is_empty() {
        return match value.as_str() {
            Some(name) if variants.contains(&name) => Ok(()),
            Some(name) => Err(format!("unknown variant `{name}`, expected {}", one_of(&variants))),
            None => Err(format!("must be {}", one_of(&variants))),
        };
    }
    let expect = |holds: bool, what| holds.then_some(()).ok_or(format!("must be {what}"));
    match list(&schema["type"]).next().and_then(Value::as_str) {
        Some("string") => expect(value.is_string(), "a string"),
        Some("boolean") => expect(value.is_boolean(), "true or false"),
        Some("array") => expect(value.is_array(), "a list"),
        Some("object") => expect(value.is_object(), "an object"),
        Some("integer") => check_integer(schema, value).map_err(|error| error.to_string()),
        _ => Ok(()),
    }
}

fn check_integer(schema: &Value, value: &Value) -> Result<(), serde_json::Error> {
    match schema["format"].as_str() {
        Some("uint8") => u8::deserialize(value).map(drop),
        Some("uint32") if schema["minimum"] == 1 => NonZeroU32::deserialize(value).map(drop),
        Some("uint32") => u32::deserialize(value).map(drop),
        Some("uint64") => u64::deserialize(value).map(drop),
        _ => i64::deserialize(value).map(drop),
    }
}

/// The names of an enum's variants. The list is empty for any other type.
fn variants(schema: &Value) -> Vec<&str> {
    let own = list(&schema["enum"]).chain(list(&schema["const"])).filter_map(Value::as_str);
    own.chain(list(&schema["oneOf"]).chain(list(&schema["anyOf"])).flat_map(variants)).collect()
}

/// The values of a keyword that may hold a list, one value or nothing.
fn list(keyword: &Value) -> std::slice::Iter<'_, Value> {
    match keyword {
        Value::Array(values) => values.iter(),
        Value::Null => [].iter(),
        value => std::slice::from_ref(value).iter(),
    }
}

fn kind_of(schema: &Value) -> Option<Kind> {
    Kind::deserialize(schema.get(KIND)?).ok()
}

fn one_of(names: &[impl AsRef<str>]) -> String {
    let quoted: Vec<_> = names.iter().map(|name| format!("`{}`", name.as_ref())).collect();
    if names.len() > 2 { format!("one of {}", quoted.join(", ")) } else { quoted.join(" or ") }
}

fn join(path: &str, key: &str) -> String {
    if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") }
}

/// Each type's schema is generated once, because the operator reads a policy on every change to it.
fn schema_of<T: JsonSchema + 'static>() -> Arc<Value> {
    static SCHEMAS: Mutex<BTreeMap<TypeId, Arc<Value>>> = Mutex::new(BTreeMap::new());
    let generate = || {
        let settings = SchemaSettings::default().with(|it| it.inline_subschemas = true);
        Arc::new(settings.into_generator().into_root_schema_for::<T>().to_value())
    };
    SCHEMAS.lock().entry(TypeId::of::<T>()).or_insert_with(generate).clone()
}
