//! A call's approval: the one that it brings, or the one that it waits for.

use std::path::PathBuf;
use std::time::Duration;

use custody_evidence::approval::{Approval, ApprovalError, Call, Record};
use custody_evidence::receipt::Summary;
use custody_evidence::{Digest, Json, Refusal, Time};
use custody_plumbing::files;
use custody_settings::{ApprovalTerms, Approvals};
use custody_store::{Request, RequestState, Result};
use tokio::time::Instant;
use uuid::Uuid;

use super::Passage;
use super::decide::Verdict;
use crate::approvals::{self, Contents};

const META_KEY: &str = "agent-custody/approval";
/// How often a waiting call looks whether it has been decided, which may happen in another process.
const POLL: Duration = Duration::from_millis(250);

/// The approval that this call needs.
#[derive(Clone, Copy)]
pub struct Demand<'a> {
    pub approvals: &'a Approvals,
    terms: ApprovalTerms<'a>,
}

/// What came of asking a human.
pub enum Asked {
    /// The request's approval, checked.
    Answered(Uuid, Box<Record>),
    Pending(Uuid),
    /// There will be none: the cause, and what more there is to say.
    Refused(ApprovalError, String),
}

impl<'a> Passage<'a> {
    pub(super) fn demand(&self, verdict: &Verdict<'_>) -> Option<Demand<'a>> {
        let approvals = self.active.settings().approvals.as_ref()?;
        let terms = approvals.terms(&self.call.name)?;
        let (facts, caller) = (verdict.facts(), self.caller.context());
        let (rules, query) = (approvals.rules(&self.call.name), self.query(&facts, &caller));
        let applies = rules.iter().any(|rule| self.active.conditions.demand_approval(rule, &query));
        applies.then_some(Demand { approvals, terms })
    }

    pub(super) fn presented_approval(&self) -> Option<&Json> {
        self.call.meta.get(META_KEY)
    }

    pub(super) fn check_approval(
        &self,
        demand: Demand<'_>,
        envelope: Option<&Json>,
        time: Time,
    ) -> Record {
        let requirement = demand.approvals.requirement(demand.terms.approvers);
        requirement.check(envelope, &self.as_approved(demand), time)
    }

    /// Stores the call as a request, or finds that of an identical call, and waits a while.
    pub(super) async fn ask_a_human(&self, demand: Demand<'_>) -> Result<Asked> {
        if let Err(unfit) = Approval::of(&self.as_approved(demand), self.arrived, Duration::ZERO) {
            return Ok(Asked::Refused(unfit, String::new()));
        }
        let Some(request) = self.open_request(demand.approvals).await? else {
            let more = ", and this agent has too many requests waiting";
            return Ok(Asked::Refused(ApprovalError::Missing, more.into()));
        };
        let (id, expires) = (request.summary.id, request.expires);
        let contents = self.wait(request, demand.approvals.wait).await?;
        Ok(match contents.and_then(|request| self.gateway.requests.open(&request)) {
            Some(Contents::Waiting { .. }) => Asked::Pending(id),
            Some(Contents::Approved(envelope)) => {
                let now = Time::now().max(self.arrived);
                Asked::Answered(
                    id,
                    self.check_approval(demand, Some(&envelope.to_json()), now).into(),
                )
            }
            Some(Contents::Denied { approver, reason }) => {
                let reason = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
                Asked::Refused(
                    ApprovalError::Refused,
                    format!(" (key {}){reason}", approver.short()),
                )
            }
            None if Time::now() < expires => {
                Asked::Refused(ApprovalError::Spent, " by an identical call".into())
            }
            None => Asked::Refused(ApprovalError::Missing, "; its request has expired".into()),
        })
    }

    /// Notes the approval as used, and returns the file that says so, if the settings ask for one.
    pub(super) async fn consume(
        &self,
        demand: Demand<'_>,
        record: &mut Record,
    ) -> Result<Option<PathBuf>, Refusal> {
        let now = Time::now();
        let rejected = |why: ApprovalError| Refusal::ApprovalEnded { why: why.to_string() };
        record.consume(now).map_err(rejected)?;
        let (Some(dir), Ok(approval)) = (&demand.approvals.used_dir, &record.verdict) else {
            return Ok(None);
        };
        // Gateways that have a store each can still share this directory.
        let id = approval.approval_id;
        let path = dir.join(format!("{}.json", Digest::of(id.to_string())));
        let text = serde_json::json!({"approvalId": id, "receiptId": self.id, "consumedAt": now});
        let created = tokio::task::spawn_blocking(move || {
            files::create(&path, text.to_string()).map(|()| path)
        });
        let why = match created.await.expect("writing a file does not panic") {
            Ok(path) => return Ok(Some(path)),
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {
                ApprovalError::Spent.to_string()
            }
            Err(error) => error.to_string(),
        };
        record.verdict = Err(ApprovalError::Spent);
        Err(Refusal::ApprovalNotConsumed { why })
    }

    async fn open_request(&self, approvals: &Approvals) -> Result<Option<Request>> {
        let claims = self.held.grant.claims();
        let summary = Summary {
            id: Uuid::new_v4(),
            time: self.arrived,
            agent: claims.agent.clone(),
            principal: claims.principal.clone(),
            tool: self.call.name.to_string(),
            status: None,
        };
        let (id, keys) = (summary.id, (self.party().digest(), self.fingerprint()));
        let draft = self.gateway.requests.draft(approvals, summary, keys, &self.args);
        let request = self.gateway.store().open_request(draft).await?;
        if let Some(Request { summary, .. }) = request.as_ref().filter(|it| it.summary.id == id) {
            self.charge(self.args.size().bytes, false);
            tracing::info!(request = %id, tool = summary.tool, "a call waits for approval");
            let args = (!self.active.settings().is_private(&summary.tool)).then_some(&self.args);
            approvals.webhook.iter().for_each(|url| approvals::announce(url, summary, args));
        }
        Ok(request)
    }

    /// The request once it is decided, the time is up or the client has given up; `None` if it is gone.
    async fn wait(&self, mut request: Request, patience: Duration) -> Result<Option<Request>> {
        let (deadline, cancel) = (Instant::now() + patience, &self.call.relay.cancel);
        while request.state == RequestState::Pending && Instant::now() < deadline {
            if cancel.run_until_cancelled(tokio::time::sleep(POLL)).await.is_none() {
                break;
            }
            let Some(current) = self.gateway.store().request(request.summary.id).await? else {
                return Ok(None);
            };
            request = current;
        }
        Ok(Some(request))
    }

    fn as_approved<'c>(&'c self, demand: Demand<'c>) -> Call<'c> {
        let claims = self.held.grant.claims();
        Call {
            principal: &claims.principal,
            agent: &claims.agent,
            tool: &self.call.name,
            args: &self.args,
            fields: demand.terms.fields,
        }
    }
}
