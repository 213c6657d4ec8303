//! Publishes checkpoints to the registry, to witnesses and to mirrors.
//!
//! No append waits for any of this. Only one replica at a time publishes.

mod mirror;
mod push;
mod tiles;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use custody_evidence::published::{LOG_KEYS_PATH, TENANT_INDEX_PATH};
use custody_evidence::{Digest, Time};
use custody_log_client::FetchError;
use custody_plumbing::metrics::{counter, gauge};
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use prometheus::{GaugeVec, IntCounterVec};

pub use self::push::PushWitness;
use self::push::Pusher;
pub use self::tiles::Tile;
use crate::registry::{StoredCheckpoint, Tenant};
use crate::service::ActiveTenant;
use crate::{LogError, Result, Service};

/// The longest wait before a witness that failed is asked again.
const MAX_WITNESS_BACKOFF: Duration = Duration::from_secs(60);
const CONCURRENT_COMPARISONS: usize = 8;

static PUBLISHED: LazyLock<GaugeVec> = LazyLock::new(|| {
    let help = "When the newest checkpoint was signed.";
    gauge("custody_log_checkpoint_timestamp_seconds", help, &["tenant"])
});
static FAILURES: LazyLock<IntCounterVec> = LazyLock::new(|| {
    counter("custody_log_checkpoint_failures_total", "Failures to publish a checkpoint.", &[])
});
static COSIGNATURE_FAILURES: LazyLock<IntCounterVec> = LazyLock::new(|| {
    let help = "Checkpoints that a C2SP witness did not cosign.";
    counter("custody_log_cosignature_failures_total", help, &["witness"])
});

/// When a tree gets a new checkpoint.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    /// A tree that has grown gets one when its last one is this old.
    pub every: Duration,
    /// Any tree gets one when its last one is this old.
    pub heartbeat: Duration,
}

impl Default for Schedule {
    fn default() -> Self {
        Self { every: Duration::from_secs(300), heartbeat: Duration::from_secs(21_600) }
    }
}

impl Schedule {
    /// The pause between rounds. It is short so that a quiet tree's first leaf gets its checkpoint
    /// at once, and monitors do not take an old checkpoint under a new head for a stall.
    pub(crate) fn tick(self) -> Duration {
        (self.every.min(self.heartbeat) / 10)
            .clamp(Duration::from_millis(200), Duration::from_secs(3))
    }
}

pub struct Publisher {
    pushers: Vec<Pusher>,
    /// The digest of the last upload to each mirror, by the mirror's index and a tenant or a path.
    mirrored: HashMap<(usize, String), Digest>,
    first_failure: Option<LogError>,
}

impl Publisher {
    pub fn new(witnesses: &[PushWitness]) -> Result<Self, FetchError> {
        let pushers = witnesses.iter().map(Pusher::new).collect::<Result<_, _>>()?;
        Ok(Self { pushers, mirrored: HashMap::new(), first_failure: None })
    }

    /// Compares each tree with its published checkpoints, which freezes a tree that has lost leaves.
    pub async fn compare_all(log: &Service) {
        let compare = async |tenant: Tenant| {
            let active = log.activate(&tenant).await?;
            // A tree is compared with the registry's checkpoint before its first head.
            active.tree.head(None).await?;
            for mirror in &log.options.mirrors {
                mirror::compare(mirror, &active).await?;
            }
            Ok::<_, LogError>(())
        };
        let tenants = log.enabled_tenants().await.unwrap_or_default();
        let mut outcomes =
            stream::iter(tenants).map(compare).buffer_unordered(CONCURRENT_COMPARISONS);
        while let Some(outcome) = outcomes.next().await {
            outcome
                .unwrap_or_else(|error| tracing::warn!("comparing with the checkpoints: {error}"));
        }
    }

    /// Publishes whatever is due. One tenant's failure does not hold up the next.
    pub async fn round(&mut self, log: &Service, schedule: Schedule) -> Result<()> {
        let locked = log.registry.with_publisher_lock(async {
            let outcome = self.publish_all(log, schedule).await;
            self.record_failure(outcome);
        });
        let outcome = locked.await;
        self.record_failure(outcome);
        self.first_failure.take().map_or(Ok(()), Err)
    }

    fn record_failure(&mut self, outcome: Result<()>) {
        if let Err(error) = outcome {
            FAILURES.with_label_values(&[""; 0]).inc();
            tracing::warn!("cannot publish checkpoints: {error}");
            self.first_failure.get_or_insert(error);
        }
    }

    async fn publish_all(&mut self, log: &Service, schedule: Schedule) -> Result<()> {
        log.registry.set_signer_scope(log.options.signer.keys().await?.log).await?;
        let mut stored = log.registry.latest_of_all().await?;
        let mut published = Vec::new();
        for tenant in log.enabled_tenants().await? {
            let publish = async {
                let active = log.activate(&tenant).await?;
                let latest =
                    self.publish(log, &active, stored.remove(&tenant.id), schedule).await?;
                published.push((active, latest));
                Ok(())
            };
            let outcome = publish.await;
            self.record_failure(outcome);
        }
        for mirror_index in 0..log.options.mirrors.len() {
            let outcome = self.update_mirror(log, mirror_index, &published).await;
            self.record_failure(outcome);
        }
        Ok(())
    }

    /// Returns the tenant's newest checkpoint, which is a new one if one was due.
    async fn publish(
        &mut self,
        log: &Service,
        active: &ActiveTenant,
        stored: Option<StoredCheckpoint>,
        schedule: Schedule,
    ) -> Result<StoredCheckpoint> {
        let mut latest = match &stored {
            Some(stored) if !is_due(active, stored, schedule).await? => stored.clone(),
            _ => {
                let signed = active.tree.head(stored.as_ref().map(|s| s.signed.clone())).await?;
                let note = log.options.signer.sign_note(&signed.head).await?;
                StoredCheckpoint { tenant: active.name.clone(), signed, note }
            }
        };
        // Cosignatures are gathered first, so that readers do not meet a checkpoint without them.
        let pause = schedule.every.min(MAX_WITNESS_BACKOFF);
        let asked = self
            .pushers
            .iter_mut()
            .map(|pusher| pusher.request_cosignature(active, &latest, pause));
        let cosignatures = join_all(asked).await;
        latest.note.signatures.extend(cosignatures.into_iter().flatten());
        if stored.as_ref() != Some(&latest) {
            log.registry.save_checkpoint(&latest).await?;
        }
        let seconds = latest.signed.head.timestamp.timestamp().as_second();
        PUBLISHED.with_label_values(&[&active.name]).set(seconds as f64);
        Ok(latest)
    }

    async fn update_mirror(
        &mut self,
        log: &Service,
        mirror_index: usize,
        published: &[(Arc<ActiveTenant>, StoredCheckpoint)],
    ) -> Result<()> {
        let mirror = &log.options.mirrors[mirror_index];
        let (keys, index) =
            (mirror::json(&log.keys().await?), mirror::json(&log.tenant_index().await?));
        for (path, document) in [(LOG_KEYS_PATH, keys), (TENANT_INDEX_PATH, index)] {
            let (key, version) = ((mirror_index, path.to_owned()), Digest::of(&document));
            if self.mirrored.get(&key) != Some(&version) {
                mirror.put(path, document).await?;
                self.mirrored.insert(key, version);
            }
        }
        for (active, latest) in published {
            let version = Digest::of(format!("{}{}", latest.signed.head.timestamp, latest.note));
            let key = (mirror_index, active.name.clone());
            if self.mirrored.get(&key) == Some(&version) {
                continue;
            }
            match mirror::update(mirror, active, latest).await {
                Ok(()) => drop(self.mirrored.insert(key, version)),
                Err(error) => {
                    self.record_failure(Err(error));
                    // If the host itself is down, the other tenants need not wait to find that out.
                    mirror.get(TENANT_INDEX_PATH).await?;
                }
            }
        }
        Ok(())
    }
}

async fn is_due(
    active: &ActiveTenant,
    latest: &StoredCheckpoint,
    schedule: Schedule,
) -> Result<bool> {
    // A checkpoint that was signed while a clock was ahead would otherwise look new until that time.
    let (now, signed) = (Time::now(), latest.signed.head.timestamp);
    let age = now.since(signed).max(signed.since(now));
    Ok(age >= schedule.heartbeat
        || (age >= schedule.every && active.tree.snapshot().await?.size() != latest.size()))
}
