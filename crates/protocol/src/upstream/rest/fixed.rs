//! The arguments that the gateway sets.
//!
//! They join a call when it arrives, so the rules, the upstream and the receipt all see them.

use custody_evidence::{Json, Object};
use custody_settings::{copied_argument, template};

use super::error::{ArgumentError, Problem};
use super::fields::overlap;

/// The template of each fixed argument.
#[derive(Default)]
pub struct FixedArguments(pub Object);

impl FixedArguments {
    /// Adds each of them to `arguments`. Templates refer to `values`, and to the given arguments.
    ///
    /// A given value is never replaced, since the call would then do what the agent did not ask for.
    /// The others are added in spite of an error, so that a rule about one does not hide the error.
    pub fn add_to(&self, arguments: &mut Object, values: Object) -> Result<(), ArgumentError> {
        if self.0.is_empty() {
            return Ok(());
        }
        let (values, mut outcome) = (values.with("args", arguments.clone()), Ok(()));
        for (name, template) in self.0.iter() {
            let value = value(name, template, &values);
            outcome = outcome.and(value.map(|value| arguments.insert(name.clone(), value)));
        }
        outcome
    }

    /// Whether one of them holds a copy of the argument `name`.
    pub fn copies(&self, name: &str) -> bool {
        let mut references = self.0.iter().flat_map(|(_, it)| template::references(it));
        references.any(|reference| copied_argument(reference) == Some(name))
    }

    /// `schema` with them among its properties, if it lists any.
    pub fn declare_in(&self, mut schema: Json) -> Json {
        if let Some(properties) = schema.at_mut(["properties"]).and_then(Json::as_object_mut) {
            self.0.keys().for_each(|name| _ = properties.child(name));
        }
        schema
    }
}

fn value(name: &str, template: &Json, values: &Object) -> Result<Json, ArgumentError> {
    let value = template::fill(template, values).map_err(|it| Problem::Unfilled(it.0).of(name))?;
    // Some servers ignore the case of a name, and some read `name[key]` as a part of `name`.
    let mut given = values["args"].members().filter(|(key, _)| overlap(key, name));
    match given.find(|(key, given)| *key != name || **given != value) {
        Some((key, _)) => Err(Problem::SetByGateway.of(key)),
        None => Ok(value),
    }
}
