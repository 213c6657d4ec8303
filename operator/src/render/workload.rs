//! Renders Deployments and StatefulSets, whose pods pass the Pod Security Standard "restricted".

use custody_api::names::{self, annotation, label, path};
use custody_api::{Bucket, Network, PodOverrides, Variable};
use serde_json::{Value, json};

use super::{Arguments, Manifest, Owner, labels, overlay, pods_of};
use crate::keyring::{Keyring, private_file, public_file};
use crate::object_key::{Kind, ObjectKey};

/// Long enough for every node to stop sending new connections to a pod that is ending.
const PRE_STOP_SECONDS: u32 = 5;
/// The time that a pod has to finish its calls and flush its receipts.
const TERMINATION_GRACE_SECONDS: u32 = 120;

/// Pods with one container, behind a Service of the same name.
#[derive(Default)]
pub struct Workload<'a> {
    pub name: String,
    pub component: &'a str,
    pub replicas: Replicas,
    /// An image of the user's, into which the `custody` program is then copied.
    pub user_image: Option<&'a str>,
    pub arguments: Arguments,
    pub env: Vec<Value>,
    /// The port that the Service leads to.
    pub port: u16,
    pub probes: Probes,
    pub mounts: Vec<Mount>,
    /// Only a pod that names a ServiceAccount gets its token.
    pub service_account: Option<String>,
    /// Changes when something that the pods read only at their start does.
    pub fingerprint: String,
    /// The version of a gateway's store that the pods need, if that is known.
    pub store_version: Option<usize>,
    /// The memory that is both its request and its limit, unless the overrides name either.
    pub memory: Option<&'a str>,
    pub network: Option<&'a Network>,
    pub overrides: Option<&'a PodOverrides>,
}

/// How many pods there are, and so what kind of workload it is.
#[derive(Clone, Copy)]
pub enum Replicas {
    /// A Deployment. Without a number, that is left to an autoscaler.
    Stateless(Option<i32>),
    /// A StatefulSet of one pod or none, which has the data volume.
    OnVolume(Option<i32>),
}

impl Default for Replicas {
    fn default() -> Self {
        Self::Stateless(None)
    }
}

/// The paths of the kubelet's probes.
#[derive(Clone, Copy, Default)]
pub struct Probes {
    pub ready: &'static str,
    pub live: Option<&'static str>,
    /// A second port, which has these paths and the metrics.
    pub admin_port: Option<u16>,
}

/// A directory in the container.
pub struct Mount {
    pub name: &'static str,
    pub path: &'static str,
    /// The volume, without its name.
    pub source: Value,
}

impl Mount {
    pub fn secret(name: &'static str, path: &'static str, secret: &str) -> Self {
        Self { name, path, source: json!({"secret": {"secretName": secret}}) }
    }

    fn scratch(name: &'static str, path: &'static str) -> Self {
        Self { name, path, source: json!({"emptyDir": {}}) }
    }
}

impl Workload<'_> {
    /// The key of the Deployment or StatefulSet.
    pub fn key(&self, owner: &Owner) -> ObjectKey {
        let on_volume = matches!(self.replicas, Replicas::OnVolume(_));
        owner.sibling(if on_volume { Kind::StatefulSet } else { Kind::Deployment }, &self.name)
    }

    /// The workload with its Service, routes, NetworkPolicy and disruption budget.
    pub fn render(&self, owner: &Owner) -> Vec<Manifest> {
        let object =
            |kind, spec| owner.owned(kind, &self.name, self.component, json!({"spec": spec}));
        let shared = json!({"selector": pods_of(&self.name), "template": self.template(owner)});
        let mut manifests = self.render_network(owner);
        match self.replicas {
            Replicas::OnVolume(replicas) => {
                // With `OrderedReady`, a pod that cannot start would never be replaced by a fixed
                // one.
                let own = json!({"serviceName": self.name, "podManagementPolicy": "Parallel", "replicas": replicas.unwrap_or(1).min(1)});
                manifests.push(object(Kind::StatefulSet, overlay(shared, own)));
            }
            Replicas::Stateless(replicas) => {
                let strategy = json!({"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}});
                let budget = json!({"selector": pods_of(&self.name), "maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow"});
                manifests.push(object(Kind::PodDisruptionBudget, budget));
                let own = json!({"replicas": replicas, "strategy": strategy});
                manifests.push(object(Kind::Deployment, overlay(shared, own)));
            }
        }
        manifests
    }

    pub(super) fn tls_secret(&self) -> Option<&str> {
        Some(&self.network?.tls_secret_ref.as_ref()?.name)
    }

    pub(super) fn scheme(&self) -> &'static str {
        if self.tls_secret().is_some() { "https" } else { "http" }
    }

    fn template(&self, owner: &Owner) -> Value {
        let defaults = PodOverrides::default();
        let overrides = self.overrides.unwrap_or(&defaults);
        let image = overrides.image.as_ref().unwrap_or(&owner.options.image);
        let pull_secrets = overrides.image_pull_secrets.iter().map(|secret| &secret.name);
        let pull_secrets: std::collections::BTreeSet<_> =
            pull_secrets.chain(&owner.options.image_pull_secrets).collect();
        let implied = self.implied_mounts();
        let mounts: Vec<_> = implied.iter().chain(&self.mounts).collect();
        let ours = overlay(labels(&owner.key, self.component), json!({label::WORKLOAD: self.name}));
        let non_empty =
            |value: Value| Some(value).filter(|value| *value != json!({}) && *value != json!([]));
        json!({
            "metadata": {
                "labels": overlay(json!(overrides.labels), ours),
                "annotations": overlay(json!(overrides.annotations), self.annotations()),
            },
            "spec": {
                "serviceAccountName": overrides.service_account_name.as_ref().or(self.service_account.as_ref()),
                "automountServiceAccountToken": self.service_account.is_some(),
                "enableServiceLinks": false,
                "terminationGracePeriodSeconds": TERMINATION_GRACE_SECONDS,
                "securityContext": pod_security(owner.options.run_as, overrides),
                "imagePullSecrets": non_empty(pull_secrets.iter().map(|name| json!({"name": name})).collect()),
                "nodeSelector": non_empty(json!(overrides.node_selector)),
                "tolerations": overrides.tolerations,
                "affinity": overrides.affinity,
                "topologySpreadConstraints": overrides.topology_spread_constraints,
                "priorityClassName": overrides.priority_class_name,
                "initContainers": self.user_image.map(|_| [init_container(image, overrides)]),
                "containers": [self.container(image, overrides, &mounts)],
                "volumes": mounts.iter().map(|mount| overlay(json!({"name": mount.name}), mount.source.clone())).collect::<Value>(),
            },
        })
    }

    fn annotations(&self) -> Value {
        let mut annotations = json!({"custody.dev/fingerprint": self.fingerprint});
        if let Some(version) = self.store_version {
            annotations[annotation::STORE_VERSION] = version.to_string().into();
        }
        annotations
    }

    fn implied_mounts(&self) -> Vec<Mount> {
        let claim = json!({"persistentVolumeClaim": {"claimName": names::volume(&self.name)}});
        let data = Mount { name: "data", path: path::DATA, source: claim };
        let mounts = [
            Some(Mount::scratch("tmp", "/tmp")),
            matches!(self.replicas, Replicas::OnVolume(_)).then_some(data),
            self.tls_secret().map(|secret| Mount::secret("tls", path::TLS, secret)),
            self.user_image.map(|_| Mount::scratch("program", PROGRAM_DIRECTORY)),
        ];
        mounts.into_iter().flatten().collect()
    }

    fn container(&self, image: &str, overrides: &PodOverrides, mounts: &[&Mount]) -> Value {
        let tls_file = |name| self.tls_secret().map(|_| format!("{}/{name}", path::TLS));
        let arguments = self
            .arguments
            .clone()
            .flags("tls-cert", tls_file("tls.crt"))
            .flags("tls-key", tls_file("tls.key"));
        let is_ours =
            |variable: &Value| self.env.iter().any(|ours| ours["name"] == variable["name"]);
        let env = variables(&overrides.env)
            .filter(|variable| !is_ours(variable))
            .chain(self.env.iter().cloned());
        let own = json!({
            "name": self.component,
            "image": self.user_image.unwrap_or(image),
            "command": self.user_image.map(|_| [PROGRAM]),
            "args": arguments.0,
            "env": env.collect::<Value>(),
            "lifecycle": {"preStop": {"sleep": {"seconds": PRE_STOP_SECONDS}}},
            "volumeMounts": mounts.iter().map(|mount| json!({"name": mount.name, "mountPath": mount.path})).collect::<Value>(),
        });
        overlay(
            overlay(own, self.ports_and_probes()),
            resources_and_security(overrides, self.memory),
        )
    }

    fn ports_and_probes(&self) -> Value {
        // The PodMonitor scrapes the ports called metrics, http and https.
        let scraped = self.probes.admin_port.is_none() && self.user_image.is_none();
        let main = json!({"name": if scraped { self.scheme() } else { "mcp" }, "containerPort": self.port});
        let admin =
            self.probes.admin_port.map(|port| json!({"name": "metrics", "containerPort": port}));
        let (port, scheme) =
            self.probes.admin_port.map_or((self.port, self.scheme()), |port| (port, "http"));
        let probe = |path: &str, period: u32, failures: u32| {
            let request = json!({"path": path, "port": port, "scheme": scheme.to_uppercase()});
            json!({"httpGet": request, "periodSeconds": period, "timeoutSeconds": 3, "failureThreshold": failures})
        };
        json!({
            "ports": std::iter::once(main).chain(admin).collect::<Value>(),
            "readinessProbe": probe(self.probes.ready, 1, 5),
            "livenessProbe": self.probes.live.map(|path| probe(path, 10, 12)),
        })
    }
}

const PROGRAM_DIRECTORY: &str = "/custody";
const PROGRAM: &str = "/custody/custody";

/// Copies the program out of our image, which has no shell to do that with.
fn init_container(image: &str, overrides: &PodOverrides) -> Value {
    let own = json!({
        "name": "install-bridge",
        "image": image,
        "args": ["bridge", "--install", PROGRAM],
        "volumeMounts": [{"name": "program", "mountPath": PROGRAM_DIRECTORY}],
    });
    overlay(own, resources_and_security(overrides, None))
}

fn resources(overrides: &PodOverrides, memory: Option<&str>) -> Value {
    let small = json!({"requests": {"cpu": "10m", "memory": "32Mi"}});
    let chosen = json!(overrides.resources);
    let names_memory = ["requests", "limits"].iter().any(|side| !chosen[side]["memory"].is_null());
    let mut resources = if chosen.is_null() { small } else { chosen };
    if let Some(memory) = memory.filter(|_| !names_memory) {
        resources["requests"]["memory"] = memory.into();
        resources["limits"]["memory"] = memory.into();
    }
    resources
}

fn resources_and_security(overrides: &PodOverrides, memory: Option<&str>) -> Value {
    json!({
        "resources": resources(overrides, memory),
        // This lets a status quote why the container ended.
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
    })
}

fn pod_security(user: Option<i64>, overrides: &PodOverrides) -> Value {
    let defaults = json!({
        "runAsNonRoot": true,
        "runAsUser": user,
        "runAsGroup": user,
        "fsGroup": user,
        "fsGroupChangePolicy": "OnRootMismatch",
        "seccompProfile": {"type": "RuntimeDefault"},
    });
    overlay(defaults, json!(overrides.security_context))
}

/// A spec's variables, as a container has them.
pub fn variables(variables: &[Variable]) -> impl Iterator<Item = Value> {
    variables.iter().map(|variable| json!(variable))
}

/// The environment variables that give access to `bucket`.
pub fn bucket_variables(bucket: &Bucket) -> Vec<Value> {
    let plain = bucket.endpoint.as_ref().is_some_and(|endpoint| endpoint.starts_with("http://"));
    let variables = [
        ("AWS_ENDPOINT", "value", json!(bucket.endpoint)),
        ("AWS_ALLOW_HTTP", "value", json!(plain.then_some("true"))),
        ("AWS_REGION", "value", json!(bucket.region)),
        ("AWS_ACCESS_KEY_ID", "valueFrom", json!(bucket.access_key_id_from)),
        ("AWS_SECRET_ACCESS_KEY", "valueFrom", json!(bucket.secret_access_key_from)),
    ];
    let set = variables.into_iter().filter(|(_, _, value)| !value.is_null());
    set.map(|(name, field, value)| json!({"name": name, field: value})).collect()
}

/// Adds the flags for `keyring`, whose Secret is mounted at [`path::KEYS`].
pub fn key_flags(arguments: Arguments, keyring: &Keyring) -> Arguments {
    let public = |key| format!("{}/{}", path::KEYS, public_file(&key));
    arguments
        .flag("key", format!("{}/{}", path::KEYS, private_file(&keyring.active().public())))
        .flags("next-key", keyring.next().map(public))
        .flags("retired-key", keyring.retired().map(public))
}
