//! An upstream's own evidence for a result: a signed attestation, or a provider's webhook delivery.

use std::time::Duration;

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::encoding::from_base64;
use crate::{
    Digest, Envelope, Json, Object, PrivateKey, PublicKey, Secret, Time, keywords, object,
};

/// The `payloadType` of an attestation.
pub const PAYLOAD_TYPE: &str = "application/vnd.agent-custody.upstream+json";
/// The key in a result's `_meta` under which an upstream gives its evidence.
pub const META_KEY: &str = "agent-custody/upstream-signature";

const STRIPE_TOLERANCE: Duration = Duration::from_secs(300);

keywords! {
    /// A service whose deliveries carry a MAC.
    Provider {
        /// A Stripe webhook.
        Stripe = "stripe-webhook",
        /// A GitHub delivery.
        GitHub = "github-delivery",
    }
}

/// Why an upstream's evidence does not vouch for a result.
#[derive(Debug, thiserror::Error)]
pub enum UpstreamError {
    /// There is no readable attestation.
    #[error("the upstream's envelope is missing, malformed or withheld")]
    NoEnvelope,
    /// No trusted key signed.
    #[error("no trusted upstream key signed")]
    Untrusted,
    /// The attestation is about something else.
    #[error("the upstream signed another receipt id, tool or content")]
    OtherCall,
    /// The secret of the delivery's provider is not at hand.
    #[error("no {0:?} secret was given")]
    NoSecret(Provider),
    /// The MAC is wrong.
    #[error("the delivery's signature does not match its body under this secret")]
    WrongMac,
    /// The delivery was signed too long before or after the call.
    #[error("the delivery was signed more than 300 s from the call")]
    Stale,
    /// Nothing ties the delivery to the result.
    #[error("the value that `bind` names in the delivery does not occur in the result")]
    Unbound,
}

impl Provider {
    /// Checks that this provider sent the `delivery` at about `time`, and that it is about `result`.
    pub fn verify(
        self,
        delivery: &Json,
        secret: &Secret,
        time: Time,
        result: &Json,
    ) -> Result<(), UpstreamError> {
        let text = |name| delivery[name].as_str().unwrap_or_default();
        let (body, signature) = (text("rawBody"), text("signature"));
        match self {
            Self::Stripe => verify_stripe(secret, body, signature, time)?,
            Self::GitHub => {
                let mac = signature.strip_prefix("sha256=");
                mac.filter(|mac| is_mac(secret, body, mac)).ok_or(UpstreamError::WrongMac)?;
            }
        }
        let bound = bound_text(body, text("bind")).ok_or(UpstreamError::Unbound)?;
        let mut texts = result["content"].items().iter().filter_map(|item| item["text"].as_str());
        texts.any(|text| text.contains(&bound)).then_some(()).ok_or(UpstreamError::Unbound)
    }
}

/// Checks that `header`, a `Stripe-Signature`, signs `body` and was made at about `time`.
pub fn verify_stripe(
    secret: &Secret,
    body: &str,
    header: &str,
    time: Time,
) -> Result<(), UpstreamError> {
    let values = |name| header.split(',').filter_map(move |part| part.trim().strip_prefix(name));
    let seconds = values("t=").next().ok_or(UpstreamError::WrongMac)?;
    let message = format!("{seconds}.{body}");
    values("v1=").find(|mac| is_mac(secret, &message, mac)).ok_or(UpstreamError::WrongMac)?;
    let seconds: i64 = seconds.parse().map_err(|_| UpstreamError::Stale)?;
    let signed = Time::from_millis(seconds.saturating_mul(1000));
    let apart = signed.since(time).max(time.since(signed));
    (apart <= STRIPE_TOLERANCE).then_some(()).ok_or(UpstreamError::Stale)
}

fn is_mac(secret: &Secret, message: &str, hex: &str) -> bool {
    let mac = Hmac::<Sha256>::new_from_slice(secret.expose().as_bytes())
        .expect("HMAC takes a key of any length");
    const_hex::decode(hex).is_ok_and(|tag| mac.chain_update(message).verify_slice(&tag).is_ok())
}

fn bound_text(body: &str, bind: &str) -> Option<String> {
    match Json::parse(body).ok()?.at(bind.split('.'))? {
        Json::String(text) if !text.is_empty() => Some(text.to_string()),
        scalar @ (Json::Number(_) | Json::Bool(_)) => Some(scalar.to_canonical()),
        _ => None,
    }
}

/// The value of `execution.upstream` for a `result` that carries evidence of a known shape.
pub fn evidence(result: &Json) -> Option<Object> {
    let offered = result["_meta"].get(META_KEY)?;
    if offered["provider"].as_str().and_then(Provider::named).is_none() {
        let envelope = offered.get("envelope").unwrap_or(offered);
        return Envelope::from_json(envelope.clone())
            .ok()
            .map(|_| object! { "envelope": envelope });
    }
    let text = |name| offered[name].as_str();
    let delivery = object! {
        "bind": text("bind")?,
        "provider": text("provider")?,
        "rawBody": text("rawBody")?,
        "signature": text("signature")?,
    };
    Some(delivery.with_some("deliveryId", text("deliveryId")))
}

/// Whether `evidence` has every member of a provider's delivery, either in clear or withheld.
pub(crate) fn is_delivery(evidence: &Json) -> bool {
    let is_given = |name| matches!(evidence[name], Json::String(_) | Json::Object(_));
    ["rawBody", "signature", "bind"].into_iter().all(is_given)
}

/// What an upstream signs about its `result` for a call.
pub fn attestation(receipt_id: &Json, tool: &Json, result: &Json) -> Object {
    let is_error = result["isError"].is_true();
    let content = object! { "isError": is_error }.with_some("content", result.get("content"));
    object! { "contentDigest": content.digest(), "receiptId": receipt_id, "tool": tool }
}

/// The envelope that an upstream puts under [`META_KEY`].
pub fn sign(attestation: &Object, key: &PrivateKey) -> Envelope {
    Envelope::sign(PAYLOAD_TYPE, attestation, key)
}

/// The id of the one of `keys` that signed `attestation` in `envelope`.
pub fn verify(
    envelope: &Json,
    attestation: &Object,
    keys: &[PublicKey],
) -> Result<Digest, UpstreamError> {
    let envelope = Envelope::from_json(envelope.clone()).map_err(|_| UpstreamError::NoEnvelope)?;
    let signer = envelope.signer(keys).ok_or(UpstreamError::Untrusted)?;
    let payload = envelope.payload_json().unwrap_or_default();
    let agrees = attestation.iter().all(|(name, value)| payload[name.as_str()] == *value);
    let is_attestation = envelope.payload_type() == PAYLOAD_TYPE;
    (agrees && is_attestation).then_some(signer).ok_or(UpstreamError::OtherCall)
}

/// Whether `envelope` holds exactly `attestation` and one signature, so that no private value can
/// hide in it.
pub(crate) fn is_plain(envelope: &Json, attestation: &Object) -> bool {
    let Ok(envelope) = Envelope::from_json(envelope.clone()) else { return false };
    let [entry] = envelope.signatures() else { return false };
    let signature = entry["sig"].as_str().and_then(|text| from_base64(text).ok());
    envelope.extra().is_empty()
        && envelope.payload_type() == PAYLOAD_TYPE
        && envelope.payload() == attestation.to_canonical().as_bytes()
        && entry.as_object().is_some_and(|entry| entry.len() == 2)
        && entry["keyid"].parse_str::<Digest>().is_some()
        && signature.is_some_and(|bytes| bytes.len() == 64)
}
