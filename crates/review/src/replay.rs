//! The question that a gateway put to its policy, rebuilt from the receipt.

use custody_evidence::grant::Claims;
use custody_evidence::{Json, Object};
use custody_policy::Query;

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
    errors.find(|error| !is_of_a_rule(error))
}

/// Cedar's own errors begin with the id of their rule, as in `policy3: ...`.
fn is_of_a_rule(error: &str) -> bool {
    let position = error.split_once(':').and_then(|(id, _)| id.strip_prefix("policy"));
    position.is_some_and(|position| position.parse::<usize>().is_ok())
}
