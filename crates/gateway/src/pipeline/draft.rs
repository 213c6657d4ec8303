//! A receipt in the making. From its first moment it holds nothing that capture withholds.

use custody_evidence::capture::{self, Capture, Salts};
use custody_evidence::receipt::build::CallRecord;
use custody_evidence::receipt::{
    self, AUTHORIZATION_TYPE, Bundle, Predicate, RECEIPT_TYPE, Summary, field,
};
use custody_evidence::{Json, Object, PrivateKey, intent};
use custody_store::{Intent, Receipt};

use super::Passage;
use super::decide::Verdict;
use super::execution::Execution;
use super::facts::Lookup;
use super::stakes::Stakes;

pub struct Draft {
    predicate: Object,
    summary: Summary,
    capture: Option<Capture>,
    salts: Salts,
}

impl Draft {
    pub(super) fn new(
        passage: &Passage<'_>,
        verdict: &Verdict<'_>,
        stakes: &Stakes<'_>,
        consumed: &[String],
        is_refused: bool,
    ) -> Self {
        let mut predicate = predicate(passage, verdict, consumed);
        put(stakes, &mut predicate);
        let capture = passage.active.capture(&passage.call.name, passage.tool.is_some());
        let capture =
            if is_refused { Some(Capture::of_refusal(capture, &predicate)) } else { capture };
        let lookups: Vec<_> = verdict.lookups.iter().map(for_capture).collect();
        Self::of(predicate, capture, &lookups)
    }

    /// Starts from a `predicate` that has no `execution` yet, and is all in clear.
    pub fn of(
        mut predicate: Object,
        mut capture: Option<Capture>,
        lookups: &[capture::Lookup<'_>],
    ) -> Self {
        let salts = capture.as_mut().map(|it| it.call(&mut predicate, lookups)).unwrap_or_default();
        let summary = Predicate(&predicate).summary().expect("the predicate has an id and a time");
        Self { predicate, summary, capture, salts }
    }

    /// Brings the approval and the operation up to date. They stay in clear until [`Draft::finish`].
    pub(super) fn amended(mut self, stakes: &Stakes<'_>) -> Self {
        put(stakes, &mut self.predicate);
        self
    }

    /// What is stored before the call goes out, with its authorization if it is to be pre-committed.
    pub fn intent(&self, precommits: bool, key: &PrivateKey) -> Intent {
        let authorization = precommits.then(|| {
            receipt::sign(AUTHORIZATION_TYPE, &intent::authorization(&self.predicate), key)
        });
        Intent {
            summary: self.summary.clone(),
            predicate: self.predicate.to_compact(),
            salts: self.salts(),
            authorization,
        }
    }

    pub fn embed_authorization(&mut self, bundle: &Bundle) {
        field::AUTHORIZATION.set(&mut self.predicate, bundle.to_json());
    }

    /// Adds how the call ended, and signs.
    pub fn finish(mut self, execution: &Execution, key: &PrivateKey) -> Receipt {
        let status = Some(execution.status());
        field::EXECUTION.set(&mut self.predicate, execution.to_object());
        if let Some(capture) = &mut self.capture {
            self.salts.0.extend(capture.outcome(&mut self.predicate).0);
        }
        let envelope = receipt::sign(RECEIPT_TYPE, &self.predicate, key);
        Receipt { envelope, salts: self.salts(), summary: Summary { status, ..self.summary } }
    }

    fn salts(&self) -> Option<String> {
        (!self.salts.is_empty()).then(|| Json::encode(&self.salts).to_compact())
    }
}

fn put(stakes: &Stakes<'_>, predicate: &mut Object) {
    for (name, part) in stakes.parts() {
        match part {
            Some(part) => predicate.insert(name, part),
            None => _ = predicate.remove(name),
        }
    }
}

fn for_capture<'a>(lookup: &'a Lookup<'_>) -> capture::Lookup<'a> {
    capture::Lookup {
        name: &lookup.fact.name,
        templates: &lookup.fact.args,
        result: &lookup.result,
    }
}

fn predicate(passage: &Passage<'_>, verdict: &Verdict<'_>, consumed: &[String]) -> Object {
    let Passage { held, active, call, args, .. } = passage;
    let rules = &active.snapshot.rules;
    let tool = passage.tool.as_deref();
    let has_several_upstreams = active.settings().upstreams.len() > 1;
    let caller = passage.caller.record();
    let record = CallRecord {
        receipt_id: passage.id,
        timestamp: passage.arrived,
        issuer: &active.issuer,
        principal: &held.principal,
        principal_keyid: &held.principal_key,
        agent: &held.agent,
        grant: held.grant.envelope(),
        caller: caller.with_some(field::CALLER_GROUPS.key(), passage.caller.unknown_groups()),
        model: call.meta["agent-custody/model"].as_str(),
        tool: Json::from(&call.name),
        tool_digest: tool.map(|tool| tool.digest),
        upstream: tool.filter(|_| has_several_upstreams).map(|tool| Json::from(&tool.upstream)),
        args,
        facts: verdict.lookups.iter().map(|it| (&it.fact.name, it.record())).collect(),
        consumed,
        policy: verdict.record(&rules.enforced, rules.candidate.as_ref()),
        // The client's answers reach the upstream, so they are evidence too.
        round: passage.previous.map(|previous| (previous, call.relay.round.responses.as_ref())),
    };
    record.into_predicate()
}
