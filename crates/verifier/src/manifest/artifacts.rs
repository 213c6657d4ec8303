//! The schema of a manifest's `artifacts`, the components that an agent is built from.

use super::schema::{CLASSIFICATION, HASH, ID};
use crate::schema::Member::{self, Nullable, Optional, Required};
use crate::schema::Schema::{self, Between, OneOf, Record};
use crate::schema::{BOOLEAN, COUNT, POSITIVE, STRING, STRINGS, TIMESTAMP, list};

pub const ARTIFACTS: Schema = Record(&[
    Nullable("system_prompt", SYSTEM_PROMPT),
    Nullable("policy_bundle", POLICY_BUNDLE),
    Nullable("tool_manifest", TOOLS),
    Nullable("model_identity", MODEL),
    Nullable("rag_corpus", CORPUS),
    Nullable("memory_baseline", MEMORY),
    Nullable("decision_trace", DECISION_TRACE),
    Nullable("supply_chain", SUPPLY_CHAIN),
]);

const BOUND_AT: Member = Required("bound_at", TIMESTAMP);
const SLSA_LEVEL: Schema = Between(1, 4);

const SYSTEM_PROMPT: Schema = Record(&[
    BOUND_AT,
    Required("hash", HASH),
    Required("version", STRING),
    Required("classification", CLASSIFICATION),
    Optional("hash_algorithm", STRING),
    Nullable("language", STRING),
    Nullable("safety_level", STRING),
    Nullable("assurance_test", ASSURANCE_TEST),
]);

const ASSURANCE_TEST: Schema = Record(&[
    Required("suite_id", STRING),
    Required("suite_version", STRING),
    Required("harness_version", STRING),
    Required("result", OneOf(&["passed", "flagged", "not-assessed"])),
    Nullable("assessed_at", TIMESTAMP),
    Nullable("assessed_by", STRING),
    Nullable("scenario_count", POSITIVE),
    Nullable("evidence_uri", STRING),
    Nullable("evidence_digest", HASH),
]);

const POLICY_BUNDLE: Schema = Record(&[
    BOUND_AT,
    Required("hash", HASH),
    Required("version", STRING),
    Required("policy_language", OneOf(&["cedar", "rego", "yaml-agt", "composite"])),
    Required("enforcement_mode", OneOf(&["enforce", "advisory", "audit-only"])),
    Optional("scope", STRINGS),
    Nullable("agt_version", STRING),
]);

const TOOLS: Schema = Record(&[
    BOUND_AT,
    Required("catalog_hash", HASH),
    Required("tools", list(&TOOL)),
    Required("rug_pull_policy", OneOf(&["deny-and-alert", "deny-and-hold", "require-reapproval"])),
    Optional("allow_dynamic_registration", BOOLEAN),
]);

const TOOL: Schema = Record(&[
    Required("tool_id", STRING),
    Required("tool_name", STRING),
    Required("endpoint_id", STRING),
    Required("version", STRING),
    Required("schema_hash", HASH),
    Required("description_hash", HASH),
    Optional("egress_destinations", STRINGS),
    Nullable("permission_scope", STRING),
]);

const MODEL: Schema = Record(&[
    BOUND_AT,
    Required("provider", STRING),
    Required("model_id", STRING),
    Required("version", STRING),
    Required(
        "deployment_type",
        OneOf(&["api", "local", "confidential-inference", "third-party-api"]),
    ),
    Required("model_attestation_type", OneOf(&["hash-bound", "provider-asserted"])),
    Optional("quantization", STRING),
    Nullable("model_hash", HASH),
    Nullable("capability_level", STRING),
    Nullable("safety_alignment_version", STRING),
]);

const CORPUS: Schema = Record(&[
    BOUND_AT,
    Required("corpus_id", STRING),
    Required("merkle_root", HASH),
    Required("document_count", COUNT),
    Required("ingestion_policy_hash", HASH),
    Required("vector_store", STRING),
    Required("embedding_model", STRING),
    Required("last_updated", TIMESTAMP),
    Required("poisoning_scan", POISONING_SCAN),
]);

const POISONING_SCAN: Schema = Record(&[
    Required("result", OneOf(&["clean", "flagged", "not-scanned"])),
    Nullable("scanner_version", STRING),
    Nullable("scanned_at", TIMESTAMP),
]);

const MEMORY: Schema = Record(&[
    BOUND_AT,
    Required("baseline_id", ID),
    Required("store", STRING),
    Required("approved_at", TIMESTAMP),
    Required("memory_type", OneOf(&["none", "session", "persistent", "shared"])),
    Required("drift_policy", OneOf(&["deny-on-drift", "alert-on-drift", "log-only"])),
    Nullable("snapshot_hash", HASH),
    Nullable("ttl_seconds", Between(3600, 90 * 86_400)),
    Nullable("shared_memory_owner", ID),
    Nullable("check_interval_seconds", POSITIVE),
]);

const DECISION_TRACE: Schema = Record(&[
    BOUND_AT,
    Required("trace_type", OneOf(&["hash-chained", "merkle-log"])),
    Required("audit_chain_root", HASH),
    Required("audit_chain_uri", STRING),
    Required("signing_key_id", STRING),
    Required("audit_key_sealed", BOOLEAN),
    Required("first_entry_at", TIMESTAMP),
    Required("last_entry_at", TIMESTAMP),
    Nullable("entry_count", COUNT),
]);

const SUPPLY_CHAIN: Schema = Record(&[
    BOUND_AT,
    Required("container_image_digest", HASH),
    Optional("mcp_servers", list(&MCP_SERVER)),
    Nullable("base_image_digest", HASH),
    Nullable("slsa_provenance", PROVENANCE),
    Nullable("sbom", SBOM),
]);

const MCP_SERVER: Schema = Record(&[
    Required("server_id", STRING),
    Required("image_digest", HASH),
    Required("slsa_level", SLSA_LEVEL),
    Optional("phase2_attested", BOOLEAN),
    Nullable("sbom", SBOM),
]);

const PROVENANCE: Schema = Record(&[
    Required("builder_id", STRING),
    Required("subject_digest", HASH),
    Required("provenance_uri", STRING),
    Nullable("rekor_entry_id", STRING),
    Nullable("declared_level", SLSA_LEVEL),
]);

const SBOM: Schema = Record(&[
    Required("format", OneOf(&["cyclonedx", "spdx"])),
    Required("schema_version", STRING),
    Required("document_id", STRING),
    Required("sbom_hash", HASH),
    Required("sbom_uri", STRING),
]);
