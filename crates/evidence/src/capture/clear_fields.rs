//! The fields that a private receipt still shows: those that the gateway, the grant or the config wrote.
//! A field that is not listed here is withheld, so a field that is added later is private by default.

use crate::receipt::field::*;

/// How a private receipt records a field.
#[derive(Clone, Copy)]
pub(super) enum Treatment {
    /// It stays as it is.
    Clear,
    /// Dedicated code in `withhold` decides on it.
    Handled,
    /// It is withheld unless it is null or an empty list.
    UnlessEmpty,
    /// It is an object. The listed members get their own treatment, and every other member is
    /// withheld.
    Fields(Layout),
}

pub(super) type Layout = &'static [(&'static str, Treatment)];

const fn clear<T: Copy>(field: Field<T>) -> (&'static str, Treatment) {
    (field.key(), Treatment::Clear)
}

const fn handled(field: Field) -> (&'static str, Treatment) {
    (field.key(), Treatment::Handled)
}

const fn unless_empty<T: Copy>(field: Field<T>) -> (&'static str, Treatment) {
    (field.key(), Treatment::UnlessEmpty)
}

const fn part(field: Field, members: Layout) -> (&'static str, Treatment) {
    (field.key(), Treatment::Fields(members))
}

const SOURCE: (&str, Treatment) = clear(PROVENANCE);

#[rustfmt::skip]
pub(super) const PREDICATE: Layout = &[
    clear(RECEIPT_ID),
    clear(TIMESTAMP),
    part(ISSUER, &[clear(ISSUER_KIND), clear(ISSUER_KEYID), clear(ISSUER_VERSION), clear(ISSUER_STRICT)]),
    part(PRINCIPAL, &[clear(PRINCIPAL_ID), clear(PRINCIPAL_KEYID), SOURCE]),
    part(AGENT, &[clear(AGENT_ID), SOURCE]),
    part(CALLER, &[clear(CALLER_KIND), clear(CALLER_ID), SOURCE]),
    part(DELEGATION, &[clear(DELEGATION_ENVELOPE), SOURCE]),
    part(SESSION, &[unless_empty(SESSION_ID), unless_empty(SESSION_TOOL_USE_ID), SOURCE]),
    part(MODEL, &[unless_empty(MODEL_ID), SOURCE]),
    part(ROUND, &[clear(ROUND_PREVIOUS_ID), SOURCE]),
    part(TASK, &[clear(TASK_OBSERVED_AT)]),
    part(TOOL, &[clear(TOOL_NAME), clear(TOOL_UPSTREAM), clear(TOOL_DIGEST), SOURCE]),
    part(REQUEST, &[handled(ARGS), clear(ARGS_DIGEST), SOURCE]),
    handled(FACTS),
    part(CONSUMED, &[unless_empty(CONSUMED_FACT_IDS), SOURCE]),
    part(CONTEXT, &[clear(CONTEXT_TOOL), clear(CONTEXT_TIME), SOURCE]),
    part(POLICY, &[
        clear(POLICY_DECISION), clear(POLICY_REASONS), clear(POLICY_DIGEST), clear(POLICY_RULES),
        unless_empty(POLICY_ERRORS), clear(POLICY_ENFORCED), SOURCE,
        part(POLICY_CANDIDATE, &[clear(POLICY_DECISION), clear(POLICY_REASONS), clear(POLICY_DIGEST)]),
    ]),
    part(APPROVAL, &[
        handled(APPROVAL_ENVELOPE), clear(APPROVAL_REQUIRED), clear(APPROVAL_FIELDS), clear(APPROVAL_STATUS),
        clear(APPROVAL_KEYIDS), clear(APPROVAL_CHECKED_AT), clear(APPROVAL_CONSUMED_AT), SOURCE,
    ]),
    handled(OPERATION),
    clear(AUTHORIZATION),
    part(RECONCILIATION, &[clear(RECONCILIATION_ORIGINAL), clear(RECONCILIATION_LOOKUP)]),
    part(EXECUTION, &[
        clear(EXECUTION_STATUS), clear(EXECUTION_OUTCOME), handled(RESULT), clear(RESULT_DIGEST),
        handled(UPSTREAM_EVIDENCE), clear(EXECUTION_REDACTED), SOURCE,
    ]),
    clear(CAPTURE),
];

pub(super) const FACT: Layout = &[
    clear(FACT_TOOL),
    handled(FACT_ARGS),
    handled(FACT_VALUE),
    handled(FACT_RESULT_DIGEST.untyped()),
    SOURCE,
];

/// The members of an operation that stay readable. The others, its id among them, are withheld together.
pub(super) const CLEAR_IN_OPERATION: [&str; 6] = [
    OPERATION_KEY.key(),
    OPERATION_STATUS.key(),
    OPERATION_ORIGINAL_ID.key(),
    OPERATION_BUDGET.key(),
    OPERATION_LOOKUP_DIGEST.key(),
    PROVENANCE.key(),
];
