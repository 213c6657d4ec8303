//! Turns the result of a pass into conditions and Events, and patches the status if it changed.

use std::time::Duration;

use custody_api::conditions::{self, READY, reason};
use custody_evidence::Time;
use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::Resource;
use kube::api::Patch;
use kube::runtime::events::{Event, EventType};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::apply;
use crate::error::{Error, Result};
use crate::object_key::Kind;
use crate::runtime::Pass;

/// The note of an Event may have at most 1024 bytes.
const MAX_MESSAGE_BYTES: usize = 1000;
/// How soon a step that failed is tried again.
pub const RETRY_DELAY: Duration = Duration::from_secs(10);

/// The result of a pass that ran to its end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// The reason of `Ready`, which also decides whether that is true.
    pub reason: &'static str,
    pub message: String,
    /// The other conditions that are true, each as its type and message.
    pub conditions: Vec<(&'static str, String)>,
    /// When the next pass is due even if nothing changes.
    pub requeue_after: Option<Duration>,
}

impl Outcome {
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), conditions: Vec::new(), requeue_after: None }
    }

    pub fn is_ready(&self) -> bool {
        [reason::ENFORCED, reason::ACTIVE, reason::SERVING].contains(&self.reason)
    }

    /// Adds the condition `kind`, unless there are no `messages`.
    pub fn add_condition(
        &mut self,
        kind: &'static str,
        messages: impl IntoIterator<Item = String>,
    ) {
        let mut messages: Vec<_> = messages.into_iter().collect();
        messages.sort();
        messages.dedup();
        if !messages.is_empty() {
            self.conditions.push((kind, messages.join("; ")));
        }
    }

    /// Reports an `error` that did not stop the pass as the reason of `Ready`.
    pub fn with_error(mut self, error: Option<Error>) -> Result<Self> {
        let Some(error) = error else { return Ok(self) };
        let Some(reason) = error.reason() else { return Err(error) };
        (self.reason, self.message) = (reason, error.to_string());
        if error.needs_retry() {
            self.requeue_within(RETRY_DELAY);
        }
        Ok(self)
    }

    /// Asks for a pass within `delay`.
    pub fn requeue_within(&mut self, delay: Duration) {
        self.requeue_after = Some(self.requeue_after.map_or(delay, |sooner| sooner.min(delay)));
    }
}

/// Patches the status from `before` to `after`, with the conditions for `result`. Returns whether
/// that changed the resource.
pub async fn write(
    pass: &Pass<'_>,
    resource: &impl Resource<DynamicType = ()>,
    before: &Value,
    mut after: Value,
    result: &Result<Outcome>,
) -> Result<bool> {
    let metadata = resource.meta();
    let old = Vec::<Condition>::deserialize(&before["conditions"]).unwrap_or_default();
    let Some(new) = conditions_after(&old, result, metadata.generation, pass.now) else {
        return Ok(false);
    };
    after["conditions"] = json!(new);
    after["observedGeneration"] = json!(metadata.generation);
    if *before == after {
        return Ok(false);
    }
    // Users set `revoked` and `suspended` in the same status, so only the differences are sent.
    let patch = json!({
        "metadata": {"resourceVersion": metadata.resource_version},
        "status": merge_patch(before, &after),
    });
    let key = &pass.owner.key;
    let parameters = apply::patch_parameters();
    let api = key.api(&pass.context.client);
    let written = match api.patch_status(&key.name, &parameters, &Patch::Merge(patch)).await {
        // The resource has been changed or deleted, and its watch event triggers another pass.
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => return Ok(false),
        written => written.map_err(Error::api(key))?,
    };
    let reference = resource.object_ref(&());
    for event in events(key.kind, &old, &new) {
        tracing::info!(resource = %key, reason = event.reason, "{}", event.note.as_deref().unwrap_or_default());
        if let Err(error) = pass.context.recorder.publish(&event, &reference).await {
            tracing::warn!(resource = %key, %error, "cannot record an event");
        }
    }
    Ok(written.metadata.resource_version != metadata.resource_version)
}

/// The conditions that replace `old`, or `None` if `result` is a transient error.
fn conditions_after(
    old: &[Condition],
    result: &Result<Outcome>,
    generation: Option<i64>,
    now: Time,
) -> Option<Vec<Condition>> {
    let condition = |kind: &str, holds: bool, reason: &str, message: &str| {
        let status = if holds { "True" } else { "False" };
        let unchanged = conditions::find(old, kind).filter(|old| old.status == status);
        Condition {
            type_: kind.to_owned(),
            status: status.to_owned(),
            reason: reason.to_owned(),
            message: message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)].to_owned(),
            observed_generation: generation,
            last_transition_time: unchanged
                .map_or(meta::Time(now.timestamp()), |old| old.last_transition_time.clone()),
        }
    };
    Some(match result {
        Ok(outcome) => {
            let ready = condition(READY, outcome.is_ready(), outcome.reason, &outcome.message);
            let conditions = outcome
                .conditions
                .iter()
                .map(|(kind, message)| condition(kind, true, kind, message));
            std::iter::once(ready).chain(conditions).collect()
        }
        // A pass that stopped early has not shown that the other conditions have cleared.
        Err(error) => {
            let ready = condition(READY, false, error.reason()?, &error.to_string());
            std::iter::once(ready)
                .chain(old.iter().filter(|old| old.type_ != READY).cloned())
                .collect()
        }
    })
}

/// One event for each condition that is new, or has a new reason.
fn events(kind: Kind, old: &[Condition], new: &[Condition]) -> Vec<Event> {
    let is_transition = |new: &&Condition| match conditions::find(old, &new.type_) {
        Some(old) => old.reason != new.reason,
        // There may be thousands of grants, so one that is active at once gets no Event.
        None => kind != Kind::AgentGrant || new.reason != reason::ACTIVE,
    };
    let event = |condition: &Condition| {
        let is_normal = (condition.type_ == READY && condition.status == "True")
            || [reason::PROGRESSING, conditions::ROTATING].contains(&condition.reason.as_str());
        Event {
            type_: if is_normal { EventType::Normal } else { EventType::Warning },
            reason: condition.reason.clone(),
            note: Some(condition.message.clone()),
            action: "Reconcile".into(),
            secondary: None,
        }
    };
    new.iter()
        .filter(|new| new.reason != reason::PROGRESSING || old.is_empty())
        .filter(is_transition)
        .map(event)
        .collect()
}

/// The JSON merge patch (RFC 7386) that turns `before` into `after`.
fn merge_patch(before: &Value, after: &Value) -> Value {
    let (Some(before), Some(after)) = (before.as_object(), after.as_object()) else {
        return after.clone();
    };
    let removed =
        before.keys().filter(|key| !after.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed =
        after.iter().filter(|(key, value)| before.get(*key) != Some(value)).map(|(key, value)| {
            (key.clone(), merge_patch(before.get(key).unwrap_or(&Value::Null), value))
        });
    Value::Object(removed.chain(changed).collect::<Map<_, _>>())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(old: &[Condition], result: Result<Outcome, Error>, second: i64) -> Vec<Condition> {
        conditions_after(old, &result, Some(1), Time::from_millis(second * 1000)).unwrap()
    }

    fn alarmed() -> Outcome {
        let mut outcome = Outcome::new(reason::SERVING, "up");
        outcome.add_condition(conditions::ALARM, ["forked".to_owned()]);
        outcome
    }

    #[test]
    fn the_same_outcome_later_changes_no_condition_and_makes_no_event() {
        let first = after(&[], Ok(alarmed()), 1);
        assert_eq!(events(Kind::Witness, &[], &first).len(), 2);
        let second = after(&first, Ok(alarmed()), 2);
        assert_eq!(first, second);
        assert!(events(Kind::Witness, &first, &second).is_empty());
    }

    #[test]
    fn an_error_does_not_clear_an_alarm_but_a_whole_pass_does() {
        let first = after(&[], Ok(alarmed()), 1);
        let faulty = after(&first, Err(Error::missing("spec.logs[0].ref", "the log")), 2);
        assert_eq!(faulty[0].reason, reason::MISSING_REFERENCE);
        assert_eq!(faulty[1], first[1]);
        assert_eq!(after(&faulty, Ok(Outcome::new(reason::SERVING, "up")), 3).len(), 1);
    }

    #[test]
    fn a_patch_names_only_what_changed() {
        let before = json!({"suspended": true, "url": "a", "log": {"url": "b", "logId": "c"}});
        let after = json!({"suspended": true, "tools": 1, "log": {"url": "b"}});
        assert_eq!(
            merge_patch(&before, &after),
            json!({"url": null, "tools": 1, "log": {"logId": null}})
        );
    }
}
