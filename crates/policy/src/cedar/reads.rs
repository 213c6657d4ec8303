//! Finds the parts of the context that a rule reads. Only those are converted for Cedar, so large
//! arguments that no rule reads cost nothing.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use cedar_policy::PrincipalConstraint;
use cedar_policy::pst::{BinaryOp, Clause, Expr, Literal, PatternElem, Var};
use custody_evidence::Json;
use smol_str::SmolStr;

use super::{AGENT, Policy, Query, Rule};
use crate::parsed::Kind;

/// One mention of `context.<path>`.
#[derive(Clone, Debug, PartialEq)]
pub struct Read {
    pub path: Vec<SmolStr>,
    pub usage: Usage,
    /// What the rule looks for in the value, if that is all that it does with it.
    pub sought: Option<Vec<Operand>>,
    /// The pattern that the value must be `like`.
    pub pattern: Option<String>,
}

/// A value that is known without evaluating the rule.
#[derive(Clone, Debug, PartialEq)]
pub enum Operand {
    Path(Vec<SmolStr>),
    Literal(Json),
}

/// What the conditions of a rule mention.
#[derive(Debug, Default)]
pub struct Mentions {
    pub reads: Vec<Read>,
    /// The type of each entity that they name.
    pub entity_types: Vec<String>,
    /// Whether they ask for an attribute or a tag of the principal, the action or the resource.
    pub uses_attributes: bool,
}

/// What a rule does with a value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Usage {
    /// It only asks whether the value is there.
    Presence,
    /// It works only with a value of this JSON Schema type.
    As(&'static str),
    /// Anything else.
    Any,
}

impl Read {
    fn new(path: Vec<SmolStr>, usage: Usage) -> Self {
        Self { path, usage, sought: None, pattern: None }
    }

    pub fn keys(&self) -> Vec<&str> {
        self.path.iter().map(SmolStr::as_str).collect()
    }

    /// The texts of the rule's own that it looks for in the value.
    pub fn literals(&self) -> impl Iterator<Item = &str> {
        self.sought
            .iter()
            .flatten()
            .filter_map(|it| if let Operand::Literal(it) = it { it.as_str() } else { None })
    }

    /// How it has an argument parsed, and the name of that.
    pub fn parsed(&self) -> Option<(Kind, &str)> {
        let [kind, argument, ..] = self.path.as_slice() else { return None };
        Some((Kind::named(kind)?, argument))
    }

    pub fn takes_value(&self) -> bool {
        self.usage != Usage::Presence
    }
}

impl Policy {
    /// Whether a rule for the agent and the tool of `query` reads `context.<path>`, a part of it, or
    /// a value that holds it.
    pub fn reads(&self, query: &Query<'_>, path: &[&str]) -> bool {
        let is_for_chain = |rule: &Rule| {
            rule.may_apply_to(query.agent)
                || query.for_delegators().any(|it| rule.may_apply_to(it.agent))
        };
        let applies = |rule: &&Rule| rule.covers(query.tool) && is_for_chain(rule);
        let reaches = |read: &Read| {
            if let Some((_, argument)) = read.parsed() {
                return ["args", argument].iter().zip(path).all(|(key, wanted)| key == wanted);
            }
            let overlaps = read.path.iter().zip(path).all(|(key, wanted)| key == wanted);
            overlaps && (read.takes_value() || read.path.len() >= path.len())
        };
        self.rules.iter().filter(applies).flat_map(Rule::reads).any(reaches)
    }
}

impl Rule {
    pub(super) fn may_apply_to(&self, agent: &str) -> bool {
        match self.cedar.principal_constraint() {
            PrincipalConstraint::Eq(named) => {
                named.type_name() == &*AGENT && named.id().unescaped() == agent
            }
            _ => true,
        }
    }
}

impl fmt::Display for Read {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("context")?;
        self.path.iter().try_for_each(|key| write!(f, ".{key}"))
    }
}

impl Mentions {
    /// A rule that cannot be analyzed is assumed to read everything.
    pub fn of(rule: &cedar_policy::Policy) -> Self {
        let mut mentions = Self::default();
        let Ok(rule) = rule.to_pst() else { return Self { reads: vec![everything()], ..mentions } };
        for clause in rule.body().clauses() {
            let (Clause::When(condition) | Clause::Unless(condition)) = clause;
            mentions.collect(condition, Usage::As("boolean"));
        }
        mentions
    }

    /// Returns the read that `expr` is, if it is one.
    fn collect(&mut self, expr: &Expr, usage: Usage) -> Option<&mut Read> {
        match context_path(expr) {
            Some(path) => self.reads.push(Read::new(path, usage)),
            None => {
                self.collect_within(expr);
                return None;
            }
        }
        self.reads.last_mut()
    }

    fn collect_all<'a>(&mut self, exprs: impl IntoIterator<Item = &'a Arc<Expr>>) {
        for expr in exprs {
            self.collect(expr, Usage::Any);
        }
    }

    fn collect_within(&mut self, expr: &Expr) {
        if let Expr::GetAttr { expr, .. }
        | Expr::HasAttr { expr, .. }
        | Expr::BinaryOp { op: BinaryOp::GetTag | BinaryOp::HasTag, left: expr, .. } = expr
        {
            self.uses_attributes |= matches!(&**expr, Expr::Var(var) if *var != Var::Context);
        }
        match expr {
            Expr::Literal(Literal::EntityUID(entity)) => {
                self.entity_types.push(entity.ty.to_string())
            }
            Expr::Literal(_) | Expr::Var(_) => {}
            Expr::HasAttr { expr, attrs } => match context_path(expr) {
                Some(mut path) => {
                    path.extend(attrs.iter().cloned());
                    self.reads.push(Read::new(path, Usage::Presence));
                }
                None => self.collect_all([expr]),
            },
            Expr::BinaryOp { op, left, right } => self.collect_operands(*op, left, right),
            Expr::Like { expr, pattern } => {
                let character =
                    |it: &PatternElem| if let PatternElem::Char(it) = it { *it } else { '*' };
                if let Some(read) = self.collect(expr, Usage::As("string")) {
                    read.pattern = Some(pattern.iter().map(character).collect());
                }
            }
            Expr::UnaryOp { expr, .. } | Expr::GetAttr { expr, .. } => self.collect_all([expr]),
            Expr::Is { expr, entity_type, in_expr } => {
                self.entity_types.push(entity_type.to_string());
                self.collect_all(in_expr.iter().chain([expr]));
            }
            Expr::IfThenElse { cond, then_expr, else_expr } => {
                self.collect_all([cond, then_expr, else_expr])
            }
            Expr::Set(items) => self.collect_all(items),
            Expr::Record(members) => self.collect_all(members.values()),
            _ => self.reads.push(everything()),
        }
    }

    fn collect_operands(&mut self, op: BinaryOp, left: &Expr, right: &Expr) {
        let [left_usage, right_usage] = operand_usages(op, left, right);
        let is_search =
            matches!(op, BinaryOp::Contains | BinaryOp::ContainsAll | BinaryOp::ContainsAny);
        if let Some(read) = self.collect(left, left_usage).filter(|_| is_search) {
            read.sought = operands(right);
        }
        if let Some(read) = self.collect(right, right_usage).filter(|_| op == BinaryOp::ContainsAny)
        {
            read.sought = operands(left);
        }
    }
}

fn everything() -> Read {
    Read::new(Vec::new(), Usage::Any)
}

/// What `expr` may come to, or hold as a set. `None` if it computes something.
fn operands(expr: &Expr) -> Option<Vec<Operand>> {
    let all = |exprs: &[Arc<Expr>]| {
        Some(exprs.iter().map(|it| operands(it)).collect::<Option<Vec<_>>>()?.concat())
    };
    match expr {
        Expr::Literal(Literal::String(text)) => Some(vec![Operand::Literal(text.into())]),
        Expr::Literal(Literal::Long(number)) => Some(vec![Operand::Literal((*number).into())]),
        Expr::Set(items) => all(items),
        Expr::IfThenElse { then_expr, else_expr, .. } => {
            all(&[then_expr.clone(), else_expr.clone()])
        }
        _ => {
            let is_known = |path: &Vec<SmolStr>| {
                path.first().is_some_and(|it| !["history", "time", "tool"].contains(&it.as_str()))
            };
            Some(vec![Operand::Path(context_path(expr).filter(is_known)?)])
        }
    }
}

fn context_path(expr: &Expr) -> Option<Vec<SmolStr>> {
    match expr {
        Expr::Var(Var::Context) => Some(Vec::new()),
        Expr::GetAttr { expr, attr } => Some([context_path(expr)?, vec![attr.clone()]].concat()),
        _ => None,
    }
}

fn operand_usages(op: BinaryOp, left: &Expr, right: &Expr) -> [Usage; 2] {
    use BinaryOp::*;
    let compared_with = |other: &Expr| match other {
        Expr::Literal(Literal::Bool(_)) => Usage::As("boolean"),
        Expr::Literal(Literal::Long(_)) => Usage::As("integer"),
        Expr::Literal(Literal::String(_)) => Usage::As("string"),
        _ => Usage::Any,
    };
    match op {
        Eq | NotEq => [compared_with(right), compared_with(left)],
        Less | LessEq | Greater | GreaterEq | Add | Sub | Mul => [Usage::As("integer"); 2],
        And | Or => [Usage::As("boolean"); 2],
        Contains => [Usage::As("array"), Usage::Any],
        ContainsAll | ContainsAny => [Usage::As("array"); 2],
        _ => [Usage::Any; 2],
    }
}

/// The part of a value that some rules read.
#[derive(Debug, Default)]
pub struct Selection {
    /// Whether the value is used as it is, and not only for its members.
    pub whole: bool,
    pub members: BTreeMap<SmolStr, Selection>,
}

impl Selection {
    pub fn of<'a>(reads: impl Iterator<Item = &'a Read>) -> Self {
        let mut root = Self::default();
        for read in reads {
            let end = read
                .path
                .iter()
                .fold(&mut root, |parent, key| parent.members.entry(key.clone()).or_default());
            end.whole |= read.takes_value();
        }
        root
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_read_by_the_conditions_that_reach_it_and_not_by_any_mention() {
        let (any, none) = ("principal, action, resource", &Json::Null);
        let in_ops = r#"context.caller.groups.contains("ops")"#;
        let query = Query {
            agent: "a",
            tool: "t",
            args: none,
            facts: none,
            grant: none,
            caller: none,
            circumstances: none,
        };
        for (scope, condition, is_read) in [
            (any, in_ops, true),
            (any, "context.caller has groups", true),
            (any, r#"context["caller"]["gr\u{6f}ups"].isEmpty()"#, true),
            (any, r#"context.caller == {kind: "oidc"}"#, true),
            (any, "true // groups\n", false),
            (any, r#"context.args.groups == "groups""#, false),
            (any, r#"context has caller && context.caller.id == "ann""#, false),
            (r#"principal, action == Action::"other", resource"#, in_ops, false),
            (r#"principal == Agent::"other", action, resource"#, in_ops, false),
            (r#"principal == Agent::"a", action == Action::"t", resource"#, in_ops, true),
        ] {
            let text = format!("permit ({scope}) when {{ {condition} }};");
            let policy = Policy::compile(&text).unwrap();
            assert_eq!(policy.reads(&query, &["caller", "groups"]), is_read, "{text}");
        }
    }
}
