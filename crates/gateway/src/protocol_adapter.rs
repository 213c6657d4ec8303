//! Implements the traits through which the MCP and A2A servers of `custody_protocol` use the gateway.

use std::sync::Arc;

use custody_evidence::{Digest, Json, Object, Refusal, Secret, Time, object};
use custody_protocol::budget::Reservation;
use custody_protocol::secrets::Filter;
use custody_protocol::upstream::{Party, Upstreams};
use custody_protocol::{
    AgentServer, AuthError, AuthInfo, Call, Channel, Description, Limits, Mirrors, Profile,
    RpcError, ToolServer,
};
use custody_settings::OriginAccess;
use tokio::sync::watch;

use crate::active_config::ActiveConfig;
use crate::grants::{CredentialError, CredentialScanner};
use crate::redaction::Redaction;
use crate::{Caller, Gateway, metrics, pipeline};

/// Room for a form or a sampled text, while one caller's notes stay a small part of the store.
const MAX_NOTE_BYTES: usize = 256 << 10;

impl ToolServer for Gateway {
    type Caller = Arc<Caller>;

    const NAME: &'static str = "agent-custody-gateway";
    const CHECKS_TOKENS: bool = true;
    const IS_RELAY: bool = true;

    async fn authenticate(&self, presented: AuthInfo<'_>) -> Result<Arc<Caller>, AuthError> {
        let config = self.refreshed_config();
        let snapshot = &config.snapshot;
        let mut caller = self
            .credentials
            .authenticate(presented, &config)
            .await
            .map_err(|error| refusal(&error, &config))?;
        // Stdio has no status to refuse with, so there each call is denied, with a receipt.
        if presented.channel == Channel::Stdio {
            return Ok(Arc::new(caller));
        }
        let (now, mut newest_inactive) = (Time::now(), None);
        caller.grants.retain(|grant| match self.revocations.check(grant, snapshot, now) {
            Err(inactive) if inactive.fails_authentication() => {
                newest_inactive.get_or_insert(inactive);
                false
            }
            _ => true,
        });
        match newest_inactive.filter(|_| caller.grants.is_empty()) {
            Some(inactive) => {
                metrics::refusal("grant");
                Err(AuthError::forbidden(inactive.refusal().to_string()))
            }
            None => Ok(Arc::new(caller)),
        }
    }

    fn reservation(&self, caller: &Arc<Caller>) -> Reservation {
        self.isolation.memory.reservation(caller.account())
    }

    fn tools(&self, caller: &Arc<Caller>) -> Vec<Json> {
        self.definitions(caller, None)
    }

    async fn tools_for(&self, caller: &Arc<Caller>, client: Profile) -> Vec<Json> {
        self.list_variants(caller, client).await;
        self.definitions(caller, Some(client))
    }

    fn description(&self, caller: &Arc<Caller>) -> Description {
        self.describe(caller)
    }

    fn notifies(&self) -> bool {
        self.upstreams.features(|_| true).notifies()
    }

    fn identity(&self, caller: &Arc<Caller>) -> Option<Digest> {
        Some(caller.identity())
    }

    async fn call(&self, caller: &Arc<Caller>, call: Call) -> Result<Object, RpcError> {
        pipeline::run(self, caller, call).await
    }

    fn check_access(&self, caller: &Arc<Caller>, scope: Option<&str>) -> Result<(), RpcError> {
        let config = self.config();
        let original = scope.and_then(|name| self.original_name(name, config.settings()));
        let scope = original.as_deref().or(scope);
        let grant =
            self.grant_for(caller, scope.unwrap_or_default(), &config.snapshot, Time::now());
        let refusal = match (self.check_grant_now(grant), scope.filter(|it| !grant.allows(it))) {
            (Err(inactive), _) => inactive.refusal(),
            (Ok(()), Some(tool)) => Refusal::OutOfScope { tool: tool.into() },
            (Ok(()), None) => return Ok(()),
        };
        Err(RpcError::denied(refusal.to_string()))
    }

    fn check_answer(&self, caller: &Arc<Caller>, answer: &Json) -> Result<(), RpcError> {
        self.refuse_credentials(caller, &object! {"answer": answer})
    }

    fn mirrors(&self, caller: &Arc<Caller>, tool: &str) -> Mirrors {
        let original = self.original_name(tool, self.config().settings());
        let tool = original.as_deref().unwrap_or(tool);
        self.upstreams
            .tool(tool)
            .filter(|_| caller.is_granted(tool))
            .map(|tool| tool.mirrors.clone())
            .unwrap_or_default()
    }

    fn tools_changed(&self) -> Option<watch::Receiver<()>> {
        Some(self.changed.subscribe())
    }

    async fn leave_note(
        &self,
        caller: &Arc<Caller>,
        topic: &str,
        note: Object,
    ) -> Result<(), String> {
        let text = note.to_compact();
        if text.len() > MAX_NOTE_BYTES {
            return Err(format!("only up to {MAX_NOTE_BYTES} bytes are passed on to another"));
        }
        let sender = self.notes.blind(caller.identity());
        let (key, sealed) = (self.note_key(caller, topic), self.notes.seal(&text));
        self.store().leave_note(key, sender, sealed).await.map_err(|error| {
            tracing::warn!("cannot pass a client's message on to the other replicas: {error}");
            "the store cannot pass it on to another; send it again".to_owned()
        })
    }

    /// A store that fails is asked again at the next look.
    async fn take_note(&self, caller: &Arc<Caller>, topic: &str) -> Option<Object> {
        let sealed = self.store().take_note(self.note_key(caller, topic)).await.ok()??;
        Json::parse(self.notes.open(&sealed)?).ok()?.into_object()
    }

    fn origin_access(&self, origin: &str) -> OriginAccess {
        self.refreshed_config().settings().allowed_origins.access(origin)
    }

    fn limits(&self) -> Limits {
        self.config().settings().limits
    }
}

impl AgentServer for Gateway {
    fn upstreams(&self) -> &Upstreams {
        &self.upstreams
    }

    fn owner_hash(&self, caller: &Arc<Caller>, tool: &str, text: &str) -> Digest {
        let grant = self.grant_for(caller, tool, &self.config().snapshot, Time::now());
        self.party_hash(caller.party(grant), text)
    }

    fn mask_credentials(&self, caller: &Arc<Caller>, params: &mut Object) -> bool {
        CredentialScanner { verifier: &self.credentials, config: &self.config(), caller }
            .mask_object(params)
    }

    fn filter(&self) -> Option<Arc<dyn Filter>> {
        Redaction::under(&self.config()).map(Redaction::into_filter)
    }

    fn public_url(&self) -> Option<String> {
        self.config().settings().identity.public_url.clone()
    }

    fn subject_token<'a>(&self, caller: &'a Arc<Caller>) -> Option<&'a Secret> {
        caller.subject_token()
    }
}

impl Gateway {
    pub(crate) fn party_hash(&self, party: Party, text: &str) -> Digest {
        self.owners.blind(Digest::of(format!("{} {text}", party.id)))
    }

    /// For what goes to an upstream without passing the pipeline, which would do this check.
    pub(crate) fn refuse_credentials(
        &self,
        caller: &Arc<Caller>,
        message: &Object,
    ) -> Result<(), RpcError> {
        match self.mask_credentials(caller, &mut message.clone()) {
            true => Err(pipeline::credential_refusal()),
            false => Ok(()),
        }
    }

    fn note_key(&self, caller: &Caller, topic: &str) -> Digest {
        self.notes.blind(object! { "owner": caller.identity(), "topic": topic }.digest())
    }
}

/// A 401 sends the client to sign in, which helps only if it has no good token and there is a place to get one.
fn refusal(error: &CredentialError, config: &ActiveConfig) -> AuthError {
    metrics::refusal("credential");
    let could_sign_in = matches!(error, CredentialError::Missing | CredentialError::Token(_));
    let challenge =
        config.authenticators().filter(|_| could_sign_in).find_map(|issuer| issuer.challenge());
    AuthError { reason: error.to_string(), challenge }
}
