//! The public keys in a resource's status, and the parsing of those in its spec.

use custody_evidence::PublicKey;
use custody_evidence::note::VerifierKey;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::FieldError;

/// A public key whose private key the operator holds or once held.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KeyStatus {
    /// What the key signs.
    pub role: KeyRole,
    /// Whether the key is about to sign (`Next`), signs (`Active`), or only verifies (`Retired`).
    pub state: KeyState,
    /// The key's id, which signatures refer to.
    pub id: String,
    /// The key, as PEM.
    pub public_key: String,
    /// When the key was first published.
    pub since: String,
    /// When the key was retired.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<String>,
}

/// What a key signs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum KeyRole {
    /// Receipts.
    Gateway,
    /// Grants.
    Principal,
    /// Tree heads and checkpoints.
    Log,
    /// Countersignatures.
    Witness,
}

impl KeyRole {
    /// The role's name in a status.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Gateway => "gateway",
            Self::Principal => "principal",
            Self::Log => "log",
            Self::Witness => "witness",
        }
    }
}

/// The stage of a key's rotation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum KeyState {
    /// The key is being distributed to verifiers, and signs nothing yet.
    Next,
    /// The key signs.
    Active,
    /// The key only verifies what it signed before.
    Retired,
}

/// Reads the PEM texts in the list at `field`.
pub fn public_keys(field: &str, texts: &[String]) -> Result<Vec<PublicKey>, FieldError> {
    let read = |(index, text): (usize, &String)| {
        PublicKey::from_pem(text)
            .map_err(|error| FieldError::new(format!("{field}[{index}]"), error))
    };
    texts.iter().enumerate().map(read).collect()
}

/// Checks C2SP verifier keys. `field` gives the path of the one at an index.
pub fn check_verifier_keys<'a>(
    texts: impl IntoIterator<Item = &'a String>,
    field: impl Fn(usize) -> String,
) -> Result<(), FieldError> {
    texts.into_iter().enumerate().try_for_each(|(index, text)| {
        text.parse::<VerifierKey>().map(drop).map_err(|error| FieldError::new(field(index), error))
    })
}
