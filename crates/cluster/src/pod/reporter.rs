//! Tells the operator and the command line what this replica enforces.

use std::sync::Arc;
use std::time::Duration;

use custody_api::contract::{Report, UnknownTools};
use custody_api::{ChangedTool, UpstreamStatus, names};
use custody_gateway::{Gateway, Status};
use custody_plumbing::http::describe;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::{Patch, PatchParams};
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::PodOptions;
use super::scribe::Scribe;
use crate::source::Standing;

const RETRY: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(10);
/// A ConfigMap holds a megabyte. The rest follow as these get their tombstones.
const MOST_REVOCATIONS: usize = 100;

pub(super) struct Reporter {
    pub api: Api<ConfigMap>,
    pub options: PodOptions,
    pub gateway: Arc<Gateway>,
}

impl Reporter {
    /// Writes the report whenever the one in the cluster differs from it, and never otherwise.
    pub async fn run(self, mut standing: watch::Receiver<Standing>) {
        let (mut status, mut scribe, mut was_failing) = (self.gateway.status(), None, false);
        let mut store_problem = self.gateway.store_problem();
        loop {
            let now = standing.borrow_and_update().clone();
            // A stop is confirmed after it is in the store, but also if the store is failing.
            let recorded = self.record(&mut scribe, &now).await;
            let mut report = self.report(&now, &status.borrow_and_update());
            report.problem = store_problem.borrow_and_update().clone().or(report.problem);
            let is_known = now.reports.get(&self.options.name) == Some(&report);
            let written = if is_known { Ok(()) } else { self.write(&report).await };
            let result = recorded.and(written);
            if let (Err(problem), false) = (&result, was_failing) {
                tracing::warn!("{problem}");
            }
            was_failing = result.is_err();
            tokio::select! {
                _ = standing.changed() => {}
                _ = status.changed() => {}
                // A store that has lost writes must be told of the stops again.
                _ = store_problem.changed() => scribe = None,
                () = sleep(RETRY), if was_failing => {}
            }
        }
    }

    async fn record(&self, scribe: &mut Option<Scribe>, now: &Standing) -> Result<(), String> {
        let work = async {
            let scribe = match scribe {
                Some(scribe) => scribe,
                None => scribe.insert(Scribe::recall(&self.gateway).await?),
            };
            scribe.record(&self.gateway, now).await
        };
        within_time(work, "record a suspension or revocation").await
    }

    async fn write(&self, report: &Report) -> Result<(), String> {
        let patch = Patch::Merge(json!({"data": {&self.options.name: report.to_text()}}));
        let (name, params) = (names::reports(&self.options.policy), PatchParams::default());
        within_time(self.api.patch(&name, &params, &patch), "report to the operator")
            .await
            .map(drop)
    }

    fn report(&self, standing: &Standing, status: &Status) -> Report {
        let status_is_current = Arc::ptr_eq(&status.settings, &self.gateway.snapshot().settings)
            && Arc::ptr_eq(&status.requested, &self.gateway.requested().settings)
            && (status.refusal.is_some() || Arc::ptr_eq(&status.settings, &status.requested));
        let unrecorded =
            standing.revoked.values().filter(|it| !standing.entombed.contains(&it.grant));
        let unreadable = standing.forbidden.iter().map(|namespace| {
            format!(
                "the grants in namespace {namespace} are not served: the gateway may not list them"
            )
        });
        Report {
            revision: standing.revision.clone().filter(|_| status_is_current),
            unknown_tools: status.refusal.as_ref().map(|refusal| UnknownTools {
                message: refusal.to_string(),
                is_certain: refusal.is_certain(),
                denies_all: !self.gateway.is_serving(),
            }),
            problem: standing.problem.clone(),
            suspended: standing.suspension.is_some(),
            suspended_grants: standing.suspended.keys().cloned().collect(),
            tombstones: standing.entombed.len(),
            revoked: unrecorded.take(MOST_REVOCATIONS).cloned().collect(),
            upstreams: status
                .upstreams
                .iter()
                .map(|upstream| UpstreamStatus {
                    name: upstream.name.to_string(),
                    tools: upstream.tools.try_into().unwrap_or(u32::MAX),
                    problem: upstream.problem.clone(),
                })
                .collect(),
            conflicts: status.conflicts.clone(),
            changed_tools: status
                .changed_tools
                .iter()
                .map(|tool| ChangedTool {
                    name: tool.name.to_string(),
                    pinned: tool.pinned.to_string(),
                    found: tool.found.to_string(),
                    difference: Some(tool.difference.clone()),
                })
                .collect(),
            warnings: status.warnings.iter().cloned().chain(unreadable).collect(),
            stuck_operations: status.stuck_operations.iter().map(ToString::to_string).collect(),
        }
    }
}

async fn within_time<T, E: std::error::Error + 'static>(
    work: impl Future<Output = Result<T, E>>,
    what: &str,
) -> Result<T, String> {
    let done = timeout(TIMEOUT, work).await.map_err(|error| format!("cannot {what}: {error}"))?;
    done.map_err(|error| format!("cannot {what}: {}", describe(&error)))
}
