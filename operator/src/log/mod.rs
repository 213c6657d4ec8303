//! Reconciles a CustodyLog: a log, its signer, and a tenant for each policy that may append.

mod referred;
mod render;
mod tenants;
#[cfg(test)]
mod tests;

use std::time::Duration;

use custody_api::conditions::{ROTATING, reason};
use custody_api::names::{self, component, port};
use custody_api::{
    CustodyLog, CustodyLogStatus, Interval, KeyRole, ResourceRef, Witness, check_verifier_keys,
    sources,
};
use kube::ResourceExt;
use kube::core::DeserializeGuard;

pub use referred::Referred;

use crate::deploy::Deployed;
use crate::fault::Fault;
use crate::keyring::{KeyRequest, Keyring, StoredKeyring};
use crate::kinds::{Key, Kind};
use crate::runtime::{Cache, Context, Pass, Reconciler, Topic};
use crate::server::Server;
use crate::status::{Outcome, RETRY};
use crate::storage::Data;
use crate::tokens::Tokens;

const ADMIN_TOKEN: &str = "admin";
const PORTAL_SECRET: &str = "portal";
const SIGNER_TOKEN: &str = "signer";
/// A tree can freeze, or a restore lose a tenant, without any object changing.
const LOOK_EVERY: Duration = Duration::from_secs(30);

impl Reconciler for CustodyLog {
    const KIND: Kind = Kind::CustodyLog;

    fn cache(context: &Context) -> &Cache<DeserializeGuard<Self>> {
        &context.logs
    }

    async fn reconcile(
        &self,
        pass: &Pass<'_>,
        status: &mut CustodyLogStatus,
    ) -> Result<Outcome, Fault> {
        let (spec, metadata) = (&self.spec, &self.metadata);
        let workload = names::log(&self.name_any());
        pass.follow(Topic::ClientsOf(pass.owner.key.clone()));
        status.witnesses = witnesses_of(pass);
        let pushed_to = spec.checkpoints.iter().flat_map(|checkpoints| &checkpoints.push_to);
        check_verifier_keys(pushed_to.map(|witness| &witness.key), |index| {
            format!("spec.checkpoints.pushTo[{index}].key")
        })?;
        let server =
            Server::of(pass, &pass.owner.key, &workload, port::LOG, spec.network.as_ref()).await?;
        let from = ("spec.keyFrom", &spec.key_from);
        let request = KeyRequest {
            role: KeyRole::Log,
            from,
            metadata,
            known: &status.keys,
            workload: Some(&workload),
        };
        let mut keyring = StoredKeyring::load(pass, request).await?;
        (status.keys, status.url) = (keyring.status(), Some(server.url.clone()));
        let tokens = pass
            .tokens(&workload, &[ADMIN_TOKEN, SIGNER_TOKEN, PORTAL_SECRET].map(Into::into))
            .await?;
        let (obstacle, fault) = match deploy(pass, self, &mut keyring, &tokens).await {
            Ok(deployed) => (deployed.obstacle(), deployed.fault),
            Err(fault) => (Some(Outcome::new(reason::PROGRESSING, "")), Some(fault)),
        };

        let tenants = tenants::reconcile(pass, self, &server, &tokens, status);
        let mut outcome = match obstacle {
            None => tenants.await?,
            // A tenant must get or lose its token even while the pods that serve are outdated.
            Some(mut obstacle) => {
                let pods = pass.rollout(&pass.owner.sibling(Kind::Deployment, &workload));
                if pods.is_serving() && tenants.await.is_err() {
                    obstacle.again_within(RETRY);
                }
                obstacle
            }
        };
        if let Some(awaited) = awaited_by_rotation(pass, self, &keyring, &outcome) {
            outcome.note(ROTATING, keyring.rotation_note(&awaited));
        } else {
            keyring.switch(pass).await?;
        }
        if spec.portal.is_some() && outcome.reason == reason::SERVING {
            let portal = pass.owner.sibling(Kind::Deployment, &names::portal(&self.name_any()));
            if let Some(obstacle) = pass.rollout(&portal).obstacle {
                (outcome.reason, outcome.message) = (obstacle.reason, obstacle.message);
            }
        }
        outcome.again_within(LOOK_EVERY);
        outcome.despite(fault)
    }
}

/// An auditor who may not list the Witnesses of all namespaces learns of them from the log's status.
fn witnesses_of(pass: &Pass<'_>) -> Vec<String> {
    let mut ids = pass.context.witnesses.pick(|witness| {
        let Key { namespace, name, .. } = Kind::Witness.key_of(&witness.metadata);
        watches(witness, &pass.owner.key).then(|| format!("{namespace}/{name}"))
    });
    ids.sort();
    ids
}

fn watches(witness: &Witness, log: &Key) -> bool {
    let own = Kind::Witness.key_of(&witness.metadata);
    witness.spec.logs.iter().flat_map(|it| &it.reference).any(|it| key_of(it, &own) == *log)
}

async fn deploy(
    pass: &Pass<'_>,
    CustodyLog { spec, metadata, .. }: &CustodyLog,
    keyring: &mut StoredKeyring,
    tokens: &Tokens,
) -> Result<Deployed, Fault> {
    let inputs = &pass.inputs(&sources(spec)).await?;
    let rendered = render::Log { owner: &pass.owner, spec, keyring, tokens, inputs }.render();
    let data = Data {
        workload: &names::log(&pass.owner.key.name),
        component: component::LOG,
        storage: spec.storage.as_ref(),
        metadata,
    };
    Ok(pass.deploy(&rendered, &data, keyring).await)
}

/// Who has yet to learn of the next key, if there is one and anybody has.
fn awaited_by_rotation(
    pass: &Pass<'_>,
    log: &CustodyLog,
    keyring: &Keyring,
    outcome: &Outcome,
) -> Option<String> {
    let next = keyring.next()?.id().to_string();
    let key = &pass.owner.key;
    let policies = pass.context.policies.pick(|policy| {
        let pins = &policy.status.as_ref()?.log.as_ref()?.pinned_keys;
        (tenants::appends_to(policy, log, key) && !pins.contains(&next))
            .then(|| Kind::CustodyPolicy.key_of(&policy.metadata))
    });
    let witnesses = pass.context.witnesses.pick(|witness| {
        let own = Kind::Witness.key_of(&witness.metadata);
        let pins = &witness.status.as_ref()?.pinned_keys;
        (watches(witness, key) && !pins.is_empty() && !pins.contains(&next)).then_some(own)
    });
    let notice = log
        .spec
        .key_notice
        .as_ref()
        .filter(|notice| keyring.announced_for(pass.now) < Interval::duration(notice));
    (policies.into_iter().chain(witnesses).min().map(|client| format!("{client} to pin it")))
        .or_else(|| (outcome.reason != reason::SERVING).then(|| "the signer to announce it".into()))
        .or_else(|| notice.map(|notice| format!("the keyNotice of {notice} to pass")))
}

/// The log that `reference` in the resource `client` names.
pub fn key_of(reference: &ResourceRef, client: &Key) -> Key {
    Kind::CustodyLog.key(reference.namespace_or(&client.namespace), &reference.name)
}

/// The id that a log's heads name, or with `tenant` that tenant's.
fn log_id(log: &Key, tenant: Option<&str>) -> String {
    [Some(log.namespace.as_str()), Some(&log.name), tenant]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join("/")
}
