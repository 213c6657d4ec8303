//! Decides on the calls of a case as a gateway would, with a history of their own.

use std::slice;

use custody_evidence::history::{Entry, Kind, Source};
use custody_evidence::{Json, Time, object};
use custody_settings::{FieldError, History, Interval, Settings};

use super::{Case, EarlierCall, Expect, Failure};
use crate::circumstances::{Hints, Needs, Zone};
use crate::history::{self, View};
use crate::{ApprovalConditions, Condition, Decision, Policy, Query};

/// Runs cases against a policy, under the `history`, `timeZone` and `approvals` of some settings.
pub struct Runner<'a> {
    policy: &'a Policy,
    settings: &'a Settings,
    history: History,
    conditions: ApprovalConditions,
    zone: Zone,
}

/// A call whose circumstances have yet to be worked out.
struct Call<'a> {
    query: Query<'a>,
    annotations: &'a Json,
    upstream: &'a str,
    time: Time,
}

struct Outcome {
    decision: Decision,
    needs_approval: bool,
    counts: Vec<Entry>,
}

impl<'a> Runner<'a> {
    /// Fails if one of those settings is wrong.
    pub fn new(policy: &'a Policy, settings: &'a Settings) -> Result<Self, FieldError> {
        let history = settings.history.clone().unwrap_or_default();
        history.check()?;
        Ok(Self {
            policy,
            settings,
            history,
            conditions: ApprovalConditions::compile(settings)?,
            zone: Zone::of(settings)?,
        })
    }

    /// Makes the calls of `case`, and compares their decisions.
    pub fn run(&self, case: &Case) -> Result<(), Failure> {
        self.compare(case).map_err(|difference| Failure { name: case.name.clone(), difference })
    }

    fn compare(&self, case: &Case) -> Result<(), String> {
        let Case { agent, tool, args, facts, caller, annotations, upstream, time, .. } = case;
        let scopes = case.scopes.as_deref().unwrap_or(slice::from_ref(tool));
        let (grant, circumstances) = (&Query::grant_context(&case.principal, scopes), &Json::Null);
        let query = Query { agent, tool, args, facts, grant, caller, circumstances };
        let (call, mut entries) = (Call { query, annotations, upstream, time: *time }, Vec::new());
        let ago =
            |call: &EarlierCall| call.ago.as_ref().map(Interval::duration).unwrap_or_default();
        if !case.earlier.iter().rev().map(ago).is_sorted() {
            return Err("lists its earlier calls out of order; put the oldest first".into());
        }
        for earlier in &case.earlier {
            for _ in 0..earlier.repeat.unwrap_or(1) {
                let made = self.make(earlier, &call, &mut entries);
                made.map_err(|difference| {
                    format!("{difference} for the earlier call of {}", earlier.tool)
                })?;
            }
        }
        let Outcome { decision, needs_approval, .. } = self.decide(&call, &mut entries);
        case.expect.compare(&decision)?;
        match (case.approval, decision.allowed && needs_approval) {
            (Some(true), false) => {
                return Err("expects an approval to be needed, and none is".into());
            }
            (Some(false), true) => {
                return Err("expects no approval to be needed, and one is".into());
            }
            _ => {}
        }
        let Some(wanted) = case.rule.as_deref() else { return Ok(()) };
        let is_wanted = |id: &String| {
            id == wanted || self.policy.rule(id).is_some_and(|rule| rule.name() == Some(wanted))
        };
        match decision.reasons.iter().any(is_wanted) {
            true => Ok(()),
            false => Err(format!("expects rule {wanted} and gets {}", decision.reason())),
        }
    }

    /// Makes a call before the case's `last` one, and adds what it leaves to `entries`.
    fn make(
        &self,
        earlier: &EarlierCall,
        last: &Call<'_>,
        entries: &mut Vec<Entry>,
    ) -> Result<(), String> {
        let EarlierCall { tool, args, facts, annotations, upstream, .. } = earlier;
        let time = earlier.ago.as_ref().map_or(last.time, |ago| last.time.minus(ago.duration()));
        let call =
            Call { query: Query { tool, args, facts, ..last.query }, annotations, upstream, time };
        let Outcome { decision, counts, .. } = self.decide(&call, entries);
        earlier.expect.compare(&decision)?;
        if !decision.allowed {
            return Ok(());
        }
        let source = || Source { receipt_id: Default::default(), time, tool: tool.clone() };
        let mut added = [counts, history::labels(&self.history, tool, source, time)].concat();
        if !earlier.fails {
            let result = object! {"structuredContent": &earlier.result}.into();
            added.extend(history::values(&self.history, tool, &result, time));
            added.push(history::called(tool, time));
        }
        added.into_iter().for_each(|entry| add(entries, entry));
        Ok(())
    }

    fn decide(&self, call: &Call<'_>, entries: &mut Vec<Entry>) -> Outcome {
        let Call { query, annotations, upstream, time } = call;
        entries.retain(|entry| entry.expires > *time);
        let counts = match history::counts(&self.history, query.tool, query.args, *time) {
            Ok(counts) => counts,
            Err(refusal) => {
                return Outcome {
                    decision: Decision::refused(refusal.to_string()),
                    needs_approval: false,
                    counts: Vec::new(),
                };
            }
        };
        let (mut needs, conditions) =
            (Needs::default(), self.conditions.of_tool(self.settings, query.tool));
        conditions
            .into_iter()
            .map(Condition::as_policy)
            .chain([self.policy])
            .for_each(|it| it.add_needs(query, &mut needs));
        let holds = |name: &str, text: &str| {
            entries.iter().any(|it| (it.kind, &*it.name, &*it.item) == (Kind::Value, name, text))
        };
        let circumstances = &needs.meet(
            || Hints::of(annotations, false).context(upstream),
            || self.zone.context(*time),
            || {
                View { history: &self.history, earlier: entries, own: &counts }
                    .context(&needs, holds)
            },
        );
        let query = Query { circumstances, ..*query };
        Outcome {
            decision: self.policy.decide(&query),
            needs_approval: self.conditions.cover(self.settings, &query),
            counts,
        }
    }
}

/// Merges as the store does, so that repeating a call does not lengthen the list.
fn add(entries: &mut Vec<Entry>, new: Entry) {
    match entries
        .iter_mut()
        .find(|it| (it.kind, &it.name, &it.item) == (new.kind, &new.name, &new.item))
    {
        Some(old) => {
            *old = Entry {
                amount: old.amount.saturating_add(new.amount),
                expires: old.expires.max(new.expires),
                ..new
            }
        }
        None => entries.push(new),
    }
}

impl Expect {
    fn compare(self, decision: &Decision) -> Result<(), String> {
        if decision.allowed == (self == Self::Allow) {
            return Ok(());
        }
        let expected = if decision.allowed { "deny" } else { "allow" };
        Err(format!("expects {expected} and gets {} ({})", decision.verdict(), decision.reason()))
    }
}
