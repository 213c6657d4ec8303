//! Reconciles a CustodyPolicy: publishes its settings and rules to its gateways, deploys them, and
//! collects their reports.

mod fallback;
pub mod fetch;
mod keys;
mod rbac;
mod render;
mod status;
mod store_upgrade;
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
use crate::error::Result;
use crate::object_key::{Kind, ObjectKey};
use crate::rollout::Rollout;
use crate::runtime::{Cache, Context, Pass, Reconciler};
use crate::status::Outcome;
use crate::storage::WorkloadStorage;
use crate::sync_objects::Deployed;
use fallback::Rejection;
use keys::Keys;
pub use store_upgrade::STORE_VERSION;

impl Reconciler for CustodyPolicy {
    const KIND: Kind = Kind::CustodyPolicy;

    fn cache(context: &Context) -> &Cache<DeserializeGuard<Self>> {
        &context.policies
    }

    async fn clean_up(context: &Context, key: &ObjectKey) {
        rbac::prune_in_other_namespaces(context, key, &Default::default()).await;
    }

    async fn reconcile(
        &self,
        pass: &Pass<'_>,
        status: &mut CustodyPolicyStatus,
    ) -> Result<Outcome> {
        let mut keys = Keys::load(pass, self, status).await?;
        status.keys = [keys.gateway.status(), keys.principal.status()].concat();
        let last = fetch::last_published(pass).await?;
        let (plan, rejection) = fallback::choose_plan(pass, self, &keys, last.as_ref()).await?;
        let fallback = fallback::fallback_publication(pass, &plan, last.as_ref(), &keys).await;
        let published = &plan.publication.policy;
        // The rules are published first, so that no problem with pods or volumes can delay them.
        pass.apply(&render::publication(&pass.owner, &plan, fallback.as_ref())).await?;
        let unserved = rbac::apply_in_other_namespaces(pass, published).await;

        let gateway = pass.owner.sibling(Kind::Deployment, &names::gateway(&published.name));
        let deployed = pass.context.deployments.get(&gateway);
        let rendered = render::render(&pass.owner, &plan, fallback.as_ref(), deployed.as_deref());
        let storage = WorkloadStorage {
            workload: &gateway.name,
            component: component::GATEWAY,
            storage: published.spec.store.as_ref(),
            metadata: &self.metadata,
        };
        let Deployed { rollouts, error } =
            pass.deploy(&rendered, &storage, &mut keys.gateway).await;
        let error = error.or(rbac::ensure_reader(pass).await.err());

        let reports = collect_reports(pass, &rollouts[0]).await?;
        let mut outcome = status::update(&plan, &rollouts, &reports, status);
        status::record_unserved(&unserved, status, &mut outcome);
        keys.rotate(pass, status::all_replicas_are_current(&plan, &reports), &mut outcome).await?;
        let mut outcome = outcome.with_error(error)?;
        if let Some(Rejection { error, consequence }) = rejection {
            outcome.reason = error.reason().unwrap_or(outcome.reason);
            outcome.message = format!("{error}. {consequence}");
        }
        Ok(outcome)
    }
}

/// The report of each pod, if it has made one. Those of pods that are gone are removed.
async fn collect_reports(pass: &Pass<'_>, gateway: &Rollout) -> Result<Vec<Option<Report>>> {
    let object = fetch::reports(pass);
    let is_gone =
        |pod: &&String| pass.context.pods.get(&pass.owner.sibling(Kind::Pod, pod)).is_none();
    let mut reports = Report::all(&object);
    let pods = object.data.iter().flat_map(|data| data.keys());
    let gone: Map<_, _> = pods.filter(is_gone).map(|pod| (pod.clone(), Value::Null)).collect();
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
