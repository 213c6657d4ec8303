//! Reads YAML within limits on its size. Policy tests, OpenAPI documents and manifests use this.

use serde::de::DeserializeOwned;
use serde_saphyr::{Error, UserMessageFormatter, budget, options};

const MAX_DEPTH: usize = 64;
/// This is enough for the OpenAPI documents of the largest public APIs.
const MAX_VALUES: usize = 2_000_000;
/// Aliases of aliases can make a few lines stand for billions of values.
const MAX_REPEATED: usize = 250_000;

/// An error in YAML, with its position. It is one line, so that it fits in a status condition.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct YamlError(String);

/// Reads each document in `text` that is not empty. As in YAML 1.2, `NO` and `on` are strings.
pub fn documents<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, YamlError> {
    read(text, true)
}

/// Like [`documents`], but `NO` and `on` are booleans, as they are to `kubectl`.
pub fn manifests<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, YamlError> {
    read(text, false)
}

fn read<T: DeserializeOwned>(text: &str, strict_booleans: bool) -> Result<Vec<T>, YamlError> {
    let budget = budget! {
        max_depth: MAX_DEPTH,
        max_nodes: MAX_VALUES,
        max_events: usize::MAX,
        max_documents: MAX_VALUES,
        max_aliases: MAX_REPEATED,
        max_merge_keys: MAX_REPEATED,
        // Many cases may well share one set of facts.
        enforce_alias_anchor_ratio: false,
    };
    let mut options = options! { budget: budget, strict_booleans: strict_booleans };
    options.alias_limits.max_total_replayed_events = MAX_REPEATED;
    serde_saphyr::from_str_multiple_with_options(text, options).map_err(|error| describe(&error))
}

fn describe(error: &Error) -> YamlError {
    let message = error.without_snippet().render_with_formatter(&UserMessageFormatter);
    // The library reports its limits in many kinds of error, and never says what they are.
    if !["too large or too complex", "recursion limit"].iter().any(|words| message.contains(words))
    {
        return YamlError(message);
    }
    let line = error.location().map_or(1, |at| at.line());
    YamlError(format!(
        "at line {line} the YAML is past its limit of {MAX_DEPTH} levels, {MAX_VALUES} values, \
         or {MAX_REPEATED} values that aliases repeat"
    ))
}

#[cfg(test)]
mod tests {
    use custody_evidence::Json;

    use super::*;

    fn compact(read: Result<Vec<Json>, YamlError>) -> String {
        read.map_or_else(|error| error.to_string(), |all| Json::from(all).to_compact())
    }

    #[test]
    fn norway_is_a_country_except_to_kubectl() {
        let text = "\u{feff}---\r\n# nothing\r\n---\r\n[NO, on, true]\r\n---\r\n";
        assert_eq!(compact(documents(text)), r#"[["NO","on",true]]"#);
        assert_eq!(compact(manifests(text)), "[[false,true,true]]");
    }

    #[test]
    fn many_documents_and_many_aliases_of_one_anchor_are_ordinary() {
        assert_eq!(documents::<Json>(&"---\na: 1\n".repeat(2000)).unwrap().len(), 2000);
        let shared = format!("- &facts {{a: 1}}\n{}", "- *facts\n".repeat(200));
        assert_eq!(documents::<Json>(&shared).unwrap()[0].items().len(), 201);
    }

    #[test]
    fn a_mistake_is_one_line_in_the_writers_terms() {
        assert_eq!(
            compact(documents("a: 1\na: 2")),
            "duplicate mapping key `a` is not allowed here at line 2, column 1"
        );
    }
}
