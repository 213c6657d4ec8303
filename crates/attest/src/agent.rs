//! The coding agents, and which of their events are hooked.

use std::str::FromStr;

use custody_evidence::keywords;

keywords! {
    /// A coding agent that can run hooks, by its name in receipts and on the command line.
    Agent {
        /// Claude Code.
        ClaudeCode = "claude-code",
        /// The Codex CLI.
        Codex = "codex",
    }
}

/// An event that an agent is asked to report.
pub(crate) struct Hook {
    pub event: &'static str,
    pub matcher: Option<&'static str>,
    pub timeout_seconds: u32,
}

impl Agent {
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
        Self::named(name).ok_or("expected claude-code or codex")
    }
}
