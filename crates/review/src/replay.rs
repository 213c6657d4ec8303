//! The question that a gateway put to its policy, rebuilt from the receipt.

use custody_evidence::grant::Claims;
use custody_evidence::{Json, Object};
use custody_policy::Query;

/// The beginnings of the errors with which a gateway refuses a call before it asks Cedar.
const REFUSALS: [&str; 5] =
    ["delegation grant ", "tool \"", "fact argument \"", "fact \"", "approval rejected"];

pub struct Replay<'a> {
    predicate: &'a Object,
    facts: Json,
    grant: Json,
    caller: Json,
}

impl<'a> Replay<'a> {
    /// `claims` are those of the grant's last link.
    pub fn new(predicate: &'a Object, claims: &Claims) -> Self {
        let facts = predicate["facts"].as_object().into_iter().flat_map(Object::iter);
        let mut caller = predicate["caller"].as_object().cloned().unwrap_or_default();
        caller.remove("provenance");
        Self {
            predicate,
            facts: Json::Object(facts.map(|(name, fact)| (name.clone(), &fact["value"])).collect()),
            grant: Query::grant_context(&claims.principal, &claims.scopes),
            caller: caller.into(),
        }
    }

    pub fn query(&self) -> Query<'_> {
        Query {
            agent: self.predicate["agent"]["id"].as_str().unwrap_or_default(),
            tool: self.predicate["tool"]["name"].as_str().unwrap_or_default(),
            args: &self.predicate["request"]["args"],
            facts: &self.facts,
            grant: &self.grant,
            caller: &self.caller,
        }
    }
}

/// Why the call never reached Cedar, if it did not.
pub fn refusal(predicate: &Object) -> Option<&str> {
    let mut errors = predicate["policy"]["errors"].items().iter().filter_map(Json::as_str);
    errors.find(|error| REFUSALS.iter().any(|start| error.starts_with(start)))
}
