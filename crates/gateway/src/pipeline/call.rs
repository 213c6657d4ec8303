//! What is known of a tool call when it arrives. No phase of the pipeline changes it.

use std::mem;
use std::sync::Arc;
use std::time::Instant;

use custody_evidence::capture::Capture;
use custody_evidence::{Digest, Json, Object, Time, object};
use custody_protocol::upstream::{ArgumentError, Party, Request, Tool, Upstreams};
use custody_protocol::{Call, Method, Relay, Response, RpcError};
use custody_settings::Settings;
use uuid::Uuid;

use super::Rounds;
use crate::active_config::ActiveConfig;
use crate::grants::{CredentialScanner, VerifiedGrant};
use crate::redaction::Redaction;
use crate::{Caller, Gateway};

/// MCP's names have at most 128 characters. A denied name is stored too, so it must be bounded.
const MAX_NAME_BYTES: usize = 256;

pub struct ToolCall {
    /// The id of its receipt.
    pub id: Uuid,
    pub arrived: Time,
    pub started: Instant,
    /// The request as the agent sent it, except that its arguments have moved to `args`.
    pub request: Call,
    /// The one value that the policy, the upstream and the receipt all see.
    pub args: Json,
    /// Why the tool's fixed arguments are not all in `args`.
    pub argument_error: Option<ArgumentError>,
    pub caller: Arc<Caller>,
    /// The one of the caller's grants that the call is checked against.
    pub grant: Arc<VerifiedGrant>,
    /// The call keeps the settings and the policy that were in force when it arrived.
    pub config: Arc<ActiveConfig>,
    /// `None` if no upstream offers the tool.
    pub tool: Option<Arc<Tool>>,
    /// Whether the request held a credential for this gateway. It has been masked.
    pub held_credential: bool,
    /// The receipt of the round before, in a call of several rounds.
    pub previous_receipt: Option<Uuid>,
    pub redaction: Option<Arc<Redaction>>,
}

impl ToolCall {
    pub fn new(
        gateway: &Gateway,
        caller: &Arc<Caller>,
        mut request: Call,
    ) -> Result<Self, RpcError> {
        if request.name.len() > MAX_NAME_BYTES {
            let problem = format!("a tool's name has at most {MAX_NAME_BYTES} bytes");
            return Err(RpcError::invalid_params(problem));
        }
        let (config, arrived) = (gateway.config(), Time::now());
        if let Some(original) = gateway.original_name(&request.name, config.settings()) {
            request.name = original;
        }
        let scanner = CredentialScanner { verifier: &gateway.credentials, config: &config, caller };
        let held_credential = scanner.mask_call(&mut request);
        let tool = find_tool(gateway, &request, &config);
        tool.iter().for_each(|tool| tool.restore_argument_names(&mut request.arguments));
        Ok(Self {
            id: Uuid::new_v4(),
            started: Instant::now(),
            args: mem::take(&mut request.arguments).shared().into(),
            argument_error: None,
            caller: caller.clone(),
            grant: gateway.grant_for(caller, &request.name, &config.snapshot, arrived).clone(),
            tool,
            previous_receipt: None,
            redaction: Redaction::under(&config),
            arrived,
            request,
            config,
            held_credential,
        })
    }

    /// Looks for a tool that is not known for certain yet. Its upstream may be starting, and its pin is
    /// to be checked against what it offers now. Or only this kind of client is offered the tool, and
    /// has listed it on another replica.
    pub async fn find_tool_again(&mut self, gateway: &Gateway) {
        if let Some(tool) = &self.tool {
            self.request.relay.cancel.run_until_cancelled(tool.wait_for_upstream()).await;
        }
        gateway.list_variants(&self.caller, self.request.profile).await;
        self.tool = find_tool(gateway, &self.request, &self.config);
    }

    pub fn take_arguments(&mut self) -> Object {
        mem::take(&mut self.args).into_object().unwrap_or_default()
    }

    /// Links the call to the round before it, if the client has sent that round's state.
    pub fn resume(&mut self, rounds: &Rounds) -> Result<(), RpcError> {
        let mut round = mem::take(&mut self.request.relay.round);
        let resumed = rounds.resume(&mut round, || self.fingerprint());
        self.previous_receipt = resumed.map_err(|it| RpcError::invalid_params(it.to_string()))?;
        self.request.relay.round = round;
        Ok(())
    }

    /// What the client has answered a legacy upstream during the call. That reached the upstream, so
    /// it is evidence too. An answer that may have been for a private tool is left to that one's receipt.
    pub fn take_responses(&self, upstreams: &Upstreams) -> Option<Json> {
        let responses = self.request.relay.client.as_ref()?.take_responses();
        let is_private_sibling = |other: &Arc<Tool>| {
            self.tool.as_ref().is_some_and(|own| own.upstream == other.upstream)
                && self.config.capture(&other.name, true).is_some()
        };
        let record = |Response { method, result, is_ambiguous }| {
            let is_left_out = is_ambiguous
                && self.capture().is_none()
                && upstreams.every_tool().iter().any(is_private_sibling);
            let result = (!is_left_out).then_some(result);
            let record = object! {"method": method}.with_some("result", result);
            record.with_some("ambiguous", is_ambiguous.then_some(true))
        };
        (!responses.is_empty()).then(|| responses.into_iter().map(record).collect())
    }

    /// How much has been redacted of what the upstream has said.
    pub fn take_redacted(&self) -> Option<Json> {
        self.redaction.as_ref()?.take_counts()
    }

    /// The tool's name, as grants and rules spell it.
    pub fn name(&self) -> &str {
        &self.request.name
    }

    pub fn settings(&self) -> &Settings {
        self.config.settings()
    }

    /// What the call's receipt keeps private, if anything.
    pub fn capture(&self) -> Option<Capture> {
        self.config.capture(self.name(), self.tool.is_some())
    }

    /// A request to an upstream on behalf of this call: the call itself, or the lookup of a fact.
    pub fn upstream_request<'a>(&'a self, args: &'a Object, relay: &'a Relay) -> Request<'a> {
        Request {
            meta: object! {
                "agent-custody/receipt": self.id,
                "agent-custody/agent": &self.grant.agent,
                "agent-custody/principal": &self.grant.principal,
            },
            subject_token: self.caller.subject_token(),
            caller_secrets: Some(&self.caller.secrets),
            filter: self.redaction.clone().map(Redaction::into_filter),
            party: Some(self.upstream_party()),
            ..Request::new(args, relay)
        }
    }

    /// Whose session at an upstream the call, its lookups and its reconciliation use.
    pub fn upstream_party(&self) -> Party {
        party_of(&self.caller, &self.grant, &self.request)
    }

    /// Who calls, in terms that outlast the renewal of a grant.
    pub fn sender(&self) -> Object {
        let resource = self.grant.claims().resource.as_ref();
        let grant = resource.map_or_else(|| self.grant.digest().into(), Json::from);
        object! { "caller": self.caller.record(), "grant": grant }
    }

    /// What consumed facts belong to. For a client without sessions, that is all its calls under the grant.
    pub fn session(&self) -> Digest {
        self.sender().with("session", self.request.session.as_ref()).digest()
    }

    /// Identifies the call across its rounds, and across the repeats that wait for one approval.
    pub fn fingerprint(&self) -> Digest {
        self.sender().with("tool", self.name()).with("args", &self.args).digest()
    }
}

/// Whose session at an upstream a `request` of `caller` uses.
pub fn party_of(caller: &Caller, grant: &VerifiedGrant, request: &Call) -> Party {
    Party { is_alone: request.is_over_stdio, client: request.profile, ..caller.party(grant) }
}

fn find_tool(gateway: &Gateway, request: &Call, config: &ActiveConfig) -> Option<Arc<Tool>> {
    let tool = match request.method {
        Method::ReadResource | Method::GetPrompt => {
            gateway.upstreams.built_in().into_iter().find(|tool| tool.name == request.name)
        }
        _ => gateway.find_tool(&request.name, request.profile, config),
    };
    // Under a name from before an edit, a tool would miss the guards that were renamed with it.
    tool.filter(|tool| tool.is_named_as_in(&config.settings().upstreams))
}
