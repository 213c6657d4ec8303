//! Runs all watches of one policy's gateway, and merges their events into one stream.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::time::Duration;

use custody_api::{AgentGrant, CustodyPolicy, names};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::core::DeserializeGuard;
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::{mpsc, watch};
use tokio_util::task::AbortOnDropHandle;

use super::watch::{Event, Watch};

/// This many watch requests fit into `maxStaleness`, so that one or two may fail without a call
/// being denied.
const WATCHES_PER_STALENESS: u32 = 4;
const MAX_WATCH_DURATION: Duration = Duration::from_secs(60);
const INITIAL_WATCH_DURATION: Duration = Duration::from_secs(1);

/// An event of one of the watches.
#[derive(Debug)]
pub enum Change {
    /// A change to the Secret that the operator publishes.
    Publication(Event<Secret>),
    /// A change to the CustodyPolicy. It is untyped, so that an invalid spec cannot hide a suspension.
    Policy(Event<DynamicObject>),
    /// A change to the tombstones.
    Tombstones(Event<ConfigMap>),
    /// A change to the replicas' reports.
    Reports(Event<ConfigMap>),
    /// A change to the grants in a namespace. A grant that does not parse does not end the watch.
    Grants(String, Box<Event<DeserializeGuard<AgentGrant>>>),
}

/// Identifies a watch.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WatchId {
    /// See [`Change::Publication`].
    Publication,
    /// See [`Change::Policy`].
    Policy,
    /// See [`Change::Tombstones`].
    Tombstones,
    /// See [`Change::Reports`].
    Reports,
    /// See [`Change::Grants`].
    Grants(String),
}

/// The running watches. They end when this is dropped.
pub struct WatchSet {
    client: Client,
    policy: String,
    watches: BTreeMap<WatchId, AbortOnDropHandle<()>>,
    watch_duration: watch::Sender<Duration>,
    sender: mpsc::UnboundedSender<Change>,
    changes: mpsc::UnboundedReceiver<Change>,
}

impl WatchSet {
    /// Starts every watch except those of grants, whose namespaces are known only from the publication.
    pub fn start(client: Client, namespace: &str, policy: &str) -> Self {
        let (sender, changes) = mpsc::unbounded_channel();
        let mut watches = Self {
            client: client.clone(),
            policy: policy.to_owned(),
            watches: BTreeMap::new(),
            watch_duration: watch::Sender::new(INITIAL_WATCH_DURATION),
            sender,
            changes,
        };
        let named = |name: &str| ListParams::default().fields(&format!("metadata.name={name}"));
        let secrets = Api::namespaced(client.clone(), namespace);
        let config_maps = Api::<ConfigMap>::namespaced(client.clone(), namespace);
        let policies =
            Api::namespaced_with(client, namespace, &ApiResource::erase::<CustodyPolicy>(&()));
        let tombstones =
            ListParams::default().labels(&names::selector(names::component::TOMBSTONE, policy));
        let (published, reports) = (names::published(policy), names::reports(policy));
        watches.add(WatchId::Publication, secrets, named(&published), Change::Publication);
        watches.add(WatchId::Policy, policies, named(policy), Change::Policy);
        watches.add(WatchId::Tombstones, config_maps.clone(), tombstones, Change::Tombstones);
        watches.add(WatchId::Reports, config_maps, named(&reports), Change::Reports);
        watches
    }

    /// Watches the grants of exactly these `namespaces`, with requests short enough for
    /// `max_staleness`.
    pub fn adjust(&mut self, namespaces: &BTreeSet<String>, max_staleness: Duration) {
        self.watch_duration
            .send_replace(MAX_WATCH_DURATION.min(max_staleness / WATCHES_PER_STALENESS));
        self.watches.retain(|id, _| !matches!(id, WatchId::Grants(ns) if !namespaces.contains(ns)));
        for namespace in namespaces {
            let id = WatchId::Grants(namespace.clone());
            if !self.watches.contains_key(&id) {
                let api = Api::namespaced(self.client.clone(), namespace);
                let namespace = namespace.clone();
                let selection = ListParams::default().fields(&names::grants_of(&self.policy));
                self.add(id, api, selection, move |it| {
                    Change::Grants(namespace.clone(), Box::new(it))
                });
            }
        }
    }

    /// Waits for the next change.
    pub async fn next(&mut self) -> Change {
        self.changes.recv().await.expect("the set holds a sender itself")
    }

    /// The changes that have arrived already.
    pub fn waiting(&mut self) -> impl Iterator<Item = Change> {
        (0..self.changes.len()).map_while(|_| self.changes.try_recv().ok())
    }

    fn add<K>(
        &mut self,
        id: WatchId,
        api: Api<K>,
        selection: ListParams,
        wrap: impl Fn(Event<K>) -> Change + Send + Sync + 'static,
    ) where
        K: Resource + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
    {
        let sender = self.sender.clone();
        let watch = Watch { api, selection, duration: self.watch_duration.subscribe() };
        let task = tokio::spawn(watch.run(move |event| _ = sender.send(wrap(event))));
        self.watches.insert(id, AbortOnDropHandle::new(task));
    }
}
