//! A grant whose signatures have been checked.

use std::ops::Deref;
use std::sync::atomic::AtomicBool;

use custody_evidence::grant::{Grant, Holder};
use custody_evidence::{Digest, Json};
use custody_policy::Query;

use super::session_identity::Parties;

/// A verified grant, with the parts that every call under it repeats made once.
#[derive(Debug)]
pub struct VerifiedGrant {
    grant: Grant,
    /// The last link's agent and principal, as shared strings.
    pub agent: Json,
    pub principal: Json,
    pub principal_keyid: Json,
    /// What Cedar sees as `context.grant`.
    pub context: Json,
    /// Identifies the first grant of its chain. For an AgentGrant it stays the same after a renewal.
    pub root: Digest,
    pub(super) parties: Parties,
    /// Whether the store is known to hold the statement of this grant.
    pub is_recorded: AtomicBool,
}

impl Deref for VerifiedGrant {
    type Target = Grant;

    fn deref(&self) -> &Grant {
        &self.grant
    }
}

impl VerifiedGrant {
    /// The hashes of the tokens that hold the links of its chain.
    pub fn token_hashes(&self) -> impl Iterator<Item = Digest> {
        self.grant.links().iter().filter_map(|link| match link.claims.holder {
            Some(Holder::TokenHash(hash)) => Some(hash),
            _ => None,
        })
    }

    pub fn new(grant: Grant) -> Self {
        let claims = grant.claims();
        let root = &grant.links()[0];
        Self {
            root: root.claims.resource.as_ref().map_or(root.digest, Digest::of),
            agent: (&claims.agent).into(),
            principal: (&claims.principal).into(),
            principal_keyid: grant.principal_key().into(),
            context: Query::chain_context(grant.links()),
            parties: Parties::of(&grant),
            is_recorded: AtomicBool::new(false),
            grant,
        }
    }
}
