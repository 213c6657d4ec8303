//! Lists the kinds that the operator watches, and handles the changes to each.
//!
//! Of the users' Secrets and ConfigMaps only the metadata is watched, and only the name and version
//! are kept. One that a resource refers to is read when it is needed.

use std::fmt::Debug;
use std::sync::Arc;

use custody_api::names::{self, label};
use custody_api::{AgentGrant, CustodyPolicy, ResourceRef, Witness};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ApiResource, DynamicObject};
use kube::core::{DeserializeGuard, NamespaceResourceScope, PartialObjectMeta};
use kube::runtime::watcher;
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;

use super::informer::{Handler, Informer};
use super::{Context, Dependency, ManagedObject};
use crate::grant::tombstone;
use crate::object_key::{Kind, ObjectKey};

/// The kinds that the operator manages and needs only the metadata of.
const METADATA_ONLY: [Kind; 9] = [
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
    let managed_only = all.clone().labels(&format!("{}={}", label::MANAGED_BY, names::OPERATOR));
    let mut listing = Vec::new();
    for scope in context.options.scopes() {
        let mut watches = Watches { context, scope, listing: &mut listing };
        watches.typed(Kind::CustodyPolicy, &all, policy_changed);
        watches.typed(Kind::AgentGrant, &all, grant_changed);
        watches.typed(Kind::Witness, &all, witness_changed);
        watches.typed(Kind::CustodyLog, &all, |context, key, log| drop(context.logs.set(key, log)));
        watches.typed(Kind::Deployment, &managed_only, |context, key, object| {
            context.deployments.set(key, track_managed(context, key, object));
        });
        watches.typed(Kind::StatefulSet, &managed_only, |context, key, object| {
            context.stateful_sets.set(key, track_managed(context, key, object));
        });
        watches.typed(Kind::ConfigMap, &managed_only, |context, key, object: Option<ConfigMap>| {
            object.iter().for_each(|object| tombstone::queue_reported(context, object));
            context.config_maps.set(key, track_managed(context, key, object));
        });
        watches.typed(Kind::Pod, &managed_only, |context, key, pod| {
            context.pods.set(key, track_managed(context, key, pod));
        });
        watches.metadata(Kind::ConfigMap, &all, |_, _, _| {});
        let track =
            |context: &Context, key: &ObjectKey, object| drop(track_managed(context, key, object));
        watches.metadata(Kind::Secret, &all, track);
        METADATA_ONLY.into_iter().for_each(|kind| watches.metadata(kind, &managed_only, track));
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
        let informer = Informer::new(self.context.clone(), kind, handler);
        tokio::spawn(informer.run(api, config.clone(), listed));
    }
}

fn track_managed<K: Resource>(context: &Context, key: &ObjectKey, object: Option<K>) -> Option<K> {
    match object.as_ref().and_then(|object| ManagedObject::of(object.meta())) {
        Some(managed) => drop(context.managed.lock().insert(key.clone(), managed)),
        None => {
            context.managed.lock().remove(key);
            context.applied.lock().remove(key);
            context.grant_state.forget_token(key);
        }
    }
    object
}

fn policy_changed(
    context: &Context,
    key: &ObjectKey,
    policy: Option<DeserializeGuard<CustodyPolicy>>,
) {
    let versions = [context.policies.set(key, policy), context.policies.get(key)];
    let policies = versions.iter().flatten().flat_map(|policy| &policy.0);
    policies
        .flat_map(|policy| &policy.spec.log.reference)
        .for_each(|log| client_changed(context, key, log));
}

fn witness_changed(context: &Context, key: &ObjectKey, witness: Option<DeserializeGuard<Witness>>) {
    let versions = [context.witnesses.set(key, witness), context.witnesses.get(key)];
    let logs = versions
        .iter()
        .flatten()
        .flat_map(|witness| &witness.0)
        .flat_map(|witness| &witness.spec.logs);
    logs.flat_map(|log| &log.reference).for_each(|log| client_changed(context, key, log));
}

fn client_changed(context: &Context, client: &ObjectKey, log: &ResourceRef) {
    context.triggers.notify(&Dependency::ClientsOf(crate::log::key_of(log, client)));
}

fn grant_changed(context: &Context, key: &ObjectKey, grant: Option<DeserializeGuard<AgentGrant>>) {
    let versions = [context.grants.set(key, grant), context.grants.get(key)];
    let [before, after] = versions.each_ref().map(|version| version.as_ref()?.0.as_ref().ok());
    // The grant may be deleted before its pass runs, so its revocation is recorded here.
    after.filter(|grant| grant.is_revoked()).inspect(|grant| tombstone::queue(context, grant));
    // A policy has to know which other namespaces have grants for it.
    if let (Some(grant), None) | (None, Some(grant)) = (before, after)
        && let (namespace, name) = grant.policy()
        && namespace != key.namespace
    {
        context.triggers.enqueue(&Kind::CustodyPolicy.key(namespace, name));
    }
}
