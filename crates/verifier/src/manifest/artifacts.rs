//! The shape of a manifest's `artifacts`: the parts that an agent is bound to.

use super::shape::{CLASSIFICATION, HASH, ID};
use crate::shape::Member::{self, May, Must, Nullable};
use crate::shape::Shape::{self, Between, OneOf, Record};
use crate::shape::{COUNT, FLAG, INSTANT, POSITIVE, TEXT, TEXTS, list};

pub const ARTIFACTS: Shape = Record(&[
    Nullable("system_prompt", SYSTEM_PROMPT),
    Nullable("policy_bundle", POLICY_BUNDLE),
    Nullable("tool_manifest", TOOLS),
    Nullable("model_identity", MODEL),
    Nullable("rag_corpus", CORPUS),
    Nullable("memory_baseline", MEMORY),
    Nullable("decision_trace", DECISION_TRACE),
    Nullable("supply_chain", SUPPLY_CHAIN),
]);

const BOUND_AT: Member = Must("bound_at", INSTANT);
const SLSA_LEVEL: Shape = Between(1, 4);

const SYSTEM_PROMPT: Shape = Record(&[
    BOUND_AT,
    Must("hash", HASH),
    Must("version", TEXT),
    Must("classification", CLASSIFICATION),
    May("hash_algorithm", TEXT),
    Nullable("language", TEXT),
    Nullable("safety_level", TEXT),
    Nullable("assurance_test", ASSURANCE_TEST),
]);

const ASSURANCE_TEST: Shape = Record(&[
    Must("suite_id", TEXT),
    Must("suite_version", TEXT),
    Must("harness_version", TEXT),
    Must("result", OneOf(&["passed", "flagged", "not-assessed"])),
    Nullable("assessed_at", INSTANT),
    Nullable("assessed_by", TEXT),
    Nullable("scenario_count", POSITIVE),
    Nullable("evidence_uri", TEXT),
    Nullable("evidence_digest", HASH),
]);

const POLICY_BUNDLE: Shape = Record(&[
    BOUND_AT,
    Must("hash", HASH),
    Must("version", TEXT),
    Must("policy_language", OneOf(&["cedar", "rego", "yaml-agt", "composite"])),
    Must("enforcement_mode", OneOf(&["enforce", "advisory", "audit-only"])),
    May("scope", TEXTS),
    Nullable("agt_version", TEXT),
]);

const TOOLS: Shape = Record(&[
    BOUND_AT,
    Must("catalog_hash", HASH),
    Must("tools", list(&TOOL)),
    Must("rug_pull_policy", OneOf(&["deny-and-alert", "deny-and-hold", "require-reapproval"])),
    May("allow_dynamic_registration", FLAG),
]);

const TOOL: Shape = Record(&[
    Must("tool_id", TEXT),
    Must("tool_name", TEXT),
    Must("endpoint_id", TEXT),
    Must("version", TEXT),
    Must("schema_hash", HASH),
    Must("description_hash", HASH),
    May("egress_destinations", TEXTS),
    Nullable("permission_scope", TEXT),
]);

const MODEL: Shape = Record(&[
    BOUND_AT,
    Must("provider", TEXT),
    Must("model_id", TEXT),
    Must("version", TEXT),
    Must("deployment_type", OneOf(&["api", "local", "confidential-inference", "third-party-api"])),
    Must("model_attestation_type", OneOf(&["hash-bound", "provider-asserted"])),
    May("quantization", TEXT),
    Nullable("model_hash", HASH),
    Nullable("capability_level", TEXT),
    Nullable("safety_alignment_version", TEXT),
]);

const CORPUS: Shape = Record(&[
    BOUND_AT,
    Must("corpus_id", TEXT),
    Must("merkle_root", HASH),
    Must("document_count", COUNT),
    Must("ingestion_policy_hash", HASH),
    Must("vector_store", TEXT),
    Must("embedding_model", TEXT),
    Must("last_updated", INSTANT),
    Must("poisoning_scan", POISONING_SCAN),
]);

const POISONING_SCAN: Shape = Record(&[
    Must("result", OneOf(&["clean", "flagged", "not-scanned"])),
    Nullable("scanner_version", TEXT),
    Nullable("scanned_at", INSTANT),
]);

const MEMORY: Shape = Record(&[
    BOUND_AT,
    Must("baseline_id", ID),
    Must("store", TEXT),
    Must("approved_at", INSTANT),
    Must("memory_type", OneOf(&["none", "session", "persistent", "shared"])),
    Must("drift_policy", OneOf(&["deny-on-drift", "alert-on-drift", "log-only"])),
    Nullable("snapshot_hash", HASH),
    Nullable("ttl_seconds", Between(3600, 90 * 86_400)),
    Nullable("shared_memory_owner", ID),
    Nullable("check_interval_seconds", POSITIVE),
]);

const DECISION_TRACE: Shape = Record(&[
    BOUND_AT,
    Must("trace_type", OneOf(&["hash-chained", "merkle-log"])),
    Must("audit_chain_root", HASH),
    Must("audit_chain_uri", TEXT),
    Must("signing_key_id", TEXT),
    Must("audit_key_sealed", FLAG),
    Must("first_entry_at", INSTANT),
    Must("last_entry_at", INSTANT),
    Nullable("entry_count", COUNT),
]);

const SUPPLY_CHAIN: Shape = Record(&[
    BOUND_AT,
    Must("container_image_digest", HASH),
    May("mcp_servers", list(&MCP_SERVER)),
    Nullable("base_image_digest", HASH),
    Nullable("slsa_provenance", PROVENANCE),
    Nullable("sbom", SBOM),
]);

const MCP_SERVER: Shape = Record(&[
    Must("server_id", TEXT),
    Must("image_digest", HASH),
    Must("slsa_level", SLSA_LEVEL),
    May("phase2_attested", FLAG),
    Nullable("sbom", SBOM),
]);

const PROVENANCE: Shape = Record(&[
    Must("builder_id", TEXT),
    Must("subject_digest", HASH),
    Must("provenance_uri", TEXT),
    Nullable("rekor_entry_id", TEXT),
    Nullable("declared_level", SLSA_LEVEL),
]);

const SBOM: Shape = Record(&[
    Must("format", OneOf(&["cyclonedx", "spdx"])),
    Must("schema_version", TEXT),
    Must("document_id", TEXT),
    Must("sbom_hash", HASH),
    Must("sbom_uri", TEXT),
]);
