//! C2SP `add-checkpoint`: a log pushes a checkpoint and a proof, and gets a cosignature.

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use custody_evidence::head::TreeHead;
use custody_evidence::note::{Note, NoteHead, Signature, VerifierKey, parse_decimal, parse_hash};
use custody_evidence::{Digest, PublicKey, Time, merkle};

use super::record::{ALARM, Folder, STATE, State};
use super::{Witness, WitnessError};

pub const CHECKPOINT: &str = "checkpoint";
const MAX_PROOF_LINES: usize = 63;

/// A tree that the witness follows, and whose pushes it therefore takes.
#[derive(Clone)]
pub struct Origin {
    keys: Vec<PublicKey>,
    folder: Folder,
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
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
    #[error("the witness cannot use its directory")]
    Broken(#[from] WitnessError),
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (status, kind) = match &self {
            Self::Malformed(_) => (StatusCode::BAD_REQUEST, "text/plain"),
            Self::UnknownOrigin => (StatusCode::NOT_FOUND, "text/plain"),
            Self::Unsigned => (StatusCode::FORBIDDEN, "text/plain"),
            Self::Conflict(_) => (StatusCode::CONFLICT, "text/x.tlog.size"),
            Self::Inconsistent(_) => (StatusCode::UNPROCESSABLE_ENTITY, "text/plain"),
            Self::Broken(cause) => {
                tracing::error!("{cause}");
                (StatusCode::INTERNAL_SERVER_ERROR, "text/plain")
            }
        };
        (status, [(CONTENT_TYPE, kind)], format!("{self}\n")).into_response()
    }
}

struct Push {
    old: u64,
    proof: Vec<Digest>,
    note: Note,
    head: NoteHead,
}

impl Push {
    fn parse(body: &str) -> Result<Self, Refusal> {
        let malformed = |problem: &str| Refusal::Malformed(problem.to_owned());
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
    /// The first tree to show an origin keeps it, so one log cannot take over another's.
    pub(super) fn learn_origin(&self, head: &TreeHead, keys: &[PublicKey], folder: &Folder) {
        let mut origins = self.followed_origins.lock();
        let new = || Origin { keys: Vec::new(), folder: folder.clone() };
        let origin = origins.entry(NoteHead::from(head).origin).or_insert_with(new);
        if origin.folder.is(folder) {
            origin.keys = keys.to_vec();
        }
    }

    pub(super) async fn add_checkpoint(&self, body: &str) -> Result<Signature, Refusal> {
        let Push { old, proof, note, head } = Push::parse(body)?;
        let followed = self.followed_origins.lock().get(&head.origin).cloned();
        let signature = self.log_signature(&note, &head.origin, followed.as_ref())?;
        if old > head.tree.0 {
            return Err(Refusal::Malformed(
                "the old size is larger than the checkpoint's".to_owned(),
            ));
        }

        let _turn = self.cosigning.lock().await;
        let folder = self.root.within(&Digest::of(&head.origin).to_string());
        let cosigned = last_cosigned(&folder).await?;
        if old != cosigned.0 {
            return Err(Refusal::Conflict(cosigned.0));
        }
        if !merkle::extends(cosigned, head.tree, &proof) {
            return Err(Refusal::Inconsistent(
                "the checkpoint does not extend the last one cosigned",
            ));
        }
        if let Some(Origin { folder, .. }) = followed {
            let state = folder.read::<State>(STATE).await?;
            let differs =
                |state: State| state.tree_size == head.tree.0 && state.tree() != head.tree;
            if state.is_some_and(differs) || folder.get(ALARM).await?.is_some() {
                return Err(Refusal::Inconsistent("this witness has seen that log misbehave"));
            }
        }
        let cosignature = note.cosignature(&self.settings.name, &self.settings.key, Time::now());
        let kept = Note { text: note.text, signatures: vec![signature, cosignature.clone()] };
        folder.put(CHECKPOINT, kept.to_string()).await?;
        Ok(cosignature)
    }

    /// Keys that the configuration lists for an origin stand in place of any that were learned.
    fn log_signature(
        &self,
        note: &Note,
        origin: &str,
        followed: Option<&Origin>,
    ) -> Result<Signature, Refusal> {
        let mut keys = self.listed_origins.lock().clone();
        keys.retain(|key| key.name == origin);
        if keys.is_empty() {
            let learned = &followed.ok_or(Refusal::UnknownOrigin)?.keys;
            keys.extend(learned.iter().map(|key| VerifierKey::log(origin, *key)));
        }
        keys.iter().find_map(|key| note.signature_of(key)).cloned().ok_or(Refusal::Unsigned)
    }
}

async fn last_cosigned(folder: &Folder) -> Result<(u64, Digest), WitnessError> {
    let Some(text) = folder.get(CHECKPOINT).await? else { return Ok((0, merkle::empty_root())) };
    let head = String::from_utf8_lossy(&text).parse().and_then(|note| NoteHead::read(&note));
    head.map(|head| head.tree).map_err(|error| folder.damaged(CHECKPOINT, error))
}
