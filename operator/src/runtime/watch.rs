//! The watches, and whom each change wakes.
//!
//! Of Secrets and ConfigMaps that are not ours only the metadata is watched, and only each one's
//! name and version are kept. Those that a resource refers to are read when they are needed.

use std::collections::HashMap;
use std::fmt::Debug;
use std::pin::pin;
use std::sync::Arc;

use custody_api::names::{self, component, label};
use custody_api::{AgentGrant, CustodyPolicy, ResourceRef, Witness};
use futures_util::StreamExt;
use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use kube::core::{DeserializeGuard, NamespaceResourceScope, PartialObjectMeta};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;

use super::{Context, Made, Topic};
use crate::grant::records;
use crate::kinds::{Key, Kind};

/// The kinds that the operator makes and needs only the metadata of.
const MADE: [Kind; 9] = [
    Kind::PersistentVolumeClaim,
    Kind::ServiceAccount,
    Kind::Role,
    Kind::RoleBinding,
    Kind::Service,
    Kind::NetworkPolicy,
    Kind::Ingress,
    Kind::HttpRoute,
    Kind::PodDisruptionBudget,
];

/// Starts every watch, and returns when each has listed what exists.
pub async fn start(context: &Arc<Context>) {
    let all = watcher::Config::default();
    let ours = all.clone().labels(&format!("{}={}", label::MANAGED_BY, names::OPERATOR));
    let mut listing = Vec::new();
    for scope in context.options.scopes() {
        let mut watches = Watches { context, scope, listing: &mut listing };
        watches.typed(Kind::CustodyPolicy, &all, policy_changed);
        watches.typed(Kind::AgentGrant, &all, grant_changed);
        watches.typed(Kind::Witness, &all, witness_changed);
        watches.typed(Kind::CustodyLog, &all, |context, key, log| drop(context.logs.set(key, log)));
        watches.typed(Kind::Deployment, &ours, |context, key, object| {
            context.deployments.set(key, made_changed(context, key, object));
        });
        watches.typed(Kind::StatefulSet, &ours, |context, key, object| {
            context.stateful_sets.set(key, made_changed(context, key, object));
        });
        watches.typed(Kind::ConfigMap, &ours, |context, key, object| {
            context.config_maps.set(key, made_changed(context, key, object));
        });
        watches.typed(Kind::Pod, &ours, |context, key, pod| {
            context.pods.set(key, made_changed(context, key, pod));
        });
        watches.metadata(Kind::ConfigMap, &all, |_, _, _| {});
        let noted = |context: &Context, key: &Key, object| drop(made_changed(context, key, object));
        watches.metadata(Kind::Secret, &all, noted);
        MADE.into_iter().for_each(|kind| watches.metadata(kind, &ours, noted));
    }
    futures_util::future::join_all(listing).await;
}

/// The API for `resource` in one namespace, or in all.
pub fn api<K>(client: &Client, scope: Option<&str>, resource: &ApiResource) -> Api<K>
where
    K: Resource<DynamicType = ApiResource, Scope = kube::core::DynamicResourceScope>,
{
    match scope {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, resource),
        None => Api::all_with(client.clone(), resource),
    }
}

/// Takes note of an object, or of its deletion.
type Handler<K> = fn(&Context, &Key, Option<K>);

struct Watches<'a> {
    context: &'a Arc<Context>,
    scope: Option<&'a str>,
    listing: &'a mut Vec<oneshot::Receiver<()>>,
}

impl Watches<'_> {
    fn typed<K>(&mut self, kind: Kind, config: &watcher::Config, handler: Handler<K>)
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
        K: Clone + Debug + DeserializeOwned + Send + 'static,
    {
        let client = self.context.client.clone();
        let api = match self.scope {
            Some(namespace) => Api::namespaced(client, namespace),
            None => Api::all(client),
        };
        self.spawn(kind, api, config, handler);
    }

    fn metadata(
        &mut self,
        kind: Kind,
        config: &watcher::Config,
        handler: Handler<PartialObjectMeta<DynamicObject>>,
    ) {
        self.spawn(kind, api(&self.context.client, self.scope, &kind.resource()), config, handler);
    }

    fn spawn<K>(&mut self, kind: Kind, api: Api<K>, config: &watcher::Config, handler: Handler<K>)
    where
        K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
    {
        let (listed, listing) = oneshot::channel();
        self.listing.push(listing);
        let follower =
            Follower { context: self.context.clone(), kind, handler, versions: HashMap::new() };
        tokio::spawn(follower.run(api, config.clone(), listed));
    }
}

/// Turns one watch's events, and its lists after a lost connection, into changes.
struct Follower<K> {
    context: Arc<Context>,
    kind: Kind,
    handler: Handler<K>,
    versions: HashMap<Key, Option<String>>,
}

impl<K: Resource + Clone + Debug + DeserializeOwned + Send + 'static> Follower<K> {
    async fn run(mut self, api: Api<K>, config: watcher::Config, listed: oneshot::Sender<()>) {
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

fn made_changed<K: Resource>(context: &Context, key: &Key, object: Option<K>) -> Option<K> {
    match object.as_ref().and_then(|object| Made::of(object.meta())) {
        Some(made) => drop(context.made.lock().insert(key.clone(), made)),
        None => {
            context.made.lock().remove(key);
            context.applied.lock().remove(key);
            context.grant_tokens.lock().remove(key);
        }
    }
    object
}

fn policy_changed(context: &Context, key: &Key, policy: Option<DeserializeGuard<CustodyPolicy>>) {
    let versions = [context.policies.set(key, policy), context.policies.get(key)];
    let policies = versions.iter().flatten().flat_map(|policy| &policy.0);
    policies
        .flat_map(|policy| &policy.spec.log.reference)
        .for_each(|log| client_changed(context, key, log));
}

fn witness_changed(context: &Context, key: &Key, witness: Option<DeserializeGuard<Witness>>) {
    let versions = [context.witnesses.set(key, witness), context.witnesses.get(key)];
    let logs = versions
        .iter()
        .flatten()
        .flat_map(|witness| &witness.0)
        .flat_map(|witness| &witness.spec.logs);
    logs.flat_map(|log| &log.reference).for_each(|log| client_changed(context, key, log));
}

fn client_changed(context: &Context, client: &Key, log: &ResourceRef) {
    context.wakers.changed(&Topic::ClientsOf(crate::log::key_of(log, client)));
}

fn grant_changed(context: &Context, key: &Key, grant: Option<DeserializeGuard<AgentGrant>>) {
    let versions = [context.grants.set(key, grant), context.grants.get(key)];
    let [before, after] = versions.each_ref().map(|version| version.as_ref()?.0.as_ref().ok());
    // The grant may be deleted before its pass comes, and this may be the only sight of the revocation.
    after.filter(|grant| grant.is_revoked()).inspect(|grant| records::bury(context, grant));
    // A policy has to know which other namespaces have grants for it.
    if let (Some(grant), None) | (None, Some(grant)) = (before, after)
        && let (namespace, name) = grant.policy()
        && namespace != key.namespace
    {
        context.wakers.wake(&Kind::CustodyPolicy.key(namespace, name));
    }
}
