use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use custody_evidence::Secret;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

/// A server whose tools the gateway offers.
#[derive(Clone, Debug, PartialEq)]
pub struct Upstream {
    /// Its name, which receipts show when there are several.
    pub name: String,
    /// How it is reached.
    pub transport: Transport,
    /// Text put before the name of each of its tools that has no alias.
    pub prefix: Option<String>,
    /// The names that agents, grants and the policy use, by the upstream's own names.
    pub aliases: BTreeMap<String, String>,
    /// How long a call may take. Each transport has its own default.
    pub timeout: Option<Duration>,
    /// How its callers are kept apart.
    pub sessions: Sessions,
    /// The era of MCP to speak to it. By default it is asked.
    pub protocol: Option<Protocol>,
}

impl Upstream {
    /// An upstream with the defaults.
    pub fn new(name: impl Into<String>, transport: Transport) -> Self {
        Self {
            name: name.into(),
            transport,
            prefix: None,
            aliases: BTreeMap::new(),
            timeout: None,
            sessions: Sessions::default(),
            protocol: None,
        }
    }

    /// Its [`timeout`](Self::timeout), or its transport's default.
    pub fn call_timeout(&self) -> Duration {
        self.timeout.unwrap_or(Duration::from_secs(match self.transport {
            Transport::Stdio(_) | Transport::Mcp(_) => 600,
            Transport::Rest(_) => 30,
            Transport::A2a(_) => 120,
        }))
    }

    /// Refuses settings for sessions that could have no effect.
    pub fn check_sessions(&self) -> Result<(), &'static str> {
        let is_mcp = matches!(self.transport, Transport::Stdio(_) | Transport::Mcp(_));
        let Sessions { max, idle, .. } = self.sessions;
        if !is_mcp && (self.protocol.is_some() || max.is_some() || idle.is_some()) {
            Err(
                "only an MCP server has a protocol, a number of sessions or an idle time; remove them",
            )
        } else if idle.is_some_and(|idle| idle < Duration::from_secs(1)) {
            Err("a session's idle time must be at least a second")
        } else {
            Ok(())
        }
    }
}

/// How the callers of an upstream that keeps state are kept apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sessions {
    /// Whether they are.
    pub mode: SessionMode,
    /// How many callers may have a session or process at once. Each transport has its own default.
    pub max: Option<NonZeroU32>,
    /// How long one lasts without a call, in place of the default.
    pub idle: Option<Duration>,
}

/// Whether callers share what an upstream remembers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum SessionMode {
    /// Each principal and caller has its own MCP session, process or A2A contexts.
    #[default]
    PerCaller,
    /// All callers share them.
    Shared,
}

/// An era of MCP.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    /// The revisions up to 2025-11-25, which have sessions.
    Legacy,
    /// The revision 2026-07-28.
    Modern,
}

impl Protocol {
    /// As settings and flags spell it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Legacy => "legacy",
            Self::Modern => "modern",
        }
    }
}

/// The kinds of upstream.
#[derive(Clone, Debug, PartialEq)]
pub enum Transport {
    /// An MCP server that the gateway starts as a child.
    Stdio(Program),
    /// An MCP server over Streamable HTTP. A `container` upstream is one of these, behind its bridge.
    Mcp(Endpoint),
    /// A plain HTTP API.
    Rest(Rest),
    /// An agent that speaks A2A.
    A2a(A2a),
}

/// A program to start.
#[derive(Clone, Debug, PartialEq)]
pub struct Program {
    /// Its name or path.
    pub command: String,
    /// Its arguments.
    pub args: Vec<String>,
    /// Its variables, beside the few harmless ones that it inherits.
    pub env: BTreeMap<String, Secret>,
}

/// An HTTP address and what it takes to be let in.
#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    /// The address.
    pub url: Url,
    /// Headers for every request, static credentials among them.
    pub headers: BTreeMap<String, Secret>,
    /// How to obtain a bearer token, if one is needed.
    pub oauth: Option<OAuth>,
    /// PEM certificates to trust beside the public roots.
    pub ca: Option<String>,
}

/// An OAuth client that obtains tokens for an upstream.
#[derive(Clone, Debug, PartialEq)]
pub struct OAuth {
    /// The token endpoint.
    pub token_url: Url,
    /// The client's id.
    pub client_id: String,
    /// The client's secret.
    pub client_secret: Secret,
    /// The scopes to ask for.
    pub scopes: Vec<String>,
    /// The audience to ask for.
    pub audience: Option<String>,
    /// Whose token it is.
    pub flow: OAuthFlow,
}

/// Whose token an upstream gets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum OAuthFlow {
    /// The gateway's own.
    #[default]
    ClientCredentials,
    /// The caller's, by RFC 8693 token exchange.
    TokenExchange,
}

/// A plain HTTP API, described as tools.
#[derive(Clone, Debug, PartialEq)]
pub struct Rest {
    /// The base address, below which each tool's path lies.
    pub endpoint: Endpoint,
    /// Tools described one by one.
    pub tools: Vec<RestTool>,
    /// Tools taken from an OpenAPI document.
    pub openapi: Option<OpenApi>,
}

/// Chosen operations of an OpenAPI document.
#[derive(Clone, Debug, PartialEq)]
pub struct OpenApi {
    /// The document's text, JSON or YAML.
    pub document: String,
    /// The `operationId`s that become tools.
    pub operations: Vec<String>,
}

/// One route of an HTTP API, as a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RestTool {
    /// The tool's name.
    pub name: String,
    /// The path below the base URL. Each `{name}` is filled from the argument of that name.
    pub path: String,
    /// What the agent is told of the tool. Defaults to the method and path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The HTTP method. Defaults to GET.
    #[serde(default)]
    pub method: Method,
    /// The arguments that go in the query. Defaults to all for GET and DELETE, and to none otherwise.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub query: Option<Vec<String>>,
    /// Whether the other arguments are sent as a JSON body. Defaults to `json`.
    #[serde(default)]
    pub body: Body,
    /// The header that carries a financial operation's idempotency key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idempotency_header: Option<String>,
    /// The JSON Schema of the arguments. Agents see it; it is not enforced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub input_schema: Option<serde_json::Value>,
}

/// An HTTP method.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Method {
    #[default]
    Get,
    Post,
    Put,
    Patch,
    Delete,
}

/// The body of a REST request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Body {
    /// The arguments that are neither in the path nor in the query, as a JSON object.
    #[default]
    Json,
    /// No body.
    None,
}

/// An agent that speaks A2A.
#[derive(Clone, Debug, PartialEq)]
pub struct A2a {
    /// The agent's address, or its card's.
    pub endpoint: Endpoint,
    /// Its tools are `<prefix>.send` and `<prefix>.card`.
    pub prefix: String,
}

fn any_object(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}
