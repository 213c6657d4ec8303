//! Lists and watches one kind of object, and says how recently it is known to have missed nothing.
//!
//! The watcher of `kube` hides that: a quiet watch and a dead connection look alike. Here each watch
//! is short, and one that the server ends on time has shown that it was complete until then.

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

const PAGE: u32 = 500;
const LIST_TIMEOUT: Duration = Duration::from_secs(30);
/// How long after its agreed end a watch is given up for dead.
const GRACE: Duration = Duration::from_secs(5);
/// The length of a watch after a failure, so that the gateway soon knows that it is current again.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// What a watch has learned.
#[derive(Debug)]
pub enum Event<K> {
    /// These are all the objects.
    Listed(Vec<K>),
    /// This one was made or changed.
    Applied(K),
    /// This one was deleted.
    Deleted(K),
    /// Nothing that happened before this instant has been missed.
    Current(Instant),
    /// The API server does not let us look.
    Forbidden,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Api(#[from] kube::Error),
    #[error("the API server does not answer")]
    Silent(#[from] tokio::time::error::Elapsed),
    #[error("the API server ended the watch early")]
    Cut,
}

/// One watch.
pub struct Watch<K> {
    pub api: Api<K>,
    /// Which objects.
    pub selection: ListParams,
    /// How long each request should last.
    pub pace: watch::Receiver<Duration>,
}

impl<K: Resource + Clone + Debug + DeserializeOwned + Send + 'static> Watch<K> {
    /// Passes on events for ever, whatever the API server does.
    pub async fn run(self, tell: impl Fn(Event<K>)) {
        let (mut version, mut pause) = (None, FIRST_PAUSE);
        loop {
            let is_healthy = pause == FIRST_PAUSE;
            let length = if is_healthy { *self.pace.borrow() } else { SHORTEST_WATCH };
            let step = match &mut version {
                None => self.list(&tell).await.map(|listed| version = Some(listed)),
                Some(version) => self.follow(version, length, &tell).await,
            };
            let Err(failure) = step else {
                pause = FIRST_PAUSE;
                continue;
            };
            match &failure {
                Failure::Api(kube::Error::Api(status)) if status.code == 410 => {
                    version = None;
                    continue;
                }
                Failure::Api(kube::Error::Api(status)) if status.is_forbidden() => {
                    version = None;
                    tell(Event::Forbidden);
                }
                _ => {}
            }
            if is_healthy {
                tracing::warn!("cannot watch {}: {}", self.api.resource_url(), describe(&failure));
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// Returns the version to watch from.
    async fn list(&self, tell: &impl Fn(Event<K>)) -> Result<String, Failure> {
        let (began, mut objects) = (Instant::now(), Vec::new());
        let mut request = self.selection.clone().limit(PAGE);
        loop {
            let page = timeout(LIST_TIMEOUT, self.api.list(&request)).await??;
            objects.extend(page.items);
            request.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if request.continue_token.is_none() {
                tell(Event::Listed(objects));
                tell(Event::Current(began));
                return Ok(page.metadata.resource_version.unwrap_or_default());
            }
        }
    }

    async fn follow(
        &self,
        version: &mut String,
        length: Duration,
        tell: &impl Fn(Event<K>),
    ) -> Result<(), Failure> {
        let seconds = length.as_secs().max(1);
        let (began, length) = (Instant::now(), Duration::from_secs(seconds));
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
                tell(event(object));
            }
            Ok(())
        };
        timeout(length + GRACE, relay).await??;
        // The two clocks may run at slightly different speeds.
        if began.elapsed() < length.mul_f32(0.95) {
            return Err(Failure::Cut);
        }
        tell(Event::Current(Instant::now().min(began + length)));
        Ok(())
    }
}
