//! A call to an upstream, and the ways in which it can fail.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use custody_evidence::{Object, Secret};
use custody_plumbing::http::BodyError;

use super::Party;
use crate::budget::Overload;
use crate::secrets::{Filter, Matcher};
use crate::{Method, Relay, RpcError};

/// A call on its way to an upstream.
#[derive(Clone)]
pub struct Request<'a> {
    /// Only an MCP upstream gets any other than [`Method::CallTool`].
    pub method: Method,
    /// A tool's arguments, whose canonical form is what is sent, or the params of another method.
    pub arguments: &'a Object,
    /// The `_meta` for an MCP upstream.
    pub meta: Object,
    /// The idempotency key for a REST upstream.
    pub idempotency_key: Option<&'a str>,
    /// Its header, in place of the tool's `idempotencyHeader` or else `Idempotency-Key`.
    pub idempotency_header: Option<&'a str>,
    /// The caller's own token. It goes only to the token endpoint of an upstream that exchanges it.
    pub subject_token: Option<&'a Secret>,
    /// All that the caller authenticated with, to be masked in the answer like the gateway's own secrets.
    pub caller_secrets: Option<&'a Matcher>,
    /// What else to remove from all that the upstream says in the course of the call.
    pub filter: Option<Arc<dyn Filter>>,
    /// Whose session the call belongs in. Calls without a party share one.
    pub party: Option<Party>,
    /// Progress, cancellation and rounds.
    pub relay: &'a Relay,
}

impl<'a> Request<'a> {
    /// A request with nothing but arguments and side channels.
    pub fn new(arguments: &'a Object, relay: &'a Relay) -> Self {
        Self {
            method: Method::CallTool,
            arguments,
            meta: Object::new(),
            idempotency_key: None,
            idempotency_header: None,
            subject_token: None,
            caller_secrets: None,
            filter: None,
            party: None,
            relay,
        }
    }
}

/// Why a call has no result, told apart by what may have happened upstream.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum CallError {
    /// The tool did not run: the request was never sent, or was rejected before it was processed.
    #[error("{0}")]
    NotSent(String),
    /// The tool may have run.
    #[error("outcome unknown: {0}")]
    Unknown(String),
    /// The tool ran, and its result is longer than this many bytes.
    #[error(
        "the tool ran, but its result is larger than the limit of {0} bytes (limits.maxResultBytes)"
    )]
    TooLarge(usize),
    /// The upstream answered with a JSON-RPC error.
    #[error(transparent)]
    Rpc(#[from] RpcError),
}

impl CallError {
    /// The error for a request to `upstream` that has no result to put a failure in.
    pub fn into_rpc(self, upstream: &str) -> RpcError {
        match self {
            Self::Rpc(error) => error,
            other => RpcError::internal(format!("upstream {upstream:?}: {}", other.cause())),
        }
    }

    /// The cause alone, for a request that was not a tool call and so has no outcome to speak of.
    pub(super) fn cause(self) -> String {
        match self {
            Self::NotSent(cause) | Self::Unknown(cause) => cause,
            Self::TooLarge(limit) => format!(
                "the answer is larger than the limit of {limit} bytes (limits.maxResultBytes)"
            ),
            Self::Rpc(error) => error.to_string(),
        }
    }

    /// For a failure in what has to come before a call.
    pub(super) fn before_call(self) -> Self {
        Self::NotSent(self.cause())
    }

    pub(super) fn not_sent(problem: impl Display) -> Self {
        Self::NotSent(problem.to_string())
    }

    pub(super) fn timed_out(limit: Duration) -> Self {
        Self::Unknown(format!("no answer within the upstream's timeout of {limit:?}"))
    }

    pub(super) fn unreadable(problem: impl Display) -> Self {
        Self::Unknown(format!("the answer cannot be read: {problem}"))
    }
}

impl From<BodyError> for CallError {
    fn from(error: BodyError) -> Self {
        match error {
            BodyError::TooLarge(limit) => Self::TooLarge(limit),
            BodyError::Broken(_) => Self::Unknown(error.to_string()),
        }
    }
}

/// What was being read may not have been the answer yet, so nothing is known of the outcome.
impl From<Overload> for CallError {
    fn from(overload: Overload) -> Self {
        Self::Unknown(format!("the answer was dropped: {overload}"))
    }
}
