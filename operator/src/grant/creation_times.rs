//! Records when each grant was first created, so that creating it again does not restart its `ttl`.
//!
//! A policy's grants share sixteen "ledger" ConfigMaps. They are written once a second, so that a
//! new grant costs no further write.

use std::collections::BTreeMap;

use custody_api::AgentGrant;
use custody_api::names::component;
use custody_evidence::{Digest, Time};

use super::policy_of;
use super::record_writer::Record;
use crate::object_key::{Kind, ObjectKey};
use crate::runtime::Context;

/// The recorded start of `grant`. There is one if a grant of this name has ever been signed.
pub fn find(context: &Context, grant: &AgentGrant) -> Option<Time> {
    let (key, entry) = location(grant);
    let read = |data: &BTreeMap<String, String>| data.get(&entry)?.parse().ok();
    let pending =
        context.grant_state.pending_records.lock().get(&key).and_then(|it| read(&it.data));
    pending.or_else(|| read(context.config_maps.get(&key)?.data.as_ref()?))
}

/// Queues the start of `grant` to be written.
pub fn queue(context: &Context, grant: &AgentGrant, start: Time) {
    let (key, entry) = location(grant);
    let empty = Record { policy: policy_of(grant), component: component::LEDGER, data: [].into() };
    let mut pending = context.grant_state.pending_records.lock();
    pending.entry(key).or_insert(empty).data.insert(entry, start.to_string());
}

/// The ConfigMap and the entry that hold the start of `grant`.
fn location(grant: &AgentGrant) -> (ObjectKey, String) {
    let (namespace, policy) = grant.policy();
    let entry = grant.id().replace('/', "_");
    let shard = Digest::of(&entry).0[0] % 16;
    (Kind::ConfigMap.key(namespace, &format!("{policy}-ledger-{shard:x}")), entry)
}
