//! Whether a call may go ahead: grant, credentials, scope, pin, facts, and then the policy.

use custody_evidence::receipt::build::{PolicyDecision, PolicyRecord};
use custody_evidence::{Json, Refusal};
use custody_policy::{Decision, Policy, Query};
use custody_settings::Mode;

use super::Passage;
use super::facts::Lookup;
use crate::metrics;

/// The decision on a call, and what it rested on.
pub struct Verdict<'a> {
    pub decision: Decision,
    /// False in observe mode, for what only the policy decided.
    pub enforced: bool,
    /// The facts that were looked up; none if any lookup failed.
    pub lookups: Vec<Lookup<'a>>,
    /// What the candidate policy would have decided, if it disagrees.
    dissent: Option<Decision>,
}

impl<'a> Passage<'a> {
    pub(super) async fn decide(&self) -> Verdict<'a> {
        if let Err(error) = self.check_access() {
            return Verdict::refused(error, true);
        }
        let enforced = self.active.settings().mode == Mode::Enforce;
        let lookups = match self.look_up_facts().await {
            Ok(lookups) => lookups,
            Err(error) => return Verdict::refused(error, enforced),
        };
        let facts = facts(&lookups);
        let caller = self.caller.context();
        let query = self.query(&facts, &caller);
        let rules = &self.active.snapshot.rules;
        let decision = rules.enforced.decide(&query);
        let candidate = rules.candidate.as_ref().map(|candidate| candidate.decide(&query));
        let dissent = candidate.filter(|candidate| candidate.allowed != decision.allowed);
        self.report(&decision, dissent.as_ref());
        Verdict { decision, enforced, lookups, dissent }
    }

    /// The checks that hold in observe mode too.
    fn check_access(&self) -> Result<(), Refusal> {
        let (name, snapshot) = (&self.call.name, &self.active.snapshot);
        let standing = self.gateway.revocations.standing(&self.held.grant, snapshot, self.arrived);
        standing.map_err(|lapse| lapse.refusal())?;
        if self.held_credential {
            return Err(Refusal::CredentialInRequest { tool: name.to_string() });
        }
        if !self.held.grant.allows(name) {
            return Err(Refusal::OutOfScope { tool: name.to_string() });
        }
        if self.tool.as_ref().is_some_and(|tool| !self.gateway.pins(self.active).accept(tool)) {
            return Err(Refusal::PinMismatch { tool: name.to_string() });
        }
        Ok(())
    }

    pub(super) fn query<'q>(&'q self, facts: &'q Json, caller: &'q Json) -> Query<'q> {
        let agent = &self.held.grant.claims().agent;
        Query {
            agent,
            tool: &self.call.name,
            args: &self.args,
            facts,
            grant: &self.held.context,
            caller,
        }
    }

    /// Tells the operator. Arguments and error texts may be private, so neither is logged.
    fn report(&self, decision: &Decision, dissent: Option<&Decision>) {
        if let Some(dissent) = dissent {
            metrics::candidate_disagreement(self.tool.as_deref(), dissent.verdict());
        }
        if !decision.allowed {
            let policy = &self.active.snapshot.rules.enforced;
            let label = |id: &'_ String| {
                policy.rule(id).and_then(|rule| rule.name()).unwrap_or(id).to_owned()
            };
            let rules = decision.reasons.iter().map(label).collect::<Vec<_>>().join(", ");
            let (tool, errors) = (self.call.name.as_str(), decision.errors.len());
            tracing::info!(receipt = %self.id, tool, rules, errors, "the policy denies a call");
        }
    }
}

fn facts(lookups: &[Lookup<'_>]) -> Json {
    Json::Object(lookups.iter().map(|lookup| (&lookup.fact.name, &lookup.value)).collect())
}

impl Verdict<'_> {
    /// A refusal that came before the policy was asked.
    pub fn refused(refusal: Refusal, enforced: bool) -> Self {
        Self {
            decision: Decision::refused(refusal.to_string()),
            enforced,
            lookups: vec![],
            dissent: None,
        }
    }

    /// Denies the call, whatever the policy said and in observe mode too.
    pub fn overrule(&mut self, refusal: Refusal) {
        (self.decision, self.enforced, self.dissent) =
            (Decision::refused(refusal.to_string()), true, None);
    }

    /// What the policy saw as `context.facts`.
    pub fn facts(&self) -> Json {
        facts(&self.lookups)
    }

    /// Why the call stops here, if it does.
    pub fn refusal(&self) -> Option<String> {
        (self.enforced && !self.decision.allowed).then(|| self.decision.reason())
    }

    /// The receipt's `policy`.
    pub fn record(&self, policy: &Policy, candidate: Option<&Policy>) -> PolicyRecord<'_> {
        let names = self.decision.reasons.iter().filter_map(|id| policy.rule(id)?.name());
        let dissent = self.dissent.as_ref().zip(candidate);
        PolicyRecord {
            decision: summary(&self.decision, policy),
            rule_names: names.map(Json::from).collect(),
            errors: &self.decision.errors,
            is_enforced: self.enforced,
            candidate: dissent.map(|(dissent, candidate)| summary(dissent, candidate)),
        }
    }
}

fn summary<'a>(decision: &'a Decision, policy: &Policy) -> PolicyDecision<'a> {
    PolicyDecision {
        allowed: decision.allowed,
        digest: policy.digest(),
        reasons: &decision.reasons,
    }
}
