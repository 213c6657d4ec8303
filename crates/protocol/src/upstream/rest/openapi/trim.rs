//! Cuts a document down to some of its operations.

use std::collections::HashSet;

use custody_evidence::{Json, Object, object};

use super::document::{Document, keys};
use super::operation::Operation;
use super::schema::definition_name;

/// Where a part goes that is referred to, but whose surroundings are not kept.
pub const MOVED_PARTS: &str = "x-parts";
#[rustfmt::skip]
const KEPT_AT_THE_TOP: [&str; 11] = [
    "openapi", "swagger", "info", "servers", "host", "basePath", "schemes", "consumes", "produces",
    "security", "securityDefinitions",
];

impl Document {
    /// A document that gives the same tools for `operations` and has no others.
    ///
    /// The schemas of responses are left out. The gateway does not read them, and through them
    /// almost any operation refers to most of a document.
    pub fn trim(&self, operations: &[Operation]) -> Json {
        let mut trimmed = only(&self.root, |key| KEPT_AT_THE_TOP.contains(&key));
        let mut paths = Object::new();
        for operation in operations {
            let item = paths.child(operation.path);
            let shared = only(operation.item, |key| ["parameters", "servers"].contains(&key));
            shared.into_iter().for_each(|(key, value)| item.insert(key, value));
            let is_usual = operation.item.get(operation.method).is_some();
            let methods = if is_usual { item } else { item.child("additionalOperations") };
            methods.insert(operation.method, self.trim_operation(operation));
        }
        let (mut paths, mut references) = (Json::from(paths), References::new(self));
        references.collect(&mut paths);
        trimmed.insert("paths", paths);
        if let Some(schemes) = self.root["components"].get("securitySchemes") {
            trimmed.child("components").insert("securitySchemes", schemes);
        }
        references.copy_into(&mut trimmed);
        trimmed.into()
    }

    fn trim_operation(&self, operation: &Operation) -> Object {
        let is_kept = |key: &str| !key.starts_with("x-") && key != "callbacks";
        // A name that was made up depends on the operations that are left out.
        let mut trimmed = only(operation.fields, is_kept).with("operationId", &operation.name);
        if let Some(content) =
            trimmed.get_mut("requestBody").and_then(|body| body.at_mut(["content"]))
        {
            *content = trim_content(content, &["schema", "encoding"]);
        }
        let responses = operation.fields["responses"].members().filter(|(key, _)| is_kept(key));
        let responses = responses.map(|(status, response)| {
            let response = self.resolve(response).unwrap_or(response);
            let content = response.get("content").map(|content| trim_content(content, &[]));
            let description = response["description"].as_str().unwrap_or_default();
            (status.clone(), object! {"description": description}.with_some("content", content))
        });
        trimmed.with("responses", Object::from_iter(responses))
    }
}

fn only(value: &Json, is_kept: impl Fn(&str) -> bool) -> Object {
    value.members().filter(|(key, _)| is_kept(key)).map(|(key, it)| (key.clone(), it)).collect()
}

/// The same media types, each with only the `kept` members.
fn trim_content(content: &Json, kept: &[&str]) -> Json {
    let trimmed =
        content.members().map(|(name, it)| (name.clone(), only(it, |key| kept.contains(&key))));
    Json::Object(trimmed.collect())
}

/// The parts of a document that the kept operations refer to.
struct References<'a> {
    document: &'a Document,
    seen: HashSet<String>,
    /// Each part, after its pointer in the trimmed document.
    unread: Vec<(String, &'a Json)>,
}

impl<'a> References<'a> {
    fn new(document: &'a Document) -> Self {
        Self { document, seen: HashSet::new(), unread: Vec::new() }
    }

    /// Notes what `value` refers to, and points it to where that will be.
    fn collect(&mut self, value: &mut Json) {
        match value {
            Json::Array(items) => items.iter_mut().for_each(|item| self.collect(item)),
            Json::Object(members) => {
                for (_, target) in members["discriminator"]["mapping"].members() {
                    self.keep(target);
                }
                if let Some(pointer) = self.keep(&members["$ref"]) {
                    members.insert("$ref", pointer);
                }
                members.iter_mut().for_each(|(_, member)| self.collect(member));
            }
            _ => {}
        }
    }

    /// Returns the pointer that the part at `pointer` will have.
    fn keep(&mut self, pointer: &Json) -> Option<String> {
        let (document, pointer) = (self.document, pointer.as_str()?);
        let part = document.target(pointer).ok()?;
        let is_named = match Vec::from_iter(pointer.split('/')).as_slice() {
            [_, "components", _, _] => true,
            [_, "definitions" | "parameters", _] => document.is_swagger(),
            _ => false,
        };
        let pointer = match is_named {
            true => pointer.to_owned(),
            false => format!("#/{MOVED_PARTS}/{}", definition_name(document, pointer)),
        };
        if self.seen.insert(pointer.clone()) {
            self.unread.push((pointer.clone(), part));
        }
        Some(pointer)
    }

    fn copy_into(mut self, trimmed: &mut Object) {
        while let Some((pointer, part)) = self.unread.pop() {
            let (mut part, mut keys) = (part.clone(), Vec::from_iter(keys(&pointer)));
            self.collect(&mut part);
            let name = keys.pop().unwrap_or_default();
            keys.iter().fold(&mut *trimmed, |parent, key| parent.child(key)).insert(name, part);
        }
    }
}
