//! The upstreams of a CustodyPolicy.

use custody_settings::schema::{HttpUrl, keyed_by, one_of, rule};
use custody_settings::{A2aAgent, Access, Protocol, RestApi, Unresolved, Upstream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::{Interval, PodOverrides, Variable};

/// A server whose tools the gateway offers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = one_of(&["mcp", "rest", "a2a", "container"]))]
pub struct UpstreamSpec {
    /// The upstream's name in receipts, metrics and the status.
    #[schemars(length(max = 63), transform = rule(
        "self.matches('^[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9])?$')",
        "must be letters and digits, with dashes, dots or underscores between them",
    ))]
    pub name: String,
    /// An MCP server over Streamable HTTP.
    pub mcp: Option<Unresolved<McpUpstream>>,
    /// A plain HTTP API.
    pub rest: Option<Unresolved<RestUpstream>>,
    /// An agent that speaks A2A.
    pub a2a: Option<Unresolved<A2aUpstream>>,
    /// A stdio MCP server, which the operator runs in a pod of its own.
    pub container: Option<ContainerUpstream>,
    /// The settings that every kind of upstream has.
    #[serde(flatten)]
    pub settings: Unresolved<Upstream>,
}

impl UpstreamSpec {
    /// The value of `maxSessions`.
    pub fn max_sessions(&self) -> Option<u32> {
        self.settings.get("/maxSessions")
    }

    /// The value of `sessionIdle`.
    pub fn session_idle(&self) -> Option<Interval> {
        self.settings.get("/sessionIdle")
    }

    /// The value of `protocol`.
    pub fn protocol(&self) -> Option<Protocol> {
        self.settings.get("/protocol")
    }

    /// Replaces the upstream's URL. Returns false for a `container`, which has none.
    pub fn set_url(&mut self, url: &str) -> bool {
        self.mcp.iter_mut().for_each(|mcp| mcp.set("url", url));
        self.rest.iter_mut().for_each(|rest| rest.set("baseUrl", url));
        self.a2a.iter_mut().for_each(|a2a| a2a.set("url", url));
        self.container.is_none()
    }
}

/// An MCP server over Streamable HTTP.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct McpUpstream {
    /// The URL of the server's MCP endpoint.
    #[schemars(with = "HttpUrl")]
    pub(crate) url: Url,
    #[serde(flatten)]
    pub(crate) access: Access,
}

/// A plain HTTP API, described as tools.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[schemars(transform = rule("has(self.tools) || has(self.openapi)", "describe the API in tools or in openapi"))]
pub struct RestUpstream {
    #[serde(flatten)]
    pub(crate) api: RestApi,
    #[serde(flatten)]
    pub(crate) access: Access,
}

/// An agent that speaks A2A.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct A2aUpstream {
    #[serde(flatten)]
    pub(crate) agent: A2aAgent,
    #[serde(flatten)]
    pub(crate) access: Access,
}

/// A stdio MCP server. Only the gateway can reach its pod, which has no Kubernetes token.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ContainerUpstream {
    /// The container image. It needs no shell, but must be able to run as any user with only `/tmp`
    /// writable.
    #[schemars(length(min = 1))]
    pub image: String,
    /// The program and its first arguments. The image's entrypoint is not used.
    #[schemars(length(min = 1))]
    pub command: Vec<String>,
    /// Additional arguments for the program.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    /// The program's environment variables. Only this pod receives their values.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 128), transform = keyed_by("name"))]
    pub env: Vec<Variable>,
    /// Block all outgoing connections from the pod.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub deny_egress: bool,
    /// Customizes the upstream's pod.
    pub pod: Option<PodOverrides>,
}
