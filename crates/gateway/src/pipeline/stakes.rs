//! What a consequential call needs beyond the policy's leave: a human's approval, and room in a budget.

use std::path::PathBuf;

use custody_evidence::approval::{self, ApprovalError};
use custody_evidence::operation::{self, Status};
use custody_evidence::receipt::field;
use custody_evidence::{Json, Object, Refusal, object};
use custody_protocol::upstream::CallError;
use custody_store::{Claims, Operation, Result, Spend};
use uuid::Uuid;

use super::Passage;
use super::approval::{Asked, Demand};
use super::decide::Verdict;
use super::execution::{self, Execution};
use super::retry::Retry;
use crate::operations::{self, Order, Payment};

/// For most calls, nothing.
#[derive(Default)]
pub struct Stakes<'a> {
    approval: Option<(Demand<'a>, approval::Record)>,
    spend: Option<Spend>,
    used_file: Option<PathBuf>,
    /// The request that the call has left pending.
    request: Option<Uuid>,
    pub payment: Option<Payment<'a>>,
    retry: Option<Retry>,
}

impl<'a> Passage<'a> {
    /// Gathers the call's stakes, and says how it ends if that is known already.
    pub(super) async fn weigh(
        &self,
        verdict: &mut Verdict<'_>,
        stakes: &mut Stakes<'a>,
    ) -> Result<Option<Execution>> {
        let (demand, presented) = (self.demand(verdict), self.presented_approval());
        stakes.approval = demand.map(|it| (it, self.check_approval(it, presented, self.arrived)));
        if let Some(reason) = verdict.refusal() {
            return Ok(Some(Execution::Denied(reason)));
        }
        if demand.is_some()
            && let Some(previous) = self.previous
        {
            // The first round has the approval on its receipt, and hands it on.
            (stakes.approval, stakes.spend) = (None, Some(Spend::RoundAfter(previous)));
        } else if presented.is_some()
            && let Some(denial) = stakes.accept(verdict, None, "")
        {
            return Ok(Some(denial));
        }
        if let Err(why) = self.plan_payment(stakes, demand.is_some()) {
            return Ok(Some(Execution::Withheld(why)));
        }
        match demand.filter(|_| stakes.spend.is_none()) {
            Some(demand) => self.await_approval(demand, verdict, stakes).await,
            None => Ok(None),
        }
    }

    /// How a call ends whose claims the store refused.
    pub(super) async fn turn_back(
        &self,
        refusal: custody_store::Refusal,
        stakes: &mut Stakes<'a>,
    ) -> Result<Execution> {
        let payment = stakes.payment.take();
        Ok(Execution::Withheld(match (refusal, payment) {
            (custody_store::Refusal::Exists(earlier), Some(payment)) => {
                return self.repeat(&payment, &earlier, stakes).await;
            }
            (custody_store::Refusal::OverBudget, Some(payment)) => {
                let operation::BudgetPeriod { id, period, .. } = &payment.reservation.budget;
                Refusal::OverBudget { budget: format!("{id:?}"), period: period.clone() }
            }
            _ => {
                stakes
                    .approval
                    .iter_mut()
                    .for_each(|(_, it)| it.verdict = Err(ApprovalError::Spent));
                Refusal::ApprovalNotConsumed { why: ApprovalError::Spent.to_string() }
            }
        }))
    }

    /// The last step before the call goes out. An error is the reason for withholding it.
    pub(super) async fn commit_stakes(&self, stakes: &mut Stakes<'a>) -> Result<(), Refusal> {
        let Some((demand, record)) = &mut stakes.approval else { return Ok(()) };
        stakes.used_file = self.consume(*demand, record).await?;
        Ok(())
    }

    fn plan_payment(&self, stakes: &mut Stakes<'a>, needs_approval: bool) -> Result<(), Refusal> {
        let settings = self.active.settings();
        let rule = settings.operations.as_ref().and_then(|it| it.rule(&self.call.name));
        if rule.is_none() && !needs_approval {
            return Ok(());
        }
        // Neither a human's time nor a budget is spent on a call that cannot go out.
        let tool = self.tool.as_deref().ok_or(Refusal::NotOffered)?;
        let claims = self.held.grant.claims();
        let order = Order {
            tool,
            principal: &claims.principal,
            agent: &claims.agent,
            party: self.upstream_party(),
            args: &self.args,
            id: &self.call.meta[operations::META_KEY],
            receipt: self.id,
            time: self.arrived,
        };
        let payment = rule.map(|rule| Payment::new(self.gateway, settings, rule, &order));
        stakes.payment = payment.transpose().map_err(not_forwarded)?;
        Ok(())
    }

    async fn await_approval(
        &self,
        demand: Demand<'a>,
        verdict: &mut Verdict<'_>,
        stakes: &mut Stakes<'a>,
    ) -> Result<Option<Execution>> {
        // A retry is never sent, so no human is asked about it.
        let payment = stakes.payment.take();
        if let Some(payment) = &payment
            && let Some(earlier) = self.gateway.store().operation(payment.reservation.key).await?
        {
            return self.repeat(payment, &earlier, stakes).await.map(Some);
        }
        let ending = match self.ask_a_human(demand).await? {
            Asked::Answered(request, record) => {
                stakes.approval = Some((demand, *record));
                stakes.accept(verdict, Some(request), "")
            }
            Asked::Refused(cause, more) => {
                stakes.approval.iter_mut().for_each(|(_, it)| it.verdict = Err(cause.clone()));
                stakes.accept(verdict, None, &more)
            }
            Asked::Pending(request) => {
                stakes.request = Some(request);
                Some(Execution::Withheld(Refusal::ApprovalPending { request }))
            }
        };
        stakes.payment = payment.filter(|_| ending.is_none());
        Ok(ending)
    }

    async fn repeat(
        &self,
        payment: &Payment<'_>,
        earlier: &Operation,
        stakes: &mut Stakes<'a>,
    ) -> Result<Execution> {
        stakes.retry = self.retry(payment, earlier).await?;
        Ok(Execution::Withheld(match stakes.retry {
            Some(_) => Refusal::OperationRepeated,
            None => Refusal::OperationIdReused,
        }))
    }
}

impl Stakes<'_> {
    /// Readies an approval that holds to be spent; otherwise denies the call, saying `more`.
    fn accept(
        &mut self,
        verdict: &mut Verdict<'_>,
        request: Option<Uuid>,
        more: &str,
    ) -> Option<Execution> {
        match &self.approval.as_ref()?.1.verdict {
            Ok(approval) => {
                self.spend = Some(Spend::Approval {
                    id: approval.approval_id,
                    issued_at: approval.issued_at,
                    request,
                })
            }
            Err(why) => verdict.overrule(Refusal::ApprovalRejected { why: format!("{why}{more}") }),
        }
        verdict.refusal().map(Execution::Denied)
    }

    pub fn claims(&self) -> Claims {
        Claims {
            approval: self.spend,
            operation: self.payment.as_ref().map(|it| it.reservation.clone()),
        }
    }

    /// The predicate's `approval` and `operation`, as they stand.
    pub fn parts(&self) -> [(&'static str, Option<Object>); 2] {
        [
            (field::APPROVAL.key(), self.approval.as_ref().map(|(_, record)| record.to_object())),
            (field::OPERATION.key(), self.operation().map(operation::Record::to_object)),
        ]
    }

    /// How the call ended, given the upstream's `answer`. A payment that never left is withheld, since
    /// no provider will ever have a record that could settle it.
    pub fn ending(&self, answer: Result<Object, CallError>) -> Execution {
        match answer {
            Err(CallError::NotSent(why)) if self.payment.is_some() => {
                Execution::Withheld(not_forwarded(why))
            }
            answer => execution::from_answer(answer),
        }
    }

    /// Notes how the call that was begun has ended.
    pub fn conclude(&mut self, execution: &Execution) {
        if let Some(file) = self.used_file.as_ref().filter(|_| !execution.status().is_forwarded()) {
            // The store gives the approval back. If this fails, it just stays used.
            std::fs::remove_file(file).ok();
        }
        let Some(payment) = &mut self.payment else { return };
        payment.details.record.status = match execution {
            Execution::Denied(_) | Execution::Withheld(_) => Status::Failed,
            Execution::Answered(result) if result["isError"].as_bool() != Some(true) => {
                payment.status_after(Some(result))
            }
            _ => payment.status_after(None),
        };
    }

    /// The result that a retry gets in place of its own.
    pub fn earlier_result(&self) -> Option<Object> {
        Some(self.retry.as_ref()?.result.clone())
    }

    /// What the agent is told in `_meta`.
    pub fn for_agent(&self) -> Object {
        (self.retry.as_ref().map(|retry| retry.meta.clone()).unwrap_or_default())
            .with_some("agent-custody/approval-request", self.request)
            .with_some(operations::META_KEY, self.operation().map(operation::Record::to_object))
    }

    /// What the upstream is told in `_meta`.
    pub fn for_upstream(&self) -> Option<Json> {
        let operation::Record { id, idempotency_key, .. } = self.payment.as_ref()?.details.record;
        Some(object! { "id": id, "idempotencyKey": idempotency_key }.into())
    }

    fn operation(&self) -> Option<&operation::Record> {
        let first = self.payment.as_ref().map(|payment| &payment.details.record);
        first.or(self.retry.as_ref().map(|retry| &retry.record))
    }
}

fn not_forwarded(why: impl std::fmt::Display) -> Refusal {
    Refusal::OperationNotSent { why: why.to_string() }
}
