use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How callers prove that they hold a grant, beyond its token.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    /// Take grants that name no holder from anywhere, not only over stdio and loopback.
    pub accept_unbound_grants: bool,
    /// The address under which clients reach the gateway.
    pub public_url: Option<String>,
    /// The provider that vouches for users and groups.
    pub oidc: Option<Oidc>,
}

/// An OpenID Connect provider whose access tokens identify callers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Oidc {
    /// The issuer's URL, under which its discovery document is served.
    pub issuer: String,
    /// The audience that tokens must name. Defaults to `publicUrl`, with or without `/mcp`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub audience: Option<String>,
    /// The claim that names the user. Defaults to `sub`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub username_claim: Option<String>,
    /// The claim that lists the user's groups. Defaults to `groups`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub groups_claim: Option<String>,
    /// The OAuth scopes that clients should ask for, if the provider needs any to issue those claims.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<String>,
    /// PEM certificates to trust for the provider, beside the public roots.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ca: Option<String>,
}
