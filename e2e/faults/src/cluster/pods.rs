//! The pods of the operator and of one namespace: killing them, and keeping what they print.

use std::collections::{HashMap, HashSet};
use std::process::Command;

use custody_api::names::component;
use custody_e2e::cluster::{OPERATOR_NAMESPACE, kubectl};
use custody_e2e::{Run, Server, repository, wait_until};
use k8s_openapi::List;
use k8s_openapi::api::core::v1::Pod;

pub const OPERATOR: &str = "operator";
/// Each is the name of the one container of one pod.
pub const COMPONENTS: [&str; 5] =
    [OPERATOR, component::GATEWAY, component::LOG, component::SIGNER, component::WITNESS];

pub struct Pods {
    namespace: String,
    /// The ids of the containers that were killed. The kubelet takes a moment to notice.
    killed: HashSet<String>,
    /// A `kubectl logs --follow` for each running container, by its id.
    followers: HashMap<String, Server>,
    /// What those that have ended printed.
    printed: Vec<String>,
}

/// A pod, as far as it matters here.
struct PodState {
    container: String,
    /// The words that name it to `kubectl`.
    address: String,
    ip: Option<String>,
    /// The id of its container, while that runs.
    running: Option<String>,
    is_ready: bool,
    has_restarted: bool,
}

impl Pods {
    pub fn of(namespace: &str) -> Self {
        Self {
            namespace: namespace.to_owned(),
            killed: HashSet::new(),
            followers: HashMap::new(),
            printed: Vec::new(),
        }
    }

    /// Kills `container`, unless an earlier fault has. The kubelet restarts a container without
    /// delay only once, so the second time its pod is replaced.
    pub fn kill(&mut self, container: &str) {
        for pod in self.list(&[container]) {
            let Some(id) = pod.running else { continue };
            if Command::new(repository("e2e/local-cluster")).args(["kill", &id]).finish().code == 0
            {
                self.killed.insert(id);
            }
            if pod.has_restarted {
                delete(&pod.address);
            }
        }
    }

    /// Deletes the pods of `container`, and waits until they are gone.
    pub fn remove(&self, container: &str) {
        self.list(&[container]).iter().for_each(|pod| delete(&pod.address));
        self.wait_until_gone(&[container]);
    }

    pub fn wait_until_gone(&self, containers: &[&str]) {
        wait_until(&format!("{containers:?} are gone"), || {
            self.list(containers).is_empty().then_some(())
        });
    }

    /// Whether each component has one pod, which is ready. Starts to follow the logs of new pods.
    pub fn are_healthy(&mut self) -> bool {
        let pods = self.list(&COMPONENTS);
        self.follow(&pods);
        let is_healthy = |pod: &PodState| {
            pod.is_ready && pod.running.as_ref().is_some_and(|id| !self.killed.contains(id))
        };
        pods.iter().all(is_healthy)
            && COMPONENTS.iter().all(|container| pods.iter().any(|it| it.container == *container))
    }

    pub fn ip_of(&self, container: &str) -> Option<String> {
        self.list(&[container]).pop()?.ip
    }

    pub fn kills(&self) -> usize {
        self.killed.len()
    }

    /// What each container has printed.
    pub fn printed(&self) -> impl Iterator<Item = String> {
        self.printed.iter().cloned().chain(self.followers.values().map(Server::output))
    }

    fn follow(&mut self, pods: &[PodState]) {
        let ended = self.followers.extract_if(|_, follower| !follower.is_running());
        self.printed.extend(ended.map(|(_, follower)| follower.output()));
        for pod in pods {
            if let Some(id) = pod.running.clone().filter(|id| !self.killed.contains(id)) {
                let logs =
                    || Server::spawn(&mut kubectl(&format!("logs --follow {}", pod.address)));
                self.followers.entry(id).or_insert_with(logs);
            }
        }
    }

    fn list(&self, containers: &[&str]) -> Vec<PodState> {
        let text = kubectl("get --raw /api/v1/pods").ok();
        let pods: List<Pod> = serde_json::from_str(&text).expect("the API server lists pods");
        let is_ours = |pod: &Pod| {
            let namespace = pod.metadata.namespace.as_deref().unwrap_or_default();
            [OPERATOR_NAMESPACE, &self.namespace].contains(&namespace)
        };
        let seen = pods.items.into_iter().filter(is_ours).filter_map(PodState::of);
        seen.filter(|pod| containers.contains(&pod.container.as_str())).collect()
    }
}

impl PodState {
    fn of(Pod { metadata, spec, status }: Pod) -> Option<Self> {
        let status = status.unwrap_or_default();
        let container = status.container_statuses.unwrap_or_default().pop().unwrap_or_default();
        let runs = container.state.is_some_and(|state| state.running.is_some());
        Some(Self {
            container: spec?.containers.pop()?.name,
            address: format!("--namespace {} pod/{}", metadata.namespace?, metadata.name?),
            ip: status.pod_ip,
            running: container.container_id.filter(|_| runs),
            is_ready: container.ready && metadata.deletion_timestamp.is_none(),
            has_restarted: container.restart_count > 0,
        })
    }
}

fn delete(address: &str) {
    kubectl(&format!("delete {address} --grace-period=1 --wait=false --ignore-not-found")).ok();
}
