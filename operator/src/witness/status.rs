//! Turns what a witness says of itself into conditions. They hold no number that changes with each
//! round, so a settled witness causes no write; the metrics have those.

use std::time::Duration;

use custody_api::WitnessStatus;
use custody_api::conditions::{self, ALARM, LAGGING, reason};
use custody_evidence::published::{self, WatchedTree};

use crate::status::Outcome;

/// Leaves wait for the log's next checkpoint, which a log run elsewhere makes every five minutes.
const TOLERATED_LAG: Duration = Duration::from_secs(900);

pub fn judge(
    seen: &published::WitnessStatus,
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
    let trees = seen.logs.iter().flat_map(|log| {
        log.tenants.iter().map(move |tree| (format!("{}/{}", log.name, tree.tenant), tree))
    });
    let trees: Vec<_> = trees.filter(|(_, tree)| !is_unused(tree)).collect();
    let tolerated = TOLERATED_LAG.max(round * 3).as_secs();
    let lag = |tree: &WatchedTree| {
        let behind = || {
            (tree.lag_seconds > tolerated)
                .then(|| format!("leaves have waited over {tolerated} s for a checkpoint"))
        };
        tree.error.clone().or_else(behind)
    };
    let covered =
        trees.iter().filter(|(_, tree)| tree.alarm.is_none() && lag(tree).is_none()).count();
    status.coverage = Some(format!("{covered}/{}", trees.len()));

    let alarms: Vec<_> = trees
        .iter()
        .filter_map(|(name, tree)| Some(format!("{name}: {}", tree.alarm.as_ref()?)))
        .collect();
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
    outcome.note(
        LAGGING,
        unreadable
            .chain(trees.iter().filter_map(|(name, tree)| Some(format!("{name}: {}", lag(tree)?)))),
    );
    outcome.again_within(round.clamp(Duration::from_secs(2), Duration::from_secs(30)));
    outcome
}

/// Every log has a default tree, and the operator's logs never use it.
fn is_unused(tree: &WatchedTree) -> bool {
    tree.tenant == published::DEFAULT_TENANT && tree.log_size == Some(0) && tree.alarm.is_none()
}

/// Only the witness can call off its alarm, so it stays while the witness cannot be asked.
pub fn keep_alarm(status: &WitnessStatus, outcome: &mut Outcome) {
    outcome.note(
        ALARM,
        conditions::find(&status.conditions, ALARM).map(|alarm| alarm.message.clone()),
    );
}
