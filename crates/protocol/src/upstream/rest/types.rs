//! The JSON types that a schema allows. URLs and forms carry only text, so an upstream takes each
//! value's type from its schema.

use std::collections::HashSet;
use std::ptr;

use custody_evidence::{Json, Object};

static UNKNOWN: Json = Json::Null;

/// A JSON type. Integers are numbers.
#[derive(Clone, Copy, PartialEq)]
pub enum JsonType {
    Null,
    Boolean,
    Number,
    String,
    Array,
    Object,
}

impl JsonType {
    const ALL: [Self; 6] =
        [Self::Null, Self::Boolean, Self::Number, Self::String, Self::Array, Self::Object];

    pub fn of(value: &Json) -> Self {
        match value {
            Json::Null => Self::Null,
            Json::Bool(_) => Self::Boolean,
            Json::Number(_) => Self::Number,
            Json::String(_) | Json::IllFormedString(_) => Self::String,
            Json::Array(_) => Self::Array,
            Json::Object(_) => Self::Object,
        }
    }

    /// Its name in a schema, and in a message.
    pub fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Null => ("null", "null"),
            Self::Boolean => ("boolean", "a boolean"),
            Self::Number => ("number", "a number"),
            Self::String => ("string", "a string"),
            Self::Array => ("array", "an array"),
            Self::Object => ("object", "an object"),
        }
    }
}

/// What a schema says about the types of one value and of the values in it.
pub struct Types<'a> {
    /// The schema, and all that it refers to or combines.
    schemas: Vec<&'a Json>,
    /// Empty if any type is allowed.
    kinds: Vec<JsonType>,
    definitions: &'a Json,
}

impl<'a> Types<'a> {
    /// The types of a tool's arguments, from a schema whose references all lead to its `$defs`.
    pub fn of(input_schema: &'a Json) -> Self {
        Self::new(vec![input_schema], &input_schema["$defs"])
    }

    /// Allows every type.
    pub fn any() -> Self {
        Self::new(Vec::new(), &UNKNOWN)
    }

    fn new(mut unread: Vec<&'a Json>, definitions: &'a Json) -> Self {
        let (mut schemas, mut seen) = (Vec::new(), HashSet::new());
        while let Some(schema) = unread.pop() {
            let name = schema["$ref"].as_str().and_then(|it| it.strip_prefix("#/$defs/"));
            let parts = ["allOf", "anyOf", "oneOf"].into_iter().flat_map(|key| schema[key].items());
            let parts = parts.chain(name.and_then(|name| definitions.get(name)));
            unread.extend(parts.filter(|part| seen.insert(ptr::from_ref(*part))));
            schemas.push(schema);
        }
        let is_allowed = |kind: &JsonType| schemas.iter().any(|schema| declares(schema, *kind));
        let mut kinds: Vec<_> = JsonType::ALL.into_iter().filter(is_allowed).collect();
        // This is what is left of a nullable schema that names no type of its own.
        if kinds == [JsonType::Null] {
            kinds.clear();
        }
        Self { kinds, schemas, definitions }
    }

    pub fn allows(&self, kind: JsonType) -> bool {
        self.kinds.is_empty() || self.kinds.contains(&kind)
    }

    /// Whether `kind` is the one type that is allowed, null aside.
    pub fn is_only(&self, kind: JsonType) -> bool {
        self.kinds.contains(&kind)
            && self.kinds.iter().all(|it| [kind, JsonType::Null].contains(it))
    }

    /// The allowed types, as in "a string or an array".
    pub fn description(&self) -> String {
        self.kinds.iter().map(|kind| kind.names().1).collect::<Vec<_>>().join(" or ")
    }

    pub fn items(&self) -> Self {
        self.inner(|schema| schema.get("items"))
    }

    pub fn member(&self, key: &str) -> Self {
        match self.lists(key) {
            true => self.inner(|schema| schema["properties"].get(key)),
            false => self.inner(|schema| schema.get("additionalProperties")),
        }
    }

    /// Whether `key` is among an object's `properties`.
    pub fn lists(&self, key: &str) -> bool {
        self.schemas.iter().any(|schema| schema["properties"].get(key).is_some())
    }

    /// Whether an object is meant to have keys that are not listed.
    pub fn is_open(&self) -> bool {
        let allows_others = |schema: &&Json| {
            schema.get("additionalProperties").is_some_and(|it| it.as_bool() != Some(false))
        };
        let lists_none = |it: &&Json| it["properties"].as_object().is_none_or(Object::is_empty);
        self.schemas.iter().any(allows_others) || self.schemas.iter().all(lists_none)
    }

    fn inner(&self, step: impl Fn(&'a Json) -> Option<&'a Json>) -> Self {
        Self::new(self.schemas.iter().copied().filter_map(step).collect(), self.definitions)
    }
}

/// Whether `schema` itself names `kind`, or else implies it.
fn declares(schema: &Json, kind: JsonType) -> bool {
    if let Some(names) = schema.get("type") {
        let mut names = names.items().iter().chain([names]).filter_map(Json::as_str);
        return names.any(|name| kind.names().0 == if name == "integer" { "number" } else { name });
    }
    let mut values = schema["enum"].items().iter().chain(schema.get("const"));
    let mut choices = schema["anyOf"].items().iter().chain(schema["oneOf"].items());
    values.any(|value| JsonType::of(value) == kind)
        || choices.any(|choice| choice.as_object().is_none_or(Object::is_empty))
        || (kind == JsonType::Array && schema.get("items").is_some())
        || (kind == JsonType::Object && schema.get("properties").is_some())
}
