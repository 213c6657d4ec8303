//! Signs tree heads, with a key in this process or through `custody signer`.

mod server;

use std::time::{Duration, Instant};

use custody_evidence::head::{self, TreeHead};
use custody_evidence::note::{Note, NoteHead};
use custody_evidence::published::KeyDocument;
use custody_evidence::{Envelope, Json, PrivateKey, PublicKey, Secret};
use custody_log_client::{Endpoint, FetchError};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use url::Url;

pub use self::server::{SignerOptions, router};
use crate::{LogError, Result};

/// Three attempts fit into a client's default timeout.
const SIGNER_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a signer's key document is cached, and so how late a rotation is noticed.
const KEYS_LIFETIME: Duration = Duration::from_secs(1);

/// A signing key, and the public keys that are published after it.
#[derive(Clone)]
pub struct Keyring {
    /// The key that signs.
    pub key: PrivateKey,
    /// Keys that signed before, and any that is about to take over.
    pub others: Vec<PublicKey>,
}

impl From<PrivateKey> for Keyring {
    fn from(key: PrivateKey) -> Self {
        Self { key, others: Vec::new() }
    }
}

impl Keyring {
    fn document(&self) -> KeyDocument {
        KeyDocument::new(None, self.key.public(), &self.others)
    }
}

/// The body of `POST /sign` and `POST /sign-note`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SignRequest {
    payload_type: String,
    payload: Json,
}

/// The answer of `POST /sign-note`.
#[derive(Serialize, Deserialize)]
struct NoteResponse {
    note: String,
}

/// The signer of a log's tree heads.
pub struct Signer(Kind);

enum Kind {
    Local(Box<Keyring>),
    Remote(Box<Remote>),
}

struct Remote {
    endpoint: Endpoint,
    token: Option<Secret>,
    keys: Mutex<Option<(Instant, Result<KeyDocument>)>>,
}

impl Signer {
    /// Signs with a key that this process holds.
    pub fn local(keyring: impl Into<Keyring>) -> Self {
        Self(Kind::Local(Box::new(keyring.into())))
    }

    /// Asks the signer at `url`. It is not contacted yet.
    pub fn remote(url: Url, token: Option<Secret>) -> Result<Self, FetchError> {
        let endpoint = Endpoint::new(url, SIGNER_TIMEOUT)?;
        Ok(Self(Kind::Remote(Box::new(Remote { endpoint, token, keys: Mutex::default() }))))
    }

    pub(crate) async fn keys(&self) -> Result<KeyDocument> {
        match &self.0 {
            Kind::Local(keyring) => Ok(keyring.document()),
            Kind::Remote(remote) => remote.keys().await,
        }
    }

    /// A remote signature is not verified here. Every client verifies it, and doing so here would
    /// cost more than the rest of a round.
    pub(crate) async fn sign_head(&self, head: &TreeHead) -> Result<Envelope> {
        match &self.0 {
            Kind::Local(keyring) => Ok(head.sign(&keyring.key)),
            Kind::Remote(remote) => remote.request("sign", head).await,
        }
    }

    pub(crate) async fn sign_note(&self, head: &TreeHead) -> Result<Note> {
        match &self.0 {
            Kind::Local(keyring) => Ok(NoteHead::from(head).sign(&keyring.key)),
            Kind::Remote(remote) => {
                let NoteResponse { note } = remote.request("sign-note", head).await?;
                note.parse().map_err(unavailable)
            }
        }
    }
}

impl Remote {
    async fn request<T: DeserializeOwned>(&self, path: &str, head: &TreeHead) -> Result<T> {
        let payload_type = head::PAYLOAD_TYPE.to_owned();
        let request = SignRequest { payload_type, payload: head.to_payload().into() };
        let send = |_| self.endpoint.post_json(path, &request, self.token.as_ref());
        Endpoint::retrying(send).await.map_err(unavailable)
    }

    /// Failures are cached too, so that callers do not queue up to wait for a dead signer.
    async fn keys(&self) -> Result<KeyDocument> {
        let mut cached = self.keys.lock().await;
        if let Some((at, keys)) = &*cached
            && at.elapsed() < KEYS_LIFETIME
        {
            return keys.clone();
        }
        let keys = Endpoint::retrying(|_| self.endpoint.get_json("keys", None)).await;
        cached.insert((Instant::now(), keys.map_err(unavailable))).1.clone()
    }
}

/// Whether `log_id` is `scope`, or beneath it as `scope/tenant` is.
pub(crate) fn is_within(scope: &str, log_id: &str) -> bool {
    log_id.strip_prefix(scope).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn unavailable(cause: impl ToString) -> LogError {
    LogError::Signer(cause.to_string())
}
