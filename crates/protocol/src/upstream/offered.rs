//! What an upstream has to offer.

use std::collections::BTreeMap;
use std::sync::Arc;

use custody_evidence::Json;

use crate::secrets::Matcher;
use crate::{Features, Profile};

/// An upstream's tools, and what an MCP server says of itself.
#[derive(Clone, Default, PartialEq)]
pub struct Offered {
    /// The tools for a client without capabilities.
    pub tools: Arc<[Json]>,
    /// For each other kind of client, the tools that are added or are described differently.
    pub variants: BTreeMap<Profile, Arc<[Json]>>,
    pub features: Features,
    pub instructions: Option<String>,
}

impl Offered {
    pub fn from_tools(tools: Vec<Json>) -> Self {
        Self { tools: tools.into(), ..Self::default() }
    }

    /// What agents may see of it: no credential, and no variant that changes nothing.
    pub fn for_agents(mut self, secrets: &Matcher) -> Self {
        self.variants.retain(|_, tools| !tools.is_empty());
        for tools in self.variants.values_mut().chain([&mut self.tools]) {
            Arc::make_mut(tools).iter_mut().for_each(|tool| secrets.mask_shared_json(tool));
        }
        self.instructions.iter_mut().for_each(|text| _ = secrets.mask_text(text));
        self
    }
}
