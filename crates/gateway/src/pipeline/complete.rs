//! The third phase: signs, stores and logs a call's receipt, and makes the agent's answer.

use custody_evidence::receipt::{Execution, Status};
use custody_evidence::{Json, Object, operation, upstream};
use custody_protocol::secrets::Filter;
use custody_protocol::{RpcError, error_result};
use uuid::Uuid;

use super::authorize::Denied;
use super::forward::Forwarded;
use super::{ConsumedFacts, Histories, ToolCall};
use crate::isolation::DiskQuota;
use crate::recorder::{NotStored, Recorded, Recorder};
use crate::{metrics, operations};

pub const RECEIPT_KEY: &str = "agent-custody/receipt";
const LOG_PENDING_KEY: &str = "agent-custody/log-pending";
const FACTS_KEY: &str = "agent-custody/facts";
/// The only keys of ours that an upstream's result may carry to the agent.
const UPSTREAM_KEYS: [&str; 3] = [FACTS_KEY, upstream::META_KEY, "agent-custody/a2a-stream"];

/// What this phase needs of the gateway.
pub struct Completer<'a> {
    pub recorder: &'a Recorder,
    pub consumed_facts: &'a ConsumedFacts,
    pub disk: &'a DiskQuota,
    pub histories: Histories<'a>,
}

impl Completer<'_> {
    /// Completes a call that was admitted.
    pub async fn complete(&self, call: &ToolCall, forwarded: Forwarded) -> Object {
        let Forwarded { in_flight, draft, execution, operation, .. } = forwarded;
        let (store, status) = (self.recorder.store(), execution.status());
        let remembered = self.histories.remember(call, Some(&execution)).await;
        let receipt = draft.sign(&execution, &call.config.key);
        self.disk.charge(call.caller.account(), receipt.envelope.payload().len(), store.volume());
        let recorded = match self.recorder.finish(in_flight, receipt, traceparent(call)).await {
            Ok(recorded) => recorded,
            Err(why) if status.is_forwarded() => return answer_without_receipt(call, why),
            Err(_) => Recorded::InOutbox,
        };
        self.note_served_facts(call, &execution).await;
        let must_be_logged = call.settings().strict || operation.is_some();
        let result = if must_be_logged && recorded == Recorded::InOutbox && status.is_forwarded() {
            let text = "The call was forwarded, but the log has not taken its receipt";
            error_result(format!("{text} (receipt {})", call.id))
        } else if let (Err(error), true) = (remembered, status.is_forwarded()) {
            let text = "The call was forwarded, but its answer is withheld, since its history cannot be written";
            error_result(format!("{text}: {error} (receipt {})", call.id))
        } else {
            into_result(call, execution)
        };
        answer(call, result, (status, recorded), with_operation(Object::new(), operation.as_ref()))
    }

    /// Remembers the facts that the upstream says it served, for the agent's later receipts.
    pub async fn note_served_facts(&self, call: &ToolCall, execution: &Execution) {
        if let served @ [_, ..] = served_facts(execution)
            && let Err(error) =
                self.consumed_facts.add(self.recorder.store(), call.session(), served).await
        {
            tracing::error!(receipt = %call.id, "later receipts will lack the facts that this call served: {error}");
        }
    }

    /// Completes a call that was denied.
    pub async fn record_denial(
        &self,
        call: &ToolCall,
        denied: Denied,
    ) -> custody_store::Result<Object> {
        let Denied { draft, execution, approval_request, retry } = denied;
        let (receipt, status) = (draft.sign(&execution, &call.config.key), execution.status());
        let (bytes, volume) = (receipt.envelope.payload().len(), self.recorder.store().volume());
        self.disk.charge_refusal(call.caller.account(), bytes, volume);
        let recorded = self.recorder.record(receipt, traceparent(call)).await?;
        let (result, meta) = match retry {
            Some(mut retry) => {
                // It may be what the gateway has read from the provider for itself.
                call.redaction.iter().for_each(|it| _ = it.filter_object(&mut retry.result));
                (retry.result, with_operation(retry.meta, Some(&retry.record)))
            }
            None => {
                let meta =
                    Object::new().with_some("agent-custody/approval-request", approval_request);
                (into_result(call, execution), meta)
            }
        };
        Ok(answer(call, result, (status, recorded), meta))
    }
}

/// Counts the call, and gives `result` the gateway's own keys in `_meta`.
fn answer(
    call: &ToolCall,
    mut result: Object,
    (status, recorded): (Status, Recorded),
    extra_meta: Object,
) -> Object {
    metrics::call(call.tool.as_deref(), status, call.started.elapsed());
    let meta = name_receipt(&mut result, call.id, recorded);
    extra_meta.into_iter().for_each(|(key, value)| meta.insert(key, value));
    result
}

/// Makes `result` name its receipt, removes any key of ours that the upstream has forged, and
/// returns its `_meta`.
pub fn name_receipt(result: &mut Object, receipt: Uuid, recorded: Recorded) -> &mut Object {
    let meta = result.child("_meta");
    meta.retain(|key, _| !key.starts_with("agent-custody/") || UPSTREAM_KEYS.contains(&key));
    meta.insert(RECEIPT_KEY, receipt);
    if recorded == Recorded::InOutbox {
        meta.insert(LOG_PENDING_KEY, true);
    }
    meta
}

/// Puts the `_meta` of a failed `result` into the data of the `error` that is sent in its place.
pub fn with_meta_of(mut error: RpcError, mut result: Object) -> RpcError {
    if let Json::Object(data) = error.data.get_or_insert_with(|| Object::new().into()) {
        data.insert("_meta", result.remove("_meta"));
    }
    error
}

/// The receipt may come to say that the outcome is unknown, so the agent must not be told more.
fn answer_without_receipt(call: &ToolCall, why: NotStored) -> Object {
    let text = format!("The call was forwarded and may have run, but {why} (receipt {})", call.id);
    answer(call, error_result(text), (Status::Error, Recorded::InOutbox), Object::new())
}

fn into_result(call: &ToolCall, execution: Execution) -> Object {
    let text = match execution {
        Execution::Answered(result) => return result.into_object().unwrap_or_default(),
        Execution::InputRequired(result) | Execution::Task(result) => return result,
        Execution::Denied(reason) => format!("Denied by policy: {reason}"),
        Execution::Withheld(refusal) => format!("Not executed: {refusal}"),
        Execution::Unanswered { error, .. } => format!("Upstream error: {error}"),
    };
    error_result(format!("{text} (receipt {})", call.id))
}

fn with_operation(meta: Object, operation: Option<&operation::Record>) -> Object {
    meta.with_some(operations::META_KEY, operation.map(operation::Record::to_object))
}

/// The ids of the facts that the upstream says it served.
fn served_facts(execution: &Execution) -> &[Json] {
    match execution {
        Execution::Answered(result) => result["_meta"][FACTS_KEY].items(),
        _ => &[],
    }
}

fn traceparent(call: &ToolCall) -> Option<&str> {
    call.request.meta["traceparent"].as_str()
}
