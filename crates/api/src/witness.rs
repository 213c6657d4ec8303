//! The Witness resource, which runs a second party that countersigns a log's checkpoints.

use custody_settings::schema::{http_url, one_of, rule};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Interval, KeyStatus, NAME_RULE, Network, Observed, PodOverrides, ResourceRef, SecretValue,
    Volume,
};

/// What the witness watches, and how it is run.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "custody.dev",
    version = "v1alpha1",
    kind = "Witness",
    plural = "witnesses",
    category = "custody",
    namespaced,
    status = "WitnessStatus",
    doc = "Countersigns the checkpoints of logs, and raises an alarm if one rewrites its history.",
    validation = NAME_RULE,
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Covered", type_ = "string", json_path = ".status.coverage"),
    printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].message"),
    printcolumn(name = "URL", type_ = "string", json_path = ".status.url", priority = "1"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WitnessSpec {
    /// The logs to watch.
    #[schemars(length(min = 1, max = 32))]
    pub logs: Vec<WitnessedLog>,
    /// The verifier keys, as `origin+id+key`, of other logs that may push checkpoints with C2SP
    /// `add-checkpoint`. The logs in `logs` may always do so.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub c2sp_logs: Vec<String>,
    /// How often to look for new checkpoints. Defaults to `10s`.
    pub every: Option<Interval>,
    /// The Ed25519 private key, as PEM, that countersigns. A key is generated if this is unset.
    pub key_from: Option<SecretValue>,
    /// The volume on which the witness records what it has signed.
    pub volume: Option<Volume>,
    /// How the witness is reached.
    pub network: Option<Network>,
    /// Customizes the witness's pod.
    pub pod: Option<PodOverrides>,
}

/// A CustodyLog, or a log that is run elsewhere.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(transform = one_of(&["ref", "url"]))]
#[schemars(transform = rule("has(self.url) == has(self.keys)", "url and keys go together"))]
pub struct WitnessedLog {
    /// The log's name in the witness's URLs, which have the form `/<name>/<tenant>/latest.json`.
    /// Defaults to the CustodyLog's name, or to the host in `url`. After a change of name, the
    /// witness treats the log as new.
    #[schemars(length(max = 200), pattern(r"^[A-Za-z0-9][A-Za-z0-9_.-]*$"))]
    pub name: Option<String>,
    /// A CustodyLog in this cluster.
    #[serde(rename = "ref")]
    pub reference: Option<ResourceRef>,
    /// The URL of a log that runs elsewhere.
    #[schemars(transform = http_url)]
    pub url: Option<String>,
    /// The public keys of the log at `url`, as PEM.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1))]
    pub keys: Vec<String>,
    /// The URL at which the log's checkpoints are published. Defaults to the log itself.
    #[schemars(transform = http_url)]
    pub checkpoints_url: Option<String>,
    /// How long leaves may go without a checkpoint before the witness raises the alarm. After half
    /// of that time, the witness is `Lagging`. Defaults to `15m`, or to four checkpoint intervals
    /// of a CustodyLog.
    pub max_lag: Option<Interval>,
    /// The tenants to watch. Defaults to all that the log lists, including those that are added later.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tenants: Vec<String>,
}

/// What the witness has seen. The conditions `Alarm` and `Lagging` report problems.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WitnessStatus {
    /// The generation and its conditions.
    #[serde(flatten)]
    pub observed: Observed,
    /// The witness's URL inside the cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// How many of the watched trees have a current countersignature, such as `3/3`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub coverage: Option<String>,
    /// The witness's key in the C2SP format, which a CustodyLog's `checkpoints.pushTo` takes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verifier_key: Option<String>,
    /// The ids of the log keys that the witness has pinned.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pinned_keys: Vec<String>,
    /// The public keys that countersign.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keys: Vec<KeyStatus>,
}
