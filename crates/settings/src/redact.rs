//! The settings that say what is removed from upstreams' answers.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::FieldError;
use crate::history::is_name;

const MAX_PATTERNS: usize = 32;
const MAX_PATTERN_BYTES: usize = 1024;

/// What the gateway replaces with `[REDACTED]` in all that upstreams tell agents.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
pub struct Redact {
    /// Remove credentials of well-known forms, such as private keys and API tokens.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub secrets: bool,
    /// Remove the numbers of payment cards.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cards: bool,
    /// Remove what these regular expressions match. Receipts count the matches of each under its name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = MAX_PATTERNS))]
    pub patterns: BTreeMap<String, String>,
}

impl Redact {
    /// The name under which receipts count credentials.
    pub const SECRETS: &str = "secrets";
    /// The name under which receipts count the numbers of cards.
    pub const CARDS: &str = "cards";

    pub(crate) fn check(&self) -> Result<(), FieldError> {
        if self.patterns.len() > MAX_PATTERNS {
            let problem = format!("may have at most {MAX_PATTERNS} entries");
            return Err(FieldError::new("redact.patterns", problem));
        }
        for (name, pattern) in &self.patterns {
            let problem = if !is_name(name) || [Self::SECRETS, Self::CARDS].contains(&name.as_str())
            {
                "a name has up to 64 letters, digits, dashes and underscores, and is not `secrets` or `cards`; rename it".into()
            } else if pattern.len() > MAX_PATTERN_BYTES {
                format!("is longer than {MAX_PATTERN_BYTES} bytes; split it into several")
            } else {
                continue;
            };
            return Err(FieldError::new(format!("redact.patterns.{name}"), problem));
        }
        Ok(())
    }
}
