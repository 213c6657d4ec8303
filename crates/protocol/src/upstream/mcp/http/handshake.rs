//! Finds out which era a server speaks over Streamable HTTP, and opens a session with it.

use custody_settings::Protocol;
use http::{Method, StatusCode};
use tokio::time::timeout;

use super::cookies::Cookies;
use super::refusal::{Failure, Refusal};
use super::session::Session;
use crate::upstream::CallError;
use crate::upstream::endpoint::{Actor, Purpose, Unexpected};
use crate::upstream::mcp::connection::RequestError;
use crate::upstream::mcp::message::{self, McpRequest, Negotiated, PROBE_TIMEOUT};
use crate::wire::headers::{self, JSON};
use crate::wire::mcp;

/// What `server/discover` has shown.
enum Probe {
    Modern,
    Legacy,
    /// It failed in a way that may be the server's dislike of the method, or a passing fault.
    Unclear(CallError),
}

impl Session {
    /// Probes with `server/discover` and falls back to `initialize`, unless `protocol` pins one.
    /// `on_silence` is called if the server leaves the probe unanswered.
    pub async fn handshake(
        &mut self,
        protocol: Option<Protocol>,
        actor: Actor<'_>,
        on_silence: impl FnOnce(),
    ) -> Result<(), RequestError> {
        match protocol {
            Some(Protocol::Legacy) => self.initialize(actor).await,
            Some(Protocol::Modern) => match self.discover(actor).await? {
                Probe::Modern => Ok(()),
                Probe::Legacy => Err(message::not_modern().into()),
                Probe::Unclear(error) => Err(error.into()),
            },
            None => match timeout(PROBE_TIMEOUT, self.discover(actor)).await {
                Ok(probe) => self.go_on_from(probe?, actor).await,
                Err(_) => match self.initialize(actor).await {
                    // It may be a modern server that was slow to start.
                    Err(RequestError::Stale(_)) if self.turns_out_modern(actor).await => Ok(()),
                    initialized => initialized.inspect(|()| on_silence()),
                },
            },
        }
    }

    async fn go_on_from(&mut self, probe: Probe, actor: Actor<'_>) -> Result<(), RequestError> {
        match probe {
            Probe::Modern => Ok(()),
            Probe::Legacy => self.initialize(actor).await,
            // A guess would stick, so the probe is repeated once the server is known to answer.
            Probe::Unclear(_) => match self.initialize(actor).await {
                Err(RequestError::Other(error)) => Err(error.into()),
                _ if self.turns_out_modern(actor).await => Ok(()),
                initialized => initialized,
            },
        }
    }

    /// Probes once more, and gives up what `initialize` has opened if the server is modern.
    async fn turns_out_modern(&mut self, actor: Actor<'_>) -> bool {
        let mut modern = self.sibling();
        let probe = timeout(PROBE_TIMEOUT, modern.discover(actor)).await;
        let is_modern = matches!(probe, Ok(Ok(Probe::Modern)));
        if is_modern {
            std::mem::replace(self, modern).end();
        }
        is_modern
    }

    async fn discover(&mut self, actor: Actor<'_>) -> Result<Probe, CallError> {
        let (id, discover) = (message::next_id(), McpRequest::discover());
        let response = match self.post(&discover, id, Purpose::Harmless, actor).await {
            Err(broken @ CallError::Unknown(_)) => return Ok(Probe::Unclear(broken)),
            sent => sent?,
        };
        let uri = self.link.endpoint.source_of(&response).clone();
        let refusal = match self.read(response, &discover, id).await {
            Ok(result) => {
                let Some(negotiated) = self.inbox.discovered(result) else {
                    return Ok(Probe::Legacy);
                };
                (self.negotiated, self.link.uri) = (negotiated, uri);
                return Ok(Probe::Modern);
            }
            Err(Failure::Lost(_)) => return Ok(Probe::Legacy),
            Err(Failure::Refused(refusal)) => refusal,
        };
        let is_modern = |code| mcp::is_modern_error(code) && code != mcp::UNSUPPORTED_VERSION;
        if refusal.is_busy
            || refusal.status == StatusCode::UNAUTHORIZED
            || (refusal.is_response && refusal.code.is_some_and(is_modern))
        {
            return Err(refusal.error);
        }
        Ok(if hides_era(&refusal) { Probe::Unclear(refusal.error) } else { Probe::Legacy })
    }

    /// The error is `Stale` if the server has shown that it does not take `initialize` here.
    pub(super) async fn initialize(&mut self, actor: Actor<'_>) -> Result<(), RequestError> {
        self.negotiated = Negotiated::OFFER;
        let (id, initialize) =
            (message::next_id(), McpRequest::initialize(self.inbox.profile.capabilities));
        let response = self.post(&initialize, id, Purpose::Harmless, actor).await?;
        self.link.uri = self.link.endpoint.source_of(&response).clone();
        self.id = response.headers().get(headers::SESSION).filter(|id| !id.is_empty()).cloned();
        if self.id.is_some() {
            self.link.dedicate(Cookies::set_by(response.headers()), actor);
        }
        self.negotiated = match self.read(response, &initialize, id).await {
            Ok(result) => self.inbox.initialized(result).map_err(RequestError::Stale)?,
            Err(Failure::Refused(it)) if hides_era(&it) => return Err(it.error.into()),
            Err(failure) => return Err(RequestError::Stale(failure.into())),
        };
        Ok(self.confirm(actor).await?)
    }

    /// Some servers refuse the notification and work all the same. But one that never got it would
    /// refuse every later request.
    async fn confirm(&self, actor: Actor<'_>) -> Result<(), CallError> {
        let outgoing = self.outgoing(Method::POST, Purpose::Harmless);
        let initialized = outgoing.with_body(JSON, message::initialized().to_compact());
        let response = self.link.send(initialized, actor).await?;
        match response.status().as_u16() {
            429 | 502.. => Err(CallError::NotSent(
                Unexpected::read(&self.link.endpoint, response).await.cause(),
            )),
            _ => Ok(()),
        }
    }
}

/// Whether the answer may be that of a proxy, and says nothing of the server behind it.
fn hides_era(refusal: &Refusal) -> bool {
    matches!(refusal.status.as_u16(), 300..=399 | 401 | 403 | 429 | 502..)
}
