//! The schema of an Agent Manifest v0.2.

use super::artifacts::ARTIFACTS;
use crate::schema::Member::{Nullable, Optional, Required};
use crate::schema::Schema::{self, Between, List, OneOf, Predicate, Record};
use crate::schema::{
    BOOLEAN, COUNT, NON_EMPTY, POSITIVE, STRING, STRINGS, TIMESTAMP, is_hash, is_hex, list, text_is,
};

pub const MANIFEST: Schema = Record(&[
    Required("manifest_id", ID),
    Required("agent_id", STRING),
    Required("issuer", STRING),
    Required("issued_at", TIMESTAMP),
    Required("expires_at", TIMESTAMP),
    Required("artifacts", ARTIFACTS),
    Optional("@context", STRING),
    Optional("@type", STRING),
    Optional("version", STRING),
    Optional("crypto_profile", OneOf(&["standard", "post-quantum"])),
    Nullable("previous_manifest_id", ID),
    Nullable("agent_instance_id", ID),
    Nullable("min_verifier_version", STRING),
    Nullable("profile", OneOf(&["composition-only", "evidence-requirements-experimental-v1"])),
    Nullable("unbound_artifacts", list(&BINDABLE)),
    Nullable("source_bundle", SOURCE_BUNDLE),
    Nullable("attestation", Predicate("an object", |value| value.as_object().is_some())),
    Nullable("evidence_requirements", EVIDENCE),
    Nullable("delegation_chain", List(&HOP, 1, usize::MAX)),
    Nullable("hitl_record", HITL_RECORD),
    Nullable("transparency_log_entry", LOG_ENTRY),
    Nullable("prior_transparency_log_entry", LOG_ENTRY),
    Nullable("log_retention", RETENTION),
    Nullable("data_scope", DATA_SCOPE),
    Nullable("operational_lifecycle", LIFECYCLE),
    Nullable("intent", Record(&[Required("statement", NON_EMPTY)])),
    Nullable("signature", INLINE_SIGNATURE),
]);

pub const ID: Schema =
    Predicate("a lowercase UUID of version 7", |value| text_is(value, is_uuid_v7));
pub const HASH: Schema =
    Predicate("sha256: or shake256: followed by 64 lowercase hex digits", |value| {
        is_hash(value, "sha256:", 64) || is_hash(value, "shake256:", 64)
    });
pub const CLASSIFICATION: Schema = OneOf(&["public", "internal", "confidential", "restricted"]);

const LABEL: Schema = Predicate("a string of 1 to 256 characters", |value| {
    text_is(value, |text| (1..=256).contains(&text.chars().count()))
});
const COMPONENT_ID: Schema =
    Predicate("at most 128 letters, digits and ._:/-", |value| text_is(value, is_component_id));

const BINDABLE: Schema = OneOf(&[
    "decision_trace",
    "delegation_chain",
    "hitl_record",
    "memory_baseline",
    "model_identity",
    "policy_bundle",
    "rag_corpus",
    "supply_chain",
    "system_prompt",
    "tool_manifest",
]);

const SOURCE_BUNDLE: Schema =
    Record(&[Required("format", OneOf(&["agent-plugins-1.0.0"])), Required("digest", HASH)]);

const EVIDENCE: Schema = Record(&[
    Required("components", List(&COMPONENT, 1, 64)),
    Required("required_bindings", List(&COMPONENT_BINDING, 0, 128)),
    Required("combination_policy_ref", LABEL),
]);

const COMPONENT: Schema = Record(&[
    Required("component_id", COMPONENT_ID),
    Required("component_type", COMPONENT_TYPE),
    Required("required", BOOLEAN),
    Required("accepted_profiles", List(&LABEL, 1, 16)),
    Required("accepted_appraisal_authorities", List(&LABEL, 1, 16)),
    Required("maximum_age_seconds", Between(1, 86_400)),
    Nullable(
        "expected_observed_digest",
        Predicate("a sha256: digest", |value| is_hash(value, "sha256:", 64)),
    ),
    Nullable("artifact_ref", ARTIFACT_REF),
]);

const COMPONENT_TYPE: Schema = OneOf(&[
    "accelerator",
    "code",
    "data-state",
    "guardrail",
    "identity",
    "mcp-server",
    "model",
    "policy",
    "runtime",
    "tool-catalog",
]);

const ARTIFACT_REF: Schema = OneOf(&[
    "artifacts.decision_trace",
    "artifacts.memory_baseline",
    "artifacts.model_identity",
    "artifacts.policy_bundle",
    "artifacts.rag_corpus",
    "artifacts.supply_chain",
    "artifacts.system_prompt",
    "artifacts.tool_manifest",
]);

const COMPONENT_BINDING: Schema = Record(&[
    Required("source", COMPONENT_ID),
    Required("target", COMPONENT_ID),
    Required("relationship", OneOf(&["same-workload"])),
    Required("accepted_methods", List(&OneOf(&["same-instance-v1"]), 1, 1)),
]);

const HOP: Schema = Record(&[
    Required("hop", COUNT),
    Required("principal_type", OneOf(&["human", "system", "agent"])),
    Required("principal_id", STRING),
    Required("delegated_at", TIMESTAMP),
    Required("scope_grant", SCOPE_GRANT),
    Required("delegation_signature", STRING),
    Nullable("principal_manifest_id", ID),
    Nullable("principal_attestation_hash", HASH),
]);

const SCOPE_GRANT: Schema = Record(&[
    Optional("tools", STRINGS),
    Optional("constraints", STRINGS),
    Optional("data_classifications", list(&CLASSIFICATION)),
    Optional("max_delegation_depth", COUNT),
    Nullable("ttl_seconds", POSITIVE),
]);

const HITL_RECORD: Schema = Record(&[
    Required("required", BOOLEAN),
    Optional("approvals", list(&APPROVAL)),
    Nullable("escalation_policy", ESCALATION),
    Nullable("hitl_runtime", HITL_RUNTIME),
]);

const APPROVAL: Schema = Record(&[
    Required("approval_id", ID),
    Required("approver_id", STRING),
    Required("approver_role", STRING),
    Required("approver_identity_type", OneOf(&["oidc", "email", "did"])),
    Required("approved_at", TIMESTAMP),
    Required("approved_scope", APPROVED_SCOPE),
    Required("approval_signature", STRING),
    Required("approval_method", OneOf(&["hardware-key", "software-key", "mfa-backed"])),
    Required("evidence_uri", STRING),
    Nullable("approver_oidc_issuer", STRING),
]);

const APPROVED_SCOPE: Schema = Record(&[
    Required("artifacts", STRINGS),
    Required("risk_tier", OneOf(&["low", "medium", "high", "critical"])),
    Required("approval_duration_seconds", POSITIVE),
    Optional("conditions", STRINGS),
]);

const ESCALATION: Schema = Record(&[
    Required("timeout_action", OneOf(&["deny", "suspend", "alert"])),
    Nullable("trigger", STRING),
    Nullable("escalation_target", STRING),
]);

const HITL_RUNTIME: Schema = Record(&[
    Nullable(
        "override_mechanism",
        OneOf(&["kill-signal", "suspend-and-hold", "require-confirmation"]),
    ),
    Nullable("interrupt_endpoint", STRING),
    Nullable("monitoring_endpoint", STRING),
    Nullable("automation_bias_disclosure", STRING),
]);

const LOG_ENTRY: Schema = Record(&[
    Required("log_id", STRING),
    Required("log_index", COUNT),
    Required("entry_uuid", STRING),
    Required("integrated_time", COUNT),
    Required(
        "inclusion_proof",
        Record(&[
            Required("checkpoint", STRING),
            Required("hashes", STRINGS),
            Required("tree_size", COUNT),
        ]),
    ),
]);

const RETENTION: Schema = Record(&[
    Required("minimum_retention_days", POSITIVE),
    Required("retention_enforced_by", STRING),
    Nullable("regulatory_retention_override", POSITIVE),
]);

const DATA_SCOPE: Schema = Record(&[
    Required("automated_decision_making", BOOLEAN),
    Optional("personal_data_categories", STRINGS),
    Optional("legal_basis", STRINGS),
    Nullable("dpia_reference", STRING),
]);

const LIFECYCLE: Schema = Record(&[
    Required("expected_lifetime_days", POSITIVE),
    Optional("reissuance_triggers", STRINGS),
    Nullable("planned_maintenance_schedule", STRING),
    Nullable("update_policy", STRING),
]);

/// The signature of version 0.1. Its shape is checked, but only the envelope's counts.
const INLINE_SIGNATURE: Schema = Record(&[
    Required("algorithm", OneOf(&["Ed25519", "ML-DSA-65", "hybrid-Ed25519-ML-DSA-65"])),
    Required("key_id", STRING),
    Required("key_type", OneOf(&["software", "hsm", "tee-sealed"])),
    Required("signed_at", TIMESTAMP),
    Optional("signed_fields", STRINGS),
    Nullable("signature_value", STRING),
    Nullable("classical_signature", STRING),
    Nullable("pq_signature", STRING),
]);

fn is_uuid_v7(text: &str) -> bool {
    let groups: Vec<_> = text.split('-').collect();
    groups.len() == 5
        && groups.iter().zip([8, 4, 4, 4, 12]).all(|(group, digits)| is_hex(group, digits))
        && groups[2].starts_with('7')
        && groups[3].starts_with(['8', '9', 'a', 'b'])
}

fn is_component_id(text: &str) -> bool {
    text.len() <= 128
        && text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._:/-".contains(&byte))
}
