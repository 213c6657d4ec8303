//! How a call ended, as its receipt records it and as its agent is told.

use custody_evidence::receipt::Status;
use custody_evidence::{Json, Object, object, upstream};
use custody_protocol::upstream::CallError;
use custody_protocol::{error_result, is_unfinished};
use uuid::Uuid;

const FACTS_KEY: &str = "agent-custody/facts";
/// The only keys of ours that an upstream's result may carry to the agent.
pub const UPSTREAM_KEYS: [&str; 3] = [FACTS_KEY, upstream::META_KEY, "agent-custody/a2a-stream"];

pub enum Execution {
    Denied(String),
    Withheld(String),
    /// The upstream gave this result.
    Answered(Json),
    /// The upstream wants input from the client before it goes on.
    Unfinished(Object),
    /// No result came. `unknown` says that the tool may have run all the same.
    Broken {
        error: String,
        unknown: bool,
    },
}

impl From<Result<Object, CallError>> for Execution {
    fn from(answer: Result<Object, CallError>) -> Self {
        match answer {
            Ok(result) if is_unfinished(&result) => Self::Unfinished(result),
            Ok(result) => Self::Answered(result.shared().into()),
            Err(error) => Self::Broken {
                unknown: matches!(error, CallError::Unknown(_)),
                error: error.to_string(),
            },
        }
    }
}

impl Execution {
    pub fn unoffered() -> Self {
        Self::Broken { error: "no upstream offers this tool now".into(), unknown: false }
    }

    pub fn status(&self) -> Status {
        match self {
            Self::Denied(_) => Status::Denied,
            Self::Withheld(_) => Status::Withheld,
            Self::Answered(result) if result["isError"].as_bool() == Some(true) => Status::Failed,
            Self::Answered(_) => Status::Executed,
            Self::Unfinished(_) | Self::Broken { .. } => Status::Error,
        }
    }

    /// The receipt's `execution`.
    pub fn record(&self) -> Object {
        let status = self.status();
        let details = match self {
            Self::Denied(reason) | Self::Withheld(reason) => object! { "reason": reason },
            Self::Answered(result) => object! { "result": result, "resultDigest": result.digest() }
                .with_some("upstream", upstream::evidence(result)),
            Self::Unfinished(_) => {
                object! { "error": "the upstream asked for input, so the call has not ended", "outcome": "inputRequired" }
            }
            Self::Broken { error, unknown } => {
                object! { "error": error }.with_some("outcome", unknown.then_some("unknown"))
            }
        };
        details.with("provenance", "observed").with("status", status.as_str())
    }

    /// The ids of the facts that the upstream says it served.
    pub fn served_facts(&self) -> &[Json] {
        if let Self::Answered(result) = self { result["_meta"][FACTS_KEY].items() } else { &[] }
    }

    /// The result that the agent gets.
    pub fn into_result(self, receipt: Uuid) -> Object {
        match self {
            Self::Answered(result) => result.into_object().unwrap_or_default(),
            Self::Unfinished(result) => result,
            Self::Denied(reason) => {
                error_result(format!("Denied by policy: {reason} (receipt {receipt})"))
            }
            Self::Withheld(reason) => {
                error_result(format!("Not executed: {reason} (receipt {receipt})"))
            }
            Self::Broken { error, .. } => {
                error_result(format!("Upstream error: {error} (receipt {receipt})"))
            }
        }
    }
}
