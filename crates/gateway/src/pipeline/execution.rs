//! Turns an upstream's answer into an [`Execution`], and that into the result that the agent gets.

pub use custody_evidence::receipt::Execution;
use custody_evidence::{Json, Object, Refusal, upstream};
use custody_protocol::upstream::CallError;
use custody_protocol::{error_result, is_unfinished};
use uuid::Uuid;

const FACTS_KEY: &str = "agent-custody/facts";
/// The only keys of ours that an upstream's result may carry to the agent.
pub const UPSTREAM_KEYS: [&str; 3] = [FACTS_KEY, upstream::META_KEY, "agent-custody/a2a-stream"];

pub fn from_answer(answer: Result<Object, CallError>) -> Execution {
    match answer {
        Ok(result) if is_unfinished(&result) => Execution::InputRequired(result),
        Ok(result) => Execution::Answered(result.shared().into()),
        Err(error) => Execution::Unanswered {
            may_have_run: matches!(error, CallError::Unknown(_)),
            error: error.to_string(),
        },
    }
}

pub fn not_offered() -> Execution {
    Execution::Unanswered { error: Refusal::NotOffered.to_string(), may_have_run: false }
}

/// The ids of the facts that the upstream says it served.
pub fn served_facts(execution: &Execution) -> &[Json] {
    if let Execution::Answered(result) = execution {
        result["_meta"][FACTS_KEY].items()
    } else {
        &[]
    }
}

/// The result that the agent gets.
pub fn into_result(execution: Execution, receipt: Uuid) -> Object {
    let text = match execution {
        Execution::Answered(result) => return result.into_object().unwrap_or_default(),
        Execution::InputRequired(result) => return result,
        Execution::Denied(reason) => format!("Denied by policy: {reason}"),
        Execution::Withheld(refusal) => format!("Not executed: {refusal}"),
        Execution::Unanswered { error, .. } => format!("Upstream error: {error}"),
    };
    error_result(format!("{text} (receipt {receipt})"))
}
