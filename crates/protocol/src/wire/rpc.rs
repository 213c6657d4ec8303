//! JSON-RPC 2.0, as MCP and A2A use it.

use custody_evidence::{Json, Object, object};
use smol_str::SmolStr;

use super::mcp;

const PARSE_ERROR: i64 = -32700;
pub const INVALID_REQUEST: i64 = -32600;
pub const METHOD_NOT_FOUND: i64 = -32601;
pub const INVALID_PARAMS: i64 = -32602;
pub const INTERNAL_ERROR: i64 = -32603;
/// The code that MCP's SDKs use for any request that the transport rejects.
pub const REFUSED: i64 = -32000;

/// The `error` of a JSON-RPC response.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message} (code {code})")]
pub struct RpcError {
    /// The code.
    pub code: i64,
    /// What went wrong.
    pub message: String,
    /// More about it.
    pub data: Option<Json>,
}

impl RpcError {
    /// An error without data.
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }

    /// The params are wrong, or name no tool.
    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(INVALID_PARAMS, message)
    }

    /// The server failed.
    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(INTERNAL_ERROR, message)
    }

    /// The text is not JSON.
    pub fn unparsable(message: impl Into<String>) -> Self {
        Self::new(PARSE_ERROR, message)
    }

    /// The response to a message whose id is not known.
    pub fn into_response(self) -> Object {
        failure(Json::Null, self)
    }

    /// The message is not a valid request.
    pub fn invalid_request(message: impl Into<String>) -> Self {
        Self::new(INVALID_REQUEST, message)
    }

    /// The method does not exist, or is not served to this caller.
    pub fn method_not_found(message: impl Into<String>) -> Self {
        Self::new(METHOD_NOT_FOUND, message)
    }

    /// The gateway has not passed on a request that has no result to say so in.
    pub fn denied(message: impl Into<String>) -> Self {
        Self::new(mcp::DENIED, message)
    }

    /// Whether it says that the server has no such resource, prompt or task.
    pub fn is_not_found(&self) -> bool {
        matches!(self.code, mcp::RESOURCE_NOT_FOUND | INVALID_PARAMS)
    }

    /// Whether the fault lies with the server or the way to it, and not with the request.
    pub fn is_internal(&self) -> bool {
        self.code == INTERNAL_ERROR
    }

    /// Whether the client itself has to act on it, so that it must not become a tool's failed result.
    pub fn is_for_client(&self) -> bool {
        matches!(self.code, mcp::MISSING_CAPABILITY | mcp::URL_ELICITATION_REQUIRED)
    }

    pub(crate) fn with_data(self, data: impl Into<Json>) -> Self {
        Self { data: Some(data.into()), ..self }
    }

    /// Reads the `error` of a response.
    pub fn from_json(error: &Json) -> Self {
        Self {
            code: error["code"].as_i64().unwrap_or(INTERNAL_ERROR),
            message: error["message"].as_str().unwrap_or("an error without a message").into(),
            data: error.get("data").cloned(),
        }
    }

    pub(crate) fn into_object(self) -> Object {
        object! {"code": self.code, "message": self.message}.with_some("data", self.data)
    }
}

/// One message, in either direction.
pub enum Message {
    Request(Request),
    Notification { method: SmolStr, params: Object },
    Response { id: Json, outcome: Result<Json, RpcError> },
}

pub struct Request {
    pub id: Json,
    pub method: SmolStr,
    pub params: Object,
}

impl TryFrom<Json> for Message {
    type Error = RpcError;

    fn try_from(json: Json) -> Result<Self, RpcError> {
        let invalid = |problem| Err(RpcError::invalid_request(problem));
        let mut message = match json {
            Json::Object(message) if message["jsonrpc"] == "2.0" => message,
            Json::Array(_) => {
                return invalid("batches are not accepted; send each message on its own");
            }
            _ => return invalid(r#"expected a JSON-RPC message: an object with "jsonrpc": "2.0""#),
        };
        let id = message.remove("id");
        let method = match message.remove("method") {
            Some(Json::String(method)) => method,
            Some(_) => return invalid("`method` must be a string"),
            None => {
                let outcome = match (message.remove("result"), &message["error"]) {
                    (Some(result), Json::Null) => Ok(result),
                    (_, Json::Null) => {
                        return invalid("the message has no `method`, `result` or `error`");
                    }
                    (_, error) => Err(RpcError::from_json(error)),
                };
                return Ok(Self::Response { id: id.unwrap_or_default(), outcome });
            }
        };
        let params = take_object(&mut message, "params")?;
        match id {
            None => Ok(Self::Notification { method, params }),
            Some(id) if is_id(&id) => Ok(Self::Request(Request { id, method, params })),
            Some(_) => invalid("`id` must be a string or a number"),
        }
    }
}

pub fn is_id(value: &Json) -> bool {
    matches!(value, Json::String(_) | Json::Number(_))
}

/// Takes out a member that has to be an object, if it is there at all.
pub fn take_object(parent: &mut Object, key: &str) -> Result<Object, RpcError> {
    match parent.remove(key) {
        Some(Json::Object(object)) => Ok(object),
        None | Some(Json::Null) => Ok(Object::new()),
        Some(_) => Err(RpcError::invalid_params(format!("`{key}` must be an object"))),
    }
}

pub fn request(id: impl Into<Json>, method: &str, params: Object) -> Object {
    object! {"jsonrpc": "2.0", "id": id.into(), "method": method, "params": params}
}

pub fn notification(method: &str, params: Object) -> Object {
    object! {"jsonrpc": "2.0", "method": method, "params": params}
}

pub fn response(id: Json, outcome: Result<impl Into<Json>, RpcError>) -> Object {
    match outcome {
        Ok(result) => object! {"jsonrpc": "2.0", "id": id, "result": result.into()},
        Err(error) => failure(id, error),
    }
}

pub fn failure(id: Json, error: RpcError) -> Object {
    object! {"jsonrpc": "2.0", "id": id, "error": error.into_object()}
}

/// The id of a message that is too large or too odd to parse, so that its sender need not wait.
pub fn salvage_id(message: &[u8]) -> Json {
    salvage(message).remove("id").filter(is_id).unwrap_or_default()
}

/// Whether a text that cannot be parsed was meant as a response, and not as a line of a log.
pub fn resembles_response(text: &[u8]) -> bool {
    let outer = salvage(text);
    let has = |key| outer.get(key).is_some();
    (has("result") || has("error"))
        && !has("method")
        && memchr::memmem::find(text, br#""jsonrpc""#).is_some()
}

/// The outer members at both ends of a message that cannot be parsed. A nested value becomes null.
///
/// Libraries write the id before the first nested value or after the last. Each end is closed off
/// and parsed, so an `id` inside the payload is never mistaken for it.
pub fn salvage(message: &[u8]) -> Object {
    const END: usize = 256;
    let head = String::from_utf8_lossy(&message[..message.len().min(END)]);
    let tail = String::from_utf8_lossy(&message[message.len().saturating_sub(END)..]);
    let before =
        head.match_indices(['{', '[']).nth(1).map(|(at, _)| format!("{}null}}", &head[..at]));
    let after = tail
        .rfind(r#""id""#)
        .filter(|at| !tail[..*at].ends_with('\\'))
        .map(|at| format!("{{{}", &tail[at..]));
    let ends = [Some(head.into_owned()), after, before].into_iter();
    let ends: Vec<_> = ends.filter_map(|end| Json::parse(end?).ok()).collect();
    let members = ends.iter().flat_map(Json::members);
    members.fold(Object::new(), |all, (key, value)| all.with(key.clone(), value))
}
