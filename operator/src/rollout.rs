//! Tells whether a Deployment or StatefulSet is rolled out, and if not, why.

use std::sync::Arc;

use custody_api::conditions::reason;
use custody_api::names::label;
use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::ResourceExt;

use crate::object_key::{Kind, ObjectKey};
use crate::runtime::Pass;
use crate::status::Outcome;

/// A workload's pods, and whether they are all of its latest template and ready.
pub struct Rollout {
    /// The pods that are not terminating.
    pub pods: Vec<Arc<Pod>>,
    /// Why the rollout is not complete, or `None` if it is.
    pub blocker: Option<Outcome>,
}

/// The numbers that a Deployment and a StatefulSet share.
#[derive(Default)]
struct Counts {
    observed_generation: Option<i64>,
    wanted: i32,
    existing: i32,
    updated: i32,
    ready: i32,
    failure: Option<String>,
}

impl Pass<'_> {
    /// The rollout of the workload at `key`, as it was last applied.
    pub fn rollout(&self, key: &ObjectKey) -> Rollout {
        let context = self.context;
        let counts = match key.kind {
            Kind::StatefulSet => {
                context.stateful_sets.get(key).as_deref().and_then(Counts::of_stateful_set)
            }
            _ => context.deployments.get(key).as_deref().and_then(Counts::of_deployment),
        };
        let applied = context.applied.lock().get(key).and_then(|(_, managed)| managed.generation);
        let counts = counts.filter(|counts| counts.observed_generation >= applied);
        let mut pods = context.pods.filter(|pod| {
            pod.metadata.namespace.as_ref() == Some(&key.namespace)
                && pod.labels().get(label::WORKLOAD) == Some(&key.name)
                && pod.metadata.deletion_timestamp.is_none()
                && !has_ended(pod)
        });
        pods.sort_by_key(|pod| pod.name_any());
        Rollout { blocker: blocker(key, counts, &pods), pods }
    }
}

impl Rollout {
    /// Whether any pod is ready, even an outdated one.
    pub fn is_serving(&self) -> bool {
        let statuses = self.pods.iter().filter_map(|pod| pod.status.as_ref());
        let mut containers = statuses.flat_map(|status| status.container_statuses.iter().flatten());
        containers.any(|container| container.ready)
    }
}

impl Counts {
    fn of_deployment(deployment: &Deployment) -> Option<Self> {
        let status = deployment.status.as_ref()?;
        let failure = status.conditions.iter().flatten().find(|it| it.type_ == "ReplicaFailure");
        Some(Self {
            observed_generation: status.observed_generation,
            wanted: deployment.spec.as_ref()?.replicas.unwrap_or(1),
            existing: status.replicas.unwrap_or(0),
            updated: status.updated_replicas.unwrap_or(0),
            ready: status.ready_replicas.unwrap_or(0),
            failure: failure.and_then(|failure| failure.message.clone()),
        })
    }

    fn of_stateful_set(set: &StatefulSet) -> Option<Self> {
        let status = set.status.as_ref()?;
        Some(Self {
            observed_generation: status.observed_generation,
            wanted: set.spec.as_ref()?.replicas.unwrap_or(1),
            existing: status.replicas,
            updated: status.updated_replicas.unwrap_or(0),
            ready: status.ready_replicas.unwrap_or(0),
            failure: None,
        })
    }
}

fn blocker(workload: &ObjectKey, counts: Option<Counts>, pods: &[Arc<Pod>]) -> Option<Outcome> {
    let waiting =
        |what: String| Some(Outcome::new(reason::PROGRESSING, format!("{workload} {what}")));
    let Some(Counts { wanted, existing, updated, ready, failure, .. }) = counts else {
        return waiting("is being updated".into());
    };
    if wanted == 0 {
        return waiting("is scaled to zero".into());
    }
    if [existing, updated, ready] == [wanted; 3] && !pods.is_empty() {
        return None;
    }
    match failure.or_else(|| pods.iter().find_map(|pod| problem(pod))) {
        Some(problem) => Some(Outcome::new(reason::POD_FAILING, problem)),
        None if existing == 0 => {
            waiting("has no pod yet; if that lasts, its events say why".into())
        }
        None => waiting("is waiting for its pods to be up to date and ready".into()),
    }
}

/// An evicted pod stays listed, but never serves again.
fn has_ended(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    matches!(phase, Some("Failed" | "Succeeded"))
}

fn problem(pod: &Pod) -> Option<String> {
    let status = pod.status.as_ref()?;
    let unschedulable =
        status.conditions.iter().flatten().find(|it| it.reason.as_deref() == Some("Unschedulable"));
    // A new claim is unbound for a moment, which is normal.
    let unschedulable = unschedulable
        .and_then(|it| it.message.clone())
        .filter(|why| !why.contains("unbound immediate"));
    let mut containers =
        status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    let why = unschedulable.or_else(|| containers.find_map(container_problem))?;
    Some(format!("pod {}: {why}", pod.name_any()))
}

fn container_problem(container: &ContainerStatus) -> Option<String> {
    let states = container.state.iter().chain(&container.last_state);
    let ended =
        states.filter_map(|state| state.terminated.as_ref()).find(|ended| ended.exit_code != 0);
    if let Some(ended) = ended.filter(|_| !container.ready) {
        let last_line = ended.message.as_deref().and_then(|text| text.trim().lines().next_back());
        let why = last_line.or(ended.reason.as_deref()).unwrap_or_default();
        return Some(format!(
            "container {} ended with status {}: {why}",
            container.name, ended.exit_code
        ));
    }
    let waiting = container.state.as_ref()?.waiting.as_ref()?;
    Some(format!("{}: {}", waiting.reason.as_ref()?, waiting.message.as_ref()?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::fixtures::yaml;

    fn explain(counts: [i32; 4], container: &str) -> Option<(&'static str, String)> {
        let [wanted, existing, updated, ready] = counts;
        let pod = yaml(&format!(
            "{{metadata: {{name: p}}, status: {{containerStatuses: [{{name: log, image: i, imageID: i, restartCount: 1, {container}}}]}}}}"
        ));
        let counts = Counts { wanted, existing, updated, ready, ..Counts::default() };
        let outcome =
            blocker(&Kind::Deployment.key("shop", "main-log"), Some(counts), &[Arc::new(pod)])?;
        Some((outcome.reason, outcome.message))
    }

    #[test]
    fn a_rollout_is_done_only_when_no_old_pod_is_left() {
        assert_eq!(explain([2, 2, 2, 2], "ready: true"), None);
        assert_eq!(explain([2, 3, 2, 3], "ready: true").unwrap().0, reason::PROGRESSING);
    }

    #[test]
    fn a_crash_loop_is_explained_by_the_containers_last_log_line() {
        let crashed = r#"ready: false, lastState: {terminated: {exitCode: 2, message: "starting\nerror: no database\n"}}"#;
        let message = "pod p: container log ended with status 2: error: no database";
        assert_eq!(explain([1, 1, 1, 0], crashed), Some((reason::POD_FAILING, message.into())));
    }
}
