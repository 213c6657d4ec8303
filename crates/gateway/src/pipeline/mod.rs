//! Takes one tool call from its arrival to its answer, in three phases.
//!
//! 1. [`authorize`] checks the call against its grant, the policy, approvals and budgets. It either
//!    denies the call, or admits it by storing its intent.
//! 2. [`forward`] sends an admitted call to its upstream.
//! 3. [`complete`] signs, stores and logs the receipt, and makes the agent's answer.
//!
//! Each phase reads the same [`ToolCall`], and owns what the phase before it returned.

mod authorize;
mod call;
mod complete;
mod fixed_arguments;
mod forward;
mod receipt_draft;
mod rounds;
mod served_fact_ids;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use custody_evidence::Object;
use custody_protocol::{Call, RpcError, error_result, is_unfinished};

use authorize::{Authorization, Authorizer};
use call::ToolCall;
use complete::Completer;
pub(crate) use receipt_draft::ReceiptDraft;
pub(crate) use rounds::Rounds;
pub(crate) use served_fact_ids::ConsumedFacts;

use crate::{Caller, Gateway, metrics};

/// Answers `request`. An error means that the request was turned away without a receipt.
pub async fn run(
    gateway: &Gateway,
    caller: &Arc<Caller>,
    request: Call,
) -> Result<Object, RpcError> {
    let (isolation, account) = (&gateway.isolation, caller.account());
    let has_room = isolation.disk.admit(account, gateway.store().volume()).await;
    has_room.inspect_err(|_| metrics::refusal("disk"))?;

    let mut call = ToolCall::new(gateway, caller, request)?;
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

    let mut result = run_phases(gateway, &call).await.unwrap_or_else(|error| {
        tracing::error!("a call was refused because it could not be recorded: {error}");
        metrics::refusal("store");
        error_result(format!("Not executed: {error}"))
    });
    if is_unfinished(&result) {
        gateway.rounds.suspend(&mut result, call.fingerprint(), call.id);
    }
    if let Some(ownership) = &ownership {
        ownership.tag_result(&mut result);
    }
    Ok(result)
}

/// Fails only if the store does, and only while nothing has been forwarded.
async fn run_phases(gateway: &Gateway, call: &ToolCall) -> custody_store::Result<Object> {
    match gateway.authorizer().authorize(call).await? {
        Authorization::Admitted(admitted) => {
            let check_grant = || gateway.check_grant_now(&call.grant);
            let forwarded = forward::forward(call, *admitted, check_grant).await;
            Ok(gateway.completer().complete(call, forwarded).await)
        }
        Authorization::Denied(denied) => gateway.completer().record_denial(call, *denied).await,
        Authorization::StillOverLimit(refusal) => {
            metrics::refusal("limit");
            Ok(error_result(format!("Denied by policy: {refusal}")))
        }
    }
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
        }
    }

    fn completer(&self) -> Completer<'_> {
        let (recorder, consumed_facts) = (&self.recorder, &self.consumed_facts);
        Completer { recorder, consumed_facts, disk: &self.isolation.disk }
    }
}
