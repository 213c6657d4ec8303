//! One upstream, of whatever kind: its tools, its health and the time that a call may take.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use custody_evidence::{Json, Object};
use custody_settings::{Transport, Upstream};
use parking_lot::Mutex;
use smol_str::SmolStr;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::a2a::Agent;
use super::endpoint::Endpoint;
use super::masking::mask_outcome;
use super::mcp::{HttpConnector, Launcher, Server, SessionDirectory, Sessions};
use super::rest::Api;
use super::{CallError, Offered, Request, Tool, answer, deadline};
use crate::secrets::{self, Credentials, Registration};
use crate::{Limits, Profile};

/// Tools are listed again this often, since not every upstream announces changes.
const REFRESH_INTERVAL: Duration = Duration::from_secs(30);
/// Long enough for a child that first has to download itself.
const LISTING_TIMEOUT: Duration = Duration::from_secs(60);
/// How long the others are held back by default for an upstream whose tools are unknown.
const START_WAIT: Duration = Duration::from_secs(10);
/// The longest wait if its tools are remembered. Hosts give the gateway itself only some seconds to start.
const START_WAIT_IF_REMEMBERED: Duration = Duration::from_secs(2);
const NOT_ANSWERED: &str = "it has not answered yet. If it is slow to start, raise its startWaitMs, or startWait in a CustodyPolicy";

pub struct Backend {
    pub settings: Upstream,
    pub limits: Limits,
    /// Fires once the first attempt to list the tools has ended.
    pub first_listing_done: CancellationToken,
    /// An error here is a mistake in the settings, so retrying does not help.
    client: Result<BackendClient, String>,
    listing: Mutex<Listing>,
    /// Notified when the tools may have changed, or a child has ended.
    relist: Arc<Notify>,
    _credentials: Registration,
}

enum BackendClient {
    Mcp(Arc<Sessions>),
    Rest(Api),
    A2a(Arc<Agent>),
}

#[derive(Clone, PartialEq)]
pub struct Listing {
    pub offered: Offered,
    pub problem: Option<String>,
    /// Whether an earlier process has listed what is `offered`.
    pub is_remembered: bool,
}

impl Backend {
    /// Until it has listed its own tools, it offers those of the backend that it `replaces`, or those
    /// in the catalog that is `remembered` of it.
    pub fn new(
        settings: Upstream,
        limits: Limits,
        directory: Option<Arc<dyn SessionDirectory>>,
        replaces: Option<&Self>,
        remembered: Option<&Json>,
    ) -> Arc<Self> {
        let _credentials = secrets::register(Credentials::of_upstream(&settings));
        let relist = Arc::new(Notify::new());
        let mcp = |server| {
            BackendClient::Mcp(
                Sessions::new(&settings, server, limits, relist.clone(), directory).into(),
            )
        };
        let client = match &settings.transport {
            Transport::Stdio(program) => {
                Ok(mcp(Server::Stdio(Launcher::new(&settings, program, limits))))
            }
            Transport::Mcp(endpoint) => {
                HttpConnector::new(endpoint, limits).map(Server::Http).map(mcp)
            }
            Transport::Rest(rest) => {
                Api::new(rest, limits, replaces.and_then(Self::api)).map(BackendClient::Rest)
            }
            Transport::A2a(a2a) => Agent::new(a2a, limits).map(Arc::new).map(BackendClient::A2a),
        };
        let remembered = remembered.and_then(|catalog| Offered::from_catalog(catalog, &settings));
        let earlier = replaces.map(Self::listing).unwrap_or_else(|| Listing {
            is_remembered: remembered.is_some(),
            offered: remembered.unwrap_or_default(),
            problem: None,
        });
        let listing = Mutex::new(Listing { problem: Some(NOT_ANSWERED.into()), ..earlier });
        let first_listing_done = CancellationToken::new();
        Arc::new(Self {
            settings,
            limits,
            first_listing_done,
            client,
            listing,
            relist,
            _credentials,
        })
    }

    pub fn listing(&self) -> Listing {
        self.listing.lock().clone()
    }

    /// Waits until it has tried to list its tools, or has used up the time for its start.
    pub async fn wait_for_start(&self) {
        let mut wait = self.settings.start_wait.unwrap_or(START_WAIT);
        if self.listing.lock().is_remembered {
            wait = wait.min(START_WAIT_IF_REMEMBERED);
        }
        timeout(wait, self.first_listing_done.cancelled()).await.ok();
    }

    /// What is to be remembered of it, if it is serving.
    pub fn catalog(&self) -> Option<Json> {
        let Listing { offered, problem: None, .. } = self.listing() else { return None };
        offered.to_catalog(&self.settings)
    }

    /// The name under which agents see the tool that the upstream calls `own_name`.
    pub fn exposed_name(&self, own_name: &str) -> SmolStr {
        self.settings.exposed_name(own_name).into()
    }

    pub fn agent(&self) -> Option<&Arc<Agent>> {
        if let Ok(BackendClient::A2a(agent)) = &self.client { Some(agent) } else { None }
    }

    pub fn api(&self) -> Option<&Api> {
        if let Ok(BackendClient::Rest(api)) = &self.client { Some(api) } else { None }
    }

    pub fn sessions(&self) -> Option<&Arc<Sessions>> {
        if let Ok(BackendClient::Mcp(sessions)) = &self.client { Some(sessions) } else { None }
    }

    /// Whether it is serving, and has yet to list its tools for this kind of `client`.
    pub fn lacks_variant(&self, client: Profile) -> bool {
        self.sessions().is_some_and(|sessions| sessions.lacks_variant(client))
            && self.listing.lock().problem.is_none()
    }

    /// Lists the tools for a kind of `client`. Returns whether the listing has changed.
    pub async fn list_variant(&self, client: Profile) -> bool {
        let Some(sessions) = self.sessions() else { return false };
        sessions.list_variant(client).await;
        let listing = &mut *self.listing.lock();
        let offered = sessions.offered().for_agents(&secrets::known());
        std::mem::replace(&mut listing.offered, offered) != listing.offered
    }

    pub async fn call(&self, tool: &Tool, request: Request<'_>) -> Result<Object, CallError> {
        let secrets = request.secrets_to_mask();
        let outcome = self.call_in_time(tool, request).await;
        let result = mask_outcome(outcome, &secrets)?;
        answer::keep(result.size()).await?;
        Ok(result)
    }

    async fn call_in_time(&self, tool: &Tool, request: Request<'_>) -> Result<Object, CallError> {
        let client = self.client.as_ref().map_err(CallError::not_sent)?;
        let cancel = &request.relay.cancel;
        if cancel.is_cancelled() {
            return Err(CallError::not_sent("the caller cancelled the call before it was sent"));
        }
        let limit = self.settings.call_timeout();
        // Passed by value, this future would be held twice for as long as the call runs.
        let calling = pin!(client.call(tool, request));
        let outcome = match deadline::within(limit, cancel.run_until_cancelled(calling)).await {
            Ok(Some(outcome)) => outcome,
            Ok(None) => Err(CallError::Unknown("the caller cancelled the call".into())),
            Err(_) => Err(CallError::timed_out(limit)),
        };
        if matches!(outcome, Err(CallError::NotSent(_))) {
            self.relist.notify_one();
        }
        outcome
    }

    pub async fn close(&self) {
        if let Some(sessions) = self.sessions() {
            sessions.close().await;
        }
    }

    /// Keeps the listing fresh for ever, and calls `publish` when it has changed. Ends idle sessions.
    pub async fn supervise(self: Arc<Self>, publish: impl Fn()) {
        let expiring = async {
            match self.sessions() {
                Some(sessions) => sessions.expire().await,
                None => pending().await,
            }
        };
        let refreshing = async {
            let mut backoff = Backoff::default();
            loop {
                let healthy = self.refresh(&publish).await;
                self.first_listing_done.cancel();
                if healthy {
                    timeout(REFRESH_INTERVAL, self.relist.notified()).await.ok();
                }
                backoff.wait().await;
                if let Some(endpoint) = self.client.as_ref().ok().and_then(BackendClient::endpoint)
                {
                    sleep(endpoint.requested_pause()).await;
                }
            }
        };
        tokio::join!(expiring, refreshing);
    }

    async fn refresh(&self, publish: impl Fn()) -> bool {
        let limit = LISTING_TIMEOUT.saturating_add(self.settings.start_wait.unwrap_or_default());
        let listed = match &self.client {
            Ok(client) => match timeout(limit, client.list()).await {
                Ok(listed) => listed.map_err(CallError::cause),
                Err(_) => Err(format!("it did not list its tools within {limit:?}")),
            },
            Err(problem) => Err(problem.clone()),
        };
        let (old, known) = (self.listing(), secrets::known());
        let new = match listed {
            Ok(offered) => {
                Listing { offered: offered.for_agents(&known), problem: None, is_remembered: false }
            }
            Err(mut problem) => {
                known.mask_text(&mut problem);
                Listing { problem: Some(problem), ..old.clone() }
            }
        };
        let healthy = new.problem.is_none();
        if new != old {
            let (upstream, tools) = (&self.settings.name, new.offered.tools.len());
            match &new.problem {
                Some(problem) => tracing::warn!(upstream, "the upstream is not serving: {problem}"),
                None => tracing::debug!(upstream, tools, "listed the tools"),
            }
            *self.listing.lock() = new;
            publish();
        }
        healthy
    }
}

impl BackendClient {
    /// Where the tools are listed, if that takes a request over HTTP.
    fn endpoint(&self) -> Option<&Endpoint> {
        match self {
            Self::Mcp(client) => client.endpoint(),
            Self::Rest(_) => None,
            Self::A2a(agent) => Some(&agent.endpoint),
        }
    }

    async fn list(&self) -> Result<Offered, CallError> {
        match self {
            Self::Mcp(client) => client.list().await,
            Self::Rest(api) => api.list().await.map(Offered::from_tools),
            Self::A2a(agent) => agent.list().await.map(Offered::from_tools),
        }
    }

    async fn call(&self, tool: &Tool, request: Request<'_>) -> Result<Object, CallError> {
        match self {
            Self::Mcp(client) => client.call(tool, request).await,
            Self::Rest(api) => Box::pin(api.call(tool, request)).await,
            Self::A2a(agent) => Box::pin(agent.call(&tool.own_name, request)).await,
        }
    }
}

/// Pauses that double while they follow each other closely, so that a child that dies right after
/// each start is treated like one that never starts.
#[derive(Default)]
pub struct Backoff {
    last: Option<(Instant, Duration)>,
}

impl Backoff {
    const FIRST: Duration = Duration::from_millis(25);
    const LONGEST: Duration = Duration::from_secs(5);

    pub async fn wait(&mut self) {
        let pause = match self.last {
            Some((ended, pause)) if ended.elapsed() < Self::LONGEST => Self::LONGEST.min(pause * 2),
            _ => Self::FIRST,
        };
        sleep(pause).await;
        self.last = Some((Instant::now(), pause));
    }
}
