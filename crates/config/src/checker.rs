//! The interface of the checks that need a gateway's code, and what they report.

use std::fmt;
use std::path::Path;

use async_trait::async_trait;
use custody_policy::Policy;

use crate::Config;

/// Checks a config against the upstreams that it names.
#[async_trait]
pub trait Checker: Send + Sync {
    /// Checks the config at `path` and everything that it names. With `connect`, it also asks the
    /// upstreams for their tools.
    async fn check(&self, path: &Path, connect: bool) -> Vec<Finding>;

    /// Compares the rules of `policy` with the upstreams' tools. It returns a warning for each rule
    /// that cannot match, or the reason why the tools are not known.
    async fn rule_warnings(&self, config: &Config, policy: &Policy) -> Result<Vec<String>, String>;
}

/// The result of one check.
#[derive(Debug)]
pub struct Finding {
    /// How severe it is.
    pub level: Level,
    /// What was found.
    pub text: String,
}

/// How severe a finding is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// The check passed.
    Ok,
    /// The gateway would start, but may not do what was meant.
    Warn,
    /// The gateway would not start, or would not serve a tool.
    Error,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:5}  {}", format!("{:?}", self.level).to_lowercase(), self.text)
    }
}
