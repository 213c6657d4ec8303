//! A2A's two HTTP bindings: JSON-RPC, and version 1.0's HTTP+JSON.

use axum::body::Body;
use axum::response::Response;
use custody_evidence::{Json, Object, object};
use futures_util::{Stream, StreamExt};
use http::request::Parts;
use http::{Method, StatusCode};
use percent_encoding::percent_decode_str;
use smol_str::SmolStr;
use url::form_urlencoded;

use crate::budget::{Overload, Reservation};
use crate::front::body::read_json;
use crate::front::http::{HttpResult, json};
use crate::wire::a2a::{self, Version};
use crate::wire::rpc::{self, INTERNAL_ERROR, Message, REFUSED};
use crate::wire::{headers, sse};
use crate::{Limits, RpcError};

/// The JSON-RPC method and params of a request in either binding.
pub struct Operation {
    pub method: SmolStr,
    pub params: Object,
}

/// The binding of a request, which decides the format of its response.
#[derive(Clone)]
pub enum Binding {
    JsonRpc { id: Json },
    HttpJson,
}

pub async fn read(
    head: &Parts,
    body: Body,
    limits: Limits,
    reservation: &Reservation,
) -> HttpResult<(Binding, Operation)> {
    let invalid = RpcError::invalid_request;
    let method = match head.uri.path() {
        "/" => {
            let request = |json| match Message::try_from(json)? {
                Message::Request(request) => Ok(request),
                _ => Err(invalid("expected a request with a `method` and an `id`")),
            };
            let rpc::Request { id, method, params } =
                read_json(&head.headers, body, limits, reservation, request).await?;
            return Ok((Binding::JsonRpc { id }, Operation { method, params }));
        }
        "/message:send" => "SendMessage",
        "/message:stream" => "SendStreamingMessage",
        _ => {
            reservation.admit(0).await?;
            return Ok((Binding::HttpJson, task_operation(head)));
        }
    };
    let object =
        |json: Json| json.into_object().ok_or_else(|| invalid("the body must be an object"));
    let params = read_json(&head.headers, body, limits, reservation, object).await?;
    Ok((Binding::HttpJson, Operation { method: method.into(), params }))
}

fn task_operation(head: &Parts) -> Operation {
    let path = head.uri.path().trim_start_matches("/tasks/");
    let (task, method) = match path.rsplit_once(':') {
        Some((task, "subscribe")) => (task, "SubscribeToTask"),
        Some((task, "cancel")) if head.method == Method::POST => (task, "CancelTask"),
        _ => (path, "GetTask"),
    };
    let length = query(head, "historyLength").and_then(|length| length.parse::<u32>().ok());
    let params = object! {"id": &*percent_decode_str(task).decode_utf8_lossy()}
        .with_some("historyLength", length);
    Operation { method: method.into(), params }
}

fn query(head: &Parts, name: &str) -> Option<String> {
    let mut pairs = form_urlencoded::parse(head.uri.query()?.as_bytes());
    pairs.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.into_owned())
}

/// A method's name says which version it belongs to, so the header only has to name a known one.
pub fn check_version(head: &Parts) -> Result<(), RpcError> {
    let asked = headers::text(&head.headers, &a2a::VERSION)
        .map(String::from)
        .or_else(|| query(head, "a2a-version"));
    match asked.filter(|number| !number.is_empty() && Version::parse(number).is_none()) {
        Some(number) => Err(RpcError::new(
            a2a::UNSUPPORTED_VERSION,
            format!("A2A {number:?} is not supported; use 1.0 or 0.3"),
        )),
        None => Ok(()),
    }
}

impl Binding {
    pub fn answer(&self, outcome: Result<Json, RpcError>) -> Response {
        let status = match (self, &outcome) {
            (Self::HttpJson, Err(error)) => status_of(error).0,
            _ => StatusCode::OK,
        };
        json(status, &self.message(outcome))
    }

    pub fn stream(
        self,
        outcomes: impl Stream<Item = Result<Json, RpcError>> + Send + 'static,
    ) -> Response {
        sse::respond(outcomes.map(move |outcome| self.message(outcome)))
    }

    fn message(&self, outcome: Result<Json, RpcError>) -> Object {
        match (self, outcome) {
            (Self::JsonRpc { id }, outcome) => rpc::response(id.clone(), outcome),
            (Self::HttpJson, Ok(result)) => result.into_object().unwrap_or_default(),
            (Self::HttpJson, Err(error)) => {
                let (status, name) = status_of(&error);
                let details = error
                    .data
                    .map(|data| if data.as_array().is_some() { data } else { vec![data].into() });
                let status = object! {"code": u32::from(status.as_u16()), "status": name, "message": error.message};
                object! {"error": status.with_some("details", details)}
            }
        }
    }
}

/// The HTTP status of an error, and its name in `google.rpc.Status`.
fn status_of(error: &RpcError) -> (StatusCode, &'static str) {
    if let Some((status, _)) = Overload::read(&error.clone().into_object().into()) {
        let is_busy = status == StatusCode::SERVICE_UNAVAILABLE;
        return (status, if is_busy { "UNAVAILABLE" } else { "RESOURCE_EXHAUSTED" });
    }
    match error.code {
        a2a::TASK_NOT_FOUND => (StatusCode::NOT_FOUND, "NOT_FOUND"),
        INTERNAL_ERROR | REFUSED => (StatusCode::INTERNAL_SERVER_ERROR, "INTERNAL"),
        _ => (StatusCode::BAD_REQUEST, "INVALID_ARGUMENT"),
    }
}
