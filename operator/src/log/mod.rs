//! Reconciles a CustodyLog: a log, its signer, and a tenant for each policy that may append.

mod reference;
mod render;
mod tenants;
#[cfg(test)]
mod tests;

use std::time::Duration;

use custody_api::conditions::{ROTATING, reason};
use custody_api::names::{self, component, port};
use custody_api::{
    CustodyLog, CustodyLogStatus, KeyRole, ResourceRef, Witness, check_verifier_keys, sources,
};
use kube::ResourceExt;
use kube::core::DeserializeGuard;

pub use reference::ReferencedLog;

use crate::error::Result;
use crate::keyring::{KeySpec, Keyring, StoredKeyring};
use crate::object_key::{Kind, ObjectKey};
use crate::runtime::{Cache, Context, Dependency, Pass, Reconciler};
use crate::service_client::Endpoint;
use crate::status::{Outcome, RETRY_DELAY};
use crate::storage::WorkloadStorage;
use crate::sync_objects::Deployed;
use crate::tokens::Tokens;

const ADMIN_TOKEN: &str = "admin";
const PORTAL_SECRET: &str = "portal";
const SIGNER_TOKEN: &str = "signer";
/// The log is polled, since a tree can freeze or a restore can lose a tenant with no object
/// changing.
const HEALTH_CHECK_INTERVAL: Duration = Duration::from_secs(30);

impl Reconciler for CustodyLog {
    const KIND: Kind = Kind::CustodyLog;

    fn cache(context: &Context) -> &Cache<DeserializeGuard<Self>> {
        &context.logs
    }

    async fn reconcile(&self, pass: &Pass<'_>, status: &mut CustodyLogStatus) -> Result<Outcome> {
        let (spec, metadata) = (&self.spec, &self.metadata);
        let workload = names::log(&self.name_any());
        pass.depend_on(Dependency::ClientsOf(pass.owner.key.clone()));
        status.witnesses = witness_names(pass);
        let pushed_to = spec.checkpoints.iter().flat_map(|checkpoints| &checkpoints.push_to);
        check_verifier_keys(pushed_to.map(|witness| &witness.key), |index| {
            format!("spec.checkpoints.pushTo[{index}].key")
        })?;
        let server =
            Endpoint::of(pass, &pass.owner.key, &workload, port::LOG, spec.network.as_ref())
                .await?;
        let (role, from, known) = (KeyRole::Log, &spec.key_from, &status.keys);
        let key_spec = KeySpec { role, from, metadata, known, workload: &workload };
        let mut keyring = StoredKeyring::load(pass, key_spec).await?;
        (status.keys, status.url) = (keyring.status(), Some(server.url.clone()));
        let tokens = pass
            .tokens(&workload, &[ADMIN_TOKEN, SIGNER_TOKEN, PORTAL_SECRET].map(Into::into))
            .await?;
        let (blocker, error) = match deploy(pass, self, &mut keyring, &tokens).await {
            Ok(deployed) => (deployed.blocker(), deployed.error),
            Err(error) => (Some(Outcome::new(reason::PROGRESSING, "")), Some(error)),
        };

        let tenants = tenants::reconcile(pass, self, &server, &tokens, status);
        let mut outcome = match blocker {
            None => tenants.await?,
            // A tenant must get or lose its token even while the pods that serve are outdated.
            Some(mut blocker) => {
                let pods = pass.rollout(&pass.owner.sibling(Kind::Deployment, &workload));
                if pods.is_serving() && tenants.await.is_err() {
                    blocker.requeue_within(RETRY_DELAY);
                }
                blocker
            }
        };
        if let Some(awaited) = rotation_blocker(pass, self, &keyring, &outcome) {
            outcome.add_condition(ROTATING, keyring.rotation_message(&awaited));
        } else {
            keyring.switch(pass).await?;
        }
        if spec.portal.is_some() && outcome.reason == reason::SERVING {
            let portal = pass.owner.sibling(Kind::Deployment, &names::portal(&self.name_any()));
            if let Some(blocker) = pass.rollout(&portal).blocker {
                (outcome.reason, outcome.message) = (blocker.reason, blocker.message);
            }
        }
        outcome.requeue_within(HEALTH_CHECK_INTERVAL);
        outcome.with_error(error)
    }
}

/// An auditor who may not list the Witnesses of all namespaces learns of them from the log's status.
fn witness_names(pass: &Pass<'_>) -> Vec<String> {
    let mut ids = pass.context.witnesses.filter_map(|witness| {
        watches(witness, &pass.owner.key).then(|| Kind::Witness.key_of(&witness.metadata).id())
    });
    ids.sort();
    ids
}

fn watches(witness: &Witness, log: &ObjectKey) -> bool {
    let own = Kind::Witness.key_of(&witness.metadata);
    witness.spec.logs.iter().flat_map(|it| &it.reference).any(|it| key_of(it, &own) == *log)
}

async fn deploy(
    pass: &Pass<'_>,
    CustodyLog { spec, metadata, .. }: &CustodyLog,
    keyring: &mut StoredKeyring,
    tokens: &Tokens,
) -> Result<Deployed> {
    let inputs = &pass.inputs(&sources(spec)).await?;
    let rendered = render::Log { owner: &pass.owner, spec, keyring, tokens, inputs }.render();
    let storage = WorkloadStorage {
        workload: &names::log(&pass.owner.key.name),
        component: component::LOG,
        storage: spec.storage.as_ref(),
        metadata,
    };
    Ok(pass.deploy(&rendered, &storage, keyring).await)
}

/// What the next key is waiting for, if there is a next key and it cannot be activated yet.
fn rotation_blocker(
    pass: &Pass<'_>,
    log: &CustodyLog,
    keyring: &Keyring,
    outcome: &Outcome,
) -> Option<String> {
    let next = keyring.next()?.id().to_string();
    let key = &pass.owner.key;
    let policies = pass.context.policies.filter_map(|policy| {
        let pinned = &policy.status.as_ref()?.log.as_ref()?.pinned_keys;
        (tenants::appends_to(policy, log, key) && !pinned.contains(&next))
            .then(|| Kind::CustodyPolicy.key_of(&policy.metadata))
    });
    let witnesses = pass.context.witnesses.filter_map(|witness| {
        let own = Kind::Witness.key_of(&witness.metadata);
        let pinned = &witness.status.as_ref()?.pinned_keys;
        (watches(witness, key) && !pinned.is_empty() && !pinned.contains(&next)).then_some(own)
    });
    let announced_for = keyring.announced_for(pass.now);
    let notice = log.spec.key_notice.as_ref().filter(|notice| announced_for < notice.duration());
    (policies.into_iter().chain(witnesses).min().map(|client| format!("{client} to pin it")))
        .or_else(|| (outcome.reason != reason::SERVING).then(|| "the signer to announce it".into()))
        .or_else(|| notice.map(|notice| format!("the keyNotice of {notice} to pass")))
}

/// The log that `reference` in the resource `client` names.
pub fn key_of(reference: &ResourceRef, client: &ObjectKey) -> ObjectKey {
    Kind::CustodyLog.key(reference.namespace_or(&client.namespace), &reference.name)
}

/// The id that a log's heads name, or with `tenant` that tenant's.
fn log_id(log: &ObjectKey, tenant: Option<&str>) -> String {
    tenant.map_or_else(|| log.id(), |tenant| format!("{}/{tenant}", log.id()))
}
