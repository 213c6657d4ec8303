use std::collections::BTreeMap;
use std::num::NonZeroU32;

use custody_settings::{OAuthFlow, Protocol, RestTool, SessionMode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::common::schema::{http_url, keyed_by, one_of, rule};
use crate::{Interval, PodOverrides, SecretValue, StoredValue, Variable};

/// A server whose tools the gateway offers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(transform = one_of(&["mcp", "rest", "a2a", "container"]))]
pub struct UpstreamSpec {
    /// Its name on receipts, in metrics and in the status.
    #[schemars(length(max = 63), transform = rule(
        "self.matches('^[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9])?$')",
        "must be letters and digits, with dashes, dots or underscores between them",
    ))]
    pub name: String,
    /// An MCP server over Streamable HTTP.
    pub mcp: Option<McpUpstream>,
    /// A plain HTTP API.
    pub rest: Option<RestUpstream>,
    /// An agent that speaks A2A.
    pub a2a: Option<A2aUpstream>,
    /// A stdio MCP server, which the operator runs in a pod of its own.
    pub container: Option<ContainerUpstream>,
    /// Text put before the name of each tool that has no alias.
    pub prefix: Option<String>,
    /// The names that agents, grants and rules use, by the upstream's own names.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub aliases: BTreeMap<String, String>,
    /// How long a call may take. Each kind of upstream has its own default.
    pub timeout: Option<Interval>,
    /// `perCaller`, the default, gives each principal and caller its own MCP session, process or A2A contexts. `shared` has them share.
    pub sessions: Option<SessionMode>,
    /// How many callers may have a session or process at once. Defaults to 500 sessions, or to one process for each 128 MiB of the pod's memory limit, from 4 to 32.
    pub max_sessions: Option<NonZeroU32>,
    /// How long a caller's session or process lasts without a call. Defaults to `30m`.
    pub session_idle: Option<Interval>,
    /// The era of MCP to speak to the server. By default the server is asked.
    pub protocol: Option<Protocol>,
}

/// What it takes to be let in by an HTTP upstream.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Access {
    /// Headers for every request. Put credentials in `headersFrom`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    /// Headers whose whole values are kept in Secrets. A change takes effect at once, and drops no call.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers_from: BTreeMap<String, SecretValue>,
    /// A token to send as `Authorization: Bearer <token>`.
    pub token_from: Option<SecretValue>,
    /// How to obtain a token from an OAuth server.
    pub oauth: Option<OAuthSpec>,
    /// PEM certificates to trust beside the public roots.
    pub ca_from: Option<StoredValue>,
}

/// An OAuth client that obtains tokens for an upstream.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct OAuthSpec {
    /// The token endpoint.
    #[schemars(transform = http_url)]
    pub token_url: String,
    /// The client's id.
    pub client_id: String,
    /// The client's secret.
    pub client_secret_from: SecretValue,
    /// The scopes to ask for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<String>,
    /// The audience to ask for.
    pub audience: Option<String>,
    /// `clientCredentials` for the gateway's own token, or `tokenExchange` for the caller's (RFC 8693).
    #[serde(default)]
    pub flow: OAuthFlow,
}

/// An MCP server over Streamable HTTP.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct McpUpstream {
    /// Its address.
    #[schemars(transform = http_url)]
    pub url: String,
    /// What it takes to be let in.
    #[serde(flatten)]
    pub access: Access,
}

/// A plain HTTP API, described as tools.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(transform = rule("has(self.tools) || has(self.openapi)", "describe the API in tools or in openapi"))]
pub struct RestUpstream {
    /// The address below which each tool's path lies.
    #[schemars(transform = http_url)]
    pub base_url: String,
    /// Tools described one by one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1), transform = keyed_by("name"))]
    pub tools: Vec<RestTool>,
    /// Tools taken from an OpenAPI document.
    pub openapi: Option<OpenApiSpec>,
    /// What it takes to be let in.
    #[serde(flatten)]
    pub access: Access,
}

/// Chosen operations of an OpenAPI document.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct OpenApiSpec {
    /// The document, as JSON or YAML.
    pub document_from: StoredValue,
    /// The `operationId`s that become tools.
    #[schemars(length(min = 1))]
    pub operations: Vec<String>,
}

/// An agent that speaks A2A.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct A2aUpstream {
    /// The agent's address, or its card's.
    #[schemars(transform = http_url)]
    pub url: String,
    /// Its tools are `<prefix>.send` and `<prefix>.card`. Defaults to `a2a`.
    pub prefix: Option<String>,
    /// What it takes to be let in.
    #[serde(flatten)]
    pub access: Access,
}

/// A stdio MCP server. Only the gateway can reach its pod, which has no Kubernetes token.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ContainerUpstream {
    /// The image. It needs no shell, and must be able to run as any user with only `/tmp` writable.
    #[schemars(length(min = 1))]
    pub image: String,
    /// The program and its first arguments. The image's entrypoint is not used.
    #[schemars(length(min = 1))]
    pub command: Vec<String>,
    /// More arguments.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    /// The program's variables. Their values reach this pod alone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 128), transform = keyed_by("name"))]
    pub env: Vec<Variable>,
    /// Let the pod open no connections at all.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub deny_egress: bool,
    /// Changes to its pod.
    pub pod: Option<PodOverrides>,
}
