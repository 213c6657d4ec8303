//! Whether a call needs a human's approval, and whether it has one.

use custody_evidence::approval::{ApprovalError, Call, Record};
use custody_evidence::{Json, Refusal, Time};
use custody_settings::{ApprovalTerms, Approvals};
use custody_store::Spend;
use uuid::Uuid;

use super::{Cause, Evaluation, ToolCall};

const META_KEY: &str = "agent-custody/approval";

/// Where a call stands with its approval. A [`Record`] is what the receipt says of that.
pub enum Approval {
    NotRequired,
    /// The call is a later round. The receipt of its first round has the approval.
    FromEarlierRound(Uuid),
    /// The call came without one.
    Missing(Record),
    /// An approver has been asked in this request, and has not decided.
    Pending(Record, Uuid),
    /// There is no valid approval. The text adds to the reason that the record has.
    Rejected(Record, String),
    /// There is a valid approval, which the store has yet to mark as spent.
    Valid(Record, Spend),
}

/// The settings that apply to the approvals of one call.
#[derive(Clone, Copy)]
pub struct Requirement<'a> {
    call: &'a ToolCall,
    pub settings: &'a Approvals,
    terms: ApprovalTerms<'a>,
}

impl<'a> Requirement<'a> {
    /// `None` if no approval rule names the call's tool.
    pub fn of(call: &'a ToolCall) -> Option<Self> {
        let settings = call.settings().approvals.as_ref()?;
        Some(Self { call, settings, terms: settings.terms(call.name())? })
    }

    /// The call as an approval describes it.
    pub fn subject(&self) -> Call<'a> {
        let claims = self.call.grant.claims();
        Call {
            principal: &claims.principal,
            agent: &claims.agent,
            tool: self.call.name(),
            args: &self.call.args,
            fields: self.terms.fields,
        }
    }

    pub fn check(&self, envelope: Option<&Json>, time: Time) -> Record {
        self.settings.requirement(self.terms.approvers).check(envelope, &self.subject(), time)
    }
}

impl Approval {
    /// Checks the approval in the call's `_meta`, if the call needs one.
    pub fn presented_with(call: &ToolCall, evaluation: &Evaluation<'_>) -> Self {
        let is_needed =
            |_: &_| call.config.conditions.cover(call.settings(), &evaluation.query(call));
        let Some(requirement) = Requirement::of(call).filter(is_needed) else {
            return Self::NotRequired;
        };
        let presented = call.request.meta.get(META_KEY);
        let record = requirement.check(presented, call.arrived);
        if presented.is_some() { Self::checked(record, None) } else { Self::Missing(record) }
    }

    /// An approval that came with the call, or else in answer to `request`.
    pub fn checked(record: Record, request: Option<Uuid>) -> Self {
        let Ok(approval) = &record.verdict else { return Self::Rejected(record, String::new()) };
        let (id, issued_at) = (approval.approval_id, approval.issued_at);
        Self::Valid(record, Spend::Approval { id, issued_at, request })
    }

    pub fn rejected(mut record: Record, cause: ApprovalError, detail: &str) -> Self {
        record.verdict = Err(cause);
        Self::Rejected(record, detail.to_owned())
    }

    pub fn or_from_first_round(self, call: &ToolCall) -> Self {
        match call.previous_receipt {
            Some(previous) if !matches!(self, Self::NotRequired) => {
                Self::FromEarlierRound(previous)
            }
            _ => self,
        }
    }

    /// What it becomes when the store finds that another call has spent it.
    pub fn spent(self) -> Self {
        match self {
            Self::Valid(record, _) => Self::rejected(record, ApprovalError::Spent, ""),
            other => other,
        }
    }

    /// Why it stops the call, if it does.
    pub(super) fn rejection(&self) -> Option<Cause> {
        match self {
            Self::Rejected(Record { verdict: Err(cause), .. }, detail) => {
                let why = format!("{cause}{detail}");
                Some(Cause::ApprovalRejected(Refusal::ApprovalRejected { why }))
            }
            &Self::Pending(_, request) => {
                Some(Cause::Withheld(Refusal::ApprovalPending { request }))
            }
            _ => None,
        }
    }

    pub fn pending_request(&self) -> Option<Uuid> {
        if let Self::Pending(_, request) = self { Some(*request) } else { None }
    }

    /// What the store marks as spent when it admits the call.
    pub fn spend(&self) -> Option<Spend> {
        match self {
            Self::Valid(_, spend) => Some(*spend),
            Self::FromEarlierRound(previous) => Some(Spend::RoundAfter(*previous)),
            _ => None,
        }
    }

    pub fn record(&self) -> Option<&Record> {
        match self {
            Self::NotRequired | Self::FromEarlierRound(_) => None,
            Self::Missing(it)
            | Self::Pending(it, _)
            | Self::Rejected(it, _)
            | Self::Valid(it, _) => Some(it),
        }
    }

    pub fn into_record(self) -> Option<Record> {
        if let Self::Valid(record, _) = self { Some(record) } else { None }
    }
}
