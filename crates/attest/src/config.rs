//! The settings that `custody attest init` saves for the hooks.

use std::path::PathBuf;

use custody_evidence::PublicKey;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::{Error, Home, home};

const FILE: &str = "attest.json";
/// Where `custody verifier` listens unless told otherwise.
const LOCAL_VERIFIER: &str = "http://127.0.0.1:8794";

/// A user's settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Config {
    /// The verifier that links lead to.
    pub verifier_url: Option<Url>,
    /// The log that gets the hash of each seal.
    pub log: Option<LogConfig>,
}

/// How to reach a Custody log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LogConfig {
    /// The log's root, or a tenant's `/t/<name>/`.
    pub url: Url,
    /// The keys that may sign its heads.
    pub keys: Vec<PublicKey>,
    /// The file with its bearer token.
    pub token_file: Option<PathBuf>,
}

impl Config {
    /// Reads the settings, or the defaults if none were saved.
    pub fn load(home: &Home) -> Result<Self, Error> {
        Ok(home::load(&home.config(FILE))?.unwrap_or_default())
    }

    /// Saves the settings.
    pub fn save(&self, home: &Home) -> Result<(), Error> {
        home::save(&home.config(FILE), self)
    }

    /// The verifier's address, without a final slash.
    pub fn verifier(&self) -> &str {
        self.verifier_url.as_ref().map_or(LOCAL_VERIFIER, Url::as_str).trim_end_matches('/')
    }
}
