//! Signed tree heads, and the proof that a log gives for a leaf.

use std::sync::Arc;

use crate::merkle::Inclusion;
use crate::{Digest, Envelope, Json, Object, PrivateKey, Time, object};

/// The `payloadType` of a tree head.
pub const PAYLOAD_TYPE: &str = "application/vnd.agent-custody.treehead+json";

/// An envelope that does not hold a tree head.
#[derive(Debug, thiserror::Error)]
#[error("not a tree head: its `{0}` is missing or wrong")]
pub struct HeadError(&'static str);

/// A log's signed statement of its size and root.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TreeHead {
    /// The number of leaves.
    pub tree_size: u64,
    /// Their Merkle root.
    pub root_hash: Digest,
    /// When the head was signed.
    pub timestamp: Time,
    /// The log's id; a gateway's local log has none.
    pub log: Option<String>,
}

/// A leaf's place under a signed head. All leaves of a batch share the head.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Proof {
    /// The path from the leaf to the head's root.
    pub inclusion: Inclusion,
    /// The signed head.
    pub tree_head: Arc<Envelope>,
}

impl TreeHead {
    /// Signs this head.
    pub fn sign(&self, key: &PrivateKey) -> Envelope {
        Envelope::sign(PAYLOAD_TYPE, &self.to_payload(), key)
    }

    /// The object that is signed.
    pub fn to_payload(&self) -> Object {
        object! { "rootHash": self.root_hash, "timestamp": self.timestamp, "treeSize": self.tree_size }
            .with_some("log", self.log.as_ref())
    }

    /// Reads the object that is signed.
    pub fn from_payload(payload: &Json) -> Result<Self, HeadError> {
        let log =
            payload.get("log").map(|log| log.as_str().map(str::to_owned).ok_or(HeadError("log")));
        Ok(Self {
            tree_size: payload["treeSize"].as_u64().ok_or(HeadError("treeSize"))?,
            root_hash: payload["rootHash"].parse_str().ok_or(HeadError("rootHash"))?,
            timestamp: payload["timestamp"].parse_str().ok_or(HeadError("timestamp"))?,
            log: log.transpose()?,
        })
    }

    /// Reads the head in `envelope`. No signature is checked.
    pub fn read(envelope: &Envelope) -> Result<Self, HeadError> {
        if envelope.payload_type() != PAYLOAD_TYPE {
            return Err(HeadError("payloadType"));
        }
        Self::from_payload(&envelope.payload_json().map_err(|_| HeadError("payload"))?)
    }

    /// The size and root, as [`crate::merkle::extends`] takes them.
    pub fn tree(&self) -> (u64, Digest) {
        (self.tree_size, self.root_hash)
    }

    /// Whether `inclusion` puts `leaf` under this head.
    pub fn includes(&self, leaf: &Digest, inclusion: &Inclusion) -> bool {
        inclusion.tree_size == self.tree_size && inclusion.root(leaf) == Some(self.root_hash)
    }
}
