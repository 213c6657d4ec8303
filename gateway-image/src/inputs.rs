//! Reading the files that many commands take. Each error names its file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use custody_evidence::grant::Credential;
use custody_evidence::{Json, PrivateKey, PublicKey};
use custody_plumbing::files;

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

/// A path as the context of an error.
pub fn name(path: &Path) -> String {
    path.display().to_string()
}
