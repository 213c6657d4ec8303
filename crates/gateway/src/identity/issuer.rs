//! One issuer of tokens: its keys, and the tokens that were already checked against them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use custody_evidence::{Digest, Json, Time};
use custody_plumbing::oidc::{JwtError, KeySet};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{TokenData, dangerous};
use parking_lot::RwLock;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::{Groups, TokenError};
use crate::{Authenticator, Identity};

/// How long keys, and a token checked against them, are believed. A key that its issuer withdraws
/// stops working within twice this time.
const CACHE_TTL: Duration = Duration::from_secs(300);
/// Anybody can send a token with an unknown key id, so that must not cause a fetch each time.
const MIN_FETCH_INTERVAL: Duration = Duration::from_secs(5);
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_CACHED_TOKENS: usize = 10_000;

/// What an issuer publishes.
pub struct PublishedKeys {
    /// The `iss` of its tokens.
    pub issuer: String,
    /// Its JSON Web Key Set.
    pub jwks: Json,
}

/// A way to fetch an issuer's keys.
#[async_trait]
pub trait KeySource: Send + Sync {
    /// Fetches them afresh. The error is for a log line.
    async fn fetch(&self) -> Result<PublishedKeys, String>;

    /// The `iss` of its tokens, if that is known without a fetch.
    fn name(&self) -> Option<&str> {
        None
    }

    /// The `WWW-Authenticate` value that sends a client there, if clients can sign in.
    fn challenge(&self) -> Option<String> {
        None
    }
}

/// Which claims name the caller.
pub(super) enum IdentityClaims {
    ServiceAccount,
    User { name: String, groups: String },
}

/// Checks the tokens that one issuer makes for one audience.
pub struct Issuer {
    source: Box<dyn KeySource>,
    audiences: Vec<String>,
    naming: IdentityClaims,
    keys: RwLock<Option<Arc<Keys>>>,
    last_attempt: Mutex<Option<Instant>>,
    verified: RwLock<HashMap<Digest, (Identity, Instant)>>,
}

struct Keys {
    set: KeySet,
    fetched: Instant,
}

impl Issuer {
    /// A Kubernetes API server, as the issuer of projected tokens for `audience`.
    pub fn of_service_accounts(source: impl KeySource + 'static, audience: String) -> Self {
        Self::new(source, vec![audience], IdentityClaims::ServiceAccount)
    }

    pub(super) fn new(
        source: impl KeySource + 'static,
        audiences: Vec<String>,
        naming: IdentityClaims,
    ) -> Self {
        Self {
            source: Box::new(source),
            audiences,
            naming,
            keys: RwLock::default(),
            last_attempt: Mutex::default(),
            verified: RwLock::default(),
        }
    }

    /// Whose the token with this hash is, if it was verified lately.
    fn recall(&self, hash: Digest) -> Option<Identity> {
        let verified = self.verified.read();
        verified.get(&hash).filter(|(_, until)| Instant::now() < *until).map(|(who, _)| who.clone())
    }

    /// `None` if the token is another issuer's.
    async fn verify(&self, token: &str, hash: Digest) -> Result<Option<Identity>, TokenError> {
        // What a token says of itself only chooses the keys that it is checked against.
        let TokenData::<Json> { header, claims } = dangerous::insecure_decode(token)?;
        if self.source.name().is_some_and(|name| claims["iss"] != name) {
            return Ok(None);
        }
        let keys = self.keys_for(header.kid.as_deref()).await.ok_or(TokenError::NoKeys)?;
        if claims["iss"] != keys.set.issuer.as_str() {
            return Ok(None);
        }
        let claims: Json =
            keys.set.verify(token, &self.audiences).map_err(|error| self.explain(error))?;

        let who = self.naming.read(&claims)?;
        let seconds_left = claims["exp"].as_i64().unwrap_or_default() - Time::now().millis() / 1000;
        let left = Duration::from_secs(seconds_left.try_into().unwrap_or_default());
        let mut verified = self.verified.write();
        if verified.len() >= MAX_CACHED_TOKENS {
            verified.clear();
        }
        verified.insert(hash, (who.clone(), Instant::now() + left.min(CACHE_TTL)));
        Ok(Some(who))
    }

    fn explain(&self, error: JwtError) -> TokenError {
        let JwtError::Invalid(error) = error else { return TokenError::UnknownKey };
        match error.kind() {
            ErrorKind::InvalidAudience => TokenError::Audience(self.audiences[0].clone()),
            ErrorKind::ExpiredSignature => TokenError::Expired,
            _ => error.into(),
        }
    }

    /// Fetches the keys if they are old or lack `id`. An issuer that is down leaves the old ones.
    async fn keys_for(&self, id: Option<&str>) -> Option<Arc<Keys>> {
        let known = self.keys.read().clone().filter(|keys| keys.set.find(id).is_some());
        let mut last_attempt = match known {
            Some(keys) if keys.fetched.elapsed() < CACHE_TTL => return Some(keys),
            Some(keys) => match self.last_attempt.try_lock() {
                Ok(turn) => turn,
                Err(_somebody_is_fetching) => return Some(keys),
            },
            None => self.last_attempt.lock().await,
        };
        if last_attempt.is_none_or(|at| at.elapsed() >= MIN_FETCH_INTERVAL) {
            let fetched = timeout(FETCH_TIMEOUT, self.source.fetch()).await;
            match fetched.unwrap_or_else(|_| Err("no answer in time".to_owned())) {
                Ok(PublishedKeys { issuer, jwks }) => {
                    let set = KeySet::new(issuer, &serde_json::json!(jwks));
                    *self.keys.write() = Some(Arc::new(Keys { set, fetched: Instant::now() }));
                }
                Err(error) => tracing::warn!("cannot fetch the keys of a token issuer: {error}"),
            }
            *last_attempt = Some(Instant::now());
        }
        self.keys.read().clone()
    }
}

#[async_trait]
impl Authenticator for Issuer {
    async fn identify(&self, token: &str) -> Result<Option<Identity>, String> {
        let hash = Digest::of(token);
        match self.recall(hash) {
            None => self.verify(token, hash).await.map_err(|error| error.to_string()),
            known => Ok(known),
        }
    }

    fn is_addressed_by(&self, token: &str) -> bool {
        dangerous::insecure_decode(token).is_ok_and(|TokenData::<Json> { claims, .. }| {
            let mut audiences = claims["aud"].items().iter().chain([&claims["aud"]]);
            self.source.name().is_none_or(|name| claims["iss"] == name)
                && audiences.any(|named| self.audiences.iter().any(|ours| named == ours.as_str()))
        })
    }

    fn challenge(&self) -> Option<String> {
        self.source.challenge()
    }
}

impl IdentityClaims {
    fn read(&self, claims: &Json) -> Result<Identity, TokenError> {
        match self {
            Self::ServiceAccount => {
                let subject = claims["sub"].as_str().unwrap_or_default();
                let account = subject.strip_prefix("system:serviceaccount:");
                let (namespace, name) = account
                    .and_then(|account| account.split_once(':'))
                    .ok_or_else(|| TokenError::MissingClaim("sub".to_owned()))?;
                Ok(Identity::ServiceAccount { namespace: namespace.into(), name: name.into() })
            }
            Self::User { name, groups } => {
                // Some providers let a user type in any address.
                let unverified = name == "email"
                    && claims
                        .get("email_verified")
                        .is_some_and(|said| said.as_bool() != Some(true));
                let user = claims[&**name].as_str().filter(|user| !user.is_empty() && !unverified);
                Ok(Identity::User {
                    name: user.ok_or_else(|| TokenError::MissingClaim(name.clone()))?.to_owned(),
                    groups: Groups::read(claims, groups),
                })
            }
        }
    }
}
