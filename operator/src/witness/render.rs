//! Renders a Witness's StatefulSet and its configuration file.

use custody_api::names::{self, component, path, port};
use custody_api::{Interval, KeyRole, WitnessSpec, WitnessedLog};
use custody_evidence::{Digest, PublicKey};
use serde::Serialize;
use serde_json::json;

use crate::keyring::Keyring;
use crate::object_key::Kind;
use crate::render::{Arguments, Mount, Owner, Probes, Rendered, Replicas, Workload, key_flags};
use crate::service_client::Endpoint;

const MAX_LAG_SECONDS: u64 = 900;
const CONFIG_DIRECTORY: &str = "/etc/custody/config";
const CONFIG_FILE: &str = "witness.json";

/// One log in the witness's configuration file.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LogConfig {
    pub name: String,
    url: String,
    pub keys: Vec<PublicKey>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ca: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    checkpoints_url: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tenants: Vec<String>,
    pub max_lag_seconds: u64,
}

impl LogConfig {
    pub fn new(
        spec: &WitnessedLog,
        default_name: &str,
        server: Endpoint,
        keys: Vec<PublicKey>,
        checkpoint_every: Option<&Interval>,
    ) -> Self {
        let default_lag =
            checkpoint_every.map_or(0, |every| 4 * every.whole_seconds()).max(MAX_LAG_SECONDS);
        Self {
            max_lag_seconds: spec.max_lag.as_ref().map_or(default_lag, Interval::whole_seconds),
            name: spec.name.as_deref().unwrap_or(default_name).to_owned(),
            url: server.url,
            keys,
            ca: server.ca,
            checkpoints_url: spec.checkpoints_url.clone(),
            tenants: spec.tenants.clone(),
        }
    }
}

pub fn render(
    owner: &Owner,
    spec: &WitnessSpec,
    logs: &[LogConfig],
    keyring: &Keyring,
    fingerprint: &str,
) -> Rendered {
    let name = names::witness(&owner.key.name);
    let config = json!({"logs": logs, "c2spLogs": spec.c2sp_logs}).to_string();
    // The file's name changes with its text, so a new pod can never start with the old one.
    let file = format!("{}-{CONFIG_FILE}", Digest::of(&config).short());
    let arguments = Arguments::server("witness", port::WITNESS)
        .flag("name", super::c2sp_name(&owner.key))
        .flag("config", format!("{CONFIG_DIRECTORY}/{file}"))
        .flag("out", format!("{}/witness", path::DATA))
        .flag("every", super::poll_interval(spec).as_secs());
    let workload = Workload {
        name: name.clone(),
        component: component::WITNESS,
        replicas: Replicas::OnVolume(None),
        arguments: key_flags(arguments, keyring),
        port: port::WITNESS,
        probes: Probes { ready: "/health", live: Some("/live"), admin_port: None },
        mounts: vec![
            Mount::secret("keys", path::KEYS, &names::key(&owner.key.name, KeyRole::Witness)),
            Mount {
                name: "config",
                path: CONFIG_DIRECTORY,
                source: json!({"configMap": {"name": name}}),
            },
        ],
        fingerprint: fingerprint.to_owned(),
        network: spec.network.as_ref(),
        overrides: spec.pod.as_ref(),
        ..Workload::default()
    };
    let mut rendered = Rendered::default();
    let body = json!({"data": {file: config}});
    rendered.manifests.push(owner.owned(Kind::ConfigMap, &name, component::WITNESS, body));
    rendered.add(owner, &workload);
    rendered
}
