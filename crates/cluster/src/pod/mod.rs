//! Runs a gateway in a pod. It reads its configuration from the API server, and reports its state
//! there.

mod admin;
mod dependencies;
mod reporter;
mod service_account_tokens;
mod stop_recorder;
mod storage;

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use custody_api::contract::{Publication, Tombstone};
use custody_api::names;
use custody_evidence::Time;
use custody_gateway::{Authenticator, Gateway, Snapshot};
use custody_plumbing::metrics;
use custody_store::Revoked;
use kube::{Api, Client};
use prometheus::GaugeVec;
use tokio::sync::watch;

use crate::source::{Change, ClusterState, ReplicaState, WatchSet};
pub use admin::Admin;
use dependencies::StartupParts;
use reporter::Reporter;
pub use storage::{own_store, schema};

static CURRENT_AT: LazyLock<GaugeVec> = LazyLock::new(|| {
    let help = "Until when the gateway's watches are known to have missed nothing.";
    metrics::gauge("custody_gateway_watch_timestamp_seconds", help, &[])
});
static MAX_STALENESS: LazyLock<GaugeVec> = LazyLock::new(|| {
    let help = "How long after that the gateway denies every call.";
    metrics::gauge("custody_gateway_max_staleness_seconds", help, &[])
});

/// The identity of a pod, and where it keeps its store.
#[derive(Clone, Debug)]
pub struct PodOptions {
    /// The pod's name.
    pub name: String,
    /// The pod's namespace.
    pub namespace: String,
    /// The CustodyPolicy that it enforces.
    pub policy: String,
    /// Where the store is, unless the policy names a Postgres database.
    pub store_dir: PathBuf,
}

/// Why a pod cannot start.
#[derive(Debug, thiserror::Error)]
pub enum PodError {
    /// The Kubernetes client cannot be created.
    #[error("cannot set up a Kubernetes client")]
    Client(#[from] kube::Error),
    /// What the operator published cannot be used.
    #[error("{0}")]
    Refused(String),
    /// A field of the policy cannot be used.
    #[error(transparent)]
    Field(#[from] custody_api::FieldError),
    /// The store cannot be opened.
    #[error("cannot open the store")]
    Store(#[from] custody_store::Error),
    /// The gateway cannot start.
    #[error(transparent)]
    Start(#[from] custody_gateway::StartError),
}

/// A running gateway, and the watches that keep it current.
pub struct Pod {
    /// The gateway, which the caller serves over HTTP.
    pub gateway: Arc<Gateway>,
    options: PodOptions,
    client: Client,
    watches: WatchSet,
    cluster: ClusterState,
    startup: StartupParts,
    service_accounts: Arc<dyn Authenticator>,
}

impl Pod {
    /// Reads all that the gateway must know from the API server, starts it, and adds its routes to
    /// `admin`.
    pub async fn start(options: PodOptions, admin: &Admin) -> Result<Self, PodError> {
        let PodOptions { namespace, policy, .. } = &options;
        let client = Client::try_default().await?;
        let (mut watches, mut cluster) =
            (WatchSet::start(client.clone(), namespace, policy), ClusterState::default());
        let publication = first_publication(&mut watches, &mut cluster).await?;
        let (startup, dependencies) = StartupParts::open(&publication, &options.store_dir).await?;
        storage::wait_until_consistent(&dependencies, &client, &options).await;
        for tombstone in dependencies.store.revoked().await? {
            if let Revoked::Name(grant) = tombstone {
                cluster.revoke(Tombstone { grant, digest: None, reason: None, at: Time::now() });
            }
        }
        let service_accounts =
            service_account_tokens::issuer(&client, names::audience(namespace, policy));
        let snapshot = loop {
            match snapshot(&cluster, &service_accounts) {
                Some(snapshot) => break snapshot,
                None => await_changes(&mut watches, &mut cluster).await,
            }
        };
        // If the pod exited because of a wrong guard, it could neither report that nor pick up the
        // correction.
        let gateway = Gateway::start_even_if_refused(dependencies, snapshot).await?;
        let readers =
            service_account_tokens::issuer(&client, names::reader_audience(namespace, policy));
        let mut pod =
            Self { gateway, options, client, watches, cluster, startup, service_accounts };
        // Connecting to the upstreams took time, in which a grant may have been revoked.
        pod.watches.waiting().for_each(|change| pod.cluster.update(change));
        pod.enforce();
        admin.open(&pod.gateway, readers, pod.options.namespace.clone());
        Ok(pod)
    }

    /// Keeps the gateway current and reports its state. It never returns.
    pub async fn run(mut self) {
        let (replica_state, reported) = watch::channel(self.enforce());
        let reporter = Reporter {
            api: Api::namespaced(self.client.clone(), &self.options.namespace),
            options: self.options.clone(),
            gateway: self.gateway.clone(),
        };
        let enforce = async {
            loop {
                let change = self.watches.next().await;
                if self.gateway.is_serving() {
                    self.cluster.record_in_force(&self.gateway.snapshot().settings);
                }
                apply_changes(change, &mut self.watches, &mut self.cluster);
                let now = self.enforce();
                replica_state.send_if_modified(|before| std::mem::replace(before, now) != *before);
            }
        };
        tokio::join!(enforce, reporter.run(reported));
    }

    fn enforce(&mut self) -> ReplicaState {
        let mut replica_state = self.cluster.replica_state();
        if let Some(snapshot) = snapshot(&self.cluster, &self.service_accounts)
            && let Err(error) = self.gateway.apply(snapshot.clone())
        {
            // Rejected settings must not delay a suspension or a deletion.
            let Snapshot { settings, rules, .. } = self.gateway.snapshot();
            self.gateway.apply(Snapshot { settings, rules, ..snapshot }).ok();
            (replica_state.revision, replica_state.problem) = (None, Some(error.to_string()));
        }
        if self.cluster.publication().is_some_and(|latest| !self.startup.update(latest)) {
            replica_state.revision = None;
        }
        if let Some(at) = self.cluster.current_at() {
            let seconds = Time::now().millis() as f64 / 1000.0 - at.elapsed().as_secs_f64();
            CURRENT_AT.with_label_values::<&str>(&[]).set(seconds);
            MAX_STALENESS
                .with_label_values::<&str>(&[])
                .set(self.cluster.max_staleness().as_secs_f64());
        }
        replica_state
    }
}

fn snapshot(cluster: &ClusterState, service_accounts: &Arc<dyn Authenticator>) -> Option<Snapshot> {
    Some(Snapshot { authenticators: vec![service_accounts.clone()], ..cluster.snapshot()? })
}

async fn first_publication(
    watches: &mut WatchSet,
    cluster: &mut ClusterState,
) -> Result<Publication, PodError> {
    loop {
        await_changes(watches, cluster).await;
        match (cluster.publication(), cluster.replica_state().problem) {
            (Some(publication), _) => return Ok(publication.clone()),
            (None, Some(problem)) => return Err(PodError::Refused(problem)),
            (None, None) => {}
        }
    }
}

async fn await_changes(watches: &mut WatchSet, cluster: &mut ClusterState) {
    apply_changes(watches.next().await, watches, cluster);
}

fn apply_changes(change: Change, watches: &mut WatchSet, cluster: &mut ClusterState) {
    cluster.update(change);
    watches.waiting().for_each(|change| cluster.update(change));
    if let Some(publication) = cluster.publication() {
        watches.adjust(&publication.policy.grant_namespaces, cluster.max_staleness());
    }
}
