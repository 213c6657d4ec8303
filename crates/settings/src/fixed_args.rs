//! The arguments of a REST tool that the gateway sets, and that an agent cannot.

use custody_evidence::operation::KEY_TEMPLATE;
use custody_evidence::{Json, Object};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::schema::any_object;
use crate::{FieldError, Settings, Transport, Upstream, template};

const REFERENCES: [&str; 4] = ["$args.", "$grant.agent", "$grant.principal", KEY_TEMPLATE];

/// Arguments by name, each with a template of its value.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct FixedArgs(
    #[schemars(schema_with = "any_object")] serde_json::Map<String, serde_json::Value>,
);

impl FixedArgs {
    /// The template of each argument.
    pub fn templates(&self) -> Object {
        self.0.iter().map(|(name, value)| (name, Json::from(value.clone()))).collect()
    }

    /// Says what is wrong with the first reference that can never have a value.
    fn problem(&self, may_be_operation: bool) -> Option<String> {
        let problem = |reference: &str| match reference {
            KEY_TEMPLATE if !may_be_operation => Some(format!(
                "only a tool that is listed in operations has {KEY_TEMPLATE}; list it"
            )),
            _ if template::is_allowed(reference, &REFERENCES) => None,
            _ => Some(format!(
                "{reference} is none of $args.<key>, $grant.agent, $grant.principal and {KEY_TEMPLATE}; write $$ for a dollar sign"
            )),
        };
        template::references(&self.templates().into()).into_iter().find_map(problem)
    }
}

impl Upstream {
    /// `at` is the place of the upstream in `settings`.
    pub(crate) fn check_fixed_args(&self, settings: &Settings, at: &str) -> Result<(), FieldError> {
        let Transport::Rest(rest) = &self.transport else { return Ok(()) };
        let operations = settings.operations.as_ref();
        let declared = rest.tools.iter().enumerate().filter_map(|(position, tool)| {
            let rule = operations.and_then(|it| it.rule(&self.exposed_name(&tool.name)));
            let problem = tool.fixed_args.as_ref()?.problem(rule.is_some())?;
            Some((format!("tools[{position}].fixedArgs"), problem))
        });
        let entries = rest.openapi.iter().flat_map(|openapi| &openapi.fixed_args);
        let of_document = entries.filter_map(|(entry, args)| {
            Some((format!("openapi.fixedArgs.{entry}"), args.problem(operations.is_some())?))
        });
        match declared.chain(of_document).next() {
            Some((field, problem)) => Err(FieldError::new(format!("{at}.rest.{field}"), problem)),
            None => Ok(()),
        }
    }
}
