//! What another policy would have decided on the calls that were recorded. No upstream is asked.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use custody_evidence::capture::Path;
use custody_evidence::receipt::{self, Predicate, field};
use custody_evidence::verify::{Report, Verifier};
use custody_evidence::{Digest, Json, Time};
use custody_policy::circumstances::Needs;
use custody_policy::{Decision, Policy};
use custody_store::{Entry, Filter, Kind};
use rayon::prelude::*;
use serde::Serialize;
use uuid::Uuid;

use crate::audit::Inventory;
use crate::replay::{self, Replay};
use crate::source::store_index;
use crate::{Result, Source, Unreadable};

/// What a simulation is given.
pub struct Proposal<'a> {
    /// The policy to try.
    pub policy: &'a Policy,
    /// Only receipts that this verifies are replayed. Its capture keys open their inputs.
    pub verifier: &'a Verifier,
    /// Disclosures, by the receipt that each names.
    pub disclosures: HashMap<Uuid, Json>,
}

/// The report of a simulation.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Simulation {
    /// This run's id.
    pub run_id: Uuid,
    /// When it ran.
    pub timestamp: Time,
    /// The proposed policy.
    pub policy_digest: Digest,
    /// The policies that had decided.
    pub previous_policy_digests: BTreeSet<String>,
    /// The calls that were looked at.
    pub total: u64,
    /// Those that were replayed.
    pub evaluated: u64,
    /// Those of them that get the same decision.
    pub unchanged: u64,
    /// The receipts of provider reads, on which no policy decides.
    pub reconciliations: u64,
    /// The receipts that tell what became of a task. The call that made it is decided instead.
    pub task_reports: u64,
    /// Whether nothing was skipped, unreadable or missing.
    pub complete: bool,
    /// The calls that get another decision.
    pub changes: Vec<Change>,
    /// The calls that could not be replayed.
    pub skipped: Vec<Skipped>,
    /// The changes, by tool and reason.
    pub groups: Vec<Group>,
    /// The files that hold no evidence.
    pub unreadable: Vec<Unreadable>,
    /// Whether the source has all that was logged.
    pub inventory: Inventory,
}

/// A call that gets another decision.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    /// Its receipt.
    pub receipt_id: Uuid,
    /// Its tool.
    pub tool: String,
    /// What was decided.
    pub previous: Verdict,
    /// What would be.
    pub proposed: Verdict,
}

/// A policy's answer.
#[derive(Debug, Serialize)]
pub struct Verdict {
    /// `allow` or `deny`.
    pub decision: &'static str,
    /// The ids of the deciding rules.
    pub reasons: Vec<String>,
    /// The rules that could not be evaluated.
    pub errors: Vec<String>,
}

/// A call that could not be replayed.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Skipped {
    /// Its receipt.
    pub receipt_id: Uuid,
    /// Its tool.
    pub tool: String,
    /// What is missing.
    pub reason: String,
}

/// The calls of one tool whose decision changes for one reason.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Group {
    /// The tool.
    pub tool: String,
    /// The change, and the rules behind it.
    pub reason: String,
    /// The calls.
    pub receipt_ids: Vec<Uuid>,
}

enum Replayed {
    Decided { digest: String, previous: Decision, proposed: Decision },
    Reconciliation,
    TaskReport,
    Skipped(String),
}

impl Proposal<'_> {
    /// Replays the calls of `source` that match `filter`. `log_size` is as for [`Inventory::take`].
    pub async fn run(&self, source: &Source, filter: Filter, log_size: u64) -> Result<Simulation> {
        let inventory = Inventory::take(source, self.verifier, filter.from, log_size).await?;
        let mut simulation = Simulation::new(self.policy.digest(), source.unreadable(), inventory);
        let mut unfinished = BTreeMap::new();
        let authorizations = Filter { kind: Some(Kind::Authorization), ..filter.clone() };
        let note = |entries: Vec<Entry>| {
            unfinished
                .extend(entries.into_iter().map(|entry| (entry.summary.id, entry.summary.tool)));
            Ok(())
        };
        source.each_page(authorizations, note).await?;
        let replay = |entries: Vec<Entry>| {
            let replayed: Vec<_> =
                entries.par_iter().map(|entry| self.replay(source, entry)).collect();
            for (entry, replayed) in entries.into_iter().zip(replayed) {
                unfinished.remove(&entry.summary.id);
                // Only the index of a receipt that verified is known to say what was signed.
                let call = match replayed {
                    Replayed::Skipped(_) => store_index::summary(
                        &entry,
                        &entry.envelope.payload_json().unwrap_or_default(),
                    ),
                    _ => entry.summary,
                };
                simulation.add(call.id, call.tool, replayed);
            }
            Ok(())
        };
        source.each_page(Filter { kind: Some(Kind::Receipt), ..filter }, replay).await?;
        for (id, tool) in unfinished {
            let reason = "it has an authorization and no receipt";
            simulation.add(id, tool, Replayed::Skipped(reason.into()));
        }
        simulation.groups = groups(&simulation.changes, self.policy);
        simulation.complete = simulation.skipped.is_empty()
            && simulation.unreadable.is_empty()
            && simulation.inventory.is_intact();
        Ok(simulation)
    }

    fn replay(&self, source: &Source, entry: &Entry) -> Replayed {
        let report = match (self.disclosures.get(&entry.summary.id), entry.clone().into_bundle()) {
            (Some(disclosure), Some(bundle)) => {
                let mut report = self.verifier.disclosed(&bundle.to_json(), Some(disclosure));
                source.check_index_and_name(entry, &mut report);
                Some(report)
            }
            _ => source.verify(self.verifier, entry),
        };
        let report = report.ok_or_else(|| "its receipt waits for the log".to_owned());
        report.and_then(|report| self.decide(&report)).unwrap_or_else(Replayed::Skipped)
    }

    fn decide(&self, report: &Report) -> Result<Replayed, String> {
        let predicate = report.predicate().filter(|_| report.ok());
        let predicate = predicate
            .ok_or_else(|| format!("it does not verify: {}", report.failing().join(", ")))?;
        if predicate.has(field::RECONCILIATION) {
            return Ok(Replayed::Reconciliation);
        } else if predicate.has(field::TASK) {
            return Ok(Replayed::TaskReport);
        }
        if let Some(path) = report.hidden.iter().find(|path| is_input(path)) {
            return Err(format!(
                "{path} is withheld: it is private and needs the capture key or a disclosure, or it \
                 was too large to keep for a refused call"
            ));
        }
        if let Some(refusal) = replay::refusal(predicate) {
            return Err(format!("it was refused before the policy was asked: {refusal}"));
        }
        let grant = report.grant.as_ref().ok_or("it was made under no grant")?;
        let replay = Replay::new(predicate, grant.links());
        let query = replay.query();
        if predicate.get(field::CALLER_KIND) == Some("oidc")
            && self.policy.reads(&query, &["caller", "groups"])
        {
            return Err("a rule reads its caller's groups, which receipts do not record".into());
        }
        let mut needs = Needs::default();
        self.policy.add_needs(&query, &mut needs);
        if let Some(path) = needs.missing_from(query.circumstances) {
            return Err(format!(
                "a rule reads {path}, which the receipt withholds or did not record; try the policy as cedar.candidate first"
            ));
        }
        let digest = predicate.json(field::POLICY_DIGEST).as_str();
        let digest = digest.ok_or("no policy decided on it")?.to_owned();
        let (previous, proposed) = (recorded(predicate), self.policy.decide(&query));
        Ok(Replayed::Decided { digest, previous, proposed })
    }
}

/// Whether the replay needs the value at `path`. That includes the errors, which tell whether the
/// policy was asked at all.
fn is_input(path: &Path) -> bool {
    path.is_within(field::ARGS.path())
        || path.is_within(field::POLICY_ERRORS.path())
        || (path.is_within(field::FACTS.path())
            && path.keys().get(2).is_some_and(|part| part == field::FACT_VALUE.key()))
}

fn recorded(predicate: Predicate<'_>) -> Decision {
    let texts = |list| predicate.json(list).decode().unwrap_or_default();
    Decision {
        allowed: predicate.get(field::POLICY_DECISION) == Some(receipt::Decision::Allow),
        reasons: texts(field::POLICY_REASONS),
        errors: texts(field::POLICY_ERRORS),
    }
}

fn groups(changes: &[Change], policy: &Policy) -> Vec<Group> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for Change { receipt_id, tool, previous, proposed } in changes {
        let name =
            |id: &String| policy.rule(id).and_then(|rule| rule.name()).unwrap_or(id).to_owned();
        let causes: Vec<_> =
            proposed.reasons.iter().map(name).chain(proposed.errors.clone()).collect();
        let cause = if causes.is_empty() {
            "no permit policy matched".to_owned()
        } else {
            causes.join("; ")
        };
        let reason = format!("{} -> {}: {cause}", previous.decision, proposed.decision);
        groups.entry((tool.clone(), reason)).or_default().push(*receipt_id);
    }
    let group = |((tool, reason), receipt_ids)| Group { tool, reason, receipt_ids };
    groups.into_iter().map(group).collect()
}

impl From<Decision> for Verdict {
    fn from(decision: Decision) -> Self {
        Self { decision: decision.verdict(), reasons: decision.reasons, errors: decision.errors }
    }
}

impl Simulation {
    fn new(policy_digest: Digest, unreadable: Vec<Unreadable>, inventory: Inventory) -> Self {
        Self {
            run_id: Uuid::new_v4(),
            timestamp: Time::now(),
            policy_digest,
            previous_policy_digests: BTreeSet::new(),
            total: 0,
            evaluated: 0,
            unchanged: 0,
            reconciliations: 0,
            task_reports: 0,
            complete: false,
            changes: Vec::new(),
            skipped: Vec::new(),
            groups: Vec::new(),
            unreadable,
            inventory,
        }
    }

    fn add(&mut self, receipt_id: Uuid, tool: String, replayed: Replayed) {
        self.total += 1;
        match replayed {
            Replayed::Reconciliation => self.reconciliations += 1,
            Replayed::TaskReport => self.task_reports += 1,
            Replayed::Skipped(reason) => self.skipped.push(Skipped { receipt_id, tool, reason }),
            Replayed::Decided { digest, previous, proposed } => {
                self.evaluated += 1;
                self.previous_policy_digests.insert(digest);
                if previous.allowed == proposed.allowed {
                    self.unchanged += 1;
                } else {
                    let (previous, proposed) = (previous.into(), proposed.into());
                    self.changes.push(Change { receipt_id, tool, previous, proposed });
                }
            }
        }
    }
}
