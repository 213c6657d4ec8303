//! Parses Cedar text, and reports errors with their line, column and a hint.

use cedar_policy::{Expression, ParseErrors, Policy, PolicyId, PolicySet};
use miette::Diagnostic;

use super::size::{self, MAX_DEPTH};

/// Cedar text that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {message}")]
pub struct CedarError {
    /// The line, from 1.
    pub line: usize,
    /// The character within the line, from 1.
    pub column: usize,
    /// What is wrong there.
    pub message: String,
}

/// The rules of a Cedar file, in order.
pub fn rules(text: &str) -> Result<Vec<Policy>, CedarError> {
    let text = text.trim_start_matches('\u{feff}');
    check_size(text)?;
    let set = PolicySet::from_str_with_depth_limit(text, MAX_DEPTH)
        .map_err(|errors| first_error(text, &errors))?;
    if let Some(template) = set.templates().next() {
        let offset = text.find(&template.to_string()).unwrap_or(0);
        return Err(CedarError::at(
            text,
            offset,
            "templates are not supported; replace the ?slot with an entity".into(),
        ));
    }
    Ok((0..).map_while(|n| set.policy(&PolicyId::new(format!("policy{n}"))).cloned()).collect())
}

/// Checks that `text` is one expression, so that it cannot break out of the rule that it is put in.
pub fn expression(text: &str) -> Result<(), CedarError> {
    check_size(text)?;
    Expression::parse_with_depth_limit(text, MAX_DEPTH)
        .map(drop)
        .map_err(|errors| first_error(text, &errors))
}

fn check_size(text: &str) -> Result<(), CedarError> {
    size::exceeded_limit(text)
        .map_or(Ok(()), |(offset, problem)| Err(CedarError::at(text, offset, problem)))
}

fn first_error(text: &str, errors: &ParseErrors) -> CedarError {
    let label = errors.labels().and_then(|mut labels| labels.next());
    let (offset, message) = (label.as_ref().map_or(0, |label| label.offset()), errors.to_string());
    let hints = [
        label.as_ref().and_then(|label| label.label()).map(str::to_owned),
        errors.help().map(|help| help.to_string()),
        extra_hint(&message, text.get(offset..).and_then(|rest| rest.chars().next())),
    ];
    let message =
        hints.into_iter().flatten().fold(message, |message, hint| format!("{message}; {hint}"));
    CedarError::at(text, offset, message)
}

/// A hint for two common mistakes that Cedar's own message does not explain.
fn extra_hint(message: &str, found: Option<char>) -> Option<String> {
    if message.starts_with("expression depth") {
        return Some(
            "each `||` and `&&` is a level, so write many alternatives as [a, b].contains(x)"
                .into(),
        );
    }
    Some(match found.filter(|_| message == "invalid token")? {
        quote @ ('\'' | '‘' | '’' | '“' | '”') => format!("write \" in place of {quote}"),
        '#' => "a comment begins with //".into(),
        other => format!("Cedar has no use for {other:?} here"),
    })
}

impl CedarError {
    fn at(text: &str, offset: usize, message: String) -> Self {
        let lines = || text.get(..offset).unwrap_or(text).rsplit('\n');
        Self {
            line: lines().count(),
            column: lines().next().map_or(0, |line| line.chars().count()) + 1,
            message,
        }
    }
}
