//! Settings in which a string such as `$args.charge` stands for a value of the call.
//!
//! A template is any JSON. Each string in it that begins with one `$` is a reference, and is replaced
//! whole. `$$` begins a plain string with a dollar sign.

use custody_evidence::{Digest, Json, Object, object};

use crate::copied_argument;

/// A reference that stands for nothing.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("there is no value for {0}")]
pub struct MissingValue(pub String);

/// The values of `$grant.principal`, `$grant.agent` and `$operation.idempotencyKey`.
pub fn call_values(principal: &Json, agent: &Json, idempotency_key: Option<Digest>) -> Object {
    object! {"grant": object! {"principal": principal, "agent": agent}}
        .with_some("operation", idempotency_key.map(|key| object! {"idempotencyKey": key}))
}

/// `template` with each reference replaced by the part of `values` that it names.
pub fn fill(template: &Json, values: &Object) -> Result<Json, MissingValue> {
    match (template, template.as_str()) {
        (Json::Array(items), _) => items.iter().map(|item| fill(item, values)).collect(),
        (Json::Object(members), _) => fill_members(members, values).map(Json::from),
        (_, Some(text)) if is_reference(text) => {
            value_of(text, values).cloned().ok_or_else(|| MissingValue(text.into()))
        }
        (_, Some(text)) => Ok(text.strip_prefix('$').unwrap_or(text).into()),
        _ => Ok(template.clone()),
    }
}

/// As [`fill`], for an object.
pub fn fill_members(template: &Object, values: &Object) -> Result<Object, MissingValue> {
    template.iter().map(|(key, member)| Ok((key.clone(), fill(member, values)?))).collect()
}

/// The value that `reference` names, unless it is absent or null.
pub fn value_of<'a>(reference: &str, values: &'a Object) -> Option<&'a Json> {
    let (root, path) = reference.strip_prefix('$')?.split_once('.')?;
    // An argument's name may have dots of its own.
    let value = match copied_argument(reference) {
        Some(name) => values[root].get(name),
        None => values[root].at(path.split('.')),
    };
    value.filter(|value| !value.is_null())
}

/// The references in `template`.
pub fn references(template: &Json) -> Vec<&str> {
    let inner = template.items().iter().chain(template.members().map(|(_, member)| member));
    let own = template.as_str().filter(|text| is_reference(text));
    own.into_iter().chain(inner.flat_map(references)).collect()
}

/// Whether `text` is a plain string, or one of the `allowed` references. An entry that ends in a dot
/// allows any name after it.
pub(crate) fn is_allowed(text: &str, allowed: &[&str]) -> bool {
    let matches = |known: &&str| match known.ends_with('.') {
        true => text.strip_prefix(known).is_some_and(|name| !name.is_empty()),
        false => text == *known,
    };
    !is_reference(text) || allowed.iter().any(matches)
}

fn is_reference(text: &str) -> bool {
    text.starts_with('$') && !text.starts_with("$$")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(template: &str) -> Result<String, MissingValue> {
        let values = r#"{"args":{"a.b":1,"a":{"b":2},"none":null},"result":{"a":{"b":[3]}}}"#;
        let values = Json::parse(values).unwrap().into_object().unwrap();
        fill(&Json::parse(template).unwrap(), &values).map(|json| json.to_compact())
    }

    #[test]
    fn a_reference_is_replaced_whole_at_any_depth() {
        let template = r#"{"x":["$args.a.b",{"y":"$result.a.b"}],"z":["$$5","a $args.a",true]}"#;
        assert_eq!(filled(template).unwrap(), r#"{"x":[1,{"y":[3]}],"z":["$5","a $args.a",true]}"#);
    }

    #[test]
    fn a_reference_to_nothing_is_named() {
        for reference in ["$args.none", "$args.other", "$result.a.c", "$grant.agent", "$"] {
            assert_eq!(filled(&format!("[{reference:?}]")), Err(MissingValue(reference.into())));
        }
    }
}
