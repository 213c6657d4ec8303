//! Records revocations. Each revoked grant gets a tombstone: a ConfigMap that is never changed or
//! deleted, so that the grant stays revoked when it is created again.

use custody_api::AgentGrant;
use custody_api::contract::{Report, Tombstone};
use custody_api::names::{self, component};
use custody_evidence::{Digest, Envelope, Time};
use k8s_openapi::api::core::v1::ConfigMap;

use super::record_writer::{self, Record};
use super::{creation_times, policy_of};
use crate::error::Result;
use crate::object_key::{Kind, ObjectKey};
use crate::runtime::{Context, Dependency, Pass};

pub struct Revocation {
    /// The reason on the grant's tombstone.
    pub reason: Option<String>,
}

/// The revocation of `grant`, if its status or a tombstone has one.
pub fn find(pass: &Pass<'_>, grant: &AgentGrant) -> Option<Revocation> {
    let (context, policy) = (pass.context, policy_of(grant));
    let key = key_of(&policy, &grant.id());
    pass.depend_on(Dependency::Object(key.clone()));
    let (is_pending, stored) = (
        context.grant_state.pending_records.lock().contains_key(&key),
        context.config_maps.get(&key),
    );
    if grant.is_revoked() || (is_pending && stored.is_none()) {
        return Some(Revocation { reason: None });
    }
    // An envelope that a principal signed is the same grant under any name.
    let by_digest = || {
        let digest = Digest::of(Envelope::parse(grant.spec.envelope.as_ref()?).ok()?.payload());
        let mut found = context.config_maps.filter(|object| {
            object.metadata.namespace.as_ref() == Some(&policy.namespace)
                && ObjectKey::owner_of(&object.metadata).as_ref() == Some(&policy)
                && Tombstone::from_config_map(object).is_ok_and(|it| it.digest == Some(digest))
        });
        found.pop()
    };
    let object = stored.or_else(by_digest)?;
    Some(Revocation { reason: Tombstone::from_config_map(&object).ok().and_then(|it| it.reason) })
}

/// Returns once the API server has the tombstone of `grant`, if it gets one.
pub async fn write(context: &Context, grant: &AgentGrant) -> Result<()> {
    queue(context, grant);
    let key = key_of(&policy_of(grant), &grant.id());
    let pending = context.grant_state.pending_records.lock().get(&key).cloned();
    match pending.filter(|_| context.config_maps.get(&key).is_none()) {
        Some(record) => record_writer::write(context, &key, record).await,
        None => Ok(()),
    }
}

/// Queues the tombstone of `grant` to be written.
pub fn queue(context: &Context, grant: &AgentGrant) {
    let policy = policy_of(grant);
    let namespace = grant.metadata.namespace.as_deref().unwrap_or_default();
    // Nobody may fill another namespace with ConfigMaps, so the policy must accept this namespace.
    // If the grant has ever been signed it did, even though the policy may be missing now.
    let is_accepted = namespace == policy.namespace
        || creation_times::find(context, grant).is_some()
        || (context.policies.get(&policy))
            .is_some_and(|it| it.0.as_ref().is_ok_and(|it| it.spec.allows_grants_from(namespace)));
    if is_accepted {
        queue_for(context, &policy, Tombstone::of(grant, Time::now()));
    }
}

/// Queues the revocations in `object`, if that holds the reports of a policy's gateways. A report
/// may be the only record of a revocation that was made while the operator was down.
pub fn queue_reported(context: &Context, object: &ConfigMap) {
    let Some(policy) = ObjectKey::owner_of(&object.metadata) else { return };
    let expected = Kind::ConfigMap.key(&policy.namespace, &names::reports(&policy.name));
    if policy.kind == Kind::CustodyPolicy && Kind::ConfigMap.key_of(&object.metadata) == expected {
        let revoked = Report::all(object).into_values().flat_map(|report| report.revoked);
        revoked.for_each(|tombstone| queue_for(context, &policy, tombstone));
    }
}

fn queue_for(context: &Context, policy: &ObjectKey, tombstone: Tombstone) {
    let (key, data) = (key_of(policy, &tombstone.grant), tombstone.to_data());
    if context.config_maps.get(&key).is_none() {
        let record = Record { policy: policy.clone(), component: component::TOMBSTONE, data };
        context.grant_state.pending_records.lock().entry(key).or_insert(record);
        context.grant_state.flush_now.notify_one();
    }
}

fn key_of(policy: &ObjectKey, grant: &str) -> ObjectKey {
    Kind::ConfigMap.key(&policy.namespace, &names::tombstone(&policy.name, grant))
}
