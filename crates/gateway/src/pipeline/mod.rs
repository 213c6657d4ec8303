//! One call, from its arrival to its answer.
//!
//! ```text
//! grant, scope -> facts -> Cedar -> capture the request -> intent stored
//!   -> (precommit: authorization logged) -> grant again -> forward
//!   -> capture the result -> sign -> receipt stored -> logged -> answer
//! ```

mod consumed;
mod decide;
mod draft;
mod execution;
mod facts;
mod rounds;

use std::sync::Arc;
use std::time::Instant;

use custody_evidence::receipt::Bundle;
use custody_evidence::{Digest, Json, Object, Time, object};
use custody_protocol::upstream::{Request, Tool};
use custody_protocol::{Call, RpcError, error_result};
use custody_store::InFlight;
use uuid::Uuid;

pub(crate) use consumed::Consumed;
use decide::Verdict;
use draft::Draft;
use execution::Execution;
pub(crate) use rounds::Rounds;

use crate::gateway::Active;
use crate::grants::Held;
use crate::recorder::Recorded;
use crate::{Caller, Gateway, metrics};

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
    /// `None` if no upstream offers the tool.
    tool: Option<Arc<Tool>>,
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
        let arrived = Time::now();
        let mut passage = Self {
            held: gateway.grant_for(caller, &call.name, &active.snapshot, arrived),
            tool: gateway.upstreams.tool(&call.name),
            args: std::mem::take(&mut call.arguments).into(),
            id: Uuid::new_v4(),
            previous: None,
            started: Instant::now(),
            gateway,
            active,
            caller,
            call,
            arrived,
        };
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
        recorder.announce_grant(self.held).await?;
        let verdict = self.decide().await;
        let consumed = self.gateway.consumed.so_far(recorder.store(), || self.session()).await?;
        let mut draft = Draft::new(self, &verdict, consumed);
        if let Some(reason) = verdict.refusal() {
            let execution = Execution::Denied(reason);
            let recorded = recorder
                .record(draft.finish(&execution, recorder.key()), self.traceparent())
                .await?;
            return Ok(self.answer(execution, &recorded));
        }
        let precommits =
            verdict.decision.allowed && self.active.settings().precommits(&self.call.name);
        let (call, authorized) = recorder.begin(draft.intent(precommits, recorder.key())).await?;
        let execution = self.execute(&verdict, &mut draft, authorized).await;
        Ok(self.conclude(&call, draft, execution).await)
    }

    async fn execute(
        &self,
        verdict: &Verdict<'_>,
        draft: &mut Draft,
        authorized: Result<Option<Bundle>, String>,
    ) -> Execution {
        match authorized {
            Ok(Some(bundle)) => draft.embed_authorization(&bundle),
            Ok(None) => {}
            Err(_) if !verdict.enforced => {}
            Err(why) => {
                return Execution::Withheld(format!(
                    "the log did not commit the authorization, so the call was not forwarded: {why}"
                ));
            }
        }
        // Lookups and the log take time, in which the grant may have ended.
        if let Err(lapse) = self.gateway.standing_now(&self.held.grant) {
            return Execution::Withheld(format!(
                "the delegation grant {lapse} before the call was forwarded"
            ));
        }
        let Some(tool) = &self.tool else { return Execution::unoffered() };
        let observed = verdict.lookups.iter().map(|lookup| (&lookup.fact.name, &lookup.value));
        let meta = self.upstream_meta().with("agent-custody/observed", Object::from_iter(observed));
        let request =
            Request { meta, subject_token: self.caller.subject_token(), ..self.request() };
        tool.call(request).await.into()
    }

    async fn conclude(&self, call: &InFlight, draft: Draft, execution: Execution) -> Object {
        let recorder = &self.gateway.recorder;
        let recorded = recorder
            .finish(call, draft.finish(&execution, recorder.key()), self.traceparent())
            .await;
        if let served @ [_, ..] = execution.served_facts()
            && let Err(error) =
                self.gateway.consumed.add(recorder.store(), self.session(), served).await
        {
            tracing::error!(receipt = %self.id, "later receipts will lack the facts that this call served: {error}");
        }
        self.answer(execution, &recorded)
    }

    fn answer(&self, execution: Execution, recorded: &Recorded) -> Object {
        metrics::call(self.tool.as_deref(), execution.status(), self.started.elapsed());
        let is_logged = recorded.proof.is_some();
        let mut result =
            if self.active.settings().strict && !is_logged && execution.status().is_forwarded() {
                error_result(format!(
                    "The call was forwarded, but the log has not taken its receipt (receipt {})",
                    self.id
                ))
            } else {
                execution.into_result(self.id)
            };
        if custody_protocol::is_unfinished(&result) {
            self.gateway.rounds.suspend(&mut result, self.fingerprint(), self.id);
        }
        let meta = result.child("_meta");
        meta.retain(|key, _| {
            !key.starts_with("agent-custody/") || execution::UPSTREAM_KEYS.contains(&key)
        });
        meta.insert("agent-custody/receipt", self.id);
        if !is_logged {
            meta.insert("agent-custody/log-pending", true);
        }
        result
    }

    fn request(&self) -> Request<'_> {
        Request::new(self.args.as_object().expect("the arguments are an object"), &self.call.relay)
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
