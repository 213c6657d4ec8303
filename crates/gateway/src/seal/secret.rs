//! Where the sealing secret comes from, and how it survives a change of the signing key.
//!
//! In a cluster the operator keeps it in a Secret. Any other gateway generates it and keeps it in
//! the store, where its replicas and its backups find it. There it is wrapped (encrypted) twice:
//! under the signing key, and under `sealing.key`, a key that is created beside the signing key.
//! After a rotation, `sealing.key` unwraps the secret, and it is wrapped under the new key too.

use std::collections::BTreeMap;
use std::error::Error;
use std::io::ErrorKind;
use std::path::Path;

use custody_evidence::{PrivateKey, Secret};
use custody_plumbing::files;
use custody_protocol::secrets::{self, Credentials};
use custody_store::{Result, Store};
use serde::{Deserialize, Serialize};

use super::{Purpose, Sealer, v1};

const SEALING_KEY_FILE: &str = "sealing.key";

/// The secret from which all of a gateway's sealing keys are derived.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SealingSecret {
    pub(super) text: String,
    pub(super) v1: BTreeMap<Purpose, v1::Keys>,
}

impl SealingSecret {
    /// A secret that is kept outside the store. Version 1 sealed under `v1_key`.
    pub fn new(secret: &Secret, v1_key: &PrivateKey) -> Self {
        Self { text: secret.expose().to_owned(), v1: v1::derive_keys(v1_key) }
    }

    /// The secret that `store` keeps for the gateway that signs with `key`, whose file is in
    /// `key_dir`. It is generated if there is none.
    pub async fn load(store: &dyn Store, key: &PrivateKey, key_dir: &Path) -> Result<Self> {
        let path = key_dir.join(SEALING_KEY_FILE);
        // A directory of keys may be read-only. The signing key is enough until it is replaced.
        let sealing_key = read_or_create_key(&path)
            .inspect_err(|error| tracing::debug!("going on without a sealing key: {error}"));
        let wrapper = |key: &PrivateKey| Sealer::derive(key.seed(), Purpose::Secret);
        let (signing, sealing) = (wrapper(key), sealing_key.ok().as_ref().map(wrapper));
        loop {
            // Replicas that start together each add a secret. All of them then take the first.
            let stored = store.wrapped_secrets().await?;
            let current: Option<Self> = stored.iter().find_map(|text| signing.open_value(text));
            let previous: Option<Self> =
                stored.iter().rev().find_map(|text| sealing.as_ref()?.open_value(text));
            let secret = current.clone().or(previous.clone()).unwrap_or_else(|| {
                if !stored.is_empty() {
                    tracing::warn!(
                        "neither the signing key nor {} opens what the store has sealed, so agents \
                         must ask anew for pending approvals; before the next change of key, copy \
                         the old signing key to that file",
                        path.display()
                    );
                }
                Self::new(&Secret::generate(), key)
            });
            let missing = [(Some(&signing), current), (sealing.as_ref(), previous)]
                .into_iter()
                .filter(|(_, unwrapped)| unwrapped.as_ref() != Some(&secret))
                .filter_map(|(wrapper, _)| Some(wrapper?.seal_value(&secret)));
            let missing: Vec<_> = missing.collect();
            if missing.is_empty() {
                return Ok(secret);
            }
            store.add_wrapped_secrets(missing).await?;
        }
    }
}

fn read_or_create_key(path: &Path) -> Result<PrivateKey, Box<dyn Error + Send + Sync>> {
    if !path.exists()
        && let Err(error) = files::create(path, PrivateKey::generate().to_pem().expose())
        && error.kind() != ErrorKind::AlreadyExists
    {
        return Err(error.into());
    }
    let (pem, mut credentials) = (files::read_text(path)?, Credentials::default());
    credentials.add(&pem);
    secrets::register_permanently(credentials);
    Ok(PrivateKey::from_pem(&pem)?)
}
