//! Remembers revocations, and decides whether a grant is in force.

use std::collections::HashSet;
use std::time::Instant;

use custody_evidence::grant::{Grant, Validity};
use custody_evidence::{Digest, Refusal, Time};
use parking_lot::RwLock;

use crate::Snapshot;

/// Why a grant is not in force. Each text ends the sentence "delegation grant ...".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Inactive {
    #[error("has been revoked")]
    Revoked,
    #[error("has expired")]
    Expired,
    #[error("is not yet valid")]
    NotYet,
    #[error("is not served here: it was replaced or deleted, or its key is no longer trusted")]
    NotServed,
    #[error("is suspended")]
    Suspended,
    #[error(
        "cannot be checked against the revocation list (the gateway has lost touch with its source)"
    )]
    Stale,
    #[error("{0}")]
    Halted(String),
}

impl Inactive {
    /// The refusal of a call that arrives under such a grant.
    pub fn refusal(&self) -> Refusal {
        Refusal::GrantInactive { state: self.to_string() }
    }

    /// Whether the request gets a 403. A stop that may be lifted denies each call
    /// instead, because clients give up a connection that gets a 403.
    pub fn fails_authentication(&self) -> bool {
        matches!(self, Self::Revoked | Self::Expired | Self::NotYet | Self::NotServed)
    }
}

/// Every revocation that this gateway's store has seen. It only grows.
#[derive(Default)]
pub struct Revocations(RwLock<HashSet<Digest>>);

impl Revocations {
    pub fn extend(&self, digests: impl IntoIterator<Item = Digest>) {
        self.0.write().extend(digests);
    }

    /// Checks that `grant` is in force at `time`, both in `snapshot` and by the remembered revocations.
    pub fn check(&self, grant: &Grant, snapshot: &Snapshot, time: Time) -> Result<(), Inactive> {
        let revoked = self.0.read();
        if grant.links().iter().any(|link| revoked.contains(&link.digest)) {
            return Err(Inactive::Revoked);
        }
        match grant.validity(time) {
            Validity::NotYet => Err(Inactive::NotYet),
            Validity::Expired => Err(Inactive::Expired),
            Validity::InForce if !snapshot.grants.serves(grant) => Err(Inactive::NotServed),
            Validity::InForce if snapshot.grants.is_suspended(grant) => Err(Inactive::Suspended),
            Validity::InForce if snapshot.fresh_until.is_some_and(|end| Instant::now() >= end) => {
                Err(Inactive::Stale)
            }
            Validity::InForce => {
                snapshot.halt.clone().map_or(Ok(()), |reason| Err(Inactive::Halted(reason)))
            }
        }
    }
}
