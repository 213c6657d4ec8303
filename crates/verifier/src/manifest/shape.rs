//! The members that an Agent Manifest v0.2 may have.

use super::artifacts::ARTIFACTS;
use crate::shape::Member::{May, Must, Nullable};
use crate::shape::Shape::{self, Between, List, OneOf, Record, Such};
use crate::shape::{
    COUNT, FLAG, INSTANT, POSITIVE, TEXT, TEXTS, WORDS, is_hash, is_hex, list, text_is,
};

pub const MANIFEST: Shape = Record(&[
    Must("manifest_id", ID),
    Must("agent_id", TEXT),
    Must("issuer", TEXT),
    Must("issued_at", INSTANT),
    Must("expires_at", INSTANT),
    Must("artifacts", ARTIFACTS),
    May("@context", TEXT),
    May("@type", TEXT),
    May("version", TEXT),
    May("crypto_profile", OneOf(&["standard", "post-quantum"])),
    Nullable("previous_manifest_id", ID),
    Nullable("agent_instance_id", ID),
    Nullable("min_verifier_version", TEXT),
    Nullable("profile", OneOf(&["composition-only", "evidence-requirements-experimental-v1"])),
    Nullable("unbound_artifacts", list(&BINDABLE)),
    Nullable("source_bundle", SOURCE_BUNDLE),
    Nullable("attestation", Such("an object", |value| value.as_object().is_some())),
    Nullable("evidence_requirements", EVIDENCE),
    Nullable("delegation_chain", List(&HOP, 1, usize::MAX)),
    Nullable("hitl_record", OVERSIGHT),
    Nullable("transparency_log_entry", LOG_ENTRY),
    Nullable("prior_transparency_log_entry", LOG_ENTRY),
    Nullable("log_retention", RETENTION),
    Nullable("data_scope", DATA_SCOPE),
    Nullable("operational_lifecycle", LIFECYCLE),
    Nullable("intent", Record(&[Must("statement", WORDS)])),
    Nullable("signature", INLINE_SIGNATURE),
]);

pub const ID: Shape = Such("a lowercase UUID of version 7", |value| text_is(value, is_uuid_v7));
pub const HASH: Shape = Such("sha256: or shake256: followed by 64 lowercase hex digits", |value| {
    is_hash(value, "sha256:", 64) || is_hash(value, "shake256:", 64)
});
pub const CLASSIFICATION: Shape = OneOf(&["public", "internal", "confidential", "restricted"]);

const LABEL: Shape = Such("a string of 1 to 256 characters", |value| {
    text_is(value, |text| (1..=256).contains(&text.chars().count()))
});
const COMPONENT_ID: Shape =
    Such("at most 128 letters, digits and ._:/-", |value| text_is(value, is_component_id));

const BINDABLE: Shape = OneOf(&[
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

const SOURCE_BUNDLE: Shape =
    Record(&[Must("format", OneOf(&["agent-plugins-1.0.0"])), Must("digest", HASH)]);

const EVIDENCE: Shape = Record(&[
    Must("components", List(&COMPONENT, 1, 64)),
    Must("required_bindings", List(&COMPONENT_BINDING, 0, 128)),
    Must("combination_policy_ref", LABEL),
]);

const COMPONENT: Shape = Record(&[
    Must("component_id", COMPONENT_ID),
    Must("component_type", COMPONENT_TYPE),
    Must("required", FLAG),
    Must("accepted_profiles", List(&LABEL, 1, 16)),
    Must("accepted_appraisal_authorities", List(&LABEL, 1, 16)),
    Must("maximum_age_seconds", Between(1, 86_400)),
    Nullable(
        "expected_observed_digest",
        Such("a sha256: digest", |value| is_hash(value, "sha256:", 64)),
    ),
    Nullable("artifact_ref", ARTIFACT_REF),
]);

const COMPONENT_TYPE: Shape = OneOf(&[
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

const ARTIFACT_REF: Shape = OneOf(&[
    "artifacts.decision_trace",
    "artifacts.memory_baseline",
    "artifacts.model_identity",
    "artifacts.policy_bundle",
    "artifacts.rag_corpus",
    "artifacts.supply_chain",
    "artifacts.system_prompt",
    "artifacts.tool_manifest",
]);

const COMPONENT_BINDING: Shape = Record(&[
    Must("source", COMPONENT_ID),
    Must("target", COMPONENT_ID),
    Must("relationship", OneOf(&["same-workload"])),
    Must("accepted_methods", List(&OneOf(&["same-instance-v1"]), 1, 1)),
]);

const HOP: Shape = Record(&[
    Must("hop", COUNT),
    Must("principal_type", OneOf(&["human", "system", "agent"])),
    Must("principal_id", TEXT),
    Must("delegated_at", INSTANT),
    Must("scope_grant", SCOPE_GRANT),
    Must("delegation_signature", TEXT),
    Nullable("principal_manifest_id", ID),
    Nullable("principal_attestation_hash", HASH),
]);

const SCOPE_GRANT: Shape = Record(&[
    May("tools", TEXTS),
    May("constraints", TEXTS),
    May("data_classifications", list(&CLASSIFICATION)),
    May("max_delegation_depth", COUNT),
    Nullable("ttl_seconds", POSITIVE),
]);

const OVERSIGHT: Shape = Record(&[
    Must("required", FLAG),
    May("approvals", list(&APPROVAL)),
    Nullable("escalation_policy", ESCALATION),
    Nullable("hitl_runtime", INTERVENTION),
]);

const APPROVAL: Shape = Record(&[
    Must("approval_id", ID),
    Must("approver_id", TEXT),
    Must("approver_role", TEXT),
    Must("approver_identity_type", OneOf(&["oidc", "email", "did"])),
    Must("approved_at", INSTANT),
    Must("approved_scope", APPROVED_SCOPE),
    Must("approval_signature", TEXT),
    Must("approval_method", OneOf(&["hardware-key", "software-key", "mfa-backed"])),
    Must("evidence_uri", TEXT),
    Nullable("approver_oidc_issuer", TEXT),
]);

const APPROVED_SCOPE: Shape = Record(&[
    Must("artifacts", TEXTS),
    Must("risk_tier", OneOf(&["low", "medium", "high", "critical"])),
    Must("approval_duration_seconds", POSITIVE),
    May("conditions", TEXTS),
]);

const ESCALATION: Shape = Record(&[
    Must("timeout_action", OneOf(&["deny", "suspend", "alert"])),
    Nullable("trigger", TEXT),
    Nullable("escalation_target", TEXT),
]);

const INTERVENTION: Shape = Record(&[
    Nullable(
        "override_mechanism",
        OneOf(&["kill-signal", "suspend-and-hold", "require-confirmation"]),
    ),
    Nullable("interrupt_endpoint", TEXT),
    Nullable("monitoring_endpoint", TEXT),
    Nullable("automation_bias_disclosure", TEXT),
]);

const LOG_ENTRY: Shape = Record(&[
    Must("log_id", TEXT),
    Must("log_index", COUNT),
    Must("entry_uuid", TEXT),
    Must("integrated_time", COUNT),
    Must(
        "inclusion_proof",
        Record(&[Must("checkpoint", TEXT), Must("hashes", TEXTS), Must("tree_size", COUNT)]),
    ),
]);

const RETENTION: Shape = Record(&[
    Must("minimum_retention_days", POSITIVE),
    Must("retention_enforced_by", TEXT),
    Nullable("regulatory_retention_override", POSITIVE),
]);

const DATA_SCOPE: Shape = Record(&[
    Must("automated_decision_making", FLAG),
    May("personal_data_categories", TEXTS),
    May("legal_basis", TEXTS),
    Nullable("dpia_reference", TEXT),
]);

const LIFECYCLE: Shape = Record(&[
    Must("expected_lifetime_days", POSITIVE),
    May("reissuance_triggers", TEXTS),
    Nullable("planned_maintenance_schedule", TEXT),
    Nullable("update_policy", TEXT),
]);

/// The signature of version 0.1. Its shape is checked, but only the envelope's counts.
const INLINE_SIGNATURE: Shape = Record(&[
    Must("algorithm", OneOf(&["Ed25519", "ML-DSA-65", "hybrid-Ed25519-ML-DSA-65"])),
    Must("key_id", TEXT),
    Must("key_type", OneOf(&["software", "hsm", "tee-sealed"])),
    Must("signed_at", INSTANT),
    May("signed_fields", TEXTS),
    Nullable("signature_value", TEXT),
    Nullable("classical_signature", TEXT),
    Nullable("pq_signature", TEXT),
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
