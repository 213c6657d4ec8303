//! Reconciles a CustodyPolicy: what its gateways are told, the pods themselves, and what they say back.

mod choose;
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
use crate::deploy::Deployed;
use crate::fault::Fault;
use crate::grant::{self, Issuer};
use crate::kinds::{Key, Kind};
use crate::rollout::Rollout;
use crate::runtime::{Cache, Context, Pass, Reconciler};
use crate::status::Outcome;
use crate::storage::Data;
use choose::Refusal;
use keys::Keys;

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
    let last = fetch::last_published(pass).await?;
    let (plan, refusal) = choose::choose(pass, policy, keys, last.as_ref()).await?;
    let fallback = choose::fallback(pass, &plan, last.as_ref(), keys).await;
    let published = &plan.publication.policy;
    // The rules go out first, whatever becomes of the pods and their volume.
    pass.apply(&render::publication(&pass.owner, &plan, fallback.as_ref())).await?;
    let unserved = rbac::reach_other_namespaces(pass, published).await;

    let rendered = render::render(&pass.owner, &plan, fallback.as_ref());
    let data = Data {
        workload: &names::gateway(&published.name),
        component: component::GATEWAY,
        storage: published.spec.store.as_ref(),
        metadata: &policy.metadata,
    };
    let Deployed { rollouts, fault } = pass.deploy(&rendered, &data, &mut keys.gateway).await;
    let fault = fault.or(rbac::ensure_reader(pass).await.err());

    let reports = collect_reports(pass, &rollouts[0]).await?;
    let mut outcome = status::judge(&plan, &rollouts, &reports, status);
    status::note_unserved(&unserved, status, &mut outcome);
    grant::offer_issuer(
        pass,
        Issuer::new(published, &plan.gateway, keys.principal.active(), status),
    );
    keys.rotate(pass, status::is_known_to_all(&plan, &reports), &mut outcome).await?;
    let mut outcome = outcome.despite(fault)?;
    if let Some(Refusal { fault, outcome: instead }) = refusal {
        outcome.reason = fault.reason().unwrap_or(outcome.reason);
        outcome.message = format!("{fault}. {instead}");
    }
    Ok(outcome)
}

async fn offer_last_good(
    pass: &Pass<'_>,
    keys: &Keys,
    status: &CustodyPolicyStatus,
) -> Result<(), Fault> {
    let Some(last) = fetch::last_published(pass).await? else { return Ok(()) };
    let published = last.latest.policy;
    let gateway = fetch::gateway(pass, &published.spec).await?;
    grant::offer_issuer(pass, Issuer::new(&published, &gateway, keys.principal.active(), status));
    Ok(())
}

/// The report of each pod, if it has made one. Those of pods that are gone are removed.
async fn collect_reports(pass: &Pass<'_>, gateway: &Rollout) -> Result<Vec<Option<Report>>, Fault> {
    let object = fetch::reports(pass);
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
        apply::merge(pass.context, &Kind::ConfigMap.key_of(&object.metadata), patch).await?;
    }
    Ok(gateway.pods.iter().map(|pod| reports.remove(&pod.name_any())).collect())
}

/// The name of the token between the gateway and the bridge of `upstream`.
fn bridge_token(upstream: &str) -> String {
    format!("bridge.{upstream}")
}
