//! One call, from its arrival to its answer.
//!
//! ```text
//! limits -> grant, scope -> facts -> Cedar -> approval -> capture the request
//!   -> one transaction: intent, spent approval, reserved budget
//!   -> (precommit: authorization logged) -> grant again -> forward
//!   -> capture the result -> sign -> receipt stored -> logged -> answer
//! ```

mod approval;
mod consumed;
mod decide;
mod draft;
mod execution;
mod facts;
mod limits;
mod retry;
mod rounds;
mod stakes;

use std::sync::Arc;
use std::time::Instant;

use custody_evidence::receipt::{Bundle, Status};
use custody_evidence::{Digest, Json, Object, Refusal, Time, object};
use custody_protocol::upstream::{Party, Request, Tool};
use custody_protocol::{Call, Ownership, RpcError, error_result};
use custody_store::InFlight;
use uuid::Uuid;

pub(crate) use consumed::Consumed;
use decide::Verdict;
pub(crate) use draft::Draft;
pub(crate) use execution::Execution;
pub(crate) use rounds::Rounds;
use stakes::Stakes;

use crate::gateway::Active;
use crate::grants::{Held, Leaks};
use crate::isolation::Place;
use crate::recorder::{NotStored, Recorded};
use crate::{Caller, Gateway, metrics, operations};

/// MCP's names have at most 128 characters. A denied name is stored too, so it must be bounded.
const MAX_NAME_BYTES: usize = 256;

/// What is known of a call from its arrival on.
pub(crate) struct Passage<'a> {
    gateway: &'a Gateway,
    /// The settings and policy under which the call started, and ends.
    active: &'a Active,
    caller: &'a Caller,
    held: &'a Held,
    /// The request. Its arguments have moved to `args`.
    call: Call,
    /// The one value that the policy, the upstream and the receipt see.
    args: Json,
    /// Whether the request held a credential for this gateway, which is masked by now.
    held_credential: bool,
    /// `None` if no upstream offers the tool.
    tool: Option<Arc<Tool>>,
    /// Its place among the calls that wait for the tool's upstream.
    _place: Option<Place<'a>>,
    /// Keeps an A2A agent's tasks and contexts to their makers.
    ownership: Option<Ownership<'a>>,
    id: Uuid,
    arrived: Time,
    started: Instant,
    /// The receipt of the round before, in a call of several rounds.
    previous: Option<Uuid>,
}

impl<'a> Passage<'a> {
    pub fn new(
        gateway: &'a Gateway,
        active: &'a Active,
        caller: &'a Caller,
        mut call: Call,
    ) -> Result<Self, RpcError> {
        if call.name.len() > MAX_NAME_BYTES {
            return Err(RpcError::invalid_params(format!(
                "a tool's name has at most {MAX_NAME_BYTES} bytes"
            )));
        }
        let held_credential =
            Leaks { admission: &gateway.admission, active, caller }.mask_call(&mut call);
        let arrived = Time::now();
        let held = gateway.grant_for(caller, &call.name, &active.snapshot, arrived);
        // Under a name from before an edit, a tool would miss the guards that were renamed with it.
        let tool = gateway
            .upstreams
            .tool(&call.name)
            .filter(|tool| tool.is_named_as_in(&active.settings().upstreams));
        let granted = tool.as_ref().filter(|tool| held.grant.allows(&tool.name));
        let place = granted.map(|it| gateway.isolation.calls.enter(&it.upstream, caller.account()));
        let mut passage = Self {
            _place: place.transpose().inspect_err(|_| metrics::refusal("upstream"))?,
            held,
            tool,
            ownership: None,
            args: Json::Null,
            held_credential,
            id: Uuid::new_v4(),
            previous: None,
            started: Instant::now(),
            gateway,
            active,
            caller,
            call,
            arrived,
        };
        let arguments = std::mem::take(&mut passage.call.arguments);
        passage.ownership = passage.ownership();
        let arguments = match &mut passage.ownership {
            Some(ownership) => ownership.prepare_arguments(arguments)?,
            None => arguments,
        };
        passage.args = arguments.shared().into();
        let mut round = std::mem::take(&mut passage.call.relay.round);
        let resumed = gateway.rounds.resume(&mut round, || passage.fingerprint());
        passage.previous = resumed.map_err(|error| RpcError::invalid_params(error.to_string()))?;
        passage.call.relay.round = round;
        Ok(passage)
    }

    /// Takes the call through every step and returns the agent's answer.
    pub async fn run(&self) -> Object {
        self.with_evidence().await.unwrap_or_else(|error| {
            tracing::error!("a call was refused because it could not be recorded: {error}");
            metrics::refusal("store");
            error_result(format!("Not executed: {error}"))
        })
    }

    /// Fails only while nothing has been forwarded.
    async fn with_evidence(&self) -> custody_store::Result<Object> {
        let recorder = &self.gateway.recorder;
        let mut verdict = match self.count().await? {
            None => {
                recorder.announce_grant(self.held).await?;
                self.decide().await
            }
            Some(excess) if excess.is_first => Verdict::refused(excess.reason, true),
            Some(excess) => {
                metrics::refusal("limit");
                return Ok(error_result(format!("Denied by policy: {}", excess.reason)));
            }
        };
        let mut stakes = Stakes::default();
        let ending = self.weigh(&mut verdict, &mut stakes).await?;
        let consumed = self.gateway.consumed.so_far(recorder.store(), || self.session()).await?;
        if let Some(execution) = ending {
            return self.refuse(&verdict, &stakes, &consumed, execution).await;
        }
        let mut draft = Draft::new(self, &verdict, &stakes, &consumed, false);
        let precommits =
            verdict.decision.allowed && self.active.settings().precommits(&self.call.name);
        match recorder.begin(draft.intent(precommits, &self.active.key), stakes.claims()).await? {
            Ok((call, authorized)) => {
                let execution = self.execute(&verdict, &mut draft, &mut stakes, authorized).await;
                stakes.conclude(&execution);
                Ok(self.conclude(call, draft, &stakes, execution).await)
            }
            Err(refusal) => {
                let execution = self.turn_back(refusal, &mut stakes).await?;
                self.refuse(&verdict, &stakes, &consumed, execution).await
            }
        }
    }

    /// Ends a call that was never begun.
    async fn refuse(
        &self,
        verdict: &Verdict<'_>,
        stakes: &Stakes<'_>,
        consumed: &[String],
        execution: Execution,
    ) -> custody_store::Result<Object> {
        let recorder = &self.gateway.recorder;
        let draft = Draft::new(self, verdict, stakes, consumed, true);
        let receipt = draft.finish(&execution, &self.active.key);
        self.charge(receipt.envelope.payload().len(), true);
        let recorded = recorder.record(receipt, self.traceparent()).await?;
        Ok(self.answer(execution, stakes, &recorded))
    }

    async fn execute(
        &self,
        verdict: &Verdict<'_>,
        draft: &mut Draft,
        stakes: &mut Stakes<'a>,
        authorized: Result<Option<Bundle>, String>,
    ) -> Execution {
        match authorized {
            Ok(Some(bundle)) => draft.embed_authorization(&bundle),
            Ok(None) => {}
            Err(_) if !verdict.enforced => {}
            Err(why) => {
                return Execution::Withheld(Refusal::AuthorizationNotLogged { why });
            }
        }
        // Lookups and the log take time, in which the grant may have ended.
        if let Err(lapse) = self.gateway.standing_now(&self.held.grant) {
            return Execution::Withheld(Refusal::GrantEnded { state: lapse.to_string() });
        }
        let Some(tool) = &self.tool else { return execution::not_offered() };
        if let Err(why) = self.commit_stakes(stakes).await {
            return Execution::Withheld(why);
        }
        let meta = (self.upstream_meta().with("agent-custody/observed", verdict.facts()))
            .with_some(operations::META_KEY, stakes.for_upstream());
        let payment = stakes.payment.as_ref();
        let key = payment.map(|payment| payment.details.record.idempotency_key.to_string());
        let request = Request {
            meta,
            idempotency_key: key.as_deref(),
            idempotency_header: payment.and_then(|it| it.rule.idempotency_header.as_deref()),
            subject_token: self.caller.subject_token(),
            ..self.request()
        };
        stakes.ending(tool.call(request).await)
    }

    async fn conclude(
        &self,
        call: InFlight,
        draft: Draft,
        stakes: &Stakes<'_>,
        execution: Execution,
    ) -> Object {
        let recorder = &self.gateway.recorder;
        let receipt = draft.amended(stakes).finish(&execution, &self.active.key);
        self.charge(receipt.envelope.payload().len(), false);
        let recorded = match recorder.finish(call, receipt, self.traceparent()).await {
            Err(why) if execution.status().is_forwarded() => return self.answer_unstored(why),
            recorded => recorded.unwrap_or_default(),
        };
        if let served @ [_, ..] = execution::served_facts(&execution)
            && let Err(error) =
                self.gateway.consumed.add(recorder.store(), self.session(), served).await
        {
            tracing::error!(receipt = %self.id, "later receipts will lack the facts that this call served: {error}");
        }
        self.answer(execution, stakes, &recorded)
    }

    /// Counts what the call stores against its caller's share of the disk.
    fn charge(&self, bytes: usize, is_refused: bool) {
        let (account, volume) = (self.caller.account(), self.gateway.store().volume());
        self.gateway.isolation.writes.charge(account, bytes, is_refused, volume);
    }

    /// The call's receipt may come to say that its outcome is unknown, so the agent is told no more.
    fn answer_unstored(&self, why: NotStored) -> Object {
        metrics::call(self.tool.as_deref(), Status::Error, self.started.elapsed());
        let id = self.id;
        let text = format!("The call was forwarded and may have run, but {why} (receipt {id})");
        let meta = object! { "agent-custody/receipt": id, "agent-custody/log-pending": true };
        error_result(text).with("_meta", meta)
    }

    fn answer(&self, execution: Execution, stakes: &Stakes<'_>, recorded: &Recorded) -> Object {
        metrics::call(self.tool.as_deref(), execution.status(), self.started.elapsed());
        let is_logged = recorded.proof.is_some();
        let must_be_logged = self.active.settings().strict || stakes.payment.is_some();
        let mut result = if must_be_logged && !is_logged && execution.status().is_forwarded() {
            error_result(format!(
                "The call was forwarded, but the log has not taken its receipt (receipt {})",
                self.id
            ))
        } else {
            stakes.earlier_result().unwrap_or_else(|| execution::into_result(execution, self.id))
        };
        if custody_protocol::is_unfinished(&result) {
            self.gateway.rounds.suspend(&mut result, self.fingerprint(), self.id);
        }
        if let Some(ownership) = &self.ownership {
            ownership.tag_result(&mut result);
        }
        let meta = result.child("_meta");
        meta.retain(|key, _| {
            !key.starts_with("agent-custody/") || execution::UPSTREAM_KEYS.contains(&key)
        });
        meta.insert("agent-custody/receipt", self.id);
        stakes.for_agent().into_iter().for_each(|(key, value)| meta.insert(key, value));
        if !is_logged {
            meta.insert("agent-custody/log-pending", true);
        }
        result
    }

    /// A call outside the grant has none, and is left to be denied.
    fn ownership(&self) -> Option<Ownership<'a>> {
        let (gateway, caller, held) = (self.gateway, self.caller, self.held);
        let tool = self.tool.as_ref()?;
        tool.ownership(move |text| gateway.party_hash(caller.party(held), text))
            .filter(|_| held.grant.allows(&tool.name))
    }

    fn request(&self) -> Request<'_> {
        let arguments = self.args.as_object().expect("the arguments are an object");
        Request { party: Some(self.upstream_party()), ..Request::new(arguments, &self.call.relay) }
    }

    /// Whose session at an upstream the call, its lookups and its reconciliation use.
    fn upstream_party(&self) -> Party {
        let Call { session, is_legacy, is_over_stdio, relay, .. } = &self.call;
        // Only a modern upstream's questions reach the client, so one that can be asked stays modern.
        let prefers_legacy = *is_legacy && session.is_some() && relay.capabilities.is_empty();
        Party { is_alone: *is_over_stdio, prefers_legacy, ..self.caller.party(self.held) }
    }

    fn traceparent(&self) -> Option<&str> {
        self.call.meta["traceparent"].as_str()
    }

    fn upstream_meta(&self) -> Object {
        object! {
            "agent-custody/receipt": self.id,
            "agent-custody/agent": &self.held.agent,
            "agent-custody/principal": &self.held.principal,
        }
    }

    /// Who calls, in terms that outlast the renewal of a grant.
    fn party(&self) -> Object {
        let resource = self.held.grant.claims().resource.as_ref();
        let grant = resource.map_or_else(|| self.held.grant.digest().into(), Json::from);
        object! { "caller": self.caller.record(), "grant": grant }
    }

    /// What consumed facts belong to. For a client without sessions, that is all its calls under the grant.
    fn session(&self) -> Digest {
        self.party().with("session", self.call.session.as_ref()).digest()
    }

    /// What all rounds of one call share.
    fn fingerprint(&self) -> Digest {
        self.party().with("tool", &self.call.name).with("args", &self.args).digest()
    }
}
