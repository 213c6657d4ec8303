//! The status of a CustodyPolicy.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{KeyStatus, Observed};

/// What the gateways enforce and report. The policy is `Ready` when every replica enforces this
/// generation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CustodyPolicyStatus {
    /// Set this to true to suspend every call through the gateway, and clear it to resume.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspended: Option<bool>,
    /// Why the policy was suspended. The reason is included in the signed statement in the log.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub reason: Option<String>,
    /// The generation and its conditions.
    #[serde(flatten)]
    pub observed: Observed,
    /// The URL of the gateway's MCP endpoint inside the cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The audience of the token that a ServiceAccount calls with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub audience: Option<String>,
    /// The digest of the Cedar text in force, as receipts show it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy_digest: Option<String>,
    /// A hash that identifies the configuration that was last published to the gateways.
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
    /// The public keys that sign the policy's receipts and grants.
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
    /// The log's URL, including the tenant's path.
    pub url: String,
    /// The log id that the tree heads contain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_id: Option<String>,
    /// The ids of the keys that every replica has pinned.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pinned_keys: Vec<String>,
}

/// The state of an upstream.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct UpstreamStatus {
    /// The upstream's name.
    pub name: String,
    /// How many tools the upstream offers.
    pub tools: u32,
    /// Why the upstream is down, if it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    /// The OpenAPI operations that the upstream skips or cannot serve as it is set up, with the remedy.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// A pinned tool whose definition is not the reviewed one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ChangedTool {
    /// The tool's name.
    pub name: String,
    /// The digest in `spec.pins`.
    pub pinned: String,
    /// The digest of what the upstream offers now. Pin it to accept the change.
    pub found: String,
    /// What changed, or the new definition if the gateway never saw the pinned one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub difference: Option<String>,
}
