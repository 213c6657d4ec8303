//! Signing in at an OpenID Connect provider: the authorization code flow, with PKCE.
//!
//! `oauth2` makes the flow's requests. Discovery and the check of an ID token's signature are the
//! ones that the gateway uses for bearer tokens.

use custody_evidence::Secret;
use custody_plumbing::http::{describe, is_local_host};
use custody_plumbing::oidc::{KeySet, Provider, ProviderError, read_json};
use oauth2::basic::{
    BasicErrorResponse, BasicRevocationErrorResponse, BasicTokenIntrospectionResponse,
    BasicTokenType,
};
use oauth2::{
    AuthType, AuthUrl, AuthorizationCode, ClientId, ClientSecret, CsrfToken, ExtraTokenFields,
    HttpRequest, HttpResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope,
    StandardRevocableToken, StandardTokenResponse, TokenResponse, TokenUrl,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

type Tokens = StandardTokenResponse<IdToken, BasicTokenType>;
type OAuthClient = oauth2::Client<
    BasicErrorResponse,
    Tokens,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicRevocationErrorResponse,
>;

/// Why a sign-in failed.
#[derive(Debug, thiserror::Error)]
pub enum SignInError {
    /// The provider could not be reached, or its response was unusable.
    #[error("{0}")]
    Provider(String),
    /// The ID token is invalid, or was not issued for this attempt.
    #[error("the ID token is refused: {0}")]
    IdToken(String),
}

/// One sign-in's random values. A cookie keeps them while the browser is at the provider.
#[derive(Serialize, Deserialize)]
pub struct SignInAttempt {
    /// The callback must be rejected unless its `state` parameter equals this.
    pub state: String,
    nonce: String,
    verifier: PkceCodeVerifier,
}

/// A client of one provider.
pub struct RelyingParty<'a> {
    /// Sends the requests to the provider.
    pub http: &'a reqwest::Client,
    /// The issuer, exactly as its tokens spell it.
    pub issuer: &'a str,
    /// Our client id at the provider.
    pub client_id: &'a str,
    /// Where the provider sends the browser back to.
    pub redirect_uri: Url,
}

/// What a provider says about the user who signed in.
#[derive(Debug, Deserialize)]
pub struct Claims {
    /// The user's permanent id at this issuer.
    pub sub: String,
    /// Their email address.
    pub email: Option<String>,
    /// Their full name.
    pub name: Option<String>,
    email_verified: Option<Value>,
    nonce: Option<String>,
    azp: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
struct IdToken {
    id_token: String,
}

impl ExtraTokenFields for IdToken {}

impl Claims {
    /// Whether the provider has verified the address, if it says. Cognito sends this as a string.
    pub fn email_verified(&self) -> Option<bool> {
        self.email_verified.as_ref().map(|value| value == true || value == "true")
    }
}

impl RelyingParty<'_> {
    /// Starts a sign-in. Returns the URL to send the browser to, and the attempt to keep.
    pub async fn start(&self) -> Result<(Url, SignInAttempt), SignInError> {
        let provider = Provider::discover(self.http, self.issuer).await.map_err(failed)?;
        let auth_url = AuthUrl::from_url(endpoint(provider.authorization_endpoint.as_deref())?);
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let nonce = Secret::generate().expose().to_owned();
        let client = self.client().set_auth_uri(auth_url);
        let (url, state) = client
            .authorize_url(CsrfToken::new_random)
            .add_scopes(["openid", "email", "profile"].map(|name| Scope::new(name.into())))
            .add_extra_param("nonce", &nonce)
            .set_pkce_challenge(challenge)
            .url();
        Ok((url, SignInAttempt { state: state.into_secret(), nonce, verifier }))
    }

    /// Exchanges the `code` that the browser brought back for the claims about its user.
    pub async fn finish(
        &self,
        attempt: SignInAttempt,
        code: &str,
        client_secret: &Secret,
    ) -> Result<Claims, SignInError> {
        let provider = Provider::discover(self.http, self.issuer).await.map_err(failed)?;
        let methods = &provider.token_endpoint_auth_methods_supported;
        let has_basic = methods.is_empty() || methods.iter().any(|it| it == "client_secret_basic");
        let client = self
            .client()
            .set_client_secret(ClientSecret::new(client_secret.expose().into()))
            .set_auth_type(if has_basic { AuthType::BasicAuth } else { AuthType::RequestBody })
            .set_token_uri(TokenUrl::from_url(endpoint(provider.token_endpoint.as_deref())?));
        let exchange = client.exchange_code(AuthorizationCode::new(code.into()));
        let send = |request| request_tokens(self.http.clone(), request);
        let tokens = exchange.set_pkce_verifier(attempt.verifier).request_async(&send).await;
        let tokens = tokens.map_err(|error| failed(describe(&error)))?;

        let jwks = read_json(self.http.get(endpoint(Some(&provider.jwks_uri))?)).await;
        let keys = KeySet::new(provider.issuer, &jwks.map_err(failed)?);
        let id_token = &tokens.extra_fields().id_token;
        let claims = verify_id_token(&keys, id_token, self.client_id, &attempt.nonce)?;
        if claims.email.is_some() {
            return Ok(claims);
        }
        // The standard lets a provider leave the address out of the ID token.
        let request = self.http.get(endpoint(provider.userinfo_endpoint.as_deref())?);
        let request = request.bearer_auth(tokens.access_token().secret());
        let user_info: Claims = read_json(request).await.map_err(failed)?;
        (user_info.sub == claims.sub).then_some(user_info).ok_or_else(|| failed("two subjects"))
    }

    fn client(&self) -> OAuthClient {
        OAuthClient::new(ClientId::new(self.client_id.into()))
            .set_redirect_uri(RedirectUrl::from_url(self.redirect_uri.clone()))
    }
}

/// Sends the token request, and hands on only the two tokens. `oauth2` rejects a response over
/// members that we do not use, such as an `expires_in` that is a string.
async fn request_tokens(
    http: reqwest::Client,
    request: HttpRequest,
) -> Result<HttpResponse, ProviderError> {
    let (head, body) = request.into_parts();
    let sent = http.post(head.uri.to_string()).headers(head.headers).body(body);
    let response: Value = read_json(sent).await?;
    let (access, id) = (&response["access_token"], &response["id_token"]);
    let tokens = json!({ "access_token": access, "id_token": id, "token_type": "bearer" });
    Ok(HttpResponse::new(tokens.to_string().into()))
}

fn verify_id_token(
    keys: &KeySet,
    token: &str,
    client_id: &str,
    nonce: &str,
) -> Result<Claims, SignInError> {
    let claims: Claims =
        keys.verify(token, &[client_id]).map_err(|why| SignInError::IdToken(why.to_string()))?;
    let is_ours = claims.nonce.as_deref() == Some(nonce)
        && claims.azp.as_ref().is_none_or(|party| party == client_id);
    is_ours
        .then_some(claims)
        .ok_or_else(|| SignInError::IdToken("it is for another sign-in".into()))
}

/// Parses a URL to which secrets may be sent: `https`, or `http` on this machine.
pub fn secure_url(text: &str) -> Result<Url, String> {
    let is_secure = |url: &Url| match url.scheme() {
        "http" => url.host_str().is_some_and(is_local_host),
        scheme => scheme == "https",
    };
    Url::parse(text).ok().filter(is_secure).ok_or_else(|| format!("{text:?} is not an https URL"))
}

fn endpoint(url: Option<&str>) -> Result<Url, SignInError> {
    secure_url(url.ok_or_else(|| failed("its metadata lacks an endpoint"))?).map_err(failed)
}

fn failed(cause: impl ToString) -> SignInError {
    SignInError::Provider(cause.to_string())
}

#[cfg(test)]
mod tests {
    use custody_evidence::encoding::base64url;
    use custody_evidence::{PrivateKey, Time};
    use jsonwebtoken::{Algorithm, EncodingKey, Header};

    use super::*;

    fn sign(key: &PrivateKey, claims: &Value) -> String {
        let pem = key.to_pem();
        let body: String = pem.expose().lines().filter(|line| !line.starts_with('-')).collect();
        let key = EncodingKey::from_ed_der(&custody_evidence::encoding::from_base64(body).unwrap());
        jsonwebtoken::encode(&Header::new(Algorithm::EdDSA), claims, &key).unwrap()
    }

    #[test]
    fn an_id_token_counts_only_from_this_issuer_for_this_client_and_this_attempt() {
        let key = PrivateKey::generate();
        let jwk = json!({"kty": "OKP", "crv": "Ed25519", "x": base64url(key.public().as_bytes())});
        let keys = KeySet::new("https://idp".into(), &json!({"keys": [jwk]}));
        let now = Time::now().millis() / 1000;
        let good =
            json!({"iss": "https://idp", "aud": "us", "sub": "7", "nonce": "n", "exp": now + 600});
        assert_eq!(verify_id_token(&keys, &sign(&key, &good), "us", "n").unwrap().sub, "7");
        assert!(verify_id_token(&keys, &sign(&PrivateKey::generate(), &good), "us", "n").is_err());
        for (claim, value) in [
            ("iss", json!("https://other")),
            ("aud", json!("them")),
            ("azp", json!("them")),
            ("nonce", json!("m")),
            ("nonce", Value::Null),
            ("exp", json!(now - 600)),
        ] {
            let mut bad = good.clone();
            bad[claim] = value;
            assert!(verify_id_token(&keys, &sign(&key, &bad), "us", "n").is_err(), "{bad}");
        }
    }
}
