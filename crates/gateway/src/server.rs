//! The gateway as the fronts see it.

use custody_evidence::{Digest, Json, Object, Secret, Time, object};
use custody_protocol::budget::Reservation;
use custody_protocol::upstream::{Party, Upstreams};
use custody_protocol::{
    AgentServer, AuthError, AuthInfo, Call, Channel, Limits, Mirrors, RpcError, ToolServer,
};
use tokio::sync::watch;

use crate::gateway::Active;
use crate::grants::{Leaks, Unadmitted};
use crate::pipeline::Passage;
use crate::{Caller, Gateway, metrics};

/// Room for a form or a sampled text, while one caller's notes stay a small part of the store.
const MAX_NOTE_BYTES: usize = 256 << 10;

impl ToolServer for Gateway {
    type Caller = Caller;

    const NAME: &'static str = "agent-custody-gateway";

    async fn authenticate(&self, presented: AuthInfo<'_>) -> Result<Caller, AuthError> {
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
                Err(AuthError::forbidden(lapse.refusal().to_string()))
            }
            None => Ok(caller),
        }
    }

    fn reservation(&self, caller: &Caller) -> Reservation {
        self.isolation.memory.reservation(caller.account())
    }

    fn tools(&self, caller: &Caller) -> Vec<Json> {
        let active = self.active();
        let is_granted = |name| caller.grants.iter().any(|held| held.grant.allows(name));
        let (tools, pins) = (self.upstreams.tools(), self.pins(&active));
        tools
            .iter()
            .filter(|tool| is_granted(&tool.name) && pins.accept(tool))
            .map(|tool| tool.definition.clone())
            .collect()
    }

    async fn call(&self, caller: &Caller, call: Call) -> Result<Object, RpcError> {
        let admitted = self.isolation.writes.admit(caller.account(), self.store().volume()).await;
        admitted.inspect_err(|_| metrics::refusal("disk"))?;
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

    async fn leave_note(&self, caller: &Caller, topic: &str, note: Object) -> Result<(), String> {
        let text = note.to_compact();
        if text.len() > MAX_NOTE_BYTES {
            return Err(format!("only up to {MAX_NOTE_BYTES} bytes are passed on to another"));
        }
        let sender = self.notes.blind(owner(caller));
        let (key, sealed) = (self.note_key(caller, topic), self.notes.seal(&text));
        self.store().leave_note(key, sender, sealed).await.map_err(|error| {
            tracing::warn!("cannot pass a client's message on to the other replicas: {error}");
            "the store cannot pass it on to another; send it again".to_owned()
        })
    }

    /// A store that fails is asked again at the next look.
    async fn take_note(&self, caller: &Caller, topic: &str) -> Option<Object> {
        let sealed = self.store().take_note(self.note_key(caller, topic)).await.ok()??;
        Json::parse(self.notes.open(&sealed)?).ok()?.into_object()
    }

    fn limits(&self) -> Limits {
        self.active().settings().limits
    }
}

impl AgentServer for Gateway {
    fn upstreams(&self) -> &Upstreams {
        &self.upstreams
    }

    fn owner_hash(&self, caller: &Caller, tool: &str, text: &str) -> Digest {
        let held = self.grant_for(caller, tool, &self.active().snapshot, Time::now());
        self.party_hash(caller.party(held), text)
    }

    fn mask_credentials(&self, caller: &Caller, params: &mut Object) -> bool {
        Leaks { admission: &self.admission, active: &self.active(), caller }.mask_object(params)
    }

    fn public_url(&self) -> Option<String> {
        self.active().settings().identity.public_url.clone()
    }

    fn subject_token<'a>(&self, caller: &'a Caller) -> Option<&'a Secret> {
        caller.subject_token()
    }
}

impl Gateway {
    pub(crate) fn party_hash(&self, party: Party, text: &str) -> Digest {
        self.owners.blind(Digest::of(format!("{} {text}", party.id)))
    }

    fn note_key(&self, caller: &Caller, topic: &str) -> Digest {
        self.notes.blind(object! { "owner": owner(caller), "topic": topic }.digest())
    }
}

/// Notes belong to a party and not to one grant, so that they outlive a renewal.
fn owner(caller: &Caller) -> Digest {
    caller.party(&caller.grants[0]).id
}

/// A 401 sends the client to sign in, which helps only if it has no good token and there is a place to get one.
fn refusal(error: &Unadmitted, active: &Active) -> AuthError {
    metrics::refusal("credential");
    let could_sign_in = matches!(error, Unadmitted::Nothing | Unadmitted::Token(_));
    let challenge =
        active.authenticators().filter(|_| could_sign_in).find_map(|issuer| issuer.challenge());
    AuthError { reason: error.to_string(), challenge }
}
