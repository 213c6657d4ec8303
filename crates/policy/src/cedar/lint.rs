//! Finds rules that parse but cannot do what their author meant.

use std::collections::HashSet;
use std::fmt;

use cedar_policy::{EntityTypeName, EntityUid, PrincipalConstraint, ResourceConstraint};
use custody_evidence::Json;
use custody_settings::{Fact, Settings, nearest};

use super::reads::{Read, Usage};
use super::{AGENT, Policy, Rule, TOOL};
use crate::circumstances::{HISTORY, MEMBERS};
use crate::parsed::Kind;

/// The members of the parts that every call has, as far as they are fixed.
const GIVEN: [(&str, &[&str]); 2] =
    [("grant", &["principal", "scopes", "delegators"]), ("caller", &["kind", "id", "groups"])];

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
    pub fn warnings(&self, settings: &Settings) -> Vec<Warning> {
        self.warnings_with(|rule| rule.problems(settings))
    }

    /// All warnings, given the name and the input schema of each tool that the upstreams offer.
    pub fn warnings_for(&self, tools: &[(&str, &Json)], settings: &Settings) -> Vec<Warning> {
        self.warnings_with(|rule| {
            [rule.problems(settings), rule.problems_with(tools, &settings.facts)].concat()
        })
    }

    fn warnings_with(&self, problems: impl Fn(&Rule) -> Vec<String>) -> Vec<Warning> {
        let mut warnings = Vec::new();
        if !self.rules.iter().any(Rule::permits) {
            warnings.push(Warning {
                rule: None,
                problem: "no permit rule: every call is denied".into(),
            });
        }
        for rule in &self.rules {
            let label = rule
                .name()
                .map_or_else(|| rule.id().to_owned(), |name| format!("{} ({name})", rule.id()));
            let mut seen = HashSet::new();
            let distinct =
                problems(rule).into_iter().filter(|problem| seen.insert(problem.clone()));
            warnings.extend(distinct.map(|problem| Warning { rule: Some(label.clone()), problem }));
        }
        warnings
    }
}

impl Rule {
    fn problems(&self, settings: &Settings) -> Vec<String> {
        let dead = self.why_it_never_matches().map(|why| format!("can never match: {why}"));
        let foreign = self
            .mentions
            .entity_types
            .iter()
            .find(|it| !["Agent", "Action", "Tool"].contains(&it.as_str()));
        let foreign = foreign
            .map(|name| format!("names a {name}, but there are only Agent, Action and Tool"));
        let attributes = self.mentions.uses_attributes.then(|| {
            "asks for an attribute of the principal, the action or the resource, which have none; read context.caller, context.grant or context.tool".to_owned()
        });
        let of_read = |read| {
            member_problem(read)
                .or_else(|| history_problem(read, settings))
                .or_else(|| self.like_problem(read))
                .or_else(|| literal_problem(read))
        };
        [dead, foreign, attributes]
            .into_iter()
            .flatten()
            .chain(self.reads().filter_map(of_read))
            .collect()
    }

    fn why_it_never_matches(&self) -> Option<&'static str> {
        use {PrincipalConstraint as Principal, ResourceConstraint as Resource};
        let is_foreign = |types: [Option<&EntityTypeName>; 2], own| {
            types.into_iter().flatten().any(|it| it != own)
        };
        let (principal, resource) =
            (self.cedar.principal_constraint(), self.cedar.resource_constraint());
        let principal_types = match &principal {
            Principal::Any => [None, None],
            Principal::Eq(named) | Principal::In(named) => [Some(named.type_name()), None],
            Principal::Is(kind) => [Some(kind), None],
            Principal::IsIn(kind, named) => [Some(kind), Some(named.type_name())],
        };
        let (resource_type, tool) = match &resource {
            Resource::Any => (None, None),
            Resource::Eq(named) | Resource::In(named) => (None, Some(named)),
            Resource::Is(kind) => (Some(kind), None),
            Resource::IsIn(kind, named) => (Some(kind), Some(named)),
        };
        if self.tools.as_ref().is_some_and(Vec::is_empty) {
            Some(r#"a tool is written Action::"<name>", without a namespace"#)
        } else if is_foreign(principal_types, &*AGENT) {
            Some(
                r#"the principal is always Agent::"<name>"; a person is context.grant.principal or context.caller.id, and a group is in context.caller.groups"#,
            )
        } else if is_foreign([resource_type, tool.map(EntityUid::type_name)], &*TOOL) {
            Some(r#"the resource is always Tool::"<name>""#)
        } else {
            let differs = tool.is_some_and(|tool| !self.covers(tool.id().unescaped()));
            differs.then_some("the action and the resource are the same tool, and it names two")
        }
    }

    /// `like "/ws/*"` also matches `/ws/../secret`, and URLs and SQL have such spellings too.
    fn like_problem(&self, read: &Read) -> Option<String> {
        let (["args", argument], Some(pattern)) = (&read.keys()[..], &read.pattern) else {
            return None;
        };
        let kind =
            Kind::of_pattern(pattern).or_else(|| Kind::suggested_by(argument, &Json::Null))?;
        let (trap, member) = match kind {
            Kind::Path => ("/ws/../secret", "within"),
            Kind::Url => ("https://example.com@evil.test", "hosts"),
            Kind::Sql => ("SELECT 1; DROP TABLE users", "readOnly"),
            Kind::Email => ("eve@evil.test, ann@example.com", "domains"),
            Kind::Text | Kind::Decimal => return None,
        };
        let kind_name = kind.name();
        let is_parsed_too = self.reads().any(|other| other.parsed() == Some((kind, argument)));
        (!is_parsed_too).then(|| {
            format!("matches {read} with `like`, which a value such as {trap:?} gets past; read context.{kind_name}.{argument}.{member}")
        })
    }

    fn problems_with(&self, tools: &[(&str, &Json)], facts: &[Fact]) -> Vec<String> {
        let resource = match self.cedar.resource_constraint() {
            ResourceConstraint::Eq(named) if named.type_name() == &*TOOL => {
                Some(named.id().unescaped().to_owned())
            }
            _ => None,
        };
        let called =
            self.reads().filter(|it| it.keys() == [HISTORY, "called"]).flat_map(Read::literals);
        let named = self.tools.iter().flatten().chain(&resource).map(String::as_str).chain(called);
        let unknown = named.filter(|name| tools.iter().all(|(tool, _)| tool != name)).map(|name| {
            let hint = hint(name, tools.iter().map(|(tool, _)| *tool));
            format!("names the tool {name:?}, which no upstream offers{hint}")
        });
        // A rule for many tools may well be about an argument that only some of them have.
        let of_read = |read: &Read| {
            let covered = tools.iter().filter(|(tool, _)| self.covers(tool));
            let per_tool: Option<Vec<_>> =
                covered.map(|(tool, schema)| read_problem(read, tool, schema, facts)).collect();
            Some(format!("reads {read}, but {}", per_tool?.first()?))
        };
        unknown.chain(self.reads().filter_map(of_read)).collect()
    }
}

/// A search of a parsed argument for a text that parsing never gives.
fn literal_problem(read: &Read) -> Option<String> {
    let (kind, member) = (read.parsed()?.0, read.path.get(2)?.as_str());
    let is_possible = |text: &str| match (kind, member) {
        (Kind::Path, "within" | "touches") => {
            !text.contains('*')
                && kind
                    .parse(&text.into())
                    .is_ok_and(|it| it[member].items().contains(&text.into()))
        }
        (Kind::Text, "secrets") => true,
        _ => text == text.to_lowercase() && !text.contains(['*', '/']) && !text.starts_with('@'),
    };
    let text = read.literals().find(|text| !is_possible(text))?;
    let form = match member {
        "within" | "touches" if kind == Kind::Path => "absolute paths without a slash at the end",
        _ => "single names in lower case",
    };
    Some(format!("looks for {text:?} in {read}, which holds only {form}, and knows no wildcard"))
}

/// A read of a member that no call has.
fn member_problem(read: &Read) -> Option<String> {
    let fixed = || GIVEN.iter().chain(&MEMBERS);
    let parts: Vec<_> = ["args", "facts"]
        .into_iter()
        .chain(fixed().map(|it| it.0))
        .chain(Kind::ALL.map(Kind::name))
        .collect();
    let (depth, members) = match (
        read.parsed(),
        fixed().find(|it| read.path.first().is_some_and(|key| key == it.0)),
    ) {
        (Some((kind, _)), _) => (2, kind.members()),
        (None, Some((_, members))) => (1, *members),
        (None, None) if read.path.len() == 1 && Kind::named(&read.path[0]).is_some() => {
            return Some(format!(
                "reads {read}, but that needs an argument's name, as in {read}.<name>"
            ));
        }
        (None, None) => (0, parts.as_slice()),
    };
    read.path.get(depth).filter(|key| !members.contains(&key.as_str()))?;
    let parent = ["context"]
        .into_iter()
        .chain(read.keys().into_iter().take(depth))
        .collect::<Vec<_>>()
        .join(".");
    Some(match members {
        [] => format!(
            "reads {read}, but {parent} is a decimal; compare it with .lessThan(decimal(\"1.5\"))"
        ),
        _ => format!("reads {read}, but {parent} has only {}", members.join(", ")),
    })
}

/// A read of a label, a set or a counter that `settings` lack, or of a set as a whole.
pub(super) fn history_problem(read: &Read, settings: &Settings) -> Option<String> {
    let history = settings.history.clone().unwrap_or_default();
    let lacks = |part: &str, name: &str, known: Vec<&String>| {
        let hint = hint(name, known.iter().map(|it| it.as_str()));
        (!known.iter().any(|it| *it == name))
            .then(|| format!("reads {read}, but the setting history.{part} has no {name:?}{hint}"))
    };
    match read.keys()[..] {
        [HISTORY, "labels"] => read.literals().find_map(|label| lacks("labels", label, history.labels.keys().collect())),
        [HISTORY, "counters", name] => lacks("counters", name, history.counters.keys().collect()),
        [HISTORY, "values", name] => lacks("values", name, history.values.keys().collect()).or_else(|| {
            (read.takes_value() && read.sought.is_none()).then(|| {
                format!("reads {read}, which can only be asked whether it contains, containsAll or containsAny of a call's values")
            })
        }),
        _ => None,
    }
}

fn read_problem(read: &Read, tool: &str, schema: &Json, facts: &[Fact]) -> Option<String> {
    let of_argument = |keys: &[&str], usage| {
        argument_problem(keys, usage, schema).map(|it| format!("{tool} {it}"))
    };
    match (read.keys().as_slice(), read.parsed()) {
        (_, Some((_, argument))) => of_argument(&[argument], Usage::Any),
        (["args", keys @ ..], _) => of_argument(keys, read.usage),
        (["facts", name, ..], _) => {
            let fetched = facts.iter().any(|fact| fact.name == *name && fact.is_for(tool));
            (!fetched).then(|| format!("no fact {name:?} is looked up for {tool}"))
        }
        _ => None,
    }
}

/// The one type that `schema` names, null aside.
pub(crate) fn declared_type(schema: &Json) -> Option<&str> {
    match schema["type"].items() {
        [kind, null] | [null, kind] if *null == "null" => kind.as_str(),
        _ => schema["type"].as_str(),
    }
}

/// Why `schema` rules out the argument at `keys`, if it does.
pub(crate) fn undeclared_argument(keys: &[&str], schema: &Json) -> Option<String> {
    argument_problem(keys, Usage::Any, schema)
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
