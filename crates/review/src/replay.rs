//! Rebuilds from a receipt the query that the gateway gave to its policy.

use custody_evidence::grant::Link;
use custody_evidence::receipt::{Predicate, field};
use custody_evidence::{Json, Refusal};
use custody_policy::Query;

/// The inputs of a recorded decision.
pub struct Replay<'a> {
    predicate: Predicate<'a>,
    facts: Json,
    grant: Json,
    caller: Json,
}

impl<'a> Replay<'a> {
    /// `links` are those of the call's grant.
    pub fn new(predicate: Predicate<'a>, links: &[Link]) -> Self {
        let facts = predicate.facts().map(|(name, fact)| (name, fact.json(field::FACT_VALUE)));
        let mut caller = predicate.json(field::CALLER).as_object().cloned().unwrap_or_default();
        caller.remove(field::PROVENANCE.key());
        let grant = Query::chain_context(links);
        Self { predicate, facts: Json::Object(facts.collect()), grant, caller: caller.into() }
    }

    pub fn query(&self) -> Query<'_> {
        Query {
            agent: self.predicate.get(field::AGENT_ID).unwrap_or_default(),
            tool: self.predicate.get(field::TOOL_NAME).unwrap_or_default(),
            args: self.predicate.json(field::ARGS),
            facts: &self.facts,
            grant: &self.grant,
            caller: &self.caller,
            circumstances: self.predicate.json(field::CONTEXT),
        }
    }
}

/// Why the call was refused without asking Cedar, if it was.
pub fn refusal(predicate: Predicate<'_>) -> Option<Refusal> {
    predicate.refusals().find(|refusal| !matches!(refusal, Refusal::RuleFailed { .. }))
}
