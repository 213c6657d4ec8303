//! Keeps keys and tokens in a directory, in place of a cluster's Secrets and volumes.

use std::path::PathBuf;

use custody_evidence::trust::{Role, Trust};
use custody_evidence::{PrivateKey, Secret};
use custody_plumbing::files;
use serde_json::json;

use crate::DevError;

/// The directory with the keys, tokens and evidence, which are kept between runs.
pub struct State {
    /// The directory.
    pub dir: PathBuf,
    /// The key that signs receipts.
    pub gateway_key: PrivateKey,
    /// The key that signs the log's heads.
    pub log_key: PrivateKey,
    pub(crate) principal_key: PrivateKey,
}

impl State {
    /// Opens `dir`, and creates the keys that do not exist yet.
    pub fn open(dir: PathBuf) -> Result<Self, DevError> {
        if !dir.exists() {
            files::create(dir.join(".gitignore"), "*\n")?;
        }
        let key = |name: &str| {
            let file = dir.join(format!("{name}.key"));
            let pem = load_or_create(file.clone(), || PrivateKey::generate().to_pem())?;
            PrivateKey::from_pem(pem.expose()).map_err(|error| DevError::Key(file, error))
        };
        let (gateway_key, log_key, principal_key) =
            (key("gateway")?, key("log")?, key("principal")?);
        Ok(Self { dir, gateway_key, log_key, principal_key })
    }

    /// The token of a grant, which is the same in every run.
    pub(crate) fn token(&self, grant: &str) -> Result<Secret, DevError> {
        load_or_create(self.dir.join("grants").join(grant).join("token"), Secret::generate)
    }

    /// Writes a grant's `mcp.json`, and returns its path.
    pub(crate) fn write_client_config(
        &self,
        grant: &str,
        policy: &str,
        url: &str,
    ) -> Result<PathBuf, DevError> {
        let headers = json!({"Authorization": format!("Bearer {}", self.token(grant)?.expose())});
        let config =
            json!({"mcpServers": {policy: {"type": "http", "url": url, "headers": headers}}});
        let file = self.dir.join("grants").join(grant).join("mcp.json");
        files::replace(&file, format!("{config:#}\n"))?;
        Ok(file)
    }

    /// Writes `trust.json` with our own keys and those in `others`.
    pub(crate) fn write_trust(&self, others: Trust) -> Result<(), DevError> {
        let trust = others
            .with(Role::Issuer, [self.gateway_key.public()])
            .with(Role::Principal, [self.principal_key.public()])
            .with(Role::Log, [self.log_key.public()]);
        Ok(files::public::replace(self.dir.join("trust.json"), trust.to_file())?)
    }
}

fn load_or_create(file: PathBuf, make: impl Fn() -> Secret) -> Result<Secret, DevError> {
    if !file.exists() {
        files::create(&file, make().expose())?;
    }
    Ok(Secret::new(files::read_text(file)?.trim()))
}
