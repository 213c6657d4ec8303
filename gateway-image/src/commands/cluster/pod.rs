//! `custody pod`

use std::future::pending;
use std::path::PathBuf;

use custody_api::names::{path, port};
use custody_cluster::{Admin, Pod, PodOptions};
use custody_plumbing::http::{self, shutdown_signal};
use custody_plumbing::net::EVERY_ADDRESS;

use crate::commands::gateway::serve;
use crate::commands::retention::archive::ArchiveArgs;
use crate::commands::retention::storage;
use crate::listening::{Tls, listen};
use crate::outcome::Outcome;

#[derive(clap::Args)]
pub struct Args {
    /// The CustodyPolicy to enforce
    #[arg(long, value_name = "NAME", visible_alias = "gateway")]
    policy: String,
    /// The namespace of the CustodyPolicy
    #[arg(long, value_name = "NAME", env = "POD_NAMESPACE")]
    namespace: String,
    /// The name under which this replica reports
    #[arg(long, value_name = "NAME", env = "POD_NAME")]
    name: String,
    /// The store's directory, unless the policy names a Postgres database
    #[arg(long, value_name = "DIR", default_value = path::DATA)]
    store_dir: PathBuf,
    /// The address to listen on
    #[arg(long, value_name = "ADDRESS", default_value = EVERY_ADDRESS)]
    host: String,
    #[command(flatten)]
    tls: Tls,
    #[command(flatten)]
    archive_args: ArchiveArgs,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<Outcome> {
        let Self { policy, namespace, name, store_dir, host, tls, archive_args } = self;
        let (tls, admin, mut shutdown) =
            (tls.load()?, Admin::default(), Box::pin(shutdown_signal()));
        let probes = listen("the admin API", &host, port::ADMIN).await?;
        tokio::spawn(http::serve(probes, admin.router(), None, pending()));

        let agents = listen("the gateway", &host, port::GATEWAY).await?;
        let options = PodOptions { name, namespace, policy, store_dir };
        let pod = tokio::select! {
            started = Pod::start(options.clone(), &admin) => started?,
            () = &mut shutdown => return Ok(Outcome::Success),
        };
        let gateway = pod.gateway.clone();
        let served = tokio::select! {
            served = serve::mcp(&gateway, agents, axum::Router::new(), tls, shutdown) => served,
            () = pod.run() => Ok(()),
            () = archive(archive_args, &options) => Ok(()),
        };
        gateway.close().await;
        served.map(|()| Outcome::Success)
    }
}

/// Keeps the pod's archive current, if it has one. It never returns.
async fn archive(flags: ArchiveArgs, pod: &PodOptions) {
    let Some(archiver) = flags.archiver() else { return pending().await };
    archiver.run(async || storage::of_pod(&pod.namespace, &pod.policy, &pod.store_dir).await).await
}
