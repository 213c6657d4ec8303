//! Flags that several of these commands take.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use custody_evidence::PublicKey;
use custody_evidence::published::is_tenant_name;
use custody_log::Location;
use custody_log::signer::Keyring;

use crate::inputs;

/// The public keys that are published beside `--key`.
#[derive(clap::Args)]
pub struct OtherKeys {
    /// Also publish this public key, which signed before; may be repeated
    #[arg(long, value_name = "FILE", requires = "key")]
    retired_key: Vec<PathBuf>,
    /// Also publish this public key, which is about to take over; may be repeated
    #[arg(long, value_name = "FILE", requires = "key")]
    next_key: Vec<PathBuf>,
}

impl OtherKeys {
    pub fn read(&self) -> Result<Vec<PublicKey>> {
        inputs::public_keys(&[&self.next_key[..], &self.retired_key].concat())
    }

    pub fn with(&self, key: &Path) -> Result<Keyring> {
        Ok(Keyring { key: inputs::private_key(key)?, others: self.read()? })
    }
}

/// The log that `--file` or `--db-env` names.
pub fn location(file: Option<&Path>, db_env: Option<&str>) -> Result<Location> {
    match (file, inputs::optional_secret(db_env, "the Postgres URL")?) {
        (Some(file), None) => Ok(Location::File(file.to_owned())),
        (None, Some(url)) => Ok(Location::Postgres(url)),
        _ => bail!("say where the log is, with either --file or --db-env"),
    }
}

/// Parses the value of `--tenant`.
pub fn tenant(name: &str) -> Result<String> {
    ensure!(is_tenant_name(name), "a tenant's name has only letters, digits, '_', '.' and '-'");
    Ok(name.to_owned())
}
