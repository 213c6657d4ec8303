//! The settings that every upstream has, whatever its transport.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::file_key;
use crate::{Interval, OpenApi, Transport};

/// A server whose tools the gateway offers.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
pub struct Upstream {
    /// The upstream's name, which receipts show when there are several.
    #[serde(skip)]
    pub name: String,
    /// How the upstream is reached. Each kind of document describes this in its own way.
    #[serde(skip)]
    pub transport: Transport,
    /// A prefix for the name of each tool that has no alias.
    pub prefix: Option<String>,
    /// Renames tools. Each key is the upstream's name for a tool, and its value is the name that
    /// agents, grants and rules use.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub aliases: BTreeMap<String, String>,
    /// How long a call may take. Defaults to `10m` for MCP, `30s` for REST and `2m` for A2A.
    #[schemars(with = "Option<Interval>", transform = file_key("timeoutMs"))]
    pub timeout: Option<Duration>,
    /// How long the gateway waits for the upstream's tools before it serves without them. Defaults to
    /// `10s`. If it remembers them from an earlier start, it waits for at most `2s`.
    #[serde(rename = "startWait")]
    #[schemars(with = "Option<Interval>", transform = file_key("startWaitMs"))]
    pub start_wait: Option<Duration>,
    /// How the upstream's callers are kept apart.
    #[serde(flatten)]
    pub sessions: Sessions,
    /// Which revisions of MCP to use with the server: `legacy` or `modern`. By default the gateway
    /// asks the server.
    pub protocol: Option<Protocol>,
    /// Whether an MCP server is told the roots of each client. They often decide which files it
    /// opens. By default only those of a client on the gateway's own machine are passed on, and only
    /// within the directories that the server's arguments name, if they name any.
    pub roots: Option<bool>,
}

impl Upstream {
    /// An upstream with the default settings.
    pub fn new(name: impl Into<String>, transport: Transport) -> Self {
        Self { name: name.into(), transport, ..Self::default() }
    }

    /// The name under which agents see the tool that the upstream calls `own_name`.
    pub fn exposed_name(&self, own_name: &str) -> String {
        match self.aliases.get(own_name) {
            Some(alias) => alias.clone(),
            None => format!("{}{own_name}", self.prefix.as_deref().unwrap_or_default()),
        }
    }

    /// Whether `upstreams` include this one, with the same prefix and aliases.
    pub fn is_named_as_in(&self, upstreams: &[Self]) -> bool {
        upstreams.iter().any(|other| {
            (&other.name, &other.prefix, &other.aliases)
                == (&self.name, &self.prefix, &self.aliases)
        })
    }

    /// The upstream's [`timeout`](Self::timeout), or the default for its transport.
    pub fn call_timeout(&self) -> Duration {
        self.timeout.unwrap_or(Duration::from_secs(match self.transport {
            Transport::Stdio(_) | Transport::Mcp(_) => 600,
            Transport::Rest(_) => 30,
            Transport::A2a(_) => 120,
        }))
    }

    /// The OpenAPI settings of a REST upstream that has them.
    pub fn openapi(&self) -> Option<&OpenApi> {
        if let Transport::Rest(rest) = &self.transport { rest.openapi.as_ref() } else { None }
    }

    /// Rejects session settings that could have no effect.
    pub fn check_sessions(&self) -> Result<(), &'static str> {
        let is_mcp = matches!(self.transport, Transport::Stdio(_) | Transport::Mcp(_));
        let Sessions { max, idle, .. } = self.sessions;
        let is_set = [self.protocol.is_some(), self.roots.is_some(), max.is_some(), idle.is_some()];
        if !is_mcp && is_set.contains(&true) {
            Err(
                "only an MCP server has a protocol, roots, a number of sessions or an idle time; remove them",
            )
        } else if idle.is_some_and(|idle| idle < Duration::from_secs(1)) {
            Err("a session's idle time must be at least a second")
        } else {
            Ok(())
        }
    }
}

/// How the callers of an upstream that keeps state are kept apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
pub struct Sessions {
    /// `perCaller` gives each principal and caller its own MCP session, process or A2A contexts. With
    /// `shared`, all callers use the same ones. Defaults to `perCaller`.
    #[serde(rename = "sessions", default)]
    #[schemars(with = "Option<SessionMode>", !default)]
    pub mode: SessionMode,
    /// How many callers may have a session or process at once. Defaults to 500 sessions, or to one
    /// process for each 128 MiB of the pod's memory limit, with at least 4 and at most 32.
    #[serde(rename = "maxSessions")]
    pub max: Option<NonZeroU32>,
    /// How long a caller's session or process is kept without a call. Defaults to `30m`.
    #[serde(rename = "sessionIdle")]
    #[schemars(with = "Option<Interval>", transform = file_key("sessionIdleMs"))]
    pub idle: Option<Duration>,
}

/// Whether callers share an upstream's state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum SessionMode {
    /// Each principal and caller has its own MCP session, process or A2A contexts.
    #[default]
    PerCaller,
    /// All callers use the same session, process or contexts.
    Shared,
}

/// A family of MCP revisions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    /// The revisions up to 2025-11-25, which have sessions.
    Legacy,
    /// The revision 2026-07-28.
    Modern,
}

impl Protocol {
    /// The name that settings and flags use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Legacy => "legacy",
            Self::Modern => "modern",
        }
    }
}
