use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Capture rules by tool name. `"*"` covers every tool without a rule of its own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Rules(pub BTreeMap<String, Rule>);

/// What the receipts of one tool show. Once any side is private, a side left unset is withheld whole.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// The call's arguments.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub args: Option<Side>,
    /// The tool's result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<Side>,
    /// The facts that the policy read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub facts: Option<Side>,
}

/// How one side of a call is recorded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Side {
    /// How the fields outside `clear` are recorded.
    pub mode: Mode,
    /// Top-level fields that stay readable, each whole.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clear: Vec<String>,
}

/// How a value is recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// As it was.
    Clear,
    /// As a salted hash; the salt stays in the gateway's store.
    Digest,
    /// As a salted hash, with value and salt encrypted under the capture key.
    Encrypted,
}
