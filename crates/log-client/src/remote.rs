//! Appends to a log over HTTP, and verifies every response.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use custody_evidence::head::Proof;
use custody_evidence::{Envelope, PublicKey, Secret, merkle};
use parking_lot::Mutex;
use url::Url;

use crate::wire::{
    AppendRequest, BatchRequest, BatchResponse, MAX_APPEND_BYTES, MAX_BATCH_BYTES, ProofResponse,
};
use crate::{
    AppendError, Endpoint, FetchError, HistoryError, Leaf, Log, LogReader, MAX_BATCH, NewestHead,
    SignedHead, multiproof,
};

/// How to reach a log, and how to recognise it.
#[derive(Clone, Debug)]
pub struct RemoteOptions {
    /// The log's root, or a tenant's `/t/<name>/`.
    pub url: Url,
    /// The bearer token for appends.
    pub token: Option<Secret>,
    /// The keys that may sign its heads. With none, its key document is fetched once and pinned.
    pub keys: Vec<PublicKey>,
    /// The id that its heads must carry.
    pub log_id: Option<String>,
    /// Whether to keep the leaves' texts from the log.
    pub hash_only: bool,
    /// The time allowed for each of the three attempts. A call waits for only this long in all.
    pub timeout: Duration,
}

/// The client of a log server.
pub struct RemoteLog {
    reader: LogReader,
    log_id: Option<String>,
    hash_only: bool,
    timeout: Duration,
    token: Mutex<Option<Secret>>,
    keys: Mutex<Arc<[PublicKey]>>,
    newest: NewestHead,
    /// A head from an earlier run, until there are keys to check it with.
    remembered: Mutex<Option<SignedHead>>,
    has_batch_append: AtomicBool,
}

impl RemoteLog {
    /// Prepares the client. The log is not contacted.
    pub fn new(options: RemoteOptions) -> Result<Self, FetchError> {
        Self::with_ca(options, None)
    }

    /// As [`Self::new`], but also trusts the PEM certificates in `ca`.
    pub fn with_ca(options: RemoteOptions, ca: Option<&str>) -> Result<Self, FetchError> {
        Ok(Self {
            reader: LogReader::at(Endpoint::with_ca(options.url, options.timeout, ca)?),
            log_id: options.log_id,
            hash_only: options.hash_only,
            timeout: options.timeout,
            token: Mutex::new(options.token),
            keys: Mutex::new(options.keys.into()),
            newest: NewestHead::default(),
            remembered: Mutex::new(None),
            has_batch_append: AtomicBool::new(true),
        })
    }

    /// Replaces the pinned keys. An empty list is ignored, so that a reload never trusts new keys
    /// on first use.
    pub fn set_keys(&self, keys: Vec<PublicKey>) {
        if !keys.is_empty() {
            *self.keys.lock() = keys.into();
        }
    }

    /// Replaces the token.
    pub fn set_token(&self, token: Option<Secret>) {
        *self.token.lock() = token;
    }

    /// Gets the keys if none are pinned, and with them checks a remembered head.
    async fn prepare(&self) -> Result<(), AppendError> {
        if self.keys.lock().is_empty() {
            let published = Endpoint::retrying(|_| self.reader.keys()).await?.public_keys();
            let mut keys = self.keys.lock();
            if keys.is_empty() {
                *keys = published.into();
            }
        }
        if let Some(remembered) = self.remembered.lock().take() {
            match self.trusted(remembered.envelope) {
                Ok(head) => self.newest.advance(head),
                Err(error) => tracing::warn!("the remembered head is not this log's: {error}"),
            }
        }
        Ok(())
    }

    fn trusted(&self, envelope: Arc<Envelope>) -> Result<SignedHead, AppendError> {
        let signed = SignedHead::read(envelope).map_err(refused)?;
        let keys = self.keys.lock().clone();
        if !signed.is_signed_by(&keys) {
            return Err(refused(
                "its head is signed by none of the pinned keys; if it has a new key, add that to `keys`",
            ));
        }
        match (&self.log_id, signed.head.log.as_deref()) {
            (Some(expected), found) if found != Some(expected) => Err(refused(format!(
                "its head names the log {:?}, but `logId` is {expected:?}",
                found.unwrap_or_default()
            ))),
            _ => Ok(signed),
        }
    }

    /// A text that no log would take is left out: the hash alone still proves the leaf.
    fn entry(&self, leaf: &Leaf) -> AppendRequest {
        let text = leaf.text.as_ref().filter(|text| !self.hash_only && fits(text));
        AppendRequest { leaf: text.cloned(), leaf_hash: text.is_none().then_some(leaf.hash) }
    }

    async fn append_run(
        &self,
        leaves: &[Leaf],
        retry_from: Option<u64>,
    ) -> Result<Vec<Proof>, AppendError> {
        if self.has_batch_append.load(Ordering::Relaxed) {
            let known = self.newest.get();
            match self.send_batch(leaves, known.as_ref(), retry_from).await {
                Ok(answer) => return self.verify_batch(leaves, known.as_ref(), answer),
                Err(error) if matches!(error.status(), Some(404 | 405)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        let mut proofs = Vec::with_capacity(leaves.len());
        for (position, leaf) in leaves.iter().enumerate() {
            proofs.push(self.append_single(leaf).await.map_err(|error| error.offset(position))?);
            // Only now is it clear that the 404 was about the route and not about the tenant.
            self.has_batch_append.store(false, Ordering::Relaxed);
        }
        Ok(proofs)
    }

    async fn send_batch(
        &self,
        leaves: &[Leaf],
        known: Option<&SignedHead>,
        retry_from: Option<u64>,
    ) -> Result<BatchResponse, FetchError> {
        let known_size = known.map_or(0, |known| known.head.tree_size);
        Endpoint::retrying(|is_repeat| async move {
            let request = BatchRequest {
                leaves: leaves.iter().map(|leaf| self.entry(leaf)).collect(),
                known_head: known.map(|known| known.envelope.clone()),
                retry_from: retry_from.or(is_repeat.then_some(known_size)),
            };
            let token = self.token.lock().clone();
            self.reader.endpoint.post_json("append-batch", &request, token.as_ref()).await
        })
        .await
    }

    fn verify_batch(
        &self,
        leaves: &[Leaf],
        known: Option<&SignedHead>,
        answer: BatchResponse,
    ) -> Result<Vec<Proof>, AppendError> {
        let signed = self.trusted(answer.tree_head)?;
        let tree = signed.head.tree();
        if known.is_some_and(|known| !merkle::extends(known.head.tree(), tree, &answer.consistency))
        {
            return Err(refused("its head does not extend one that it signed before"));
        }
        let placed = answer.indices.into_iter().zip(leaves.iter().map(|leaf| leaf.hash));
        let inclusions = multiproof::verify(placed, &answer.hashes, tree)
            .filter(|inclusions| inclusions.len() == leaves.len())
            .ok_or_else(|| refused("its proof does not put the leaves under its head"))?;
        let proof = |inclusion| Proof { inclusion, tree_head: signed.envelope.clone() };
        let proofs = inclusions.into_iter().map(proof).collect();
        self.newest.advance(signed);
        Ok(proofs)
    }

    async fn append_single(&self, leaf: &Leaf) -> Result<Proof, AppendError> {
        let (request, token, known) =
            (self.entry(leaf), self.token.lock().clone(), self.newest.get());
        let send = |_| self.reader.endpoint.post_json("append", &request, token.as_ref());
        let ProofResponse { inclusion, tree_head } = match Endpoint::retrying(send).await {
            Err(error) if error.status() == Some(413) => {
                return Err(AppendError::Leaf { position: 0, reason: error.to_string() });
            }
            other => other?,
        };
        let signed = self.trusted(tree_head.clone())?;
        if !signed.head.includes(&leaf.hash, &inclusion) {
            return Err(refused("its proof does not put the leaf under its head"));
        }
        if let Some(known) = known {
            match self.reader.prove_extension(known.head.tree(), signed.head.tree()).await {
                Ok(()) => {}
                Err(HistoryError::Broken(reason)) => return Err(refused(reason)),
                Err(HistoryError::Unavailable(error)) => return Err(error.into()),
            }
        }
        self.newest.advance(signed);
        Ok(Proof { inclusion, tree_head })
    }
}

#[async_trait]
impl Log for RemoteLog {
    fn wants_text(&self) -> bool {
        !self.hash_only
    }

    fn timeout(&self) -> Duration {
        self.timeout
    }

    async fn append(
        &self,
        leaves: &[Leaf],
        retry_from: Option<u64>,
    ) -> Result<Vec<Proof>, AppendError> {
        self.prepare().await?;
        let has_texts = !self.hash_only && leaves.iter().any(|leaf| leaf.text.is_some());
        let run = if has_texts { MAX_BATCH_BYTES / MAX_APPEND_BYTES - 1 } else { MAX_BATCH };
        let mut proofs = Vec::with_capacity(leaves.len());
        for leaves in leaves.chunks(run) {
            let outcome = self.append_run(leaves, retry_from).await;
            proofs.extend(outcome.map_err(|error| error.offset(proofs.len()))?);
        }
        Ok(proofs)
    }

    async fn size(&self) -> Result<u64, AppendError> {
        self.prepare().await?;
        Ok(self.trusted(self.reader.head().await?.envelope)?.head.tree_size)
    }

    fn newest_head(&self) -> Option<SignedHead> {
        self.newest.get().or_else(|| self.remembered.lock().clone())
    }

    fn remember(&self, head: SignedHead) {
        *self.remembered.lock() = Some(head);
    }
}

/// Whether `{"leaf": text}` is within a log's limit.
fn fits(text: &str) -> bool {
    let escaped = |byte| match byte {
        b'"' | b'\\' => 2,
        ..b' ' => 6,
        _ => 1,
    };
    text.bytes().map(escaped).sum::<usize>() + r#"{"leaf":""}"#.len() <= MAX_APPEND_BYTES
}

fn refused(reason: impl ToString) -> AppendError {
    AppendError::Refused(reason.to_string())
}

impl AppendError {
    /// The same error for a batch that has `earlier` more leaves in front.
    fn offset(mut self, earlier: usize) -> Self {
        if let Self::Leaf { position, .. } = &mut self {
            *position += earlier;
        }
        self
    }
}

impl From<FetchError> for AppendError {
    fn from(error: FetchError) -> Self {
        let reason = error.to_string();
        match error {
            FetchError::Status { status: 429, retry_after, .. } => {
                Self::Quota { reason, retry_after }
            }
            _ if error.is_transient() => Self::Down(reason),
            FetchError::Status { leaf: Some(position), .. } => Self::Leaf { position, reason },
            _ => Self::Refused(reason),
        }
    }
}
