//! A parsed document, and the references within it.

use std::collections::{HashMap, HashSet};
use std::{mem, ptr};

use custody_evidence::Json;
use custody_settings::yaml;
use percent_encoding::percent_decode_str;

use super::error::{DocumentError, SkipReason};

const MAX_REFERENCE_CHAIN: usize = 16;
/// How many schemas are read to learn what one of them is combined with.
const MAX_COMBINED: usize = 1000;

pub(super) const ALL_OF: &[&str] = &["allOf"];
pub(super) const CHOICES: &[&str] = &["anyOf", "oneOf"];
pub(super) const COMBINATORS: &[&str] = &["allOf", "anyOf", "oneOf"];

/// An OpenAPI 3 or Swagger 2 document.
pub struct Document {
    pub(super) root: Json,
    /// The named schemas by their pointers, since a large document has thousands.
    schemas: HashMap<String, Json>,
}

impl Document {
    /// Reads JSON or YAML.
    pub fn parse(text: &str) -> Result<Self, DocumentError> {
        let text = text.trim_start_matches('\u{feff}');
        let root = match text.trim_start().chars().next() {
            Some('{') => Json::parse(text)?,
            Some('<') => return Err(DocumentError::Html),
            _ => yaml::documents(text)?.pop().unwrap_or_default(),
        };
        root.get("openapi").or(root.get("swagger")).ok_or(DocumentError::NoVersion)?;
        root["paths"].as_object().ok_or(DocumentError::NoPaths)?;
        let mut document = Self { root, schemas: HashMap::new() };
        document.index_schemas();
        Ok(document)
    }

    fn index_schemas(&mut self) {
        let prefix = self.schema_prefix();
        let named = self.root.at_mut(keys(prefix.trim_end_matches('/')));
        for (name, schema) in
            named.and_then(Json::as_object_mut).into_iter().flat_map(|it| it.iter_mut())
        {
            if let Json::Object(members) = schema {
                *members = mem::take(members).shared();
            }
            self.schemas.insert(format!("{prefix}{name}"), schema.clone());
        }
    }

    pub(super) fn is_swagger(&self) -> bool {
        self.root.get("openapi").is_none()
    }

    /// What the pointer to a named schema begins with.
    pub(super) fn schema_prefix(&self) -> &'static str {
        if self.is_swagger() { "#/definitions/" } else { "#/components/schemas/" }
    }

    /// What `value` refers to in the end, or else `value` itself.
    pub(super) fn resolve<'a>(&'a self, mut value: &'a Json) -> Result<&'a Json, SkipReason> {
        for _ in 0..MAX_REFERENCE_CHAIN {
            match value["$ref"].as_str() {
                Some(pointer) => value = self.target(pointer)?,
                None => return Ok(value),
            }
        }
        Err(SkipReason::CircularReference(value["$ref"].to_plain_text()))
    }

    pub(super) fn target(&self, pointer: &str) -> Result<&Json, SkipReason> {
        if !pointer.starts_with('#') {
            return Err(SkipReason::ExternalReference(pointer.into()));
        }
        let step = |value, key: String| {
            Json::get(value, &key).or_else(|| Json::items(value).get(key.parse::<usize>().ok()?))
        };
        let walk =
            || keys(pointer).try_fold(&self.root, step).filter(|_| pointer.starts_with("#/"));
        let found = self.schemas.get(pointer).or_else(walk);
        found.ok_or_else(|| SkipReason::BrokenReference(pointer.into()))
    }

    /// `schema` and all that apply to the same value through `$ref` and `keywords`, in the order of
    /// the document. Each comes once, however often it is named.
    pub(super) fn combined<'a>(&'a self, schema: &'a Json, keywords: &[&str]) -> Vec<&'a Json> {
        let (mut found, mut unread, mut seen) = (Vec::new(), vec![schema], HashSet::new());
        while let Some(schema) = unread.pop().filter(|_| found.len() < MAX_COMBINED) {
            if seen.insert(ptr::from_ref(schema)) {
                found.push(schema);
                unread.extend(keywords.iter().flat_map(|key| schema[*key].items()).rev());
                unread.extend(schema["$ref"].as_str().and_then(|it| self.target(it).ok()));
            }
        }
        found
    }
}

/// The keys that a pointer such as `#/paths/~1pets` leads through.
pub(super) fn keys(pointer: &str) -> impl Iterator<Item = String> {
    let decode =
        |key| percent_decode_str(key).decode_utf8_lossy().replace("~1", "/").replace("~0", "~");
    pointer.split('/').skip(1).map(decode)
}
