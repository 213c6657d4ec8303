//! Revokes the grants of a standalone gateway, and waits until it confirms a change.
//!
//! The gateway notices a changed file by itself. It then puts a statement of the new policy or
//! revocation into its store, which is where the confirmation is read.

use std::collections::HashSet;

use std::time::Duration;

use custody_config::Config;
use custody_evidence::grant::{Grant, Link};
use custody_evidence::statement::Event;
use custody_evidence::{Digest, Envelope, Time};
use custody_store::{Filter, Kind, Location, Order, Query, Reader, Records};
use serde::Serialize;
use tokio::time::{Instant, sleep};

use crate::source::{Pages, event_of};
use crate::{Error, Result};

/// An idle gateway looks at its files every two seconds.
const CONFIRMATION_TIMEOUT: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// A gateway's answer to a change of one of its files.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Confirmation {
    /// It has stated that it enforces the change.
    #[error("the gateway has confirmed it")]
    Confirmed,
    /// None is running. One that starts reads the file before it serves.
    #[error("no gateway is running; one that starts reads the file first")]
    NotRunning,
    /// It rejected the change for this reason, and keeps its previous settings.
    #[error("the gateway refused it, and keeps what it had: {0}")]
    Refused(String),
    /// It is running, but has not confirmed the change in time.
    #[error(
        "the running gateway has not confirmed it; see its log, and restart it if its \
         config has changed since it started"
    )]
    Silent,
    /// Its store cannot be read, for this reason.
    #[error("the gateway's store cannot be asked: {0}")]
    Unknown(String),
}

impl Confirmation {
    /// Whether no gateway can still act as before.
    pub fn is_in_effect(&self) -> bool {
        matches!(self, Self::Confirmed | Self::NotRunning)
    }
}

/// A grant, and whether it has been revoked.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GrantState {
    /// The digest of its payload.
    pub digest: Digest,
    /// Who granted it.
    pub principal: String,
    /// Who holds it.
    pub agent: String,
    /// The tools that it covers.
    pub scopes: Vec<String>,
    /// When it begins.
    pub issued_at: Time,
    /// When it ends.
    pub expires_at: Time,
    /// Whether no gateway serves it any more, because it or a grant above it was revoked.
    pub revoked: bool,
    /// Whether the revocation list names it or a grant above it.
    pub listed: bool,
    /// The digests of its chain, from the principal's grant down to itself.
    #[serde(skip)]
    pub chain: Vec<Digest>,
}

impl GrantState {
    /// Whether it has not expired, and nobody has asked to revoke it.
    pub fn is_open(&self) -> bool {
        !self.revoked && !self.listed && Time::now() < self.expires_at
    }
}

/// The revocations that were asked for, and those that are in effect.
pub struct Revocations {
    /// The digests in the revocation list.
    pub listed: Vec<Digest>,
    /// The digests that no gateway serves.
    pub in_effect: HashSet<Digest>,
}

impl Revocations {
    /// The state of the grant in `envelope`, whose signatures are not checked.
    pub fn state_of(&self, envelope: &Envelope) -> Result<GrantState> {
        let mut links = Link::chain(envelope).map_err(Error::invalid)?;
        let chain: Vec<_> = links.iter().map(|link| link.digest).collect();
        let Link { digest, claims } =
            links.pop().ok_or_else(|| Error::invalid("the grant is empty"))?;
        Ok(GrantState {
            digest,
            principal: claims.principal,
            agent: claims.agent,
            scopes: claims.scopes,
            issued_at: claims.issued_at,
            expires_at: claims.expires_at,
            revoked: chain.iter().any(|link| self.in_effect.contains(link)),
            listed: chain.iter().any(|link| self.listed.contains(link)),
            chain,
        })
    }
}

/// The result of a request to revoke some grants.
#[derive(Debug)]
pub struct Revoked {
    /// Those that the revocation list did not have yet.
    pub added: Vec<Digest>,
    /// The gateway's answer.
    pub confirmation: Confirmation,
    /// The other grants that their agent has used and can go on using.
    pub remaining: Vec<GrantState>,
}

/// The gateways that run under one config.
pub struct Gateway<'a>(pub &'a Config);

impl Gateway<'_> {
    /// Waits until the gateway enforces or refuses the policy that was written at `since`.
    pub async fn confirm_policy(&self, digest: Digest, since: Time) -> Confirmation {
        self.confirm(move |store| async move {
            if let Some(why) = self.0.policy_files().reload_error(digest, since) {
                return Ok(Some(Confirmation::Refused(why)));
            }
            let filter = Filter { kind: Some(Kind::Policy), ..Filter::default() };
            let newest = Query { filter, order: Order::NewestFirst, cursor: None, limit: 1 };
            let stated = store.page(&newest).await?.entries.iter().find_map(event_of);
            let is_stated = stated.is_some_and(|policy| policy.subject() == digest);
            Ok(is_stated.then_some(Confirmation::Confirmed))
        })
        .await
    }

    /// Adds `digests` to the revocation list, and waits until the gateway enforces them. They are
    /// grants of `agent`, if that is known.
    pub async fn revoke(&self, digests: &[Digest], agent: Option<&str>) -> Result<Revoked> {
        let list = self.0.revocation_file().ok_or_else(|| {
            Error::invalid(
                r#"revokedGrants: add "revokedGrants": "revoked.json" to the config, and restart the gateway"#,
            )
        })?;
        let mut added = Vec::new();
        for digest in digests {
            let is_new = custody_config::revoke(&list, *digest).map_err(Error::invalid)?;
            added.extend(is_new.then_some(*digest));
        }
        let confirming = self.confirm(move |store| async move {
            let stated = stated_revocations(&store).await?;
            let has_all = digests.iter().all(|digest| stated.contains(digest));
            Ok(has_all.then_some(Confirmation::Confirmed))
        });
        let confirmation = confirming.await;
        let mut remaining = match confirmation {
            Confirmation::Unknown(_) => Vec::new(),
            _ => self.grants().await?,
        };
        remaining.retain(|grant| Some(&*grant.agent) == agent && grant.is_open());
        Ok(Revoked { added, confirmation, remaining })
    }

    /// Refuses a grant that this gateway would never serve, since revoking it here stops nothing.
    pub async fn ensure_accepts(&self, envelope: &Envelope) -> Result<()> {
        let Ok(keys) = self.0.principal_keys() else { return Ok(()) };
        let Err(error) = Grant::verify(envelope, &keys) else { return Ok(()) };
        let digest = Digest::of(envelope.payload());
        if self.grants().await?.iter().any(|grant| grant.chain.contains(&digest)) {
            return Ok(());
        }
        Err(Error::Invalid(format!(
            "this gateway does not accept that grant ({error}), so revoking it here would stop \
             nothing; revoke it at the gateway that serves it"
        )))
    }

    /// The revocation list, and how much of it is in effect.
    pub async fn revocations(&self) -> Result<Revocations> {
        let listed = self.0.revocation_file().map(|list| custody_config::revoked(&list));
        let listed = listed.transpose().map_err(Error::invalid)?.unwrap_or_default();
        let (mut in_effect, mut is_running) = (HashSet::new(), false);
        if let Some(store) = self.store().await? {
            (in_effect, is_running) = (stated_revocations(&store).await?, store.is_in_use().await?);
        }
        in_effect.extend(listed.iter().filter(|_| !is_running));
        Ok(Revocations { listed, in_effect })
    }

    /// The grants that the gateway has served, newest first.
    pub async fn grants(&self) -> Result<Vec<GrantState>> {
        let Some(store) = self.store().await? else { return Ok(Vec::new()) };
        let revocations = self.revocations().await?;
        let state = |event| match event {
            Event::Grant { envelope } => revocations.state_of(&envelope).ok(),
            _ => None,
        };
        stated(&store, Kind::Grant, state).await
    }

    /// `None` before the first gateway has run.
    async fn store(&self) -> Result<Option<Reader>> {
        match self.0.store().map_err(Error::invalid)? {
            Location::Dir(dir) if !Location::is_store(&dir) => Ok(None),
            location => Ok(Some(Reader::open(&location).await?)),
        }
    }

    /// Asks the store for an `answer` for as long as a gateway runs, and the time is not up.
    async fn confirm<F>(&self, answer: impl Fn(Reader) -> F) -> Confirmation
    where
        F: Future<Output = Result<Option<Confirmation>>>,
    {
        let deadline = Instant::now() + CONFIRMATION_TIMEOUT;
        let waiting = async {
            let Some(store) = self.store().await? else { return Ok(Confirmation::NotRunning) };
            while store.is_in_use().await? {
                match answer(store.clone()).await? {
                    Some(answer) => return Ok(answer),
                    None if Instant::now() >= deadline => return Ok(Confirmation::Silent),
                    None => sleep(POLL_INTERVAL).await,
                }
            }
            Ok(Confirmation::NotRunning)
        };
        waiting.await.unwrap_or_else(|error: Error| Confirmation::Unknown(error.to_string()))
    }
}

async fn stated_revocations(store: &Reader) -> Result<HashSet<Digest>> {
    let digest = |event| match event {
        Event::Revocation { grant_digest, .. } => Some(grant_digest),
        _ => None,
    };
    Ok(stated(store, Kind::Revocation, digest).await?.into_iter().collect())
}

/// What `pick` takes from each statement of `kind`, newest first.
async fn stated<T>(
    store: &Reader,
    kind: Kind,
    pick: impl Fn(Event) -> Option<T>,
) -> Result<Vec<T>> {
    let (mut pages, mut picked) = (Pages::of_kind(store, kind, Order::NewestFirst), Vec::new());
    while let Some(entries) = pages.next().await? {
        picked.extend(entries.iter().filter_map(event_of).filter_map(&pick));
    }
    Ok(picked)
}
