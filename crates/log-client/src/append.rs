//! The [`Log`] trait, through which a gateway appends, and its types.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use custody_evidence::head::{HeadError, Proof, TreeHead};
use custody_evidence::{Digest, Envelope, PublicKey, merkle};
use parking_lot::Mutex;

use crate::Endpoint;

/// The most leaves that one append takes.
pub const MAX_BATCH: usize = 4096;

/// One entry for a log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leaf {
    /// The Merkle hash of the text.
    pub hash: Digest,
    /// The text, unless the log is to hold only its hash.
    pub text: Option<String>,
}

impl Leaf {
    /// A leaf whose text the log is given.
    pub fn with_text(text: String) -> Self {
        Self { hash: merkle::leaf_hash(text.as_bytes()), text: Some(text) }
    }
}

impl From<Digest> for Leaf {
    fn from(hash: Digest) -> Self {
        Self { hash, text: None }
    }
}

/// A tree head, together with the envelope that it was read from.
#[derive(Clone, Debug, PartialEq)]
pub struct SignedHead {
    /// The parsed tree head.
    pub head: TreeHead,
    /// The signed envelope.
    pub envelope: Arc<Envelope>,
}

impl SignedHead {
    /// Reads the head in `envelope`. No signature is checked.
    pub fn read(envelope: impl Into<Arc<Envelope>>) -> Result<Self, HeadError> {
        let envelope = envelope.into();
        Ok(Self { head: TreeHead::read(&envelope)?, envelope })
    }

    /// Whether one of `keys` signed.
    pub fn is_signed_by(&self, keys: &[PublicKey]) -> bool {
        self.envelope.signer(keys).is_some()
    }
}

/// The largest head that a client has seen.
#[derive(Default)]
pub struct NewestHead(Mutex<Option<SignedHead>>);

impl NewestHead {
    /// The head, if there is one.
    pub fn get(&self) -> Option<SignedHead> {
        self.0.lock().clone()
    }

    /// Keeps `signed` unless a larger one is known.
    pub fn advance(&self, signed: SignedHead) {
        let mut newest = self.0.lock();
        if newest.as_ref().is_none_or(|known| known.head.tree_size <= signed.head.tree_size) {
            *newest = Some(signed);
        }
    }
}

/// A failed append. Some of its leaves may be in the log all the same.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AppendError {
    /// The log did not answer in time, or failed on its side. A retry may succeed.
    #[error("the log is unavailable: {0}")]
    Down(String),
    /// The tenant is over its rate or its monthly allowance.
    #[error("the log's quota is used up: {reason}")]
    Quota {
        /// The log's error message.
        reason: String,
        /// When the log expects to take leaves again.
        retry_after: Option<Duration>,
    },
    /// The log will never take this leaf, but may take the others.
    #[error("the log refuses leaf {position} of the batch: {reason}")]
    Leaf {
        /// The leaf's place in the batch, from 0.
        position: usize,
        /// The log's error message.
        reason: String,
    },
    /// The token is wrong, the tree is frozen, or the response does not verify. A retry will not help.
    #[error("the log refuses: {0}")]
    Refused(String),
}

/// A local or remote Merkle log.
#[async_trait]
pub trait Log: Send + Sync {
    /// Whether leaves should come with their text.
    fn wants_text(&self) -> bool;

    /// How long a call waits for an append.
    fn timeout(&self) -> Duration {
        Endpoint::TIMEOUT
    }

    /// Appends up to [`MAX_BATCH`] leaves durably, and returns a verified proof for each, in order.
    /// The proofs share one head, unless the log has no batch append or the texts need several requests.
    ///
    /// With `retry_from`, a leaf that the log already holds at or after that position keeps its
    /// place. Pass the size of any head that was seen before the first attempt, or 0.
    async fn append(
        &self,
        leaves: &[Leaf],
        retry_from: Option<u64>,
    ) -> Result<Vec<Proof>, AppendError>;

    /// How many leaves the log has now.
    async fn size(&self) -> Result<u64, AppendError>;

    /// The largest head that was verified or remembered.
    fn newest_head(&self) -> Option<SignedHead>;

    /// Remembers a head that this log gave in an earlier run. Every later head must extend it, and
    /// a log that has lost it freezes instead of starting a second history.
    fn remember(&self, head: SignedHead);
}
