//! What a source of configuration tells a gateway.

use std::sync::Arc;
use std::time::Instant;

use custody_evidence::PrivateKey;
use custody_policy::Rules;
use custody_settings::Settings;

use crate::{Authenticator, Fallback, Gateway, Grants};

/// A gateway's whole configuration at one moment. A source replaces it whole, and a call keeps the one
/// that it started with. Parts that did not change should keep their `Arc`.
#[derive(Clone)]
pub struct Snapshot {
    /// Upstreams, facts and the rest.
    pub settings: Arc<Settings>,
    /// The compiled policy.
    pub rules: Arc<Rules>,
    /// What to enforce while a guard of `settings` matches no tool. By default it is what is in force.
    pub fallback: Option<Fallback>,
    /// The grants that are served.
    pub grants: Arc<Grants>,
    /// The key that signs from now on, in place of the gateway's own. A source sets it to rotate keys.
    pub signing_key: Option<Arc<PrivateKey>>,
    /// Keys that signed before it. They sign only the end of what they began: an interrupted call,
    /// or an open operation.
    pub retired_keys: Vec<Arc<PrivateKey>>,
    /// The issuers whose JWTs identify callers.
    pub authenticators: Vec<Arc<dyn Authenticator>>,
    /// Why every call is denied for now, as the end of the sentence "delegation grant ...".
    pub halt: Option<String>,
    /// When this becomes too old to trust, because it could be missing a revocation.
    pub fresh_until: Option<Instant>,
}

impl Snapshot {
    /// A snapshot that takes tokens only, halts nothing and never goes stale.
    pub fn new(settings: Settings, rules: Rules, grants: Grants) -> Self {
        Self {
            settings: Arc::new(settings),
            rules: Arc::new(rules),
            grants: Arc::new(grants),
            fallback: None,
            signing_key: None,
            retired_keys: Vec::new(),
            authenticators: Vec::new(),
            halt: None,
            fresh_until: None,
        }
    }
}

/// A source of snapshots that has to be asked, as files do.
pub trait Source: Send + Sync {
    /// [Applies](Gateway::apply) a new snapshot if anything changed. This runs before every request.
    fn refresh(&self, gateway: &Gateway);

    /// The same for grants alone. This runs before a call is forwarded, whose rules are settled by then.
    fn refresh_grants(&self, gateway: &Gateway);
}
