//! The tools of all upstreams, under the names that agents use.

use std::collections::BTreeMap;
use std::sync::Arc;

use custody_evidence::{Digest, Json, Object};
use custody_settings::Upstream;
use http::Method;
use smol_str::SmolStr;

use super::backend::{Backend, Listing};
use super::portable::PortableNames;
use super::rest::Api;
use super::rest::route::Route;
use super::{ArgumentError, CallError, Lookalikes, Request};
use crate::wire::a2a;
use crate::{Mirrors, Ownership};

/// A tool that can be called.
pub struct Tool {
    /// The name that agents, grants and the policy use.
    pub name: SmolStr,
    /// Its MCP definition, under that name and with every other field as the upstream gave it.
    pub definition: Json,
    /// The digest of [`definition`](Self::definition).
    pub digest: Digest,
    /// The name of its upstream.
    pub upstream: SmolStr,
    /// Whether it is a REST tool with the method GET.
    pub is_rest_get: bool,
    /// The arguments that travel in headers too.
    pub mirrors: Mirrors,
    /// The name that its upstream gave it.
    pub own_name: SmolStr,
    pub(super) backend: Arc<Backend>,
    /// A call is checked and sent with the same route, even if a document is loaded in between.
    pub(super) route: Option<Arc<Route>>,
}

impl Tool {
    /// Exposes a definition that `backend` listed. One without a name is no tool.
    pub(super) fn new(backend: &Arc<Backend>, listed: &Json) -> Option<Self> {
        let own_name = listed["name"].as_str()?;
        let name = backend.exposed_name(own_name);
        let mut definition = listed.as_object()?.clone().with("name", &name);
        // Clients reject the whole list, every upstream's tools, over one schema that lacks this.
        definition.child("inputSchema").insert("type", "object");
        let definition = Json::from(definition);
        let route = backend.api().and_then(|api| api.route(own_name)).cloned();
        Some(Self {
            name,
            digest: definition.digest(),
            upstream: backend.settings.name.as_str().into(),
            is_rest_get: route.as_ref().is_some_and(|route| route.method == Method::GET),
            mirrors: Mirrors::of(&definition),
            definition,
            own_name: own_name.into(),
            backend: backend.clone(),
            route,
        })
    }

    /// What the arguments and the result must pass through, if it is the `<prefix>.send` of an A2A
    /// agent. `hash` is the caller's [`owner_hash`](crate::AgentServer::owner_hash).
    pub fn ownership<'a>(
        &self,
        hash: impl Fn(&str) -> Digest + Send + Sync + 'a,
    ) -> Option<Ownership<'a>> {
        let delegates = self.backend.agent().is_some() && !self.own_name.ends_with(".card");
        delegates.then(|| Ownership::new(&self.backend.settings, hash))
    }

    /// Gives arguments that are listed under another name the names that the API and the rules use.
    pub fn restore_argument_names(&self, arguments: &mut Object) {
        self.route.iter().for_each(|route| route.names.restore(arguments));
    }

    /// Whether the gateway sets some of its arguments.
    pub fn has_fixed_arguments(&self) -> bool {
        self.route.as_ref().is_some_and(|route| !route.fixed.0.is_empty())
    }

    /// Adds the arguments that the gateway sets, with templates filled from `values`. After an error,
    /// the tool must not be called.
    pub fn add_fixed_arguments(
        &self,
        arguments: &mut Object,
        values: Object,
    ) -> Result<(), ArgumentError> {
        self.route.as_ref().map_or(Ok(()), |route| route.fixed.add_to(arguments, values))
    }

    /// The schema of the arguments as the rules see them.
    pub fn schema_for_rules(&self) -> &Json {
        self.route.as_ref().map_or(&self.definition["inputSchema"], |route| &route.schema)
    }

    /// The other values that a REST upstream may read in `arguments`, at each place that `matters`.
    /// A value there that is not of the type in the OpenAPI document is an error.
    pub fn lookalikes(
        &self,
        arguments: &Object,
        matters: &dyn Fn(&[SmolStr]) -> bool,
    ) -> Result<Lookalikes, ArgumentError> {
        let route = self.route.as_ref();
        route.map_or(Ok(Lookalikes::default()), |route| route.lookalikes(arguments, matters))
    }

    /// Whether `arguments` send an A2A agent data or files, which their `text` does not show.
    pub fn sends_parts_beside_text(&self, arguments: &Object) -> bool {
        self.backend.agent().is_some() && a2a::has_parts_beside_text(&arguments["message"])
    }

    /// Whether it has the name that `upstreams` give it. After an edit, it takes a moment until it has.
    pub fn is_named_as_in(&self, upstreams: &[Upstream]) -> bool {
        self.backend.settings.is_named_as_in(upstreams)
    }

    /// Calls the tool, within its upstream's timeout. A call that may have run is never sent again.
    ///
    /// The result is the upstream's own, less what MCP adds to every result.
    pub async fn call(&self, request: Request<'_>) -> Result<Object, CallError> {
        self.backend.call(self, request).await
    }
}

/// How the upstreams are doing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Status {
    /// Each upstream, in the order of the settings.
    pub upstreams: Vec<Health>,
    /// The names that are offered more than once.
    pub conflicts: Vec<Conflict>,
}

/// How one upstream is doing.
#[derive(Clone, Debug, PartialEq)]
pub struct Health {
    /// Its name.
    pub name: String,
    /// Why it is not serving, if it is not.
    pub problem: Option<String>,
    /// How many tools it listed last.
    pub tools: usize,
    /// What it skips or cannot do although it is serving, each with the remedy.
    pub warnings: Vec<String>,
}

impl Health {
    /// Its warnings, each after its name.
    pub fn named_warnings(&self) -> impl Iterator<Item = String> {
        self.warnings.iter().map(|warning| format!("upstream {}: {warning}", self.name))
    }
}

/// Two tools under one name. The upstream that comes first in the settings keeps it.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error(
    "upstreams {kept:?} and {hidden:?} both offer the tool {tool:?}; give {hidden:?} a prefix, or that tool an alias"
)]
pub struct Conflict {
    /// The name.
    pub tool: String,
    /// The upstream that serves it.
    pub kept: String,
    /// The upstream whose tool is left out.
    pub hidden: String,
}

#[derive(Default)]
pub struct Catalog {
    pub tools: BTreeMap<SmolStr, Arc<Tool>>,
    pub status: Status,
    pub portable_names: PortableNames,
    /// The names of tools that an upstream is known to offer and has not listed, each with that upstream.
    reserved: BTreeMap<SmolStr, String>,
}

impl Catalog {
    /// `known` has the names of the tools that each upstream has offered before. They are kept for it
    /// while it is down, or else its calls would go to a later upstream with a tool of the same name.
    pub fn merge<'a>(
        backends: impl Iterator<Item = &'a Arc<Backend>>,
        known: &[(String, String)],
    ) -> Self {
        let mut catalog = Self::default();
        for backend in backends {
            let Listing { tools, problem } = backend.listing();
            for tool in tools.iter().filter_map(|listed| Tool::new(backend, listed)) {
                catalog.add(tool);
            }
            let name = backend.settings.name.clone();
            if problem.is_some() && tools.is_empty() {
                for (_, tool) in known.iter().filter(|(upstream, _)| *upstream == name) {
                    catalog.reserved.entry(backend.exposed_name(tool)).or_insert(name.clone());
                }
            }
            let warnings =
                backend.api().filter(|_| problem.is_none()).map(Api::warnings).unwrap_or_default();
            catalog.status.upstreams.push(Health { name, problem, tools: tools.len(), warnings });
        }
        catalog.portable_names =
            PortableNames::of(catalog.tools.keys().chain(catalog.reserved.keys()));
        catalog
    }

    fn add(&mut self, tool: Tool) {
        let listed = self.tools.get(&tool.name).map(|first| first.upstream.to_string());
        match listed.or_else(|| self.reserved.get(&tool.name).cloned()) {
            Some(kept) => {
                let (tool, hidden) = (tool.name.into(), tool.upstream.into());
                self.status.conflicts.push(Conflict { tool, kept, hidden });
            }
            None => drop(self.tools.insert(tool.name.clone(), Arc::new(tool))),
        }
    }
}
