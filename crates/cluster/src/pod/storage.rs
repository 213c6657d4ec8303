//! Locates a pod's store, and waits until it is consistent with the log.

use std::path::Path;
use std::time::Duration;

use custody_api::contract::{Publication, Report};
use custody_api::names;
use custody_evidence::PrivateKey;
use custody_gateway::Dependencies;
use custody_store::Location;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use serde_json::json;

use super::{PodError, PodOptions};

const RETRY_INTERVAL: Duration = Duration::from_secs(2);

/// The Postgres schema of a policy's store.
pub fn schema(namespace: &str, policy: &str) -> String {
    format!("custody_{namespace}_{policy}")
}

/// The key and the store of a policy's gateway, for a command that runs in one of its pods.
pub async fn own_store(
    namespace: &str,
    policy: &str,
    store_dir: &Path,
) -> Result<(PrivateKey, Location), PodError> {
    let secrets = Api::<Secret>::namespaced(Client::try_default().await?, namespace);
    let refused = |error: &dyn std::fmt::Display| {
        PodError::Refused(format!("cannot read what was published for {policy}: {error}"))
    };
    let secret = secrets.get(&names::published(policy)).await.map_err(|error| refused(&error))?;
    let publication = Publication::from_secret(&secret).map_err(|error| refused(&error))?;
    Ok((publication.gateway_key()?, location(&publication, store_dir)?))
}

pub(super) fn location(publication: &Publication, store_dir: &Path) -> Result<Location, PodError> {
    let policy = &publication.policy;
    Ok(match publication.postgres_url()? {
        Some(url) => {
            Location::Postgres { url: url.clone(), schema: schema(&policy.namespace, &policy.name) }
        }
        None => Location::Dir(store_dir.to_owned()),
    })
}

/// Waits until the store is safe to serve from, and reports why it is not. The pod stays up
/// meanwhile, because an administrator restores or recovers the store inside it.
pub(super) async fn wait_until_consistent(
    dependencies: &Dependencies,
    client: &Client,
    options: &PodOptions,
) {
    let reports = Api::<ConfigMap>::namespaced(client.clone(), &options.namespace);
    let mut reported = None;
    while let Err(error) = dependencies.check_store().await {
        let problem = Some(error.to_string());
        if reported != problem {
            tracing::error!("{error}");
            let report = Report { problem: problem.clone(), ..Report::default() };
            let patch = Patch::Merge(json!({"data": {&options.name: report.to_text()}}));
            let written = reports
                .patch(&names::reports(&options.policy), &PatchParams::default(), &patch)
                .await;
            reported = written.ok().and(problem);
        }
        tokio::time::sleep(RETRY_INTERVAL).await;
    }
}
