//! The typed parts from which a gateway builds a receipt's predicate.
//!
//! Members are listed in canonical order where that is possible, which saves sorting them later.

use uuid::Uuid;

use super::Provenance::{Attested, Claimed, Observed};
use super::field::*;
use super::{Decision, GATEWAY_KIND, Outcome, Predicate, Status};
use crate::{Digest, Json, Object, Refusal, Time, upstream};

/// Builds one part of a predicate from [`Field`]s. A member marked with `?` is left out if it is `None`.
macro_rules! part {
    ($($field:ident: $value:expr),* $(, ?$optional:ident: $option:expr)* $(,)?) => {
        Object::from_distinct(vec![$((Object::key($field.key()), Json::from($value))),*])
            $(.with_some($optional.key(), $option))*
    };
}
pub(crate) use part;

/// What a gateway records of a call before the call has an outcome.
pub struct CallRecord<'a> {
    /// The id of the call's receipt.
    pub receipt_id: Uuid,
    /// When the call arrived.
    pub timestamp: Time,
    /// The gateway, as [`issuer`] describes it.
    pub issuer: &'a Json,
    /// The name of the grant's principal. The names are JSON, so that all calls share the strings.
    pub principal: &'a Json,
    /// The id of the key that signed the grant's first link.
    pub principal_keyid: &'a Json,
    /// The name of the grant's agent.
    pub agent: &'a Json,
    /// The grant's envelope.
    pub grant: &'a Json,
    /// The `CALLER_*` members and the provenance of whoever presented the grant.
    pub caller: Object,
    /// The model that the agent claims to be.
    pub model: Option<&'a str>,
    /// The name of the tool.
    pub tool: Json,
    /// The digest of the tool's definition, if an upstream offers the tool.
    pub tool_digest: Option<Digest>,
    /// The name of the tool's upstream, if the gateway has several.
    pub upstream: Option<Json>,
    /// The arguments.
    pub args: &'a Json,
    /// Each [`fact`] that was looked up, by its name.
    pub facts: Object,
    /// The ids of the facts that upstreams had served to the agent before.
    pub consumed: &'a [String],
    /// What the rules have read of the tool, the time and the history, if anything.
    pub context: Option<&'a Object>,
    /// The decision on the call.
    pub policy: PolicyRecord<'a>,
    /// In a call of several rounds, the receipt of the round before, and the client's answers.
    pub round: Option<(Uuid, Option<&'a Json>)>,
}

impl CallRecord<'_> {
    /// The predicate, without an `execution` and with nothing withheld yet.
    pub fn into_predicate(self) -> Object {
        let round = |(id, responses)| part! { ROUND_PREVIOUS_ID: id, ?ROUND_RESPONSES: responses };
        part! {
            AGENT: part! { AGENT_ID: self.agent, PROVENANCE: Attested },
            CALLER: self.caller,
            CONSUMED: part! { CONSUMED_FACT_IDS: Json::from_iter(self.consumed), PROVENANCE: Observed },
            DELEGATION: part! { DELEGATION_ENVELOPE: self.grant, PROVENANCE: Attested },
            FACTS: self.facts,
            ISSUER: self.issuer,
            MODEL: model(self.model),
            POLICY: self.policy.into_object(),
            PRINCIPAL: part! {
                PRINCIPAL_ID: self.principal, PRINCIPAL_KEYID: self.principal_keyid, PROVENANCE: Attested
            },
            RECEIPT_ID: self.receipt_id,
            REQUEST: request(self.args),
            SESSION: session(),
            TIMESTAMP: self.timestamp,
            TOOL: part! {
                TOOL_NAME: self.tool, PROVENANCE: Observed,
                ?TOOL_DIGEST: self.tool_digest, ?TOOL_UPSTREAM: self.upstream
            },
            ?CONTEXT: self.context.map(|it| it.clone().with(PROVENANCE.key(), Observed)),
            ?ROUND: self.round.map(round),
        }
    }
}

/// What a gateway records of a task after the call that made it.
pub struct TaskRecord<'a> {
    /// The id of this receipt.
    pub receipt_id: Uuid,
    /// The receipt of that call.
    pub first: Predicate<'a>,
    /// The id of the key that signs this one.
    pub keyid: Digest,
    /// The upstream's id for the task.
    pub task_id: &'a Json,
    /// When the gateway learned what it records.
    pub observed_at: Time,
    /// The client's answers to the task's questions.
    pub responses: Option<&'a Json>,
}

impl TaskRecord<'_> {
    /// The predicate, without an `execution`. It has the time and the decision of the first receipt,
    /// since a task runs on that call's authority even if the grant has ended meanwhile.
    pub fn into_predicate(self) -> Object {
        let first = self.first;
        // The other members may be commitments, which open only in the first receipt.
        let copy = |part: Field, keys: &[&str]| -> Object {
            let members =
                first.json(part).members().filter(|(key, _)| keys.contains(&key.as_str()));
            members.map(|(key, value)| (key.clone(), value)).collect()
        };
        let caller = copy(CALLER, &[CALLER_ID.key(), CALLER_KIND.key(), PROVENANCE.key()]);
        let mut policy = first.json(POLICY).as_object().cloned().unwrap_or_default();
        policy.insert(POLICY_ERRORS.key(), Json::Array(Vec::new()));
        part! {
            AGENT: first.json(AGENT),
            CALLER: caller,
            DELEGATION: first.json(DELEGATION),
            FACTS: Object::new(),
            ISSUER: issuer(self.keyid, false),
            MODEL: model(None),
            POLICY: policy,
            PRINCIPAL: first.json(PRINCIPAL),
            RECEIPT_ID: self.receipt_id,
            REQUEST: request(&Object::new().with("taskId", self.task_id).into()),
            ROUND: part! { ROUND_PREVIOUS_ID: first.json(RECEIPT_ID), ?ROUND_RESPONSES: self.responses },
            SESSION: session(),
            TASK: part! { TASK_OBSERVED_AT: self.observed_at },
            TIMESTAMP: first.json(TIMESTAMP),
            TOOL: first.json(TOOL),
        }
    }
}

/// The `issuer` of the receipts that this version of the gateway signs with the key `keyid`.
pub fn issuer(keyid: Digest, is_strict: bool) -> Object {
    part! {
        ISSUER_KEYID: keyid, ISSUER_KIND: GATEWAY_KIND, ISSUER_VERSION: env!("CARGO_PKG_VERSION"),
        ?ISSUER_STRICT: is_strict.then_some(true)
    }
}

/// One of the `facts`: the lookup of `tool` with `args` gave `result`, and the policy saw `value`.
pub fn fact(tool: &str, args: &Object, result: &Json, value: &Json) -> Object {
    part! {
        FACT_ARGS: args, PROVENANCE: Observed, FACT_RESULT_DIGEST: result.digest(),
        FACT_TOOL: tool, FACT_VALUE: value
    }
}

pub(crate) fn model(id: Option<&str>) -> Object {
    part! { MODEL_ID: id, PROVENANCE: Claimed }
}

pub(crate) fn request(args: &Json) -> Object {
    part! { ARGS: args, ARGS_DIGEST: args.digest(), PROVENANCE: Claimed }
}

pub(crate) fn session() -> Object {
    part! { SESSION_ID: Json::Null, PROVENANCE: Claimed, SESSION_TOOL_USE_ID: Json::Null }
}

/// What one policy decided.
#[derive(Clone, Copy)]
pub struct PolicyDecision<'a> {
    /// Whether it allows the call.
    pub allowed: bool,
    /// The digest of its text.
    pub digest: Digest,
    /// The ids of the rules that decided.
    pub reasons: &'a [String],
}

impl PolicyDecision<'_> {
    fn to_object(self) -> Object {
        let decision = if self.allowed { Decision::Allow } else { Decision::Deny };
        let reasons = Json::from_iter(self.reasons);
        part! { POLICY_DECISION: decision, POLICY_DIGEST: self.digest, POLICY_REASONS: reasons }
    }
}

/// A receipt's `policy`.
pub struct PolicyRecord<'a> {
    /// What the policy in force decided.
    pub decision: PolicyDecision<'a>,
    /// The `@id`s of the rules that decided.
    pub rule_names: Vec<Json>,
    /// The text of each [`Refusal`].
    pub errors: &'a [String],
    /// False if observe mode only records a denial.
    pub is_enforced: bool,
    /// What the candidate policy decided, if it disagrees.
    pub candidate: Option<PolicyDecision<'a>>,
}

impl PolicyRecord<'_> {
    pub(crate) fn into_object(self) -> Object {
        let rules = (!self.rule_names.is_empty()).then_some(Json::Array(self.rule_names));
        (self.decision.to_object())
            .with(POLICY_ERRORS.key(), Json::from_iter(self.errors))
            .with(PROVENANCE.key(), Observed)
            .with_some(POLICY_RULES.key(), rules)
            .with_some(POLICY_ENFORCED.key(), (!self.is_enforced).then_some(false))
            .with_some(POLICY_CANDIDATE.key(), self.candidate.map(PolicyDecision::to_object))
    }
}

/// How a call ended.
#[derive(Clone, Debug)]
pub enum Execution {
    /// The decision was to deny it, for this reason.
    Denied(String),
    /// It was allowed, but was not forwarded.
    Withheld(Refusal),
    /// The upstream gave this result.
    Answered(Json),
    /// The upstream gave this request for input from the client.
    InputRequired(Object),
    /// The upstream goes on with the call as a task, which this result describes.
    Task(Object),
    /// No result came.
    Unanswered {
        /// What went wrong.
        error: String,
        /// Whether the tool may have run all the same.
        may_have_run: bool,
    },
}

impl Execution {
    /// The receipt's `execution.status`.
    pub fn status(&self) -> Status {
        match self {
            Self::Denied(_) => Status::Denied,
            Self::Withheld(_) => Status::Withheld,
            Self::Answered(result) if result["isError"].is_true() => Status::Failed,
            Self::Answered(_) => Status::Executed,
            Self::InputRequired(_) | Self::Task(_) | Self::Unanswered { .. } => Status::Error,
        }
    }

    /// The receipt's `execution`.
    pub fn to_object(&self) -> Object {
        let details = match self {
            Self::Denied(reason) => part! { EXECUTION_REASON: reason },
            Self::Withheld(refusal) => part! { EXECUTION_REASON: refusal.to_string() },
            Self::Answered(result) => part! {
                RESULT: result, RESULT_DIGEST: result.digest(),
                ?UPSTREAM_EVIDENCE: upstream::evidence(result)
            },
            Self::InputRequired(_) => part! {
                EXECUTION_ERROR: "the upstream asked for input, so the call has not ended",
                EXECUTION_OUTCOME: Outcome::InputRequired
            },
            Self::Task(_) => part! {
                EXECUTION_ERROR: "the call goes on as a task, so it has not ended",
                EXECUTION_OUTCOME: Outcome::Task
            },
            Self::Unanswered { error, may_have_run } => part! {
                EXECUTION_ERROR: error, ?EXECUTION_OUTCOME: may_have_run.then_some(Outcome::Unknown)
            },
        };
        details.with(PROVENANCE.key(), Observed).with(EXECUTION_STATUS.key(), self.status())
    }
}
