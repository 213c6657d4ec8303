//! The settings of facts, which are values that the gateway looks up for the rules.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

/// A lookup that the gateway makes before the rules decide. Rules see the result as
/// `context.facts.<name>`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Fact {
    /// The fact's name in the policy and on the receipt.
    pub name: String,
    /// The tool to call. It must only read, and need not be in the agent's scopes.
    pub tool: String,
    /// The arguments of the lookup. `$args.<key>` copies an argument of the agent's call, and any
    /// other text is a constant.
    #[serde(default)]
    pub args: BTreeMap<String, String>,
    /// The tools whose calls need this fact, by name or by a pattern such as `write_*`.
    pub for_tools: Vec<String>,
    /// Skip the lookup, instead of denying the call, when an argument to copy is absent.
    #[serde(default)]
    pub optional: bool,
}

impl Fact {
    /// Whether calls of `tool` need this fact.
    pub fn is_for(&self, tool: &str) -> bool {
        crate::matches_any(&self.for_tools, tool)
    }
}

/// The argument that a template such as `$args.customer_id` copies, or `None` for a constant.
pub fn copied_argument(template: &str) -> Option<&str> {
    template.strip_prefix("$args.")
}
