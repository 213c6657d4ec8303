//! Asking C2SP witnesses to cosign a checkpoint.

use std::collections::HashMap;
use std::fmt::Write;
use std::str::FromStr;
use std::time::{Duration, Instant};

use custody_evidence::encoding::base64;
use custody_evidence::note::{Note, Role, Signature, VerifierKey, parse_decimal};
use custody_log_client::{Endpoint, FetchError};
use url::Url;

use crate::LogError;
use crate::registry::Published;
use crate::service::Served;

const TIMEOUT: Duration = Duration::from_secs(5);

/// A witness that takes `add-checkpoint`, written `VERIFIER-KEY=URL`.
#[derive(Clone, Debug)]
pub struct PushWitness {
    /// The key of its cosignatures.
    pub key: VerifierKey,
    /// Its prefix.
    pub url: Url,
}

impl FromStr for PushWitness {
    type Err = LogError;

    fn from_str(text: &str) -> Result<Self, LogError> {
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
    /// When it last gave no answer at all.
    silent: Option<Instant>,
    /// For each tenant, the size that it last refused, and when.
    refused: HashMap<String, (u64, Instant)>,
}

impl Pusher {
    pub fn new(witness: &PushWitness) -> Result<Self, FetchError> {
        let endpoint = Endpoint::new(witness.url.clone(), TIMEOUT)?;
        let (cosigned, silent, refused) = Default::default();
        Ok(Self { key: witness.key.clone(), endpoint, cosigned, silent, refused })
    }

    /// The witness's cosignature, if `latest` lacks it and it can be had. After a failure the
    /// witness is left alone for `pause`, so that a dead one does not slow each tenant's turn.
    pub async fn gather(
        &mut self,
        served: &Served,
        latest: &Published,
        pause: Duration,
    ) -> Option<Signature> {
        let refused = self.refused.get(&served.name).filter(|(size, _)| *size == latest.size());
        let failed = self.silent.max(refused.map(|(_, at)| *at));
        if failed.is_some_and(|at| at.elapsed() < pause)
            || latest.note.signature_of(&self.key).is_some()
        {
            return None;
        }
        let outcome = self.push(served, latest).await;
        match &outcome {
            Ok(_) => {
                self.cosigned.insert(served.name.clone(), latest.size());
            }
            Err(PushError::Fetch(FetchError::Network { .. })) => self.silent = Some(Instant::now()),
            Err(_) => {
                self.refused.insert(served.name.clone(), (latest.size(), Instant::now()));
            }
        }
        let warn = |error| {
            super::COSIGNATURE_FAILURES.with_label_values(&[&self.key.name]).inc();
            tracing::warn!(tenant = served.name, "no cosignature from {}: {error}", self.key.name);
        };
        outcome.map_err(warn).ok()
    }

    async fn push(&self, served: &Served, latest: &Published) -> Result<Signature, PushError> {
        let old = self.cosigned.get(&served.name).copied().unwrap_or(0);
        let outcome = self.push_from(old, served, latest).await;
        // A conflict's body says where the witness really is.
        if let Err(PushError::Fetch(FetchError::Status { status: 409, message, .. })) = &outcome
            && let Some(actual) = parse_decimal(message).filter(|actual| *actual != old)
        {
            return self.push_from(actual, served, latest).await;
        }
        outcome
    }

    async fn push_from(
        &self,
        old: u64,
        served: &Served,
        latest: &Published,
    ) -> Result<Signature, PushError> {
        if old > latest.size() {
            return Err(PushError::Ahead(old));
        }
        let mut body = format!("old {old}\n");
        for hash in served.tree.snapshot().await?.at(Some(latest.size()))?.consistency(old).await? {
            writeln!(body, "{}", base64(hash.0)).ok();
        }
        let answer =
            self.endpoint.post_text("add-checkpoint", format!("{body}\n{}", latest.note)).await?;
        let signatures = String::from_utf8_lossy(&answer).lines().flat_map(str::parse).collect();
        let cosigned = Note { text: latest.note.text.clone(), signatures };
        cosigned.signature_of(&self.key).cloned().ok_or(PushError::Unsigned)
    }
}
