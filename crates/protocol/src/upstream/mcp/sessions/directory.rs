//! How replicas agree on one session for each party at an HTTP upstream.

use std::sync::Arc;
use std::time::Duration;

use custody_evidence::{Digest, Object, object};
use custody_settings::Endpoint;
use futures_util::future::BoxFuture;

use super::table::SlotKey;
use crate::upstream::CallError;
use crate::{Capabilities, Profile};

/// Keeps a ticket for each session where every replica finds it. A ticket lets its reader into the
/// session, and a key is derived from credentials, so neither may be stored in the clear.
pub trait SessionDirectory: Send + Sync {
    /// Does all that `claim` asks in one step, and returns the ticket that is then under its key.
    fn claim(&self, claim: Claim) -> BoxFuture<'_, Result<Option<String>, String>>;

    /// Keeps the tickets under the keys `used` for `lifetime` from now, and then removes those of
    /// `upstream` whose time is up.
    fn sweep(
        &self,
        upstream: Digest,
        used: Vec<Digest>,
        lifetime: Duration,
    ) -> BoxFuture<'_, Result<SweepResult, String>>;
}

/// A replica's request for the session of one party.
pub struct Claim {
    /// Names the upstream.
    pub upstream: Digest,
    /// Names the party at that upstream.
    pub key: Digest,
    /// A ticket to remove, because the upstream has forgotten its session.
    pub stale: Option<String>,
    /// A ticket to keep, unless there is one already.
    pub offered: Option<String>,
    /// How long from now the ticket is kept.
    pub lifetime: Duration,
}

/// The tickets of an upstream after a sweep.
#[derive(Default)]
pub struct SweepResult {
    /// Those that are kept.
    pub live: Vec<String>,
    /// Those that were removed. No other replica is given them, so this one ends their sessions.
    pub expired: Vec<String>,
}

/// One upstream's part of a [`SessionDirectory`].
pub struct Tickets {
    directory: Arc<dyn SessionDirectory>,
    upstream: Digest,
    /// A server may tie a session to the credentials that opened it, so new ones get new sessions.
    credentials: Digest,
    lifetime: Duration,
}

impl Tickets {
    pub fn new(
        directory: Arc<dyn SessionDirectory>,
        name: &str,
        endpoint: &Endpoint,
        lifetime: Duration,
    ) -> Self {
        let headers: Object =
            endpoint.headers.iter().map(|(name, value)| (name, value.hash())).collect();
        let client = endpoint.oauth.as_ref().map(|oauth| &oauth.client_id);
        Self {
            directory,
            upstream: object! {"name": name, "url": endpoint.url.as_str()}.digest(),
            credentials: object! {"headers": headers, "client": client}.digest(),
            lifetime,
        }
    }

    pub async fn claim(
        &self,
        owner: SlotKey,
        stale: Option<String>,
        offered: Option<String>,
    ) -> Result<Option<String>, CallError> {
        let Self { upstream, lifetime, .. } = *self;
        let claim = Claim { upstream, key: self.key(owner), stale, offered, lifetime };
        self.directory.claim(claim).await.map_err(|problem| {
            CallError::NotSent(format!("cannot look up the caller's session: {problem}"))
        })
    }

    pub async fn sweep(&self, used: &[SlotKey]) -> Result<SweepResult, String> {
        let used = used.iter().map(|owner| self.key(*owner)).collect();
        self.directory.sweep(self.upstream, used, self.lifetime).await
    }

    fn key(&self, owner: SlotKey) -> Digest {
        let Profile { capabilities, is_legacy, .. } = owner.profile;
        let letters = (capabilities != Capabilities::NONE).then(|| capabilities.to_string());
        let key = object! {
            "upstream": self.upstream,
            "credentials": self.credentials,
            "party": owner.party.map(|party| party.id),
            "legacy": is_legacy,
        };
        key.with_some("capabilities", letters).digest()
    }
}
