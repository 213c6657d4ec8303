//! Reads and runs a policy's test cases. Each is a call with its expected decision, perhaps after
//! some earlier calls.

mod run;
#[cfg(test)]
mod tests;

use std::fmt;

use custody_evidence::{Json, Time, object};
use custody_settings::Interval;
use custody_settings::yaml::{self, YamlError};
use serde::Deserialize;

pub use self::run::Runner;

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
    /// The tool's MCP annotations, and the name of its upstream.
    #[serde(default)]
    annotations: Json,
    #[serde(default)]
    upstream: String,
    #[serde(default = "default_time")]
    time: Time,
    #[serde(default)]
    earlier: Vec<EarlierCall>,
    expect: Expect,
    /// Whether the call must need an approval, or must not.
    approval: Option<bool>,
    /// The `@id` or id of a rule that must be among those that decide.
    rule: Option<String>,
}

/// A call that the same caller has made before. It goes through the rules too.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct EarlierCall {
    tool: String,
    #[serde(default = "empty")]
    args: Json,
    #[serde(default = "empty")]
    facts: Json,
    #[serde(default)]
    annotations: Json,
    #[serde(default)]
    upstream: String,
    /// What the tool answers, as its structured content.
    #[serde(default)]
    result: Json,
    #[serde(default)]
    fails: bool,
    /// How long before the case's own call it is made.
    ago: Option<Interval>,
    repeat: Option<u16>,
    #[serde(default)]
    expect: Expect,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Expect {
    #[default]
    Allow,
    Deny,
}

/// Noon in UTC on Monday 6 January 2025. A fixed time makes a case pass or fail at any hour alike.
fn default_time() -> Time {
    Time::from_millis(1_736_164_800_000)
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
