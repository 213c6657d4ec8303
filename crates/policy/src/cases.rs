//! Reads and runs a policy's test cases. Each is a call with its expected decision.

use std::fmt;

use custody_evidence::{Json, object};
use custody_settings::yaml::{self, YamlError};
use serde::Deserialize;

use crate::{Decision, Policy, Query};

/// One call and its expected decision.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    /// The case's name.
    pub name: String,
    tool: String,
    #[serde(default = "default_agent")]
    agent: String,
    #[serde(default = "default_principal")]
    principal: String,
    /// The grant's scopes. By default the grant has only `tool`.
    scopes: Option<Vec<String>>,
    #[serde(default = "empty")]
    args: Json,
    #[serde(default = "empty")]
    facts: Json,
    #[serde(default = "default_caller")]
    caller: Json,
    expect: Expect,
    /// The `@id` or id of a rule that must be among those that decide.
    rule: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Expect {
    Allow,
    Deny,
}

fn default_agent() -> String {
    "agent".into()
}

fn default_principal() -> String {
    "principal".into()
}

fn empty() -> Json {
    object! {}.into()
}

fn default_caller() -> Json {
    object! { "kind": "token" }.into()
}

/// A case that got another decision than it expects.
#[derive(Debug)]
pub struct Failure {
    /// The case's name.
    pub name: String,
    /// What it expected and what it got.
    pub difference: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}", self.name, self.difference)
    }
}

/// Reads a YAML list of cases, or several with `---` between them.
pub fn parse(text: &str) -> Result<Vec<Case>, YamlError> {
    Ok(yaml::documents::<Vec<_>>(text)?.into_iter().flatten().collect())
}

impl Case {
    /// Evaluates `policy` for this case's call, and compares the decision.
    pub fn run(&self, policy: &Policy) -> Result<(), Failure> {
        let scopes = self.scopes.as_deref().unwrap_or(std::slice::from_ref(&self.tool));
        let grant = Query::grant_context(&self.principal, scopes);
        let Self { agent, tool, args, facts, caller, .. } = self;
        let decision = policy.decide(&Query { agent, tool, args, facts, grant: &grant, caller });
        match self.difference(&decision, policy) {
            Some(difference) => Err(Failure { name: self.name.clone(), difference }),
            None => Ok(()),
        }
    }

    fn difference(&self, decision: &Decision, policy: &Policy) -> Option<String> {
        if decision.allowed != (self.expect == Expect::Allow) {
            let expected = if decision.allowed { "deny" } else { "allow" };
            return Some(format!(
                "expects {expected} and gets {} ({})",
                decision.verdict(),
                decision.reason()
            ));
        }
        let wanted = self.rule.as_deref()?;
        let is_wanted = |id: &String| {
            id == wanted || policy.rule(id).is_some_and(|rule| rule.name() == Some(wanted))
        };
        (!decision.reasons.iter().any(is_wanted))
            .then(|| format!("expects rule {wanted} and gets {}", decision.reason()))
    }
}
