//! Publishing checkpoints: into the registry, to witnesses, and onto second hosts.
//!
//! None of it is on the path of an append. Of several replicas, one does a round at a time.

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
use crate::registry::{Published, Tenant};
use crate::service::Served;
use crate::{LogError, Service};

/// The longest that a witness is left alone after it failed.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const COMPARISONS: usize = 8;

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
    /// Once it has grown, and its last one is this old.
    pub every: Duration,
    /// Once its last one is this old, grown or not.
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
    /// What this process last put on each mirror, by the mirror's place and a tenant or a path.
    mirrored: HashMap<(usize, String), Digest>,
    first_failure: Option<LogError>,
}

impl Publisher {
    pub fn new(witnesses: &[PushWitness]) -> Result<Self, FetchError> {
        let pushers = witnesses.iter().map(Pusher::new).collect::<Result<_, _>>()?;
        Ok(Self { pushers, mirrored: HashMap::new(), first_failure: None })
    }

    /// Holds each tree to its published checkpoints, which freezes one that has gone back.
    pub async fn compare_all(log: &Service) {
        let compare = async |tenant: Tenant| {
            let served = log.serve(&tenant).await?;
            // A tree is compared with the registry's checkpoint before its first head.
            served.tree.head(None).await?;
            for mirror in &log.options.mirrors {
                mirror::compare(mirror, &served).await?;
            }
            Ok::<_, LogError>(())
        };
        let tenants = log.enabled_tenants().await.unwrap_or_default();
        let mut outcomes = stream::iter(tenants).map(compare).buffer_unordered(COMPARISONS);
        while let Some(outcome) = outcomes.next().await {
            outcome
                .unwrap_or_else(|error| tracing::warn!("comparing with the checkpoints: {error}"));
        }
    }

    /// Publishes whatever is due. One tenant's failure does not hold up the next.
    pub async fn round(&mut self, log: &Service, schedule: Schedule) -> Result<(), LogError> {
        let turn = log.registry.take_turn(async {
            let outcome = self.publish_all(log, schedule).await;
            self.note(outcome);
        });
        let outcome = turn.await;
        self.note(outcome);
        self.first_failure.take().map_or(Ok(()), Err)
    }

    fn note(&mut self, outcome: Result<(), LogError>) {
        if let Err(error) = outcome {
            FAILURES.with_label_values(&[""; 0]).inc();
            tracing::warn!("cannot publish checkpoints: {error}");
            self.first_failure.get_or_insert(error);
        }
    }

    async fn publish_all(&mut self, log: &Service, schedule: Schedule) -> Result<(), LogError> {
        log.registry.set_scope(log.options.signer.keys().await?.log).await?;
        let mut stored = log.registry.latest_of_all().await?;
        let mut published = Vec::new();
        for tenant in log.enabled_tenants().await? {
            let outcome = async {
                let served = log.serve(&tenant).await?;
                let latest =
                    self.publish(log, &served, stored.remove(&tenant.id), schedule).await?;
                published.push((served, latest));
                Ok(())
            };
            let outcome = outcome.await;
            self.note(outcome);
        }
        for place in 0..log.options.mirrors.len() {
            let outcome = self.update_mirror(log, place, &published).await;
            self.note(outcome);
        }
        Ok(())
    }

    /// Returns the tenant's newest checkpoint, which is a new one if one was due.
    async fn publish(
        &mut self,
        log: &Service,
        served: &Served,
        stored: Option<Published>,
        schedule: Schedule,
    ) -> Result<Published, LogError> {
        let mut latest = match &stored {
            Some(stored) if !is_due(served, stored, schedule).await? => stored.clone(),
            _ => {
                let signed = served.tree.head(stored.as_ref().map(|s| s.signed.clone())).await?;
                let note = log.options.signer.sign_note(&signed.head).await?;
                Published { tenant: served.name.clone(), signed, note }
            }
        };
        // Cosignatures are gathered first, so that readers do not meet a checkpoint without them.
        let pause = schedule.every.min(LONGEST_PAUSE);
        let asked = self.pushers.iter_mut().map(|pusher| pusher.gather(served, &latest, pause));
        let cosignatures = join_all(asked).await;
        latest.note.signatures.extend(cosignatures.into_iter().flatten());
        if stored.as_ref() != Some(&latest) {
            log.registry.save_checkpoint(&latest).await?;
        }
        let seconds = latest.signed.head.timestamp.timestamp().as_second();
        PUBLISHED.with_label_values(&[&served.name]).set(seconds as f64);
        Ok(latest)
    }

    async fn update_mirror(
        &mut self,
        log: &Service,
        place: usize,
        published: &[(Arc<Served>, Published)],
    ) -> Result<(), LogError> {
        let mirror = &log.options.mirrors[place];
        let (keys, index) =
            (mirror::json(&log.keys().await?), mirror::json(&log.tenant_index().await?));
        for (path, document) in [(LOG_KEYS_PATH, keys), (TENANT_INDEX_PATH, index)] {
            let (key, version) = ((place, path.to_owned()), Digest::of(&document));
            if self.mirrored.get(&key) != Some(&version) {
                mirror.put(path, document).await?;
                self.mirrored.insert(key, version);
            }
        }
        for (served, latest) in published {
            let version = Digest::of(format!("{}{}", latest.signed.head.timestamp, latest.note));
            let key = (place, served.name.clone());
            if self.mirrored.get(&key) == Some(&version) {
                continue;
            }
            match mirror::update(mirror, served, latest).await {
                Ok(()) => drop(self.mirrored.insert(key, version)),
                Err(error) => {
                    self.note(Err(error));
                    // If the host itself is down, the other tenants need not wait to find that out.
                    mirror.get(TENANT_INDEX_PATH).await?;
                }
            }
        }
        Ok(())
    }
}

async fn is_due(served: &Served, latest: &Published, schedule: Schedule) -> Result<bool, LogError> {
    // One signed while a clock was ahead would otherwise look new until that time came.
    let (now, signed) = (Time::now(), latest.signed.head.timestamp);
    let age = now.since(signed).max(signed.since(now));
    Ok(age >= schedule.heartbeat
        || (age >= schedule.every && served.tree.snapshot().await?.size() != latest.size()))
}
