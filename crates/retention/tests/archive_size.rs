//! Tests that an archive is small, and that it gives back exactly what the store had.
#![cfg(test)]

use std::time::Duration;

use custody_evidence::grant::Claims;
use custody_evidence::receipt::{Bundle, Predicate};
use custody_evidence::{Digest, Envelope, Json, Object, object};
use custody_plumbing::objects::Bucket;
use custody_specimens::World;
use custody_store::maintenance::{Archive, Pruner};
use custody_store::{Database, Location, Receipt, Store};
use futures_util::future::try_join_all;
use tempfile::TempDir;
use uuid::Uuid;

const WORDS: [&str; 16] = [
    "order", "refund", "late", "broken", "customer", "invoice", "charge", "parcel", "twice",
    "wrong", "size", "colour", "returned", "missing", "account", "address",
];

/// Words that depend on `seed` alone.
fn words(seed: impl ToString, count: usize) -> Vec<&'static str> {
    let bytes = Digest::of(seed.to_string()).0;
    bytes[..count].iter().map(|byte| WORDS[usize::from(*byte) % WORDS.len()]).collect()
}

/// A refund that is logged alone, under a head of its own, which takes the most space.
fn refund(world: &mut World, result: impl FnOnce(&Json) -> Object) -> Bundle {
    let n = world.leaves.len() as u64;
    world.now = world.now.plus(Duration::from_millis(n * 7919 % 997));
    let args = Json::from(object! {
        "customer_id": format!("cust_{}", n * 104_729 % 1_000_003),
        "amount": n * 7919 % 100_003,
        "order_id": Digest::of(n.to_string()).short(),
        "reason": words(n, 5).join(" "),
    });
    let execution = World::executed(World::result(result(&args).to_compact()));
    world.issue(&world.call("stripe.refund", &args).with("execution", execution))
}

fn standard_result(args: &Json) -> Object {
    let id = Uuid::new_v4();
    object! { "id": id, "amount": &args["amount"], "customer": &args["customer_id"], "note": words(id, 10).join(" ") }
}

/// Archives and prunes `bundles`, checks that they read back, and returns the archive's bytes.
async fn archived_bytes(world: &World, bundles: &[Bundle]) -> usize {
    let dir = TempDir::new().unwrap();
    let store = Database::open(&Location::Dir(dir.path().join("store"))).await.unwrap();
    for some in bundles.chunks(200) {
        let record = |Bundle { envelope, .. }: &Bundle| {
            let summary = Predicate::of(&envelope.payload_json().unwrap()).summary().unwrap();
            store.record(Receipt {
                summary,
                envelope: envelope.clone(),
                salts: None,
                shared: Default::default(),
            })
        };
        let seqs = try_join_all(some.iter().map(record)).await.unwrap();
        store.record_proofs(seqs.into_iter().zip(some.iter().map(|it| it.proof.clone())).collect());
    }
    assert_eq!(store.outbox(0, 1).await.unwrap(), []);

    let archive = Archive(Bucket::open(dir.path().join("bucket").to_str().unwrap()).unwrap());
    assert_eq!(archive.update(&store).await.unwrap(), bundles.len() as u64);
    let pruner = Pruner { store: &store, key: &world.gateway, reason: "old" };
    let pruned = archive.retain(&pruner, world.now.plus(Duration::from_secs(1)), |_| Ok(())).await;
    assert_eq!(pruned.unwrap().leaves, bundles.len() as u64);

    let [segment] = &archive.segments().await.unwrap()[..] else { panic!("not one object") };
    let mut read: Vec<_> = archive.bundles(segment).await.unwrap().map(Result::unwrap).collect();
    read.sort_by_key(|bundle| bundle.proof.inclusion.leaf_index);
    let text = |bundle: &Bundle| bundle.clone().into_text(Json::to_exact);
    assert!(read.iter().map(text).eq(bundles.iter().map(text)));
    archive.0.get(&segment.to_string()).await.unwrap().unwrap().len()
}

#[tokio::test]
async fn a_standard_call_takes_at_most_500_bytes_whatever_its_grant() {
    for tools in [2, 2000] {
        let mut world = World::default();
        let scopes = (0..tools).map(|n| words(n, 3).join("_")).collect();
        let claims = Claims { scopes, ..World::claims("support-agent", world.now) };
        world.grant = claims.sign(&world.principal).unwrap();
        let bundles: Vec<_> = (0..600).map(|_| refund(&mut world, standard_result)).collect();
        let bytes = archived_bytes(&world, &bundles).await / bundles.len();
        println!("{bytes} bytes for a call under a grant of {tools} tools");
        assert!(bytes <= 500, "{bytes} bytes under a grant of {tools} tools");
    }
}

#[tokio::test]
async fn a_large_result_takes_little_more_than_zstd_makes_of_it() {
    let (mut world, mut compressed) = (World::default(), 0);
    let mut result = |args: &Json| {
        let result = object! { "rows": Vec::from_iter((0..125).map(|_| standard_result(args))) };
        assert!(result.to_compact().len() > 19_000);
        compressed += zstd::encode_all(result.to_compact().as_bytes(), 3).unwrap().len();
        result
    };
    let bundles: Vec<_> = (0..20).map(|_| refund(&mut world, &mut result)).collect();
    let ratio = archived_bytes(&world, &bundles).await as f64 / compressed as f64;
    println!("{ratio:.2} times what zstd makes of the results");
    assert!(ratio <= 1.3, "{ratio}");
}

#[tokio::test]
async fn line_breaks_and_unknown_members_read_back_exactly() {
    let mut world = World::default();
    let (payload, rest) = refund(&mut world, standard_result).envelope.split();
    let spread = Json::parse(payload).unwrap().to_pretty().into_bytes();
    let rest = rest.replacen('{', r#"{"note":["\ud800\n",12345678901234567890123],"#, 1);
    let bundle = world.append(Envelope::join(spread, &rest).unwrap());
    archived_bytes(&world, &[bundle]).await;
}
