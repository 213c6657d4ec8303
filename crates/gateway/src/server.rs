//! The gateway as the fronts see it.

use custody_evidence::{Digest, Json, Object, Secret, Time, object};
use custody_protocol::upstream::Upstreams;
use custody_protocol::{
    AgentServer, Call, Channel, Limits, Mirrors, Presented, Refusal, RpcError, ToolServer,
};
use tokio::sync::watch;

use crate::gateway::Active;
use crate::grants::Unadmitted;
use crate::pipeline::Passage;
use crate::{Caller, Gateway, metrics};

impl ToolServer for Gateway {
    type Caller = Caller;

    const NAME: &'static str = "agent-custody-gateway";

    async fn authenticate(&self, presented: Presented<'_>) -> Result<Caller, Refusal> {
        let active = self.refreshed();
        let snapshot = &active.snapshot;
        let mut caller = self
            .admission
            .admit(presented, &active)
            .await
            .map_err(|error| refusal(&error, &active))?;
        // Stdio has no status to refuse with, so there each call is denied, with a receipt.
        if presented.channel == Channel::Stdio {
            return Ok(caller);
        }
        let (now, mut newest_lapse) = (Time::now(), None);
        caller.grants.retain(|held| match self.revocations.standing(&held.grant, snapshot, now) {
            Err(lapse) if lapse.shuts_out() => {
                newest_lapse.get_or_insert(lapse);
                false
            }
            _ => true,
        });
        match newest_lapse.filter(|_| caller.grants.is_empty()) {
            Some(lapse) => {
                metrics::refusal("grant");
                Err(Refusal::forbidden(format!("delegation grant {lapse}")))
            }
            None => Ok(caller),
        }
    }

    fn tools(&self, caller: &Caller) -> Vec<Json> {
        let active = self.active();
        let is_granted = |name| caller.grants.iter().any(|held| held.grant.allows(name));
        let tools = self.upstreams.tools();
        tools
            .iter()
            .filter(|tool| is_granted(&tool.name) && active.accepts(tool))
            .map(|tool| tool.definition.clone())
            .collect()
    }

    async fn call(&self, caller: &Caller, call: Call) -> Result<Object, RpcError> {
        Ok(Passage::new(self, &self.active(), caller, call)?.run().await)
    }

    fn mirrors(&self, caller: &Caller, tool: &str) -> Mirrors {
        let is_granted = caller.grants.iter().any(|held| held.grant.allows(tool));
        self.upstreams
            .tool(tool)
            .filter(|_| is_granted)
            .map(|tool| tool.mirrors.clone())
            .unwrap_or_default()
    }

    fn tools_changed(&self) -> Option<watch::Receiver<()>> {
        Some(self.changed.subscribe())
    }

    fn limits(&self) -> Limits {
        self.active().settings().limits
    }
}

impl AgentServer for Gateway {
    fn upstreams(&self) -> &Upstreams {
        &self.upstreams
    }

    /// A task belongs to an agent and not to one grant, so that it outlives a renewal.
    fn task_tag(&self, caller: &Caller, task: &str) -> Digest {
        let grant = &caller.grants[0].grant;
        let owner = object! {
            "agent": &grant.claims().agent,
            "caller": &caller.record()["id"],
            "principal": &grant.claims().principal,
            "signer": grant.principal_key(),
        };
        // Ed25519 is deterministic, so the hash of a signature that is never shown is a keyed hash.
        Digest::of(self.own_key.sign(format!("custody task: {owner} {task}").as_bytes()))
    }

    fn public_url(&self) -> Option<String> {
        self.active().settings().identity.public_url.clone()
    }

    fn subject_token<'a>(&self, caller: &'a Caller) -> Option<&'a Secret> {
        caller.subject_token()
    }
}

/// A 401 sends the client to sign in, which helps only if it has no good token and there is a place to get one.
fn refusal(error: &Unadmitted, active: &Active) -> Refusal {
    metrics::refusal("credential");
    let could_sign_in = matches!(error, Unadmitted::Nothing | Unadmitted::Token(_));
    let challenge =
        active.authenticators().filter(|_| could_sign_in).find_map(|issuer| issuer.challenge());
    Refusal { reason: error.to_string(), challenge }
}
