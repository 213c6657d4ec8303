//! An OpenID Connect provider: finding its keys, and pointing clients to it (RFC 9728).

use std::sync::Arc;

use async_trait::async_trait;
use custody_evidence::{Json, object};
use custody_plumbing::http::client;
use custody_plumbing::oidc::{Provider, read_json};
use custody_settings::Identity;
use url::Url;

use super::IdentityError;
use super::issuer::{IdentityClaims, Issuer, KeySource, PublishedKeys};
use crate::Authenticator;

/// Where a gateway describes itself to OAuth clients. They may add the path of its URL.
pub const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

/// The document at [`METADATA_PATH`], if users can sign in.
pub fn resource_metadata(settings: &Identity) -> Option<Json> {
    let provider = settings.oidc.as_ref()?;
    let metadata = object! {
        "resource": endpoint(settings.public_url.as_deref()?),
        "authorization_servers": vec![&*provider.issuer],
        "bearer_methods_supported": vec!["header"],
    };
    let scopes = (!provider.scopes.is_empty()).then(|| provider.scopes.clone());
    Some(metadata.with_some("scopes_supported", scopes).into())
}

/// Beneath the public URL, since an ingress may route nothing else to us.
fn metadata_url(settings: &Identity) -> Option<String> {
    let url = format!("{}{METADATA_PATH}", base(settings.public_url.as_deref()?));
    Url::parse(&url).ok().map(String::from)
}

fn base(public_url: &str) -> &str {
    public_url.trim_end_matches('/').trim_end_matches("/mcp")
}

/// The URL that an MCP client is given, and so the `resource` that it asks a token for.
fn endpoint(public_url: &str) -> String {
    format!("{}/mcp", base(public_url))
}

/// Checks the tokens of the provider in `settings`, if there is one.
pub fn provider(settings: &Identity) -> Result<Option<Arc<dyn Authenticator>>, IdentityError> {
    let Some(provider) = &settings.oidc else { return Ok(None) };
    let audiences = match (&provider.audience, settings.public_url.as_deref()) {
        (Some(audience), _) => vec![audience.clone()],
        (None, Some(url)) => vec![endpoint(url), url.to_owned()],
        (None, None) => return Err(IdentityError::NoAudience),
    };
    let naming = IdentityClaims::User {
        name: provider.username_claim.as_deref().unwrap_or("sub").to_owned(),
        groups: provider.groups_claim.as_deref().unwrap_or("groups").to_owned(),
    };
    let client = client(provider.ca.as_deref())?.build()?;
    let source =
        Discovery { client, issuer: provider.issuer.clone(), metadata_url: metadata_url(settings) };
    Ok(Some(Arc::new(Issuer::new(source, audiences, naming))))
}

struct Discovery {
    client: reqwest::Client,
    issuer: String,
    metadata_url: Option<String>,
}

#[async_trait]
impl KeySource for Discovery {
    fn name(&self) -> Option<&str> {
        Some(&self.issuer)
    }

    fn challenge(&self) -> Option<String> {
        Some(match &self.metadata_url {
            Some(url) => format!("Bearer resource_metadata=\"{url}\""),
            None => "Bearer".to_owned(),
        })
    }

    async fn fetch(&self) -> Result<PublishedKeys, String> {
        let provider = Provider::discover(&self.client, &self.issuer).await;
        let Provider { issuer, jwks_uri, .. } = provider.map_err(|error| error.to_string())?;
        let jwks = read_json(self.client.get(jwks_uri)).await.map_err(|error| error.to_string())?;
        Ok(PublishedKeys { issuer, jwks })
    }
}
