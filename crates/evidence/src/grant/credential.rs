//! Grant files and header values, which hold a grant together with the secret of its holder.

use super::{Claims, GrantError, Holder};
use crate::dsse::EnvelopeError;
use crate::encoding::{base64url, from_base64url};
use crate::{Envelope, Json, PrivateKey, Secret};

/// The unsigned member of a grant file that holds the secret.
pub const SECRET_FIELD: &str = "holderSecret";

/// A grant file: the envelope, and apart from it the secret of its holder.
#[derive(Clone, Debug)]
pub struct Credential {
    /// The signed grant, which is public.
    pub envelope: Envelope,
    /// The secret whose hash the grant names. Grants made by other tools have none.
    pub secret: Option<Secret>,
}

impl Credential {
    /// Signs `claims` for the holder of a fresh secret.
    pub fn issue(mut claims: Claims, key: &PrivateKey) -> Result<Self, GrantError> {
        let secret = Secret::generate();
        claims.holder = Some(Holder::TokenHash(secret.hash()));
        Ok(Self { envelope: claims.sign(key)?, secret: Some(secret) })
    }

    /// Reads a grant file. No signature is checked.
    pub fn parse(text: impl AsRef<[u8]>) -> Result<Self, GrantError> {
        let mut file = Json::parse(text).map_err(EnvelopeError::from)?;
        let secret = file.as_object_mut().and_then(|file| file.remove(SECRET_FIELD));
        let secret = secret.as_ref().and_then(Json::as_str).map(Secret::new);
        Ok(Self { envelope: Envelope::from_json(file)?, secret })
    }

    /// Reads the value of an `Authorization: Bearer` or `X-Agent-Custody-Grant` header.
    pub fn from_header(value: &str) -> Result<Self, GrantError> {
        let text = from_base64url(value).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        Self::parse(text.ok_or(GrantError::NotAHeader)?)
    }

    /// The text of the grant file.
    pub fn to_file(&self) -> Secret {
        Secret::new(self.to_json().to_pretty())
    }

    /// The header value that presents this credential.
    pub fn to_header(&self) -> Secret {
        Secret::new(base64url(self.to_json().to_compact()))
    }

    fn to_json(&self) -> Json {
        let envelope = self.envelope.to_json().into_object().unwrap_or_default();
        envelope.with_some(SECRET_FIELD, self.secret.as_ref().map(Secret::expose)).into()
    }
}
