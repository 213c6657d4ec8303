//! MCP over Streamable HTTP.

use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use custody_evidence::{Json, Object};
use custody_plumbing::http::{Connection, bearer};
use futures_util::{StreamExt, stream};
use http::header::{ACCEPT, ALLOW, CONNECTION, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{Extensions, HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use tokio::time::timeout;

use super::Front;
use super::body::{hold_until_written, read_json};
use super::dispatch::{Peer, Reply};
use super::era::Era;
use super::exchange::Exchange;
use super::origin::NEEDS_TOKEN;
use crate::budget::Overload;
use crate::wire::headers::{self, EVENTS, JSON};
use crate::wire::rpc::{self, METHOD_NOT_FOUND, Message, REFUSED};
use crate::wire::{mcp, sse};
use crate::{AuthError, AuthInfo, Channel, RpcError, ToolServer};

/// A value, or the answer that turns the request away.
pub type HttpResult<T> = Result<T, Box<Rejection>>;

const GRANT: HeaderName = HeaderName::from_static("x-agent-custody-grant");
const PROXY_HEADERS: [&str; 3] = ["forwarded", "x-forwarded-for", "x-real-ip"];
const MAX_SESSION_LENGTH: usize = 128;

/// A call that takes longer than this is answered as a stream, which keeps proxies from giving up.
const STREAM_AFTER: Duration = Duration::from_secs(2);

/// An HTTP error for a request that is rejected before dispatch.
pub struct Rejection {
    pub status: StatusCode,
    pub id: Json,
    pub error: RpcError,
    challenge: Option<String>,
}

impl Rejection {
    pub fn new(status: StatusCode, error: RpcError) -> Box<Self> {
        Box::new(Self { status, id: Json::Null, error, challenge: None })
    }

    pub fn refused(status: StatusCode, reason: impl Into<String>) -> Box<Self> {
        Self::new(status, RpcError::new(REFUSED, reason))
    }
}

impl From<AuthError> for Box<Rejection> {
    fn from(AuthError { reason, challenge }: AuthError) -> Self {
        let status =
            if challenge.is_some() { StatusCode::UNAUTHORIZED } else { StatusCode::FORBIDDEN };
        Box::new(Rejection { challenge, ..*Rejection::refused(status, reason) })
    }
}

impl From<Overload> for Box<Rejection> {
    fn from(overload: Overload) -> Self {
        Rejection::new(StatusCode::SERVICE_UNAVAILABLE, overload.into())
    }
}

impl IntoResponse for Box<Rejection> {
    fn into_response(self) -> Response {
        let challenge = self.challenge.map(|challenge| [(WWW_AUTHENTICATE, challenge)]);
        // The request's body may be unread, and hyper then closes the connection. A client that was
        // not told so would lose the next request that it sends there.
        ([(CONNECTION, "close")], challenge, json(self.status, &rpc::failure(self.id, self.error)))
            .into_response()
    }
}

impl<S: ToolServer> Front<S> {
    /// The route `/mcp`, for a listener of the kind `channel`.
    pub fn router(&self, channel: Channel) -> Router {
        let front = self.clone();
        // `with_cors` would do the same, but a middleware costs every call some allocations.
        let handler = any(move |request| async move {
            front.answer_with_cors(request, |request| front.respond(request, channel)).await
        });
        Router::new().route("/mcp", handler.clone()).route("/mcp/", handler)
    }

    /// Who has sent a request with the headers `all`, and what they presented.
    pub(super) async fn authenticate<'a>(
        &self,
        all: &'a HeaderMap,
        channel: Channel,
    ) -> HttpResult<(S::Caller, AuthInfo<'a>)> {
        let is_foreign = self.is_from_foreign_page(all);
        // A proxy or a browser on this machine connects over loopback, but for clients anywhere.
        let is_relayed = is_foreign || PROXY_HEADERS.iter().any(|name| all.contains_key(*name));
        let auth = AuthInfo {
            bearer: bearer(all),
            grant: headers::text(all, &GRANT).map(str::trim),
            channel: if is_relayed { Channel::Network } else { channel },
        };
        // This comes first, since a host that sends an `Origin` needs the 401 to begin its sign-in.
        let caller = self.0.server.authenticate(auth).await?;
        if is_foreign && !(S::CHECKS_TOKENS && auth.bearer.or(auth.grant).is_some()) {
            return Err(Rejection::refused(StatusCode::FORBIDDEN, NEEDS_TOKEN));
        }
        Ok((caller, auth))
    }

    async fn respond(&self, request: Request, channel: Channel) -> HttpResult<Response> {
        let (head, body) = request.into_parts();
        let (caller, auth) = self.authenticate(&head.headers, channel).await?;
        let session = headers::text(&head.headers, &headers::SESSION);
        if session.is_some_and(|it| it.len() > MAX_SESSION_LENGTH || self.has_ended(&caller, it)) {
            return Err(Rejection::refused(
                StatusCode::NOT_FOUND,
                "unknown session; initialize again",
            ));
        }
        let reservation = &self.0.server.reservation(&caller);
        let peer = Peer {
            auth,
            session,
            is_initialized: true,
            headers: Some(&head.headers),
            streams: accepts_events(&head.headers),
            reservation,
        };
        let reply = match head.method {
            Method::POST => {
                let limits = self.0.server.limits();
                let message =
                    read_json(&head.headers, body, limits, reservation, Message::try_from).await?;
                self.dispatch(caller, message, &peer)
            }
            Method::GET if session.is_some() && self.0.server.tools_changed().is_some() => {
                return Ok(notify(&head.extensions, self.notifications(&caller, &peer)));
            }
            Method::DELETE if session.is_some() => {
                session.inspect(|session| self.end_session(&caller, session));
                return Ok(StatusCode::OK.into_response());
            }
            _ => {
                let rejection =
                    Rejection::refused(StatusCode::METHOD_NOT_ALLOWED, "send MCP messages by POST");
                return Ok(([(ALLOW, "POST")], rejection).into_response());
            }
        };
        let streams = peer.streams;
        let is_modern = headers::text(&head.headers, &headers::VERSION) == Some(mcp::MODERN);
        // These keep the buffer that they were read into, and the connection has taken another.
        drop((head.headers, head.uri));
        let response = match reply {
            Reply::Accepted => StatusCode::ACCEPTED.into_response(),
            Reply::ForOtherReplica(forwarding) => {
                forwarding.await.map_err(|error| Rejection::new(StatusCode::BAD_REQUEST, error))?;
                StatusCode::ACCEPTED.into_response()
            }
            Reply::Rejected { id, error, era } => {
                json(status_of(&error, era), &rpc::failure(id, error))
            }
            Reply::Answer(response) => {
                reservation.try_keep(response.size().bytes)?;
                json(StatusCode::OK, &response)
            }
            Reply::Initialized(response, session) => {
                ([(headers::SESSION, session.as_str())], json(StatusCode::OK, &response))
                    .into_response()
            }
            Reply::Subscribed(exchange) if streams => {
                return Ok(notify(&head.extensions, exchange));
            }
            Reply::Running(exchange) if streams => answer_or_stream(exchange, is_modern).await,
            Reply::Running(exchange) | Reply::Subscribed(exchange) => {
                answer(exchange, is_modern).await
            }
        };
        Ok(hold_until_written(response, reservation))
    }
}

/// A stream of notifications takes no part of the budget. It counts among the idle connections.
fn notify(extensions: &Extensions, notifications: Exchange) -> Response {
    extensions.get::<Connection>().iter().for_each(|connection| connection.set_busy(false));
    sse::respond(notifications.into_stream())
}

fn accepts_events(all: &HeaderMap) -> bool {
    let ranges = all.get_all(ACCEPT).into_iter().filter_map(|value| value.to_str().ok());
    ranges
        .flat_map(|value| value.split([',', ';']))
        .any(|range| range.trim().eq_ignore_ascii_case(EVENTS))
}

fn status_of(error: &RpcError, era: Era) -> StatusCode {
    match (era, error.code) {
        (Era::Modern, METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
        (Era::Modern, _) | (_, mcp::HEADER_MISMATCH) => StatusCode::BAD_REQUEST,
        (Era::Legacy, _) => StatusCode::OK,
    }
}

/// The response of a request that has run. Of its errors, only two have a status of their own.
fn finished(response: &Object, is_modern: bool) -> Response {
    let status = match response["error"]["code"].as_i64().filter(|_| is_modern) {
        Some(METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
        Some(mcp::MISSING_CAPABILITY) => StatusCode::BAD_REQUEST,
        _ => StatusCode::OK,
    };
    json(status, response)
}

async fn answer_or_stream(mut exchange: Exchange, is_modern: bool) -> Response {
    match timeout(STREAM_AFTER, exchange.next()).await.ok().flatten() {
        Some(response) if exchange.is_finished() => finished(&response, is_modern),
        first => sse::respond(stream::iter(first).chain(exchange.into_stream())),
    }
}

async fn answer(mut exchange: Exchange, is_modern: bool) -> Response {
    match exchange.next().await {
        Some(response) if exchange.is_finished() => finished(&response, is_modern),
        _ => Rejection::refused(
            StatusCode::NOT_ACCEPTABLE,
            "this method needs Accept: text/event-stream",
        )
        .into_response(),
    }
}

/// A response of `status`, unless `body` tells of an [`Overload`], which has its own.
pub fn json(status: StatusCode, body: &Object) -> Response {
    let mut response = Response::new(Body::from(body.to_compact()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
    if let Some((status, seconds)) = Overload::read(&body["error"]) {
        *response.status_mut() = status;
        response.headers_mut().extend(seconds.map(|seconds| (RETRY_AFTER, seconds.into())));
    }
    response
}
