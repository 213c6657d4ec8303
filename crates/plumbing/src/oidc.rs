//! Discovers an OpenID Connect provider's endpoints, and verifies tokens against its keys.

use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation};
use reqwest::{Client, RequestBuilder};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::http::{describe, read_response};

const MAX_DOCUMENT_BYTES: usize = 1 << 20;
const CLOCK_SKEW_SECONDS: u64 = 10;

/// Why a provider gave no usable answer.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ProviderError(String);

/// Why a token is invalid.
#[derive(Debug, thiserror::Error)]
pub enum JwtError {
    /// It names a key that the issuer does not publish.
    #[error("its issuer publishes no such key")]
    UnknownKey,
    /// Its form, its signature or one of its claims is wrong.
    #[error(transparent)]
    Invalid(#[from] jsonwebtoken::errors::Error),
}

/// A provider's discovery document.
#[derive(Deserialize)]
pub struct Provider {
    /// The `iss` of its tokens.
    pub issuer: String,
    /// Where its keys are.
    pub jwks_uri: String,
    /// Where users sign in.
    pub authorization_endpoint: Option<String>,
    /// Where a code is traded for tokens.
    pub token_endpoint: Option<String>,
    /// Where an access token is traded for claims.
    pub userinfo_endpoint: Option<String>,
    /// The ways in which a client may authenticate.
    #[serde(default)]
    pub token_endpoint_auth_methods_supported: Vec<String>,
}

impl Provider {
    /// Fetches the metadata of `issuer`, which must name it.
    pub async fn discover(client: &Client, issuer: &str) -> Result<Self, ProviderError> {
        let url = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
        let provider: Self = read_json(client.get(&url)).await?;
        if provider.issuer != issuer {
            let named = provider.issuer;
            return Err(ProviderError(format!(
                "{url} names the issuer {named:?}; the configured issuer must be exactly that"
            )));
        }
        Ok(provider)
    }
}

/// Sends a request to a provider and reads its answer.
pub async fn read_json<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, ProviderError> {
    let response = request.send().await.map_err(|error| ProviderError(describe(&error)))?;
    let (url, status) = (response.url().clone(), response.status());
    let failed = |cause: String| ProviderError(format!("{url}: {cause}"));
    let body = read_response(response, MAX_DOCUMENT_BYTES).await;
    let body = body.map_err(|error| failed(error.to_string()))?;
    if !status.is_success() {
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        return Err(failed(format!("{status} {}", answer["error"].as_str().unwrap_or_default())));
    }
    serde_json::from_slice(&body).map_err(|error| failed(error.to_string()))
}

/// An issuer's public signing keys.
pub struct KeySet {
    /// The `iss` of the tokens that they sign.
    pub issuer: String,
    by_id: Vec<(Option<String>, DecodingKey)>,
}

impl KeySet {
    /// Reads a JSON Web Key Set, leaving out what is not a public signing key of a kind that we know.
    pub fn new(issuer: String, jwks: &Value) -> Self {
        let usable = |json: &Value| {
            let jwk = Jwk::deserialize(json).ok()?;
            let key = DecodingKey::from_jwk(&jwk).ok()?;
            let signs = jwk.common.public_key_use != Some(PublicKeyUse::Encryption);
            (signs && key.family() != AlgorithmFamily::Hmac).then_some((jwk.common.key_id, key))
        };
        let by_id = jwks["keys"].as_array().into_iter().flatten().filter_map(usable).collect();
        Self { issuer, by_id }
    }

    /// The key that a token with this `kid` is checked against.
    pub fn find(&self, id: Option<&str>) -> Option<&DecodingKey> {
        match (&self.by_id[..], id) {
            ([(_, only)], None) => Some(only),
            (keys, _) => keys.iter().find(|(known, _)| known.as_deref() == id).map(|(_, key)| key),
        }
    }

    /// The claims of a token that this issuer signed for one of `audiences`, and that is valid now.
    pub fn verify<T: DeserializeOwned>(
        &self,
        token: &str,
        audiences: &[impl ToString],
    ) -> Result<T, JwtError> {
        let header = jsonwebtoken::decode_header(token)?;
        let key = self.find(header.kid.as_deref()).ok_or(JwtError::UnknownKey)?;
        let mut rules = Validation::new(header.alg);
        // The key decides on the algorithm, not the token.
        rules.algorithms = key.family().algorithms().to_vec();
        rules.set_required_spec_claims(&["exp", "iss", "aud"]);
        rules.set_issuer(&[&self.issuer]);
        rules.set_audience(audiences);
        (rules.leeway, rules.validate_nbf) = (CLOCK_SKEW_SECONDS, true);
        Ok(jsonwebtoken::decode(token, key, &rules)?.claims)
    }
}
