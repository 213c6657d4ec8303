//! The side that calls tools.
//!
//! [`Upstreams`] keeps a [`Backend`] for each configured upstream. A task per backend keeps its list
//! of tools fresh, and the lists are merged into a catalog that calls read without a lock.

mod a2a;
mod answer;
mod backend;
mod catalog;
mod deadline;
mod endpoint;
mod masking;
mod mcp;
mod oauth;
mod party;
mod portable;
mod request;
// Public only for the fuzz targets.
#[doc(hidden)]
pub mod rest;

use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;
use custody_evidence::object;
use custody_settings::Upstream;
use futures_util::future::join_all;
use parking_lot::Mutex;
use smol_str::SmolStr;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

pub(crate) use self::a2a::RemoteAgent;
use self::backend::Backend;
use self::catalog::Catalog;
pub use self::catalog::{Conflict, Health, Status, Tool};
pub use self::mcp::{Claim, SessionDirectory, SweepResult};
pub use self::party::Party;
pub use self::portable::is_portable;
pub use self::request::{CallError, Request};
pub use self::rest::{ArgumentError, Lookalikes, openapi};
use crate::Limits;

/// How long a new upstream may take to list its tools before the others are served without it.
const FIRST_LISTING_TIMEOUT: Duration = Duration::from_secs(10);

/// The upstreams of one gateway. A clone is the same set.
#[derive(Clone, Default)]
pub struct Upstreams(Arc<Shared>);

#[derive(Default)]
struct Shared {
    members: Mutex<Vec<Member>>,
    catalog: ArcSwap<Catalog>,
    known_tools: Mutex<Vec<(String, String)>>,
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
            let backend =
                Backend::new(upstream.clone(), limits, self.0.directory.clone(), replaces);
            fresh.push(backend.clone());
            self.supervise(backend)
        };
        let members = settings.iter().map(member).collect();
        let listed = join_all(fresh.iter().map(|backend| backend.first_listing_done.cancelled()));
        timeout(FIRST_LISTING_TIMEOUT, listed).await.ok();
        *self.0.members.lock() = members;
        self.0.publish();
    }

    /// Names the tools that upstreams offered before this process began: each as its upstream's name
    /// and the name that the upstream gave it. No other upstream takes such a name while that one is down.
    pub fn set_known_tools(&self, tools: Vec<(String, String)>) {
        *self.0.known_tools.lock() = tools;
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
    fn publish(&self) {
        // Held throughout, so that an older catalog cannot overtake a newer one.
        let members = self.members.lock();
        let backends = members.iter().map(|member| &member.backend);
        self.catalog.store(Arc::new(Catalog::merge(backends, &self.known_tools.lock())));
        self.changed.send_replace(());
    }
}
