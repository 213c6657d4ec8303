//! Reconciles a CustodyPolicy: what its gateways are told, the pods themselves, and what they say back.

mod fetch;
mod keys;
mod rbac;
mod render;
mod status;
#[cfg(test)]
mod tests;
mod validate;

use custody_api::contract::Report;
use custody_api::names::{self, component};
use custody_api::{CustodyPolicy, CustodyPolicyStatus};
use kube::ResourceExt;
use kube::core::DeserializeGuard;
use serde_json::{Map, Value, json};

use crate::apply;
use crate::fault::Fault;
use crate::grant::{self, Issuer};
use crate::kinds::{Key, Kind};
use crate::rollout::Rollout;
use crate::runtime::{Cache, Context, Pass, Reconciler};
use crate::status::Outcome;
use crate::storage::Data;
use fetch::Draft;
use keys::Keys;
use validate::Plan;

impl Reconciler for CustodyPolicy {
    const KIND: Kind = Kind::CustodyPolicy;

    fn cache(context: &Context) -> &Cache<DeserializeGuard<Self>> {
        &context.policies
    }

    async fn forget(context: &Context, key: &Key) {
        grant::withdraw_issuer(context, key);
        rbac::leave_other_namespaces(context, key, &Default::default()).await;
    }

    async fn reconcile(
        &self,
        pass: &Pass<'_>,
        status: &mut CustodyPolicyStatus,
    ) -> Result<Outcome, Fault> {
        let mut keys = Keys::load(pass, self, status).await?;
        status.keys = [keys.gateway.status(), keys.principal.status()].concat();
        let result = enforce(pass, self, &mut keys, status).await;
        if result.is_err() {
            // The gateways go on serving what was last published, so its grants must go on being renewed.
            offer_last_good(pass, &keys, status).await.ok();
        }
        result
    }
}

async fn enforce(
    pass: &Pass<'_>,
    policy: &CustodyPolicy,
    keys: &mut Keys,
    status: &mut CustodyPolicyStatus,
) -> Result<Outcome, Fault> {
    let (plan, refusal) = choose(pass, policy, keys).await?;
    let published = &plan.publication.policy;

    let rendered = render::render(&pass.owner, &plan);
    let unserved = rbac::reach_other_namespaces(pass, published).await;
    rbac::ensure_reader(pass).await?;
    pass.apply_all(&rendered.manifests).await?;

    let rollouts: Vec<_> =
        rendered.workloads.iter().map(|workload| pass.rollout(workload)).collect();
    let reports = collect_reports(pass, &rollouts[0]).await?;
    let mut outcome = status::judge(&plan, &rollouts, &reports, status);
    status::note_unserved(&unserved, status, &mut outcome);
    grant::offer_issuer(
        pass,
        Issuer::new(published, &plan.gateway, keys.principal.active(), status),
    );
    keys.rotate(pass, &mut outcome).await?;
    if let Some(refusal) = refusal {
        outcome.reason = refusal.reason().unwrap_or(outcome.reason);
        outcome.message = format!("{refusal}. The last good policy stays in force");
    }
    Ok(outcome)
}

async fn offer_last_good(
    pass: &Pass<'_>,
    keys: &Keys,
    status: &CustodyPolicyStatus,
) -> Result<(), Fault> {
    let Some(published) = fetch::last_published(pass).await? else { return Ok(()) };
    let gateway = fetch::gateway(pass, &published.spec).await?;
    grant::offer_issuer(pass, Issuer::new(&published, &gateway, keys.principal.active(), status));
    Ok(())
}

/// The plan for this generation; or else for the last good one, with why this one is refused.
///
/// A spec and its rules are taken or refused together: old rules were not written for new tools.
/// The last good one is planned afresh, so that it goes on getting new credentials and pins.
async fn choose(
    pass: &Pass<'_>,
    policy: &CustodyPolicy,
    keys: &mut Keys,
) -> Result<(Plan, Option<Fault>), Fault> {
    let refusal = match attempt(pass, policy, keys).await {
        Ok(plan) => return Ok((plan, None)),
        Err(fault) if fault.needs_retry() => return Err(fault),
        Err(fault) => fault,
    };
    let Some(last_good) = fetch::last_published(pass).await? else {
        return Err(refusal);
    };
    match plan(pass, Draft::last_good(last_good), keys).await {
        Ok(plan) => Ok((plan, Some(refusal))),
        Err(fault) if fault.needs_retry() => Err(fault),
        Err(_) => Err(refusal),
    }
}

async fn attempt(pass: &Pass<'_>, policy: &CustodyPolicy, keys: &mut Keys) -> Result<Plan, Fault> {
    let plan = plan(pass, Draft::fetch(pass, policy).await?, keys).await?;
    let workload = names::gateway(&pass.owner.key.name);
    let (storage, metadata) = (policy.spec.store.as_ref(), &policy.metadata);
    Data { workload: &workload, component: component::GATEWAY, storage, metadata }
        .prepare(pass, &mut keys.gateway)
        .await?;
    Ok(plan)
}

async fn plan(pass: &Pass<'_>, draft: Draft, keys: &Keys) -> Result<Plan, Fault> {
    let fetched = fetch::fetch(pass, &draft.spec).await?;
    validate::validate(
        &pass.owner.key,
        draft,
        fetched,
        &keys.gateway,
        keys.principal.pins(pass.now),
    )
}

/// The report of each pod, if it has made one. Those of pods that are gone are removed.
async fn collect_reports(pass: &Pass<'_>, gateway: &Rollout) -> Result<Vec<Option<Report>>, Fault> {
    let key = pass.owner.sibling(Kind::ConfigMap, &names::reports(&pass.owner.key.name));
    let object = pass.context.config_maps.get(&key).unwrap_or_default();
    let is_gone =
        |pod: &&String| pass.context.pods.get(&pass.owner.sibling(Kind::Pod, pod)).is_none();
    let mut reports = Report::all(&object);
    // A report may be the only record of a revocation that was made while the operator was down.
    for tombstone in reports.values().flat_map(|report| &report.revoked) {
        grant::tombstone::keep(pass.context, &pass.owner.key, tombstone.clone());
    }
    let gone: Map<_, _> = object
        .data
        .iter()
        .flat_map(|data| data.keys())
        .filter(is_gone)
        .map(|pod| (pod.clone(), Value::Null))
        .collect();
    if !gone.is_empty() {
        let patch =
            json!({"metadata": {"resourceVersion": object.resource_version()}, "data": gone});
        apply::merge(pass.context, &key, patch).await?;
    }
    Ok(gateway.pods.iter().map(|pod| reports.remove(&pod.name_any())).collect())
}

/// The name of the token between the gateway and the bridge of `upstream`.
fn bridge_token(upstream: &str) -> String {
    format!("bridge.{upstream}")
}
