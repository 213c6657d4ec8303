//! What an upstream has to offer.

use std::collections::BTreeMap;
use std::sync::Arc;

use custody_evidence::{Digest, Json, object};
use custody_settings::{Transport, Upstream};

use crate::secrets::Matcher;
use crate::{Features, Profile};

const CATALOG_VERSION: u32 = 1;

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

    /// The form in which it is remembered of `upstream`. `None` unless that is an MCP server.
    pub fn to_catalog(&self, upstream: &Upstream) -> Option<Json> {
        let variants = self.variants.iter().map(|(client, tools)| {
            Json::from(object! {"client": client.to_object(), "tools": tools.to_vec()})
        });
        let catalog = object! {
            "version": CATALOG_VERSION,
            "server": server_of(upstream)?,
            "tools": self.tools.to_vec(),
            "variants": variants.collect::<Json>(),
            "capabilities": self.features.declaration(false),
            "instructions": self.instructions.as_ref(),
        };
        Some(catalog.into())
    }

    /// Reads what [`to_catalog`](Self::to_catalog) wrote, if `upstream` is still the same server.
    pub fn from_catalog(catalog: &Json, upstream: &Upstream) -> Option<Self> {
        let is_current = catalog["version"] == Json::from(CATALOG_VERSION)
            && catalog["server"] == Json::from(server_of(upstream)?);
        let tools = |json: &Json| json["tools"].items().iter().cloned().collect();
        let variants = catalog["variants"].items().iter();
        is_current.then(|| Self {
            tools: tools(catalog),
            variants: variants.map(|it| (Profile::from_json(&it["client"]), tools(it))).collect(),
            features: Features::declared(&catalog["capabilities"]),
            instructions: catalog["instructions"].as_str().map(Into::into),
        })
    }
}

/// What tells one MCP server from another.
fn server_of(upstream: &Upstream) -> Option<Digest> {
    match &upstream.transport {
        Transport::Stdio(program) => {
            Some(object! {"command": &program.command, "args": program.args.clone()}.digest())
        }
        Transport::Mcp(endpoint) => Some(Digest::of(endpoint.url.as_str())),
        Transport::Rest(_) | Transport::A2a(_) => None,
    }
}
