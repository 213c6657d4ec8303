//! The watches of one policy's gateway, merged into one stream of changes.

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

/// So many watches fit into `maxStaleness`, so that one or two may fail without a call being denied.
const WATCHES_PER_STALENESS: u32 = 4;
const LONGEST_WATCH: Duration = Duration::from_secs(60);
const FIRST_WATCH: Duration = Duration::from_secs(1);

/// An event of one of the watches.
#[derive(Debug)]
pub enum Change {
    /// Of the Secret that the operator publishes.
    Publication(Event<Secret>),
    /// Of the CustodyPolicy. It is untyped, so that no spec can keep a suspension from being read.
    Policy(Event<DynamicObject>),
    /// Of the tombstones.
    Tombstones(Event<ConfigMap>),
    /// Of the replicas' reports.
    Reports(Event<ConfigMap>),
    /// Of the grants in a namespace. One that cannot be read does not end the watch.
    Grants(String, Box<Event<DeserializeGuard<AgentGrant>>>),
}

/// Names a watch.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Watched {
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
pub struct Feed {
    client: Client,
    policy: String,
    watches: BTreeMap<Watched, AbortOnDropHandle<()>>,
    pace: watch::Sender<Duration>,
    sender: mpsc::UnboundedSender<Change>,
    changes: mpsc::UnboundedReceiver<Change>,
}

impl Feed {
    /// Starts to watch everything but grants, whose namespaces the publication names.
    pub fn start(client: Client, namespace: &str, policy: &str) -> Self {
        let (sender, changes) = mpsc::unbounded_channel();
        let mut feed = Self {
            client: client.clone(),
            policy: policy.to_owned(),
            watches: BTreeMap::new(),
            pace: watch::Sender::new(FIRST_WATCH),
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
        feed.add(Watched::Publication, secrets, named(&published), Change::Publication);
        feed.add(Watched::Policy, policies, named(policy), Change::Policy);
        feed.add(Watched::Tombstones, config_maps.clone(), tombstones, Change::Tombstones);
        feed.add(Watched::Reports, config_maps, named(&reports), Change::Reports);
        feed
    }

    /// Watches the grants of just these `namespaces`, often enough for `max_staleness`.
    pub fn adjust(&mut self, namespaces: &BTreeSet<String>, max_staleness: Duration) {
        self.pace.send_replace(LONGEST_WATCH.min(max_staleness / WATCHES_PER_STALENESS));
        self.watches.retain(|watched, _| match watched {
            Watched::Grants(namespace) => namespaces.contains(namespace),
            _ => true,
        });
        for namespace in namespaces {
            let watched = Watched::Grants(namespace.clone());
            if !self.watches.contains_key(&watched) {
                let api = Api::namespaced(self.client.clone(), namespace);
                let namespace = namespace.clone();
                let selection = ListParams::default().fields(&names::grants_of(&self.policy));
                self.add(watched, api, selection, move |it| {
                    Change::Grants(namespace.clone(), Box::new(it))
                });
            }
        }
    }

    /// Waits for the next change.
    pub async fn next(&mut self) -> Change {
        self.changes.recv().await.expect("the feed holds a sender itself")
    }

    /// The changes that have arrived already.
    pub fn waiting(&mut self) -> impl Iterator<Item = Change> {
        (0..self.changes.len()).map_while(|_| self.changes.try_recv().ok())
    }

    fn add<K>(
        &mut self,
        watched: Watched,
        api: Api<K>,
        selection: ListParams,
        wrap: impl Fn(Event<K>) -> Change + Send + Sync + 'static,
    ) where
        K: Resource + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
    {
        let sender = self.sender.clone();
        let watch = Watch { api, selection, pace: self.pace.subscribe() };
        let task = tokio::spawn(watch.run(move |event| _ = sender.send(wrap(event))));
        self.watches.insert(watched, AbortOnDropHandle::new(task));
    }
}
