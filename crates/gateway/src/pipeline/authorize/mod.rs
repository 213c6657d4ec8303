//! The first phase: decides whether a call may go ahead, and if so stores its intent.
//!
//! The checks run in this order: the grant's limits, the grant itself, facts, history, the policy,
//! lookalike arguments, the approval and the budget. One transaction then stores the intent, spends the
//! approval and reserves the budget.

mod ambiguous_arguments;
mod approval;
mod approval_request;
mod call_limits;
mod facts;
mod policy;

use custody_evidence::approval::{ApprovalError, Record};
use custody_evidence::capture::Capture;
use custody_evidence::history::Entry;
use custody_evidence::receipt::Execution;
use custody_evidence::{Json, Refusal};
use custody_protocol::upstream::Upstreams;
use custody_store::{ClaimError, Claims, InFlight, Operation, Result};
use uuid::Uuid;

use self::approval::Approval;
use call_limits::Limit;
use policy::Evaluation;

use super::{ConsumedFacts, Histories, ReceiptDraft, ToolCall};
use crate::approvals::ApprovalRequests;
use crate::grants::Revocations;
use crate::isolation::DiskQuota;
use crate::operations::{Payment, Payments, Retry};
use crate::recorder::{Begin, Precommit, Recorder};
use crate::tool_names::listed_name;

/// What this phase needs of the gateway.
pub struct Authorizer<'a> {
    pub recorder: &'a Recorder,
    pub upstreams: &'a Upstreams,
    pub revocations: &'a Revocations,
    pub approval_requests: &'a ApprovalRequests,
    pub payments: &'a Payments,
    pub consumed_facts: &'a ConsumedFacts,
    pub disk: &'a DiskQuota,
    pub histories: Histories<'a>,
}

pub enum Authorization {
    Admitted(Box<Admitted>),
    Denied(Box<Denied>),
    /// The grant is over its limit, and an earlier receipt says so. This call gets none, so that
    /// such an agent cannot fill the store.
    StillOverLimit(Refusal),
}

/// A call whose intent is stored. It gets a receipt whatever happens from here on.
pub struct Admitted {
    pub in_flight: InFlight,
    pub draft: ReceiptDraft,
    pub precommit: Precommit,
    /// False in observe mode.
    pub is_enforced: bool,
    /// What the policy saw as `context.facts`.
    pub facts: Json,
    pub approval: Option<Record>,
    pub payment: Option<Box<Payment>>,
    /// What it has added to counters.
    pub counts: Vec<Entry>,
}

/// A call that will not be forwarded. Its receipt is not stored yet.
pub struct Denied {
    pub draft: ReceiptDraft,
    pub execution: Execution,
    /// The request that waits for an approver.
    pub approval_request: Option<Uuid>,
    /// What became of the operation that the call repeats.
    pub retry: Option<Retry>,
}

/// Why a call is not forwarded.
enum Cause {
    /// The evaluation denies it, for this reason.
    Denied(String),
    /// Its approval does not hold. That replaces whatever the policy said.
    ApprovalRejected(Refusal),
    /// It is allowed, but cannot be sent.
    Withheld(Refusal),
    Repeated(Box<Retry>),
}

/// The outcome of the checks that follow the policy.
enum Checked {
    Passed(Approval, Option<Box<Payment>>),
    Failed(Approval, Cause),
}

impl Authorizer<'_> {
    pub async fn authorize(&self, call: &ToolCall) -> Result<Authorization> {
        let mut evaluation = match call_limits::count(self.recorder.store(), &call.grant).await? {
            Limit::Within => {
                self.recorder.record_grant(&call.grant).await?;
                Evaluation::of(call, self).await?
            }
            Limit::JustExceeded(refusal) => Evaluation::refused(call, refusal),
            Limit::StillExceeded(refusal) => return Ok(Authorization::StillOverLimit(refusal)),
        };
        let counts = std::mem::take(&mut evaluation.counts);
        let mut authorization = self.admit_or_deny(call, evaluation).await;
        match &mut authorization {
            Ok(Authorization::Admitted(admitted)) => admitted.counts = counts,
            _ => self.histories.refund(call, counts).await,
        }
        authorization
    }

    async fn admit_or_deny(
        &self,
        call: &ToolCall,
        evaluation: Evaluation<'_>,
    ) -> Result<Authorization> {
        match self.check(call, &evaluation).await? {
            Checked::Passed(approval, payment) => {
                self.admit(call, evaluation, approval, payment).await
            }
            Checked::Failed(approval, cause) => self.deny(call, evaluation, approval, cause).await,
        }
    }

    async fn check(&self, call: &ToolCall, evaluation: &Evaluation<'_>) -> Result<Checked> {
        let approval = Approval::presented_with(call, evaluation);
        if let Some(reason) = evaluation.denial(call) {
            return Ok(Checked::Failed(approval, Cause::Denied(reason)));
        }
        let approval = approval.or_from_first_round(call);
        let planned = match approval.rejection() {
            Some(cause) => Err(cause),
            None => self.plan(call, evaluation, &approval).map_err(Cause::Withheld),
        };
        match (planned, approval) {
            (Err(cause), approval) => Ok(Checked::Failed(approval, cause)),
            // Boxed, so that the calls that need no approver do not carry this future.
            (Ok(payment), Approval::Missing(record)) => {
                Box::pin(self.wait_for_approver(call, record, payment)).await
            }
            (Ok(payment), approval) => Ok(Checked::Passed(approval, payment)),
        }
    }

    /// Checks that the call can be sent as it is, and reads it as a payment if it is one.
    fn plan(
        &self,
        call: &ToolCall,
        evaluation: &Evaluation<'_>,
        approval: &Approval,
    ) -> Result<Option<Box<Payment>>, Refusal> {
        let rule = call.settings().operations.as_ref().and_then(|it| it.rule(call.name()));
        let needs_approval = !matches!(approval, Approval::NotRequired);
        let Some(tool) = call.tool.as_deref() else {
            // Neither an approver's time nor a budget is spent on a call that cannot go out.
            return if rule.is_some() || needs_approval {
                Err(Refusal::NotOffered)
            } else {
                Ok(None)
            };
        };
        let policy = evaluation.allowed_by(call);
        if let Some(listed) = listed_name(self.upstreams, tool, call.settings())
            && policy.is_some_and(|it| it.forbids_only_as(&listed, &tool.name))
        {
            return Err(Refusal::RuleNamesListedName {
                listed: listed.into(),
                tool: call.name().into(),
            });
        }
        let rules = ambiguous_arguments::Rules {
            policy,
            conditions: if needs_approval {
                Vec::new()
            } else {
                call.config.conditions.of_tool(call.settings(), call.name())
            },
            query: evaluation.query(call),
        };
        rules.check(tool).map_err(|why| Refusal::AmbiguousArguments { why: why.to_string() })?;
        let plan = |request| self.payments.plan(call.settings(), &request, &evaluation.facts);
        let payment = call.payment_request().map(plan).transpose();
        let payment = payment.map_err(|why| Refusal::OperationNotSent { why: why.to_string() })?;
        // This comes last, because an invalid payment has no idempotency key for a fixed argument.
        match &call.argument_error {
            Some(why) => Err(Refusal::AmbiguousArguments { why: why.to_string() }),
            None => Ok(payment.map(Box::new)),
        }
    }

    async fn wait_for_approver(
        &self,
        call: &ToolCall,
        missing: Record,
        payment: Option<Box<Payment>>,
    ) -> Result<Checked> {
        // A repeated payment is never sent, so no approver is asked about it.
        if let Some(payment) = &payment
            && let Some(earlier) = self.recorder.store().operation(payment.reservation.key).await?
        {
            let cause = self.repeated(payment, &earlier).await?;
            return Ok(Checked::Failed(Approval::Missing(missing), cause));
        }
        let approval = self.request_approval(call, missing).await?;
        Ok(match approval.rejection() {
            Some(cause) => Checked::Failed(approval, cause),
            None => Checked::Passed(approval, payment),
        })
    }

    async fn admit(
        &self,
        call: &ToolCall,
        evaluation: Evaluation<'_>,
        approval: Approval,
        payment: Option<Box<Payment>>,
    ) -> Result<Authorization> {
        self.histories.remember(call, None).await?;
        let consumed = self.consumed_facts.list(self.recorder.store(), || call.session()).await?;
        let operation = payment.as_ref().map(|payment| &payment.details.record);
        let predicate = evaluation.predicate(call, &consumed, approval.record(), operation);
        let draft = ReceiptDraft::new(predicate, call.capture(), &evaluation.lookups());
        let precommits = evaluation.is_allowed() && call.settings().precommits(call.name());
        let operation = payment.as_ref().map(|payment| payment.reservation.clone());
        let claims = Claims { approval: approval.spend(), operation };
        match self.recorder.begin(draft.intent(precommits, &call.config.key), claims).await? {
            Begin::Stored(in_flight, precommit) => {
                Ok(Authorization::Admitted(Box::new(Admitted {
                    in_flight,
                    draft,
                    precommit,
                    is_enforced: evaluation.is_enforced,
                    facts: evaluation.facts,
                    approval: approval.into_record(),
                    payment,
                    counts: Vec::new(),
                })))
            }
            Begin::Conflict(conflict) => {
                Box::pin(self.deny_conflict(call, evaluation, approval, payment, conflict)).await
            }
        }
    }

    /// Denies a call whose approval, budget or operation id another call has taken.
    async fn deny_conflict(
        &self,
        call: &ToolCall,
        evaluation: Evaluation<'_>,
        approval: Approval,
        payment: Option<Box<Payment>>,
        conflict: ClaimError,
    ) -> Result<Authorization> {
        let (approval, cause) = match (conflict, payment) {
            (ClaimError::Exists(earlier), Some(payment)) => {
                (approval, self.repeated(&payment, &earlier).await?)
            }
            (ClaimError::OverBudget, Some(payment)) => {
                (approval, Cause::Withheld(payment.over_budget()))
            }
            _ => {
                let why = ApprovalError::Spent.to_string();
                (approval.spent(), Cause::Withheld(Refusal::ApprovalNotConsumed { why }))
            }
        };
        self.deny(call, evaluation, approval, cause).await
    }

    async fn repeated(&self, payment: &Payment, earlier: &Operation) -> Result<Cause> {
        let retry = self.payments.retry(self.recorder.store(), payment, earlier).await?;
        Ok(retry
            .map_or(Cause::Withheld(Refusal::OperationIdReused), |it| Cause::Repeated(it.into())))
    }

    async fn deny(
        &self,
        call: &ToolCall,
        mut evaluation: Evaluation<'_>,
        approval: Approval,
        cause: Cause,
    ) -> Result<Authorization> {
        let (execution, retry) = match cause {
            Cause::Denied(reason) => (Execution::Denied(reason), None),
            Cause::ApprovalRejected(refusal) => {
                evaluation = evaluation.overruled_by(&refusal);
                (Execution::Denied(refusal.to_string()), None)
            }
            Cause::Withheld(refusal) => (Execution::Withheld(refusal), None),
            Cause::Repeated(retry) => {
                (Execution::Withheld(Refusal::OperationRepeated), Some(*retry))
            }
        };
        let consumed = self.consumed_facts.list(self.recorder.store(), || call.session()).await?;
        let operation = retry.as_ref().map(|retry| &retry.record);
        let predicate = evaluation.predicate(call, &consumed, approval.record(), operation);
        let capture = Capture::of_refusal(call.capture(), &predicate);
        let draft = ReceiptDraft::new(predicate, Some(capture), &evaluation.lookups());
        let approval_request = approval.pending_request();
        Ok(Authorization::Denied(Box::new(Denied { draft, execution, approval_request, retry })))
    }
}
