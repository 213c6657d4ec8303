//! A string type for tokens and passwords.

use std::fmt;

use serde::Deserialize;
use subtle::ConstantTimeEq;

use crate::Digest;

/// A token or password. It cannot be printed or serialized by accident, and compares in constant time.
#[derive(Clone, Eq, Deserialize)]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    /// Wraps a credential that came from elsewhere.
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// A fresh token: 32 random bytes as hex.
    pub fn generate() -> Self {
        Self(const_hex::encode(rand::random::<[u8; 32]>()))
    }

    /// The text, for the one place that sends or stores it.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// The hash under which a server remembers this token.
    pub fn hash(&self) -> Digest {
        Digest::of(&self.0)
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_bytes().ct_eq(other.0.as_bytes()).into()
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}
