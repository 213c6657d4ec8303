//! The arguments of an operation, as they are gathered from its parameters and its body.

use custody_evidence::{Json, Object, object};
use smol_str::SmolStr;

/// The schemas of a tool's arguments, under the API's own names.
#[derive(Default)]
pub struct Input {
    pub properties: Object,
    pub required: Vec<SmolStr>,
    /// The properties that agents are not told of, because only responses have them or they are fixed.
    pub unlisted: Vec<SmolStr>,
    /// What the document says of arguments that it does not list.
    pub others: Option<Json>,
    pub description: Option<String>,
}

impl Input {
    pub fn has(&self, name: &str) -> bool {
        self.properties.get(name).is_some()
    }

    pub fn add(&mut self, name: &str, schema: Object, is_required: bool) {
        self.properties.insert(name, schema.shared());
        if is_required {
            self.require(name);
        }
    }

    pub fn require(&mut self, name: &str) {
        if !self.required.iter().any(|known| known == name) {
            self.required.push(name.into());
        }
    }

    /// The complete schema, whose references lead into `definitions`.
    pub fn into_schema(self, definitions: &Json) -> Json {
        let schema =
            object! {"type": "object", "properties": self.properties, "$defs": definitions};
        schema.with_some("additionalProperties", self.others).into()
    }
}
