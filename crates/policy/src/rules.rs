//! Compiles a policy together with its candidate, and runs its tests.

use custody_settings::yaml::YamlError;
use custody_settings::{FieldError, Settings};

use crate::cases::{self, Failure, Runner};
use crate::{CedarError, Policy};

/// The texts that make up a gateway's rules.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sources {
    /// The Cedar policy to enforce.
    pub policy: String,
    /// A Cedar policy that is evaluated too, but has no effect on calls.
    pub candidate: Option<String>,
    /// YAML cases that the enforced policy must pass.
    pub tests: Option<String>,
}

/// A policy that has passed its tests, and its candidate.
#[derive(Debug)]
pub struct Rules {
    /// The policy that decides.
    pub enforced: Policy,
    /// A policy on trial. Its decision is only recorded, where it differs.
    pub candidate: Option<Policy>,
}

/// Why rules are not accepted.
#[derive(Debug, thiserror::Error)]
pub enum RulesError {
    /// The enforced policy does not parse.
    #[error("the policy does not parse: {0}")]
    Policy(CedarError),
    /// The candidate does not parse.
    #[error("the candidate policy does not parse: {0}")]
    Candidate(CedarError),
    /// The tests do not parse.
    #[error("the policy's tests do not parse: {0}")]
    Tests(YamlError),
    /// A setting that the tests run under is wrong.
    #[error(transparent)]
    Settings(FieldError),
    /// A test fails.
    #[error("the policy fails its test {0}")]
    Failed(Failure),
}

impl Rules {
    /// Compiles both policies and runs the tests under `settings`.
    pub fn compile(sources: &Sources, settings: &Settings) -> Result<Self, RulesError> {
        let enforced = Policy::compile(&sources.policy).map_err(RulesError::Policy)?;
        let candidate = sources
            .candidate
            .as_deref()
            .map(Policy::compile)
            .transpose()
            .map_err(RulesError::Candidate)?;
        let cases =
            sources.tests.as_deref().map(cases::parse).transpose().map_err(RulesError::Tests)?;
        if let Some(cases) = cases {
            let runner = Runner::new(&enforced, settings).map_err(RulesError::Settings)?;
            cases.iter().try_for_each(|case| runner.run(case)).map_err(RulesError::Failed)?;
        }
        Ok(Self { enforced, candidate })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compile(tests: &str) -> Result<Rules, String> {
        let policy = r#"@id("small") permit (principal, action, resource) when { context.args.amount <= 100 };"#;
        Rules::compile(
            &Sources { policy: policy.into(), candidate: None, tests: Some(tests.into()) },
            &Settings::default(),
        )
        .map_err(|error| error.to_string())
    }

    #[test]
    fn rules_are_accepted_only_if_their_tests_pass() {
        let case = |amount, rule| {
            format!(
                "- {{name: a, tool: t, args: {{amount: {amount}}}, expect: allow, rule: {rule}}}"
            )
        };
        assert!(compile(&format!("\u{feff}{}\r\n", case(100, "small"))).is_ok());
        assert_eq!(
            compile(&case(101, "small")).unwrap_err(),
            r#"the policy fails its test "a" expects allow and gets deny (no permit policy matched)"#
        );
        assert!(compile(&format!("{}\n---\n{}", case(100, "small"), case(101, "small"))).is_err());
        assert!(compile(&case(100, "large")).unwrap_err().contains("expects rule large"));
    }

    #[test]
    fn a_misspelled_field_of_a_case_is_named() {
        let error = compile("- {name: a, tool: t, arguments: {}, expect: deny}").unwrap_err();
        assert!(error.contains("arguments") && error.contains("line 1"), "{error}");
    }
}
