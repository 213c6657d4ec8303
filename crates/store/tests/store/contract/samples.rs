//! Sample intents, receipts and proofs.

use std::sync::{Arc, LazyLock};

use custody_evidence::head::{Proof, TreeHead};
use custody_evidence::merkle::Inclusion;
use custody_evidence::receipt::{Status, Summary};
use custody_evidence::{Digest, Envelope, PrivateKey, Time, object};
use custody_store::{Intent, Receipt, Seq};
use uuid::Uuid;

static KEY: LazyLock<PrivateKey> = LazyLock::new(PrivateKey::generate);

pub fn envelope(text: &str) -> Envelope {
    Envelope::sign("text/sample", &object! { "text": text }, &KEY)
}

/// A receipt of a denial with a payload of `bytes`.
pub fn large_denial(bytes: usize) -> Receipt {
    Receipt {
        envelope: Envelope::join(vec![7; bytes], &envelope("").split().1).unwrap(),
        ..denial()
    }
}

pub fn summary() -> Summary {
    let [agent, principal, tool] = ["agent", "user", "refund"].map(String::from);
    Summary { id: Uuid::new_v4(), time: Time::now(), agent, principal, tool, status: None }
}

pub fn intent() -> Intent {
    let (predicate, salts) = ("{\"so\":\"far\"}".to_owned(), Some("{}".to_owned()));
    Intent { summary: summary(), predicate, salts, authorization: None, shared: Default::default() }
}

pub fn precommitted() -> Intent {
    Intent { authorization: Some(envelope("authorization")), ..intent() }
}

pub fn receipt(call: &Summary, status: Status) -> Receipt {
    let summary = Summary { status: Some(status), ..call.clone() };
    Receipt {
        envelope: envelope(&summary.id.to_string()),
        summary,
        salts: None,
        shared: Default::default(),
    }
}

pub fn denial() -> Receipt {
    receipt(&summary(), Status::Denied)
}

/// Proofs that put `seqs` under one head, from leaf `first` on.
pub fn logged(first: u64, seqs: &[Seq]) -> Vec<(Seq, Proof)> {
    let tree_size = first + seqs.len() as u64;
    let head = TreeHead { tree_size, root_hash: Digest::of(""), timestamp: Time::now(), log: None };
    let tree_head = Arc::new(head.sign(&KEY));
    let proof = |leaf_index: u64| {
        let hashes = vec![Digest::of(leaf_index.to_string()), Digest::of("root")];
        let inclusion = Inclusion { leaf_index, tree_size, hashes };
        Proof { inclusion, tree_head: tree_head.clone() }
    };
    seqs.iter().copied().zip((first..).map(proof)).collect()
}
