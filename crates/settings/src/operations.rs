//! The settings of financial operations, which are calls that move money.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use custody_evidence::operation::{KEY_TEMPLATE, List};
use custody_evidence::pattern;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::check::repeated;
use crate::schema::file_only;
use crate::{FieldError, Method, Settings, Transport, copied_argument, template};

/// The calls that move money. Each is sent at most once, and draws on a daily budget.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Operations {
    /// The budgets that the tools draw on.
    pub budgets: Vec<Budget>,
    /// The tools that move money. Their calls are always logged before they run.
    pub tools: Vec<FinancialTool>,
    /// How many seconds the gateway waits before it asks the provider about an operation whose
    /// outcome is unknown. Defaults to 60. With 0, only `custody reconcile` asks.
    pub reconcile_after_seconds: Option<u32>,
    /// How many seconds an operation's outcome may stay unknown before it is reported as stuck.
    /// Defaults to 3600.
    pub stuck_after_seconds: Option<u32>,
    /// A file that records which store holds the operations, so that gateways which name the same
    /// file cannot use different stores.
    #[schemars(transform = file_only)]
    pub database: Option<PathBuf>,
}

/// An amount that all agents together may spend in one UTC day.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    /// The budget's name, of at most 128 characters.
    pub id: String,
    /// The budget's currency, as three letters such as `USD`. Upper and lower case are the same.
    pub currency: String,
    /// The daily amount, in minor units such as cents.
    pub limit: i64,
}

/// A tool that moves money.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct FinancialTool {
    /// The tool's name, or a pattern such as `pay_*`. A rule with the name wins over one with a pattern.
    pub tool: String,
    /// The id of the budget that the tool draws on.
    pub budget: String,
    /// The argument with the amount in minor units. Defaults to `amount`.
    pub amount_field: Option<String>,
    /// The argument with the currency, or a value of a fact such as `$facts.charge.currency`.
    /// Defaults to `currency`.
    pub currency_field: Option<String>,
    /// The header that carries the idempotency key to a REST upstream. Defaults to `Idempotency-Key`.
    pub idempotency_header: Option<String>,
    /// The argument from which the operation's id is derived, written as `$args.<key>`. Use it for
    /// agents that cannot send an id.
    pub id_from: Option<String>,
    /// How to ask the provider for the outcome of an operation.
    pub reconcile: Reconcile,
}

/// A lookup that returns the outcome of an operation.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Reconcile {
    /// The tool to call. It must only read.
    pub tool: String,
    /// The arguments of the lookup. `$operation.idempotencyKey` stands for the operation's key,
    /// `$args.<key>` for an argument of its call, and `$result.<path>` for a value in that call's answer.
    #[serde(default)]
    pub args: BTreeMap<String, String>,
    /// Set this if the tool answers with a list of records. The gateway then searches the list for
    /// the record that has the operation's key.
    pub list: Option<List>,
    /// The dotted path of the provider's status in the record.
    pub status_path: String,
    /// The dotted path of the idempotency key in the record. Defaults to `idempotencyKey`.
    pub identity_path: Option<String>,
    /// The statuses that mean that the money moved.
    pub confirmed: Vec<String>,
    /// The final statuses that mean that the money did not move.
    pub failed: Vec<String>,
    /// The statuses that mean that the provider has not finished yet.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pending: Vec<String>,
}

/// A field, and what is wrong with it.
type Violation = (&'static str, &'static str);

fn first_violation<const N: usize>(
    checks: [(bool, Violation); N],
    at: &str,
) -> Result<(), FieldError> {
    match checks.into_iter().find(|(holds, _)| !holds) {
        Some((_, (field, problem))) => Err(FieldError::new(format!("{at}.{field}"), problem)),
        None => Ok(()),
    }
}

impl Operations {
    /// The rule for `tool`, and its budget.
    pub fn rule(&self, tool: &str) -> Option<(&FinancialTool, &Budget)> {
        let rules = pattern::select(self.tools.iter().map(|rule| (rule.tool.as_str(), rule)), tool);
        let rule = rules.into_iter().min_by_key(|rule| pattern::has_wildcard(&rule.tool))?;
        Some((rule, self.budget(rule)?))
    }

    fn budget(&self, rule: &FinancialTool) -> Option<&Budget> {
        self.budgets.iter().find(|budget| budget.id == rule.budget)
    }

    /// Whether a tool could match both this pattern and another. A call must draw on exactly one
    /// budget.
    fn is_ambiguous(&self, rule: &FinancialTool) -> bool {
        let is_pattern = |name: &str| name != pattern::ALL && pattern::has_wildcard(name);
        let mut others = self.tools.iter().filter(|other| other.tool != rule.tool);
        is_pattern(&rule.tool)
            && others.any(|it| is_pattern(&it.tool) && pattern::overlap(&it.tool, &rule.tool))
    }

    /// How long after its start an open operation is reconciled automatically, if it ever is.
    pub fn reconcile_after(&self) -> Option<Duration> {
        let seconds = self.reconcile_after_seconds.unwrap_or(60);
        (seconds > 0).then(|| Duration::from_secs(seconds.into()))
    }

    /// How long after its start an open operation counts as stuck.
    pub fn stuck_after(&self) -> Duration {
        Duration::from_secs(self.stuck_after_seconds.unwrap_or(3600).into())
    }

    pub(crate) fn check(&self, settings: &Settings) -> Result<(), FieldError> {
        let ids = self.budgets.iter().map(|budget| budget.id.as_str());
        let tools = self.tools.iter().map(|rule| rule.tool.as_str());
        let checks = [
            (!self.tools.is_empty(), ("tools", "name at least one tool, or remove operations")),
            (repeated(ids).is_none(), ("budgets", "two have the same id; rename one")),
            (repeated(tools).is_none(), ("tools", "a tool is listed twice; remove one")),
        ];
        first_violation(checks, "operations")?;
        for (position, budget) in self.budgets.iter().enumerate() {
            budget.check(&format!("operations.budgets[{position}]"))?;
        }
        for (position, rule) in self.tools.iter().enumerate() {
            let at = format!("operations.tools[{position}]");
            rule.check(self, settings, &at)?;
            rule.reconcile.check(&rule.tool, settings, &format!("{at}.reconcile"))?;
        }
        Ok(())
    }
}

impl Budget {
    fn check(&self, at: &str) -> Result<(), FieldError> {
        let is_code =
            self.currency.len() == 3 && self.currency.bytes().all(|c| c.is_ascii_alphabetic());
        let checks = [
            ((1..=128).contains(&self.id.chars().count()), ("id", "must have 1 to 128 characters")),
            (is_code, ("currency", "must be three letters, such as USD")),
            (self.limit >= 0, ("limit", "must be 0 or more, in minor units")),
        ];
        first_violation(checks, at)
    }
}

impl FinancialTool {
    /// The reference to the fact with the currency, unless an argument has the currency.
    pub fn currency_fact(&self) -> Option<&str> {
        self.currency_field.as_deref().filter(|field| field.starts_with('$'))
    }

    fn check(&self, all: &Operations, settings: &Settings, at: &str) -> Result<(), FieldError> {
        let is_token = |name: &String| {
            !name.is_empty()
                && name.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_".contains(&c))
        };
        let names_argument =
            |text: &String| copied_argument(text).is_some_and(|key| !key.is_empty());
        let is_a2a = settings.upstreams.iter().any(|upstream| {
            matches!(&upstream.transport, Transport::A2a(a2a) if self.tool == format!("{}.send", a2a.prefix))
        });
        let is_looked_up = |reference: &str| {
            let path = reference.strip_prefix("$facts.").and_then(|it| it.split('.').next());
            let mut facts = settings.facts.iter().filter(|fact| Some(&*fact.name) == path);
            facts.any(|fact| fact.for_tools.iter().any(|it| pattern::overlap(it, &self.tool)))
        };
        let checks = [
            (
                self.currency_fact().is_none_or(is_looked_up),
                (
                    "currencyField",
                    "must be an argument, or $facts.<name>.<path> for a fact of this tool",
                ),
            ),
            (
                !all.is_ambiguous(self),
                ("tool", "a tool could match this pattern and another; narrow one"),
            ),
            (!is_a2a, ("tool", "an A2A agent cannot be given an idempotency key")),
            (all.budget(self).is_some(), ("budget", "must be the id of one of the budgets")),
            (self.id_from.as_ref().is_none_or(names_argument), ("idFrom", "must be $args.<key>")),
            (
                self.idempotency_header.as_ref().is_none_or(is_token),
                ("idempotencyHeader", "must be a header's name, such as Idempotency-Key"),
            ),
        ];
        first_violation(checks, at)
    }
}

impl Reconcile {
    fn check(&self, paying_tool: &str, settings: &Settings, at: &str) -> Result<(), FieldError> {
        let writes = settings.upstreams.iter().any(|upstream| match &upstream.transport {
            Transport::Rest(rest) => {
                rest.tools.iter().any(|it| it.name == self.tool && it.method != Method::Get)
            }
            _ => false,
        });
        let reads = !writes && settings.listed_as_write(&self.tool).is_none();
        let is_known =
            |text: &String| template::is_allowed(text, &[KEY_TEMPLATE, "$args.", "$result."]);
        let is_kept = |text: &String| match copied_argument(text) {
            Some(name) => settings.capture.keeps_argument(paying_tool, name),
            None => !text.starts_with("$result.") || settings.capture.keeps_result(paying_tool),
        };
        let mut next_page = self.list.iter().flat_map(|list| list.next_page.values());
        let statuses = self.confirmed.iter().chain(&self.failed).chain(&self.pending);
        let checks = [
            (
                reads,
                ("tool", "must only read: a GET that is not in precommit, approvals or operations"),
            ),
            (
                self.args.values().all(is_known),
                (
                    "args",
                    "the templates are $operation.idempotencyKey, $args.<key> and $result.<path>",
                ),
            ),
            (
                self.args.values().all(is_kept),
                (
                    "args",
                    "capture keeps only a digest of a value that this needs; keep it encrypted or clear",
                ),
            ),
            (
                next_page.all(|text| template::is_allowed(text, &["$last.", "$page."])),
                ("list.nextPage", "the templates are $last.<path> and $page.<path>"),
            ),
            (!self.status_path.is_empty(), ("statusPath", "must be a dotted path, such as status")),
            (
                !self.confirmed.is_empty(),
                ("confirmed", "name at least one of the provider's statuses"),
            ),
            (!self.failed.is_empty(), ("failed", "name at least one of the provider's statuses")),
            (
                repeated(statuses.map(String::as_str)).is_none(),
                ("confirmed", "a status may be in only one of confirmed, failed and pending"),
            ),
        ];
        first_violation(checks, at)
    }
}
