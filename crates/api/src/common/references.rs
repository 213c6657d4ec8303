//! References from a resource to other objects, and the search for them in a spec.

use std::collections::BTreeMap;

use custody_settings::schema::one_of;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Source, StoredValue};

/// Another resource, in this namespace or another.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResourceRef {
    /// The name of the object.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The namespace of the object. Defaults to this resource's namespace.
    #[schemars(length(min = 1, max = 63))]
    pub namespace: Option<String>,
}

impl ResourceRef {
    /// The namespace of the object, when the referring resource is in the namespace `own`.
    pub fn namespace_or<'a>(&'a self, own: &'a str) -> &'a str {
        self.namespace.as_deref().unwrap_or(own)
    }
}

/// An object in this namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LocalRef {
    /// The name of the object.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}

/// Every value that `spec` takes from a Secret or ConfigMap, by the path of its field.
///
/// They are found by their shape, so that a new field cannot escape the checks on references.
pub fn sources(spec: &impl Serialize) -> BTreeMap<String, Source> {
    let mut found = BTreeMap::new();
    collect(&serde_json::to_value(spec).unwrap_or_default(), "spec", &mut found);
    found
}

fn collect(value: &Value, path: &str, found: &mut BTreeMap<String, Source>) {
    if let Some(source) = StoredValue::deserialize(value).ok().and_then(|value| value.source()) {
        found.insert(path.to_owned(), source);
        return;
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        collect(item, &format!("{path}[{index}]"), found);
    }
    // A tool's schema is the user's own data, whatever it looks like.
    for (key, member) in
        value.as_object().into_iter().flatten().filter(|(key, _)| *key != "inputSchema")
    {
        collect(member, &format!("{path}.{key}"), found);
    }
}

/// Text, written here or kept in a ConfigMap.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(transform = one_of(&["inline", "configMapRef"]))]
pub struct Text {
    /// The text, written in this resource.
    pub inline: Option<String>,
    /// The ConfigMap that holds the text.
    pub config_map_ref: Option<ConfigMapRef>,
}

/// A text in a ConfigMap of this namespace. An edit takes effect at once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ConfigMapRef {
    /// The ConfigMap's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The key in the ConfigMap. It may be left out if the ConfigMap has only one key, or exactly
    /// one that ends in `.cedar` (`.yaml` for tests).
    pub key: Option<String>,
}

impl ConfigMapRef {
    /// Finds the referenced key and its text in the ConfigMap's `data`.
    pub fn pick<'a>(
        &self,
        data: &'a BTreeMap<String, String>,
        extension: &str,
    ) -> Result<(&'a String, &'a String), String> {
        let name = &self.name;
        if let Some(key) = &self.key {
            return data.get_key_value(key).ok_or(format!("ConfigMap {name} has no key {key}"));
        }
        let fitting: Vec<_> =
            data.iter().filter(|(key, _)| data.len() == 1 || key.ends_with(extension)).collect();
        match fitting[..] {
            [only] => Ok(only),
            _ => Err(format!(
                "ConfigMap {name} has {} keys that end in {extension}; name one in `key`",
                fitting.len()
            )),
        }
    }
}
