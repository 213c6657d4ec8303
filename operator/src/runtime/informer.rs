//! Runs one watch: passes each change to a handler, and queues the resources that it affects.

use std::collections::HashMap;
use std::fmt::Debug;
use std::pin::pin;
use std::sync::Arc;

use custody_api::names::{component, label};
use futures_util::StreamExt;
use kube::api::ObjectMeta;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;

use super::{Context, Dependency};
use crate::object_key::{Kind, ObjectKey};

/// Handles a new version of an object, or with `None` its deletion.
pub type Handler<K> = fn(&Context, &ObjectKey, Option<K>);

/// Keeps each object's version, so that a relist reports only what has changed.
pub struct Informer<K> {
    context: Arc<Context>,
    kind: Kind,
    handler: Handler<K>,
    versions: HashMap<ObjectKey, Option<String>>,
}

impl<K: Resource + Clone + Debug + DeserializeOwned + Send + 'static> Informer<K> {
    pub fn new(context: Arc<Context>, kind: Kind, handler: Handler<K>) -> Self {
        Self { context, kind, handler, versions: HashMap::new() }
    }

    /// Watches for ever, and drops `listed` after the first complete list.
    pub async fn run(mut self, api: Api<K>, config: watcher::Config, listed: oneshot::Sender<()>) {
        let mut listed = Some(listed);
        let mut not_relisted = HashMap::new();
        let mut events = pin!(watcher(api, config).default_backoff());
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => not_relisted = self.versions.clone(),
                Ok(Event::InitApply(object) | Event::Apply(object)) => {
                    let key = self.kind.key_of(object.meta());
                    not_relisted.remove(&key);
                    self.handle(key, Some(object));
                }
                Ok(Event::Delete(object)) => self.handle(self.kind.key_of(object.meta()), None),
                Ok(Event::InitDone) => {
                    std::mem::take(&mut not_relisted)
                        .into_keys()
                        .for_each(|key| self.handle(key, None));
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

    fn handle(&mut self, key: ObjectKey, mut object: Option<K>) {
        if let Some(metadata) = object.as_mut().map(K::meta_mut) {
            let version = metadata.resource_version.clone();
            if self.versions.insert(key.clone(), version.clone()) == Some(version) {
                return;
            }
            strip_unused_metadata(metadata);
        } else {
            self.versions.remove(&key);
        }
        let before = self.context.managed.lock().get(&key).map(|managed| managed.owner.clone());
        let owner =
            object.as_ref().and_then(|object| ObjectKey::owner_of(object.meta())).or(before);
        // A policy does not depend on its grants' start times, which change often.
        let component = object.as_ref().and_then(|object| object.labels().get(label::COMPONENT));
        let is_start_times = component.is_some_and(|name| name == component::LEDGER);
        (self.handler)(&self.context, &key, object);

        // The handler has run, so the resources that are queued now find the change in the cache.
        let triggers = &self.context.triggers;
        triggers.enqueue(&key);
        owner.iter().filter(|_| !is_start_times).for_each(|owner| triggers.enqueue(owner));
        triggers.notify(&Dependency::Object(key));
    }
}

/// Drops the two largest parts of most objects, which nobody here reads.
fn strip_unused_metadata(metadata: &mut ObjectMeta) {
    metadata.managed_fields = None;
    if let Some(annotations) = &mut metadata.annotations {
        annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
    }
}
