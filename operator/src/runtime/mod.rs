//! Starts the operator: checks the CRDs, wins the leader election, and runs the controllers.

mod cache;
mod context;
mod controller;
mod informer;
mod triggers;
mod watches;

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
pub use context::{Context, ManagedObject, Pass};
pub use controller::Reconciler;
pub use triggers::Dependency;

use crate::object_key::Kind;
use crate::{Options, grant, metrics};

const CRD_WAIT_TIMEOUT: Duration = Duration::from_secs(15);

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
    /// Another replica took the Lease. After a restart, this one stands by.
    #[error("another replica became the leader")]
    LostLeadership,
}

/// Stands by until this replica is the leader, then reconciles until it is told to stop.
pub async fn run(options: Options) -> Result<(), StartError> {
    let mut shutdown = pin!(http::shutdown_signal());
    let client = Client::try_default().await.map_err(|error| StartError::Connect(error.into()))?;
    // Helm creates the CRDs and this pod together, and either can be first.
    let deadline = Instant::now() + CRD_WAIT_TIMEOUT;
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
        () = lead => return Err(StartError::LostLeadership),
        () = &mut shutdown => {}
    }
    grant::flush_records(&context).await;
    // Closing the channel releases the Lease, so that a standby need not wait for it to lapse.
    drop(leading);
    lease.await.ok();
    Ok(())
}

async fn check_installed(client: &Client, options: &Options) -> Result<(), StartError> {
    for kind in Kind::CUSTOM {
        for scope in options.scopes() {
            let api: Api<DynamicObject> = watches::api(client, scope, &kind.resource());
            let listed = api.list_metadata(&ListParams::default().limit(1)).await;
            listed
                .map_err(|error| StartError::NotInstalled(kind.resource().plural, error.into()))?;
        }
    }
    Ok(())
}

async fn reconcile_all(context: &Arc<Context>) {
    watches::start(context).await;
    tracing::info!("the caches are filled");
    tokio::join!(
        controller::run::<CustodyLog>(context),
        controller::run::<CustodyPolicy>(context),
        controller::run::<AgentGrant>(context),
        controller::run::<Witness>(context),
        grant::flush_records_forever(context),
        grant::expire_records_forever(context),
        grant::load_issuers_forever(context),
        metrics::update_gauges_forever(context),
    );
}
