//! The second phase: sends an admitted call to its upstream, unless a last check stops it.

use std::io::ErrorKind;
use std::path::PathBuf;

use custody_evidence::approval::{ApprovalError, Record};
use custody_evidence::receipt::Execution;
use custody_evidence::{Digest, Json, Refusal, Time, operation};
use custody_plumbing::files;
use custody_protocol::is_unfinished;
use custody_protocol::upstream::{CallError, Request, Tool};
use custody_store::InFlight;

use super::authorize::Admitted;
use super::{ReceiptDraft, ToolCall, allows_task};
use crate::grants::Inactive;
use crate::operations::Payment;
use crate::recorder::Precommit;

/// An admitted call that has ended. Its receipt is not stored yet.
pub struct Forwarded {
    pub in_flight: InFlight,
    pub draft: ReceiptDraft,
    pub execution: Execution,
    pub operation: Option<operation::Record>,
    /// Why the upstream gave no result, if it was asked for one.
    pub failure: Option<CallError>,
}

/// `check_grant` says whether the call's grant is in force now. Lookups, approvers and the log all
/// take time, in which it may have been revoked.
pub async fn forward(
    call: &ToolCall,
    admitted: Admitted,
    check_grant: impl FnOnce() -> Result<(), Inactive>,
) -> Forwarded {
    let Admitted {
        in_flight, mut draft, precommit, is_enforced, facts, mut approval, payment, ..
    } = admitted;
    let is_logged = match precommit {
        Precommit::Logged(bundle) => {
            draft.embed_authorization(&bundle);
            Ok(())
        }
        Precommit::Failed(why) if is_enforced => Err(Refusal::AuthorizationNotLogged { why }),
        Precommit::Failed(_) | Precommit::NotRequired => Ok(()),
    };
    let grant_ended = |inactive: Inactive| Refusal::GrantEnded { state: inactive.to_string() };
    let mut failure = None;
    let execution = match (is_logged.and_then(|()| check_grant().map_err(grant_ended)), &call.tool)
    {
        (Err(refusal), _) => Execution::Withheld(refusal),
        (Ok(()), None) => {
            Execution::Unanswered { error: Refusal::NotOffered.to_string(), may_have_run: false }
        }
        (Ok(()), Some(tool)) => {
            let send = async || {
                let sent = send(call, tool, facts, payment.as_deref()).await;
                sent.unwrap_or_else(|error| unanswered(failure.insert(error), payment.is_some()))
            };
            with_approval(call, approval.as_mut(), send).await
        }
    };
    let operation = payment.map(|payment| payment.record_after(&execution));
    draft.update(approval.as_ref(), operation.as_ref());
    Forwarded { in_flight, draft, execution, operation, failure }
}

async fn send(
    call: &ToolCall,
    tool: &Tool,
    facts: Json,
    payment: Option<&Payment>,
) -> Result<Execution, CallError> {
    let args = call.args.as_object().expect("the arguments are an object");
    let untasked = (!allows_task(call.settings(), call.name()))
        .then(|| Box::new(call.request.relay.without_tasks()));
    let relay = untasked.as_deref().unwrap_or(&call.request.relay);
    let mut request = Request { method: call.request.method, ..call.upstream_request(args, relay) };
    request.meta.insert("agent-custody/observed", facts);
    let idempotency_key = payment.map(|it| it.details.record.idempotency_key.to_string());
    if let Some(payment) = payment {
        request.meta.insert(crate::operations::META_KEY, payment.meta());
        request.idempotency_key = idempotency_key.as_deref();
        request.idempotency_header = payment.idempotency_header.as_deref();
    }
    let mut result = tool.call(request).await?;
    Ok(if is_unfinished(&result) {
        Execution::InputRequired(result)
    } else if relay.task_in(&mut result).is_some() {
        Execution::Task(result)
    } else {
        Execution::Answered(result.shared().into())
    })
}

fn unanswered(error: &CallError, is_payment: bool) -> Execution {
    match error {
        // No provider will ever have a record that could settle this payment, so it must not stay open.
        CallError::NotSent(why) if is_payment => {
            Execution::Withheld(Refusal::OperationNotSent { why: why.clone() })
        }
        _ => {
            let may_have_run = matches!(error, CallError::Unknown(_));
            Execution::Unanswered { error: error.to_string(), may_have_run }
        }
    }
}

/// Marks the approval as used, if there is one, and then runs `send`.
async fn with_approval(
    call: &ToolCall,
    approval: Option<&mut Record>,
    send: impl AsyncFnOnce() -> Execution,
) -> Execution {
    let marker = match approval {
        Some(record) => Box::pin(consume(call, record)).await,
        None => Ok(None),
    };
    let execution = match &marker {
        Ok(_) => send().await,
        Err(refusal) => Execution::Withheld(refusal.clone()),
    };
    if let (Ok(Some(file)), false) = (marker, execution.status().is_forwarded()) {
        // The store gives the approval back too. If this fails, the approval just stays used.
        std::fs::remove_file(file).ok();
    }
    execution
}

/// Returns the file that marks the approval as used, if the settings ask for one. Gateways that
/// have a store each can still share the directory of those files.
async fn consume(call: &ToolCall, record: &mut Record) -> Result<Option<PathBuf>, Refusal> {
    let now = Time::now();
    record.consume(now).map_err(|why| Refusal::ApprovalEnded { why: why.to_string() })?;
    let dir = call.settings().approvals.as_ref().and_then(|it| it.used_dir.as_ref());
    let (Some(dir), Ok(approval)) = (dir, &record.verdict) else { return Ok(None) };
    let id = approval.approval_id;
    let path = dir.join(format!("{}.json", Digest::of(id.to_string())));
    let text = serde_json::json!({"approvalId": id, "receiptId": call.id, "consumedAt": now});
    let create = move || files::create(&path, text.to_string()).map(|()| path);
    let created = tokio::task::spawn_blocking(create).await;
    let why = match created.expect("writing a file does not panic") {
        Ok(path) => return Ok(Some(path)),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => ApprovalError::Spent.to_string(),
        Err(error) => error.to_string(),
    };
    record.verdict = Err(ApprovalError::Spent);
    Err(Refusal::ApprovalNotConsumed { why })
}
