//! Looks up facts: values that the gateway reads from an upstream before it asks the policy.

use custody_evidence::json::Size;
use custody_evidence::receipt::build;
use custody_evidence::{Json, Object, Refusal, capture};
use custody_protocol::budget::{self, Reservation};
use custody_protocol::secrets::Filter;
use custody_protocol::upstream::{Request, Tool, Upstreams};
use custody_protocol::{Relay, is_unfinished};
use custody_settings::{Fact, copied_argument, matches_any};

use super::ToolCall;
use crate::guards::Pins;

/// The policy, the upstream's `_meta` and the receipt each get a copy of a fact's value.
const VALUE_COPIES: usize = 3;
/// Deeper JSON would not fit in a receipt that verifiers can read.
const MAX_VALUE_DEPTH: usize = 200;

/// One fact, as it was fetched.
pub struct Lookup<'a> {
    pub fact: &'a Fact,
    args: Object,
    /// The tool's whole result.
    result: Json,
    /// What the policy sees of the result: its first text item, as JSON if it is that.
    pub value: Json,
}

impl Lookup<'_> {
    /// The fact as a receipt shows it.
    pub fn record(&self) -> Object {
        build::fact(&self.fact.tool, &self.args, &self.result, &self.value)
    }

    pub fn for_capture(&self) -> capture::Lookup<'_> {
        capture::Lookup { name: &self.fact.name, templates: &self.fact.args, result: &self.result }
    }
}

/// Fetches the facts of the call's tool, in the order in which they are configured.
pub async fn look_up<'a>(
    call: &'a ToolCall,
    upstreams: &Upstreams,
    pins: &Pins<'_>,
) -> Result<Vec<Lookup<'a>>, Refusal> {
    let mut lookups = Vec::new();
    for fact in call.settings().facts.iter().filter(|fact| fact.is_for(call.name())) {
        let mut args = match arguments(fact, &call.args) {
            Err(_) if fact.optional => continue,
            args => args?,
        };
        let fetched = match upstreams.tool(&fact.tool) {
            Some(tool) if pins.accept(&tool) => fetch(call, &tool, &mut args).await,
            Some(_) => Err("its definition differs from the pinned one".into()),
            None => Err("no upstream offers that tool".into()),
        };
        let (name, tool) = (&fact.name, &fact.tool);
        let failed = |mut why| {
            // A lookup sets no label, so the words of a tool that would set one must not reach the agent.
            let mut labels = call.settings().history.iter().flat_map(|it| it.labels.values());
            if labels.any(|label| matches_any(&label.tools, tool)) {
                why = "its error is left out, because its answers set a label".to_owned();
            }
            call.redaction.iter().for_each(|redaction| redaction.filter_text(&mut why));
            Refusal::FactLookupFailed { fact: name.clone(), tool: tool.clone(), why }
        };
        let result = fetched.map_err(failed)?;
        lookups.push(Lookup { fact, args, value: value_of(&result), result });
    }
    Ok(lookups)
}

async fn fetch(call: &ToolCall, tool: &Tool, args: &mut Object) -> Result<Json, String> {
    tool.add_fixed_arguments(args, call.template_values(None))
        .map_err(|error| error.to_string())?;
    // A fact is for the rules and not for the agent, so it is not redacted.
    let result =
        tool.call(Request { filter: None, ..call.upstream_request(args, &Relay::default()) }).await;
    let result = result.map_err(|error| error.to_string())?;
    if is_unfinished(&result) {
        return Err("it asked for input".into());
    }
    let result = Json::from(result);
    let text = first_text(&result).as_str();
    if result["isError"].is_true() {
        return Err(text.unwrap_or("it reported an error").to_owned());
    }
    let cost = VALUE_COPIES * budget::cost(Size::of_json_text(text.unwrap_or_default().as_bytes()));
    Reservation::current().keep(cost).await.map_err(|error| error.to_string())?;
    Ok(result)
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

fn value_of(result: &Json) -> Json {
    let text = first_text(result);
    let parse = |text: &str| Json::parse_to_depth(text.as_bytes(), MAX_VALUE_DEPTH).ok();
    text.as_str().and_then(parse).unwrap_or_else(|| text.clone())
}

fn first_text(result: &Json) -> &Json {
    let item = result["content"].items().iter().find(|item| item["type"] == "text");
    item.map_or(&Json::Null, |item| &item["text"])
}
