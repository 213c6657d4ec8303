//! Opens the parts that a pod keeps while it runs: its sealing secret, its store and its log client.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use custody_api::contract::Publication;
use custody_api::{FieldError, Interval};
use custody_evidence::{PrivateKey, Secret};
use custody_gateway::{Dependencies, SealingSecret};
use custody_log_client::{RemoteLog, RemoteOptions};
use custody_store::{Database, LogUse};

use super::PodError;

const LOG_TIMEOUT: Duration = Duration::from_secs(10);

/// The publication that a pod started with, and its client of the log.
pub(super) struct StartupParts {
    started_with: Publication,
    log: Arc<RemoteLog>,
}

impl StartupParts {
    pub async fn open(
        publication: &Publication,
        store_dir: &Path,
    ) -> Result<(Self, Dependencies), PodError> {
        let location = super::storage::location(publication, store_dir)?;
        let log = Arc::new(remote_log(publication)?);
        // A CustodyLog gives each policy a tree of its own.
        let is_ours = publication.policy.spec.log.reference.is_some();
        // This key signs nothing. Its id goes into idempotency keys, which must outlive a rotation.
        let secret = &publication.credentials.sealing_secret.0;
        let key = PrivateKey::from_seed(&secret.hash().0);
        let dependencies = Dependencies {
            sealing_secret: SealingSecret::new(secret, &key),
            key,
            store: Arc::new(Database::open(&location).await?),
            log: log.clone(),
            log_use: if is_ours { LogUse::Exclusive } else { LogUse::Shared },
            receipts_dir: None,
            source: None,
        };
        Ok((Self { started_with: publication.clone(), log }, dependencies))
    }

    /// Applies the log's new keys and token. Returns false if `latest` needs a new pod, which the
    /// operator creates.
    pub fn update(&self, latest: &Publication) -> bool {
        let first = &self.started_with;
        let (was, now) = (&first.policy.log, &latest.policy.log);
        let same_log = (&was.url, &was.log_id) == (&now.url, &now.log_id);
        if same_log {
            self.log.set_keys(now.keys.clone());
            self.log.set_token(log_token(latest));
        }
        same_log
            && first.credentials.sealing_secret == latest.credentials.sealing_secret
            && first.postgres_url().ok() == latest.postgres_url().ok()
    }
}

fn log_token(publication: &Publication) -> Option<Secret> {
    publication.credentials.log_token.as_ref().map(|token| token.0.clone())
}

fn remote_log(publication: &Publication) -> Result<RemoteLog, FieldError> {
    let (log, spec) = (&publication.policy.log, &publication.policy.spec.log);
    let options = RemoteOptions {
        url: log.url.parse().map_err(|error| FieldError::new("spec.log.url", error))?,
        token: log_token(publication),
        keys: log.keys.clone(),
        log_id: log.log_id.clone(),
        hash_only: true,
        timeout: spec.timeout.as_ref().map_or(LOG_TIMEOUT, Interval::duration),
    };
    RemoteLog::with_ca(options, log.ca.as_deref())
        .map_err(|error| FieldError::new("spec.log", error))
}
