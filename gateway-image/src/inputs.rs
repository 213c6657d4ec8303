//! Reads the files and environment variables that many commands take. Each error names its source.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use custody_evidence::grant::Credential;
use custody_evidence::{Json, PrivateKey, PublicKey, Secret};
use custody_plumbing::files;
use custody_policy::Policy;
use custody_store::Location;

pub fn private_key(path: &Path) -> Result<PrivateKey> {
    PrivateKey::from_pem(&files::read_text(path)?).with_context(|| name(path))
}

pub fn public_key(path: &Path) -> Result<PublicKey> {
    PublicKey::from_pem(&files::read_text(path)?).with_context(|| name(path))
}

pub fn public_keys(paths: &[PathBuf]) -> Result<Vec<PublicKey>> {
    paths.iter().map(|path| public_key(path)).collect()
}

pub fn grant(path: &Path) -> Result<Credential> {
    Credential::parse(files::read_text(path)?).with_context(|| name(path))
}

pub fn json(path: &Path) -> Result<Json> {
    Json::parse(files::read_text(path)?).with_context(|| name(path))
}

pub fn policy(path: &Path) -> Result<Policy> {
    Policy::compile(&files::read_text(path)?).with_context(|| name(path))
}

/// The secret in the variable that a `--*-env` flag names. `purpose` ends the sentence "set it to ...".
pub fn secret(variable: &str, purpose: &str) -> Result<Secret> {
    Ok(Secret::new(files::required_env(variable, purpose)?))
}

/// As [`secret`], for a flag that may be left out.
pub fn optional_secret(variable: Option<&str>, purpose: &str) -> Result<Option<Secret>> {
    variable.map(|variable| secret(variable, purpose)).transpose()
}

/// The store in the database whose URL is in `variable`.
pub fn postgres_store(variable: &str, schema: &str) -> Result<Location> {
    let url = secret(variable, "the store's Postgres URL")?;
    Ok(Location::Postgres { url, schema: schema.to_owned() })
}

/// A path as the context of an error.
pub fn name(path: &Path) -> String {
    path.display().to_string()
}
