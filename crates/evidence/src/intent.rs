//! Intents, and the authorizations and receipts that are made from one.
//!
//! An intent is a call's predicate before it has an outcome, with capture already applied. It is
//! stored before the call is forwarded, and is all that is needed to account for the call afterwards.

use crate::capture::Path;
use crate::receipt::field::*;
use crate::receipt::{Bundle, Execution, Predicate};
use crate::{Digest, Json, Object, Refusal, operation};

const INTERRUPTED: &str =
    "the gateway stopped before it recorded an answer, so the outcome is unknown";

/// The parts of a receipt that its authorization lacks.
const NOT_AUTHORIZED: [&str; 4] =
    [SESSION.key(), MODEL.key(), EXECUTION.key(), AUTHORIZATION.key()];

/// The predicate of the authorization that is logged before the call in `intent` is forwarded.
pub fn authorization(intent: &Object) -> Object {
    let mut predicate = intent.clone();
    predicate.retain(|part, _| !NOT_AUTHORIZED.contains(&part));
    if let Some(Json::Object(approval)) = APPROVAL.get_mut(&mut predicate) {
        approval.remove(APPROVAL_CONSUMED_AT.key());
    }
    let remains =
        |entry: &&Json| Path::from_json(entry).is_some_and(|p| p.get(&predicate).is_some());
    let noted = Predicate(&predicate).json(CAPTURE_WITHHELD).items();
    let withheld: Json = noted.iter().filter(remains).collect();
    if withheld.items().is_empty() {
        predicate.remove(CAPTURE.key());
    } else {
        CAPTURE_WITHHELD.set(&mut predicate, withheld);
    }
    predicate
}

/// The predicate of the receipt for a call whose gateway stopped, to be signed by the key `issuer`.
///
/// The outcome is unknown, unless the call is financial or strict and has no `authorization`: such a
/// call is forwarded only after that is stored. The added texts are constants, so none is withheld.
pub fn abandoned(intent: Object, authorization: Option<&Bundle>, issuer: Digest) -> Object {
    let call = Predicate(&intent);
    let must_precommit = call.has(OPERATION) || call.get(ISSUER_STRICT) == Some(true);
    let refusal = (authorization.is_none() && must_precommit).then_some(Refusal::GatewayStopped);
    // Verifiers want both signed by one key, so after a rotation the authorization is not embedded.
    let same_key = call.get(ISSUER_KEYID) == Some(issuer);
    let embedded = authorization.filter(|_| same_key || must_precommit).map(Bundle::to_json);
    close(intent, refusal, issuer).with_some(AUTHORIZATION.key(), embedded)
}

/// The predicate of the receipt for a call that was refused because storing its intent seemed to fail.
pub fn unconfirmed(intent: Object, issuer: Digest) -> Object {
    close(intent, Some(Refusal::IntentUnconfirmed), issuer)
}

/// Adds the `execution`. There is a `refusal` if it is certain that the call was not forwarded.
fn close(mut intent: Object, refusal: Option<Refusal>, issuer: Digest) -> Object {
    let may_have_run = refusal.is_none();
    if Predicate(&intent).has(OPERATION) {
        let status =
            if may_have_run { operation::Status::Unknown } else { operation::Status::Failed };
        OPERATION_STATUS.set(&mut intent, status);
    }
    let call = Predicate(&intent);
    if may_have_run && call.has(APPROVAL) && !call.has(APPROVAL_CONSUMED_AT) {
        let checked_at = call.json(APPROVAL_CHECKED_AT).clone();
        APPROVAL_CONSUMED_AT.set(&mut intent, checked_at);
    }
    ISSUER_KEYID.set(&mut intent, issuer);
    let interrupted = || Execution::Unanswered { error: INTERRUPTED.into(), may_have_run };
    intent.with(EXECUTION.key(), refusal.map_or_else(interrupted, Execution::Withheld).to_object())
}
