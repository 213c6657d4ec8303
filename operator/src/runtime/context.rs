//! The state that all reconcilers share, and the handle for one run of a reconciler.

use std::collections::HashMap;

use custody_api::{AgentGrant, CustodyLog, CustodyPolicy, Witness, names};
use custody_evidence::{Digest, Time};
use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::Client;
use kube::api::ObjectMeta;
use kube::core::DeserializeGuard;
use kube::runtime::events::{Recorder, Reporter};
use parking_lot::Mutex;
use serde_json::Value;

use super::cache::Cache;
use super::triggers::{Dependency, Triggers};
use crate::object_key::{Kind, ObjectKey};
use crate::render::Owner;
use crate::{Options, grant};

/// What all reconcilers share. Nothing in it has to survive a restart.
pub struct Context {
    pub client: Client,
    pub options: Options,
    pub recorder: Recorder,
    pub triggers: Triggers,

    pub policies: Cache<DeserializeGuard<CustodyPolicy>>,
    pub grants: Cache<DeserializeGuard<AgentGrant>>,
    pub logs: Cache<DeserializeGuard<CustodyLog>>,
    pub witnesses: Cache<DeserializeGuard<Witness>>,

    // These hold only objects that the operator manages.
    pub deployments: Cache<Deployment>,
    pub stateful_sets: Cache<StatefulSet>,
    pub pods: Cache<Pod>,
    pub config_maps: Cache<ConfigMap>,
    pub managed: Mutex<HashMap<ObjectKey, ManagedObject>>,

    /// The digest of each manifest that was applied, and the object as the API server returned it.
    pub applied: Mutex<HashMap<ObjectKey, (Digest, ManagedObject)>>,
    pub grant_state: grant::State,
    /// The settings that were last sent to each log for each tenant.
    pub tenants: Mutex<HashMap<(ObjectKey, String), Value>>,
    /// HTTP clients by the CA that they trust. They are reused, since a new one loads all public
    /// roots.
    pub clients: Mutex<HashMap<Option<String>, reqwest::Client>>,
}

/// The cached metadata of an object that the operator manages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ManagedObject {
    /// The resource that it is managed for.
    pub owner: ObjectKey,
    /// Only such an object is ever pruned. Keys, volumes and tombstones have no owner reference.
    pub has_owner_reference: bool,
    pub generation: Option<i64>,
    /// Changes with every update, except one of the status.
    version: String,
}

impl ManagedObject {
    /// Reads an object's `metadata`, if the operator manages it.
    pub fn of(metadata: &ObjectMeta) -> Option<Self> {
        let owner = ObjectKey::owner_of(metadata)?;

        let version = match metadata.generation {
            Some(generation) => format!("{}/{generation}", metadata.uid.as_ref()?),
            None => metadata.resource_version.clone()?,
        };
        let owned = metadata
            .owner_references
            .iter()
            .flatten()
            .any(|to| to.api_version.starts_with(names::GROUP));
        Some(Self { owner, has_owner_reference: owned, generation: metadata.generation, version })
    }
}

impl Context {
    pub fn new(client: Client, options: Options) -> Self {
        let reporter = Reporter {
            controller: names::OPERATOR.into(),
            instance: Some(options.identity.clone()),
        };
        Self {
            recorder: Recorder::new(client.clone(), reporter),
            client,
            options,
            triggers: Triggers::default(),
            policies: Cache::default(),
            grants: Cache::default(),
            logs: Cache::default(),
            witnesses: Cache::default(),
            deployments: Cache::default(),
            stateful_sets: Cache::default(),
            pods: Cache::default(),
            config_maps: Cache::default(),
            managed: Mutex::default(),
            applied: Mutex::default(),
            grant_state: grant::State::default(),
            tenants: Mutex::default(),
            clients: Mutex::default(),
        }
    }
}

/// One run of a reconciler for one resource. A change to anything read through it triggers another.
pub struct Pass<'a> {
    pub context: &'a Context,
    pub owner: Owner<'a>,
    pub now: Time,
}

impl<'a> Pass<'a> {
    pub fn new(context: &'a Context, kind: Kind, metadata: &ObjectMeta) -> Self {
        let (key, uid) = (kind.key_of(metadata), metadata.uid.clone().unwrap_or_default());
        Self { context, owner: Owner { key, uid, options: &context.options }, now: Time::now() }
    }

    /// Asks for another pass when `dependency` changes.
    pub fn depend_on(&self, dependency: Dependency) {
        self.context.triggers.subscribe(&self.owner.key, dependency);
    }
}
