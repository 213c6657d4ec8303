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
pub const PARTS: [&str; 5] =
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
struct Seen {
    part: String,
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

    /// Kills the container of `part`, unless the fault before has taken it. The kubelet starts it
    /// again once without delay, so the second time its pod is replaced.
    pub fn kill(&mut self, part: &str) {
        for pod in self.list(&[part]) {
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

    /// Deletes the pods of `part`, and waits until they are gone.
    pub fn remove(&self, part: &str) {
        self.list(&[part]).iter().for_each(|pod| delete(&pod.address));
        self.wait_until_gone(&[part]);
    }

    pub fn wait_until_gone(&self, parts: &[&str]) {
        wait_until(&format!("{parts:?} are gone"), || self.list(parts).is_empty().then_some(()));
    }

    /// Whether each part has one pod, which is ready. Starts to follow those that are new.
    pub fn are_well(&mut self) -> bool {
        let pods = self.list(&PARTS);
        self.follow(&pods);
        let is_well = |pod: &Seen| {
            pod.is_ready && pod.running.as_ref().is_some_and(|id| !self.killed.contains(id))
        };
        pods.iter().all(is_well) && PARTS.iter().all(|part| pods.iter().any(|it| it.part == *part))
    }

    pub fn ip_of(&self, part: &str) -> Option<String> {
        self.list(&[part]).pop()?.ip
    }

    pub fn kills(&self) -> usize {
        self.killed.len()
    }

    /// What each container has printed.
    pub fn printed(&self) -> impl Iterator<Item = String> {
        self.printed.iter().cloned().chain(self.followers.values().map(Server::output))
    }

    fn follow(&mut self, pods: &[Seen]) {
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

    fn list(&self, parts: &[&str]) -> Vec<Seen> {
        let text = kubectl("get --raw /api/v1/pods").ok();
        let pods: List<Pod> = serde_json::from_str(&text).expect("the API server lists pods");
        let is_ours = |pod: &Pod| {
            let namespace = pod.metadata.namespace.as_deref().unwrap_or_default();
            [OPERATOR_NAMESPACE, &self.namespace].contains(&namespace)
        };
        let seen = pods.items.into_iter().filter(is_ours).filter_map(Seen::of);
        seen.filter(|pod| parts.contains(&pod.part.as_str())).collect()
    }
}

impl Seen {
    fn of(Pod { metadata, spec, status }: Pod) -> Option<Self> {
        let status = status.unwrap_or_default();
        let container = status.container_statuses.unwrap_or_default().pop().unwrap_or_default();
        let runs = container.state.is_some_and(|state| state.running.is_some());
        Some(Self {
            part: spec?.containers.pop()?.name,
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
