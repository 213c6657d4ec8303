//! Waits until every replica reports that it enforces a revocation, suspension or resumption.

use std::collections::BTreeMap;
use std::time::Duration;

use custody_api::contract::Report;
use custody_api::{CustodyPolicy, names};
use futures_util::future::join_all;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::ListParams;
use tokio::time::{Instant, sleep};

use super::{Action, Cluster, Result, StatusChange, resource};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Which gateway replicas of one policy have confirmed a change.
#[derive(Debug)]
pub struct Confirmation {
    /// The policy, as `namespace/name`.
    pub policy: String,
    /// Whether each running pod has confirmed the change, or the error in reading their reports.
    pub replicas: Result<BTreeMap<String, bool>>,
}

impl Confirmation {
    /// Whether every running replica has confirmed the change.
    pub fn is_complete(&self) -> bool {
        self.replicas.as_ref().is_ok_and(|replicas| replicas.values().all(|confirmed| *confirmed))
    }
}

impl Cluster {
    /// Polls the reports of the gateways that enforce `changes` until all confirm them, or
    /// `timeout` passes.
    pub async fn confirm(
        &self,
        changes: &[StatusChange],
        action: Action,
        timeout: Duration,
    ) -> Vec<Confirmation> {
        let mut by_policy = BTreeMap::<_, Vec<_>>::new();
        for change in changes.iter().filter(|change| change.failure.is_none()) {
            by_policy.entry(&change.policy).or_default().push(change);
        }
        let start = Instant::now();
        join_all(by_policy.into_iter().map(async |((namespace, name), changes)| {
            loop {
                let replicas = self.read_confirmations(namespace, name, &changes, action).await;
                let answer = Confirmation { policy: format!("{namespace}/{name}"), replicas };
                if answer.is_complete() || answer.replicas.is_err() || start.elapsed() >= timeout {
                    return answer;
                }
                sleep(POLL_INTERVAL.max(start.elapsed() / 10)).await;
            }
        }))
        .await
    }

    async fn read_confirmations(
        &self,
        namespace: &str,
        policy: &str,
        changes: &[&StatusChange],
        action: Action,
    ) -> Result<BTreeMap<String, bool>> {
        let pods = self.running_pods(namespace, names::component::GATEWAY, policy).await?;
        if pods.is_empty() {
            return Ok(BTreeMap::new());
        }
        let object =
            self.untyped(&resource::<CustodyPolicy>(), Some(namespace)).get(policy).await?;
        let others = object.data["status"]["grantNamespaces"].as_array();
        let is_watched = |change: &&&StatusChange| {
            change.namespace == namespace
                || others.is_none_or(|all| all.iter().any(|it| *it == *change.namespace))
        };
        let config_maps = self.api::<ConfigMap>(namespace);
        let selector = names::selector(names::component::TOMBSTONE, policy);
        let tombstones = match action {
            Action::Revoke => {
                config_maps.list_metadata(&ListParams::default().labels(&selector)).await?.items
            }
            _ => Vec::new(),
        };
        let reports = config_maps.get_opt(&names::reports(policy)).await?;
        let reports = reports.as_ref().map(Report::all).unwrap_or_default();

        let enforces = |report: &Report, change: &StatusChange| match action {
            Action::Revoke => {
                let tombstone = names::tombstone(policy, &change.id());
                report.revoked.iter().any(|revoked| revoked.grant == change.id())
                    || (report.tombstones >= tombstones.len()
                        && tombstones.iter().any(|object| object.name_any() == tombstone))
            }
            _ if change.is_grant() => {
                report.suspended_grants.contains(&change.id()) == (action == Action::Suspend)
            }
            _ => report.suspended == (action == Action::Suspend),
        };
        let confirms = |pod: &String| {
            let report = reports.get(pod);
            report.is_some_and(|it| {
                changes.iter().filter(is_watched).all(|change| enforces(it, change))
            })
        };
        Ok(pods
            .iter()
            .map(ResourceExt::name_any)
            .map(|pod| (pod.clone(), confirms(&pod)))
            .collect())
    }
}
