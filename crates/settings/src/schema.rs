//! The parts of a JSON Schema that `#[derive(JsonSchema)]` cannot express.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

// Only the reader of settings uses these keywords. They are not part of a CRD.
pub(crate) const KIND: &str = "x-kind";
pub(crate) const FILE_KEY: &str = "x-file-key";
pub(crate) const FILE_ONLY: &str = "x-file-only";

/// A kind of value that the reader looks up, converts or validates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// A credential. A resource names a Secret, and `gateway.json` names an environment variable.
    Secret,
    /// A text. A resource names a Secret or a ConfigMap, and `gateway.json` names a file.
    Text,
    /// A public key. A resource contains it as PEM, and `gateway.json` names a file.
    PublicKey,
    /// A length of time. A key that ends in `Ms` or `Seconds` has a number, and any other an interval.
    Duration,
    /// An `http://` or `https://` URL.
    Url,
    /// A SHA-256 digest.
    Digest,
}

/// The schema of a URL that is parsed when the settings are read.
#[derive(JsonSchema)]
#[schemars(transform = http_url, transform = kind(Kind::Url))]
pub struct HttpUrl(pub String);

/// The schema of a public key.
#[derive(JsonSchema)]
#[schemars(description = "", transform = kind(Kind::PublicKey))]
pub(crate) struct PemKey(#[expect(dead_code, reason = "only the schema is used")] String);

/// The schema of a digest.
#[derive(JsonSchema)]
#[schemars(description = "", transform = kind(Kind::Digest))]
pub(crate) struct HexDigest(#[expect(dead_code, reason = "only the schema is used")] String);

pub(crate) fn kind(kind: Kind) -> impl FnMut(&mut Schema) {
    move |schema| _ = schema.insert(KIND.into(), json!(kind))
}

/// Sets a field's key in `gateway.json`, for a field that does not follow the usual rule.
pub fn file_key(key: &'static str) -> impl FnMut(&mut Schema) {
    move |schema| _ = schema.insert(FILE_KEY.into(), key.into())
}

/// Marks a field that only `gateway.json` has.
pub(crate) fn file_only(schema: &mut Schema) {
    schema.insert(FILE_ONLY.into(), true.into());
}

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

/// Requires exactly one of `fields`.
pub fn one_of(fields: &[&str]) -> impl FnMut(&mut Schema) + use<> {
    let message = format!("set exactly one of: {}", fields.join(", "));
    rule(&format!("{} == 1", count_of(fields)), &message)
}

/// Allows at most one of `fields`.
pub fn at_most_one_of(fields: &[&str]) -> impl FnMut(&mut Schema) + use<> {
    let message = format!("set at most one of: {}", fields.join(", "));
    rule(&format!("{} <= 1", count_of(fields)), &message)
}

fn count_of(fields: &[&str]) -> String {
    let terms: Vec<_> = fields.iter().map(|field| format!("(has(self.{field}) ? 1 : 0)")).collect();
    terms.join(" + ")
}

/// Requires an HTTP URL without a password, which would show in the resource and in messages.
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

/// An object that is not validated. The real schema of a Pod's fields is too large for client-side
/// apply.
pub fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

/// A list of [`any_object`].
pub fn any_objects(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "array", "items": any_object(generator)})
}
