//! Applies the setting `toolNames`. Only lists and arriving calls know of portable names.

use std::sync::Arc;

use custody_evidence::Json;
use custody_protocol::upstream::{Kind, Tool, Upstreams, is_portable};
use custody_settings::{Settings, ToolNames};
use smol_str::SmolStr;

use crate::Gateway;

impl Gateway {
    /// The definition of `tool`, under the name that agents are shown.
    pub(crate) fn listed_definition(&self, tool: &Tool, settings: &Settings) -> Json {
        match listed_name(&self.upstreams, tool, settings).zip(tool.definition.as_object()) {
            Some((name, definition)) => definition.clone().with("name", name).into(),
            None => tool.definition.clone(),
        }
    }

    /// The name that grants and rules use, if an agent has `called` a tool by its portable name.
    pub(crate) fn original_name(&self, called: &str, settings: &Settings) -> Option<SmolStr> {
        let renames = settings.tool_names == ToolNames::Portable;
        renames.then(|| self.upstreams.original_name(called)).flatten()
    }
}

/// The name under which `tool` is listed, unless that is its own.
pub fn listed_name(upstreams: &Upstreams, tool: &Tool, settings: &Settings) -> Option<SmolStr> {
    let renames = settings.tool_names == ToolNames::Portable;
    renames.then(|| upstreams.portable_name(&tool.name)).flatten()
}

/// A warning if some of `tools` are listed under a name that hosts refuse.
pub fn tool_names_warning(settings: &Settings, tools: &[Arc<Tool>]) -> Option<String> {
    if settings.tool_names == ToolNames::Portable {
        return None;
    }
    let listed = tools.iter().filter(|tool| tool.kind == Kind::Tool);
    let mut refused = listed.map(|tool| &tool.name).filter(|name| !is_portable(name));
    let first = refused.next()?;
    let others = match refused.count() {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    Some(format!(
        "some hosts offer none of a server's tools if one name has more than 64 characters, or any \
         but letters, digits, _ and -. That applies to {first:?}{others}; set toolNames to portable"
    ))
}
