//! How a resource refers to a value in a Secret or a ConfigMap.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::{Kind, kind, one_of};

/// One key of a Secret or ConfigMap in this namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KeyRef {
    /// The name of the Secret or ConfigMap.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The key in its data.
    #[schemars(length(min = 1, max = 253))]
    pub key: String,
}

/// A value that is kept in a Secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(transform = kind(Kind::Secret))]
pub struct SecretValue {
    /// Selects a key of a Secret in this namespace.
    pub secret_key_ref: KeyRef,
}

/// A value that is kept in a Secret or a ConfigMap.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(transform = one_of(&["secretKeyRef", "configMapKeyRef"]), transform = kind(Kind::Text))]
pub struct StoredValue {
    /// Selects a key of a Secret in this namespace.
    pub secret_key_ref: Option<KeyRef>,
    /// Selects a key of a ConfigMap in this namespace.
    pub config_map_key_ref: Option<KeyRef>,
}

/// Where a value is kept.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    /// In a Secret.
    Secret(KeyRef),
    /// In a ConfigMap.
    ConfigMap(KeyRef),
}

impl SecretValue {
    /// Where the value is kept.
    pub fn source(&self) -> Source {
        Source::Secret(self.secret_key_ref.clone())
    }
}

impl StoredValue {
    /// Where the value is kept.
    pub fn source(&self) -> Option<Source> {
        let secret = self.secret_key_ref.clone().map(Source::Secret);
        secret.or_else(|| self.config_map_key_ref.clone().map(Source::ConfigMap))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Secret(at) => write!(f, "key {} of Secret {}", at.key, at.name),
            Self::ConfigMap(at) => write!(f, "key {} of ConfigMap {}", at.key, at.name),
        }
    }
}
