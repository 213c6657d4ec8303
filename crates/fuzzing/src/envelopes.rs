//! Fuzzes envelopes, bundles and grant files. No change that is made without a key may verify.

use std::sync::LazyLock;

use custody_evidence::grant::{Credential, Grant};
use custody_evidence::receipt::Bundle;
use custody_evidence::verify::Verifier;
use custody_evidence::{Envelope, Json, Secret, merkle, object};
use custody_specimens::World;

/// This is the same in every process, so that a corpus from an earlier run holds no other valid
/// receipt.
static GENUINE: LazyLock<(World, Bundle)> = LazyLock::new(|| {
    let mut world = World::default();
    (0..6).for_each(|number| world.leaves.push(merkle::leaf_hash(&[number])));
    let call = world.call("stripe.refund", &object! { "amount": 1 }.into());
    let receipt = call
        .with("receiptId", "00000000-0000-4000-8000-000000000000")
        .with("execution", World::executed(World::result("done")));
    let bundle = world.issue(&receipt);
    (world, bundle)
});
static VERIFIER: LazyLock<Verifier> = LazyLock::new(|| Verifier::new(GENUINE.0.trust()));

pub fn seeds() -> Vec<Vec<u8>> {
    let (world, bundle) = &*GENUINE;
    let grant = Credential { envelope: world.grant.clone(), secret: Some(Secret::new("secret")) };
    let bundle = bundle.to_json().to_compact();
    crate::bytes_of([&*bundle, grant.to_file().expose(), grant.to_header().expose()])
}

pub fn check(input: &[u8]) -> bool {
    let from_header = Credential::from_header(&String::from_utf8_lossy(input));
    let is_grant = from_header.or_else(|_| Credential::parse(input)).map(grant).is_ok();
    is_grant || Json::parse(input).is_ok_and(|json| bundle(&json))
}

fn bundle(json: &Json) -> bool {
    let (verifies, genuine) = (VERIFIER.bundle(json).ok(), &GENUINE.1);
    let Ok(bundle) = Bundle::from_json(json) else {
        assert!(!verifies, "what is no bundle verifies");
        return false;
    };
    envelope(&bundle.envelope);
    assert_eq!(Bundle::from_json(&bundle.to_json()).ok().as_ref(), Some(&bundle));
    assert_eq!(VERIFIER.receipt(&bundle).ok(), verifies);
    if verifies {
        assert_eq!(bundle.envelope, genuine.envelope);
        assert_eq!(bundle.proof.inclusion, genuine.proof.inclusion);
        assert_eq!(bundle.proof.tree_head.payload(), genuine.proof.tree_head.payload());
    }
    verifies
}

fn grant(credential: Credential) {
    let world = &GENUINE.0;
    envelope(&credential.envelope);
    let presented = Credential::from_header(credential.to_header().expose()).expect("it is ours");
    assert_eq!(
        (&presented.envelope, &presented.secret),
        (&credential.envelope, &credential.secret)
    );
    if let Ok(grant) = Grant::verify(&credential.envelope, &[world.principal.public()]) {
        // Nothing unsigned gets into a receipt.
        assert_eq!(*grant.envelope(), world.grant.to_json());
    }
}

fn envelope(envelope: &Envelope) {
    assert_eq!(envelope.leaf_hash(), merkle::leaf_hash(envelope.leaf().as_bytes()));
    let (payload, rest) = envelope.clone().split();
    assert_eq!(Envelope::join(payload, &rest).ok().as_ref(), Some(envelope));
}
