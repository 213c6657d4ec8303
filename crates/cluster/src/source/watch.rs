//! Lists and watches one kind of object, and reports until when it is known to be current.
//!
//! With the watcher of `kube`, a quiet watch and a dead connection look alike. Here each watch
//! request is short. When the server ends one on time, no event before that time has been missed.

use std::fmt::Debug;
use std::pin::pin;
use std::time::{Duration, Instant};

use custody_plumbing::http::describe;
use futures_util::TryStreamExt;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

const PAGE_SIZE: u32 = 500;
const LIST_TIMEOUT: Duration = Duration::from_secs(30);
/// How long after its timeout a watch request is considered dead.
const WATCH_GRACE_PERIOD: Duration = Duration::from_secs(5);
/// The length of a watch after a failure, so that the gateway soon knows that it is current again.
const RECOVERY_WATCH_DURATION: Duration = Duration::from_secs(1);
const INITIAL_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(2);

/// An event from a watch.
#[derive(Debug)]
pub enum Event<K> {
    /// These are all the objects.
    Listed(Vec<K>),
    /// This object was created or changed.
    Applied(K),
    /// This object was deleted.
    Deleted(K),
    /// Nothing that happened before this instant has been missed.
    Current(Instant),
    /// The gateway is not permitted to list the objects.
    Forbidden,
}

#[derive(Debug, thiserror::Error)]
enum WatchError {
    #[error(transparent)]
    Api(#[from] kube::Error),
    #[error("the API server does not answer")]
    Timeout(#[from] tokio::time::error::Elapsed),
    #[error("the API server ended the watch early")]
    EndedEarly,
}

/// A watch of the objects of one kind.
pub struct Watch<K> {
    pub api: Api<K>,
    /// Selects the objects.
    pub selection: ListParams,
    /// How long each request should last.
    pub duration: watch::Receiver<Duration>,
}

impl<K: Resource + Clone + Debug + DeserializeOwned + Send + 'static> Watch<K> {
    /// Emits events, and retries after every error. It never returns.
    pub async fn run(self, emit: impl Fn(Event<K>)) {
        let (mut version, mut backoff) = (None, INITIAL_BACKOFF);
        loop {
            let is_healthy = backoff == INITIAL_BACKOFF;
            let length = if is_healthy { *self.duration.borrow() } else { RECOVERY_WATCH_DURATION };
            let step = match &mut version {
                None => self.list(&emit).await.map(|listed| version = Some(listed)),
                Some(version) => self.watch_once(version, length, &emit).await,
            };
            let Err(error) = step else {
                backoff = INITIAL_BACKOFF;
                continue;
            };
            match &error {
                WatchError::Api(kube::Error::Api(status)) if status.code == 410 => {
                    version = None;
                    continue;
                }
                WatchError::Api(kube::Error::Api(status)) if status.is_forbidden() => {
                    version = None;
                    emit(Event::Forbidden);
                }
                _ => {}
            }
            if is_healthy {
                tracing::warn!("cannot watch {}: {}", self.api.resource_url(), describe(&error));
            }
            sleep(backoff).await;
            backoff = MAX_BACKOFF.min(backoff * 2);
        }
    }

    /// Returns the version to watch from.
    async fn list(&self, emit: &impl Fn(Event<K>)) -> Result<String, WatchError> {
        let (start, mut objects) = (Instant::now(), Vec::new());
        let mut request = self.selection.clone().limit(PAGE_SIZE);
        loop {
            let page = timeout(LIST_TIMEOUT, self.api.list(&request)).await??;
            objects.extend(page.items);
            request.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if request.continue_token.is_none() {
                emit(Event::Listed(objects));
                emit(Event::Current(start));
                return Ok(page.metadata.resource_version.unwrap_or_default());
            }
        }
    }

    async fn watch_once(
        &self,
        version: &mut String,
        length: Duration,
        emit: &impl Fn(Event<K>),
    ) -> Result<(), WatchError> {
        let seconds = length.as_secs().max(1);
        let (start, length) = (Instant::now(), Duration::from_secs(seconds));
        let request = WatchParams {
            label_selector: self.selection.label_selector.clone(),
            field_selector: self.selection.field_selector.clone(),
            timeout: seconds.try_into().ok(),
            ..WatchParams::default()
        };
        let relay = async {
            let mut events = pin!(self.api.watch(&request, version).await?);
            while let Some(event) = events.try_next().await? {
                let (object, event): (_, fn(K) -> Event<K>) = match event {
                    WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                        (object, Event::Applied)
                    }
                    WatchEvent::Deleted(object) => (object, Event::Deleted),
                    WatchEvent::Bookmark(mark) => {
                        *version = mark.metadata.resource_version;
                        continue;
                    }
                    WatchEvent::Error(status) => return Err(kube::Error::Api(status)),
                };
                *version = object.resource_version().unwrap_or_default();
                emit(event(object));
            }
            Ok(())
        };
        timeout(length + WATCH_GRACE_PERIOD, relay).await??;
        // The two clocks may run at slightly different speeds.
        if start.elapsed() < length.mul_f32(0.95) {
            return Err(WatchError::EndedEarly);
        }
        emit(Event::Current(Instant::now().min(start + length)));
        Ok(())
    }
}
