//! Valid receipts pass every check, and each flaw fails its own.

use std::time::Duration;

use custody_evidence::trust::{Role, Trust};
use custody_evidence::verify::{Options, Verifier};
use custody_evidence::{Json, PrivateKey};

use super::verify;
use crate::{Edit, FLAWS, Kind, World, json};

#[test]
fn every_kind_of_receipt_verifies() {
    let mut world = World::default();
    for kind in Kind::ALL {
        let bundle = world.specimen(kind).to_json();
        let report = verify(&world, &bundle, world.options());
        assert!(report.ok(), "{kind:?} fails {:?}", report.failing());
    }
}

#[test]
fn each_flaw_fails_its_check() {
    let mut world = World::default();
    for (check, kind, edit) in FLAWS {
        let valid = world.specimen(*kind).to_json();
        let flawed = world.edited(&valid, edit);
        let options = Options { require_strict: check.starts_with("strict"), ..world.options() };
        let report = verify(&world, &flawed, options);
        assert!(report.failing().contains(check), "{check}: only {:?} fail", report.failing());
    }
}

#[test]
fn anything_that_is_no_bundle_fails_the_first_check() {
    for text in ["null", "[]", "{}", r#"{"envelope":{"payload":1}}"#] {
        let report = Verifier::new(World::default().trust()).bundle(&json(text));
        assert_eq!(report.failing(), ["receipt signature (issuer key)"]);
    }
}

#[test]
fn a_head_that_the_gateway_signed_fails_once_a_log_key_is_given() {
    let mut world = World::default();
    let with_log = world.trust();
    world.log = world.gateway.clone();
    let bundle = world.specimen(Kind::Executed);
    let mut without_log = with_log.clone();
    without_log.keys.retain(|entry| entry.role != Role::Log);
    assert!(Verifier::new(without_log).receipt(&bundle).ok());
    assert_eq!(Verifier::new(with_log).receipt(&bundle).failing(), ["tree head signature"]);
}

#[test]
fn a_key_counts_only_in_its_role_and_its_time() {
    let mut world = World::default();
    let before = world.specimen(Kind::Executed);
    world.now = world.now.plus(Duration::from_secs(60));
    let after = world.specimen(Kind::Executed);
    let mut trust = world.trust();
    trust.keys[0].valid_to = Some(world.now);
    let verifier = Verifier::new(trust);
    assert!(verifier.receipt(&before).ok());
    assert_eq!(verifier.receipt(&after).failing(), ["receipt signature (issuer key)"]);
    let misplaced = Trust::default().with(Role::Principal, [world.gateway.public()]);
    assert!(!Verifier::new(misplaced).receipt(&before).ok());
}

#[test]
fn a_remembered_grant_or_head_does_not_vouch_for_a_forged_copy() {
    let mut world = World::default();
    let (verifier, valid) =
        (Verifier::new(world.trust()), world.specimen(Kind::Executed).to_json());
    assert!(verifier.bundle(&valid).ok());
    for edit in [
        Edit::File("treeHead.signatures", "[]"),
        Edit::Predicate("delegation.envelope.signatures", "[]"),
    ] {
        assert!(!verifier.bundle(&world.edited(&valid, &edit)).ok(), "{edit:?}");
    }
}

#[test]
fn an_authorization_from_another_log_proves_no_order() {
    let mut world = World::default();
    let valid = world.specimen(Kind::Approved).to_json();
    let flawed =
        world.edited(&valid, &Edit::Within("authorization", &Edit::Head("log", r#""other""#)));
    assert_eq!(
        verify(&world, &flawed, Options::default()).failing(),
        ["authorization logged before execution"]
    );
}

#[test]
fn the_fingerprint_covers_roles_and_times_but_not_order() {
    let trust = World::default().trust();
    let changed = |change: fn(&mut Trust)| {
        let mut changed =
            Trust::parse(format!("\u{feff}{}", trust.to_file().replace('\n', "\r\n"))).unwrap();
        change(&mut changed);
        changed.fingerprint() != trust.fingerprint()
    };
    assert!(!changed(|trust| trust.keys.reverse()));
    assert!(changed(|trust| trust.keys[0].role = Role::Witness));
    assert!(changed(|trust| trust.keys[0].valid_to = Some(World::default().now)));
    assert!(changed(|trust| trust.keys[0].key = PrivateKey::generate().public()));
    assert!(changed(|trust| trust.log_ids.clear()));
    assert!(
        Trust::parse(Json::encode(&trust).to_compact().replace(r#""version":1"#, r#""version":2"#))
            .is_err()
    );
}
