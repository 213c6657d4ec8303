//! Decides what a policy's gateways are told, when not all of its spec can be used.

use custody_api::contract::{Publication, Report};
use custody_api::{CustodyPolicy, CustodyPolicySpec};

use super::fetch::{self, Draft, LastPublished};
use super::keys::Keys;
use super::render;
use super::validate::{self, Plan};
use crate::fault::Fault;
use crate::runtime::Pass;
use crate::storage;

/// Why a plan is not that of the resource's spec.
pub struct Refusal {
    pub fault: Fault,
    /// What is in force instead, as a sentence.
    pub outcome: &'static str,
}

/// The plan for this generation; or else for as much of it as can be used, with why not for all.
///
/// A spec and its rules are taken or refused together: old rules were not written for new tools.
/// Only the fields about pods and storage are apart, since rules must not wait for those.
/// The last good spec is planned afresh, so that it goes on getting new credentials and pins.
pub async fn choose(
    pass: &Pass<'_>,
    policy: &CustodyPolicy,
    keys: &Keys,
    last: Option<&LastPublished>,
) -> Result<(Plan, Option<Refusal>), Fault> {
    let (draft, fault) = match Draft::fetch(pass, policy).await {
        Ok(draft) => match attempt(pass, policy, draft.clone(), keys).await {
            Ok(plan) => return Ok((plan, None)),
            Err(fault) => (Some(draft), fault),
        },
        Err(fault) => (None, fault),
    };
    let Some(last) = last.filter(|_| !fault.needs_retry()) else { return Err(fault) };
    let good = &last.latest.policy;
    let draft = draft.map(|draft| Draft { spec: with_pods_of(draft.spec, &good.spec), ..draft });
    let lesser = [
        (
            draft.clone(),
            "The pods and the store stay as they were; the rest of the spec is published",
        ),
        (Some(Draft::last_good(good.clone())), "The last good policy stays in force"),
    ];
    for (draft, outcome) in lesser {
        let Some(draft) = draft else { continue };
        match plan(pass, draft, keys).await {
            Ok(plan) => return Ok((plan, Some(Refusal { fault, outcome }))),
            Err(other) if other.needs_retry() => return Err(other),
            Err(_) => {}
        }
    }
    if let Some(draft) = draft {
        publish_alone(pass, draft, last, keys).await?;
    }
    Err(fault)
}

/// The publication that a gateway keeps to if it finds that a guard of `new` matches no tool, which
/// only a gateway can tell. There is none once one has taken the plan, or if the guards are the same.
pub async fn fallback(
    pass: &Pass<'_>,
    new: &Plan,
    last: Option<&LastPublished>,
    keys: &Keys,
) -> Option<Publication> {
    let reports: Vec<_> = Report::all(&fetch::reports(pass)).into_values().collect();
    let earlier = last_enforced(&new.publication, last?, &reports)?;
    let afresh = plan(pass, Draft::last_good(earlier.policy.clone()), keys).await;
    // The edit may have come with the deletion of a Secret that only the earlier spec names.
    Some(afresh.map_or_else(|_| earlier.clone(), |plan| plan.publication))
}

pub(super) fn last_enforced<'a>(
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

async fn attempt(
    pass: &Pass<'_>,
    policy: &CustodyPolicy,
    draft: Draft,
    keys: &Keys,
) -> Result<Plan, Fault> {
    let plan = plan(pass, draft, keys).await?;
    storage::backend(policy.spec.store.as_ref(), &policy.metadata, &keys.gateway)?;
    Ok(plan)
}

async fn plan(pass: &Pass<'_>, draft: Draft, keys: &Keys) -> Result<Plan, Fault> {
    let referring = draft.spec.clone();
    plan_with(pass, draft, &referring, keys).await
}

/// Plans `draft` with only the values that `referring` names.
async fn plan_with(
    pass: &Pass<'_>,
    draft: Draft,
    referring: &CustodyPolicySpec,
    keys: &Keys,
) -> Result<Plan, Fault> {
    let fetched = fetch::fetch(pass, referring).await?;
    let operator_keys = keys.principal.pins(pass.now);
    validate::validate(&pass.owner.key, draft, fetched, &keys.gateway, operator_keys)
}

/// Tells the running gateways of `draft` while no pod can be made, because a Secret that only pods
/// need is gone. Every other object stays as it is.
async fn publish_alone(
    pass: &Pass<'_>,
    draft: Draft,
    last: &LastPublished,
    keys: &Keys,
) -> Result<(), Fault> {
    let mut referring =
        CustodyPolicySpec { archive: None, network: None, pod: None, ..draft.spec.clone() };
    for container in referring.upstreams.iter_mut().filter_map(|it| it.container.as_mut()) {
        (container.env, container.pod) = (Vec::new(), None);
    }
    match plan_with(pass, draft, &referring, keys).await {
        Ok(plan) => {
            let fallback = fallback(pass, &plan, Some(last), keys).await;
            pass.apply(&render::publication(&pass.owner, &plan, fallback.as_ref())).await
        }
        Err(fault) if fault.needs_retry() => Err(fault),
        Err(_) => Ok(()),
    }
}

fn with_pods_of(spec: CustodyPolicySpec, other: &CustodyPolicySpec) -> CustodyPolicySpec {
    let CustodyPolicySpec { store, archive, replicas, network, pod, .. } = other.clone();
    CustodyPolicySpec { store, archive, replicas, network, pod, ..spec }
}
