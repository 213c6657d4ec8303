use std::collections::HashMap;
use std::sync::Arc;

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
use super::wakers::{Topic, Wakers};
use crate::Options;
use crate::grant::records::Unwritten;
use crate::grant::{Issuer, KnownToken};
use crate::kinds::Key;
use crate::render::Owner;

/// What all reconcilers share. Nothing in it has to survive a restart.
pub struct Context {
    pub client: Client,
    pub options: Options,
    pub recorder: Recorder,
    pub wakers: Wakers,

    pub policies: Cache<DeserializeGuard<CustodyPolicy>>,
    pub grants: Cache<DeserializeGuard<AgentGrant>>,
    pub logs: Cache<DeserializeGuard<CustodyLog>>,
    pub witnesses: Cache<DeserializeGuard<Witness>>,

    // These hold only objects that the operator made.
    pub deployments: Cache<Deployment>,
    pub stateful_sets: Cache<StatefulSet>,
    pub pods: Cache<Pod>,
    pub config_maps: Cache<ConfigMap>,
    pub made: Mutex<HashMap<Key, Made>>,

    /// The digest of each manifest as last applied, and the object that came of it.
    pub applied: Mutex<HashMap<Key, (Digest, Made)>>,
    /// By policy, once it has had a pass: how to sign its grants, unless it was never published.
    pub issuers: Mutex<HashMap<Key, Option<Arc<Issuer>>>>,
    pub unwritten: Unwritten,
    pub grant_tokens: Mutex<HashMap<Key, KnownToken>>,
    /// The terms that each tenant of each log was last given.
    pub tenants: Mutex<HashMap<(Key, String), Value>>,
    /// HTTP clients, by the authority that they trust. Making one reads all public roots.
    pub clients: Mutex<HashMap<Option<String>, reqwest::Client>>,
}

/// What is remembered of an object that the operator made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Made {
    /// The resource that it was made for.
    pub owner: Key,
    /// Whether it goes when it is no longer wanted. Keys, volumes and records never do.
    pub disposable: bool,
    pub generation: Option<i64>,
    /// Changes with every edit, but for one of the status.
    version: String,
}

impl Made {
    /// Reads an object's `metadata`, if the operator made it.
    pub fn of(metadata: &ObjectMeta) -> Option<Self> {
        let owner = Key::owner_of(metadata)?;

        let version = match metadata.generation {
            Some(generation) => format!("{}/{generation}", metadata.uid.as_ref()?),
            None => metadata.resource_version.clone()?,
        };
        let owned = metadata
            .owner_references
            .iter()
            .flatten()
            .any(|to| to.api_version.starts_with(names::GROUP));
        Some(Self { owner, disposable: owned, generation: metadata.generation, version })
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
            wakers: Wakers::default(),
            policies: Cache::default(),
            grants: Cache::default(),
            logs: Cache::default(),
            witnesses: Cache::default(),
            deployments: Cache::default(),
            stateful_sets: Cache::default(),
            pods: Cache::default(),
            config_maps: Cache::default(),
            made: Mutex::default(),
            applied: Mutex::default(),
            issuers: Mutex::default(),
            unwritten: Unwritten::default(),
            grant_tokens: Mutex::default(),
            tenants: Mutex::default(),
            clients: Mutex::default(),
        }
    }
}

/// One run of a reconciler over one resource. Whatever is read through it wakes that resource when it changes.
pub struct Pass<'a> {
    pub context: &'a Context,
    pub owner: Owner<'a>,
    pub now: Time,
}

impl Pass<'_> {
    /// Asks for another pass when `topic` changes.
    pub fn follow(&self, topic: Topic) {
        self.context.wakers.subscribe(&self.owner.key, topic);
    }
}
