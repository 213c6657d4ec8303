//! Writes this replica's report, from which the operator and the command line learn what it enforces.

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
use super::stop_recorder::StopRecorder;
use crate::source::ReplicaState;

const RETRY_INTERVAL: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(10);
/// A ConfigMap holds only a megabyte. Further revocations are reported as these get their tombstones.
const MAX_REPORTED_REVOCATIONS: usize = 100;

pub(super) struct Reporter {
    pub api: Api<ConfigMap>,
    pub options: PodOptions,
    pub gateway: Arc<Gateway>,
}

impl Reporter {
    /// Writes the report whenever the one in the cluster differs from it, and never otherwise.
    pub async fn run(self, mut replica_state: watch::Receiver<ReplicaState>) {
        let (mut status, mut recorder, mut was_failing) = (self.gateway.status(), None, false);
        let mut store_problem = self.gateway.store_problem();
        loop {
            let now = replica_state.borrow_and_update().clone();
            // A stop is stored before it is reported, but a failing store does not delay the report.
            let recorded = self.record(&mut recorder, &now).await;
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
                _ = replica_state.changed() => {}
                _ = status.changed() => {}
                // If the store has lost writes, the stops must be recorded again.
                _ = store_problem.changed() => recorder = None,
                () = sleep(RETRY_INTERVAL), if was_failing => {}
            }
        }
    }

    async fn record(
        &self,
        recorder: &mut Option<StopRecorder>,
        now: &ReplicaState,
    ) -> Result<(), String> {
        let work = async {
            let recorder = match recorder {
                Some(recorder) => recorder,
                None => recorder.insert(StopRecorder::load(&self.gateway).await?),
            };
            recorder.record(&self.gateway, now).await
        };
        with_timeout(work, "record a suspension or revocation").await
    }

    async fn write(&self, report: &Report) -> Result<(), String> {
        let patch = Patch::Merge(json!({"data": {&self.options.name: report.to_text()}}));
        let (name, params) = (names::reports(&self.options.policy), PatchParams::default());
        with_timeout(self.api.patch(&name, &params, &patch), "report to the operator")
            .await
            .map(drop)
    }

    fn report(&self, replica_state: &ReplicaState, status: &Status) -> Report {
        let status_is_current = Arc::ptr_eq(&status.settings, &self.gateway.snapshot().settings)
            && Arc::ptr_eq(&status.requested, &self.gateway.requested().settings)
            && (status.refusal.is_some() || Arc::ptr_eq(&status.settings, &status.requested));
        let unrecorded = replica_state
            .revoked
            .values()
            .filter(|it| !replica_state.tombstoned.contains(&it.grant));
        let unreadable = replica_state.forbidden.iter().map(|namespace| {
            format!(
                "the grants in namespace {namespace} are not served: the gateway may not list them"
            )
        });
        let upstreams = status.upstreams.iter().map(|upstream| UpstreamStatus {
            name: upstream.name.to_string(),
            tools: upstream.tools.try_into().unwrap_or(u32::MAX),
            problem: upstream.problem.clone(),
            warnings: upstream.warnings.clone(),
        });
        let changed_tools = status.changed_tools.iter().map(|tool| ChangedTool {
            name: tool.name.to_string(),
            pinned: tool.pinned.to_string(),
            found: tool.found.to_string(),
            difference: Some(tool.difference.clone()),
        });
        Report {
            revision: replica_state.revision.clone().filter(|_| status_is_current),
            unknown_tools: status.refusal.as_ref().map(|refusal| UnknownTools {
                message: refusal.to_string(),
                is_certain: refusal.is_certain(),
                denies_all: !self.gateway.is_serving(),
            }),
            problem: replica_state.problem.clone(),
            suspended: replica_state.suspension.is_some(),
            suspended_grants: replica_state.suspended.keys().cloned().collect(),
            tombstones: replica_state.tombstoned.len(),
            revoked: unrecorded.take(MAX_REPORTED_REVOCATIONS).cloned().collect(),
            upstreams: upstreams.collect(),
            conflicts: status.conflicts.clone(),
            changed_tools: changed_tools.collect(),
            warnings: status.warnings.iter().cloned().chain(unreadable).collect(),
            stuck_operations: status.stuck_operations.iter().map(ToString::to_string).collect(),
        }
    }
}

async fn with_timeout<T, E: std::error::Error + 'static>(
    work: impl Future<Output = Result<T, E>>,
    what: &str,
) -> Result<T, String> {
    let done = timeout(TIMEOUT, work).await.map_err(|error| format!("cannot {what}: {error}"))?;
    done.map_err(|error| format!("cannot {what}: {}", describe(&error)))
}
