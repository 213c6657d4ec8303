//! When each grant began, so that making it anew does not restart its time.
//!
//! A policy's grants share sixteen ConfigMaps, written once a second, so that a new grant costs no
//! further write.

use std::collections::BTreeMap;

use custody_api::AgentGrant;
use custody_api::names::component;
use custody_evidence::{Digest, Time};

use super::policy_of;
use super::records::Record;
use crate::kinds::{Key, Kind};
use crate::runtime::{Context, Pass};

/// When a grant of this name was first made.
pub fn start(pass: &Pass<'_>, grant: &AgentGrant) -> Time {
    let created = grant.metadata.creation_timestamp.as_ref().map_or(pass.now, |time| time.0.into());
    recorded_start(pass.context, grant).map_or(created, |recorded| recorded.min(created))
}

/// Notes when `grant` began, unless that is known.
pub fn began(context: &Context, grant: &AgentGrant, start: Time) {
    if recorded_start(context, grant).is_none() {
        let (place, entry) = place_of(grant);
        let empty = Record {
            policy: policy_of(grant),
            component: component::LEDGER,
            data: BTreeMap::new(),
        };
        let mut records = context.unwritten.records.lock();
        records.entry(place).or_insert(empty).data.insert(entry, start.to_string());
    }
}

/// When a grant of this name was first signed for, if one has been.
pub fn recorded_start(context: &Context, grant: &AgentGrant) -> Option<Time> {
    let (place, entry) = place_of(grant);
    let read = |data: &BTreeMap<String, String>| data.get(&entry)?.parse().ok();
    let noted = context.unwritten.records.lock().get(&place).and_then(|record| read(&record.data));
    noted.or_else(|| read(context.config_maps.get(&place)?.data.as_ref()?))
}

/// The ConfigMap and the key with the start of `grant`.
fn place_of(grant: &AgentGrant) -> (Key, String) {
    let (namespace, policy) = grant.policy();
    let entry = grant.id().replace('/', "_");
    let shard = Digest::of(&entry).0[0] % 16;
    (Kind::ConfigMap.key(namespace, &format!("{policy}-ledger-{shard:x}")), entry)
}
