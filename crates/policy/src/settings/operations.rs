use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Calls that move money: each is sent at most once, against a daily budget.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Operations {
    /// The budgets that the tools draw on.
    pub budgets: Vec<Budget>,
    /// The tools. They are always pre-committed.
    pub tools: Vec<FinancialTool>,
}

/// An amount that all agents together may spend in one UTC day.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    /// The budget's name, of at most 128 characters.
    pub id: String,
    /// Its currency, as three capitals.
    pub currency: String,
    /// The amount, in minor units.
    pub limit: i64,
}

/// A tool that moves money.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct FinancialTool {
    /// The tool's name.
    pub tool: String,
    /// The id of the budget that it draws on.
    pub budget: String,
    /// The argument with the amount in minor units. Defaults to `amount`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub amount_field: Option<String>,
    /// The argument with the currency. Defaults to `currency`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub currency_field: Option<String>,
    /// The header that carries the idempotency key to a REST upstream. Defaults to `Idempotency-Key`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idempotency_header: Option<String>,
    /// `$args.<key>`: derive the operation's id from this argument, for agents that cannot send one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id_from: Option<String>,
    /// How to ask the provider what became of an operation.
    pub reconcile: Reconcile,
}

/// The read that tells what became of an operation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Reconcile {
    /// The tool to call. It must only read.
    pub tool: String,
    /// Its arguments. `$operation.idempotencyKey` stands for the operation's key.
    #[serde(default)]
    pub args: BTreeMap<String, String>,
    /// The dotted path of the provider's status in the answer.
    pub status_path: String,
    /// The dotted path of the idempotency key in the answer. Defaults to `idempotencyKey`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity_path: Option<String>,
    /// The statuses that mean that the money moved.
    pub confirmed: Vec<String>,
    /// The final statuses that mean that it did not.
    pub failed: Vec<String>,
    /// The statuses that mean that the provider is still at work.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pending: Vec<String>,
}
