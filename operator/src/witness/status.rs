//! Turns what a witness says of itself into conditions. They hold no number that changes with each
//! round, so a settled witness causes no write; the metrics have those.

use std::time::Duration;

use custody_api::WitnessStatus;
use custody_api::conditions::{self, ALARM, LAGGING, reason};
use custody_evidence::published::{self, WatchedLog, WatchedTree};

use super::render::Watched;
use crate::status::Outcome;

pub fn judge(
    seen: &published::WitnessStatus,
    configured: &[Watched],
    round: Duration,
    status: &mut WitnessStatus,
) -> Outcome {
    if seen.logs.is_empty() {
        let mut outcome =
            Outcome::new(reason::PROGRESSING, "the witness has not finished its first round");
        keep_alarm(status, &mut outcome);
        outcome.again_within(Duration::from_secs(1));
        return outcome;
    }
    let trees: Vec<_> = seen.logs.iter().flat_map(|log| trees_of(log, configured)).collect();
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
    outcome.note(ALARM, alarms);
    let unreadable =
        seen.logs.iter().filter_map(|log| Some(format!("{}: {}", log.name, log.error.as_ref()?)));
    outcome.note(LAGGING, unreadable.chain(trees.into_iter().filter_map(|tree| tree.lag)));
    outcome.again_within(round.clamp(Duration::from_secs(2), Duration::from_secs(30)));
    outcome
}

/// What is wrong with one tree, as sentences that name it.
struct Troubles {
    alarm: Option<String>,
    lag: Option<String>,
}

fn trees_of(log: &WatchedLog, configured: &[Watched]) -> Vec<Troubles> {
    let own = configured.iter().find(|configured| configured.name == log.name);
    let tolerated = own.map_or(u64::MAX, |own| own.max_lag_seconds / 2);
    let troubles = |tree: &WatchedTree| {
        let named = |trouble: &String| format!("{}/{}: {trouble}", log.name, tree.tenant);
        let behind = (tree.lag_seconds > tolerated)
            .then(|| format!("leaves have waited over {tolerated} s for a checkpoint"));
        Troubles {
            alarm: tree.alarm.as_ref().map(named),
            lag: tree.error.as_ref().or(behind.as_ref()).map(named),
        }
    };
    log.tenants.iter().filter(|tree| !is_unused(tree)).map(troubles).collect()
}

/// Every log has a default tree, and the operator's logs never use it.
fn is_unused(tree: &WatchedTree) -> bool {
    tree.tenant == published::DEFAULT_TENANT && tree.log_size == Some(0) && tree.alarm.is_none()
}

/// Only the witness can call off its alarm, so it stays while the witness cannot be asked.
pub fn keep_alarm(status: &WitnessStatus, outcome: &mut Outcome) {
    outcome.note(
        ALARM,
        conditions::find(&status.observed.conditions, ALARM).map(|alarm| alarm.message.clone()),
    );
}
