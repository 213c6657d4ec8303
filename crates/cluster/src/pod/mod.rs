//! A gateway in a pod: it is told everything by the API server, and reports back the same way.

mod accounts;
mod admin;
mod parts;
mod reporter;
mod scribe;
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

use crate::source::{Change, Feed, Standing, View};
pub use admin::Admin;
use parts::Fixtures;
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

/// Which pod this is.
#[derive(Clone, Debug)]
pub struct PodOptions {
    /// Its name.
    pub name: String,
    /// Its namespace.
    pub namespace: String,
    /// The CustodyPolicy that it enforces.
    pub policy: String,
    /// Where the store is, unless the policy names a Postgres database.
    pub store_dir: PathBuf,
}

/// Why a pod cannot start.
#[derive(Debug, thiserror::Error)]
pub enum PodError {
    /// There is no API server to ask.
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

/// A started gateway, and what keeps it current.
pub struct Pod {
    /// The gateway, to be served.
    pub gateway: Arc<Gateway>,
    options: PodOptions,
    client: Client,
    feed: Feed,
    view: View,
    fixtures: Fixtures,
    service_accounts: Arc<dyn Authenticator>,
}

impl Pod {
    /// Waits until everything that the gateway must know has been read, starts it, and opens its
    /// routes on `admin`.
    pub async fn start(options: PodOptions, admin: &Admin) -> Result<Self, PodError> {
        let PodOptions { namespace, policy, .. } = &options;
        let client = Client::try_default().await?;
        let (mut feed, mut view) =
            (Feed::start(client.clone(), namespace, policy), View::default());
        let publication = first_publication(&mut feed, &mut view).await?;
        let (fixtures, parts) = Fixtures::open(&publication, &options.store_dir).await?;
        storage::wait_until_fit(&parts, &client, &options).await;
        for tombstone in parts.store.revoked().await? {
            if let Revoked::Name(grant) = tombstone {
                view.revoke(Tombstone { grant, digest: None, reason: None, at: Time::now() });
            }
        }
        let service_accounts = accounts::issuer(&client, names::audience(namespace, policy));
        let snapshot = loop {
            match snapshot(&view, &service_accounts) {
                Some(snapshot) => break snapshot,
                None => advance(&mut feed, &mut view).await,
            }
        };
        // A pod that ended over a wrong guard could not report it, nor take the edit that mends it.
        let gateway = Gateway::start_even_if_refused(parts, snapshot).await?;
        let readers = accounts::issuer(&client, names::reader_audience(namespace, policy));
        let mut pod = Self { gateway, options, client, feed, view, fixtures, service_accounts };
        // Connecting to the upstreams took time, in which a grant may have been revoked.
        pod.feed.waiting().for_each(|change| pod.view.update(change));
        pod.enforce();
        admin.open(&pod.gateway, readers, pod.options.namespace.clone());
        Ok(pod)
    }

    /// Keeps the gateway current and reports on it, for ever.
    pub async fn follow(mut self) {
        let (standing, reported) = watch::channel(self.enforce());
        let reporter = Reporter {
            api: Api::namespaced(self.client.clone(), &self.options.namespace),
            options: self.options.clone(),
            gateway: self.gateway.clone(),
        };
        let enforce = async {
            loop {
                let change = self.feed.next().await;
                if self.gateway.is_serving() {
                    self.view.note_in_force(&self.gateway.snapshot().settings);
                }
                take_in(change, &mut self.feed, &mut self.view);
                let now = self.enforce();
                standing.send_if_modified(|before| std::mem::replace(before, now) != *before);
            }
        };
        tokio::join!(enforce, reporter.run(reported));
    }

    fn enforce(&mut self) -> Standing {
        let mut standing = self.view.standing();
        if let Some(snapshot) = snapshot(&self.view, &self.service_accounts)
            && let Err(error) = self.gateway.apply(snapshot.clone())
        {
            // Settings that are refused must not hold back a suspension or a deletion.
            let Snapshot { settings, rules, .. } = self.gateway.snapshot();
            self.gateway.apply(Snapshot { settings, rules, ..snapshot }).ok();
            (standing.revision, standing.problem) = (None, Some(error.to_string()));
        }
        if self.view.publication().is_some_and(|latest| !self.fixtures.follow(latest)) {
            standing.revision = None;
        }
        if let Some(at) = self.view.current_at() {
            let seconds = Time::now().millis() as f64 / 1000.0 - at.elapsed().as_secs_f64();
            CURRENT_AT.with_label_values::<&str>(&[]).set(seconds);
            MAX_STALENESS
                .with_label_values::<&str>(&[])
                .set(self.view.max_staleness().as_secs_f64());
        }
        standing
    }
}

fn snapshot(view: &View, service_accounts: &Arc<dyn Authenticator>) -> Option<Snapshot> {
    Some(Snapshot { authenticators: vec![service_accounts.clone()], ..view.snapshot()? })
}

async fn first_publication(feed: &mut Feed, view: &mut View) -> Result<Publication, PodError> {
    loop {
        advance(feed, view).await;
        match (view.publication(), view.standing().problem) {
            (Some(publication), _) => return Ok(publication.clone()),
            (None, Some(problem)) => return Err(PodError::Refused(problem)),
            (None, None) => {}
        }
    }
}

async fn advance(feed: &mut Feed, view: &mut View) {
    take_in(feed.next().await, feed, view);
}

fn take_in(change: Change, feed: &mut Feed, view: &mut View) {
    view.update(change);
    feed.waiting().for_each(|change| view.update(change));
    if let Some(publication) = view.publication() {
        feed.adjust(&publication.policy.grant_namespaces, view.max_staleness());
    }
}
