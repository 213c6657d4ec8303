//! Tokens for an upstream: the gateway's own (client credentials) or the caller's (RFC 8693).

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use custody_evidence::{Digest, Json, Secret};
use custody_plumbing::http::{client, describe, read_body};
use custody_settings::{OAuth, OAuthFlow};
use http::{HeaderValue, Response};
use parking_lot::Mutex;
use tokio::time::Instant;
use url::form_urlencoded::byte_serialize;

use super::CallError;
use super::endpoint::{Actor, secret_header};
use crate::secrets::{Registration, register_token};
use crate::wire::compression::decompress;

const EXCHANGE: &str = "urn:ietf:params:oauth:grant-type:token-exchange";
const ACCESS_TOKEN: &str = "urn:ietf:params:oauth:token-type:access_token";
const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_ANSWER: usize = 256 << 10;
const MAX_ERROR_CODE: usize = 60;
/// In seconds, for a token that comes without `expires_in`, and at most.
const ASSUMED_LIFETIME: u64 = 300;
const MAX_LIFETIME: u64 = 24 * 3600;
/// Beyond this many callers the cache starts afresh.
pub const MAX_SUBJECTS: usize = 4096;

/// Locked while a token is fetched, so that concurrent calls share one request.
type Slot = Arc<tokio::sync::Mutex<Option<Token>>>;

pub struct Tokens {
    settings: OAuth,
    client: reqwest::Client,
    /// By the hash of the caller's token; the gateway's own has none.
    cache: Mutex<HashMap<Option<Digest>, Slot>>,
}

struct Token {
    header: HeaderValue,
    renew_at: Instant,
    _registration: Registration,
}

impl Tokens {
    pub fn new(settings: &OAuth, ca: Option<&str>) -> Result<Self, String> {
        let builder = client(ca).map_err(|error| error.to_string())?;
        let client = builder.timeout(TIMEOUT).build().map_err(|error| describe(&error))?;
        Ok(Self { settings: settings.clone(), client, cache: Mutex::default() })
    }

    /// The token to exchange, if any. A caller without one never gets the gateway's own.
    pub fn subject<'a>(&self, actor: Actor<'a>) -> Result<Option<&'a Secret>, CallError> {
        match (self.settings.flow, actor) {
            (OAuthFlow::ClientCredentials, _) | (_, Actor::Gateway) => Ok(None),
            (_, Actor::Caller(Some(token))) => Ok(Some(token)),
            (_, Actor::Caller(None)) => Err(CallError::not_sent(
                "this upstream acts as the caller, who must sign in with an OIDC or ServiceAccount token",
            )),
        }
    }

    /// An `Authorization` value that is fresh, and is not the one that was just `rejected`.
    pub async fn get(
        &self,
        actor: Actor<'_>,
        rejected: Option<&HeaderValue>,
    ) -> Result<HeaderValue, CallError> {
        let subject = self.subject(actor)?;
        let slot = self.slot(subject.map(Secret::hash));
        let mut cached = slot.lock().await;
        let usable = cached
            .take()
            .filter(|token| Instant::now() < token.renew_at && Some(&token.header) != rejected);
        let token = match usable {
            Some(token) => token,
            None => self.fetch(subject).await.map_err(|why| {
                CallError::NotSent(format!("cannot obtain an OAuth token: {why}"))
            })?,
        };
        Ok(cached.insert(token).header.clone())
    }

    fn slot(&self, subject: Option<Digest>) -> Slot {
        let mut cache = self.cache.lock();
        if cache.len() > MAX_SUBJECTS {
            cache.clear();
        }
        cache.entry(subject).or_default().clone()
    }

    async fn fetch(&self, subject: Option<&Secret>) -> Result<Token, String> {
        let OAuth { token_url, client_id, client_secret, scopes, audience, .. } = &self.settings;
        let scope = scopes.join(" ");
        let mut form = match subject {
            None => vec![("grant_type", "client_credentials")],
            Some(token) => vec![
                ("grant_type", EXCHANGE),
                ("subject_token", token.expose()),
                ("subject_token_type", ACCESS_TOKEN),
            ],
        };
        form.extend((!scope.is_empty()).then_some(("scope", scope.as_str())));
        form.extend(audience.as_deref().map(|audience| ("audience", audience)));
        // RFC 6749 has both halves of the Basic credential form-encoded first.
        let encoded = |text: &str| byte_serialize(text.trim().as_bytes()).collect::<String>();
        let request = self
            .client
            .post(token_url.clone())
            .basic_auth(encoded(client_id), Some(encoded(client_secret.expose())));

        let asked = Instant::now();
        let response =
            request.form(&form).send().await.map_err(|error| describe(&error.without_url()))?;
        let status = response.status();
        let body = decompress(Response::from(response).map(Body::new)).into_body();
        let body = read_body(body, MAX_ANSWER).await.map_err(|error| error.to_string())?;
        let answer = Json::parse(body).unwrap_or_default();
        let token = answer["access_token"].as_str().filter(|_| status.is_success());
        let header = token.and_then(|token| secret_header(&format!("Bearer {token}")));
        let Some((token, header)) = token.zip(header) else {
            // Only the code is shown. Anything else may quote a credential, and a cut could hide
            // that from masking.
            let code = answer["error"].as_str().filter(|code| code.len() <= MAX_ERROR_CODE);
            let code = code.unwrap_or("no access_token");
            return Err(format!("the token endpoint answered {status}: {code}"));
        };
        let seconds = answer["expires_in"].as_u64().or_else(|| answer["expires_in"].parse_str());
        let lifetime = Duration::from_secs(seconds.unwrap_or(ASSUMED_LIFETIME).min(MAX_LIFETIME));
        let _registration = register_token(token, subject);
        Ok(Token { header, renew_at: asked + lifetime * 4 / 5, _registration })
    }
}
