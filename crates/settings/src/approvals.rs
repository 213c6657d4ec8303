//! The settings that say which calls a person must approve.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

pub use custody_evidence::approval::ActionFields;
use custody_evidence::approval::Requirement;
use custody_evidence::{PublicKey, Secret, pattern};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::check::repeated;
use crate::schema::{PemKey, file_key, file_only, keyed_by};
use crate::{FieldError, Interval, SecretValue};

const MAX_WAIT: Duration = Duration::from_secs(3600);

/// The calls that a person must approve, and who may approve them.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Approvals {
    /// The approvers' public keys, as PEM.
    #[schemars(with = "Vec<PemKey>", length(min = 1))]
    pub trusted_keys: Vec<PublicKey>,
    /// The longest time for which an approval may be valid. Defaults to `1h`.
    #[serde(default = "seconds::<3600>")]
    #[schemars(with = "Option<Interval>", !default, transform = file_key("maxLifetimeSeconds"))]
    pub max_lifetime: Duration,
    /// How long a call waits for its approval before the agent is told that it is pending. Defaults
    /// to `20s`.
    #[serde(default = "seconds::<20>")]
    #[schemars(with = "Option<Interval>", !default, transform = file_key("waitSeconds"))]
    pub wait: Duration,
    /// The URL of a Slack-compatible webhook that is notified of each request.
    #[serde(rename = "webhookFrom")]
    #[schemars(with = "Option<SecretValue>")]
    pub webhook: Option<Secret>,
    /// A directory in which each use is also recorded, for gateways that do not share a store.
    #[schemars(transform = file_only)]
    pub used_dir: Option<PathBuf>,
    /// The rules that say which calls need an approval.
    #[schemars(length(min = 1), transform = keyed_by("tool"))]
    pub tools: Vec<ApprovalRule>,
}

fn seconds<const N: u64>() -> Duration {
    Duration::from_secs(N)
}

/// A rule that requires an approval for the calls of a tool.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ApprovalRule {
    /// The tool's name, or a pattern such as `write_*`. Every rule that matches a tool applies to
    /// it. The pattern `"*"` covers the tools that no other rule matches.
    pub tool: String,
    /// How many approvers must sign, 1 or 2. Defaults to 1.
    pub min_approvers: Option<u8>,
    /// A Cedar condition such as `context.args.amount > 50000`. Without one, every call needs approval.
    pub when: Option<String>,
    /// The names of the arguments that hold the amount, the currency and the beneficiary, if they
    /// are not the usual ones.
    pub fields: Option<ActionFields>,
}

/// The combined requirements of all rules that match one tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ApprovalTerms<'a> {
    /// How many approvers must sign. This is the highest number that any of the rules asks for.
    pub approvers: u8,
    /// The `fields` of the tool's own rule, or else of the first rule that has them.
    pub fields: Option<&'a ActionFields>,
}

impl ApprovalRule {
    /// How many approvers must sign.
    pub fn approvers(&self) -> u8 {
        self.min_approvers.unwrap_or(1)
    }
}

impl Approvals {
    /// The rules that apply to `tool`.
    pub fn rules(&self, tool: &str) -> Vec<&ApprovalRule> {
        pattern::select(self.tools.iter().map(|rule| (rule.tool.as_str(), rule)), tool)
    }

    /// The requirements for an approval of a call of `tool`, if any rule applies to it.
    pub fn terms(&self, tool: &str) -> Option<ApprovalTerms<'_>> {
        let mut rules = self.rules(tool);
        rules.sort_by_key(|rule| rule.tool != tool);
        Some(ApprovalTerms {
            approvers: rules.iter().map(|rule| rule.approvers()).max()?,
            fields: rules.iter().find_map(|rule| rule.fields.as_ref()),
        })
    }

    /// The checks that an approval must pass when it needs this many signers.
    pub fn requirement(&self, approvers: u8) -> Requirement<'_> {
        Requirement { trusted_keys: &self.trusted_keys, approvers, max_lifetime: self.max_lifetime }
    }

    pub(crate) fn check(&self) -> Result<(), FieldError> {
        let error = |field: &str, problem: &str| {
            Err(FieldError::new(format!("approvals.{field}"), problem))
        };
        if self.tools.is_empty() {
            return error("tools", "name at least one tool, or remove approvals");
        }
        if let Some(tool) = repeated(self.tools.iter().map(|rule| rule.tool.as_str())) {
            return error("tools", &format!("{tool} has two rules; join their conditions with ||"));
        }
        if self.max_lifetime.as_secs() == 0 {
            return error("maxLifetime", "must be at least a second");
        }
        if self.wait > MAX_WAIT {
            return error("wait", "must be at most an hour; an agent can call again later");
        }
        let is_http = |url: url::Url| matches!(url.scheme(), "http" | "https");
        if self.webhook.as_ref().is_some_and(|url| !url.expose().trim().parse().is_ok_and(is_http))
        {
            return error("webhook", "must be a URL that starts with https://");
        }
        if self.trusted_keys.is_empty() {
            return error("trustedKeys", "add an approver's public key, from `custody keygen`");
        }
        let keys: HashSet<_> = self.trusted_keys.iter().map(PublicKey::id).collect();
        for (position, rule) in self.tools.iter().enumerate() {
            let field = format!("tools[{position}].minApprovers");
            if !(1..=2).contains(&rule.approvers()) {
                return error(&field, "must be 1 or 2");
            }
            if keys.len() < rule.approvers().into() {
                return error(&field, "is more than the distinct keys in trustedKeys; add one");
            }
        }
        Ok(())
    }
}
