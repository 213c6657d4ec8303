//! The built-in tools of an MCP upstream. Each stands for something that it offers beside its tools,
//! so that grants, rules, pins and receipts need nothing new.

use std::sync::Arc;

use custody_evidence::{Object, object};
use smol_str::{SmolStr, format_smolstr};

use super::backend::Backend;
use super::{Offered, Tool};

/// What a [`Tool`] stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A tool that its upstream has listed.
    Tool,
    /// Reading the upstream's resources.
    Resources,
    /// Getting its prompts.
    Prompts,
    /// Its instructions. This one can only be pinned, and not called.
    Instructions,
}

impl Kind {
    /// The kinds of the built-in tools.
    pub const BUILT_IN: [Self; 3] = [Self::Resources, Self::Prompts, Self::Instructions];

    /// The name of the built-in tool of this kind at `upstream`.
    pub fn name_at(self, upstream: &str) -> SmolStr {
        let suffix = match self {
            Self::Tool => "",
            Self::Resources => "resources.read",
            Self::Prompts => "prompts.get",
            Self::Instructions => "instructions",
        };
        format_smolstr!("{upstream}/{suffix}")
    }

    /// The built-in tool of this kind, if `backend` has `offered` what it stands for.
    ///
    /// Users pin these definitions, so they must not change between releases.
    pub(super) fn tool(self, backend: &Arc<Backend>, offered: &Offered) -> Option<Tool> {
        let of_type = |name: &str| object! {"type": name};
        let (description, properties) = match self {
            Self::Resources if offered.features.resources => {
                ("Read a resource.", object! {"uri": of_type("string")})
            }
            Self::Prompts if offered.features.prompts => (
                "Get a prompt.",
                object! {"name": of_type("string"), "arguments": of_type("object")},
            ),
            Self::Instructions => {
                (offered.instructions.as_deref().filter(|it| !it.is_empty())?, Object::new())
            }
            _ => return None,
        };
        let name = self.name_at(&backend.settings.name);
        let required: Vec<_> = properties.iter().map(|(name, _)| name.clone()).collect();
        let definition = object! {
            "name": &name,
            "description": description,
            "inputSchema": of_type("object").with("properties", properties).with("required", required),
        };
        let hints = (self != Self::Instructions).then(|| object! {"readOnlyHint": true});
        Some(Tool::with_definition(
            backend,
            self,
            &name,
            definition.with_some("annotations", hints).into(),
        ))
    }
}
