//! What is remembered of a grant after it is deleted: that it was revoked, and when it began.
//!
//! Both are kept beside its policy, in ConfigMaps without an owner. A revocation has one to itself.
//! The beginnings share sixteen, written once a second, so that a new grant costs no further write.
//! A record counts from the moment that it is noted here.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use custody_api::AgentGrant;
use custody_api::contract::Tombstone;
use custody_api::names::{self, component};
use custody_evidence::{Digest, Envelope, Time};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Notify;

use super::policy_of;
use crate::apply;
use crate::fault::Fault;
use crate::kinds::{Key, Kind};
use crate::render::Manifest;
use crate::runtime::{Context, Pass, Topic};

const FLUSH_EVERY: Duration = Duration::from_secs(1);

/// The records that the cache does not show yet, by their ConfigMap.
#[derive(Default)]
pub struct Unwritten {
    records: Mutex<HashMap<Key, Record>>,
    urgent: Notify,
}

#[derive(Clone)]
struct Record {
    policy: Key,
    component: &'static str,
    data: BTreeMap<String, String>,
}

/// Whether `grant` is revoked, and then the reason on its tombstone.
pub fn revocation(pass: &Pass<'_>, grant: &AgentGrant) -> Option<Option<String>> {
    let context = pass.context;
    let policy = policy_of(grant);
    let place = tombstone_of(&policy, &grant.id());
    pass.follow(Topic::Object(place.clone()));
    if grant.is_revoked() {
        bury(context, grant);
        return Some(None);
    }
    if context.unwritten.records.lock().contains_key(&place) {
        return Some(None);
    }
    // A principal's envelope is the same under any name.
    let digest = grant
        .spec
        .envelope
        .as_ref()
        .and_then(|text| Some(Digest::of(Envelope::parse(text).ok()?.payload())));
    let by_digest = || {
        let digest = digest?;
        let buries = |object: &_| {
            Tombstone::from_config_map(object).is_ok_and(|it| it.digest == Some(digest))
        };
        context
            .config_maps
            .select(|object| {
                object.metadata.namespace.as_ref() == Some(&policy.namespace)
                    && Key::owner_of(&object.metadata).as_ref() == Some(&policy)
                    && buries(object)
            })
            .pop()
    };
    let object = context.config_maps.get(&place).or_else(by_digest)?;
    Some(Tombstone::from_config_map(&object).ok().and_then(|tombstone| tombstone.reason))
}

/// Notes that `grant` is revoked.
pub fn bury(context: &Context, grant: &AgentGrant) {
    let policy = policy_of(grant);
    let namespace = grant.metadata.namespace.as_deref().unwrap_or_default();
    // A stranger must not be able to fill another namespace with ConfigMaps.
    let welcome = namespace == policy.namespace
        || context
            .policies
            .get(&policy)
            .is_some_and(|it| it.0.as_ref().is_ok_and(|it| it.spec.takes_grants_from(namespace)));
    if welcome {
        keep(context, &policy, Tombstone::of(grant, Time::now()));
    }
}

/// Notes a revocation of one of the grants of `policy`.
pub fn keep(context: &Context, policy: &Key, tombstone: Tombstone) {
    let place = tombstone_of(policy, &tombstone.grant);
    if context.config_maps.get(&place).is_none() {
        let record = Record {
            policy: policy.clone(),
            component: component::TOMBSTONE,
            data: tombstone.to_data(),
        };
        context.unwritten.records.lock().entry(place).or_insert(record);
        context.unwritten.urgent.notify_one();
    }
}

/// When a grant of this name was first made.
pub fn start(pass: &Pass<'_>, grant: &AgentGrant) -> Time {
    let created = grant.metadata.creation_timestamp.as_ref().map_or(pass.now, |time| time.0.into());
    recorded_start(pass.context, grant).map_or(created, |recorded| recorded.min(created))
}

/// Notes when `grant` began, unless that is known.
pub fn began(context: &Context, grant: &AgentGrant, start: Time) {
    if recorded_start(context, grant).is_none() {
        let (place, entry) = ledger_of(grant);
        let empty = Record {
            policy: policy_of(grant),
            component: component::LEDGER,
            data: BTreeMap::new(),
        };
        context
            .unwritten
            .records
            .lock()
            .entry(place)
            .or_insert(empty)
            .data
            .insert(entry, start.to_string());
    }
}

/// When a grant of this name was first signed for, if one has been.
pub fn recorded_start(context: &Context, grant: &AgentGrant) -> Option<Time> {
    let (place, entry) = ledger_of(grant);
    let noted = context
        .unwritten
        .records
        .lock()
        .get(&place)
        .and_then(|record| record.data.get(&entry)?.parse().ok());
    noted.or_else(|| context.config_maps.get(&place)?.data.as_ref()?.get(&entry)?.parse().ok())
}

fn tombstone_of(policy: &Key, grant: &str) -> Key {
    Kind::ConfigMap.key(&policy.namespace, &names::tombstone(&policy.name, grant))
}

/// The ConfigMap and the key with the start of `grant`.
fn ledger_of(grant: &AgentGrant) -> (Key, String) {
    let (namespace, policy) = grant.policy();
    let entry = grant.id().replace('/', "_");
    let shard = Digest::of(&entry).0[0] % 16;
    (Kind::ConfigMap.key(namespace, &format!("{policy}-ledger-{shard:x}")), entry)
}

/// Writes tombstones at once, and the other records once a second.
pub async fn keep_flushing(context: &Context) {
    loop {
        tokio::time::timeout(FLUSH_EVERY, context.unwritten.urgent.notified()).await.ok();
        flush(context).await;
    }
}

/// Writes the records that the cache does not show, and forgets those that it does.
pub async fn flush(context: &Context) {
    let due = {
        let mut records = context.unwritten.records.lock();
        records.retain(|place, record| {
            let stored = context.config_maps.get(place);
            let stored = stored.as_ref().and_then(|object| object.data.as_ref());
            record.data.retain(|entry, _| stored.is_none_or(|stored| !stored.contains_key(entry)));
            !record.data.is_empty()
        });
        records.clone()
    };
    for (place, record) in due {
        match write(context, &place, record).await {
            // Its namespace is gone, and the policy with it.
            Err(fault) if fault.has_code(404) => {
                drop(context.unwritten.records.lock().remove(&place))
            }
            Err(fault) => {
                tracing::warn!(%fault, "cannot write a record of grants, and will try again")
            }
            Ok(()) => {}
        }
    }
}

async fn write(
    context: &Context,
    place: &Key,
    Record { policy, component, data }: Record,
) -> Result<(), Fault> {
    if context.config_maps.get(place).is_some() {
        return apply::merge(context, place, json!({"data": data})).await.map(drop);
    }
    let body = json!({"data": data, "immutable": component == component::TOMBSTONE});
    apply::create_unless_present(context, &Manifest::new(place.clone(), &policy, component, body))
        .await
}
