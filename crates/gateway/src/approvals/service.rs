//! Lets approvers list, approve and deny requests.

use custody_evidence::approval::{Approval, ApprovalError};
use custody_evidence::{Digest, Envelope, Time};
use custody_settings::{Approvals, Settings};
use custody_store::{Request, RequestState, Store};
use uuid::Uuid;

use super::{Action, ActionRequest, Answer, ApprovalRequests, Contents, Pending};
use crate::SealingSecret;

type Result<T> = std::result::Result<T, ActionError>;

/// The most requests in one answer.
const MAX_LISTED: usize = 500;
const MAX_REASON_BYTES: usize = 1000;

/// Why an approver's action failed.
#[derive(Debug, thiserror::Error)]
pub enum ActionError {
    /// The settings have no `approvals`.
    #[error("this gateway has no approval rules")]
    NoRules,
    /// The action needs an approver.
    #[error("only an approver may do that; pass your private key with --key")]
    Unsigned,
    /// Somebody else signed.
    #[error("that key is not among the gateway's approvals.trustedKeys")]
    Untrusted,
    /// The signature is not recent.
    #[error("your clock is minutes away from the gateway's, which says {0}; set it")]
    Stale(Time),
    /// There is no such pending request.
    #[error("request {0} is not pending: it has been decided or has expired")]
    NotPending(Uuid),
    /// The first of two approvers signed again.
    #[error("you have approved this already; it needs another approver's key")]
    SameApprover,
    /// Two approvers acted at once.
    #[error("another approver has just acted on this request; look at it again")]
    Conflict,
    /// The approval does not hold.
    #[error(transparent)]
    Approval(#[from] ApprovalError),
    /// The store failed.
    #[error(transparent)]
    Store(#[from] custody_store::Error),
    /// Anything else, such as a remote gateway's refusal.
    #[error("{0}")]
    Other(String),
}

/// The requests of one gateway.
pub struct ApprovalService<'a> {
    settings: &'a Settings,
    approvals: &'a Approvals,
    store: &'a dyn Store,
    requests: ApprovalRequests,
}

impl<'a> ApprovalService<'a> {
    /// The service of the gateway that has this secret, these settings and this store.
    pub fn new(
        secret: &SealingSecret,
        settings: &'a Settings,
        store: &'a dyn Store,
    ) -> Result<Self> {
        let approvals = settings.approvals.as_ref().ok_or(ActionError::NoRules)?;
        Ok(Self { settings, approvals, store, requests: ApprovalRequests::new(secret) })
    }

    /// Acts for an approver. Somebody else who `may_read` the gateway's receipts can list the
    /// requests, and sees no more of a call than its receipt would show.
    pub async fn answer(&self, request: ActionRequest, may_read: bool) -> Result<Answer> {
        let pending = match request.open(&self.approvals.trusted_keys)? {
            (Action::List(prefix), Some(_)) => self.list(&prefix).await?,
            (Action::List(prefix), None) if may_read => {
                self.list(&prefix).await?.into_iter().map(|it| self.for_reader(it)).collect()
            }
            (Action::Approve(id, approval), Some(_)) => self.approve(id, approval).await?,
            (Action::Deny(id, reason), Some(approver)) => self.deny(id, approver, reason).await?,
            (_, None) => return Err(ActionError::Unsigned),
        };
        Ok(Answer { now: Time::now(), pending })
    }

    async fn list(&self, prefix: &str) -> Result<Vec<Pending>> {
        let ids = self.store.pending_requests().await?.into_iter().map(|summary| summary.id);
        let mut pending = Vec::new();
        for id in ids.filter(|id| id.to_string().starts_with(prefix)).take(MAX_LISTED) {
            pending.extend(self.store.request(id).await?.and_then(|it| self.describe(&it)));
        }
        Ok(pending)
    }

    async fn approve(&self, id: Uuid, envelope: Envelope) -> Result<Vec<Pending>> {
        let (request, pending) = self.find(id).await?;
        let call = pending.call().ok_or(ActionError::NotPending(id))?;
        let one_signer = self.approvals.requirement(1);
        let record = one_signer.check(Some(&envelope.to_json()), &call, Time::now());
        let (approval, envelope) = (record.verdict?, record.envelope.unwrap_or(envelope));
        let signers = envelope.signers(&self.approvals.trusted_keys);
        let (contents, until) = if signers.len() >= pending.required_approvers.into() {
            (Contents::Approved(envelope), Some(approval.expires_at))
        } else if pending.approved_by.is_empty() {
            (Contents::Waiting { args: call.args.clone(), approval: Some(envelope) }, None)
        } else if pending.approved_by == signers {
            return Err(ActionError::SameApprover);
        } else {
            return Err(ActionError::Conflict);
        };
        let amended = self.requests.amended(&request, &contents, until);
        self.replace(request, amended).await
    }

    async fn deny(
        &self,
        id: Uuid,
        approver: Digest,
        reason: Option<String>,
    ) -> Result<Vec<Pending>> {
        if reason.as_ref().is_some_and(|reason| reason.len() > MAX_REASON_BYTES) {
            return Err(ActionError::Other(format!(
                "a reason has at most {MAX_REASON_BYTES} bytes"
            )));
        }
        let (request, _) = self.find(id).await?;
        let amended = self.requests.amended(&request, &Contents::Denied { approver, reason }, None);
        self.replace(request, amended).await
    }

    async fn find(&self, id: Uuid) -> Result<(Request, Pending)> {
        let request = self.store.request(id).await?.ok_or(ActionError::NotPending(id))?;
        let pending = self.describe(&request).ok_or(ActionError::NotPending(id))?;
        Ok((request, pending))
    }

    async fn replace(&self, request: Request, amended: Request) -> Result<Vec<Pending>> {
        let (id, state, pending) = (request.summary.id, amended.state, self.describe(&amended));
        if !self.store.amend_request(amended, request.sealed).await? {
            return Err(ActionError::Conflict);
        }
        if state == RequestState::Decided {
            tracing::info!(request = %id, "an approval request has been decided");
        }
        Ok(pending.into_iter().collect())
    }

    /// `None` unless the request is pending under this key and a rule that still exists.
    fn describe(&self, request: &Request) -> Option<Pending> {
        let Contents::Waiting { args, approval } = self.requests.open(request)? else {
            return None;
        };
        let (call, terms) = (request.summary.clone(), self.approvals.terms(&request.summary.tool)?);
        let is_open = |envelope: &Envelope| {
            Approval::read(envelope).is_ok_and(|approval| approval.covers(Time::now()).is_ok())
        };
        let approval = approval.filter(is_open);
        let signers = approval.iter().flat_map(|it| it.signers(&self.approvals.trusted_keys));
        Some(Pending {
            id: call.id,
            requested_at: call.time,
            expires_at: request.expires,
            principal: call.principal,
            agent: call.agent,
            tool: call.tool,
            args: Some(args),
            fields: terms.fields.cloned(),
            required_approvers: terms.approvers,
            approved_by: signers.collect(),
            approval,
            max_lifetime_seconds: self.approvals.max_lifetime.as_secs(),
        })
    }

    fn for_reader(&self, pending: Pending) -> Pending {
        let is_public = !self.settings.is_private(&pending.tool);
        Pending { args: pending.args.filter(|_| is_public), approval: None, ..pending }
    }
}
