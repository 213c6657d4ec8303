//! Serves C2SP `add-checkpoint`, with which a log pushes a checkpoint and gets a cosignature.

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use custody_evidence::note::{Note, NoteHead, Signature, VerifierKey, parse_decimal, parse_hash};
use custody_evidence::{Digest, PublicKey, Time, merkle};
use tokio::sync::OwnedMutexGuard;

use super::directory::{ALARM, Folder, STATE, State};
use super::{Witness, WitnessError};
use crate::{HistoryError, LogReader};

pub const CHECKPOINT: &str = "checkpoint";
const MAX_PROOF_LINES: usize = 63;

/// A tree that the witness follows, and whose pushes it therefore takes.
#[derive(Clone)]
pub struct Origin {
    pub keys: Vec<PublicKey>,
    pub folder: Folder,
    pub log: LogReader,
}

#[derive(Debug, thiserror::Error)]
pub enum PushError {
    #[error("{0}")]
    Malformed(String),
    #[error("this witness does not know that origin")]
    UnknownOrigin,
    #[error("no key of that origin signed the checkpoint")]
    Unsigned,
    #[error("{0}")]
    Conflict(u64),
    #[error("{0}")]
    Inconsistent(&'static str),
    #[error("the witness cannot read its records or reach that log; try again")]
    Internal(#[from] WitnessError),
}

impl IntoResponse for PushError {
    fn into_response(self) -> Response {
        let (status, kind) = match &self {
            Self::Malformed(_) => (StatusCode::BAD_REQUEST, "text/plain"),
            Self::UnknownOrigin => (StatusCode::NOT_FOUND, "text/plain"),
            Self::Unsigned => (StatusCode::FORBIDDEN, "text/plain"),
            Self::Conflict(_) => (StatusCode::CONFLICT, "text/x.tlog.size"),
            Self::Inconsistent(_) => (StatusCode::UNPROCESSABLE_ENTITY, "text/plain"),
            Self::Internal(cause) => {
                tracing::error!("{cause}");
                (StatusCode::INTERNAL_SERVER_ERROR, "text/plain")
            }
        };
        (status, [(CONTENT_TYPE, kind)], format!("{self}\n")).into_response()
    }
}

/// The body of a request.
pub struct Push {
    old: u64,
    proof: Vec<Digest>,
    /// The checkpoint.
    pub note: Note,
    head: NoteHead,
}

impl Push {
    /// Parses a request body, without checking any signature.
    pub fn parse(body: &str) -> Result<Self, PushError> {
        let malformed = |problem: &str| PushError::Malformed(problem.to_owned());
        let (preamble, note) = body.split_once("\n\n").ok_or_else(|| malformed("no empty line"))?;
        let mut lines = preamble.split('\n');
        let old = lines.next().and_then(|line| parse_decimal(line.strip_prefix("old ")?));
        let old = old.ok_or_else(|| malformed("the first line must be `old SIZE`"))?;
        let proof: Option<Vec<_>> = lines.map(parse_hash).collect();
        let proof = proof.filter(|proof| proof.len() <= MAX_PROOF_LINES);
        let proof = proof.ok_or_else(|| malformed("a proof is at most 63 hashes in base64"))?;
        let note = note.parse().map_err(|error| malformed(&format!("{error}")))?;
        let head = NoteHead::read(&note).map_err(|error| malformed(&error.to_string()))?;
        Ok(Self { old, proof, note, head })
    }
}

impl Witness {
    /// Accepts the origin's pushes from now on, and returns whether the origin belongs to this
    /// tree. The first tree to use an origin keeps it, and a listed origin needs a listed key, so
    /// no log can take over another's.
    pub(super) fn learn_origin(&self, name: &str, origin: Origin) -> bool {
        let listed = self.listed_keys(name);
        if !listed.is_empty() && !listed.iter().any(|listed| origin.keys.contains(&listed.key)) {
            return false;
        }
        let mut origins = self.followed_origins.lock();
        let is_own = origins.get(name).is_none_or(|known| known.folder.is(&origin.folder));
        if is_own {
            origins.insert(name.to_owned(), origin);
        }
        is_own
    }

    /// Locks an origin. A signer holds the lock from its comparison until the new state is stored.
    pub(super) async fn lock_origin(&self, origin: &str) -> OwnedMutexGuard<()> {
        let lock = self.origin_locks.lock().entry(origin.to_owned()).or_default().clone();
        lock.lock_owned().await
    }

    /// The last tree that was cosigned for `origin`, which at first is the empty one.
    pub(super) async fn last_cosigned(&self, origin: &str) -> Result<(u64, Digest), WitnessError> {
        let folder = self.folder_of(origin);
        let Some(text) = folder.get(CHECKPOINT).await? else {
            return Ok((0, merkle::empty_root()));
        };
        let head = String::from_utf8_lossy(&text).parse().and_then(|note| NoteHead::read(&note));
        head.map(|head| head.tree).map_err(|error| folder.damaged(CHECKPOINT, error))
    }

    fn folder_of(&self, origin: &str) -> Folder {
        self.root.within(&Digest::of(origin).to_string())
    }

    fn listed_keys(&self, origin: &str) -> Vec<VerifierKey> {
        self.listed_origins.lock().iter().filter(|key| key.name == origin).cloned().collect()
    }

    pub(super) async fn add_checkpoint(&self, body: &str) -> Result<Signature, PushError> {
        let Push { old, proof, note, head } = Push::parse(body)?;
        let followed = self.followed_origins.lock().get(&head.origin).cloned();
        let signature = self.log_signature(&note, &head.origin, followed.as_ref())?;
        if old > head.tree.0 {
            return Err(PushError::Malformed(
                "the old size is larger than the checkpoint's".to_owned(),
            ));
        }

        let _lock = self.lock_origin(&head.origin).await;
        let cosigned = self.last_cosigned(&head.origin).await?;
        if old != cosigned.0 {
            return Err(PushError::Conflict(cosigned.0));
        }
        if !merkle::extends(cosigned, head.tree, &proof) {
            return Err(PushError::Inconsistent(
                "the checkpoint does not extend the last one cosigned",
            ));
        }
        if let Some(followed) = followed {
            followed.check_same_history(head.tree).await?;
        }
        let cosignature = note.cosignature(&self.settings.name, &self.settings.key, Time::now());
        let kept = Note { text: note.text, signatures: vec![signature, cosignature.clone()] };
        self.folder_of(&head.origin).put(CHECKPOINT, kept.to_string()).await?;
        Ok(cosignature)
    }

    /// Finds the log's signature. Keys that are configured for an origin replace any that were learned.
    fn log_signature(
        &self,
        note: &Note,
        origin: &str,
        followed: Option<&Origin>,
    ) -> Result<Signature, PushError> {
        let mut keys = self.listed_keys(origin);
        if keys.is_empty() {
            let learned = &followed.ok_or(PushError::UnknownOrigin)?.keys;
            keys.extend(learned.iter().map(|key| VerifierKey::log(origin, *key)));
        }
        keys.iter().find_map(|key| note.signature_of(key)).cloned().ok_or(PushError::Unsigned)
    }
}

impl Origin {
    /// One key signs both what is fetched and what is pushed, so the two must be one history.
    async fn check_same_history(&self, pushed: (u64, Digest)) -> Result<(), PushError> {
        if self.folder.get(ALARM).await?.is_some() {
            return Err(PushError::Inconsistent("this witness has seen that log misbehave"));
        }
        let Some(state) = self.folder.read::<State>(STATE).await? else { return Ok(()) };
        let [older, newer] = by_size(state.tree(), pushed);
        self.log.prove_extension(older, newer).await.map_err(|error| match error {
            HistoryError::Broken(_) => {
                PushError::Inconsistent("this witness has signed another history of that log")
            }
            HistoryError::Unavailable(cause) => WitnessError::from(cause).into(),
        })
    }
}

pub fn by_size(one: (u64, Digest), other: (u64, Digest)) -> [(u64, Digest); 2] {
    [one.min(other), one.max(other)]
}
