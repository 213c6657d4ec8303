//! The ways to reach an upstream, and the credentials that each takes.

use std::collections::BTreeMap;

use custody_evidence::Secret;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::schema::{HttpUrl, any_object, file_key, keyed_by};
use crate::{FixedArgs, OpenApi, SecretValue, StoredValue};

/// How an upstream is reached.
#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "there is only one for each upstream")]
pub enum Transport {
    /// An MCP server that the gateway starts as a child process.
    Stdio(Program),
    /// An MCP server over Streamable HTTP. The bridge of a `container` upstream is one of these.
    Mcp(Endpoint),
    /// A plain HTTP API.
    Rest(Rest),
    /// An agent that speaks A2A.
    A2a(A2a),
}

/// A placeholder that starts no program. Whoever reads an upstream from a document replaces it.
impl Default for Transport {
    fn default() -> Self {
        Self::Stdio(Program::default())
    }
}

/// A program to start.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Program {
    /// The program's name or path.
    pub command: String,
    /// The program's arguments.
    pub args: Vec<String>,
    /// The program's environment variables, in addition to the few harmless ones that it inherits.
    pub env: BTreeMap<String, Secret>,
}

/// An HTTP address and the credentials for it.
#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    /// The address.
    pub url: Url,
    /// The headers of every request, including static credentials. The names are in lower case.
    pub headers: BTreeMap<String, Secret>,
    /// How to obtain a bearer token, if one is needed.
    pub oauth: Option<OAuth>,
    /// PEM certificates to trust in addition to the public roots.
    pub ca: Option<String>,
}

/// The credentials for an HTTP upstream, as a document lists them.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
pub struct Access {
    /// The headers of every request.
    #[serde(flatten)]
    pub headers: Headers,
    /// A token to send as `Authorization: Bearer <token>`.
    #[serde(rename = "tokenFrom")]
    #[schemars(with = "Option<SecretValue>")]
    pub token: Option<Secret>,
    /// How to obtain a token from an OAuth server.
    pub oauth: Option<OAuth>,
    /// PEM certificates to trust in addition to the public roots.
    #[serde(rename = "caFrom")]
    #[schemars(with = "Option<StoredValue>")]
    pub ca: Option<String>,
}

impl Access {
    /// The endpoint at `url` with these credentials.
    pub fn endpoint(self, url: Url) -> Endpoint {
        let mut headers = self.headers.merge();
        if let Some(token) = self.token {
            let value = Secret::new(format!("Bearer {}", token.expose()));
            headers.insert("authorization".into(), value);
        }
        Endpoint { url, headers, oauth: self.oauth, ca: self.ca }
    }
}

/// The headers of every request to an upstream.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
pub struct Headers {
    /// Headers to send with every request. Put credentials in `headersFrom`.
    #[serde(rename = "headers", default)]
    #[schemars(with = "BTreeMap<String, String>", skip_serializing_if = "BTreeMap::is_empty")]
    pub literal: BTreeMap<String, Secret>,
    /// Headers whose whole values are kept in Secrets. A change to a Secret takes effect at once,
    /// and interrupts no call.
    #[serde(rename = "headersFrom", default)]
    #[schemars(with = "BTreeMap<String, SecretValue>", skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(transform = file_key("headerEnv"))]
    pub secret: BTreeMap<String, Secret>,
}

impl Headers {
    /// All headers by their names in lower case, so that a secret one replaces a literal one however
    /// the two are spelled.
    pub fn merge(self) -> BTreeMap<String, Secret> {
        let all = self.literal.into_iter().chain(self.secret);
        all.map(|(name, value)| (name.to_ascii_lowercase(), value)).collect()
    }
}

/// An OAuth client that obtains tokens for an upstream.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OAuth {
    /// The URL of the token endpoint.
    #[schemars(with = "HttpUrl")]
    pub token_url: Url,
    /// The client's id.
    pub client_id: String,
    /// The client's secret.
    #[serde(rename = "clientSecretFrom")]
    #[schemars(with = "SecretValue")]
    pub client_secret: Secret,
    /// The scopes to request.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<String>,
    /// The audience to request.
    pub audience: Option<String>,
    /// `clientCredentials` obtains a token for the gateway itself. `tokenExchange` exchanges the
    /// caller's token for one (RFC 8693).
    #[serde(default)]
    pub flow: OAuthFlow,
}

/// How the token for an upstream is obtained.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum OAuthFlow {
    /// The gateway obtains a token for itself.
    #[default]
    ClientCredentials,
    /// The gateway exchanges the caller's token for one, as RFC 8693 describes.
    TokenExchange,
}

/// A plain HTTP API, described as tools.
#[derive(Clone, Debug, PartialEq)]
pub struct Rest {
    /// The base URL, to which each tool's path is appended.
    pub endpoint: Endpoint,
    /// Tools that are described one by one.
    pub tools: Vec<RestTool>,
    /// Tools that are taken from an OpenAPI document.
    pub openapi: Option<OpenApi>,
}

/// A [`Rest`] without its credentials, which the two kinds of document keep in different places.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RestApi {
    /// The URL to which each tool's path is appended.
    #[schemars(with = "HttpUrl")]
    base_url: Url,
    /// Tools that are described one by one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1), transform = keyed_by("name"))]
    tools: Vec<RestTool>,
    /// Tools that are taken from an OpenAPI document.
    openapi: Option<OpenApi>,
}

impl RestApi {
    /// The transport that calls this API with the credentials in `access`.
    pub fn transport(self, access: Access) -> Transport {
        let Self { base_url, tools, openapi } = self;
        Transport::Rest(Rest { endpoint: access.endpoint(base_url), tools, openapi })
    }
}

/// One route of an HTTP API, as a tool.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RestTool {
    /// The tool's name.
    pub name: String,
    /// The path below the base URL. Each `{name}` is filled from the argument of that name.
    pub path: String,
    /// The description that agents see. Defaults to the method and path.
    pub description: Option<String>,
    /// The HTTP method. Defaults to GET.
    #[serde(default)]
    pub method: Method,
    /// The arguments that are sent in the query string. Defaults to all for GET and DELETE, and to
    /// none for other methods.
    pub query: Option<Vec<String>>,
    /// `json` sends the remaining arguments as a JSON body, and `none` sends no body. `form` sends them
    /// as a URL-encoded form, and writes nested values as `a[b][0]=c`, also in the query. Defaults to
    /// `json`.
    #[serde(default)]
    pub body: Body,
    /// With `body: form`, the only arguments that are sent in the form. Defaults to all that remain.
    pub form: Option<Vec<String>>,
    /// Arguments that the gateway adds to each call before the rules see it. An agent cannot change
    /// them. A string may be `$args.<key>`, `$grant.agent`, `$grant.principal` or
    /// `$operation.idempotencyKey`.
    pub fixed_args: Option<FixedArgs>,
    /// The header that carries a financial operation's idempotency key.
    pub idempotency_header: Option<String>,
    /// The JSON Schema of the arguments. Agents see it, but the gateway does not enforce it.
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
    /// The same arguments as a URL-encoded form, with brackets in the names of nested values.
    Form,
    /// No body.
    None,
}

/// An agent that speaks A2A.
#[derive(Clone, Debug, PartialEq)]
pub struct A2a {
    /// The address of the agent or of its card.
    pub endpoint: Endpoint,
    /// The agent's tools are named `<prefix>.send` and `<prefix>.card`.
    pub prefix: String,
}

/// An [`A2a`] without its credentials, which the two kinds of document keep in different places.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct A2aAgent {
    /// The URL of the agent or of its card.
    #[schemars(with = "HttpUrl")]
    url: Url,
    /// The agent's tools are named `<prefix>.send` and `<prefix>.card`. Defaults to `a2a`.
    prefix: Option<String>,
}

impl A2aAgent {
    /// The transport that calls this agent with the credentials in `access`.
    pub fn transport(self, access: Access) -> Transport {
        let prefix = self.prefix.unwrap_or_else(|| "a2a".into());
        Transport::A2a(A2a { endpoint: access.endpoint(self.url), prefix })
    }
}
