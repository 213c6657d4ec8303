//! For each check of the verifier, an edit of a valid receipt that makes the check fail.

use crate::Edit::{self, File, Head, Predicate, Statement, Within};
use crate::Kind::{self, *};

const OTHER: &str = r#""other""#;
const ZEROS: &str = r#""0000000000000000000000000000000000000000000000000000000000000000""#;
const AN_ID: &str = r#""00000000-0000-4000-8000-000000000000""#;
const LONG_AGO: &str = r#""2001-01-01T00:00:00.000Z""#;
const FAR_OFF: &str = r#""2101-01-01T00:00:00.000Z""#;
const NOTE: &str = r#"{"mode":"digest","withheld":[["consumed","factIds"]]}"#;
const ORIGINAL: &str = "reconciliation.original";

/// The name of a check, and the edit of a kind of receipt that fails it, perhaps among others.
pub type Flaw = (&'static str, Kind, Edit<'static>);

/// A flaw for each check that can fail. Those of strict mode show only where it is required.
#[rustfmt::skip]
pub const FLAWS: &[Flaw] = &[
    ("receipt signature (issuer key)", Executed, File("envelope.payload", r#""e30=""#)),
    ("receipt payload type", Executed, Statement("predicateType", OTHER)),
    ("structural parts in clear", Digested, Predicate("capture.withheld", r#"[["tool"]]"#)),
    ("issuer kind is known", Executed, Predicate("issuer.kind", OTHER)),
    ("issuer keyid matches signer", Executed, Predicate("issuer.keyid", ZEROS)),
    ("gateway receipt carries a delegation", Executed, Predicate("delegation", "")),
    ("gateway receipt carries a policy decision", Executed, Predicate("policy", "null")),
    ("principal is claimed, not attested", Sdk, Predicate("agent.provenance", r#""attested""#)),
    ("delegation signature (principal key)", Executed, Predicate("delegation.envelope.signatures", "[]")),
    ("delegation chain to the principal", Delegated, Predicate("delegation.envelope.signatures", "[]")),
    ("delegation binds principal and agent", Executed, Predicate("agent.id", OTHER)),
    ("delegation valid at receipt time", Executed, Predicate("timestamp", LONG_AGO)),
    ("executed tool within delegated scope", Delegated, Predicate("tool.name", r#""customer.lookup""#)),
    ("approval signatures (human keys)", Approved, Predicate("approval.envelope.signatures", "[]")),
    ("approval payload binding", Approved, Predicate("approval.fields.beneficiary", r#""note""#)),
    ("approval valid at forward time", Approved, Predicate("approval.checkedAt", LONG_AGO)),
    ("approval consistent with execution", Approved, Predicate("approval.status", r#""denied""#)),
    ("request args digest", Executed, Predicate("request.args.amount", "1")),
    ("execution result digest", Executed, Predicate("execution.result.content", "[]")),
    ("fact customer value", Digested, Predicate("facts.customer.value.$rest", "{}")),
    ("fact customer args", Encrypted, Predicate("facts.customer.args.hint.iv", r#""AAAA""#)),
    ("withheld model.id", Digested, Predicate("model.id.extra", "1")),
    ("upstream signature (provider secret)", Delivered, Predicate("execution.upstream.rawBody", r#""{}""#)),
    ("upstream signature (upstream key)", Attested, Predicate("execution.upstream.envelope.signatures", "[]")),
    ("policy decision consistent with execution", Executed, Predicate("policy.decision", r#""deny""#)),
    ("no policy errors on an allow", Executed, Predicate("policy.errors", r#"["policy0: no"]"#)),
    ("operation observed by gateway", Operation, Predicate("issuer.kind", r#""sdk""#)),
    ("operation names this original receipt", Operation, Predicate("operation.originalReceiptId", AN_ID)),
    ("operation awaits provider reconciliation", Operation, Predicate("operation.status", r#""confirmed""#)),
    ("operation carries committed authorization", Operation, Predicate("authorization", "")),
    ("authorization signature (issuer key)", Approved, Within("authorization", &File("envelope.signatures", "[]"))),
    ("authorization names this call", Approved, Within("authorization", &Predicate("receiptId", AN_ID))),
    ("authorization carries this approval", Approved, Within("authorization", &Predicate("approval.requiredApprovers", "1"))),
    ("authorization approval was valid", Approved, Within("authorization", &Predicate("approval.checkedAt", FAR_OFF))),
    ("authorization names this operation", Operation, Within("authorization", &Predicate("operation.idempotencyKey", ZEROS))),
    ("authorization tree head signature", Approved, Within("authorization", &File("treeHead.signatures", "[]"))),
    ("authorization log inclusion proof", Approved, Within("authorization", &Head("rootHash", ZEROS))),
    ("authorization logged before execution", Approved, Within("authorization", &File("inclusion.leafIndex", "99999"))),
    ("reconciliation original request args digest", Reconciled, Within(ORIGINAL, &Predicate("request.args.amount", "1"))),
    ("reconciliation original authorization signature (issuer key)", ReconciledAlone, Within(ORIGINAL, &Statement("predicateType", OTHER))),
    ("reconciliation original structural parts in clear", ReconciledAlone, Within(ORIGINAL, &Predicate("tool", ""))),
    ("reconciliation original authorization issued by the gateway", ReconciledAlone, Within(ORIGINAL, &Predicate("issuer.kind", r#""sdk""#))),
    ("reconciliation original authorization operation is submitted", ReconciledAlone, Within(ORIGINAL, &Predicate("operation.status", r#""pending""#))),
    ("reconciliation original authorization permits the original call", ReconciledAlone, Within(ORIGINAL, &Predicate("policy.decision", r#""deny""#))),
    ("reconciliation original captured commitments are well formed", ReconciledAlone, Within(ORIGINAL, &Predicate("capture", NOTE))),
    ("reconciliation original log inclusion proof", ReconciledAlone, Within(ORIGINAL, &Head("rootHash", ZEROS))),
    ("reconciliation original evidence verifies", Reconciled, Within(ORIGINAL, &File("envelope.signatures", "[]"))),
    ("reconciliation links the original operation", Reconciled, Predicate("operation.budget.id", OTHER)),
    ("reconciliation lookup matches authorization", Reconciled, Predicate("reconciliation.lookup.tool", OTHER)),
    ("reconciliation lookup args match request", Reconciled, Predicate("request.args.key", OTHER)),
    ("reconciliation logged after original", ReconciledAlone, Within(ORIGINAL, &Head("log", OTHER))),
    ("reconciliation records a terminal provider outcome", Reconciled, Predicate("operation.status", r#""pending""#)),
    ("reconciliation provider status", Reconciled, Predicate("operation.status", r#""failed""#)),
    ("strict mode in force", Approved, Predicate("issuer.strict", "false")),
    ("strict: call precommitted before forwarding", Executed, Predicate("issuer.strict", "true")),
    ("tree head signature", Executed, File("treeHead.signatures", "[]")),
    ("tree head names the expected log", Executed, Head("log", OTHER)),
    ("tree head matches inclusion proof size", Executed, File("inclusion.treeSize", "99999")),
    ("log inclusion proof", Executed, File("inclusion.hashes", "[]")),
    ("log file root matches tree head", Executed, Head("rootHash", ZEROS)),
];
