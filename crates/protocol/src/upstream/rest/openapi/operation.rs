//! The operations of a document, their names, and the choice among them.

use std::collections::HashSet;

use custody_evidence::{Digest, Json, pattern};
use custody_settings::Selection;

use super::document::Document;
use super::error::SkipReason;

const METHODS: [&str; 9] =
    ["get", "post", "put", "patch", "delete", "head", "options", "trace", "query"];
/// Model APIs take 64 characters, and this leaves room for a digest.
const MAX_GENERATED_NAME: usize = 51;

/// One method of one path.
pub struct Operation<'a> {
    /// The name of its tool: its `operationId`, unless it has none of its own.
    pub name: String,
    /// The method, as the document spells it.
    pub(super) method: &'a str,
    pub(super) path: &'a str,
    /// What all operations of the path have in common.
    pub(super) item: &'a Json,
    pub(super) fields: &'a Json,
}

impl Document {
    /// All operations, in the order of the document.
    pub fn operations(&self) -> Vec<Operation<'_>> {
        let mut operations = Vec::new();
        for (path, item) in self.paths().filter_map(|(path, item)| Some((path, item.ok()?))) {
            let usual = item.members().filter(|(key, _)| METHODS.contains(&key.as_str()));
            for (method, fields) in usual.chain(item["additionalOperations"].members()) {
                let name = fields["operationId"].as_str().unwrap_or_default().into();
                operations.push(Operation { name, method, path, item, fields });
            }
        }
        name_the_unnamed(&mut operations);
        operations
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = (&str, Result<&Json, SkipReason>)> {
        let paths = self.root["paths"].members().filter(|(path, _)| !path.starts_with("x-"));
        paths.map(|(path, item)| (path.as_str(), self.resolve(item)))
    }
}

/// Names each operation that has no id, or the id of an earlier one, after its method and path.
fn name_the_unnamed(operations: &mut [Operation]) {
    let mut taken = HashSet::from([String::new()]);
    let unnamed: Vec<_> =
        operations.iter_mut().filter(|it| !taken.insert(it.name.clone())).collect();
    for operation in unnamed {
        let route = operation.route();
        let words = route.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
        let mut name = Vec::from_iter(words).join("_").to_ascii_lowercase();
        if name.len() > MAX_GENERATED_NAME || taken.contains(&name) {
            name.truncate(MAX_GENERATED_NAME);
            name = format!("{name}_{}", Digest::of(&route).short());
        }
        taken.insert(name.clone());
        operation.name = name;
    }
}

impl<'a> Operation<'a> {
    /// The method and the path, as in `GET /pets/{id}`.
    pub fn route(&self) -> String {
        format!("{} {}", self.method.to_ascii_uppercase(), self.path)
    }

    /// The tags by which it can be chosen.
    pub fn tags(&self) -> impl Iterator<Item = &str> {
        self.fields["tags"].items().iter().filter_map(Json::as_str)
    }

    /// Whether `selection` chooses it.
    pub fn is_in(&self, selection: &Selection) -> bool {
        selection.operations.iter().any(|entry| self.matches(entry))
            || selection.tags.iter().any(|entry| self.has_tag(entry))
    }

    /// Only an entry with a space can be a route. Otherwise `*pets*` would also match paths.
    pub(super) fn matches(&self, entry: &str) -> bool {
        pattern::matches(entry, &self.name)
            || (entry.contains(' ') && pattern::matches(entry, &self.route()))
    }

    pub(super) fn has_tag(&self, entry: &str) -> bool {
        self.tags().any(|tag| pattern::matches(entry, tag))
    }

    /// Its parameters, and those of its path that it does not override.
    pub(super) fn parameters(&self, document: &'a Document) -> Result<Vec<&'a Json>, SkipReason> {
        let (shared, own) = (self.item["parameters"].items(), self.fields["parameters"].items());
        let mut found: Vec<&Json> = Vec::new();
        for parameter in shared.iter().chain(own) {
            let parameter = document.resolve(parameter)?;
            found.retain(|earlier| {
                earlier["name"] != parameter["name"] || earlier["in"] != parameter["in"]
            });
            found.push(parameter);
        }
        Ok(found)
    }
}
