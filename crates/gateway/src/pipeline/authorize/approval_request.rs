//! Asks an approver about a call that came without an approval, and waits a while for the answer.

use std::time::Duration;

use custody_evidence::Time;
use custody_evidence::approval::{self, ApprovalError, Record};
use custody_evidence::receipt::Summary;
use custody_settings::Approvals;
use custody_store::{Request, RequestState, Result};
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::approval::{Approval, Requirement};
use super::{Authorizer, ToolCall};
use crate::approvals::{Contents, webhook};

/// The approver's decision may reach another process, so a waiting call polls the store.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

impl Authorizer<'_> {
    /// Stores the call as a request, or finds the request of an identical call.
    pub(super) async fn request_approval(
        &self,
        call: &ToolCall,
        missing: Record,
    ) -> Result<Approval> {
        let requirement = Requirement::of(call).expect("only a rule makes an approval missing");
        let rejected = |cause, detail: &str| Approval::rejected(missing.clone(), cause, detail);
        let subject = requirement.subject();
        if let Err(cannot_be_approved) =
            approval::Approval::of(&subject, call.arrived, Duration::ZERO)
        {
            return Ok(rejected(cannot_be_approved, ""));
        }
        let Some(request) = self.open_request(call, requirement.settings).await? else {
            let detail = ", and this agent has too many requests waiting";
            return Ok(rejected(ApprovalError::Missing, detail));
        };
        let (id, expires) = (request.summary.id, request.expires);
        let request = self.wait(call, request, requirement.settings.wait).await?;
        Ok(match request.and_then(|request| self.approval_requests.open(&request)) {
            Some(Contents::Waiting { .. }) => Approval::Pending(missing, id),
            Some(Contents::Approved(envelope)) => {
                let now = Time::now().max(call.arrived);
                Approval::checked(requirement.check(Some(&envelope.to_json()), now), Some(id))
            }
            Some(Contents::Denied { approver, reason }) => {
                let reason = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
                rejected(ApprovalError::Refused, &format!(" (key {}){reason}", approver.short()))
            }
            None if Time::now() < expires => {
                rejected(ApprovalError::Spent, " by an identical call")
            }
            None => rejected(ApprovalError::Missing, "; its request has expired"),
        })
    }

    /// `None` if the caller has too many requests waiting.
    async fn open_request(&self, call: &ToolCall, settings: &Approvals) -> Result<Option<Request>> {
        let (store, claims, id) = (self.recorder.store(), call.grant.claims(), Uuid::new_v4());
        let summary = Summary {
            id,
            time: call.arrived,
            agent: claims.agent.clone(),
            principal: claims.principal.clone(),
            tool: call.name().to_owned(),
            status: None,
        };
        let keys = (call.sender().digest(), call.fingerprint());
        let request = self.approval_requests.create(settings, summary, keys, &call.args);
        let request = store.open_request(request).await?;
        if let Some(Request { summary, .. }) = request.as_ref().filter(|it| it.summary.id == id) {
            self.disk.charge(call.caller.account(), call.args.size().bytes, store.volume());
            tracing::info!(request = %id, tool = summary.tool, "a call waits for approval");
            let args = (!call.settings().is_private(&summary.tool)).then_some(&call.args);
            settings.webhook.iter().for_each(|url| webhook::notify(url, summary, args));
        }
        Ok(request)
    }

    /// The request once it is decided, the time is up or the client has left. `None` if it is gone.
    async fn wait(
        &self,
        call: &ToolCall,
        mut request: Request,
        timeout: Duration,
    ) -> Result<Option<Request>> {
        let (deadline, cancel) = (Instant::now() + timeout, &call.request.relay.cancel);
        while request.state == RequestState::Pending && Instant::now() < deadline {
            if cancel.run_until_cancelled(sleep(POLL_INTERVAL)).await.is_none() {
                break;
            }
            let Some(current) = self.recorder.store().request(request.summary.id).await? else {
                return Ok(None);
            };
            request = current;
        }
        Ok(Some(request))
    }
}
