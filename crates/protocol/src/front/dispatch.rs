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
use crate::wire::mcp;
use crate::wire::rpc::{self, METHOD_NOT_FOUND, Message, Request};
use crate::{AuthInfo, RpcError, ToolServer};

/// What the transport knows of a message's sender.
pub struct Peer<'a> {
    pub auth: AuthInfo<'a>,
    pub session: Option<&'a str>,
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
        let result = match (request.method.as_str(), era) {
            (mcp::CALL, _) => return self.call(caller, request, era, peer).map(Reply::Running),
            (mcp::LISTEN, Era::Modern) => return Ok(Reply::Subscribed(self.subscribe(&caller, request, peer))),
            (mcp::INITIALIZE, Era::Legacy) => {
                let (result, session) = legacy::initialize(&request.params, S::NAME, self.capabilities());
                return Ok(Reply::Initialized(rpc::response(request.id, Ok(result)), session));
            }
            (mcp::DISCOVER, _) => {
                era.uncached(object! {"supportedVersions": vec![mcp::MODERN], "capabilities": self.capabilities()})
            }
            (mcp::LIST, _) => self.list(&caller, &request.params, era)?,
            (mcp::PING, Era::Legacy) => Object::new(),
            (method, _) => return Err(unknown_method(method)),
        };
        Ok(Reply::Answer(rpc::response(request.id, Ok(era.finish(result, S::NAME)))))
    }

    fn capabilities(&self) -> Object {
        object! {"tools": object! {"listChanged": self.0.server.tools_changed().is_some()}}
    }

    fn list(&self, caller: &S::Caller, params: &Object, era: Era) -> Result<Object, RpcError> {
        if params["cursor"].as_str().is_some_and(|cursor| !cursor.is_empty()) {
            return Err(RpcError::invalid_params(
                "unknown cursor: all tools are on the first page",
            ));
        }
        let mut tools = self.0.server.tools(caller);
        if era == Era::Legacy {
            tools.iter_mut().for_each(legacy::adapt_definition);
        }
        Ok(era.uncached(object! {"tools": tools}))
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

fn unknown_method(method: &str) -> RpcError {
    let message = match method.split_once('/') {
        Some(("resources" | "prompts" | "completion", _)) => {
            format!(
                "{method} is not served: only tools are, because only a tool call leaves a receipt"
            )
        }
        _ => format!("unknown method {method:?}"),
    };
    RpcError::new(METHOD_NOT_FOUND, message)
}
