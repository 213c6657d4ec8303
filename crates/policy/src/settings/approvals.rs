use std::time::Duration;

use custody_evidence::{PublicKey, Secret};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Which calls need a human's signature, and whose.
#[derive(Clone, Debug, PartialEq)]
pub struct Approvals {
    /// The approvers' keys.
    pub trusted_keys: Vec<PublicKey>,
    /// The longest window that an approval may have.
    pub max_lifetime: Duration,
    /// How long a call waits for its approval before it answers that it is pending.
    pub wait: Duration,
    /// A Slack-compatible webhook that is told of each request. Its URL is a credential.
    pub webhook: Option<Secret>,
    /// The rules.
    pub tools: Vec<ApprovalRule>,
}

/// The approval that calls of one tool need.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ApprovalRule {
    /// The tool, or `"*"` for every tool without a rule of its own.
    pub tool: String,
    /// How many approvers must sign: 1, the default, or 2.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_approvers: Option<u8>,
    /// A Cedar condition such as `context.args.amount > 50000`. Without one, every call needs approval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
    /// The arguments that hold the action's fields, where they have other names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fields: Option<ActionFields>,
}

/// The arguments that hold an action's amount, currency and beneficiary.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ActionFields {
    /// The argument with the amount in minor units. Defaults to `amount`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub amount: Option<String>,
    /// The argument with the currency. Defaults to `currency`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub currency: Option<String>,
    /// The argument that names who benefits. Defaults to `beneficiary`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub beneficiary: Option<String>,
}
