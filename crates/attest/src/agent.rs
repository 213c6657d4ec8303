//! The coding agents, and which of their events are hooked.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A coding agent that can run hooks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Agent {
    /// Claude Code.
    ClaudeCode,
    /// The Codex CLI.
    Codex,
}

/// An event that an agent is asked to report.
pub(crate) struct Hook {
    pub event: &'static str,
    pub matcher: Option<&'static str>,
    pub timeout_seconds: u32,
}

impl Agent {
    /// Every agent.
    pub const ALL: [Self; 2] = [Self::ClaudeCode, Self::Codex];

    /// The name in receipts and on the command line.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude-code",
            Self::Codex => "codex",
        }
    }

    pub(crate) fn hooks(self) -> Vec<Hook> {
        let hook = |event, matcher, timeout_seconds| Hook { event, matcher, timeout_seconds };
        match self {
            Self::ClaudeCode => vec![
                hook("PostToolUse", Some("*"), 20),
                hook("PostToolUseFailure", Some("*"), 20),
                hook("Stop", Some(""), 30),
                hook("SessionEnd", Some(""), 5),
            ],
            Self::Codex => vec![
                hook("PostToolUse", None, 20),
                hook("Stop", None, 30),
                hook("SessionEnd", None, 3),
            ],
        }
    }
}

impl FromStr for Agent {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::ALL
            .into_iter()
            .find(|agent| agent.as_str() == name)
            .ok_or("expected claude-code or codex")
    }
}

impl fmt::Display for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
