//! Pieces of schema that the derive cannot express.

use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

/// The longest name of a resource that has pods. Theirs add a suffix, and must fit a label.
pub const NAME_RULE: (&str, &str) = (
    "self.metadata.name.matches('^[a-z]([-a-z0-9]{0,38}[a-z0-9])?$')",
    "the name must start with a letter and be at most 40 lower-case letters, digits and dashes",
);

/// Adds a CEL rule that the API server checks when the resource is applied.
pub fn rule(rule: &str, message: &str) -> impl FnMut(&mut Schema) + use<> {
    let entry = json!({"rule": rule, "message": message});
    move |schema| {
        let rules = schema.ensure_object().entry("x-kubernetes-validations").or_insert(json!([]));
        if let Value::Array(rules) = rules {
            rules.push(entry.clone());
        }
    }
}

/// Demands exactly one of `fields`.
pub fn one_of(fields: &[&str]) -> impl FnMut(&mut Schema) + use<> {
    let message = format!("set exactly one of: {}", fields.join(", "));
    rule(&format!("{} == 1", count_of(fields)), &message)
}

/// Refuses two of `fields` together.
pub fn at_most_one_of(fields: &[&str]) -> impl FnMut(&mut Schema) + use<> {
    let message = format!("set at most one of: {}", fields.join(", "));
    rule(&format!("{} <= 1", count_of(fields)), &message)
}

fn count_of(fields: &[&str]) -> String {
    let terms: Vec<_> = fields.iter().map(|field| format!("(has(self.{field}) ? 1 : 0)")).collect();
    terms.join(" + ")
}

/// Demands an HTTP address. A password in one would show in every resource and message.
pub fn http_url(schema: &mut Schema) {
    schema.insert("maxLength".into(), 2048.into());
    rule(
        "self.matches('^https?://[^/@ ]+([/?].*)?$')",
        "must be an http:// or https:// address with no user name or password in it",
    )(schema);
}

/// Makes a list unique by `key`, and lets server-side apply merge it.
pub fn keyed_by(key: &'static str) -> impl FnMut(&mut Schema) {
    move |schema| {
        schema.insert("x-kubernetes-list-type".into(), "map".into());
        schema.insert("x-kubernetes-list-map-keys".into(), json!([key]));
    }
}

/// Stands in for a part of the Pod schema, which would outgrow what client-side apply can hold.
pub fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

/// A list of [`any_object`].
pub fn any_objects(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "array", "items": any_object(generator)})
}
