//! Dispatches MCP messages by method, for every transport.

use custody_evidence::{Json, Object, object};
use futures_util::future::BoxFuture;
use http::HeaderMap;
use smol_str::SmolStr;
use tokio_util::sync::CancellationToken;

use super::era::Era;
use super::exchange::Exchange;
use super::in_flight::{ClientKey, InFlightGuard};
use super::{Front, legacy};
use crate::budget::Reservation;
use crate::client::LogLevel;
use crate::wire::mcp::{self, meta};
use crate::wire::rpc::{self, Message, Request};
use crate::{AuthInfo, Capabilities, Channel, Method, Profile, RpcError, ToolServer};

/// What the transport knows of a message's sender.
pub struct Peer<'a> {
    pub auth: AuthInfo<'a>,
    pub session: Option<&'a str>,
    /// Whether `initialize` has opened that session. A stdio connection has one from its start.
    pub is_initialized: bool,
    /// Absent over stdio.
    pub headers: Option<&'a HeaderMap>,
    /// Whether it can be sent messages ahead of a response.
    pub streams: bool,
    /// The memory of this message.
    pub reservation: &'a Reservation,
}

impl Peer<'_> {
    pub fn client_key(&self) -> Option<ClientKey> {
        self.session.map(|session| ClientKey::of(self.auth, session))
    }

    /// What kind of client has sent a request with `params`.
    pub fn profile(&self, era: Era, params: &Object) -> Profile {
        let session = self.session.filter(|_| era == Era::Legacy && self.is_initialized);
        let capabilities = match era {
            Era::Modern => Capabilities::declared(&params["_meta"][meta::CAPABILITIES]),
            Era::Legacy => session.map(legacy::capabilities).unwrap_or_default(),
        };
        let is_local = self.auth.channel != Channel::Network;
        Profile { capabilities, is_legacy: session.is_some(), is_local }
    }
}

pub enum Reply {
    /// The message needs no answer.
    Accepted,
    /// The message may be about a call on another replica. The future forwards it there.
    ForOtherReplica(BoxFuture<'static, Result<(), RpcError>>),
    /// The request is invalid. For a modern client the HTTP status shows that too.
    Rejected {
        id: Json,
        error: RpcError,
        era: Era,
    },
    Answer(Object),
    /// The answer to `initialize`, and the session that it opens.
    Initialized(Object, SmolStr),
    Running(Exchange),
    /// Notifications, for as long as the client stays. Ending them loses nothing.
    Subscribed(Exchange),
}

impl<S: ToolServer> Front<S> {
    pub(super) fn dispatch(&self, caller: S::Caller, message: Message, peer: &Peer<'_>) -> Reply {
        match message {
            Message::Request(request) => {
                let (id, era) = (request.id.clone(), Era::of(&request, peer.headers));
                era.check(&request, peer.headers)
                    .and_then(|()| self.answer(caller, request, era, peer))
                    .unwrap_or_else(|error| Reply::Rejected { id, error, era })
            }
            Message::Notification { method, .. } if !method.starts_with("notifications/") => {
                let problem = "this method is a request and needs an `id`; nothing was run";
                let error = RpcError::invalid_request(problem);
                Reply::Rejected { id: Json::Null, error, era: Era::Modern }
            }
            Message::Notification { method, params } if method == mcp::CANCELLED => {
                self.cancel(caller, &params["requestId"], peer)
            }
            Message::Notification { .. } => Reply::Accepted,
            Message::Response { id, outcome } => {
                let Some(waiter) = peer
                    .client_key()
                    .and_then(|client_key| self.0.client_requests.take(client_key, &id))
                else {
                    return self.forward_answer(caller, id, outcome);
                };
                waiter.send(outcome).ok();
                Reply::Accepted
            }
        }
    }

    fn cancel(&self, caller: S::Caller, id: &Json, peer: &Peer<'_>) -> Reply {
        let Some((session, client_key)) = peer.session.zip(peer.client_key()) else {
            return Reply::Accepted;
        };
        match self.0.cancellable.take(client_key, id) {
            Some(request) => {
                request.cancel();
                Reply::Accepted
            }
            None => self.forward_cancellation(caller, session, id),
        }
    }

    fn answer(
        &self,
        caller: S::Caller,
        request: Request,
        era: Era,
        peer: &Peer<'_>,
    ) -> Result<Reply, RpcError> {
        let is_served = |method: &Method| {
            *method == Method::CallTool || (S::IS_RELAY && method.exists_in(era == Era::Modern))
        };
        if let Some(method) = Method::named(&request.method).filter(is_served) {
            return self.call(caller, (method, request), era, peer).map(Reply::Running);
        }
        let result = match (request.method.as_str(), era) {
            (mcp::LIST, _) => return self.list(caller, request, era, peer).map(Reply::Running),
            (mcp::LISTEN, Era::Modern) => {
                return self.subscribe(caller, request, peer).map(Reply::Subscribed);
            }
            (mcp::INITIALIZE, Era::Legacy) => {
                let description = self.describe(&caller, era);
                let (result, session) = legacy::initialize(&request.params, S::NAME, description);
                return Ok(Reply::Initialized(rpc::response(request.id, Ok(result)), session));
            }
            (mcp::UNSUBSCRIBE, Era::Legacy) if S::IS_RELAY => {
                return Ok(Reply::Running(self.unsubscribe(&caller, request, peer)));
            }
            (mcp::SET_LOG_LEVEL, Era::Legacy) if S::IS_RELAY => {
                let level = Some(LogLevel::parse(&request.params["level"])?);
                self.listener(&caller, era, peer).inspect(|it| *it.log_level.lock() = level);
                Object::new()
            }
            (mcp::DISCOVER, _) => era
                .uncached(self.describe(&caller, era).with("supportedVersions", vec![mcp::MODERN])),
            (mcp::PING, Era::Legacy) => Object::new(),
            (method, _) => {
                return Err(RpcError::method_not_found(format!("unknown method {method:?}")));
            }
        };
        Ok(Reply::Answer(rpc::response(request.id, Ok(era.finish(result, S::NAME)))))
    }

    /// The server's `capabilities` and `instructions`.
    fn describe(&self, caller: &S::Caller, era: Era) -> Object {
        let description = self.0.server.description(caller);
        let tools = object! {"listChanged": self.0.server.tools_changed().is_some()};
        let capabilities =
            description.features.declaration(era == Era::Modern).with("tools", tools);
        object! {"capabilities": capabilities}.with_some("instructions", description.instructions)
    }

    fn list(
        &self,
        caller: S::Caller,
        Request { id, params, .. }: Request,
        era: Era,
        peer: &Peer<'_>,
    ) -> Result<Exchange, RpcError> {
        if params["cursor"].as_str().is_some_and(|cursor| !cursor.is_empty()) {
            return Err(RpcError::invalid_params(
                "unknown cursor: all tools are on the first page",
            ));
        }
        let (profile, reservation) = (peer.profile(era, &params), peer.reservation.clone());
        let (server, running) = (self.0.server.clone(), self.0.calls.token());
        let work = async move {
            let mut tools = server.tools_for(&caller, profile).await;
            if era == Era::Legacy {
                tools.iter_mut().for_each(legacy::adapt_definition);
            }
            drop(running);
            let result = era.finish(era.uncached(object! {"tools": tools}), S::NAME);
            let kept = reservation.try_keep(result.size().bytes).map_err(RpcError::from);
            Some(rpc::response(id, kept.map(|()| result)))
        };
        Ok(Exchange::new(work, None, None))
    }

    fn unsubscribe(&self, caller: &S::Caller, request: Request, peer: &Peer<'_>) -> Exchange {
        let listener = self.listener(caller, Era::Legacy, peer);
        let work = async move {
            if let Some((listener, uri)) = listener.zip(request.params["uri"].as_str()) {
                listener.unsubscribe(uri).await;
            }
            Some(rpc::response(request.id, Ok(Object::new())))
        };
        Exchange::new(work, None, None)
    }

    /// Lets a `notifications/cancelled` reach a request for as long as the result is held.
    pub(super) fn cancellable(
        &self,
        peer: &Peer<'_>,
        id: &Json,
        cancel: &CancellationToken,
    ) -> Option<InFlightGuard<CancellationToken>> {
        peer.client_key()
            .map(|client_key| self.0.cancellable.insert(client_key, id, cancel.clone()))
    }
}
