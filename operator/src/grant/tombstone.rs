//! Which grants are revoked. Each has a ConfigMap to itself, which is never changed or deleted.

use custody_api::AgentGrant;
use custody_api::contract::Tombstone;
use custody_api::names::{self, component};
use custody_evidence::{Digest, Envelope, Time};

use super::records::{self, Record};
use super::{ledger, policy_of};
use crate::fault::Fault;
use crate::kinds::{Key, Kind};
use crate::runtime::{Context, Pass, Topic};

/// Whether `grant` is revoked, and then the reason on its tombstone.
pub fn revocation(pass: &Pass<'_>, grant: &AgentGrant) -> Option<Option<String>> {
    let context = pass.context;
    let policy = policy_of(grant);
    let place = place_of(&policy, &grant.id());
    pass.follow(Topic::Object(place.clone()));
    if grant.is_revoked() || context.unwritten.records.lock().contains_key(&place) {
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

/// Notes that `grant` is revoked, and returns once the API server has the tombstone, if one is due.
pub async fn write(context: &Context, grant: &AgentGrant) -> Result<(), Fault> {
    bury(context, grant);
    let place = place_of(&policy_of(grant), &grant.id());
    let unwritten = context.unwritten.records.lock().get(&place).cloned();
    match unwritten {
        Some(record) => records::write(context, &place, record).await,
        None => Ok(()),
    }
}

/// Notes that `grant` is revoked.
pub fn bury(context: &Context, grant: &AgentGrant) {
    let policy = policy_of(grant);
    let namespace = grant.metadata.namespace.as_deref().unwrap_or_default();
    // A stranger must not be able to fill another namespace with ConfigMaps. A grant that was once
    // signed is none, though its policy may be gone for now.
    let welcome = namespace == policy.namespace
        || ledger::recorded_start(context, grant).is_some()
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
    let place = place_of(policy, &tombstone.grant);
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

fn place_of(policy: &Key, grant: &str) -> Key {
    Kind::ConfigMap.key(&policy.namespace, &names::tombstone(&policy.name, grant))
}
