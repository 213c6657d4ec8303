//! Asks C2SP witnesses to cosign a checkpoint.

use std::collections::HashMap;
use std::fmt::Write;
use std::str::FromStr;
use std::time::{Duration, Instant};

use custody_evidence::encoding::base64;
use custody_evidence::note::{Note, Role, Signature, VerifierKey, parse_decimal};
use custody_log_client::{Endpoint, FetchError};
use url::Url;

use crate::registry::StoredCheckpoint;
use crate::service::ActiveTenant;
use crate::{LogError, Result};

const TIMEOUT: Duration = Duration::from_secs(5);

/// A witness that takes `add-checkpoint`, written `VERIFIER-KEY=URL`.
#[derive(Clone, Debug)]
pub struct PushWitness {
    /// The key of its cosignatures.
    pub key: VerifierKey,
    /// The URL below which it serves `add-checkpoint`.
    pub url: Url,
}

impl FromStr for PushWitness {
    type Err = LogError;

    fn from_str(text: &str) -> Result<Self> {
        let at =
            text.find("=http").ok_or_else(|| LogError::invalid("expected VERIFIER-KEY=URL"))?;
        let key: VerifierKey = text[..at].parse().map_err(LogError::invalid)?;
        if key.role != Role::Witness {
            return Err(LogError::invalid("that is a log's key; a witness's has the type 0x04"));
        }
        Ok(Self { key, url: text[at + 1..].parse().map_err(LogError::invalid)? })
    }
}

#[derive(Debug, thiserror::Error)]
enum PushError {
    #[error(transparent)]
    Fetch(#[from] FetchError),
    #[error(transparent)]
    Log(#[from] LogError),
    #[error("it has cosigned a tree of {0} leaves, which is larger than this checkpoint")]
    Ahead(u64),
    #[error("its answer holds no valid cosignature by its key")]
    Unsigned,
}

pub struct Pusher {
    key: VerifierKey,
    endpoint: Endpoint,
    /// The size that it last cosigned for each tenant, as far as we know.
    cosigned: HashMap<String, u64>,
    /// When it was last unreachable.
    unreachable_at: Option<Instant>,
    /// For each tenant, the size that it last refused, and when.
    refused: HashMap<String, (u64, Instant)>,
}

impl Pusher {
    pub fn new(witness: &PushWitness) -> Result<Self, FetchError> {
        let endpoint = Endpoint::new(witness.url.clone(), TIMEOUT)?;
        let (cosigned, unreachable_at, refused) = Default::default();
        Ok(Self { key: witness.key.clone(), endpoint, cosigned, unreachable_at, refused })
    }

    /// Asks for the witness's cosignature if `latest` lacks it. After a failure the witness is not
    /// asked for `pause`, so that a dead one does not delay every tenant.
    pub async fn request_cosignature(
        &mut self,
        active: &ActiveTenant,
        latest: &StoredCheckpoint,
        pause: Duration,
    ) -> Option<Signature> {
        let refused = self.refused.get(&active.name).filter(|(size, _)| *size == latest.size());
        let failed = self.unreachable_at.max(refused.map(|(_, at)| *at));
        if failed.is_some_and(|at| at.elapsed() < pause)
            || latest.note.signature_of(&self.key).is_some()
        {
            return None;
        }
        let outcome = self.push(active, latest).await;
        match &outcome {
            Ok(_) => {
                self.cosigned.insert(active.name.clone(), latest.size());
            }
            Err(PushError::Fetch(FetchError::Network { .. })) => {
                self.unreachable_at = Some(Instant::now())
            }
            Err(_) => {
                self.refused.insert(active.name.clone(), (latest.size(), Instant::now()));
            }
        }
        let warn = |error| {
            super::COSIGNATURE_FAILURES.with_label_values(&[&self.key.name]).inc();
            tracing::warn!(tenant = active.name, "no cosignature from {}: {error}", self.key.name);
        };
        outcome.map_err(warn).ok()
    }

    async fn push(
        &self,
        active: &ActiveTenant,
        latest: &StoredCheckpoint,
    ) -> Result<Signature, PushError> {
        let old = self.cosigned.get(&active.name).copied().unwrap_or(0);
        let outcome = self.push_from(old, active, latest).await;
        // The body of a 409 response has the size that the witness last cosigned.
        if let Err(PushError::Fetch(FetchError::Status { status: 409, message, .. })) = &outcome
            && let Some(actual) = parse_decimal(message).filter(|actual| *actual != old)
        {
            return self.push_from(actual, active, latest).await;
        }
        outcome
    }

    async fn push_from(
        &self,
        old: u64,
        active: &ActiveTenant,
        latest: &StoredCheckpoint,
    ) -> Result<Signature, PushError> {
        if old > latest.size() {
            return Err(PushError::Ahead(old));
        }
        let mut body = format!("old {old}\n");
        for hash in active.tree.snapshot().await?.at(Some(latest.size()))?.consistency(old).await? {
            writeln!(body, "{}", base64(hash.0)).ok();
        }
        let answer =
            self.endpoint.post_text("add-checkpoint", format!("{body}\n{}", latest.note)).await?;
        let signatures = String::from_utf8_lossy(&answer).lines().flat_map(str::parse).collect();
        let cosigned = Note { text: latest.note.text.clone(), signatures };
        cosigned.signature_of(&self.key).cloned().ok_or(PushError::Unsigned)
    }
}
