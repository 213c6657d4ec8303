//! Verifies a chain of delegated grants back to a trusted principal key.

use super::credential::SECRET_FIELD;
use super::{Claims, GrantError};
use crate::{Digest, Envelope, Json, PublicKey, Time};

/// The most links in a chain: the principal's grant and three delegations.
pub const MAX_LINKS: usize = 4;

/// One grant of a chain.
#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    /// The hash of the signed payload, by which the link is revoked.
    pub digest: Digest,
    /// What it says.
    pub claims: Claims,
}

/// A chain that was checked back to a trusted principal key. Time and revocation are the caller's to check.
#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    /// The links from the principal's grant to the agent's. There is at least one.
    links: Vec<Link>,
    principal_key: Digest,
    envelope: Json,
}

/// Where an instant lies with respect to a grant's window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Validity {
    /// The window has not begun.
    NotYet,
    /// The window includes the instant.
    InForce,
    /// The window has ended.
    Expired,
}

impl Grant {
    /// Checks every link of the chain in `envelope`.
    pub fn verify(envelope: &Envelope, principal_keys: &[PublicKey]) -> Result<Self, GrantError> {
        let links = Link::chain(envelope)?;
        let root = links.get(1).and_then(|child| child.claims.parent.as_ref()).unwrap_or(envelope);
        let principal_key = root.signer(principal_keys).ok_or(GrantError::Untrusted)?;
        let last_signers = match links.iter().nth_back(1) {
            Some(parent) => parent.claims.agent_key.as_slice(),
            None => principal_keys,
        };
        // Whatever is unsigned came from the caller, and has no place in a receipt.
        let envelope = envelope.signed_only_by(last_signers).to_json();
        Ok(Self { links, principal_key, envelope })
    }

    /// The links, from the principal's grant to the agent's.
    pub fn links(&self) -> &[Link] {
        &self.links
    }

    /// What the last link says. It is the narrowest.
    pub fn claims(&self) -> &Claims {
        &self.last().claims
    }

    /// The digest of the last link.
    pub fn digest(&self) -> Digest {
        self.last().digest
    }

    /// The id of the key that signed the first link.
    pub fn principal_key(&self) -> Digest {
        self.principal_key
    }

    /// The envelope as a receipt embeds it.
    pub fn envelope(&self) -> &Json {
        &self.envelope
    }

    /// Whether `tool` is in the scopes.
    pub fn allows(&self, tool: &str) -> bool {
        self.claims().scopes.iter().any(|scope| scope == tool)
    }

    /// Where `time` lies with respect to the window.
    pub fn validity(&self, time: Time) -> Validity {
        if time < self.claims().issued_at {
            Validity::NotYet
        } else if time < self.claims().expires_at {
            Validity::InForce
        } else {
            Validity::Expired
        }
    }

    fn last(&self) -> &Link {
        self.links.last().expect("a chain has a link")
    }
}

impl Link {
    /// The links in `envelope`, from first to last. Everything is checked except who signed the
    /// first.
    pub fn chain(envelope: &Envelope) -> Result<Vec<Self>, GrantError> {
        read_links(envelope, MAX_LINKS)
    }
}

fn read_links(envelope: &Envelope, remaining: usize) -> Result<Vec<Link>, GrantError> {
    let remaining = remaining.checked_sub(1).ok_or(GrantError::TooLong)?;
    let claims = Claims::read(envelope)?;
    let mut links = match &claims.parent {
        Some(parent) if parent.extra().get(SECRET_FIELD).is_some() => {
            return Err(GrantError::EmbeddedSecret);
        }
        Some(parent) => read_links(parent, remaining)?,
        None => Vec::new(),
    };
    if let Some(parent) = links.last() {
        check_delegation(&parent.claims, &claims, envelope)?;
    }
    links.push(Link { digest: Digest::of(envelope.payload()), claims });
    Ok(links)
}

fn check_delegation(
    parent: &Claims,
    child: &Claims,
    envelope: &Envelope,
) -> Result<(), GrantError> {
    let key = parent.agent_key.ok_or_else(|| GrantError::NotDelegable(parent.agent.clone()))?;
    if !envelope.is_signed_by(&key) {
        return Err(GrantError::WrongSigner(child.agent.clone()));
    }
    if child.principal != parent.principal {
        return Err(GrantError::OtherPrincipal(child.agent.clone()));
    }
    if let Some(scope) = child.scopes.iter().find(|scope| !parent.scopes.contains(scope)) {
        return Err(GrantError::WiderScope(scope.clone()));
    }
    if child.issued_at < parent.issued_at || child.expires_at > parent.expires_at {
        return Err(GrantError::WiderWindow(child.agent.clone()));
    }
    Ok(())
}
