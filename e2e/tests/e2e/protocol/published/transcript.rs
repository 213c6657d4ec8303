//! What `peers/mcp/transcript.ts` prints, and how two of those are compared.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

/// Members of `_meta` that name the server that answers and the stream that it uses.
const CONNECTION_META: [&str; 2] =
    ["io.modelcontextprotocol/serverInfo", "io.modelcontextprotocol/subscriptionId"];
/// Members that the modern revision demands of some results, and that the legacy ones lack.
const CACHE_HINTS: [&str; 2] = ["ttlMs", "cacheScope"];

/// All that the callers of one server were told.
#[derive(Deserialize)]
pub struct Transcript {
    /// `legacy` or `modern`.
    pub era: String,
    pub instructions: Option<String>,
    /// The tools, resources, resource templates and prompts.
    pub lists: BTreeMap<String, Vec<Value>>,
    pub steps: Vec<Value>,
}

impl Transcript {
    pub fn tools(&self) -> impl Iterator<Item = &str> {
        self.lists["tools"].iter().map(|tool| tool["name"].as_str().unwrap())
    }

    /// Checks that this holds what the `direct` ones hold together, and nothing else.
    pub fn assert_equals(&self, direct: &[Self]) {
        self.assert_same_instructions(direct);
        for (kind, listed) in &self.lists {
            let expected = direct.iter().flat_map(|it| &it.lists[kind]);
            assert_same(kind, &by_name(expected), &by_name(listed));
        }
        let mixes_eras = direct.iter().any(|it| it.era != self.era);
        let comparable = |step: &Value| comparable(step.clone(), mixes_eras);
        let expected: Vec<_> = direct.iter().flat_map(|it| &it.steps).map(comparable).collect();
        assert_same("steps", &expected, &self.steps.iter().map(comparable).collect::<Vec<_>>());
    }

    fn assert_same_instructions(&self, direct: &[Self]) {
        if let [only] = direct {
            return assert_eq!(self.instructions, only.instructions);
        }
        let joined = self.instructions.as_deref().unwrap_or_default();
        for part in direct.iter().filter_map(|it| it.instructions.as_deref()) {
            assert!(joined.contains(part), "{part:?} is not in {joined:?}");
        }
    }
}

fn by_name<'a>(items: impl IntoIterator<Item = &'a Value>) -> Vec<Value> {
    let mut items: Vec<_> = items.into_iter().cloned().collect();
    items.sort_by_key(|item| item["name"].to_string());
    items
}

/// A step without the members that a gateway is meant to change.
fn comparable(mut step: Value, mixes_eras: bool) -> Value {
    for part in ["/params", "/result", "/error/data"] {
        let Some(Value::Object(members)) = step.pointer_mut(part) else { continue };
        members.retain(|key, _| !(mixes_eras && CACHE_HINTS.contains(&key.as_str())));
        let Some(Value::Object(meta)) = members.get_mut("_meta") else { continue };
        meta.retain(|key, _| {
            !key.starts_with("agent-custody/") && !CONNECTION_META.contains(&key.as_str())
        });
        if meta.is_empty() {
            members.remove("_meta");
        }
    }
    // An error without data of its own gets some, to name its receipt.
    if let Some(Value::Object(error)) = step.get_mut("error") {
        error.retain(|_, value| value.as_object().is_none_or(|data| !data.is_empty()));
    }
    step
}

/// Unlike `assert_eq`, this shows only the items that differ.
#[track_caller]
fn assert_same(what: &str, direct: &[Value], through: &[Value]) {
    let show = |item: Option<&Value>| item.map_or("nothing".into(), Value::to_string);
    let differences: String = (0..direct.len().max(through.len()))
        .map(|index| (direct.get(index), through.get(index)))
        .filter(|(direct, through)| direct != through)
        .map(|(direct, through)| {
            format!("\ndirect:  {}\nthrough: {}\n", show(direct), show(through))
        })
        .collect();
    assert!(differences.is_empty(), "the {what} differ:{differences}");
}
