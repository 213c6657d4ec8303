//! A request as a front passes it to a server, and constructors for results.

use custody_evidence::{Json, Object, object};
use smol_str::SmolStr;
use tokio_util::sync::CancellationToken;

use crate::wire::mcp;
use crate::{Capabilities, Client, Method, Profile, Progress, RpcError};

/// A request that an upstream answers. The front has refused duplicate keys and unsafe integers.
#[derive(Clone, Default)]
pub struct Call {
    /// A server gets only [`Method::CallTool`], unless it [relays](crate::ToolServer::IS_RELAY).
    pub method: Method,
    /// The tool, as the agent named it. It is empty for the other methods.
    pub name: SmolStr,
    /// The tool's arguments, or the params of another method.
    pub arguments: Object,
    /// The agent's `_meta`, without MCP's own keys. A `traceparent` header shows up here too.
    pub meta: Object,
    /// The id of a legacy client's session, or of a stdio connection. The client can choose it.
    pub session: Option<SmolStr>,
    /// What kind of client sent it.
    pub profile: Profile,
    /// Whether it came over stdio, where a server has no other client.
    pub is_over_stdio: bool,
    /// What passes between the client and the upstream.
    pub relay: Relay,
}

/// The side channels of one call. The default has none, which suits a look-up.
#[derive(Clone, Default)]
pub struct Relay {
    /// What the client adds when it repeats a call that asked for input.
    pub round: Round,
    /// What a modern upstream is told that the client can do.
    pub capabilities: Capabilities,
    /// Whether the client speaks a legacy revision.
    pub is_legacy: bool,
    /// The `task` with which a legacy client asks for the call to run as one.
    pub task: Option<Object>,
    /// Where progress goes, if the client asked for it.
    pub progress: Option<Progress>,
    /// Where an upstream's questions and log messages go, if there can be any.
    pub client: Option<Client>,
    /// Fires when the client cancels the call.
    pub cancel: CancellationToken,
}

impl Relay {
    /// Whether the client can follow a legacy task, or would be refused one directly too.
    pub(crate) fn may_get_task(&self) -> bool {
        self.task.is_some() || self.is_legacy
    }

    /// Refuses a request about a task from a modern client that has not declared the extension.
    pub fn require_tasks(&self) -> Result<(), RpcError> {
        if self.is_legacy || self.capabilities.has_any(Capabilities::TASKS) {
            return Ok(());
        }
        let error = RpcError::new(mcp::MISSING_CAPABILITY, "the client has not declared tasks");
        Err(error.with_data(object! {"requiredCapabilities": Capabilities::TASKS.declaration()}))
    }

    /// The same channels, for a call that has to end before it is answered.
    pub fn without_tasks(&self) -> Self {
        let capabilities = self.capabilities.without(Capabilities::TASKS);
        Self { capabilities, is_legacy: false, task: None, ..self.clone() }
    }

    /// The task in a tool's `result`, if the call has become one.
    pub fn task_in<'a>(&self, result: &'a mut Object) -> Option<&'a mut Object> {
        if result["resultType"] == "task" {
            return Some(result);
        }
        let task = result.get_mut("task").filter(|_| self.task.is_some())?;
        task.as_object_mut().filter(|task| task["taskId"].as_str().is_some())
    }
}

/// The members of a multi round-trip request. Both are absent in the first round.
#[derive(Clone, Default)]
pub struct Round {
    /// The `requestState` of the last `input_required` result, as the client returned it.
    pub state: Option<SmolStr>,
    /// The client's `inputResponses`.
    pub responses: Option<Json>,
}

/// A result of one text item.
pub fn text_result(text: impl Into<Json>) -> Object {
    object! {"content": vec![object! {"type": "text", "text": text.into()}]}
}

/// A result of one text item that holds JSON.
pub fn json_result(value: &Json) -> Object {
    text_result(value.to_compact())
}

/// A failed result of one text item.
pub fn error_result(text: impl Into<Json>) -> Object {
    text_result(text).with("isError", true)
}

/// Whether a result asks for another round instead of ending the call.
pub fn is_unfinished(result: &Object) -> bool {
    result["resultType"] == "input_required"
}
