//! Computes a policy's status from its rollouts and its gateways' reports.

use std::collections::BTreeMap;
use std::time::Duration;

use custody_api::conditions::{self, reason};
use custody_api::contract::{Report, UnknownTools};
use custody_api::{CustodyPolicyStatus, LogStatus, UpstreamStatus};

use super::validate::Plan;
use crate::error::Error;
use crate::rollout::Rollout;
use crate::status::Outcome;

/// Updates `status`. The first of `rollouts` is the gateway's, and `reports` has an entry for each
/// of its pods.
pub fn update(
    plan: &Plan,
    rollouts: &[Rollout],
    reports: &[Option<Report>],
    status: &mut CustodyPolicyStatus,
) -> Outcome {
    let published = &plan.publication.policy;
    let revision = plan.publication.revision();
    let current = at_revision(reports, &revision);
    let enforcing = current.iter().filter(|report| report.enforces(&revision)).count();
    status.url = Some(format!("{}/mcp", plan.gateway.url));
    status.audience = Some(published.audience());
    status.revision = Some(revision);
    status.enforcing_replicas = enforcing.try_into().ok();

    // A pod that has not reported yet will start with the latest publication, so it is not waited
    // for.
    let none_behind = current.len() == reports.iter().flatten().count();
    if none_behind {
        let pinned_keys = published.log.keys.iter().map(|key| key.id().to_string()).collect();
        status.log = Some(LogStatus {
            url: published.log.url.clone(),
            log_id: published.log.log_id.clone(),
            pinned_keys,
        });
    }
    if none_behind && !current.is_empty() {
        if enforcing == current.len() {
            status.policy_digest = Some(plan.policy_digest.to_string());
        }
        status.grant_namespaces = published.grant_namespaces.iter().cloned().collect();
        record_tools(&current, status);
    }
    let mut outcome = readiness(plan, rollouts, reports, &current, status);
    add_conditions(&mut outcome, reports, status);
    let unknown = current.iter().filter_map(|report| report.unknown_tools.as_ref());
    outcome.add_condition(conditions::UNKNOWN_TOOL, unknown.map(|unknown| unknown.message.clone()));
    outcome
}

/// Whether every gateway that has reported has the keys of `plan`. Any other will start with them.
pub fn all_replicas_are_current(plan: &Plan, reports: &[Option<Report>]) -> bool {
    let current = at_revision(reports, &plan.publication.revision());
    !current.is_empty() && current.len() == reports.iter().flatten().count()
}

fn at_revision<'a>(reports: &'a [Option<Report>], revision: &str) -> Vec<&'a Report> {
    reports.iter().flatten().filter(|report| report.revision.as_deref() == Some(revision)).collect()
}

/// Reports the other namespaces in which the gateway could not be given its Role.
pub fn record_unserved(
    unserved: &BTreeMap<String, Error>,
    status: &mut CustodyPolicyStatus,
    outcome: &mut Outcome,
) {
    status.grant_namespaces.retain(|namespace| !unserved.contains_key(namespace));
    outcome.add_condition(conditions::NAMESPACE_UNSERVED, unserved.values().map(Error::to_string));
    if !unserved.is_empty() {
        outcome.requeue_within(Duration::from_secs(30));
    }
}

fn readiness(
    plan: &Plan,
    rollouts: &[Rollout],
    reports: &[Option<Report>],
    current: &[&Report],
    status: &CustodyPolicyStatus,
) -> Outcome {
    if status.suspended == Some(true) {
        let why = status.reason.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
        let message = format!("every call is refused until `custody resume`{why}");
        return Outcome::new(reason::SUSPENDED, message);
    }
    if let Some(problem) = reports.iter().flatten().find_map(|report| report.problem.as_ref()) {
        return Outcome::new(reason::POD_FAILING, format!("a gateway says: {problem}"));
    }
    let unknown = current.iter().filter_map(|report| report.unknown_tools.as_ref());
    let unknown = unknown.max_by_key(|unknown| unknown.is_certain);
    // A pod that cannot start may be why an upstream does not answer.
    let blocker = rollouts.iter().find_map(|rollout| rollout.blocker.clone());
    let blocker = blocker.filter(|_| unknown.is_none_or(|unknown| !unknown.is_certain));
    if let Some(outcome) = blocker.or_else(|| unknown.map(unknown_tools_outcome)) {
        return outcome;
    }
    let upstreams = &plan.publication.policy.spec.upstreams;
    let is_bridged = |name| {
        upstreams.iter().any(|upstream| upstream.name == name && upstream.container.is_some())
    };
    let unreached = status
        .upstreams
        .iter()
        .find(|upstream| upstream.problem.is_some() && is_bridged(upstream.name.clone()));
    let unconfirmed =
        current.len() < reports.len() || current.iter().any(|report| report.suspended);
    let waiting_for = (plan.waiting_for.clone())
        .or_else(|| {
            unconfirmed.then(|| "waiting for every gateway to confirm this revision".into())
        })
        .or_else(|| {
            unreached.map(|upstream| {
                format!("the gateway has yet to reach the container of upstream {}", upstream.name)
            })
        });
    match waiting_for {
        Some(waiting_for) => Outcome::new(reason::PROGRESSING, waiting_for),
        None => Outcome::new(
            reason::ENFORCED,
            format!("every gateway enforces policy {}", plan.policy_digest.short()),
        ),
    }
}

fn unknown_tools_outcome(
    UnknownTools { message, is_certain, denies_all }: &UnknownTools,
) -> Outcome {
    let reason = if *is_certain { reason::INVALID_SPEC } else { reason::PROGRESSING };
    let consequence =
        if *denies_all { "Every call is denied" } else { "The last good policy stays in force" };
    Outcome::new(reason, format!("{message}. {consequence}"))
}

/// Merges the replicas' upstreams. Where they differ, the one with a problem is shown.
fn record_tools(reports: &[&Report], status: &mut CustodyPolicyStatus) {
    let mut upstreams: Vec<UpstreamStatus> =
        reports.iter().flat_map(|report| report.upstreams.clone()).collect();
    upstreams.sort_by_key(|upstream| (upstream.name.clone(), upstream.problem.is_none()));
    upstreams.dedup_by_key(|upstream| upstream.name.clone());
    status.tools =
        Some(upstreams.iter().map(|upstream| upstream.tools).fold(0, u32::saturating_add));
    status.upstreams = upstreams;
    status.changed_tools = reports.iter().flat_map(|report| report.changed_tools.clone()).collect();
    status.changed_tools.sort_by_key(|tool| tool.name.clone());
    status.changed_tools.dedup_by_key(|tool| tool.name.clone());
}

fn add_conditions(outcome: &mut Outcome, reports: &[Option<Report>], status: &CustodyPolicyStatus) {
    let down = status
        .upstreams
        .iter()
        .filter_map(|it| Some(format!("upstream {}: {}", it.name, it.problem.as_ref()?)));
    outcome.add_condition(conditions::UPSTREAM_DOWN, down);
    let warnings = status.upstreams.iter().flat_map(|upstream| {
        upstream.warnings.iter().map(|warning| format!("upstream {}: {warning}", upstream.name))
    });
    outcome.add_condition(conditions::UPSTREAM_WARNING, warnings);
    let changed = status.changed_tools.iter().map(|tool| {
        format!(
            "{} is withheld; review status.changedTools, then pin {} to accept it",
            tool.name, tool.found
        )
    });
    outcome.add_condition(conditions::TOOL_CHANGED, changed);
    let reports = || reports.iter().flatten();
    outcome.add_condition(
        conditions::TOOL_CONFLICT,
        reports().flat_map(|report| report.conflicts.clone()),
    );
    outcome.add_condition(
        conditions::RULE_WARNING,
        reports().flat_map(|report| report.warnings.clone()),
    );
    let stuck = reports().flat_map(|report| &report.stuck_operations);
    outcome.add_condition(
        conditions::OPERATIONS_STUCK,
        stuck.map(|id| format!("the provider has not settled operation {id}")),
    );
}
