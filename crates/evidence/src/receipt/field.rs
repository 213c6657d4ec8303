//! The members of a receipt's predicate: where each one is, and what type it has.
//!
//! Code that reads or writes a receipt names these constants, so that a misspelt key does not compile.
#![expect(missing_docs, reason = "each constant is named after the member that it stands for")]

use std::marker::PhantomData;

use uuid::Uuid;

use super::{Decision, Outcome, Provenance, Status};
use crate::{Digest, Json, Object, Time, operation};

/// A member of a predicate whose value reads as a `T`. One without a `T` is only read as JSON.
#[derive(Clone, Copy, Debug)]
pub struct Field<T = ()> {
    keys: [&'static str; 3],
    depth: usize,
    value: PhantomData<T>,
}

const ROOT: Field = Field { keys: [""; 3], depth: 0, value: PhantomData };

impl<T> Field<T> {
    const fn member<U>(mut self, key: &'static str) -> Field<U> {
        self.keys[self.depth] = key;
        Field { keys: self.keys, depth: self.depth + 1, value: PhantomData }
    }

    /// The same member without its type, for a list of members of different types.
    pub const fn untyped(self) -> Field {
        Field { keys: self.keys, depth: self.depth, value: PhantomData }
    }

    /// The keys that lead from the predicate to this member.
    pub const fn path(&self) -> &[&'static str] {
        self.keys.split_at(self.depth).0
    }

    /// The member's own key, which is the last of its path.
    pub const fn key(&self) -> &'static str {
        self.keys[self.depth - 1]
    }

    /// This member of `predicate`, for changing.
    pub fn get_mut(self, predicate: &mut Object) -> Option<&mut Json> {
        predicate.get_mut(self.keys[0])?.at_mut(&self.path()[1..])
    }

    /// Sets this member of `predicate`, and creates the objects above it if they are missing.
    pub fn set(self, predicate: &mut Object, value: impl Into<Json>) {
        let parents = self.keys[..self.depth - 1].iter();
        parents.fold(predicate, |parent, key| parent.child(key)).insert(self.key(), value);
    }
}

pub const RECEIPT_ID: Field<Uuid> = ROOT.member("receiptId");
pub const TIMESTAMP: Field<Time> = ROOT.member("timestamp");
/// A member of most parts, and of each fact. Its path starts at that part.
pub const PROVENANCE: Field<Provenance> = ROOT.member("provenance");

pub const ISSUER: Field = ROOT.member("issuer");
pub const ISSUER_KIND: Field<&str> = ISSUER.member("kind");
pub const ISSUER_KEYID: Field<Digest> = ISSUER.member("keyid");
pub const ISSUER_VERSION: Field<&str> = ISSUER.member("version");
pub const ISSUER_STRICT: Field<bool> = ISSUER.member("strict");

pub const PRINCIPAL: Field = ROOT.member("principal");
pub const PRINCIPAL_ID: Field<&str> = PRINCIPAL.member("id");
pub const PRINCIPAL_KEYID: Field<Digest> = PRINCIPAL.member("keyid");
pub const PRINCIPAL_PROVENANCE: Field<Provenance> = PRINCIPAL.member(PROVENANCE.key());
pub const AGENT: Field = ROOT.member("agent");
pub const AGENT_ID: Field<&str> = AGENT.member("id");
pub const AGENT_PROVENANCE: Field<Provenance> = AGENT.member(PROVENANCE.key());
pub const CALLER: Field = ROOT.member("caller");
pub const CALLER_KIND: Field<&str> = CALLER.member("kind");
pub const CALLER_ID: Field<&str> = CALLER.member("id");
pub const CALLER_GROUPS: Field = CALLER.member("groups");
pub const DELEGATION: Field = ROOT.member("delegation");
pub const DELEGATION_ENVELOPE: Field = DELEGATION.member("envelope");

pub const SESSION: Field = ROOT.member("session");
pub const SESSION_ID: Field<&str> = SESSION.member("id");
pub const SESSION_TOOL_USE_ID: Field<&str> = SESSION.member("toolUseId");
pub const MODEL: Field = ROOT.member("model");
pub const MODEL_ID: Field<&str> = MODEL.member("id");
pub const ROUND: Field = ROOT.member("round");
pub const ROUND_PREVIOUS_ID: Field<Uuid> = ROUND.member("previousReceiptId");
pub const ROUND_RESPONSES: Field = ROUND.member("responses");
pub const TASK: Field = ROOT.member("task");
pub const TASK_OBSERVED_AT: Field<Time> = TASK.member("observedAt");

pub const TOOL: Field = ROOT.member("tool");
pub const TOOL_NAME: Field<&str> = TOOL.member("name");
pub const TOOL_UPSTREAM: Field<&str> = TOOL.member("upstream");
pub const TOOL_DIGEST: Field<Digest> = TOOL.member("definitionDigest");
pub const REQUEST: Field = ROOT.member("request");
pub const ARGS: Field = REQUEST.member("args");
pub const ARGS_DIGEST: Field<Digest> = REQUEST.member("argsDigest");

/// The facts by their names. The paths of the `FACT_*` members start at one of them.
pub const FACTS: Field = ROOT.member("facts");
pub const FACT_TOOL: Field<&str> = ROOT.member("tool");
pub const FACT_ARGS: Field = ROOT.member("args");
pub const FACT_VALUE: Field = ROOT.member("value");
pub const FACT_RESULT_DIGEST: Field<Digest> = ROOT.member("resultDigest");
pub const CONSUMED: Field = ROOT.member("consumed");
pub const CONSUMED_FACT_IDS: Field<&[Json]> = CONSUMED.member("factIds");

/// What the rules have read of the call's circumstances.
pub const CONTEXT: Field = ROOT.member("context");
pub const CONTEXT_TOOL: Field = CONTEXT.member("tool");
pub const CONTEXT_TIME: Field = CONTEXT.member("time");
pub const CONTEXT_HISTORY: Field = CONTEXT.member("history");
pub const LABEL_SOURCES: Field = CONTEXT_HISTORY.member("labelSources");
pub const NOT_IN_VALUES: Field = CONTEXT_HISTORY.member("notInValues");

pub const POLICY: Field = ROOT.member("policy");
pub const POLICY_DECISION: Field<Decision> = POLICY.member("decision");
pub const POLICY_DIGEST: Field<Digest> = POLICY.member("policyDigest");
pub const POLICY_REASONS: Field<&[Json]> = POLICY.member("reasons");
pub const POLICY_RULES: Field<&[Json]> = POLICY.member("rules");
pub const POLICY_ERRORS: Field<&[Json]> = POLICY.member("errors");
pub const POLICY_ENFORCED: Field<bool> = POLICY.member("enforced");
pub const POLICY_CANDIDATE: Field = POLICY.member("candidate");

pub const APPROVAL: Field = ROOT.member("approval");
pub const APPROVAL_STATUS: Field<super::ApprovalStatus> = APPROVAL.member("status");
pub const APPROVAL_REASON: Field<&str> = APPROVAL.member("reason");
pub const APPROVAL_ENVELOPE: Field = APPROVAL.member("envelope");
pub const APPROVAL_FIELDS: Field = APPROVAL.member("fields");
pub const APPROVAL_REQUIRED: Field<u64> = APPROVAL.member("requiredApprovers");
pub const APPROVAL_KEYIDS: Field<&[Json]> = APPROVAL.member("approverKeyids");
pub const APPROVAL_CHECKED_AT: Field<Time> = APPROVAL.member("checkedAt");
pub const APPROVAL_CONSUMED_AT: Field<Time> = APPROVAL.member("consumedAt");
pub const APPROVAL_PROVENANCE: Field<Provenance> = APPROVAL.member(PROVENANCE.key());

pub const OPERATION: Field = ROOT.member("operation");
pub const OPERATION_ID: Field<Uuid> = OPERATION.member("id");
pub const OPERATION_KEY: Field<Digest> = OPERATION.member("idempotencyKey");
pub const OPERATION_STATUS: Field<operation::Status> = OPERATION.member("status");
pub const OPERATION_ORIGINAL_ID: Field<Uuid> = OPERATION.member("originalReceiptId");
pub const OPERATION_LOOKUP_DIGEST: Field<Digest> = OPERATION.member("lookupDigest");
pub const OPERATION_BUDGET: Field = OPERATION.member("budget");
pub const BUDGET_ID: Field<&str> = OPERATION_BUDGET.member("id");
pub const BUDGET_CURRENCY: Field<&str> = OPERATION_BUDGET.member("currency");
pub const BUDGET_PERIOD: Field<&str> = OPERATION_BUDGET.member("period");
pub const OPERATION_PROVENANCE: Field<Provenance> = OPERATION.member(PROVENANCE.key());

pub const AUTHORIZATION: Field = ROOT.member("authorization");
pub const AUTHORIZATION_ENVELOPE: Field = AUTHORIZATION.member(super::bundle::ENVELOPE);
pub const AUTHORIZATION_HEAD: Field = AUTHORIZATION.member(super::bundle::TREE_HEAD);
pub const AUTHORIZATION_INCLUSION: Field = AUTHORIZATION.member(super::bundle::INCLUSION);
pub const AUTHORIZATION_LEAF_INDEX: Field<u64> = AUTHORIZATION_INCLUSION.member("leafIndex");
pub const RECONCILIATION: Field = ROOT.member("reconciliation");
pub const RECONCILIATION_ORIGINAL: Field = RECONCILIATION.member("original");
pub const RECONCILIATION_LOOKUP: Field = RECONCILIATION.member("lookup");
pub const RECONCILIATION_SENT: Field = RECONCILIATION.member("sent");
pub const RECONCILIATION_TOOL: Field<&str> = RECONCILIATION_LOOKUP.member("tool");
pub const RECONCILIATION_ARGS: Field = RECONCILIATION_LOOKUP.member("args");

pub const EXECUTION: Field = ROOT.member("execution");
pub const EXECUTION_STATUS: Field<Status> = EXECUTION.member("status");
pub const EXECUTION_OUTCOME: Field<Outcome> = EXECUTION.member("outcome");
pub const EXECUTION_REASON: Field<&str> = EXECUTION.member("reason");
pub const EXECUTION_ERROR: Field<&str> = EXECUTION.member("error");
pub const EXECUTION_RESPONSES: Field = EXECUTION.member("responses");
pub const EXECUTION_REDACTED: Field = EXECUTION.member("redacted");
pub const EXECUTION_PROVENANCE: Field<Provenance> = EXECUTION.member(PROVENANCE.key());
pub const RESULT: Field = EXECUTION.member("result");
pub const RESULT_META: Field = RESULT.member("_meta");
pub const RESULT_DIGEST: Field<Digest> = EXECUTION.member("resultDigest");
pub const UPSTREAM_EVIDENCE: Field = EXECUTION.member("upstream");
pub const UPSTREAM_PROVIDER: Field<crate::upstream::Provider> =
    UPSTREAM_EVIDENCE.member("provider");
pub const UPSTREAM_ENVELOPE: Field = UPSTREAM_EVIDENCE.member("envelope");
pub const UPSTREAM_DELIVERY_ID: Field<&str> = UPSTREAM_EVIDENCE.member("deliveryId");

pub const CAPTURE: Field = ROOT.member("capture");
pub const CAPTURE_MODE: Field<&str> = CAPTURE.member("mode");
pub const CAPTURE_WITHHELD: Field<&[Json]> = CAPTURE.member("withheld");
