//! Consistency between two tree heads, and the quorum of witnesses.

use custody_evidence::trust::{Role, TrustedKey};
use custody_evidence::verify::{History, LogCopy, Report, Verifier};
use custody_evidence::{Digest, Envelope, PrivateKey};

use crate::World;

fn grown(world: &mut World, leaves: &str) -> Envelope {
    world.leaves.extend(leaves.bytes().map(|byte| Digest::of([byte])));
    world.head().sign(&world.log)
}

#[test]
fn a_log_that_grew_passes_and_a_rewritten_or_shortened_one_fails() {
    let (mut world, mut fork) = (World::default(), World::default());
    let (older, newer, forked) =
        (grown(&mut world, "abc"), grown(&mut world, "defg"), grown(&mut fork, "aXcdefg"));
    let verifier = Verifier::new(world.trust());
    let check = |older, newer, log: &World| {
        let proof = LogCopy::from_iter(log.leaves.clone()).consistency_at(3, 7).unwrap();
        verifier.history(&History { older, newer, proof: Ok(&proof) })
    };
    assert!(check(&older, &newer, &world).ok());
    assert_eq!(check(&older, &forked, &fork).failing(), ["newer log extends older log"]);
    assert_eq!(check(&newer, &older, &world).failing(), ["older is not larger than newer"]);
}

#[test]
fn a_witness_counts_once_towards_the_quorum_however_many_keys_it_has() {
    let mut world = World::default();
    let mut head = grown(&mut world, "abc");
    let keys = [
        ("north", PrivateKey::generate()),
        ("north", PrivateKey::generate()),
        ("south", PrivateKey::generate()),
    ];
    let mut trust = world.trust();
    trust.witness_quorum = Some(2);
    for (name, key) in &keys {
        let entry = TrustedKey {
            name: Some(name.to_string()),
            ..TrustedKey::new(Role::Witness, key.public())
        };
        trust.keys.extend([entry, TrustedKey::new(Role::Witness, key.public())]);
    }
    let verifier = Verifier::new(trust);
    let verdicts = keys.map(|(_, key)| {
        head.countersign(&key);
        let mut report = Report::default();
        verifier.check_witnessed("witnessed", &world.head(), &[head.clone()], &mut report);
        report.ok()
    });
    assert_eq!(verdicts, [false, false, true]);
}
