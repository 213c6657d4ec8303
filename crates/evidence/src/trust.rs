//! The trust file: every public key that an auditor relies on, under one fingerprint.

use serde::{Deserialize, Serialize};

use crate::json::{ParseError, ShapeError};
use crate::{Digest, Json, PublicKey, Time};

const VERSION: u32 = 1;

/// A file that is not a trust file.
#[derive(Debug, thiserror::Error)]
pub enum TrustError {
    /// It is not JSON.
    #[error(transparent)]
    Json(#[from] ParseError),
    /// A field is missing or wrong.
    #[error("not a trust file, such as `custody trust export` writes: {0}")]
    Shape(#[from] ShapeError),
    /// A later program wrote it.
    #[error("the trust file is of version {0}, and this program reads version {VERSION}")]
    Version(u32),
}

/// What a key is trusted to sign.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Receipts and a gateway's other statements.
    Issuer,
    /// Grants.
    Principal,
    /// Approvals.
    Approval,
    /// An upstream's results.
    Upstream,
    /// Tree heads.
    Log,
    /// Countersignatures on tree heads.
    Witness,
}

/// A key, what it may sign, and when.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TrustedKey {
    /// What it may sign.
    pub role: Role,
    /// Whose it is, for people to read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The key.
    #[serde(rename = "publicKeyPem")]
    pub key: PublicKey,
    /// What it signed counts only if dated at or after this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub valid_from: Option<Time>,
    /// What it signed counts only if dated before this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub valid_to: Option<Time>,
}

impl TrustedKey {
    /// A key without a name, valid at all times.
    pub fn new(role: Role, key: PublicKey) -> Self {
        Self { role, name: None, key, valid_from: None, valid_to: None }
    }

    /// Whether what the key signed at `time` counts. An unknown time is inside no window.
    pub fn is_valid_at(&self, time: Option<Time>) -> bool {
        self.valid_from.is_none_or(|from| time.is_some_and(|time| from <= time))
            && self.valid_to.is_none_or(|to| time.is_some_and(|time| time < to))
    }
}

/// The keys and logs that an auditor trusts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Trust {
    version: u32,
    /// The keys.
    pub keys: Vec<TrustedKey>,
    /// The ids of the logs that a head may name. If the list is empty, every log is accepted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub log_ids: Vec<String>,
    /// How many of the witness keys must have countersigned. Defaults to one, if there are any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub witness_quorum: Option<usize>,
}

impl Default for Trust {
    fn default() -> Self {
        Self { version: VERSION, keys: Vec::new(), log_ids: Vec::new(), witness_quorum: None }
    }
}

impl Trust {
    /// Reads a trust file.
    pub fn parse(text: impl AsRef<[u8]>) -> Result<Self, TrustError> {
        let trust: Self = Json::parse(text)?.decode()?;
        if trust.version == VERSION { Ok(trust) } else { Err(TrustError::Version(trust.version)) }
    }

    /// The text of the trust file.
    pub fn to_file(&self) -> String {
        Json::encode(self).to_pretty()
    }

    /// This trust with `keys` added in `role`, valid at all times.
    pub fn with(mut self, role: Role, keys: impl IntoIterator<Item = PublicKey>) -> Self {
        self.keys.extend(keys.into_iter().map(|key| TrustedKey::new(role, key)));
        self
    }

    /// The entries in `role`.
    pub fn in_role(&self, role: Role) -> impl Iterator<Item = &TrustedKey> {
        self.keys.iter().filter(move |entry| entry.role == role)
    }

    /// Whether any key has `role`.
    pub fn has(&self, role: Role) -> bool {
        self.in_role(role).next().is_some()
    }

    /// The keys that may sign, in `role`, something dated `time`.
    pub fn keys_at(&self, role: Role, time: Option<Time>) -> Vec<PublicKey> {
        self.in_role(role).filter(|entry| entry.is_valid_at(time)).map(|entry| entry.key).collect()
    }

    /// How many witnesses must have countersigned a checkpoint.
    pub fn quorum(&self) -> usize {
        self.witness_quorum.unwrap_or(self.has(Role::Witness).into())
    }

    /// A digest of this trust, to compare over another channel. It ignores order and layout. The file
    /// does not hold it, because whoever changed the file could change it too.
    pub fn fingerprint(&self) -> Digest {
        let mut ordered = self.clone();
        ordered.keys.sort_by_cached_key(|entry| Json::encode(entry).to_canonical());
        ordered.keys.dedup();
        ordered.log_ids.sort();
        ordered.log_ids.dedup();
        Json::encode(&ordered).digest()
    }
}
