//! An intent is a call's predicate before it has an outcome, with capture already applied. It is
//! stored before the call goes out, and is all that is needed to account for the call afterwards.

use crate::capture::Path;
use crate::receipt::{Bundle, Status};
use crate::{Digest, Json, Object, object, operation};

const INTERRUPTED: &str =
    "the gateway stopped before it recorded an answer, so the outcome is unknown";
const NEVER_SENT: &str =
    "the gateway stopped before the authorization was logged, so the call was not forwarded";
const UNCONFIRMED: &str =
    "the evidence store did not confirm that it had the call, so the call was not forwarded";

/// The parts of a receipt that its authorization lacks.
const NOT_AUTHORIZED: [&str; 4] = ["session", "model", "execution", "authorization"];

/// The predicate of the authorization that is logged before the call in `intent` goes out.
pub fn authorization(intent: &Object) -> Object {
    let mut predicate = intent.clone();
    predicate.retain(|part, _| !NOT_AUTHORIZED.contains(&part));
    if let Some(approval) = predicate.get_mut("approval").and_then(Json::as_object_mut) {
        approval.remove("consumedAt");
    }
    let remains =
        |entry: &&Json| Path::from_json(entry).is_some_and(|p| p.get(&predicate).is_some());
    let withheld: Json = predicate["capture"]["withheld"].items().iter().filter(remains).collect();
    if withheld.items().is_empty() {
        predicate.remove("capture");
    } else {
        predicate.child("capture").insert("withheld", withheld);
    }
    predicate
}

/// The predicate of the receipt for a call whose gateway stopped, to be signed by the key `issuer`.
///
/// The outcome is unknown, unless the call is financial or strict and has no `authorization`: those
/// go out only after their authorization is stored. The added words are constants, so stay clear.
pub fn abandoned(intent: Object, authorization: Option<&Bundle>, issuer: Digest) -> Object {
    let must_precommit =
        intent.get("operation").is_some() || intent["issuer"]["strict"].as_bool() == Some(true);
    let unsent = (authorization.is_none() && must_precommit).then_some(NEVER_SENT);
    // Verifiers want one key on both, so after a rotation the authorization stands on its own.
    let same_key = intent["issuer"]["keyid"] == Json::from(issuer);
    let embedded = authorization.filter(|_| same_key || must_precommit).map(Bundle::to_json);
    close(intent, unsent, issuer).with_some("authorization", embedded)
}

/// The predicate of the receipt for a call that was refused because storing its intent seemed to fail.
pub fn unconfirmed(intent: Object, issuer: Digest) -> Object {
    close(intent, Some(UNCONFIRMED), issuer)
}

/// `unsent` says why the call was not forwarded, if that is certain.
fn close(mut intent: Object, unsent: Option<&str>, issuer: Digest) -> Object {
    let (execution, settlement) = if let Some(reason) = unsent {
        let execution = object! { "reason": reason, "status": Status::Withheld.as_str() };
        (execution, operation::Status::Failed)
    } else {
        let status = Status::Error.as_str();
        let execution = object! { "error": INTERRUPTED, "outcome": "unknown", "status": status };
        (execution, operation::Status::Unknown)
    };
    if let Some(operation) = intent.get_mut("operation").and_then(Json::as_object_mut) {
        operation.insert("status", settlement.as_str());
    }
    if let Some(approval) = intent.get_mut("approval").and_then(Json::as_object_mut)
        && unsent.is_none()
        && approval.get("consumedAt").is_none()
    {
        approval.insert("consumedAt", approval["checkedAt"].clone());
    }
    intent.child("issuer").insert("keyid", issuer);
    intent.with("execution", execution.with("provenance", "observed"))
}
