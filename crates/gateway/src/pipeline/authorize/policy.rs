//! Evaluates a call: checks its grant and its tool's pin, looks up facts, and asks the Cedar policy.

use custody_evidence::history::Entry;
use custody_evidence::receipt::build::{CallRecord, PolicyDecision, PolicyRecord};
use custody_evidence::receipt::field;
use custody_evidence::{Json, Object, Refusal, Time, approval, capture, operation};
use custody_policy::circumstances::Needs;
use custody_policy::{Condition, Decision, Policy, Query, Rules, history};
use custody_settings::Mode;
use custody_store::Error as StoreError;

use super::facts::{self, Lookup};
use super::{Authorizer, Histories, ToolCall};
use crate::grants::Revocations;
use crate::guards::Pins;
use crate::metrics;
use crate::offer::tool_context;
use crate::pipeline::receipt_draft::set_approval_and_operation;

/// The decision on a call, and what it rests on.
pub struct Evaluation<'a> {
    decision: Decision,
    /// False in observe mode, unless the call is refused for a reason that holds there too.
    pub is_enforced: bool,
    /// What the candidate policy decides, if it disagrees.
    candidate: Option<Decision>,
    /// Empty if any lookup failed.
    lookups: Vec<Lookup<'a>>,
    /// `context.facts`
    pub facts: Json,
    /// `context.caller`
    caller: Json,
    /// What the rules read of the tool, the time and the history.
    circumstances: Json,
    /// What the call has added to counters.
    pub counts: Vec<Entry>,
}

impl<'a> Evaluation<'a> {
    pub async fn of(call: &'a ToolCall, authorizer: &Authorizer<'_>) -> Result<Self, StoreError> {
        let Authorizer { revocations, upstreams, histories, .. } = authorizer;
        let pins = Pins::new(call.settings(), upstreams);
        if let Err(refusal) = check_access(call, revocations, &pins) {
            return Ok(Self::refused(call, refusal));
        }
        let is_enforced = call.settings().mode == Mode::Enforce;
        let lookups = facts::look_up(call, upstreams, &pins).await;
        let mut undecided = match lookups
            .and_then(|it| Ok(Self { counts: counts(call)?, ..Self::new(call, it) }))
        {
            Ok(undecided) => undecided,
            Err(refusal) => return Ok(Self { is_enforced, ..Self::refused(call, refusal) }),
        };
        if call.config.reads_circumstances() || !undecided.counts.is_empty() {
            // Boxed, so that other calls do not carry this future.
            undecided.circumstances =
                Box::pin(undecided.find_circumstances(call, histories)).await?;
        }
        let (rules, query) = (&call.config.snapshot.rules, undecided.query(call));
        let decision = rules.enforced.decide(&query);
        let candidate = rules.candidate.as_ref().map(|candidate| candidate.decide(&query));
        let candidate = candidate.filter(|candidate| candidate.allowed != decision.allowed);
        report(call, &decision, candidate.as_ref());
        Ok(Self { decision, is_enforced, candidate, ..undecided })
    }

    /// Counts the call, and works out what the rules for its tool read.
    async fn find_circumstances(
        &self,
        call: &ToolCall,
        histories: &Histories<'_>,
    ) -> Result<Json, StoreError> {
        let (config, query, mut needs) = (&call.config, self.query(call), Needs::default());
        let conditions = config.conditions.of_tool(call.settings(), call.name());
        let policies = config.policies().chain(conditions.into_iter().map(Condition::as_policy));
        policies.for_each(|policy| policy.add_needs(&query, &mut needs));
        let history = match needs.history() || !self.counts.is_empty() {
            true => histories.read_and_count(call, &needs, &self.counts).await?,
            false => Object::new(),
        };
        Ok(needs.meet(
            || tool_context(call.tool.as_deref()),
            || config.zone.context(call.arrived),
            || history,
        ))
    }

    /// The evaluation of a call that is refused before the policy is asked.
    pub fn refused(call: &ToolCall, refusal: Refusal) -> Self {
        Self::new(call, Vec::new()).overruled_by(&refusal)
    }

    fn new(call: &ToolCall, lookups: Vec<Lookup<'a>>) -> Self {
        let facts = Json::Object(lookups.iter().map(|it| (&it.fact.name, &it.value)).collect());
        let (decision, caller) = (Decision::default(), call.caller.context());
        Self {
            decision,
            is_enforced: true,
            candidate: None,
            lookups,
            facts,
            caller,
            circumstances: Json::Null,
            counts: Vec::new(),
        }
    }

    /// Denies the call whatever the policy said, and in observe mode too.
    pub fn overruled_by(self, refusal: &Refusal) -> Self {
        let decision = Decision::refused(refusal.to_string());
        Self { decision, is_enforced: true, candidate: None, ..self }
    }

    pub fn is_allowed(&self) -> bool {
        self.decision.allowed
    }

    /// The policy, if the call goes ahead only because that allows it.
    pub fn allowed_by<'c>(&self, call: &'c ToolCall) -> Option<&'c Policy> {
        (self.is_enforced && self.is_allowed()).then_some(&call.config.snapshot.rules.enforced)
    }

    /// Why the call stops here, if it does.
    pub fn denial(&self, call: &ToolCall) -> Option<String> {
        let policy = &call.config.snapshot.rules.enforced;
        (self.is_enforced && !self.is_allowed())
            .then(|| policy.reason_for(&self.decision, &self.query(call)))
    }

    /// The call as Cedar sees it.
    pub fn query<'q>(&'q self, call: &'q ToolCall) -> Query<'q> {
        Query {
            agent: &call.grant.claims().agent,
            tool: call.name(),
            args: &call.args,
            facts: &self.facts,
            grant: &call.grant.context,
            caller: &self.caller,
            circumstances: &self.circumstances,
        }
    }

    /// The lookups, as the capture rules need them.
    pub fn lookups(&self) -> Vec<capture::Lookup<'_>> {
        self.lookups.iter().map(Lookup::for_capture).collect()
    }

    /// The predicate of the call's receipt, without an outcome and with nothing withheld yet.
    pub fn predicate(
        &self,
        call: &ToolCall,
        consumed: &[String],
        approval: Option<&approval::Record>,
        operation: Option<&operation::Record>,
    ) -> Object {
        let ToolCall { grant, caller, request, .. } = call;
        let tool = call.tool.as_deref();
        let has_several_upstreams = call.settings().upstreams.len() > 1;
        let record = CallRecord {
            receipt_id: call.id,
            timestamp: call.arrived,
            issuer: &call.config.issuer,
            principal: &grant.principal,
            principal_keyid: &grant.principal_keyid,
            agent: &grant.agent,
            grant: grant.envelope(),
            caller: caller.record().with_some(field::CALLER_GROUPS.key(), caller.unknown_groups()),
            model: request.meta["agent-custody/model"].as_str(),
            tool: Json::from(&request.name),
            tool_digest: tool.map(|tool| tool.digest),
            upstream: tool.filter(|_| has_several_upstreams).map(|it| Json::from(&it.upstream)),
            args: &call.args,
            facts: self.lookups.iter().map(|it| (&it.fact.name, it.record())).collect(),
            consumed,
            context: self.circumstances.as_object(),
            policy: self.record(&call.config.snapshot.rules),
            // The client's answers reach the upstream, so they are evidence too.
            round: call.previous_receipt.map(|id| (id, request.relay.round.responses.as_ref())),
        };
        let mut predicate = record.into_predicate();
        set_approval_and_operation(&mut predicate, approval, operation);
        predicate
    }

    fn record(&self, rules: &Rules) -> PolicyRecord<'_> {
        let names = self.decision.reasons.iter().filter_map(|id| rules.enforced.rule(id)?.name());
        let candidate = self.candidate.as_ref().zip(rules.candidate.as_ref());
        PolicyRecord {
            decision: summary(&self.decision, &rules.enforced),
            rule_names: names.map(Json::from).collect(),
            errors: &self.decision.errors,
            is_enforced: self.is_enforced,
            candidate: candidate.map(|(decision, policy)| summary(decision, policy)),
        }
    }
}

fn counts(call: &ToolCall) -> Result<Vec<Entry>, Refusal> {
    let history = call.settings().history.as_ref();
    history.map_or(Ok(Vec::new()), |it| history::counts(it, call.name(), &call.args, Time::now()))
}

/// The checks that hold in observe mode too.
fn check_access(
    call: &ToolCall,
    revocations: &Revocations,
    pins: &Pins<'_>,
) -> Result<(), Refusal> {
    let in_force = revocations.check(&call.grant, &call.config.snapshot, call.arrived);
    in_force.map_err(|inactive| inactive.refusal())?;
    let tool = || call.name().to_owned();
    if call.held_credential {
        return Err(Refusal::CredentialInRequest { tool: tool() });
    }
    if !call.grant.allows(call.name()) {
        return Err(Refusal::OutOfScope { tool: tool() });
    }
    if call.tool.as_ref().is_some_and(|tool| !pins.accept(tool)) {
        return Err(Refusal::PinMismatch { tool: tool() });
    }
    Ok(())
}

/// Tells the gateway's operators. Arguments and error texts may be private, so neither is logged.
fn report(call: &ToolCall, decision: &Decision, candidate: Option<&Decision>) {
    if let Some(candidate) = candidate {
        metrics::candidate_disagreement(call.tool.as_deref(), candidate.verdict());
    }
    if !decision.allowed {
        let policy = &call.config.snapshot.rules.enforced;
        let label =
            |id: &'_ String| policy.rule(id).and_then(|it| it.name()).unwrap_or(id).to_owned();
        let rules = decision.reasons.iter().map(label).collect::<Vec<_>>().join(", ");
        let (tool, errors) = (call.name(), decision.errors.len());
        tracing::info!(receipt = %call.id, tool, rules, errors, "the policy denies a call");
    }
}

fn summary<'a>(decision: &'a Decision, policy: &Policy) -> PolicyDecision<'a> {
    PolicyDecision {
        allowed: decision.allowed,
        digest: policy.digest(),
        reasons: &decision.reasons,
    }
}
