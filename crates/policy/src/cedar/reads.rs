//! Finds the parts of the context that a rule reads. Only those are converted for Cedar, so large
//! arguments that no rule reads cost nothing.

use std::collections::BTreeMap;
use std::fmt;

use cedar_policy::PrincipalConstraint;
use cedar_policy::pst::{BinaryOp, Clause, Expr, Literal, Var};
use smol_str::SmolStr;

use super::{AGENT, Policy, Query, Rule};

/// One mention of `context.<path>`.
#[derive(Clone, Debug, PartialEq)]
pub struct Read {
    pub path: Vec<SmolStr>,
    pub usage: Usage,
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
            let overlaps = read.path.iter().zip(path).all(|(key, wanted)| key == wanted);
            overlaps && (read.takes_value() || read.path.len() >= path.len())
        };
        self.rules.iter().filter(applies).flat_map(|rule| &rule.reads).any(reaches)
    }
}

impl Rule {
    fn may_apply_to(&self, agent: &str) -> bool {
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

/// The reads of a rule. A rule that cannot be analyzed is assumed to read everything.
pub fn of(rule: &cedar_policy::Policy) -> Vec<Read> {
    let Ok(rule) = rule.to_pst() else { return vec![everything()] };
    let mut reads = Vec::new();
    for clause in rule.body().clauses() {
        let (Clause::When(condition) | Clause::Unless(condition)) = clause;
        collect(condition, Usage::As("boolean"), &mut reads);
    }
    reads
}

fn everything() -> Read {
    Read { path: Vec::new(), usage: Usage::Any }
}

fn collect(expr: &Expr, usage: Usage, reads: &mut Vec<Read>) {
    if let Some(path) = context_path(expr) {
        return reads.push(Read { path, usage });
    }
    let mut visit = |expr: &Expr, usage| collect(expr, usage, reads);
    match expr {
        Expr::Literal(_) | Expr::Var(_) => {}
        Expr::HasAttr { expr, attrs } => match context_path(expr) {
            Some(mut path) => {
                path.extend(attrs.iter().cloned());
                reads.push(Read { path, usage: Usage::Presence });
            }
            None => visit(expr, Usage::Any),
        },
        Expr::BinaryOp { op, left, right } => {
            let [left_usage, right_usage] = operand_usages(*op, left, right);
            visit(left, left_usage);
            visit(right, right_usage);
        }
        Expr::Like { expr, .. } => visit(expr, Usage::As("string")),
        Expr::UnaryOp { expr, .. } | Expr::GetAttr { expr, .. } => visit(expr, Usage::Any),
        Expr::Is { expr, in_expr, .. } => {
            in_expr.iter().chain([expr]).for_each(|expr| visit(expr, Usage::Any))
        }
        Expr::IfThenElse { cond, then_expr, else_expr } => {
            [cond, then_expr, else_expr].into_iter().for_each(|expr| visit(expr, Usage::Any));
        }
        Expr::Set(items) => items.iter().for_each(|item| visit(item, Usage::Any)),
        Expr::Record(members) => members.values().for_each(|member| visit(member, Usage::Any)),
        _ => reads.push(everything()),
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
    use custody_evidence::Json;

    use super::*;

    #[test]
    fn a_value_is_read_by_the_conditions_that_reach_it_and_not_by_any_mention() {
        let (any, none) = ("principal, action, resource", &Json::Null);
        let in_ops = r#"context.caller.groups.contains("ops")"#;
        let query =
            Query { agent: "a", tool: "t", args: none, facts: none, grant: none, caller: none };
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
