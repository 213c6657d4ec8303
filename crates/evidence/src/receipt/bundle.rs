//! Bundles: a signed statement together with the proof that it is in the log.

use std::sync::Arc;

use uuid::Uuid;

use crate::dsse::EnvelopeError;
use crate::encoding::{base64, base64_pieces};
use crate::head::Proof;
use crate::json::ParseError;
use crate::merkle::Inclusion;
use crate::{Envelope, Json, Object, object};

pub(super) const ENVELOPE: &str = "envelope";
pub(super) const TREE_HEAD: &str = "treeHead";
pub(super) const INCLUSION: &str = "inclusion";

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
        let (envelope, tree_head) = (part(ENVELOPE)?, Arc::new(part(TREE_HEAD)?));
        let inclusion = Self::inclusion_in(json).ok_or(BundleError::Inclusion)?;
        Ok(Self { envelope, proof: Proof { inclusion, tree_head } })
    }

    /// The statement's envelope in the JSON of a bundle, even if the rest is missing or malformed.
    pub fn envelope_in(json: &Json) -> Option<Envelope> {
        Envelope::from_json(json[ENVELOPE].clone()).ok()
    }

    /// The tree head in the JSON of a bundle, or `null`.
    pub fn tree_head_in(json: &Json) -> &Json {
        &json[TREE_HEAD]
    }

    pub(crate) fn inclusion_in(json: &Json) -> Option<Inclusion> {
        let json = &json[INCLUSION];
        Some(Inclusion {
            leaf_index: json["leafIndex"].as_u64()?,
            tree_size: json["treeSize"].as_u64()?,
            hashes: json["hashes"]
                .as_array()?
                .iter()
                .map(Json::parse_str)
                .collect::<Option<_>>()?,
        })
    }

    /// The bundle as JSON.
    pub fn to_json(&self) -> Json {
        let Inclusion { leaf_index, tree_size, hashes } = &self.proof.inclusion;
        let inclusion =
            object! { "leafIndex": *leaf_index, "treeSize": *tree_size, "hashes": hashes.clone() };
        let bundle = Object::new().with(ENVELOPE, &self.envelope);
        bundle.with(TREE_HEAD, &*self.proof.tree_head).with(INCLUSION, inclusion).into()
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
