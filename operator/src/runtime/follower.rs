//! Turns one watch's events, and its lists after a lost connection, into changes.

use std::collections::HashMap;
use std::fmt::Debug;
use std::pin::pin;
use std::sync::Arc;

use custody_api::names::{component, label};
use futures_util::StreamExt;
use kube::api::ObjectMeta;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;

use super::{Context, Topic};
use crate::kinds::{Key, Kind};

/// Takes note of an object, or of its deletion.
pub type Handler<K> = fn(&Context, &Key, Option<K>);

/// Remembers each object's version, so that a list tells only what is new.
pub struct Follower<K> {
    context: Arc<Context>,
    kind: Kind,
    handler: Handler<K>,
    versions: HashMap<Key, Option<String>>,
}

impl<K: Resource + Clone + Debug + DeserializeOwned + Send + 'static> Follower<K> {
    pub fn new(context: Arc<Context>, kind: Kind, handler: Handler<K>) -> Self {
        Self { context, kind, handler, versions: HashMap::new() }
    }

    /// Follows for ever, and drops `listed` once it has seen what exists.
    pub async fn run(mut self, api: Api<K>, config: watcher::Config, listed: oneshot::Sender<()>) {
        let mut listed = Some(listed);
        let mut unlisted = HashMap::new();
        let mut events = pin!(watcher(api, config).default_backoff());
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => unlisted = self.versions.clone(),
                Ok(Event::InitApply(object) | Event::Apply(object)) => {
                    let key = self.kind.key_of(object.meta());
                    unlisted.remove(&key);
                    self.note(key, Some(object));
                }
                Ok(Event::Delete(object)) => self.note(self.kind.key_of(object.meta()), None),
                Ok(Event::InitDone) => {
                    std::mem::take(&mut unlisted).into_keys().for_each(|key| self.note(key, None));
                    drop(listed.take());
                }
                // The Gateway API is optional, and may be installed later.
                Err(watcher::Error::InitialListFailed(kube::Error::Api(status)))
                    if self.kind == Kind::HttpRoute && status.code == 404 =>
                {
                    drop(listed.take());
                }
                Err(error) => {
                    tracing::warn!(kind = %self.kind, %error, "a watch failed and will be retried")
                }
            }
        }
    }

    fn note(&mut self, key: Key, mut object: Option<K>) {
        if let Some(metadata) = object.as_mut().map(K::meta_mut) {
            let version = metadata.resource_version.clone();
            if self.versions.insert(key.clone(), version.clone()) == Some(version) {
                return;
            }
            slim(metadata);
        } else {
            self.versions.remove(&key);
        }
        let before = self.context.made.lock().get(&key).map(|made| made.owner.clone());
        let owner = object.as_ref().and_then(|object| Key::owner_of(object.meta())).or(before);
        let quiet = object.as_ref().is_some_and(|object| is_ledger(object.meta()));
        (self.handler)(&self.context, &key, object);

        // Only now, so that whoever is woken finds the change in the cache.
        let wakers = &self.context.wakers;
        wakers.wake(&key);
        owner.iter().filter(|_| !quiet).for_each(|owner| wakers.wake(owner));
        wakers.changed(&Topic::Object(key));
    }
}

/// Drops the two largest parts of most objects, which nobody here reads.
fn slim(metadata: &mut ObjectMeta) {
    metadata.managed_fields = None;
    if let Some(annotations) = &mut metadata.annotations {
        annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
    }
}

fn is_ledger(metadata: &ObjectMeta) -> bool {
    metadata
        .labels
        .as_ref()
        .and_then(|labels| labels.get(label::COMPONENT))
        .is_some_and(|part| part == component::LEDGER)
}
