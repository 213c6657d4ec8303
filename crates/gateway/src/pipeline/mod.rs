//! Takes one tool call from its arrival to its answer, in three phases.
//!
//! 1. [`authorize`] checks the call against its grant, the policy, approvals and budgets. It either
//!    denies the call, or admits it by storing its intent.
//! 2. [`forward`] sends an admitted call to its upstream.
//! 3. [`complete`] signs, stores and logs the receipt, and makes the agent's answer.
//!
//! Each phase reads the same [`ToolCall`], and owns what the phase before it returned.
//!
//! Reads and prompts take the same way, as calls of built-in tools ([`sources`]). What becomes of a
//! call that goes on as a task is recorded by [`tasks`].

mod authorize;
mod call;
mod complete;
mod fixed_arguments;
mod forward;
mod history;
mod receipt_draft;
mod rounds;
mod served_fact_ids;
mod sources;
mod tasks;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use custody_evidence::Object;
use custody_protocol::upstream::{CallError, Kind};
use custody_protocol::{Call, Method, RpcError, error_result, is_unfinished};

use authorize::{Authorization, Authorizer};
use call::ToolCall;
use complete::Completer;
use history::Histories;
pub(crate) use receipt_draft::ReceiptDraft;
pub(crate) use rounds::Rounds;
pub(crate) use served_fact_ids::ConsumedFacts;
pub(crate) use tasks::{Tasks, allows_task, keep_watching_tasks};

use crate::{Caller, Gateway, metrics};

/// What the agent is told of a call that has a receipt, or that the store could not take.
struct Answer {
    result: Object,
    /// Why the upstream gave no result, if it was asked for one.
    failure: Option<CallError>,
}

impl From<Object> for Answer {
    fn from(result: Object) -> Self {
        Self { result, failure: None }
    }
}

/// Answers a `request` with any method that goes to an upstream.
pub async fn run(
    gateway: &Gateway,
    caller: &Arc<Caller>,
    request: Call,
) -> Result<Object, RpcError> {
    match (request.method, Kind::of_request(request.method, &request.arguments)) {
        (Method::CallTool, _) => match run_call(gateway, caller, request).await? {
            Answer { result, failure: Some(CallError::Rpc(error)) } if error.is_for_client() => {
                Err(complete::with_meta_of(error, result))
            }
            Answer { result, .. } => Ok(result),
        },
        // Boxed, so that calls of tools do not carry these futures.
        (_, Some(kind)) => Box::pin(sources::answer(gateway, caller, request, kind)).await,
        (_, None) => Box::pin(tasks::answer(gateway, caller, request)).await,
    }
}

/// An error means that the request was turned away without a receipt.
async fn run_call(
    gateway: &Gateway,
    caller: &Arc<Caller>,
    request: Call,
) -> Result<Answer, RpcError> {
    let (isolation, account) = (&gateway.isolation, caller.account());
    let has_room = isolation.disk.admit(account, gateway.store().volume()).await;
    has_room.inspect_err(|_| metrics::refusal("disk"))?;

    let mut call = ToolCall::new(gateway, caller, request)?;
    if call.tool.as_ref().is_none_or(|it| it.is_provisional()) && call.grant.allows(call.name()) {
        Box::pin(call.find_tool_again(gateway)).await;
    }
    call.add_fixed_arguments(&gateway.payments);
    let granted_tool = call.tool.clone().filter(|tool| call.grant.allows(&tool.name));
    let permit = granted_tool
        .as_ref()
        .map(|tool| isolation.upstream_permits.acquire(&tool.upstream, account));
    let _permit = permit.transpose().inspect_err(|_| metrics::refusal("upstream"))?;

    // An A2A agent's task and context ids are translated, so that each caller can name only its own.
    let party = caller.party(&call.grant);
    let mut ownership =
        granted_tool.and_then(|tool| tool.ownership(move |text| gateway.party_hash(party, text)));
    if let Some(ownership) = &mut ownership {
        call.args = ownership.prepare_arguments(call.take_arguments())?.shared().into();
    }
    call.resume(&gateway.rounds)?;

    let mut answer = run_phases(gateway, &call).await.unwrap_or_else(|error| {
        tracing::error!("a call was refused because it could not be recorded: {error}");
        metrics::refusal("store");
        error_result(format!("Not executed: {error}")).into()
    });
    let result = &mut answer.result;
    if let Some(ownership) = &ownership {
        ownership.tag_result(result);
    }
    if is_unfinished(result) {
        gateway.rounds.suspend(result, call.fingerprint(), call.id);
    } else if let Some(task) = call.request.relay.task_in(result) {
        gateway.tasks.adopt(call, task);
    } else if let Some(tool) = &call.tool {
        gateway.upstreams.note_links(|| caller.identity(), tool, result);
    }
    Ok(answer)
}

/// Fails only if the store does, and only while nothing has been forwarded.
async fn run_phases(gateway: &Gateway, call: &ToolCall) -> custody_store::Result<Answer> {
    match gateway.authorizer().authorize(call).await? {
        Authorization::Admitted(mut admitted) => {
            let counts = std::mem::take(&mut admitted.counts);
            let check_grant = || gateway.check_grant_now(&call.grant);
            let mut forwarded = forward::forward(call, *admitted, check_grant).await;
            if !forwarded.execution.status().is_forwarded() {
                gateway.histories().refund(call, counts).await;
            }
            forwarded.draft.responses = call.take_responses(&gateway.upstreams);
            forwarded.draft.redacted = call.take_redacted();
            let failure = forwarded.failure.take();
            Ok(Answer { result: gateway.completer().complete(call, forwarded).await, failure })
        }
        Authorization::Denied(denied) => {
            gateway.completer().record_denial(call, *denied).await.map(Answer::from)
        }
        Authorization::StillOverLimit(refusal) => {
            metrics::refusal("limit");
            Ok(error_result(format!("Denied by policy: {refusal}")).into())
        }
    }
}

/// The error for a request that holds a credential, and leaves no receipt.
pub(crate) fn credential_refusal() -> RpcError {
    RpcError::denied("the request holds a credential for this gateway; leave it out")
}

impl Gateway {
    fn authorizer(&self) -> Authorizer<'_> {
        Authorizer {
            recorder: &self.recorder,
            upstreams: &self.upstreams,
            revocations: &self.revocations,
            approval_requests: &self.approval_requests,
            payments: &self.payments,
            consumed_facts: &self.consumed_facts,
            disk: &self.isolation.disk,
            histories: self.histories(),
        }
    }

    fn histories(&self) -> Histories<'_> {
        Histories { store: self.store(), sealer: &self.remembered }
    }

    fn completer(&self) -> Completer<'_> {
        let (recorder, consumed_facts) = (&self.recorder, &self.consumed_facts);
        Completer {
            recorder,
            consumed_facts,
            disk: &self.isolation.disk,
            histories: self.histories(),
        }
    }
}
