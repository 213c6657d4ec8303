//! Falls back to the last good policy, in whole or in part, when a new spec cannot be used.

use custody_api::contract::{Publication, Report};
use custody_api::{CustodyPolicy, CustodyPolicySpec};

use super::fetch::{self, Draft, LastPublished};
use super::keys::Keys;
use super::render;
use super::validate::{self, Plan};
use crate::error::{Error, Result};
use crate::runtime::Pass;
use crate::storage;

/// Why a plan is not that of the resource's spec.
pub struct Rejection {
    pub error: Error,
    /// What is in force instead, as a sentence.
    pub consequence: &'static str,
}

/// Plans the current spec. If that fails, plans as much as can be used and says why.
///
/// A spec and its rules are accepted or rejected together, because old rules were not written for
/// new tools. Only the fields about pods and storage can be rejected alone, since rules must not
/// wait for those. The last good spec is planned anew, so that it gets new credentials and keys.
pub async fn choose_plan(
    pass: &Pass<'_>,
    policy: &CustodyPolicy,
    keys: &Keys,
    last: Option<&LastPublished>,
) -> Result<(Plan, Option<Rejection>)> {
    let backend = storage::backend(policy.spec.store.as_ref(), &policy.metadata, &keys.gateway);
    let (draft, error) = match Draft::fetch(pass, policy).await {
        Ok(draft) => {
            match plan(pass, draft.clone(), keys).await.and_then(|plan| backend.map(|_| plan)) {
                Ok(plan) => return Ok((plan, None)),
                Err(error) => (Some(draft), error),
            }
        }
        Err(error) => (None, error),
    };
    let Some(last) = last.filter(|_| !error.needs_retry()) else { return Err(error) };
    let good = &last.latest.policy;
    let draft =
        draft.map(|draft| Draft { spec: with_pod_settings_of(draft.spec, &good.spec), ..draft });
    let partial_drafts = [
        (
            draft.clone(),
            "The pods and the store stay as they were; the rest of the spec is published",
        ),
        (Some(Draft::last_good(good.clone())), "The last good policy stays in force"),
    ];
    for (draft, consequence) in partial_drafts {
        let Some(draft) = draft else { continue };
        match plan(pass, draft, keys).await {
            Ok(plan) => return Ok((plan, Some(Rejection { error, consequence }))),
            Err(other) if other.needs_retry() => return Err(other),
            Err(_) => {}
        }
    }
    if let Some(draft) = draft {
        publish_without_deploying(pass, draft, last, keys).await?;
    }
    Err(error)
}

/// The publication that a gateway falls back to if a guard of `new` matches no tool, which only a
/// gateway can tell. It is `None` once a gateway enforces `new`, or if the guards are unchanged.
pub async fn fallback_publication(
    pass: &Pass<'_>,
    new: &Plan,
    last: Option<&LastPublished>,
    keys: &Keys,
) -> Option<Publication> {
    let reports: Vec<_> = Report::all(&fetch::reports(pass)).into_values().collect();
    let earlier = last_enforced_publication(&new.publication, last?, &reports)?;
    let afresh = plan(pass, Draft::last_good(earlier.policy.clone()), keys).await;
    // The edit may have come with the deletion of a Secret that only the earlier spec names.
    Some(afresh.map_or_else(|_| earlier.clone(), |plan| plan.publication))
}

pub(super) fn last_enforced_publication<'a>(
    new: &Publication,
    last: &'a LastPublished,
    reports: &[Report],
) -> Option<&'a Publication> {
    let is_enforced = |publication: &Publication| {
        let revision = publication.revision();
        reports.iter().any(|report| report.enforces(&revision))
    };
    let earlier = last.fallback.as_ref().filter(|_| !is_enforced(&last.latest));
    let earlier = earlier.unwrap_or(&last.latest);
    let has_same_guards = new.settings().ok()?.has_guards_of(&earlier.settings().ok()?);
    (!has_same_guards && !is_enforced(new)).then_some(earlier)
}

async fn plan(pass: &Pass<'_>, draft: Draft, keys: &Keys) -> Result<Plan> {
    let referenced = draft.spec.clone();
    plan_with(pass, draft, &referenced, keys).await
}

/// Plans `draft` with only the values that `referenced` names.
async fn plan_with(
    pass: &Pass<'_>,
    draft: Draft,
    referenced: &CustodyPolicySpec,
    keys: &Keys,
) -> Result<Plan> {
    let fetched = fetch::fetch(pass, referenced).await?;
    let operator_keys = keys.principal.trusted_keys(pass.now);
    validate::validate(&pass.owner.key, draft, fetched, &keys.gateway, operator_keys)
}

/// Publishes `draft` to the running gateways when no pod can be rendered, because a Secret that
/// only pods need is missing. No other object is changed.
async fn publish_without_deploying(
    pass: &Pass<'_>,
    draft: Draft,
    last: &LastPublished,
    keys: &Keys,
) -> Result<()> {
    let mut referenced =
        CustodyPolicySpec { archive: None, network: None, pod: None, ..draft.spec.clone() };
    for container in referenced.upstreams.iter_mut().filter_map(|it| it.container.as_mut()) {
        (container.env, container.pod) = (Vec::new(), None);
    }
    match plan_with(pass, draft, &referenced, keys).await {
        Ok(plan) => {
            let fallback = fallback_publication(pass, &plan, Some(last), keys).await;
            pass.apply(&render::publication(&pass.owner, &plan, fallback.as_ref())).await
        }
        Err(error) if error.needs_retry() => Err(error),
        Err(_) => Ok(()),
    }
}

fn with_pod_settings_of(spec: CustodyPolicySpec, other: &CustodyPolicySpec) -> CustodyPolicySpec {
    let CustodyPolicySpec { store, archive, replicas, network, pod, .. } = other.clone();
    CustodyPolicySpec { store, archive, replicas, network, pod, ..spec }
}
