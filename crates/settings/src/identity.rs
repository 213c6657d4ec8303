//! The settings that say how callers are identified.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::schema::http_url;

/// How callers prove that they hold a grant, other than with its token.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    /// Accept a signed grant that names no holder from callers on the network. Anybody who has seen
    /// one of its receipts can then use that grant.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub accept_unbound_grants: bool,
    /// The URL at which clients outside the cluster reach the gateway, without `/mcp`.
    #[schemars(transform = http_url)]
    pub public_url: Option<String>,
    /// The OpenID Connect provider that identifies the `subjects` of grants.
    pub oidc: Option<Oidc>,
}

/// An OpenID Connect provider whose access tokens identify callers.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Oidc {
    /// The issuer's URL. Its discovery document must be served under this URL.
    pub issuer: String,
    /// The audience that tokens must name. Defaults to `publicUrl`, with or without `/mcp`.
    pub audience: Option<String>,
    /// The claim that names the user. Defaults to `sub`.
    pub username_claim: Option<String>,
    /// The claim that lists the user's groups. Defaults to `groups`.
    pub groups_claim: Option<String>,
    /// The OAuth scopes that clients should request, if the provider issues those claims only with
    /// them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<String>,
    /// PEM certificates to trust for the provider, in addition to the public roots.
    pub ca: Option<String>,
}
