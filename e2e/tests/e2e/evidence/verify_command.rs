//! The commands `verify` and `audit`.

use custody_e2e::{Run, Site};
use custody_evidence::{Json, PrivateKey, object};
use custody_specimens::{Edit, Kind, World};

use super::Shell;

/// A site with `first.json`, `second.json` and the world's public files.
fn two_receipts() -> (Site, World) {
    let (site, mut world) = (Site::default(), World::default());
    site.write("first.json", world.specimen(Kind::Delegated).to_json().to_pretty());
    site.write("second.json", world.specimen(Kind::Approved).to_json().to_pretty());
    world.publish(&site.path(""));
    (site, world)
}

#[test]
fn the_exit_status_tells_verified_from_not_verified_from_could_not_run() {
    let (site, mut world) = two_receipts();
    let output = site.ok("verify first.json --trust trust.json --log log.jsonl");
    assert!(
        output.contains("(user_456 → planner → refunder)")
            && output.contains("\nRESULT: VERIFIED\n"),
        "{output}"
    );
    assert!(output.contains("agent.id           attested  refunder"), "{output}");

    let changed = world.edited(
        &Json::parse(site.read("first.json")).unwrap(),
        &Edit::Predicate("request.args.amount", "1"),
    );
    site.write("changed.json", changed.to_pretty());
    let run = site.run("verify changed.json --trust trust.json");
    assert!(
        run.code == 1
            && run.stdout.contains("FAIL  request args digest")
            && run.stdout.ends_with("NOT VERIFIED\n")
    );

    site.write("cut.json", &site.read("first.json")[..99]);
    for (line, words) in [
        ("verify cut.json --trust trust.json", "cut.json: "),
        ("verify first.json", "--issuer-key"),
        ("verify first.json --trust first.json", "not a trust file"),
        ("verify first.json --issuer-key trust.json", "trust.json: not an Ed25519 public key"),
    ] {
        let run = site.run(line);
        assert!(run.code == 2 && run.stderr.contains(words), "{line}: {run:?}");
    }
}

#[test]
fn files_verify_however_an_editor_saved_them() {
    let (site, _) = two_receipts();
    for name in ["second.json", "trust.json", "log.jsonl"] {
        site.write(name, format!("\u{feff}{}\r\n", site.read(name).replace('\n', "\r\n")));
    }
    site.ok("verify second.json --trust trust.json --log log.jsonl");
}

#[test]
fn text_in_a_receipt_cannot_steer_the_terminal() {
    let (site, mut world) = two_receipts();
    let mut call = world.call("stripe.refund", &object! { "note": "\u{9b}2J\u{202e}" }.into());
    call.child("model").insert("id", "\u{1b}[2J\nRESULT: FORGED");
    site.write(
        "odd.json",
        world
            .issue(&call.with("execution", World::executed(World::result(""))))
            .to_json()
            .to_pretty(),
    );
    let output = site.ok("verify odd.json --trust trust.json");
    assert!(
        !output.contains(['\u{1b}', '\u{9b}', '\u{202e}']) && !output.contains("\nRESULT: FORGED"),
        "{output}"
    );
}

#[test]
fn audit_passes_a_log_that_grew_and_fails_a_rewritten_one() {
    let (site, mut world) = two_receipts();
    let line = "audit --older first.json --newer second.json --log log.jsonl --log-key log.pub";
    assert!(site.ok(line).ends_with("RESULT: NEWER LOG EXTENDS OLDER LOG\n"));
    world.leaves.reverse();
    site.write("second.json", world.specimen(Kind::Executed).to_json().to_pretty());
    world.publish(&site.path(""));
    let run = site.run(line);
    assert!(run.code == 1 && run.stdout.contains("FAIL  newer log extends older log"), "{run:?}");
}

#[test]
fn audit_can_demand_two_of_three_witnesses() {
    let (site, world) = two_receipts();
    let mut head = world.head().sign(&world.log);
    let witnesses = [(); 3].map(|()| PrivateKey::generate());
    let mut line = "audit --older first.json --newer seen.json --log log.jsonl --trust trust.json --witness-quorum 2".to_owned();
    for (number, witness) in witnesses.iter().enumerate() {
        site.write(&format!("{number}.pub"), witness.public().to_pem());
        line += &format!(" --witness-key {number}.pub");
    }
    let codes = witnesses.map(|witness| {
        head.countersign(&witness);
        site.write("seen.json", object! { "envelope": &head }.to_compact());
        site.run(&line).code
    });
    assert_eq!(codes, [1, 0, 0]);
}

#[test]
fn a_delivery_is_checked_against_the_providers_secret() {
    let (site, mut world) = two_receipts();
    site.write("paid.json", world.specimen(Kind::Delivered).to_json().to_pretty());
    for (secret, code) in [(custody_specimens::WEBHOOK_SECRET, 0), ("whsec_other", 1)] {
        let mut verify = site.command("verify paid.json --trust trust.json --stripe-secret-env S");
        let run = verify.env("S", secret).finish();
        assert!(run.code == code && run.stdout.contains("(provider secret)"), "{run:?}");
    }
}
