//! Records when each grant was first created, so that creating it again does not restart its `ttl`.
//!
//! A policy's grants first share sixteen "ledger" ConfigMaps. Each one that is full passes its new
//! names on to two more, so no ConfigMap outgrows the API server's limit. They are written once a
//! second, so that a new grant costs no further write. `record_expiry` drops the records again.

use std::collections::BTreeMap;

use custody_api::AgentGrant;
use custody_api::names::component;
use custody_evidence::{Digest, Time};

use super::policy_of;
use super::record_writer::Record;
use crate::object_key::{Kind, ObjectKey};
use crate::runtime::Context;

/// With the longest names, a ConfigMap of this many entries has 350 KiB of data.
const MAX_ENTRIES: usize = 2048;
/// How many ConfigMaps may hold one name. Ten levels have room for over 30 million names.
const LEVELS: usize = 10;

/// The recorded start of `grant`. There is one if a grant of this name has ever been signed.
pub fn find(context: &Context, grant: &AgentGrant) -> Option<Time> {
    let entry = entry_of(grant);
    let read = |data: &BTreeMap<String, String>| data.get(&entry)?.split(' ').next()?.parse().ok();
    let start_in = |key: ObjectKey| {
        let pending =
            context.grant_state.pending_records.lock().get(&key).and_then(|it| read(&it.data));
        pending.or_else(|| read(context.config_maps.get(&key)?.data.as_ref()?))
    };
    // A ConfigMap that is missing or has room does not end the search, since a user may have edited it.
    candidates(grant.policy(), &entry).filter_map(start_in).min()
}

/// Queues the start of `grant` to be written.
pub fn queue(context: &Context, grant: &AgentGrant, start: Time) {
    let (entry, mut pending) = (entry_of(grant), context.grant_state.pending_records.lock());
    let key = place(grant.policy(), &entry, |key| {
        let stored = context.config_maps.get(key).and_then(|it| Some(it.data.as_ref()?.len()));
        stored.unwrap_or(0) + pending.get(key).map_or(0, |record| record.data.len())
    });
    let empty = Record { policy: policy_of(grant), component: component::LEDGER, data: [].into() };
    pending.entry(key).or_insert(empty).data.insert(entry, start.to_string());
}

fn entry_of(grant: &AgentGrant) -> String {
    grant.id().replace('/', "_")
}

/// The grant that `entry` is about.
pub fn grant_of(entry: &str) -> Option<ObjectKey> {
    entry.split_once('_').map(|(namespace, name)| Kind::AgentGrant.key(namespace, name))
}

/// The ConfigMap for a new `entry`: the first that has room, or else the last.
fn place(policy: (&str, &str), entry: &str, entries_in: impl Fn(&ObjectKey) -> usize) -> ObjectKey {
    let mut keys: Vec<_> = candidates(policy, entry).collect();
    let first_with_room = keys.iter().position(|key| entries_in(key) < MAX_ENTRIES);
    keys.swap_remove(first_with_room.unwrap_or(LEVELS - 1))
}

/// The ConfigMaps that may hold `entry`, such as `P-ledger-c`, `P-ledger-c-1` and `P-ledger-c-10`.
/// Each level adds one bit of the entry's hash.
fn candidates((namespace, policy): (&str, &str), entry: &str) -> impl Iterator<Item = ObjectKey> {
    let Digest([shard, high, low, ..]) = Digest::of(entry);
    let (first, bits) =
        (format!("{policy}-ledger-{:x}", shard % 16), format!("{high:08b}{low:08b}"));
    (0..LEVELS).map(move |level| match level {
        0 => Kind::ConfigMap.key(namespace, &first),
        _ => Kind::ConfigMap.key(namespace, &format!("{first}-{}", &bits[..level])),
    })
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    const POLICY: (&str, &str) = ("shop", "refunds");

    #[test]
    fn a_name_is_first_looked_for_where_release_0_1_0_wrote_it() {
        assert_eq!(candidates(POLICY, "shop_support").next().unwrap().name, "refunds-ledger-1");
    }

    #[test]
    fn no_config_map_is_overfilled_and_more_are_used_only_as_needed() {
        let mut sizes = HashMap::new();
        for number in 0..40_000 {
            let entries_in = |key: &_| sizes.get(key).copied().unwrap_or(0);
            let key = place(POLICY, &format!("shop_job-{number}"), entries_in);
            *sizes.entry(key).or_insert(0) += 1;
        }
        assert_eq!((sizes.len(), sizes.values().max()), (16 + 32, Some(&MAX_ENTRIES)));
    }
}
