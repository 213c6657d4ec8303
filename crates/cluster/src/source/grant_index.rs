//! Turns AgentGrants and tombstones into a gateway's table of grants, one change at a time.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::mem;
use std::sync::Arc;

use custody_api::AgentGrant;
use custody_api::contract::{Published, Tombstone};
use custody_evidence::grant::{Grant, MAX_LINKS};
use custody_evidence::statement::Pause;
use custody_evidence::{Digest, Time};
use custody_gateway::Grants;

/// The AgentGrants of one policy, by `namespace/name`. A change updates only that grant and its
/// descendants.
pub struct GrantIndex {
    policy: Published,
    entries: HashMap<String, Entry>,
    children: HashMap<String, HashSet<String>>,
    /// The resources that hold each digest, and whether each is suspended. Two resources may hold
    /// the same envelope.
    resources_by_digest: HashMap<Digest, HashMap<String, bool>>,
    revoked: Arc<BTreeMap<String, Tombstone>>,
    suspended: Arc<BTreeMap<String, Pause>>,
    resumed: Arc<BTreeMap<String, String>>,
    table: Arc<Grants>,
}

struct Entry {
    resource: AgentGrant,
    /// The signed grants that a renewal has replaced and that have not expired, and then the
    /// current one.
    signed_grants: Vec<Grant>,
    /// The digests that this entry has in the table.
    listed: Vec<Digest>,
}

enum GrantState {
    Served { suspended: bool },
    Revoked { reason: Option<String> },
    Orphaned,
}

impl Default for GrantIndex {
    fn default() -> Self {
        Self {
            policy: Published::default(),
            entries: HashMap::new(),
            children: HashMap::new(),
            resources_by_digest: HashMap::new(),
            revoked: Arc::default(),
            suspended: Arc::default(),
            resumed: Arc::default(),
            table: Arc::new(Grants::listed(Vec::new())),
        }
    }
}

impl GrantIndex {
    /// The table of grants that the gateway serves.
    pub fn table(&self) -> &Arc<Grants> {
        &self.table
    }

    /// Every revocation that has been seen.
    pub fn revoked(&self) -> &Arc<BTreeMap<String, Tombstone>> {
        &self.revoked
    }

    /// The resources that are suspended.
    pub fn suspended(&self) -> &Arc<BTreeMap<String, Pause>> {
        &self.suspended
    }

    /// The reasons in the statuses of the resources that are not stopped.
    pub fn resumed(&self) -> &Arc<BTreeMap<String, String>> {
        &self.resumed
    }

    /// Validates all grants against `policy` from now on.
    pub fn set_policy(&mut self, policy: Published) {
        let trust_settings = |it: &Published| {
            let keys = [it.operator_keys.clone(), it.principal_keys.clone()];
            (keys, it.spec.grants_from.clone(), it.spec.accepts_unbound_grants())
        };
        let (old, new) = (trust_settings(&self.policy), trust_settings(&policy));
        self.policy = policy;
        if old != new {
            Arc::make_mut(&mut self.table).set_principal_keys(new.0.concat());
            let resources: Vec<_> = self.entries.values().map(|it| it.resource.clone()).collect();
            resources.into_iter().for_each(|resource| self.apply(resource));
        }
    }

    /// Adds or updates an AgentGrant.
    pub fn apply(&mut self, resource: AgentGrant) {
        if resource.policy() != (&self.policy.namespace, &self.policy.name) {
            return;
        }
        if resource.is_revoked() {
            self.revoke(Tombstone::of(&resource, Time::now()));
        }
        let (id, resource) = (resource.id(), without_unused_fields(resource));
        let (earlier, listed) =
            self.take(&id).map(|entry| (entry.signed_grants, entry.listed)).unwrap_or_default();
        let signed_grants = self.signed_grants(&resource, earlier);
        if let Some(parent) = parent_id(&resource) {
            self.children.entry(parent).or_default().insert(id.clone());
        }
        let reason = resource.status.as_ref().and_then(|status| status.reason.clone());
        let is_active = !resource.is_suspended() && !resource.is_revoked();
        set(&mut self.resumed, &id, reason.clone().filter(|_| is_active));
        let pause = resource.is_suspended().then(|| Pause {
            grant_digest: signed_grants.last().map(Grant::digest),
            resource: Some(id.clone()),
            reason,
        });
        set(&mut self.suspended, &id, pause);
        self.entries.insert(id.clone(), Entry { resource, signed_grants, listed });
        self.refresh(&id, MAX_LINKS);
    }

    /// Stops serving an AgentGrant.
    pub fn delete(&mut self, id: &str) {
        for digest in self.take(id).map(|entry| entry.listed).unwrap_or_default() {
            self.unlist(digest, id);
        }
        set(&mut self.suspended, id, None);
        set(&mut self.resumed, id, None);
        self.refresh(id, MAX_LINKS);
    }

    /// Deletes every AgentGrant whose `namespace/name` is not wanted.
    pub fn retain(&mut self, is_wanted: impl Fn(&str) -> bool) {
        let unwanted: Vec<_> = self.entries.keys().filter(|id| !is_wanted(id)).cloned().collect();
        unwanted.iter().for_each(|id| self.delete(id));
    }

    /// Revokes a name and a digest permanently.
    pub fn revoke(&mut self, tombstone: Tombstone) {
        let known = self.revoked.get(&tombstone.grant);
        if known.is_some_and(|known| tombstone.digest.is_none() || known.digest == tombstone.digest)
        {
            return;
        }
        if let Some(digest) = tombstone.digest {
            Arc::make_mut(&mut self.table).revoke(digest, tombstone.reason.clone());
        }
        let id = tombstone.grant.clone();
        Arc::make_mut(&mut self.revoked).insert(id.clone(), tombstone);
        self.refresh(&id, MAX_LINKS);
    }

    fn take(&mut self, id: &str) -> Option<Entry> {
        let entry = self.entries.remove(id)?;
        if let Some(parent) = parent_id(&entry.resource)
            && let Some(mut siblings) = self.children.remove(&parent)
        {
            siblings.remove(id);
            self.children.extend((!siblings.is_empty()).then_some((parent, siblings)));
        }
        Some(entry)
    }

    /// The signed grants that stay valid. A renewal keeps the earlier ones, because calls in flight
    /// and delegated chains depend on them. An edit or a new token drops them.
    fn signed_grants(&self, resource: &AgentGrant, mut earlier: Vec<Grant>) -> Vec<Grant> {
        let Ok(current) = self.policy.verify_grant(resource) else { return Vec::new() };
        earlier.retain(|old| {
            old.digest() != current.digest()
                && old.claims().expires_at > Time::now()
                && old.claims().holder == current.claims().holder
                && self.policy.matches_claims(resource, old.claims())
                && self.policy.check_bounds(resource, old.claims()).is_ok()
        });
        earlier.push(current);
        earlier
    }

    /// Updates the table for `id` and for `depth` levels of its descendants. The limit is needed
    /// because parent references may form a cycle.
    fn refresh(&mut self, id: &str, depth: usize) {
        if let Some(entry) = self.entries.get(id) {
            let evaluate = |grant: &Grant| (grant.clone(), self.evaluate(&entry.resource, grant));
            let states: Vec<_> = entry.signed_grants.iter().map(evaluate).collect();
            let listed: Vec<_> = states
                .into_iter()
                .filter_map(|(grant, state)| self.list(grant, state, id))
                .collect();
            let before =
                self.entries.get_mut(id).map(|it| mem::replace(&mut it.listed, listed.clone()));
            for digest in before.into_iter().flatten().filter(|digest| !listed.contains(digest)) {
                self.unlist(digest, id);
            }
        }
        if depth > 0 {
            for child in self.children.get(id).cloned().unwrap_or_default() {
                self.refresh(&child, depth - 1);
            }
        }
    }

    /// Ancestors are found by name, because a child may embed an earlier signing of its parent.
    fn evaluate(&self, resource: &AgentGrant, grant: &Grant) -> GrantState {
        let ancestors = match grant.links() {
            [ancestors @ .., _] if resource.spec.envelope.is_none() => ancestors,
            _ => &[],
        };
        let mut names = ancestors.iter().filter_map(|link| link.claims.resource.as_ref());
        let tombstone = self.revoked.get(&resource.id());
        if let Some(tombstone) = tombstone.or_else(|| names.find_map(|id| self.revoked.get(id))) {
            return GrantState::Revoked { reason: tombstone.reason.clone() };
        }
        let mut suspended = resource.is_suspended();
        for link in ancestors {
            match link.claims.resource.as_ref().and_then(|id| self.entries.get(id)) {
                Some(entry) if entry.resource.matches_claims(&link.claims) => {
                    suspended |= entry.resource.is_suspended();
                }
                _ => return GrantState::Orphaned,
            }
        }
        GrantState::Served { suspended }
    }

    /// A revoked grant stays listed, so that its holder is told why it is refused.
    fn list(&mut self, grant: Grant, state: GrantState, id: &str) -> Option<Digest> {
        let digest = grant.digest();
        let suspended = match state {
            GrantState::Orphaned => return None,
            GrantState::Served { suspended } => suspended,
            GrantState::Revoked { reason } => {
                Arc::make_mut(&mut self.table).revoke(digest, reason);
                false
            }
        };
        let resources_by_digest = self.resources_by_digest.entry(digest).or_default();
        if resources_by_digest.insert(id.to_owned(), suspended) != Some(suspended) {
            let table = Arc::make_mut(&mut self.table);
            table.insert(grant);
            table.set_suspended(digest, resources_by_digest.values().any(|suspended| *suspended));
        }
        Some(digest)
    }

    fn unlist(&mut self, digest: Digest, id: &str) {
        let mut resources_by_digest = self.resources_by_digest.remove(&digest).unwrap_or_default();
        resources_by_digest.remove(id);
        let table = Arc::make_mut(&mut self.table);
        if resources_by_digest.is_empty() {
            table.remove(&digest);
        } else {
            table.set_suspended(digest, resources_by_digest.values().any(|suspended| *suspended));
            self.resources_by_digest.insert(digest, resources_by_digest);
        }
    }
}

/// Copies a shared map only if the entry changes.
fn set<V: Clone + PartialEq>(map: &mut Arc<BTreeMap<String, V>>, id: &str, value: Option<V>) {
    if map.get(id) != value.as_ref() {
        let map = Arc::make_mut(map);
        map.remove(id);
        map.extend(value.map(|value| (id.to_owned(), value)));
    }
}

fn parent_id(resource: &AgentGrant) -> Option<String> {
    let namespace = resource.metadata.namespace.as_deref()?;
    Some(format!("{namespace}/{}", resource.spec.parent_ref.as_ref()?.name))
}

/// Drops the large fields of a resource that no decision reads.
fn without_unused_fields(mut resource: AgentGrant) -> AgentGrant {
    resource.metadata.managed_fields = None;
    resource.metadata.annotations = None;
    if let Some(status) = &mut resource.status {
        status.observed.conditions = Vec::new();
    }
    resource
}
