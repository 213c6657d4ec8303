//! Receipts and authorizations: in-toto statements about one tool call.
//!
//! [`field`] names each member of their predicate, [`Predicate`] reads one, and [`build`] makes one.

pub mod build;
mod bundle;
pub mod field;
mod identifiers;
mod view;

pub use build::Execution;
pub use bundle::{Bundle, BundleError};
pub use identifiers::Identifiers;
pub use view::{FromJson, Predicate, Summary};

use crate::json::Style;
use crate::{Envelope, Json, Object, PrivateKey, keywords, object};

/// The `payloadType` of every statement that a gateway signs.
pub const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";
/// A statement's `_type`.
pub const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
/// The `predicateType` of a receipt.
pub const RECEIPT_TYPE: &str = "https://agent-custody.dev/receipt/v0.2";
/// The `predicateType` of the statement that is logged before a consequential call.
pub const AUTHORIZATION_TYPE: &str = "https://agent-custody.dev/authorization/v0.1";

/// The `issuer.kind` of a gateway.
pub const GATEWAY_KIND: &str = "gateway";

const PREDICATE: &str = "predicate";
const PREDICATE_TYPE: &str = "predicateType";
const SUBJECT: &str = "subject";

keywords! {
    /// How a call ended: a receipt's `execution.status`.
    Status {
        /// The upstream answered.
        Executed = "executed",
        /// The upstream answered with `isError`.
        Failed = "failed",
        /// The call was forwarded, or may have been, and no answer came.
        Error = "error",
        /// The grant, an approval, a fact lookup or the policy did not allow the call.
        Denied = "denied",
        /// The call was allowed, but was not forwarded.
        Withheld = "withheld",
    }
}

keywords! {
    /// What more is known of a call whose status is `error`.
    Outcome {
        /// The tool may have run.
        Unknown = "unknown",
        /// The upstream asked the client for input.
        InputRequired = "inputRequired",
        /// The call goes on as a task. A later receipt has its outcome.
        Task = "task",
    }
}

keywords! {
    /// How the issuer knows a part of a receipt.
    Provenance {
        /// A signature or a credential proves it.
        Attested = "attested",
        /// The issuer saw it.
        Observed = "observed",
        /// The caller said so.
        Claimed = "claimed",
    }
}

keywords! {
    /// What the policy decided.
    Decision {
        /// The call may be forwarded.
        Allow = "allow",
        /// The call may not be forwarded.
        Deny = "deny",
    }
}

keywords! {
    /// What the check of a call's approval found.
    ApprovalStatus {
        /// The approval is valid for this call.
        Approved = "approved",
        /// The approval is missing or invalid.
        Denied = "denied",
    }
}

impl Status {
    /// Whether the upstream may have acted.
    pub fn is_forwarded(self) -> bool {
        matches!(self, Self::Executed | Self::Failed | Self::Error)
    }
}

/// Signs the `predicate` of a receipt or an authorization. The statement's subject is derived from
/// it.
pub fn sign(predicate_type: &str, predicate: &Object, key: &PrivateKey) -> Envelope {
    let call = Predicate(predicate);
    let text = |json: &Json| json.as_str().unwrap_or_default().to_owned();
    let (tool, id) = (text(call.json(field::TOOL_NAME)), text(call.json(field::RECEIPT_ID)));
    let subject = subject(format!("tool-call:{tool}:{id}"), call.json(field::ARGS_DIGEST));
    sign_statement(predicate_type, subject, predicate, key)
}

/// The subject of an in-toto statement.
pub fn subject(name: String, sha256: impl Into<Json>) -> Object {
    object! { "digest": object! { "sha256": sha256.into() }, "name": name }
}

/// The name and the SHA-256 digest of the subject of `statement`, if it has exactly one.
pub fn subject_of(statement: &Json) -> Option<(&Json, &Json)> {
    let [subject] = statement[SUBJECT].items() else { return None };
    Some((&subject["name"], &subject["digest"]["sha256"]))
}

/// The `predicateType` of `statement`. It is empty if the statement has none.
pub fn predicate_type(statement: &Json) -> &str {
    statement[PREDICATE_TYPE].as_str().unwrap_or_default()
}

/// The predicate of a `statement` of any type, or `null`.
pub fn predicate_json(statement: &Json) -> &Json {
    &statement[PREDICATE]
}

/// Whether `envelope`, whose payload is `statement`, is an in-toto statement of `expected_type`.
pub(crate) fn is_statement(envelope: &Envelope, statement: &Json, expected_type: &str) -> bool {
    envelope.payload_type() == PAYLOAD_TYPE
        && statement["_type"] == STATEMENT_TYPE
        && predicate_type(statement) == expected_type
}

/// Whether two statements have the same subjects.
pub(crate) fn have_same_subject(one: &Json, other: &Json) -> bool {
    one.get(SUBJECT) == other.get(SUBJECT)
}

/// Signs an in-toto statement about one `subject`.
pub fn sign_statement(
    predicate_type: &str,
    subject: Object,
    predicate: &Object,
    key: &PrivateKey,
) -> Envelope {
    // Written in canonical order by hand, so that a predicate with a large result is not cloned.
    let mut statement = String::with_capacity(4096);
    statement.extend([r#"{"_type":""#, STATEMENT_TYPE, r#"","predicate":"#]);
    predicate.write_as(&mut statement, Style::EXACT);
    statement.push(',');
    statement.push_str(
        &object! { "predicateType": predicate_type, "subject": vec![subject] }.to_exact()[1..],
    );
    Envelope::sign_bytes(PAYLOAD_TYPE, statement.into_bytes(), key)
}
