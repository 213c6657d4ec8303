//! What an answer without a result says about the request and about its session.

use http::StatusCode;

use crate::RpcError;
use crate::upstream::CallError;
use crate::upstream::endpoint::{Endpoint, Unexpected};
use crate::upstream::mcp::incoming::{self, Answer, Incoming};
use crate::upstream::mcp::message::McpRequest;
use crate::wire::mcp;

pub const WRONG_ADDRESS: &str = "check that the URL is that of an MCP server. Its path often ends in \
                             /mcp, or in /sse for an older server";

/// Why a request has no result.
pub enum Failure {
    Refused(Box<Refusal>),
    /// No answer has arrived that could be read.
    Lost(CallError),
}

/// An answer that is no result.
pub struct Refusal {
    pub status: StatusCode,
    /// The code of the JSON-RPC error in it.
    pub code: Option<i64>,
    /// Whether that error has the request's id. Otherwise the answer may be a proxy's.
    pub is_response: bool,
    pub is_busy: bool,
    pub error: CallError,
    /// Its own words, in lower case.
    words: String,
}

impl From<CallError> for Failure {
    fn from(error: CallError) -> Self {
        let CallError::Rpc(RpcError { code, message, .. }) = &error else {
            return Self::Lost(error);
        };
        Self::Refused(Box::new(Refusal {
            status: StatusCode::OK,
            code: Some(*code),
            is_response: true,
            is_busy: false,
            words: message.to_lowercase(),
            error,
        }))
    }
}

impl From<Failure> for CallError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Refused(refusal) => refusal.error,
            Failure::Lost(error) => error,
        }
    }
}

impl Refusal {
    /// Reads the `answer` to `rpc`, which was sent under `id`.
    pub async fn of(
        answer: Unexpected,
        endpoint: &Endpoint,
        rpc: &McpRequest<'_>,
        id: u64,
    ) -> Box<Self> {
        let (status, is_call) = (answer.status(), rpc.call.is_some());
        let (error, is_response) = match incoming::from_text(answer.body(), endpoint.limits)
            .await
            .pop()
        {
            Some(Incoming::Answer(Answer {
                id: own, outcome: Err(CallError::Rpc(error)), ..
            })) => (Some(error), own == Some(id)),
            _ => (None, false),
        };
        let code = error.as_ref().map(|error| error.code);
        let error = match error.filter(|_| is_response) {
            Some(error) if is_call || matches!(status.as_u16(), 400 | 404) => error.into(),
            _ if is_call && status.is_success() => {
                CallError::unreadable("it is not the response to our request")
            }
            _ if is_call => answer.error(answer.cause()),
            _ => answer.error(answer.explain(endpoint, WRONG_ADDRESS)),
        };
        let (is_busy, words) = (answer.is_busy(), answer.detail().to_lowercase());
        Box::new(Self { status, code, is_response, is_busy, error, words })
    }

    /// Whether it has the words in which servers say that they do not know a session.
    pub fn blames_session(&self) -> bool {
        const FAULTS: [&str; 10] = [
            "not found",
            "find",
            "unknown",
            "valid",
            "expired",
            "missing",
            "exist",
            "no ",
            "terminated",
            "closed",
        ];
        let says = |words: &&str| self.words.contains(words);
        (says(&"session") && FAULTS.iter().any(says))
            || ["not initialized", "before initialization", "during session initialization"]
                .iter()
                .any(says)
    }

    /// Whether the request was certainly turned away because its session, or the server that it was
    /// negotiated with, is gone.
    pub fn is_stale(&self, has_session: bool) -> bool {
        match self.status.as_u16() {
            400 if self.code == Some(mcp::UNSUPPORTED_VERSION) => true,
            400 | 404 | 405 if !has_session => !self.is_response,
            404 | 410 if !self.is_response => has_session,
            400..500 => has_session && !self.is_response && self.blames_session(),
            _ => false,
        }
    }

    /// Whether the session may be gone although the answer does not make that certain.
    pub fn is_suspect(&self, has_session: bool) -> bool {
        let is_of_http = !self.status.is_success() && !self.is_busy;
        self.blames_session() || self.status.is_redirection() || (has_session && is_of_http)
    }

    /// Whether the request did not run, given that its session is gone and `later` is how the server
    /// refuses any request in it. An error in a 200 or a 500 may always have come after the work.
    pub fn came_before_running(&self, later: &Self) -> bool {
        let is_same = (self.status, &self.words) == (later.status, &later.words);
        matches!(self.error, CallError::NotSent(_))
            || (is_same && self.code.is_some() && self.status.is_client_error())
    }
}
