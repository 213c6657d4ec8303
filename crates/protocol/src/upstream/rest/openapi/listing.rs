//! The input schema that agents see: self-contained, of bounded size, and with acceptable names.
//!
//! One schema of a large API can refer to most of the others. If the whole is too long, it first loses
//! its nested descriptions, and then one level of nesting after another.

use std::collections::{BTreeMap, BinaryHeap, HashMap};

use custody_evidence::{Json, Object, object};
use smol_str::SmolStr;

use super::error::SkipReason;
use super::input::Input;
use super::schema::{DEFINITIONS, ONE_SCHEMA, SCHEMA_LISTS, SCHEMA_MAPS};
use crate::upstream::rest::names::ListedNames;

const MAX_SCHEMA_BYTES: usize = 64 << 10;
/// What a shortened schema keeps of an argument's description, and the longest `enum` that it keeps.
const MAX_DESCRIPTION_CHARS: usize = 500;
const MAX_ENUM_VALUES: usize = 100;
const SHORTENED: &str = "The most deeply nested members are not described here, but may be sent.";

/// How much of a schema is listed. More detail is greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Detail {
    /// No descriptions or examples, and the members of only this many levels of objects.
    Levels(u8),
    /// No descriptions or examples.
    Structure,
    Full,
}

const DETAILS: [Detail; 8] = [
    Detail::Full,
    Detail::Structure,
    Detail::Levels(6),
    Detail::Levels(4),
    Detail::Levels(3),
    Detail::Levels(2),
    Detail::Levels(1),
    Detail::Levels(0),
];

/// The definitions that a schema refers to, each with the detail that is wanted there.
type References = Vec<(Detail, SmolStr)>;

/// A definition in some detail. All tools that list it so share its memory.
struct Definition {
    schema: Json,
    bytes: usize,
    references: References,
}

/// Makes the listed schemas of one document's tools.
pub struct Lister<'a> {
    definitions: &'a BTreeMap<SmolStr, Result<Json, SkipReason>>,
    shortened: HashMap<(Detail, SmolStr), Definition>,
}

impl<'a> Lister<'a> {
    pub fn new(definitions: &'a BTreeMap<SmolStr, Result<Json, SkipReason>>) -> Self {
        Self { definitions, shortened: HashMap::new() }
    }

    /// The schema in the greatest detail that fits.
    pub fn schema(&mut self, input: &Input, names: &ListedNames) -> Result<Object, SkipReason> {
        for detail in DETAILS {
            let mut references = References::new();
            let schema = arguments(input, names, detail, &mut references);
            let Some(room) = MAX_SCHEMA_BYTES.checked_sub(schema.size().bytes) else { continue };
            if let Some(definitions) = self.definitions_within(room, references)? {
                return Ok(
                    schema.with_some("$defs", (!definitions.is_empty()).then_some(definitions))
                );
            }
        }
        Err(SkipReason::TooLarge(MAX_SCHEMA_BYTES >> 10))
    }

    /// All that `references` lead to, unless that is more than `room` bytes.
    fn definitions_within(
        &mut self,
        room: usize,
        references: References,
    ) -> Result<Option<Object>, SkipReason> {
        // A definition that is wanted at several depths comes first in its greatest detail.
        let (mut unread, mut found, mut bytes) = (BinaryHeap::from(references), BTreeMap::new(), 0);
        while let Some((detail, name)) = unread.pop() {
            if found.contains_key(&name) {
                continue;
            }
            let whole = self.definitions[&name].as_ref().map_err(Clone::clone)?;
            let definition = self.shortened.entry((detail, name.clone())).or_insert_with(|| {
                let mut references = References::new();
                let schema = shorten(whole, detail, &mut references);
                Definition { bytes: schema.size().bytes, schema, references }
            });
            bytes += definition.bytes + name.len() + r#","$defs":{"":}"#.len();
            if bytes > room {
                return Ok(None);
            }
            unread.extend(definition.references.iter().cloned());
            found.insert(name, definition.schema.clone());
        }
        Ok(Some(found.into_iter().collect()))
    }
}

/// The top level of the schema. Model APIs allow no `$ref` or choice there.
fn arguments(
    input: &Input,
    names: &ListedNames,
    detail: Detail,
    references: &mut References,
) -> Object {
    let is_written = |name: &SmolStr| !input.unlisted.contains(name);
    let argument = |(name, whole): (&SmolStr, &Json)| {
        let (listed, mut schema) = (names.listed(name), shorten(whole, detail, references));
        if let Some(members) = schema.as_object_mut()
            && let Some(description) = describe(whole, detail, (listed != name).then_some(name))
        {
            members.insert("description", description);
        }
        (listed.clone(), schema)
    };
    let properties: Object =
        input.properties.iter().filter(|(name, _)| is_written(name)).map(argument).collect();
    let required = input.required.iter().filter(|name| is_written(name));
    let required: Vec<_> = required.map(|name| names.listed(name)).collect();
    let notes =
        [input.description.as_deref(), matches!(detail, Detail::Levels(_)).then_some(SHORTENED)];
    let description = Vec::from_iter(notes.into_iter().flatten()).join("\n\n");
    object! {"type": "object", "properties": properties.shared()}
        .with_some("required", (!required.is_empty()).then_some(required))
        .with_some(
            "additionalProperties",
            input.others.as_ref().map(|it| shorten(it, detail, references)),
        )
        .with_some("description", (!description.is_empty()).then_some(description))
}

/// An argument's description, if it differs from what [`shorten`] leaves of it.
fn describe(schema: &Json, detail: Detail, original_name: Option<&SmolStr>) -> Option<String> {
    let text = schema["description"].as_str().unwrap_or_default();
    let text = match detail {
        Detail::Full => original_name.map(|_| text.to_owned())?,
        _ => text.chars().take(MAX_DESCRIPTION_CHARS).collect(),
    };
    match original_name {
        Some(name) => Some(format!("The API calls this `{name}`. {text}").trim_end().into()),
        None => Some(text).filter(|text| !text.is_empty()),
    }
}

/// `schema` in no more than `detail`. It allows at least the values that `schema` allows.
fn shorten(schema: &Json, detail: Detail, references: &mut References) -> Json {
    let Some(keywords) = schema.as_object() else { return schema.clone() };
    let mut short = Object::new();
    for (key, value) in keywords.iter().filter(|(key, _)| is_kept(key, schema, detail)) {
        let inner = match (detail, key.as_str()) {
            (Detail::Levels(levels), "properties" | "additionalProperties") => {
                Detail::Levels(levels - 1)
            }
            _ => detail,
        };
        let mut shorten = |schema| shorten(schema, inner, references);
        let value = match key.as_str() {
            key if ONE_SCHEMA.contains(&key) => shorten(value),
            key if SCHEMA_LISTS.contains(&key) => value.items().iter().map(shorten).collect(),
            key if SCHEMA_MAPS.contains(&key) => Json::Object(
                value.members().map(|(name, it)| (name.clone(), shorten(it))).collect(),
            ),
            _ => value.clone(),
        };
        // Choices that differ only in what is left out would no longer exclude each other.
        let is_blurred = key == "oneOf" && detail < Detail::Structure;
        short.insert(if is_blurred { "anyOf".into() } else { key.clone() }, value);
    }
    let name = schema["$ref"].as_str().and_then(|it| it.strip_prefix(DEFINITIONS));
    references.extend(name.map(|name| (detail, name.into())));
    if detail == Detail::Full { schema.clone() } else { short.shared().into() }
}

fn is_kept(key: &str, schema: &Json, detail: Detail) -> bool {
    match (detail, key) {
        (Detail::Full, _) => true,
        (_, "description" | "examples" | "title") => false,
        (Detail::Structure, _) => true,
        (Detail::Levels(0), "properties" | "additionalProperties" | "required") => false,
        (_, "additionalProperties") => schema.get("patternProperties").is_none(),
        (_, "enum") => schema[key].items().len() <= MAX_ENUM_VALUES,
        (_, "properties" | "items") => true,
        // A shortened condition could refuse more than the whole one.
        _ => !ONE_SCHEMA.contains(&key) && !SCHEMA_MAPS.contains(&key),
    }
}
