//! What the gateway reads for itself before it asks the policy.

use custody_evidence::json::Size;
use custody_evidence::receipt::build;
use custody_evidence::{Json, Object, Refusal};
use custody_protocol::Relay;
use custody_protocol::budget::{self, Overload, Reservation};
use custody_protocol::upstream::Request;
use custody_settings::{Fact, copied_argument};

use super::Passage;

/// One fact, as it was fetched.
pub struct Lookup<'a> {
    pub fact: &'a Fact,
    args: Object,
    /// The tool's whole result.
    pub result: Json,
    /// What the policy sees of it.
    pub value: Json,
}

impl<'a> Passage<'a> {
    /// Fetches the facts of this call's tool, in the order in which they are configured.
    pub(super) async fn look_up_facts(&self) -> Result<Vec<Lookup<'a>>, Refusal> {
        let is_wanted = |fact: &&Fact| fact.is_for(&self.call.name);
        let mut lookups = Vec::new();
        for fact in self.active.settings().facts.iter().filter(is_wanted) {
            let args = match arguments(fact, &self.args) {
                Err(_) if fact.optional => continue,
                args => args?,
            };
            let failed = |why| Refusal::FactLookupFailed {
                fact: fact.name.clone(),
                tool: fact.tool.clone(),
                why,
            };
            let result = self.fetch(&fact.tool, &args).await.map_err(failed)?;
            reserve_for_value(&result).await.map_err(|error| failed(error.to_string()))?;
            lookups.push(Lookup { fact, args, value: value_of(&result), result });
        }
        Ok(lookups)
    }

    async fn fetch(&self, name: &str, args: &Object) -> Result<Json, String> {
        let tool = self.gateway.upstreams.tool(name).ok_or("no upstream offers that tool")?;
        if !self.gateway.pins(self.active).accept(&tool) {
            return Err("its definition differs from the pinned one".into());
        }
        let (relay, meta, subject_token) =
            (Relay::default(), self.upstream_meta(), self.caller.subject_token());
        let party = Some(self.upstream_party());
        let request = Request { meta, subject_token, party, ..Request::new(args, &relay) };
        let result = tool.call(request).await.map_err(|error| error.to_string())?;
        if custody_protocol::is_unfinished(&result) {
            return Err("it asked for input".into());
        }
        let result = Json::from(result);
        if result["isError"].as_bool() == Some(true) {
            return Err(first_text(&result)
                .and_then(Json::as_str)
                .unwrap_or("it reported an error")
                .to_owned());
        }
        Ok(result)
    }
}

impl Lookup<'_> {
    /// The fact as a receipt shows it.
    pub fn record(&self) -> Object {
        build::fact(&self.fact.tool, &self.args, &self.result, &self.value)
    }
}

fn arguments(fact: &Fact, call: &Json) -> Result<Object, Refusal> {
    let fill = |key: &String, template: &String| match copied_argument(template) {
        None => Ok(Json::from(template)),
        Some(argument) => call.get(argument).cloned().ok_or_else(|| Refusal::FactArgumentMissing {
            key: key.clone(),
            argument: argument.into(),
        }),
    };
    fact.args.iter().map(|(key, template)| Ok((key, fill(key, template)?))).collect()
}

async fn reserve_for_value(result: &Json) -> Result<(), Overload> {
    /// The policy, the upstream's `_meta` and the receipt each get the value.
    const COPIES: usize = 3;
    let text = first_text(result).and_then(Json::as_str).unwrap_or_default();
    Reservation::current().keep(COPIES * budget::cost(Size::of_json_text(text.as_bytes()))).await
}

/// The first text item, as JSON if it is that.
fn value_of(result: &Json) -> Json {
    /// Deeper JSON would not fit in a receipt that verifiers can read.
    const MAX_DEPTH: usize = 200;
    let Some(text) = first_text(result) else { return Json::Null };
    text.as_str()
        .and_then(|text| Json::parse_to_depth(text.as_bytes(), MAX_DEPTH).ok())
        .unwrap_or_else(|| text.clone())
}

fn first_text(result: &Json) -> Option<&Json> {
    result["content"].items().iter().find(|item| item["type"] == "text").map(|item| &item["text"])
}
