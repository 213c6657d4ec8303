//! Finds rules that parse but cannot do what their author meant.

use std::fmt;

use custody_evidence::Json;
use custody_settings::{Fact, nearest};

use super::reads::{Read, Usage};
use super::{Policy, Rule};

/// Something in a policy that is probably a mistake.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    /// The rule's id, with its `@id` if it has one. It is `None` for a warning about the whole policy.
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
    /// The warnings that do not depend on the tools.
    pub fn warnings(&self) -> Vec<Warning> {
        let warning =
            Warning { rule: None, problem: "no permit rule: every call is denied".into() };
        if self.rules.iter().any(Rule::permits) { Vec::new() } else { vec![warning] }
    }

    /// All warnings, given the name and the input schema of each tool that the upstreams offer.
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
    let describe = |name: &String| {
        let hint = hint(name, tools.iter().map(|(tool, _)| *tool));
        format!("names the tool {name:?}, which no upstream offers{hint}")
    };
    let mut problems: Vec<_> = unknown.map(describe).collect();
    if rule.tools.as_ref().is_some_and(Vec::is_empty) {
        problems.push(
            r#"can never match: a tool is written Action::"<name>", without a namespace"#.into(),
        );
    }
    for read in &rule.reads {
        // A rule for many tools may well be about an argument that only some of them have.
        let covered = tools.iter().filter(|(tool, _)| rule.covers(tool));
        let per_tool: Option<Vec<_>> =
            covered.map(|(tool, schema)| read_problem(read, tool, schema, facts)).collect();
        let problem = per_tool
            .and_then(|per_tool| per_tool.into_iter().next())
            .map(|read_problem| format!("reads {read}, but {read_problem}"));
        problems.extend(problem.filter(|problem| !problems.contains(problem)));
    }
    problems
}

fn read_problem(read: &Read, tool: &str, schema: &Json, facts: &[Fact]) -> Option<String> {
    let path: Vec<_> = read.path.iter().map(|key| key.as_str()).collect();
    match path.as_slice() {
        ["args", keys @ ..] => argument_problem(keys, read.usage, schema)
            .map(|read_problem| format!("{tool} {read_problem}")),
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

/// The one type that `schema` names, null aside.
pub(crate) fn declared_type(schema: &Json) -> Option<&str> {
    match schema["type"].items() {
        [kind, null] | [null, kind] if *null == "null" => kind.as_str(),
        _ => schema["type"].as_str(),
    }
}

fn argument_problem(keys: &[&str], usage: Usage, mut schema: &Json) -> Option<String> {
    for key in keys {
        // A schema that lists no properties, or allows additional ones, does not rule this one out.
        let properties = schema["properties"].as_object()?;
        let is_open = schema
            .get("additionalProperties")
            .is_some_and(|others| others.as_bool() != Some(false));
        schema = match properties.get(key) {
            Some(property) => property,
            None if is_open => return None,
            None => {
                return Some(format!(
                    "declares no argument {key:?}{}",
                    hint(key, properties.keys())
                ));
            }
        };
    }
    let (Usage::As(needed), Some(declared)) = (usage, declared_type(schema)) else { return None };
    let fits = declared == needed || (declared, needed) == ("number", "integer");
    (!fits).then(|| format!("declares it as {declared} where the rule needs {needed}"))
}

/// Points from a name that is unknown to the nearest of those that are `known`.
fn hint<'a>(unknown: &str, known: impl Iterator<Item = &'a str>) -> String {
    nearest(unknown, known).map(|name| format!(" (the nearest is {name:?})")).unwrap_or_default()
}
