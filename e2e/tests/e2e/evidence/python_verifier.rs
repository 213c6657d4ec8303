//! Our verifier and the Python one give the same verdicts on valid and on broken receipts.

use custody_evidence::trust::Role;
use custody_evidence::verify::{Options, Verifier};
use custody_evidence::{Json, Object, object};
use custody_specimens::{CAPTURE_KEY, Edit, FLAWS, Kind, LOG_ID, MARKER, WEBHOOK_SECRET, World};

use super::ask_python;

/// What each verifier fails in one bundle, sorted. The Python one has no answer where it raises.
type Verdicts = (Vec<String>, Option<Vec<String>>);

fn both_verdicts(world: &World, bundles: &[Json], options: Options) -> Vec<Verdicts> {
    let trust = world.trust();
    let roles = [Role::Issuer, Role::Principal, Role::Approval, Role::Upstream, Role::Log];
    let pems = |role| Json::encode(&trust.keys_at(role, None));
    let keys: Object =
        roles.map(|role| (format!("{role:?}").to_lowercase(), pems(role))).into_iter().collect();
    let log = options
        .log
        .as_ref()
        .map(|_| Json::from_iter(world.leaves.iter().map(|leaf| object! { "hash": *leaf })));
    let job = object! {
        "bundles": bundles.to_vec(),
        "keys": keys,
        "log": log,
        "logId": LOG_ID,
        "stripe": WEBHOOK_SECRET,
        "strict": options.require_strict,
    };
    let theirs: Vec<Option<Vec<String>>> = ask_python("failing", job).decode().unwrap();
    assert_eq!(theirs.len(), bundles.len());
    let verifier = Verifier::with_options(trust, options);
    let ours = bundles.iter().map(|bundle| {
        let mut failing: Vec<_> =
            verifier.bundle(bundle).failing().into_iter().map(str::to_owned).collect();
        failing.sort();
        failing
    });
    ours.zip(theirs).collect()
}

#[test]
fn every_kind_of_receipt_passes_both() {
    let mut world = World::default();
    let bundles = Kind::ALL.map(|kind| world.specimen(kind).to_json());
    for (kind, verdicts) in Kind::ALL.iter().zip(both_verdicts(&world, &bundles, world.options())) {
        assert_eq!(verdicts, (vec![], Some(vec![])), "{kind:?}");
    }
}

#[test]
fn each_flaw_fails_the_same_checks_in_both() {
    for require_strict in [false, true] {
        let mut world = World::default();
        let flaws: Vec<_> = FLAWS
            .iter()
            .filter(|(check, ..)| check.starts_with("strict") == require_strict)
            .collect();
        let mut bundles = Vec::new();
        for (_, kind, edit) in &flaws {
            let valid = world.specimen(*kind).to_json();
            bundles.push(world.edited(&valid, edit));
        }
        let verdicts =
            both_verdicts(&world, &bundles, Options { require_strict, ..world.options() });
        for ((check, ..), (ours, theirs)) in flaws.iter().zip(verdicts) {
            assert!(ours.iter().any(|name| name == check), "{check}: only {ours:?} fail");
            assert_eq!(Some(ours), theirs, "{check}");
        }
    }
}

/// The dotted paths of the members of `value`, three levels deep.
fn paths(value: &Json, prefix: &str, found: &mut Vec<String>) {
    let members = value.as_object().into_iter().flat_map(Object::iter);
    for (key, member) in
        members.filter(|(key, _)| !key.contains('.') && prefix.matches('.').count() < 3)
    {
        found.push(format!("{prefix}{key}"));
        paths(member, &format!("{prefix}{key}."), found);
    }
}

#[test]
fn with_any_field_missing_or_mistyped_the_verdict_is_the_same() {
    let (mut bundles, mut edits) = (Vec::new(), Vec::new());
    for kind in [Kind::Sdk, Kind::Delivered, Kind::Approved, Kind::Reconciled, Kind::Digested] {
        let mut world = World::default();
        let (valid, mut found) = (world.specimen(kind), Vec::new());
        paths(&valid.envelope.payload_json().unwrap()["predicate"], "", &mut found);
        for (path, value) in found.iter().flat_map(|path| ["", "7"].map(|value| (path, value))) {
            bundles.push(world.edited(&valid.to_json(), &Edit::Predicate(path, value)));
            edits.push(format!("{kind:?} with {path} = {value:?}"));
        }
    }
    let world = World::default();
    let verdicts = both_verdicts(&world, &bundles, Options { log: None, ..world.options() });
    let differ = |(_, (ours, theirs)): &(_, Verdicts)| {
        ours.is_empty() != theirs.as_ref().is_some_and(Vec::is_empty)
    };
    let different: Vec<_> = edits.into_iter().zip(verdicts).filter(differ).collect();
    assert!(bundles.len() > 500 && different.is_empty(), "{different:#?}");
}

#[test]
fn another_cipher_library_opens_what_we_encrypt() {
    let statement = World::default().specimen(Kind::Encrypted).envelope.payload_json().unwrap();
    let values =
        ask_python("decrypt", object! { "key": CAPTURE_KEY, "predicate": &statement["predicate"] });
    assert_eq!(
        values["request.args.$rest"],
        Json::from(object! { "currency": "USD", "note": MARKER })
    );
    assert_eq!(values["model.id"], MARKER);
}
