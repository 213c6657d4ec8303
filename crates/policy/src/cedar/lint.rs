//! Rules that parse, yet cannot do what their author meant.

use std::fmt;

use custody_evidence::Json;
use custody_settings::Fact;

use super::reads::{Read, Usage};
use super::{Policy, Rule};

/// Something in a policy that is probably a mistake.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    /// The rule's id, with its `@id` if it has one; none when the whole policy is meant.
    pub rule: Option<String>,
    /// What is wrong.
    pub problem: String,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.rule {
            Some(rule) => write!(f, "{rule} {}", self.problem),
            None => f.write_str(&self.problem),
        }
    }
}

impl Policy {
    /// What is wrong with the policy whatever the tools are.
    pub fn warnings(&self) -> Vec<Warning> {
        let warning =
            Warning { rule: None, problem: "no permit rule: every call is denied".into() };
        if self.rules.iter().any(Rule::permits) { Vec::new() } else { vec![warning] }
    }

    /// What is wrong with the policy given the tools on offer, each a name and an input schema.
    pub fn warnings_for(&self, tools: &[(&str, &Json)], facts: &[Fact]) -> Vec<Warning> {
        let of_rule = |rule: &Rule| {
            let label = rule
                .name()
                .map_or_else(|| rule.id().to_owned(), |name| format!("{} ({name})", rule.id()));
            problems(rule, tools, facts)
                .into_iter()
                .map(move |problem| Warning { rule: Some(label.clone()), problem })
        };
        self.warnings().into_iter().chain(self.rules.iter().flat_map(of_rule)).collect()
    }
}

fn problems(rule: &Rule, tools: &[(&str, &Json)], facts: &[Fact]) -> Vec<String> {
    let unknown =
        rule.tools.iter().flatten().filter(|name| tools.iter().all(|(tool, _)| tool != name));
    let mut problems: Vec<_> =
        unknown.map(|name| format!("names the tool {name:?}, which no upstream offers")).collect();
    if rule.tools.as_ref().is_some_and(Vec::is_empty) {
        problems.push(
            r#"can never match: a tool is written Action::"<name>", without a namespace"#.into(),
        );
    }
    for read in &rule.reads {
        // A rule for many tools may well be about an argument that only some of them have.
        let covered = tools.iter().filter(|(tool, _)| rule.covers(tool));
        let faults: Option<Vec<_>> =
            covered.map(|(tool, schema)| fault(read, tool, schema, facts)).collect();
        let problem = faults
            .and_then(|faults| faults.into_iter().next())
            .map(|fault| format!("reads {read}, but {fault}"));
        problems.extend(problem.filter(|problem| !problems.contains(problem)));
    }
    problems
}

fn fault(read: &Read, tool: &str, schema: &Json, facts: &[Fact]) -> Option<String> {
    let path: Vec<_> = read.path.iter().map(|key| key.as_str()).collect();
    match path.as_slice() {
        ["args", keys @ ..] => {
            argument_fault(keys, read.usage, schema).map(|fault| format!("{tool} {fault}"))
        }
        ["facts", name, ..] => {
            let fetched = facts.iter().any(|fact| fact.name == *name && fact.is_for(tool));
            (!fetched).then(|| format!("no fact {name:?} is looked up for {tool}"))
        }
        [] | ["facts" | "grant" | "caller"] | ["grant", "principal" | "scopes"] => None,
        ["caller", "kind" | "id" | "groups"] => None,
        ["grant", ..] => Some("a grant has only principal and scopes".into()),
        ["caller", ..] => Some("a caller has only kind, id and groups".into()),
        _ => Some("the context has only args, facts, grant and caller".into()),
    }
}

fn argument_fault(keys: &[&str], usage: Usage, mut schema: &Json) -> Option<String> {
    for key in keys {
        // A schema that lists no properties, or invites others, says nothing against this one.
        let properties = schema["properties"].as_object()?;
        let is_open = schema
            .get("additionalProperties")
            .is_some_and(|others| others.as_bool() != Some(false));
        schema = match properties.get(key) {
            Some(property) => property,
            None => return (!is_open).then(|| format!("declares no argument {key:?}")),
        };
    }
    let (Usage::As(needed), Some(declared)) = (usage, schema["type"].as_str()) else { return None };
    let fits = declared == needed || (declared, needed) == ("number", "integer");
    (!fits).then(|| format!("declares it as {declared} where the rule needs {needed}"))
}
