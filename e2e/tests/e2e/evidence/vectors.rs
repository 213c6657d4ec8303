//! Samples that the reference implementation made.

use std::fs;

use custody_e2e::{Run, custody, vectors};
use custody_evidence::dsse::pre_authentication_encoding;
use custody_evidence::merkle::{self, Inclusion, Nodes};
use custody_evidence::{Digest, Envelope, Json, PublicKey};

const KEYS: &str =
    "--issuer-key gateway.pub --principal-key principal.pub --upstream-key upstream.pub";

fn sample(name: &str) -> Json {
    Json::parse(fs::read(vectors(&format!("custody/{name}"))).unwrap()).unwrap()
}

#[track_caller]
fn cases(list: &Json) -> &[Json] {
    assert!(!list.items().is_empty());
    list.items()
}

fn digest(json: &Json) -> Digest {
    json.parse_str().unwrap()
}

#[test]
fn canonical_texts_key_ids_and_envelopes_agree() {
    let file = sample("canonical.json");
    for case in cases(&file["values"]) {
        assert_eq!(case["canonical"], *case["value"].to_canonical());
        assert_eq!(digest(&case["digest"]), case["value"].digest());
    }
    let key: PublicKey = file["keyid"]["publicKeyPem"].parse_str().unwrap();
    assert_eq!(key.id(), digest(&file["keyid"]["keyid"]));
    let envelope = Envelope::from_json(file["dsse"]["envelope"].clone()).unwrap();
    let signed = pre_authentication_encoding(envelope.payload_type(), envelope.payload());
    assert_eq!(Digest::of(signed), digest(&file["dsse"]["paeSha256"]));
    assert!(envelope.is_signed_by(&file["dsse"]["publicKeyPem"].parse_str().unwrap()));
}

#[test]
fn merkle_roots_and_proofs_agree() {
    let file = sample("merkle.json");
    let hash = |leaf: &Json| merkle::leaf_hash(leaf.as_str().unwrap().as_bytes());
    let leaves: Vec<_> = cases(&file["leaves"]).iter().map(hash).collect();
    assert_eq!(Json::from(leaves.clone()), file["leafHashes"]);
    for (size, root) in (0..).zip(cases(&file["roots"])) {
        assert_eq!(leaves[..].root(size), Ok(digest(root)));
    }
    for case in cases(&file["inclusion"]) {
        let proof: Inclusion = case.decode().unwrap();
        let leaf = case["leafHash"].parse_str().or(leaves.get(proof.leaf_index as usize).copied());
        let holds = leaf.and_then(|leaf| proof.root(&leaf)) == Some(digest(&case["root"]));
        assert_eq!(Some(holds), case["expected"].as_bool(), "{case}");
    }
    for case in cases(&file["consistency"]) {
        let tree = |size, root| (case[size].as_u64().unwrap(), digest(&case[root]));
        let proof: Vec<Digest> = case["hashes"].decode().unwrap();
        let holds = merkle::extends(tree("oldSize", "oldRoot"), tree("newSize", "newRoot"), &proof);
        assert_eq!(Some(holds), case["expected"].as_bool(), "{case}");
    }
}

#[test]
fn the_references_receipt_passes_the_same_checks_in_the_same_order() {
    let line = format!("verify bundle.json --log log.jsonl --json {KEYS}");
    let mut verify = custody();
    let ours = verify.args(line.split(' ')).current_dir(vectors("custody/gateway-executed")).ok();
    let verdicts = |report: &Json| -> Vec<_> {
        cases(&report["checks"])
            .iter()
            .map(|check| (check["name"].clone(), check["ok"].clone()))
            .collect()
    };
    assert_eq!(
        verdicts(&Json::parse(ours).unwrap()),
        verdicts(&sample("gateway-executed/oracle-report.json"))
    );
}
