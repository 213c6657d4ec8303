//! The side that calls tools.
//!
//! [`Upstreams`] keeps a [`Backend`] for each configured upstream. A task per backend keeps its list
//! of tools fresh, and the lists are merged into a catalog that calls read without a lock.

mod a2a;
mod answer;
mod backend;
mod built_in;
mod catalog;
mod deadline;
mod endpoint;
mod masking;
mod mcp;
mod oauth;
mod offered;
mod party;
mod portable;
mod request;
// Public only for the fuzz targets.
#[doc(hidden)]
pub mod rest;
mod sources;
mod subscriptions;

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;
use custody_evidence::{Json, Object, object};
use custody_settings::Upstream;
use futures_util::future::join_all;
use parking_lot::Mutex;
use smol_str::SmolStr;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

pub(crate) use self::a2a::RemoteAgent;
use self::backend::Backend;
pub use self::built_in::Kind;
use self::catalog::Catalog;
pub use self::catalog::{Conflict, Health, Status, Tool};
pub use self::mcp::{Claim, SessionDirectory, SweepResult};
use self::offered::Offered;
pub use self::party::Party;
pub use self::portable::is_portable;
pub use self::request::{CallError, Request};
pub use self::rest::{ArgumentError, Lookalikes, openapi};
use self::sources::Claims;
pub use self::sources::{Source, Sources, not_found};
use crate::{Features, Limits, Method, Profile};

/// How long a client waits for the tools that only its kind gets. It is told when they come later.
const VARIANT_WAIT: Duration = Duration::from_secs(10);

/// The upstreams of one gateway. A clone is the same set.
#[derive(Clone, Default)]
pub struct Upstreams(Arc<Shared>);

#[derive(Default)]
struct Shared {
    members: Mutex<Vec<Member>>,
    catalog: ArcSwap<Catalog>,
    known_tools: Mutex<Vec<(String, String)>>,
    /// The catalogs of earlier processes, until their upstreams are configured.
    remembered: Mutex<HashMap<String, Json>>,
    claims: Claims,
    changed: watch::Sender<()>,
    configuring: tokio::sync::Mutex<()>,
    directory: Option<Arc<dyn SessionDirectory>>,
}

/// A backend is supervised while it is a member, and stays alive while a call holds one of its tools.
#[derive(Clone)]
struct Member {
    backend: Arc<Backend>,
    _supervisor: Arc<AbortOnDropHandle<()>>,
}

impl Upstreams {
    /// An empty set, whose callers' sessions are the same for every replica that uses `directory`.
    pub fn with_directory(directory: Arc<dyn SessionDirectory>) -> Self {
        Self(Arc::new(Shared { directory: Some(directory), ..Shared::default() }))
    }

    /// Makes `settings` the set. Unchanged upstreams keep their connections and children, and calls
    /// in flight end on the upstream where they began. Whatever fails shows in [`status`](Self::status).
    pub async fn configure(&self, settings: &[Upstream], limits: Limits) {
        let _lock = self.0.configuring.lock().await;
        let old = self.0.members.lock().clone();
        let mut fresh = Vec::new();
        let member = |upstream: &Upstream| {
            let previous = old.iter().find(|old| old.backend.settings.name == upstream.name);
            let replaces = previous.map(|member| &*member.backend);
            if let Some(same) = previous
                && same.backend.settings == *upstream
                && same.backend.limits == limits
            {
                return same.clone();
            }
            let (directory, remembered) =
                (self.0.directory.clone(), self.0.remembered.lock().remove(&upstream.name));
            let backend =
                Backend::new(upstream.clone(), limits, directory, replaces, remembered.as_ref());
            fresh.push(backend.clone());
            self.supervise(backend)
        };
        let members = settings.iter().map(member).collect();
        join_all(fresh.iter().map(|backend| backend.wait_for_start())).await;
        *self.0.members.lock() = members;
        self.0.publish();
    }

    /// Names the tools that upstreams offered before this process began: each as its upstream's name
    /// and the name that the upstream gave it. No other upstream takes such a name while that one is down.
    pub fn set_known_tools(&self, tools: Vec<(String, String)>) {
        *self.0.known_tools.lock() = tools;
    }

    /// What each MCP upstream that is serving offers, after its name.
    pub fn catalogs(&self) -> Vec<(String, Json)> {
        let backends = self.0.members.lock().clone().into_iter().map(|member| member.backend);
        backends.filter_map(|it| Some((it.settings.name.clone(), it.catalog()?))).collect()
    }

    /// Takes one of the [`catalogs`](Self::catalogs) of an earlier process. Once `upstream` is
    /// configured, that is offered until it has listed its own.
    pub fn remember(&self, upstream: String, catalog: Json) {
        self.0.remembered.lock().insert(upstream, catalog);
    }

    fn supervise(&self, backend: Arc<Backend>) -> Member {
        let shared = Arc::downgrade(&self.0);
        let publish = move || Weak::upgrade(&shared).iter().for_each(|shared| shared.publish());
        let supervisor = AbortOnDropHandle::new(tokio::spawn(backend.clone().supervise(publish)));
        Member { backend, _supervisor: Arc::new(supervisor) }
    }

    /// The tool that agents know as `name`. The tools of an upstream that is down stay known.
    pub fn tool(&self, name: &str) -> Option<Arc<Tool>> {
        self.0.catalog.load().tools.get(name).cloned()
    }

    /// A tool of the first upstream that it did not list.
    pub(crate) fn unlisted(&self, name: &str) -> Option<Arc<Tool>> {
        Tool::new(&self.0.members.lock().first()?.backend, &object! {"name": name}.into())
            .map(Arc::new)
    }

    /// All tools, by name.
    pub fn tools(&self) -> Vec<Arc<Tool>> {
        self.0.catalog.load().tools.values().cloned().collect()
    }

    /// The name that every host accepts for the tool `name`, unless that is its own.
    pub fn portable_name(&self, name: &str) -> Option<SmolStr> {
        self.0.catalog.load().portable_names.portable(name).cloned()
    }

    /// The name of the tool whose [portable name](Self::portable_name) is `portable`.
    pub fn original_name(&self, portable: &str) -> Option<SmolStr> {
        self.0.catalog.load().portable_names.original(portable).cloned()
    }

    /// The tool `name`, if an upstream offers it to this kind of `client` alone or in another form.
    pub fn variant(&self, name: &str, client: Profile) -> Option<Arc<Tool>> {
        self.0.catalog.load().variant(name, client).cloned()
    }

    /// Every [`variant`](Self::variant) for `client`, by name.
    pub fn variants(&self, client: Profile) -> Vec<Arc<Tool>> {
        self.0.catalog.load().variants(client).cloned().collect()
    }

    /// Has the upstreams that are `wanted` list their tools for a kind of `client` that is new to them.
    pub async fn list_variants(&self, client: Profile, wanted: impl Fn(&str) -> bool) {
        let backends = self.0.members.lock().clone().into_iter().map(|member| member.backend);
        let lacking = backends.filter(|it| it.lacks_variant(client) && wanted(&it.settings.name));
        let list = |backend: Arc<Backend>| {
            let shared = self.0.clone();
            tokio::spawn(
                async move { backend.list_variant(client).await.then(|| shared.publish()) },
            )
        };
        let listings: Vec<_> = lacking.map(list).collect();
        timeout(VARIANT_WAIT, join_all(listings)).await.ok();
    }

    /// The built-in tools, in the order of their upstreams.
    pub fn built_in(&self) -> Vec<Arc<Tool>> {
        self.0.catalog.load().built_in.clone()
    }

    /// Every tool that a grant or a setting can name: the plain ones, those that only some kinds of
    /// client get, and the built-in ones.
    pub fn every_tool(&self) -> Vec<Arc<Tool>> {
        let catalog = self.0.catalog.load();
        let listed = catalog.tools.values().chain(catalog.only_as_variants());
        listed.chain(&catalog.built_in).cloned().collect()
    }

    /// What the upstreams that are `wanted` offer together, beside tools.
    pub fn features(&self, wanted: impl Fn(&str) -> bool) -> Features {
        let catalog = self.0.catalog.load();
        let features = catalog.features.iter().filter(|(upstream, _)| wanted(upstream));
        features.fold(Features::default(), |all, (_, features)| all | *features)
    }

    /// Sends a request with any method to the upstream of `tool`.
    pub async fn send(&self, tool: &Tool, request: Request<'_>) -> Result<Object, CallError> {
        match request.method {
            Method::Subscribe => self.subscribe(tool, request).await,
            _ => tool.call(request).await,
        }
    }

    /// The health of each upstream, and the names that several claim.
    pub fn status(&self) -> Status {
        self.0.catalog.load().status.clone()
    }

    /// Fires when the tools or the status may have changed.
    pub fn changed(&self) -> watch::Receiver<()> {
        self.0.changed.subscribe()
    }

    /// Empties the set and waits for its children to end. Calls should have ended first.
    pub async fn close(&self) {
        let _lock = self.0.configuring.lock().await;
        let backends: Vec<_> =
            self.0.members.lock().drain(..).map(|member| member.backend).collect();
        self.0.publish();
        join_all(backends.iter().map(|backend| backend.close())).await;
    }
}

impl Shared {
    fn backend(&self, name: &str) -> Option<Arc<Backend>> {
        let members = self.members.lock();
        members.iter().map(|member| &member.backend).find(|it| it.settings.name == name).cloned()
    }

    fn publish(&self) {
        // Held throughout, so that an older catalog cannot overtake a newer one.
        let members = self.members.lock();
        let backends = members.iter().map(|member| &member.backend);
        self.catalog.store(Arc::new(Catalog::merge(backends, &self.known_tools.lock())));
        self.changed.send_replace(());
    }
}
