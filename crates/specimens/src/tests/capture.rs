//! Withholding private values, and restoring them.

use custody_evidence::capture::{Capture, Key, OpenWith, Opened, Rules, Salts, UNKNOWN_TOOL};
use custody_evidence::receipt::Predicate;
use custody_evidence::verify::{Options, Report, Verifier};
use custody_evidence::{Digest, Json, Object, Secret, object, upstream};

use super::verify;
use crate::{Edit, Kind, MARKER, World, json};

fn with_keys(capture_keys: Vec<Key>) -> Options {
    Options { capture_keys, ..Options::default() }
}

fn capture(rules: &str, tool: &str, offered: bool) -> Option<Capture> {
    Capture::new(
        &json(rules).decode::<Rules>().unwrap(),
        Some(&World::capture_key()),
        tool,
        offered,
    )
}

/// Captures `call` with `execution`, and gives the result as its verified receipt has it.
fn captured(rules: &str, mut call: Object, execution: Object) -> (Object, Salts) {
    let mut capture = capture(rules, "stripe.refund", true).unwrap();
    let mut salts = capture.call(&mut call, &[]);
    call.insert("execution", execution);
    salts.0.extend(capture.outcome(&mut call).0);
    let mut world = World::default();
    let bundle = world.issue(&call).to_json();
    let report = verify(&world, &bundle, with_keys(vec![World::capture_key()]));
    assert!(report.ok(), "{:?}", report.checks);
    (call, salts)
}

fn refund(args: &str) -> Object {
    World::default().call("stripe.refund", &json(args))
}

fn disclosure(report: &Report) -> Json {
    let predicate = Predicate::of(&report.statement);
    let sources = OpenWith { keys: &[World::capture_key()], disclosure: None };
    Opened::new(predicate, sources).unwrap().disclosure(&Salts::default()).into()
}

#[test]
fn private_kinds_hold_no_marker_and_their_authorizations_neither() {
    let mut world = World::default();
    for kind in [Kind::Digested, Kind::Encrypted, Kind::Abandoned] {
        let statement = world.specimen(kind).envelope.payload_json().unwrap();
        let authorization = custody_evidence::Envelope::from_json(
            statement["predicate"]["authorization"]["envelope"].clone(),
        );
        let both = format!("{statement}{}", authorization.unwrap().payload_json().unwrap());
        assert!(!both.contains(MARKER) && both.contains(r#""amount":2500"#), "{kind:?}: {both}");
    }
}

#[test]
fn the_key_restores_everything_among_retired_keys_and_another_key_fails() {
    let mut world = World::default();
    let bundle = world.specimen(Kind::Encrypted).to_json();
    let other = Key::parse(&Secret::generate()).unwrap();
    let opened = verify(&world, &bundle, with_keys(vec![other.clone(), World::capture_key()]));
    assert!(opened.ok() && opened.hidden.is_empty(), "{:?}", opened.checks);
    assert_eq!(opened.predicate().unwrap().0["request"]["args"]["note"], MARKER);
    assert!(opened.checks.iter().all(|check| !check.detail.contains("committed")));
    assert!(opened.checks.iter().any(|check| check.name == "upstream signature (upstream key)"));

    let refused = verify(&world, &bundle, with_keys(vec![other]));
    let check = refused.checks.iter().find(|check| check.name == "request args digest").unwrap();
    assert!(!check.ok && check.detail.contains(&World::capture_key().id().short()));
}

#[test]
fn a_ciphertext_opens_in_no_other_receipt_and_a_clear_field_cannot_be_changed() {
    let mut world = World::default();
    let bundle = world.specimen(Kind::Encrypted).to_json();
    for edit in
        [Edit::Predicate("receiptId", r#""other""#), Edit::Predicate("request.args.amount", "1")]
    {
        let flawed = world.edited(&bundle, &edit);
        let report = verify(&world, &flawed, with_keys(vec![World::capture_key()]));
        assert!(report.failing().contains(&"request args digest"), "{edit:?}");
    }
}

#[test]
fn a_disclosure_verifies_unless_it_is_false_unfinished_or_for_another_receipt() {
    let mut world = World::default();
    let (verifier, bundle) =
        (Verifier::new(world.trust()), world.specimen(Kind::Encrypted).to_json());
    let genuine = disclosure(&verifier.bundle(&bundle));
    let report = verifier.disclosed(&bundle, Some(&genuine));
    assert!(report.ok() && report.hidden.is_empty(), "{:?}", report.checks);
    for (path, value, check) in [
        ("facts.customer.value.$rest.value.verified", "false", "fact customer value"),
        ("request.args.$rest.salt", "", "request args digest"),
        ("execution.result.$rest.value", "", "execution result digest"),
        ("receiptId", r#""other""#, "disclosure names this receipt"),
    ] {
        let changed = world.edited(&genuine, &Edit::File(path, value));
        assert_eq!(verifier.disclosed(&bundle, Some(&changed)).failing(), [check]);
    }
}

#[test]
fn the_hashes_are_those_of_the_format() {
    let rules = r#"{"*":{"args":{"mode":"digest","clear":["a"]}}}"#;
    let (predicate, salts) =
        captured(rules, refund(r#"{"b":2,"a":1}"#), World::executed(World::result("")));
    let salt =
        const_hex::decode(Json::encode(&salts)[r#"["request","args","$rest"]"#].as_str().unwrap())
            .unwrap();
    let commitment =
        object! { "$custody": "withheld", "sha256": Digest::of_parts(&[&salt, br#"{"b":2}"#]) };
    assert_eq!(predicate["request"]["args"], Json::from(object! { "a": 1, "$rest": commitment }));
    let digest = Digest::of_parts(&[&Digest::of(salt).0, br#"{"a":1,"b":2}"#]);
    assert_eq!(predicate["request"]["argsDigest"], Json::from(digest));
}

#[test]
fn a_field_that_is_added_later_starts_withheld() {
    let mut call = refund("{}").with("later", MARKER);
    for part in ["issuer", "tool", "policy", "request", "caller", "round"] {
        call.child(part).insert("later", MARKER);
    }
    let execution = World::executed(World::result("")).with("later", MARKER);
    let (predicate, _) = captured(r#"{"*":{"facts":{"mode":"digest"}}}"#, call, execution);
    assert!(!predicate.to_compact().contains(MARKER), "{predicate}");
}

#[test]
fn reserved_names_never_stay_in_clear() {
    let side = r#"{"mode":"encrypted","clear":["$rest","_meta","isError"]}"#;
    let result = object! { "_meta": MARKER, "isError": MARKER };
    let call = refund(&format!(r#"{{"$rest":"{MARKER}"}}"#));
    let (predicate, salts) = captured(
        &format!(r#"{{"*":{{"args":{side},"result":{side}}}}}"#),
        call,
        World::executed(result),
    );
    assert!(!predicate.to_compact().contains(MARKER) && salts.is_empty(), "{predicate}");
}

#[test]
fn beside_a_clear_result_only_a_plain_attestation_stays() {
    let rules = r#"{"*":{"args":{"mode":"encrypted"},"result":{"mode":"clear"}}}"#;
    for extra in [None, Some(MARKER)] {
        let (call, result) = (refund("{}"), World::result("done"));
        let claims =
            upstream::attestation(&call["receiptId"], &call["tool"]["name"], &Json::from(&result));
        let envelope = upstream::sign(&claims.with_some("note", extra), &World::default().upstream);
        let execution =
            World::executed(result.with("_meta", object! {}.with(upstream::META_KEY, &envelope)));
        let (predicate, _) = captured(rules, call, execution);
        assert_eq!(
            predicate["execution"]["upstream"]["envelope"] == envelope.to_json(),
            extra.is_none()
        );
        assert_eq!(predicate["execution"]["result"]["_meta"]["$custody"], "encrypted");
    }
}

#[test]
fn an_unknown_tool_is_masked_and_takes_the_stricter_of_its_rule_and_the_wildcard() {
    let rules = r#"{"old":{"args":{"mode":"clear"}},"*":{"args":{"mode":"digest","clear":["a"]}}}"#;
    assert!(capture(rules, "old", true).is_none());
    let mut call = World::default().call("old", &json(r#"{"a":1,"b":2}"#));
    capture(rules, "old", false).unwrap().call(&mut call, &[]);
    assert_eq!(call["tool"]["name"], UNKNOWN_TOOL);
    assert_eq!(Vec::from_iter(call["request"]["args"].as_object().unwrap().keys()), ["a", "$rest"]);
}
