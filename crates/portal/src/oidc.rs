//! Signing in at a tenant's OpenID Connect provider: the code flow, with PKCE.

use custody_evidence::encoding::base64url;
use custody_evidence::{Digest, Secret};
use custody_plumbing::http::is_local_host;
use custody_plumbing::oidc::{KeySet, Provider, read_json};
use reqwest::Client;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::{Url, form_urlencoded};

use crate::accounts::Identity;
use crate::{PortalError, Result, Sso, input};

/// What the browser keeps for us while it is at the provider.
#[derive(Serialize, Deserialize)]
pub struct Attempt {
    pub tenant: String,
    pub state: String,
    nonce: String,
    verifier: String,
}

/// The portal, as a client of one tenant's provider.
pub struct RelyingParty<'a> {
    pub client: &'a Client,
    pub sso: &'a Sso,
    pub redirect_uri: String,
}

#[derive(Deserialize)]
struct Tokens {
    id_token: Secret,
    access_token: Secret,
}

#[derive(Debug, Deserialize)]
struct Claims {
    sub: String,
    nonce: Option<String>,
    azp: Option<String>,
    email: Option<String>,
    email_verified: Option<Value>,
    name: Option<String>,
}

impl Attempt {
    pub fn new(tenant: String) -> Self {
        let random = || Secret::generate().expose().to_owned();
        Self { tenant, state: random(), nonce: random(), verifier: random() }
    }
}

impl RelyingParty<'_> {
    /// Where to send the browser.
    pub async fn authorization_url(&self, attempt: &Attempt) -> Result<Url> {
        let mut url = endpoint(self.discover().await?.authorization_endpoint.as_deref())?;
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("scope", "openid email profile"),
            ("client_id", &self.sso.client_id),
            ("redirect_uri", &self.redirect_uri),
            ("state", &attempt.state),
            ("nonce", &attempt.nonce),
            ("code_challenge", &base64url(Digest::of(&attempt.verifier).0)),
            ("code_challenge_method", "S256"),
        ]);
        Ok(url)
    }

    /// Trades the code that the browser brought back for the identity of its user.
    pub async fn identify(
        &self,
        attempt: &Attempt,
        code: &str,
        secret: &Secret,
    ) -> Result<Identity> {
        let provider = self.discover().await?;
        let tokens = self.redeem(&provider, attempt, code, secret).await?;
        let jwks = read_json(self.client.get(endpoint(Some(&provider.jwks_uri))?)).await;
        let keys = KeySet::new(provider.issuer, &jwks.map_err(failed)?);
        let mut claims = check(&keys, &tokens.id_token, &self.sso.client_id, &attempt.nonce)?;
        if claims.email.is_none() {
            // The standard lets a provider keep the address out of the token.
            let request = self.client.get(endpoint(provider.userinfo_endpoint.as_deref())?);
            let more = read_json(request.bearer_auth(tokens.access_token.expose())).await;
            let more: Claims = more.map_err(failed)?;
            claims =
                (more.sub == claims.sub).then_some(more).ok_or_else(|| failed("two subjects"))?;
        }
        claims.identity()
    }

    async fn discover(&self) -> Result<Provider> {
        Provider::discover(self.client, &self.sso.issuer).await.map_err(failed)
    }

    async fn redeem(
        &self,
        provider: &Provider,
        attempt: &Attempt,
        code: &str,
        secret: &Secret,
    ) -> Result<Tokens> {
        let (id, secret) = (&*self.sso.client_id, secret.expose());
        let mut request = self.client.post(endpoint(provider.token_endpoint.as_deref())?);
        let mut form = vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &self.redirect_uri),
            ("code_verifier", &attempt.verifier),
        ];
        let methods = &provider.token_endpoint_auth_methods_supported;
        if methods.is_empty() || methods.iter().any(|method| method == "client_secret_basic") {
            // RFC 6749 has both parts form-encoded before they are joined.
            let encode =
                |text: &str| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()));
            request = request.basic_auth(encode(id), Some(encode(secret)));
        } else {
            form.extend([("client_id", id), ("client_secret", secret)]);
        }
        read_json(request.form(&form)).await.map_err(failed)
    }
}

/// The claims of an ID token that the provider made for this client and this attempt.
fn check(keys: &KeySet, token: &Secret, client_id: &str, nonce: &str) -> Result<Claims> {
    let refuse = |why: &str| PortalError::Unauthorized(format!("the ID token is refused: {why}"));
    let claims: Claims =
        keys.verify(token.expose(), &[client_id]).map_err(|error| refuse(&error.to_string()))?;
    let is_ours = claims.nonce.as_deref() == Some(nonce)
        && claims.azp.as_ref().is_none_or(|party| party == client_id);
    is_ours.then_some(claims).ok_or_else(|| refuse("it is for another sign-in"))
}

impl Claims {
    fn identity(self) -> Result<Identity> {
        let lacks = |claim| PortalError::Forbidden(format!("your provider gave no usable {claim}"));
        let email = self.email.and_then(|text| text.parse().ok());
        let has_subject = (1..=255).contains(&self.sub.len()) && !self.sub.contains('\0');
        Ok(Identity {
            subject: has_subject.then_some(self.sub).ok_or_else(|| lacks("subject"))?,
            email: email.ok_or_else(|| lacks("email address"))?,
            // Cognito sends it as text.
            email_verified: self.email_verified.map(|said| said == true || said == "true"),
            name: self.name.and_then(|name| input::line(&name).ok().map(str::to_owned)),
        })
    }
}

/// An address to which secrets may be sent.
pub fn secure_url(text: &str) -> Result<Url, String> {
    let is_secure = |url: &Url| match url.scheme() {
        "http" => url.host_str().is_some_and(is_local_host),
        scheme => scheme == "https",
    };
    Url::parse(text).ok().filter(is_secure).ok_or_else(|| format!("{text:?} is not an https URL"))
}

fn endpoint(url: Option<&str>) -> Result<Url> {
    secure_url(url.ok_or_else(|| failed("its metadata lacks an endpoint"))?).map_err(failed)
}

fn failed(cause: impl ToString) -> PortalError {
    PortalError::Remote("the identity provider", cause.to_string())
}

#[cfg(test)]
mod tests {
    use custody_evidence::{PrivateKey, Time};
    use jsonwebtoken::{Algorithm, EncodingKey, Header};
    use serde_json::json;

    use super::*;

    fn sign(key: &PrivateKey, claims: &Value) -> Secret {
        let pem = key.to_pem();
        let body: String = pem.expose().lines().filter(|line| !line.starts_with('-')).collect();
        let key = EncodingKey::from_ed_der(&custody_evidence::encoding::from_base64(body).unwrap());
        Secret::new(jsonwebtoken::encode(&Header::new(Algorithm::EdDSA), claims, &key).unwrap())
    }

    #[test]
    fn an_id_token_counts_only_from_this_issuer_for_this_client_and_this_attempt() {
        let key = PrivateKey::generate();
        let jwk = json!({"kty": "OKP", "crv": "Ed25519", "x": base64url(key.public().as_bytes())});
        let keys = KeySet::new("https://idp".into(), &json!({"keys": [jwk]}));
        let now = Time::now().millis() / 1000;
        let good =
            json!({"iss": "https://idp", "aud": "us", "sub": "7", "nonce": "n", "exp": now + 600});
        assert_eq!(check(&keys, &sign(&key, &good), "us", "n").unwrap().sub, "7");
        assert!(check(&keys, &sign(&PrivateKey::generate(), &good), "us", "n").is_err());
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
            assert!(check(&keys, &sign(&key, &bad), "us", "n").is_err(), "{bad}");
        }
    }
}
