//! The machinery around the reconcilers: start-up, leader election, watches and work queues.

mod cache;
mod context;
mod controller;
mod follower;
mod wakers;
mod watch;

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::routing::get;
use custody_api::{AgentGrant, CustodyLog, CustodyPolicy, Witness, names};
use custody_plumbing::{http, net};
use kube::api::{DynamicObject, ListParams};
use kube::{Api, Client};
use kube_lease_manager::{LeaseManagerBuilder, LeaseManagerError};

pub use cache::Cache;
pub use context::{Context, Made, Pass};
pub use controller::Reconciler;
pub use wakers::Topic;

use crate::kinds::Kind;
use crate::{Options, grant, metrics};

const INSTALL_PATIENCE: Duration = Duration::from_secs(15);

/// Why the operator stopped.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// There is no cluster to talk to.
    #[error("cannot reach Kubernetes")]
    Connect(#[source] Box<kube::Error>),
    /// One of our kinds cannot be listed.
    #[error("cannot list {0}; install the CRDs and RBAC of the custody-operator chart")]
    NotInstalled(String, #[source] Box<kube::Error>),
    /// The port is taken.
    #[error("cannot listen on --port")]
    Listen(#[from] std::io::Error),
    /// The Lease cannot be used.
    #[error("cannot use the Lease {}", names::OPERATOR)]
    Lease(#[from] Box<LeaseManagerError>),
    /// Another replica took over. A restart makes this one stand by.
    #[error("another replica became the leader")]
    Deposed,
}

/// Stands by until this replica is the leader, then reconciles until it is told to stop.
pub async fn run(options: Options) -> Result<(), StartError> {
    let mut shutdown = pin!(http::shutdown_signal());
    let client = Client::try_default().await.map_err(|error| StartError::Connect(error.into()))?;
    // Helm makes the CRDs and this pod together, and either can be first.
    let deadline = Instant::now() + INSTALL_PATIENCE;
    while let Err(error) = check_installed(&client, &options).await {
        if Instant::now() > deadline {
            return Err(error);
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    let listener = net::listen(net::EVERY_ADDRESS, options.port).await?;
    let router = custody_plumbing::metrics::router().route("/healthz", get(async || "ok"));
    tokio::spawn(http::serve(listener, router, None, std::future::pending()));

    let lease = LeaseManagerBuilder::new(client.clone(), names::OPERATOR)
        .with_namespace(&options.own_namespace)
        .with_identity(&options.identity)
        .with_duration(15)
        .with_grace(5);
    let (mut leading, lease) = lease.build().await.map_err(Box::new)?.watch().await;
    let context = Arc::new(Context::new(client, options));
    let lead = async {
        leading.wait_for(|leading| *leading).await.ok();
        tracing::info!("this replica is the leader");
        tokio::select! {
            () = reconcile_all(&context) => {}
            _ = async { leading.wait_for(|leading| !leading).await.is_ok() } => {}
        }
    };
    tokio::select! {
        () = lead => return Err(StartError::Deposed),
        () = &mut shutdown => {}
    }
    grant::records::flush(&context).await;
    // Closing the channel releases the Lease, so that a standby need not wait for it to lapse.
    drop(leading);
    lease.await.ok();
    Ok(())
}

async fn check_installed(client: &Client, options: &Options) -> Result<(), StartError> {
    for (kind, scope) in Kind::OURS
        .into_iter()
        .flat_map(|kind| options.scopes().into_iter().map(move |scope| (kind, scope)))
    {
        let api: Api<DynamicObject> = watch::api(client, scope, &kind.resource());
        let listed = api.list_metadata(&ListParams::default().limit(1)).await;
        listed.map_err(|error| StartError::NotInstalled(kind.resource().plural, error.into()))?;
    }
    Ok(())
}

async fn reconcile_all(context: &Arc<Context>) {
    watch::start(context).await;
    tracing::info!("the caches are filled");
    tokio::join!(
        controller::run::<CustodyLog>(context),
        controller::run::<CustodyPolicy>(context),
        controller::run::<AgentGrant>(context),
        controller::run::<Witness>(context),
        grant::records::keep_flushing(context),
        metrics::keep_measuring(context),
    );
}
