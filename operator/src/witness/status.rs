//! Computes a Witness's conditions from its `/status` endpoint. They hold no number that changes
//! with each poll, so a steady witness causes no status update. The metrics have those numbers.

use std::time::Duration;

use custody_api::WitnessStatus;
use custody_api::conditions::{self, ALARM, LAGGING, reason};
use custody_evidence::published::{self, WatchedLog, WatchedTree};

use super::render::LogConfig;
use crate::status::Outcome;

pub fn update(
    reported: &published::WitnessStatus,
    configured: &[LogConfig],
    poll_interval: Duration,
    status: &mut WitnessStatus,
) -> Outcome {
    if reported.logs.is_empty() {
        let mut outcome =
            Outcome::new(reason::PROGRESSING, "the witness has not finished its first round");
        preserve_alarm(status, &mut outcome);
        outcome.requeue_within(Duration::from_secs(1));
        return outcome;
    }
    let trees: Vec<_> = reported.logs.iter().flat_map(|log| trees_of(log, configured)).collect();
    let covered = trees.iter().filter(|tree| tree.alarm.is_none() && tree.lag.is_none()).count();
    status.coverage = Some(format!("{covered}/{}", trees.len()));

    let alarms: Vec<_> = trees.iter().filter_map(|tree| tree.alarm.clone()).collect();
    let mut outcome = match alarms.first() {
        Some(first) => Outcome::new(
            reason::ALARM,
            format!(
                "a log has contradicted itself; keep the witness's volume as evidence. {first}"
            ),
        ),
        None => Outcome::new(reason::SERVING, "the witness is countersigning"),
    };
    outcome.add_condition(ALARM, alarms);
    let unreadable = reported
        .logs
        .iter()
        .filter_map(|log| Some(format!("{}: {}", log.name, log.error.as_ref()?)));
    outcome.add_condition(LAGGING, unreadable.chain(trees.into_iter().filter_map(|tree| tree.lag)));
    outcome.requeue_within(poll_interval.clamp(Duration::from_secs(2), Duration::from_secs(30)));
    outcome
}

/// What is wrong with one tree, as sentences that name it.
struct TreeProblems {
    alarm: Option<String>,
    lag: Option<String>,
}

fn trees_of(log: &WatchedLog, configured: &[LogConfig]) -> Vec<TreeProblems> {
    let own = configured.iter().find(|configured| configured.name == log.name);
    let tolerated = own.map_or(u64::MAX, |own| own.max_lag_seconds / 2);
    let problems = |tree: &WatchedTree| {
        let named = |problem: &String| format!("{}/{}: {problem}", log.name, tree.tenant);
        let behind = (tree.lag_seconds > tolerated)
            .then(|| format!("leaves have waited over {tolerated} s for a checkpoint"));
        TreeProblems {
            alarm: tree.alarm.as_ref().map(named),
            lag: tree.error.as_ref().or(behind.as_ref()).map(named),
        }
    };
    log.tenants.iter().filter(|tree| !is_unused(tree)).map(problems).collect()
}

/// Every log has a default tree, and the operator's logs never use it.
fn is_unused(tree: &WatchedTree) -> bool {
    tree.tenant == published::DEFAULT_TENANT && tree.log_size == Some(0) && tree.alarm.is_none()
}

/// Only the witness can clear its alarm, so the condition stays while the witness is unreachable.
pub fn preserve_alarm(status: &WitnessStatus, outcome: &mut Outcome) {
    outcome.add_condition(
        ALARM,
        conditions::find(&status.observed.conditions, ALARM).map(|alarm| alarm.message.clone()),
    );
}
