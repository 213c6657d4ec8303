use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{KeyStatus, Observed};

/// What the gateways enforce, and what they have noticed. It is `Ready` when every replica enforces this generation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CustodyPolicyStatus {
    /// Set this to stop every call through the gateway, and clear it to go on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspended: Option<bool>,
    /// Why it was suspended. It goes into the signed statement in the log.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub reason: Option<String>,
    /// The generation and its conditions.
    #[serde(flatten)]
    pub observed: Observed,
    /// The gateway's MCP address inside the cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The audience of the token that a ServiceAccount calls with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub audience: Option<String>,
    /// The digest of the Cedar text in force, as receipts show it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy_digest: Option<String>,
    /// Names what was last published to the gateways.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// How many replicas enforce that revision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enforcing_replicas: Option<i32>,
    /// The namespaces whose grants the gateways serve.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub grant_namespaces: Vec<String>,
    /// The log that the gateways append to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<LogStatus>,
    /// The public keys that sign its receipts and its grants.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keys: Vec<KeyStatus>,
    /// How many tools the upstreams offer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<u32>,
    /// The state of each upstream.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub upstreams: Vec<UpstreamStatus>,
    /// The pinned tools that are withheld.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed_tools: Vec<ChangedTool>,
}

/// The log that a policy's gateways append to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LogStatus {
    /// Its address, with the tenant's path.
    pub url: String,
    /// The id that its heads name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_id: Option<String>,
    /// The ids of the keys that every replica has pinned.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pinned_keys: Vec<String>,
}

/// The state of an upstream.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct UpstreamStatus {
    /// Its name.
    pub name: String,
    /// How many tools it offers.
    pub tools: u32,
    /// Why it does not answer, if it does not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

/// A pinned tool whose definition is not the reviewed one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ChangedTool {
    /// The tool.
    pub name: String,
    /// The digest in `spec.pins`.
    pub pinned: String,
    /// The digest of what the upstream offers now. Pin it to accept the change.
    pub found: String,
    /// What changed, or the new definition if the gateway never saw the pinned one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub difference: Option<String>,
}
