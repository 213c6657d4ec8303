//! Translates a document's schemas into JSON Schema 2020-12 that describes a request.
//!
//! Only known keywords with valid values are kept, because a model API refuses all tools over one
//! invalid schema. What is left out can only make a schema allow more.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ptr;

use custody_evidence::{Digest, Json, Object, object};
use smol_str::SmolStr;

use super::document::{ALL_OF, CHOICES, COMBINATORS, Document};
use super::error::SkipReason;
use super::pattern::is_portable;
use super::trim::MOVED_PARTS;
use crate::upstream::rest::names::is_name_character;

pub const DEFINITIONS: &str = "#/$defs/";
/// The keywords whose value is a schema, a list of schemas, and an object of schemas.
#[rustfmt::skip]
pub const ONE_SCHEMA: [&str; 10] = [
    "additionalProperties", "contains", "else", "if", "items", "not", "propertyNames", "then",
    "unevaluatedItems", "unevaluatedProperties",
];
pub const SCHEMA_LISTS: [&str; 4] = ["allOf", "anyOf", "oneOf", "prefixItems"];
pub const SCHEMA_MAPS: [&str; 3] = ["dependentSchemas", "patternProperties", "properties"];
const TYPES: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];

/// The members of an object that only responses have, each with its `type`.
pub type ReadOnly = BTreeMap<SmolStr, Json>;

/// Translates schemas, and once each the definitions that they refer to.
pub struct Translator<'a> {
    document: &'a Document,
    /// The name of the definition for each pointer that has been met.
    names: HashMap<String, SmolStr>,
    taken: HashSet<SmolStr>,
    unread: Vec<(String, SmolStr)>,
}

impl<'a> Translator<'a> {
    pub fn new(document: &'a Document) -> Self {
        Self { document, names: HashMap::new(), taken: HashSet::new(), unread: Vec::new() }
    }

    pub fn translate(&mut self, schema: &Json) -> Object {
        self.translate_part(schema, &ReadOnly::new())
    }

    /// All that the translated schemas refer to, by name.
    pub fn into_definitions(mut self) -> BTreeMap<SmolStr, Result<Json, SkipReason>> {
        let (document, mut definitions) = (self.document, BTreeMap::new());
        while let Some((pointer, name)) = self.unread.pop() {
            let target = document.target(&pointer).and_then(|it| document.resolve(it).map(|_| it));
            definitions.insert(name, target.map(|it| self.translate(it).shared().into()));
        }
        definitions
    }

    /// The members that `schema`, or any part of it, marks as `readOnly`.
    pub fn read_only(&self, schema: &Json) -> ReadOnly {
        let parts = self.document.combined(schema, ALL_OF);
        let members = parts.into_iter().flat_map(|part| part["properties"].members());
        let marked = members.filter_map(|(name, member)| {
            let parts = self.document.combined(member, ALL_OF);
            let kind = parts.iter().find_map(|part| types(&part["type"])).unwrap_or_default();
            parts.iter().any(|part| part["readOnly"].is_true()).then(|| (name.clone(), kind))
        });
        marked.collect()
    }

    /// `inherited` comes from the schemas that this one is combined with.
    fn translate_part(&mut self, old: &Json, inherited: &ReadOnly) -> Object {
        let mut read_only = inherited.clone();
        if old["$ref"].is_null() || old.get("required").or(old.get("properties")).is_some() {
            read_only.extend(self.read_only(old));
        }
        let keyword = |(key, value): (&SmolStr, &Json)| {
            let new = match key.as_str() {
                "$ref" => Some(self.reference(value.as_str()?)),
                key if COMBINATORS.contains(&key) => self.combination(old, key, &read_only),
                key => self.subschemas(key, value).or_else(|| plain_keyword(key, value)),
            };
            Some((key.clone(), new?))
        };
        let mut new: Object = old.members().filter_map(keyword).collect();
        self.complete_array(old, &mut new);
        self.select_by_discriminator(old, &mut new);
        require_members(old, &mut new, &read_only);
        convert_bounds(old, &mut new);
        convert_examples(old, &mut new);
        convert_formats(old, &mut new);
        drop_unportable_patterns(&mut new);
        if old["nullable"].is_true() || old["x-nullable"].is_true() { allow_null(new) } else { new }
    }

    fn subschemas(&mut self, key: &str, value: &Json) -> Option<Json> {
        let mut translate = |schema: &Json| match schema {
            Json::Bool(false) => schema.clone(),
            _ => self.translate(schema).into(),
        };
        match value {
            Json::Bool(_) if key == "additionalProperties" => Some(value.clone()),
            Json::Bool(_) | Json::Object(_) if ONE_SCHEMA.contains(&key) => Some(translate(value)),
            Json::Array(items) if key == "prefixItems" && !items.is_empty() => {
                Some(items.iter().map(translate).collect())
            }
            Json::Object(members) if SCHEMA_MAPS.contains(&key) => Some(Json::Object(
                members.iter().map(|(name, it)| (name.clone(), translate(it))).collect(),
            )),
            _ => None,
        }
    }

    /// Leaves out a part that includes `schema` again, as a subtype includes the base that lists it.
    /// A validator would never finish with such a part.
    fn combination(&mut self, schema: &Json, key: &str, read_only: &ReadOnly) -> Option<Json> {
        let (document, through) =
            (self.document, if key == "allOf" { COMBINATORS } else { CHOICES });
        let leads_back =
            |part| document.combined(part, through).iter().any(|it| ptr::eq(*it, schema));
        let parts = schema[key].items().iter().filter(|part| !leads_back(part));
        let parts: Vec<_> = parts.map(|part| self.translate_part(part, read_only)).collect();
        (!parts.is_empty()).then(|| parts.into())
    }

    fn reference(&mut self, pointer: &str) -> Json {
        let name = self.names.entry(pointer.into()).or_insert_with(|| {
            let mut name = definition_name(self.document, pointer);
            while !self.taken.insert(name.as_str().into()) {
                name.push('_');
            }
            self.unread.push((pointer.into(), name.as_str().into()));
            name.into()
        });
        format!("{DEFINITIONS}{name}").into()
    }

    /// Older drafts wrote a tuple in `items`. OpenAI's API refuses an array without `items`.
    fn complete_array(&mut self, old: &Json, new: &mut Object) {
        if let Some(tuple) = self.subschemas("prefixItems", &old["items"]) {
            new.insert("prefixItems", tuple);
        }
        if new.get("items").is_none() && listed(&new["type"]).any(|kind| kind == "array") {
            new.insert("items", Object::new());
        }
    }

    /// A `discriminator` says which member selects a choice. JSON Schema says so in each choice.
    fn select_by_discriminator(&self, old: &Json, new: &mut Object) {
        let Some(member) = old["discriminator"]["propertyName"].as_str() else { return };
        // Without the discriminator, a value may fit several choices.
        if new.get("anyOf").is_none()
            && let Some(choices) = new.remove("oneOf")
        {
            new.insert("anyOf", choices);
        }
        let Some(Json::Array(choices)) = new.get_mut("anyOf") else { return };
        let pointers = CHOICES.iter().flat_map(|key| old[*key].items()).map(|it| &it["$ref"]);
        let by_name: HashMap<_, _> = pointers
            .filter_map(|it| Some((self.names.get(it.as_str()?)?.as_str(), it.as_str()?)))
            .collect();
        for choice in choices.iter_mut().filter_map(Json::as_object_mut) {
            let name = choice["$ref"].as_str().and_then(|it| it.strip_prefix(DEFINITIONS));
            let pointer = name.and_then(|name| by_name.get(name));
            if let Some(values) = pointer.and_then(|it| self.selecting_values(old, member, it)) {
                choice.child("properties").insert(member, object! {"enum": values});
                choice.insert("required", vec![member]);
            }
        }
    }

    /// The values of `member` that select the choice at `pointer`, unless that lists them itself.
    fn selecting_values(&self, base: &Json, member: &str, pointer: &str) -> Option<Vec<SmolStr>> {
        let document = self.document;
        let parts = document.combined(document.target(pointer).ok()?, COMBINATORS);
        let mut own =
            parts.iter().flat_map(|it| document.combined(&it["properties"][member], COMBINATORS));
        if own.any(|it| it.get("enum").or(it.get("const")).is_some()) {
            return None;
        }
        let name = pointer.strip_prefix(document.schema_prefix())?;
        let mapping = base["discriminator"]["mapping"].members();
        let mapped = mapping.filter(|(_, target)| *target == pointer || *target == name);
        let values: Vec<_> = mapped.map(|(value, _)| value.clone()).collect();
        Some(if values.is_empty() { vec![name.into()] } else { values })
    }
}

/// The name depends on the pointer alone, so that a tool's digest does not change with the choice of
/// other operations, or when the document is trimmed.
pub fn definition_name(document: &Document, pointer: &str) -> String {
    let moved = || pointer.strip_prefix("#/")?.strip_prefix(MOVED_PARTS)?.strip_prefix('/');
    match pointer.strip_prefix(document.schema_prefix()).or_else(moved) {
        Some(name) if !name.is_empty() && name.chars().all(is_name_character) => name.into(),
        _ => {
            let last = pointer.rsplit('/').next().unwrap_or_default();
            let last = last.replace(|it| !is_name_character(it), "_");
            format!("{last}_{}", Digest::of(pointer).short())
        }
    }
}

/// The value of a keyword that holds no schema, if the keyword is known and the value is valid.
fn plain_keyword(key: &str, value: &Json) -> Option<Json> {
    let is_valid = match (key, value) {
        ("type", _) => return types(value),
        ("dependentRequired", Json::Object(members)) => {
            let entry =
                |(name, it): (&SmolStr, &Json)| (name.clone(), Json::from(distinct(texts(it))));
            return Some(Json::Object(members.iter().map(entry).collect()));
        }
        ("const" | "default", _)
        | ("deprecated" | "uniqueItems", Json::Bool(true))
        | ("contentEncoding" | "contentMediaType" | "format" | "pattern", Json::String(_))
        | ("description" | "title", Json::String(_))
        | ("minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum", Json::Number(_)) => {
            true
        }
        ("enum", Json::Array(values)) => !values.is_empty(),
        ("multipleOf", Json::Number(number)) => number.as_f64() > 0.0,
        ("minLength" | "minItems" | "minContains" | "minProperties", _)
        | ("maxLength" | "maxItems" | "maxContains" | "maxProperties", _) => {
            value.as_u64().is_some()
        }
        _ => false,
    };
    is_valid.then(|| value.clone())
}

/// One type that JSON Schema does not know makes the others meaningless.
fn types(value: &Json) -> Option<Json> {
    let known = |name: &Json| {
        TYPES.into_iter().find(|known| name == *known || (name.is_null() && *known == "null"))
    };
    let names = listed(value).map(known).collect::<Option<Vec<_>>>()?;
    match distinct(names).as_slice() {
        [] => None,
        [only] => Some((*only).into()),
        several => Some(several.iter().copied().collect()),
    }
}

/// The values of a keyword that may hold a list, one value or nothing.
fn listed(value: &Json) -> impl Iterator<Item = &Json> {
    let single = Some(value).filter(|it| !it.is_null() && it.as_array().is_none());
    value.items().iter().chain(single)
}

fn texts(list: &Json) -> impl Iterator<Item = &str> {
    list.items().iter().filter_map(Json::as_str)
}

fn distinct<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = HashSet::new();
    names.into_iter().filter(|name| seen.insert(*name)).collect()
}

/// The members that `schema` requires. Some documents say so in the member, as draft 3 did.
pub fn required(schema: &Json) -> Vec<&str> {
    let marked = schema["properties"].members().filter(|(_, it)| it["required"].is_true());
    distinct(texts(&schema["required"]).chain(marked.map(|(name, _)| name.as_str())))
}

/// A request has no `readOnly` member, and need not have one that is `required`.
fn require_members(old: &Json, new: &mut Object, read_only: &ReadOnly) {
    if let Some(Json::Object(members)) = new.get_mut("properties") {
        members.retain(|name, _| !read_only.contains_key(name));
    }
    let (unwritable, required): (Vec<_>, Vec<_>) =
        required(old).into_iter().partition(|name| read_only.contains_key(*name));
    // APIs describe a reference as an object whose read-only `id` is required after all.
    for name in unwritable.into_iter().filter(|name| old["properties"].get(name).is_none()) {
        let kind = Some(&read_only[name])
            .filter(|kind| listed(kind).all(|it| it != "array") && !kind.is_null());
        new.child("properties").insert(name, Object::new().with_some("type", kind));
    }
    if !required.is_empty() {
        new.insert("required", required);
    }
}

/// In OpenAPI 3.0, `exclusiveMinimum: true` qualifies `minimum`.
fn convert_bounds(old: &Json, new: &mut Object) {
    for (exclusive, inclusive) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")]
    {
        if old[exclusive].is_true()
            && let Some(bound) = new.remove(inclusive)
        {
            new.insert(exclusive, bound);
        }
    }
}

fn convert_examples(old: &Json, new: &mut Object) {
    let named = old["examples"].members().filter_map(|(_, example)| example.get("value"));
    let all = old.get("example").into_iter().chain(old["examples"].items()).chain(named);
    let examples: Vec<_> = all.collect();
    if !examples.is_empty() {
        new.insert("examples", examples);
    }
}

fn convert_formats(old: &Json, new: &mut Object) {
    match old["format"].as_str() {
        Some("byte") => {
            new.remove("format");
            new.insert("contentEncoding", "base64");
        }
        // Kubernetes declares such a value as a string, and takes both.
        Some("int-or-string") => {
            new.remove("format");
            new.insert("type", vec!["integer", "string"]);
        }
        _ => {}
    }
}

/// A model can still read a pattern that a validator cannot, so it moves to the description.
fn drop_unportable_patterns(new: &mut Object) {
    if let Some(pattern) = new["pattern"].as_str().filter(|it| !is_portable(it)) {
        let description = new["description"].as_str().unwrap_or_default();
        let description =
            format!("{description}\n\nIt must match the regular expression {pattern}");
        new.insert("description", description.trim_start());
        new.remove("pattern");
    }
    if new["patternProperties"].members().any(|(pattern, _)| !is_portable(pattern)) {
        let dependent = ["patternProperties", "additionalProperties", "unevaluatedProperties"];
        new.retain(|key, _| !dependent.contains(&key));
    }
    // A `not` that has lost its pattern would refuse every value.
    if new["not"].as_object().is_some_and(|it| {
        it.keys().all(|key| ["description", "type"].contains(&key))
            && it.get("description").is_some()
    }) {
        new.remove("not");
    }
}

/// Says `nullable: true` in JSON Schema.
fn allow_null(mut schema: Object) -> Object {
    if ["$ref", "const", "not"].iter().chain(COMBINATORS).any(|key| schema.get(key).is_some()) {
        let description = schema.remove("description");
        let choices = vec![schema, object! {"type": "null"}];
        return object! {"anyOf": choices}.with_some("description", description);
    }
    if schema.get("type").is_some() {
        let kinds = listed(&schema["type"]).filter_map(Json::as_str).chain(["null"]);
        schema.insert("type", Json::from(distinct(kinds)));
    }
    if let Some(Json::Array(values)) = schema.get_mut("enum")
        && !values.contains(&Json::Null)
    {
        values.push(Json::Null);
    }
    schema
}
