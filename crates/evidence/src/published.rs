//! The documents that logs and witnesses publish.

use serde::{Deserialize, Serialize};

use crate::head::TreeHead;
use crate::{Digest, Envelope, PublicKey, Time};

/// Where a log serves its [`KeyDocument`], from its origin.
pub const LOG_KEYS_PATH: &str = ".well-known/agent-custody-log.json";
/// Where a witness serves its [`KeyDocument`].
pub const WITNESS_KEYS_PATH: &str = ".well-known/agent-custody-witness.json";
/// Where a log and its checkpoints host serve the [`TenantIndex`].
pub const TENANT_INDEX_PATH: &str = ".well-known/custody-tenants.json";
/// The tenant that a log serves at its root paths.
pub const DEFAULT_TENANT: &str = "default";

/// Whether `name` can be a tenant's. It becomes part of URLs and of file names.
pub fn is_tenant_name(name: &str) -> bool {
    (1..=200).contains(&name.len())
        && !name.starts_with('.')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
}

/// The keys of a log or a witness, the current one first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyDocument {
    /// The log's id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log: Option<String>,
    /// The keys.
    pub keys: Vec<PublishedKey>,
}

/// One key of a [`KeyDocument`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PublishedKey {
    /// The id that the publisher claims. Readers use the key's own.
    pub keyid: String,
    /// Always `ed25519`.
    pub alg: String,
    /// The key.
    pub public_key_pem: PublicKey,
    /// Since when it is published.
    pub valid_from: Time,
    /// When it was retired, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub valid_to: Option<Time>,
}

impl KeyDocument {
    /// Lists `current`, then the `others`: retired keys, and any that is about to take over.
    pub fn new(log: Option<String>, current: PublicKey, others: &[PublicKey]) -> Self {
        let entry = |key: &PublicKey| PublishedKey {
            keyid: key.id().to_string(),
            alg: "ed25519".to_owned(),
            public_key_pem: *key,
            // A key file does not say when it was first used, and a restart must not move the date.
            valid_from: Time::from_millis(0),
            valid_to: None,
        };
        let others = others.iter().filter(|key| **key != current);
        Self { log, keys: [&current].into_iter().chain(others).map(entry).collect() }
    }

    /// The keys themselves.
    pub fn public_keys(&self) -> Vec<PublicKey> {
        self.keys.iter().map(|entry| entry.public_key_pem).collect()
    }
}

/// A head that was published, as `<tenant>/<treeSize>.json` and `<tenant>/latest.json`.
/// Only the envelope is signed; the other members repeat it for readers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Checkpoint {
    /// Whose tree it is.
    pub tenant: String,
    /// The log id in the head.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_id: Option<String>,
    /// The size in the head.
    pub tree_size: u64,
    /// The root in the head.
    pub root_hash: Digest,
    /// The time in the head.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signed_at: Option<Time>,
    /// The signed head. In a witness's copy it is countersigned.
    pub envelope: Envelope,
    /// Who countersigned, in a witness's copy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub witness: Option<Countersigned>,
}

/// Who countersigned a witness's copy of a [`Checkpoint`], and when.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Countersigned {
    /// The witness's key.
    pub keyid: Digest,
    /// When it signed.
    pub at: Time,
}

impl Checkpoint {
    /// The checkpoint of `tenant` for `head`, which `envelope` signs.
    pub fn new(tenant: &str, head: &TreeHead, envelope: Envelope) -> Self {
        Self {
            tenant: tenant.to_owned(),
            log_id: head.log.clone(),
            tree_size: head.tree_size,
            root_hash: head.root_hash,
            signed_at: Some(head.timestamp),
            envelope,
            witness: None,
        }
    }
}

/// The list of the tenants of a log, from which a witness learns of new ones.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TenantIndex {
    /// The format's version, 1.
    pub version: u32,
    /// The names of the tenants that are not disabled.
    pub tenants: Vec<String>,
}

/// A witness's report that a log misbehaved, as `<tenant>/ALARM.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alarm {
    /// Whose tree it is.
    pub tenant: String,
    /// When the witness noticed.
    pub at: Time,
    /// What it noticed.
    pub reason: String,
    /// The head that caused the alarm. Only the dated copy of the alarm has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<Envelope>,
}

/// What a running witness answers at `/status`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WitnessStatus {
    /// One entry for each watched log; none until the first round has ended.
    pub logs: Vec<WatchedLog>,
}

/// How a witness's last round over one log went.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WatchedLog {
    /// The log's name in the witness's configuration.
    pub name: String,
    /// When the round ended.
    pub checked_at: Time,
    /// Why the log's keys or its tenant index could not be read.
    pub error: Option<String>,
    /// Its trees.
    pub tenants: Vec<WatchedTree>,
}

/// How far a witness has followed one tenant's tree.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WatchedTree {
    /// Whose tree it is.
    pub tenant: String,
    /// The size of the last head that was countersigned.
    pub witnessed_size: Option<u64>,
    /// The size of the log's own head.
    pub log_size: Option<u64>,
    /// For how long the witness has known of leaves that it could not countersign yet.
    pub lag_seconds: u64,
    /// Why this round could not look at the tree.
    pub error: Option<String>,
    /// The reason in `ALARM.json`, while that file exists.
    pub alarm: Option<String>,
}
