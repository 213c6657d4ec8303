//! The request and response bodies of the log's HTTP API.

use std::sync::Arc;

use custody_evidence::merkle::Inclusion;
use custody_evidence::{Digest, Envelope, Time};
use serde::{Deserialize, Serialize};

/// The largest body of a single append, and the longest text of a leaf in a batch.
pub const MAX_APPEND_BYTES: usize = 64 << 10;
/// The largest body of a batch append.
pub const MAX_BATCH_BYTES: usize = 8 << 20;
/// The most hashes in one page of `/leaves`.
pub const MAX_LEAVES_PAGE: u64 = 10_000;

/// A leaf as it is sent: the body of `POST /append`. If both fields are given, the hash is used.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AppendRequest {
    /// The leaf's text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leaf: Option<String>,
    /// The leaf's hash.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leaf_hash: Option<Digest>,
}

/// The response of `POST /append`, and of `GET /inclusion` without a size.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProofResponse {
    /// The leaf's inclusion proof.
    pub inclusion: Inclusion,
    /// A head of the proof's size.
    pub tree_head: Arc<Envelope>,
}

/// The body of `POST /append-batch`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BatchRequest {
    /// The leaves, in order.
    pub leaves: Vec<AppendRequest>,
    /// The newest head that the client has verified.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub known_head: Option<Arc<Envelope>>,
    /// The index from which to look for leaves that an earlier attempt may have appended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_from: Option<u64>,
}

/// The response of `POST /append-batch`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BatchResponse {
    /// Each leaf's position.
    pub indices: Vec<u64>,
    /// One [`multiproof`](crate::multiproof) for all of them.
    pub hashes: Vec<Digest>,
    /// The proof that the head extends the request's `knownHead`.
    pub consistency: Vec<Digest>,
    /// A head that covers the leaves.
    pub tree_head: Arc<Envelope>,
}

/// The response of `GET /head`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HeadResponse {
    /// A fresh head.
    pub tree_head: Arc<Envelope>,
}

/// The response of `GET /root`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RootResponse {
    /// The size that was asked for.
    pub tree_size: u64,
    /// The root at that size.
    pub root_hash: Digest,
}

/// The response of `GET /consistency`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConsistencyResponse {
    /// The smaller tree's size.
    pub old_size: u64,
    /// The larger tree's size.
    pub new_size: u64,
    /// The proof.
    pub hashes: Vec<Digest>,
}

/// The response of `GET /leaves`.
#[derive(Debug, Serialize, Deserialize)]
pub struct LeavesPage {
    /// The position of the first hash.
    pub since: u64,
    /// The size of the whole tree.
    pub size: u64,
    /// Leaf hashes, in order.
    pub leaves: Vec<Digest>,
}

/// The response of `GET /checkpoints`.
#[derive(Debug, Serialize, Deserialize)]
pub struct CheckpointsPage {
    /// The checkpoints, in order of size.
    pub checkpoints: Vec<ListedCheckpoint>,
}

/// One entry of a [`CheckpointsPage`].
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListedCheckpoint {
    /// The size in the head.
    pub tree_size: u64,
    /// The root in the head.
    pub root_hash: Digest,
    /// The time in the head.
    pub signed_at: Time,
    /// The signed head.
    pub tree_head: Arc<Envelope>,
}

impl From<crate::SignedHead> for ListedCheckpoint {
    fn from(crate::SignedHead { head, envelope }: crate::SignedHead) -> Self {
        Self {
            tree_size: head.tree_size,
            root_hash: head.root_hash,
            signed_at: head.timestamp,
            tree_head: envelope,
        }
    }
}

/// The body of every response but 200.
#[derive(Debug, Serialize, Deserialize)]
pub struct ErrorResponse {
    /// What went wrong.
    pub error: String,
    /// The position in the batch of the leaf that caused the error.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leaf: Option<usize>,
}
