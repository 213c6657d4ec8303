//! Receipts and authorizations: in-toto statements about one tool call.

use std::sync::Arc;

use uuid::Uuid;

use crate::dsse::EnvelopeError;
use crate::encoding::{base64, base64_pieces};
use crate::head::Proof;
use crate::json::{ParseError, Style};
use crate::merkle::Inclusion;
use crate::{Envelope, Json, Object, PrivateKey, Time, object};

/// The `payloadType` of every statement that a gateway signs.
pub const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";
/// A statement's `_type`.
pub const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
/// The `predicateType` of a receipt.
pub const RECEIPT_TYPE: &str = "https://agent-custody.dev/receipt/v0.2";
/// The `predicateType` of the statement that is logged before a consequential call.
pub const AUTHORIZATION_TYPE: &str = "https://agent-custody.dev/authorization/v0.1";

/// How a call ended: a receipt's `execution.status`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// The upstream answered.
    Executed,
    /// The upstream answered with `isError`.
    Failed,
    /// The call was forwarded, or may have been, and no answer came.
    Error,
    /// The grant, an approval, a fact lookup or the policy said no.
    Denied,
    /// The call was allowed, yet not sent.
    Withheld,
}

impl Status {
    /// Every status.
    pub const ALL: [Self; 5] =
        [Self::Executed, Self::Failed, Self::Error, Self::Denied, Self::Withheld];

    /// The status that a receipt spells `name`.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|status| status.as_str() == name)
    }

    /// The spelling in a receipt.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Executed => "executed",
            Self::Failed => "failed",
            Self::Error => "error",
            Self::Denied => "denied",
            Self::Withheld => "withheld",
        }
    }

    /// Whether the upstream may have acted.
    pub fn is_forwarded(self) -> bool {
        matches!(self, Self::Executed | Self::Failed | Self::Error)
    }
}

/// Signs a receipt's or an authorization's `predicate`, under the subject that it implies.
pub fn sign(predicate_type: &str, predicate: &Object, key: &PrivateKey) -> Envelope {
    let text = |json: &Json| json.as_str().unwrap_or_default().to_owned();
    let name =
        format!("tool-call:{}:{}", text(&predicate["tool"]["name"]), text(&predicate["receiptId"]));
    let subject = object! { "digest": object! { "sha256": &predicate["request"]["argsDigest"] }, "name": name };
    sign_statement(predicate_type, subject, predicate, key)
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

/// What a list of receipts shows of each, and filters by.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Summary {
    /// The receipt's id.
    pub id: Uuid,
    /// When the call arrived.
    pub time: Time,
    /// The agent's name.
    pub agent: String,
    /// The principal's name; empty in a receipt that claims none.
    pub principal: String,
    /// The tool's name.
    pub tool: String,
    /// How the call ended; an authorization or an intent does not say.
    pub status: Option<Status>,
}

impl Summary {
    /// Reads a predicate. `None` unless it has an id and a time.
    pub fn of(predicate: &Object) -> Option<Self> {
        let text = |part: &str, field: &str| {
            predicate[part][field].as_str().unwrap_or_default().to_owned()
        };
        Some(Self {
            id: predicate["receiptId"].parse_str()?,
            time: predicate["timestamp"].parse_str()?,
            agent: text("agent", "id"),
            principal: text("principal", "id"),
            tool: text("tool", "name"),
            status: predicate["execution"]["status"].as_str().and_then(Status::named),
        })
    }
}

/// A signed statement with the proof that it was logged: the file that an auditor gets.
#[derive(Clone, Debug, PartialEq)]
pub struct Bundle {
    /// The statement.
    pub envelope: Envelope,
    /// Its place in the log.
    pub proof: Proof,
}

/// A value that is not a bundle.
#[derive(Debug, thiserror::Error)]
pub enum BundleError {
    /// The text is not JSON.
    #[error(transparent)]
    Json(#[from] ParseError),
    /// The statement or the head is missing or malformed.
    #[error("not a receipt bundle: `{0}` is {1}")]
    Envelope(&'static str, EnvelopeError),
    /// The proof is missing or malformed.
    #[error("not a receipt bundle: `inclusion` must hold leafIndex, treeSize and a list of hashes")]
    Inclusion,
}

impl Bundle {
    /// Reads a bundle file. Nothing is verified.
    pub fn parse(text: impl AsRef<[u8]>) -> Result<Self, BundleError> {
        Self::from_json(&Json::parse(text)?)
    }

    /// Reads a bundle's JSON. Nothing is verified.
    pub fn from_json(json: &Json) -> Result<Self, BundleError> {
        let part = |name| {
            Envelope::from_json(json[name].clone())
                .map_err(|error| BundleError::Envelope(name, error))
        };
        let (envelope, tree_head) = (part("envelope")?, Arc::new(part("treeHead")?));
        let inclusion = read_inclusion(&json["inclusion"]).ok_or(BundleError::Inclusion)?;
        Ok(Self { envelope, proof: Proof { inclusion, tree_head } })
    }

    /// The bundle as JSON.
    pub fn to_json(&self) -> Json {
        let Inclusion { leaf_index, tree_size, hashes } = &self.proof.inclusion;
        let inclusion =
            object! { "leafIndex": *leaf_index, "treeSize": *tree_size, "hashes": hashes.clone() };
        object! { "envelope": &self.envelope, "treeHead": &*self.proof.tree_head, "inclusion": inclusion }.into()
    }

    /// The text that `write` makes of [`Bundle::to_json`], without the copies of a large payload
    /// that this would take.
    pub fn into_text(self, write: impl FnOnce(&Json) -> String) -> Vec<u8> {
        let (mut envelope, marker) = (self.envelope, Uuid::new_v4());
        let payload = envelope.replace_payload(marker.as_bytes().into());
        let text = write(&Self { envelope, proof: self.proof }.to_json());
        let (before, after) = text.split_once(&base64(marker)).expect("the text has the payload");
        let mut out = Vec::with_capacity(text.len() + payload.len().div_ceil(3) * 4);
        out.extend(before.as_bytes());
        base64_pieces(&payload, |piece| out.extend(piece));
        out.extend(after.as_bytes());
        out
    }
}

pub(crate) fn read_inclusion(json: &Json) -> Option<Inclusion> {
    Some(Inclusion {
        leaf_index: json["leafIndex"].as_u64()?,
        tree_size: json["treeSize"].as_u64()?,
        hashes: json["hashes"].as_array()?.iter().map(Json::parse_str).collect::<Option<_>>()?,
    })
}
