//! The grants that a gateway serves, indexed by their holders.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use custody_evidence::grant::{Grant, Holder, Subject};
use custody_evidence::{Digest, PublicKey, Secret};

use super::{Identity, VerifiedGrant};

/// Which grants a gateway serves, and which it has been told to stop.
#[derive(Clone, Debug, Default)]
pub struct Grants {
    pub(super) principal_keys: Vec<PublicKey>,
    /// Whether a good signature is not enough: some link of the chain must also be listed.
    only_listed: bool,
    listed: HashMap<Digest, Arc<VerifiedGrant>>,
    by_holder: HashMap<HolderKey, Vec<Arc<VerifiedGrant>>>,
    revoked: HashMap<Digest, Option<String>>,
    suspended: HashSet<Digest>,
    /// The grant of a caller who cannot present one: the process at the other end of stdio.
    pub(super) local: Option<Arc<VerifiedGrant>>,
    /// The secret of the gateway's own grant file, which a local caller has but does not show.
    pub(super) local_secret: Option<Secret>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum HolderKey {
    Token(Digest),
    ServiceAccount(String, String),
    Subject(Subject),
}

impl Grants {
    /// Serves every grant that one of `principal_keys` signed.
    pub fn signed_by(principal_keys: Vec<PublicKey>) -> Self {
        Self { principal_keys, ..Self::default() }
    }

    /// Serves only the grants that are [inserted](Self::insert), and chains delegated from them.
    pub fn listed(principal_keys: Vec<PublicKey>) -> Self {
        Self { only_listed: true, ..Self::signed_by(principal_keys) }
    }

    /// Changes the trusted keys. A grant whose key is gone is no longer served.
    /// Sets the keys that may sign the first link of a chain.
    pub fn set_principal_keys(&mut self, keys: Vec<PublicKey>) {
        self.principal_keys = keys;
    }

    /// Sets the grant of a local caller who presents none.
    pub fn set_local(&mut self, grant: Grant) {
        self.local = Some(Arc::new(VerifiedGrant::new(grant)));
    }

    /// Names a holder's secret that no call may contain, though its holder does not present it.
    pub fn set_local_secret(&mut self, secret: Secret) {
        self.local_secret = Some(secret);
    }

    /// Lists a grant, so that its holder need present only a token.
    pub fn insert(&mut self, grant: Grant) {
        if self.listed.contains_key(&grant.digest()) {
            return;
        }
        let grant = Arc::new(VerifiedGrant::new(grant));
        for key in holder_keys(&grant) {
            self.by_holder.entry(key).or_default().push(grant.clone());
        }
        self.listed.insert(grant.digest(), grant);
    }

    /// The listed grant with this digest.
    pub fn get(&self, digest: &Digest) -> Option<&Grant> {
        self.listed.get(digest).map(|grant| &***grant)
    }

    /// Takes a grant off the list.
    pub fn remove(&mut self, digest: &Digest) {
        self.suspended.remove(digest);
        let Some(grant) = self.listed.remove(digest) else { return };
        for key in holder_keys(&grant) {
            let mut others = self.by_holder.remove(&key).unwrap_or_default();
            others.retain(|other| !Arc::ptr_eq(other, &grant));
            self.by_holder.extend((!others.is_empty()).then_some((key, others)));
        }
    }

    /// Stops a grant and all that was delegated from it. A gateway that has seen this never forgets it.
    pub fn revoke(&mut self, digest: Digest, reason: Option<String>) {
        self.revoked.insert(digest, reason);
    }

    /// Stops a grant and all that was delegated from it for now, or lets them go on.
    pub fn set_suspended(&mut self, digest: Digest, suspended: bool) {
        if suspended {
            self.suspended.insert(digest);
        } else {
            self.suspended.remove(&digest);
        }
    }

    /// The revoked digests, each with its reason.
    pub(crate) fn revoked(&self) -> &HashMap<Digest, Option<String>> {
        &self.revoked
    }

    /// Every grant that is known without being presented.
    pub(crate) fn known(&self) -> impl Iterator<Item = &Arc<VerifiedGrant>> {
        self.listed.values().chain(&self.local)
    }

    pub(super) fn is_suspended(&self, grant: &Grant) -> bool {
        grant.links().iter().any(|link| self.suspended.contains(&link.digest))
    }

    pub(super) fn serves(&self, grant: &Grant) -> bool {
        self.principal_keys.iter().any(|key| key.id() == grant.principal_key())
            && (!self.only_listed || self.lists(grant))
    }

    /// A link that was issued for a resource ends with that resource, even while its parent is listed.
    fn lists(&self, grant: &Grant) -> bool {
        let from =
            grant.links().iter().rposition(|link| link.claims.resource.is_some()).unwrap_or(0);
        grant.links()[from..].iter().any(|link| self.listed.contains_key(&link.digest))
    }

    pub(super) fn of_token(&self, hash: Digest) -> &[Arc<VerifiedGrant>] {
        self.by_holder.get(&HolderKey::Token(hash)).map_or(&[], Vec::as_slice)
    }

    pub(super) fn of_identity(&self, identity: &Identity) -> Vec<Arc<VerifiedGrant>> {
        identity_keys(identity)
            .iter()
            .filter_map(|key| self.by_holder.get(key))
            .flatten()
            .cloned()
            .collect()
    }
}

/// Whether `grant` names `identity` as its holder.
pub(super) fn is_held_by(grant: &Grant, identity: &Identity) -> bool {
    let keys = identity_keys(identity);
    holder_keys(grant).iter().any(|key| keys.contains(key))
}

fn holder_keys(grant: &Grant) -> Vec<HolderKey> {
    match grant.claims().holder.clone() {
        None => Vec::new(),
        Some(Holder::TokenHash(hash)) => vec![HolderKey::Token(hash)],
        Some(Holder::ServiceAccount { namespace, name }) => {
            vec![HolderKey::ServiceAccount(namespace, name)]
        }
        Some(Holder::Subjects(subjects)) => subjects.into_iter().map(HolderKey::Subject).collect(),
    }
}

fn identity_keys(identity: &Identity) -> Vec<HolderKey> {
    match identity.clone() {
        Identity::ServiceAccount { namespace, name } => {
            vec![HolderKey::ServiceAccount(namespace, name)]
        }
        Identity::User { name, groups } => groups
            .listed
            .into_iter()
            .map(Subject::Group)
            .chain([Subject::User(name)])
            .map(HolderKey::Subject)
            .collect(),
    }
}
