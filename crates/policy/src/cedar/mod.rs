//! Compiles a Cedar policy, and evaluates it for a call.

mod context;
mod lint;
mod needs;
mod parse;
mod query;
mod reads;
mod size;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::{LazyLock, OnceLock};

use cedar_policy::{
    ActionConstraint, AuthorizationError, Authorizer, Effect, Entities, EntityTypeName, EntityUid,
    EvaluationError, PolicyId, PolicySet,
};
use custody_evidence::{Digest, Json, Object, Refusal};
use custody_settings::Settings;

pub use lint::Warning;
pub(crate) use lint::{declared_type, undeclared_argument};
pub use parse::CedarError;
pub use query::Query;
use reads::{Mentions, Read, Selection};

use crate::parsed::Kind;

/// A compiled policy.
#[derive(Debug)]
pub struct Policy {
    text: String,
    digest: Digest,
    rules: Vec<Rule>,
    /// The applicable rules for each tool that a rule names, so that a call evaluates no others.
    /// Each set is built on first use, because every set repeats the rules that apply to any tool.
    by_tool: HashMap<String, OnceLock<ToolRules>>,
    other_tools: ToolRules,
    reads_circumstances: bool,
    reads_called: bool,
}

/// One `permit` or `forbid`.
#[derive(Debug)]
pub struct Rule {
    cedar: cedar_policy::Policy,
    /// The `@id` annotation. It is cached because Cedar runs its parser to look one up.
    name: Option<String>,
    /// The tools that the rule's scope names, or `None` if it applies to any tool.
    tools: Option<Vec<String>>,
    /// The `@reason` annotation.
    reason: Option<String>,
    mentions: Mentions,
}

#[derive(Debug)]
struct ToolRules {
    rules: PolicySet,
    selection: Selection,
    of_circumstances: Vec<Read>,
}

/// A policy's decision on a call.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Decision {
    /// Whether a rule permits, none forbids and none failed.
    pub allowed: bool,
    /// The ids of the deciding rules, in file order.
    pub reasons: Vec<String>,
    /// Each rule that could not be evaluated, as `<id>: <message>`.
    pub errors: Vec<String>,
}

impl Policy {
    /// Compiles a Cedar file. An empty one denies every call.
    pub fn compile(text: &str) -> Result<Self, CedarError> {
        let rules: Vec<_> = parse::rules(text)?.into_iter().map(Rule::new).collect();
        let tools = rules.iter().flat_map(|rule| rule.tools.iter().flatten());
        let by_tool = tools.map(|tool| (tool.clone(), OnceLock::new())).collect();
        let other_tools = ToolRules::of(rules.iter().filter(|rule| rule.tools.is_none()));
        let any_read = |is_it: fn(&Read) -> bool| rules.iter().flat_map(Rule::reads).any(is_it);
        Ok(Self {
            text: text.to_owned(),
            digest: Digest::of(text),
            reads_circumstances: any_read(Read::is_of_circumstances),
            reads_called: any_read(needs::is_of_called),
            rules,
            by_tool,
            other_tools,
        })
    }

    /// The text that was compiled.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The hash of the text: a receipt's `policyDigest`.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// The rules, in file order.
    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// The rule that a decision calls `id`.
    pub fn rule(&self, id: &str) -> Option<&Rule> {
        self.rules.get(position(id)?)
    }

    /// Decides on a call. An agent may give its sub-agent any name, so a `forbid` that would stop
    /// the agent stops the sub-agent too.
    pub fn decide(&self, query: &Query<'_>) -> Decision {
        let decision = self.decide_for_agent(query);
        let of_delegators = query.for_delegators().map(|query| self.decide_for_agent(&query));
        let forbidden = of_delegators.take_while(|_| decision.allowed).find(|it| self.forbids(it));
        forbidden.unwrap_or(decision)
    }

    /// Whether a `forbid` is among the rules that made `decision`.
    pub fn forbids(&self, decision: &Decision) -> bool {
        decision.reasons.iter().filter_map(|id| self.rule(id)).any(|rule| !rule.permits())
    }

    /// Whether a `forbid` names `alias` and not `tool`, so that it misses the calls of that tool.
    pub fn forbids_only_as(&self, alias: &str, tool: &str) -> bool {
        let misses = |rule: &Rule| !rule.permits() && rule.covers(alias) && !rule.covers(tool);
        self.by_tool.contains_key(alias) && self.rules.iter().any(misses)
    }

    /// Whether some call of the tool of `query` might be allowed for its caller, whatever the
    /// arguments, the facts, the time and the history.
    pub fn may_allow(&self, query: &Query<'_>) -> bool {
        let (request, rules) =
            (query.request(context::of_any_call(query)), self.rules_for(query.tool));
        let response = ENGINE.0.is_authorized_partial(&request, &rules.rules, &ENGINE.1);
        response.decision() != Some(cedar_policy::Decision::Deny)
    }

    /// What the agent is told of a denial. It adds the `@reason` of each rule that forbids the call,
    /// or else that of each `permit` that the call has missed.
    pub fn reason_for(&self, decision: &Decision, query: &Query<'_>) -> String {
        let is_forbidden = self.forbids(decision);
        let has_failed =
            |rule: &Rule| decision.errors.iter().any(|it| it.split(':').next() == Some(rule.id()));
        let is_cause = |rule: &&Rule| match (
            decision.reasons.iter().any(|id| id == rule.id()),
            rule.permits(),
        ) {
            (is_deciding, false) => is_deciding || has_failed(rule),
            (_, true) if decision.errors.is_empty() => {
                !is_forbidden && rule.covers(query.tool) && rule.may_apply_to(query.agent)
            }
            (_, true) => has_failed(rule),
        };
        let causes = self.rules.iter().filter(|rule| rule.reason.is_some()).filter(is_cause);
        let reasons = causes.filter_map(|rule| rule.reason.clone());
        [decision.reason()].into_iter().chain(reasons).collect::<Vec<_>>().join("; ")
    }

    fn rules_for(&self, tool: &str) -> &ToolRules {
        self.by_tool.get(tool).map_or(&self.other_tools, |tool_rules| {
            tool_rules
                .get_or_init(|| ToolRules::of(self.rules.iter().filter(|rule| rule.covers(tool))))
        })
    }

    fn decide_for_agent(&self, query: &Query<'_>) -> Decision {
        let tool_rules = self.rules_for(query.tool);
        let request = query.request(context::build(query, &tool_rules.selection));
        let response = ENGINE.0.is_authorized(&request, &tool_rules.rules, &ENGINE.1);
        let mut reasons: Vec<_> =
            response.diagnostics().reason().map(|id| id_text(id).to_owned()).collect();
        reasons.sort_by_key(|id| position(id));
        let mut errors: Vec<_> =
            response.diagnostics().errors().map(|error| self.describe(error, query)).collect();
        errors.sort();
        // Cedar skips a rule that fails, so a broken `forbid` would let the call through.
        let allowed = response.decision() == cedar_policy::Decision::Allow && errors.is_empty();
        Decision { allowed, reasons, errors }
    }

    fn describe(&self, error: &AuthorizationError, query: &Query<'_>) -> String {
        let AuthorizationError::PolicyEvaluationError(error) = error;
        let id = id_text(error.policy_id());
        let why = match error.inner() {
            EvaluationError::NonValue(_) => self.describe_unusable_value(id, query),
            other => other.to_string(),
        };
        let position = position(id).expect("every rule is named after its position");
        Refusal::RuleFailed { position, why }.to_string()
    }

    /// Says which of the values that the rule `id` reads could not be given to Cedar.
    fn describe_unusable_value(&self, id: &str, query: &Query<'_>) -> String {
        let mut parsed = self.rule(id).into_iter().flat_map(Rule::reads).filter_map(Read::parsed);
        let problem = |(kind, argument): (Kind, &str)| {
            let problem = kind.parse(query.args.get(argument)?).err()?;
            Some(format!("the argument {argument:?} {problem}"))
        };
        if let Some(problem) = parsed.find_map(problem) {
            return problem;
        }
        let values = self.rule(id).map(|rule| rule.values_read(query)).unwrap_or_default();
        let paths_where = |is_bad: fn(&Json) -> bool| {
            let bad = values.iter().filter(|(_, value)| is_bad(value));
            let paths: Vec<_> = bad.map(|(path, _)| &**path).collect();
            (!paths.is_empty()).then(|| paths.join(" or "))
        };
        if let Some(paths) = paths_where(context::is_too_large) {
            let limit = context::MAX_VALUES;
            return format!(
                "{paths} holds more than the limit of {limit} values that a rule can read"
            );
        }
        let paths = paths_where(|value| !context::fits(value)).unwrap_or("the context".to_owned());
        if paths == "context.caller.groups" {
            return format!("{paths} is unknown, because the caller's token does not list them");
        }
        if paths.starts_with("context.history.values.") {
            return format!(
                "{paths} is full, or was not asked whether it contains at most {} given values; see `custody history show` and `custody check`",
                needs::MAX_LOOKUPS
            );
        }
        format!("{paths} holds a null, a fraction or another value that Cedar cannot represent")
    }
}

impl Rule {
    fn new(cedar: cedar_policy::Policy) -> Self {
        let tool = |action: &EntityUid| {
            (action.type_name() == &*ACTION).then(|| action.id().unescaped().to_owned())
        };
        let tools = match cedar.action_constraint() {
            ActionConstraint::Any => None,
            ActionConstraint::Eq(action) => Some(tool(&action).into_iter().collect()),
            ActionConstraint::In(actions) => Some(actions.iter().filter_map(tool).collect()),
        };
        Self {
            name: cedar.annotation("id").map(str::to_owned),
            reason: cedar.annotation("reason").map(str::to_owned),
            mentions: Mentions::of(&cedar),
            tools,
            cedar,
        }
    }

    /// `policy0`, `policy1` and so on, in file order.
    pub fn id(&self) -> &str {
        id_text(self.cedar.id())
    }

    /// The name that its `@id` annotation gives it.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The rule's Cedar text.
    pub fn text(&self) -> String {
        self.cedar.to_string()
    }

    /// Whether it is a `permit`.
    pub fn permits(&self) -> bool {
        self.cedar.effect() == Effect::Permit
    }

    /// Whether it has no condition and names no tool.
    pub fn is_unconditional(&self) -> bool {
        self.tools.is_none() && !self.cedar.has_non_scope_constraint()
    }

    /// Whether the rule's scope includes `tool`.
    pub fn covers(&self, tool: &str) -> bool {
        self.tools.as_ref().is_none_or(|tools| tools.iter().any(|name| name == tool))
    }

    /// The values that its conditions name, by paths such as `context.args.amount`. Absent ones are left out.
    pub fn values_read(&self, query: &Query<'_>) -> Object {
        let named = self.reads().filter(|read| read.takes_value());
        named.filter_map(|read| Some((read.to_string(), query.value_at(&read.path)?))).collect()
    }

    fn reads(&self) -> impl Iterator<Item = &Read> + Clone {
        self.mentions.reads.iter()
    }
}

impl ToolRules {
    fn of<'a>(rules: impl Iterator<Item = &'a Rule> + Clone) -> Self {
        let reads = rules.clone().flat_map(Rule::reads);
        let of_circumstances =
            reads.clone().filter(|it| it.is_of_circumstances()).cloned().collect();
        let selection = Selection::of(reads);
        let rules = PolicySet::from_policies(rules.map(|rule| rule.cedar.clone()))
            .expect("the rules of a file have distinct ids");
        Self { rules, selection, of_circumstances }
    }
}

static ENGINE: LazyLock<(Authorizer, Entities)> =
    LazyLock::new(|| (Authorizer::new(), Entities::empty()));
static AGENT: LazyLock<EntityTypeName> = LazyLock::new(|| type_name("Agent"));
static ACTION: LazyLock<EntityTypeName> = LazyLock::new(|| type_name("Action"));
static TOOL: LazyLock<EntityTypeName> = LazyLock::new(|| type_name("Tool"));

fn type_name(name: &str) -> EntityTypeName {
    name.parse().expect("a plain word is a type name")
}

fn id_text(id: &PolicyId) -> &str {
    id.as_ref()
}

fn position(id: &str) -> Option<usize> {
    id.strip_prefix("policy")?.parse().ok()
}

impl Decision {
    /// The denial of a call that never reached the policy.
    pub fn refused(error: String) -> Self {
        Self { allowed: false, reasons: Vec::new(), errors: vec![error] }
    }

    /// `allow` or `deny`.
    pub fn verdict(&self) -> &'static str {
        if self.allowed { "allow" } else { "deny" }
    }

    /// The reason for a denial that the receipt records and the agent sees.
    pub fn reason(&self) -> String {
        if self.reasons.is_empty() && self.errors.is_empty() {
            return "no permit policy matched".to_owned();
        }
        [self.reasons.as_slice(), &self.errors].concat().join("; ")
    }
}

/// A Cedar expression over a call, such as `context.args.amount > 50000`.
#[derive(Debug)]
pub struct Condition(Policy);

impl Condition {
    /// Compiles one expression.
    pub fn compile(text: &str) -> Result<Self, CedarError> {
        parse::expression(text)?;
        Policy::compile(&format!("permit (principal, action, resource) when {{ {text}\n}};"))
            .map(Self)
    }

    /// Whether the condition holds for the agent or for one that delegated to it, or why it cannot
    /// be evaluated.
    pub fn holds(&self, query: &Query<'_>) -> Result<bool, String> {
        for query in [*query].into_iter().chain(query.for_delegators()) {
            let decision = self.0.decide_for_agent(&query);
            if let Some(error) = decision.errors.first() {
                return Err(error.trim_start_matches("policy0: ").to_owned());
            }
            if decision.allowed {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The policy whose one rule permits the calls for which it holds. That tells what it reads.
    pub fn as_policy(&self) -> &Policy {
        &self.0
    }

    /// A label, set or counter that it names and `settings` lack.
    pub(crate) fn unknown_history(&self, settings: &Settings) -> Option<String> {
        self.0.rules[0].reads().find_map(|read| lint::history_problem(read, settings))
    }
}
