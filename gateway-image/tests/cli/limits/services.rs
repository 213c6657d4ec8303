//! Tests of the limits of the log, the witness and the verifier.

use custody_e2e::Server;
use custody_evidence::encoding::base64;
use custody_evidence::note::{NoteHead, VerifierKey};
use custody_evidence::{Digest, Json, PrivateKey, merkle};

use super::wire::{ENDLESS, send, tool_call};
use super::{Limit, assert_all_hold, capped, list, nested};
use crate::scratch::Scratch;

const TOKEN: &str = "a-token-that-is-long-enough-for-all";

fn start(scratch: &Scratch, line: &str) -> Server {
    scratch.write("own.key", PrivateKey::generate().to_pem().expose());
    Server::start(capped(&scratch.command(line)).env("T", TOKEN))
}

#[test]
fn a_log_holds_to_its_limits() {
    let scratch = Scratch::new();
    let log = start(&scratch, "log --file log.jsonl --key own.key --token-env T --port 0");
    let batch = |leaves: &str, size| {
        send(&log, "POST /append-batch", TOKEN, &format!(r#"{{"leaves":{leaves}}}"#), size)
    };
    assert_all_hold(&[
        Limit {
            name: "an append",
            max: 64 << 10,
            far: ENDLESS,
            accepted: "treeHead",
            refused: "limit of 65536 bytes",
            attempt: &|size| send(&log, "POST /append", TOKEN, r#"{"leaf":"a"}"#, size),
        },
        Limit {
            name: "a batch",
            max: 8 << 20,
            far: ENDLESS,
            accepted: "treeHead",
            refused: "limit of 8388608 bytes",
            attempt: &|size| batch(r#"[{"leaf":"a"}]"#, size),
        },
        Limit {
            name: "the leaves of a batch",
            max: 4096,
            far: 100_000,
            accepted: "treeHead",
            refused: "at most 4096 leaves",
            attempt: &|count| batch(&list(r#"{"leaf":"a"}"#, count), 0),
        },
        Limit {
            name: "a leaf's text",
            max: 64 << 10,
            far: 8_000_000,
            accepted: "treeHead",
            refused: "at most 65536 bytes",
            attempt: &|size| batch(&format!(r#"[{{"leaf":"{}"}}]"#, "a".repeat(size)), 0),
        },
        Limit {
            name: "a page of leaves",
            max: 10_000,
            far: usize::MAX,
            accepted: "200 OK",
            refused: "between 1 and 10000",
            attempt: &|count| send(&log, &format!("GET /leaves?limit={count}"), TOKEN, "", 0),
        },
    ]);
}

#[test]
fn a_witness_holds_to_its_limits() {
    let (scratch, key) = (Scratch::new(), PrivateKey::generate());
    let log = VerifierKey::log("log", key.public());
    let witness =
        start(&scratch, &format!("witness --key own.key --out w --port 0 --c2sp-log {log}"));
    let note = NoteHead { origin: "log".into(), tree: (0, merkle::empty_root()) }.sign(&key);
    let push = |text: String, size| send(&witness, "POST /add-checkpoint", "", &text, size);
    let (hash, line) = (base64(Digest::of("").0) + "\n", "\u{2014} other AAAAAAAA\n");
    assert_all_hold(&[
        Limit {
            name: "a push",
            max: 512 << 10,
            far: ENDLESS,
            accepted: "not a signed note",
            refused: "limit of 524288 bytes",
            attempt: &|size| push("old 0\n\n".into(), size),
        },
        Limit {
            name: "the hashes of a proof",
            max: 63,
            far: 10_000,
            accepted: "does not extend",
            refused: "at most 63 hashes",
            attempt: &|count| push(format!("old 0\n{}\n{note}", hash.repeat(count)), 0),
        },
        Limit {
            name: "the signatures of a note",
            max: 100,
            far: 20_000,
            accepted: "200 OK",
            refused: "more than 100 signatures",
            attempt: &|count| push(format!("old 0\n\n{note}{}", line.repeat(count - 1)), 0),
        },
    ]);
}

#[test]
fn a_verifier_holds_to_its_limits() {
    let scratch = Scratch::new();
    let verifier = start(&scratch, "verifier --port 0");
    let call = |tool, arguments: String, size| {
        send(&verifier, "POST /mcp", "", &tool_call(tool, &arguments), size)
    };
    let key = Json::from(PrivateKey::generate().public().to_pem()).to_compact();
    assert_all_hold(&[
        Limit {
            name: "a message",
            max: 1 << 20,
            far: ENDLESS,
            accepted: "max_body_bytes",
            refused: "limit of 1048576 bytes",
            attempt: &|size| call("server_info", "{}".into(), size),
        },
        Limit {
            name: "a form",
            max: 1 << 20,
            far: ENDLESS,
            accepted: "200 OK",
            refused: "limit of 1048576 bytes",
            attempt: &|size| send(&verifier, "POST /verify", "", "{}", size),
        },
        Limit {
            name: "a receipt's depth",
            max: 32,
            far: 500_000,
            accepted: "must be a JSON object",
            refused: "limit of 32 levels",
            attempt: &|levels| {
                call("verify_receipt", format!(r#"{{"receipt":"{}"}}"#, nested(levels)), 0)
            },
        },
        Limit {
            name: "the rows of a chain",
            max: 2000,
            far: 300_000,
            accepted: "no first row",
            refused: "limit of 2000 rows",
            attempt: &|count| {
                call("verify_chain", format!(r#"{{"entries":{}}}"#, list("{}", count)), 0)
            },
        },
        Limit {
            name: "TRACE records",
            max: 64,
            far: 300_000,
            accepted: "classification",
            refused: "more than 64 records",
            attempt: &|count| {
                call(
                    "verify_delegation_chain",
                    format!(r#"{{"records":{}}}"#, list("{}", count)),
                    0,
                )
            },
        },
        Limit {
            name: "trusted keys",
            max: 256,
            far: 8000,
            accepted: "failing_check",
            refused: "limit of 256",
            attempt: &|count| {
                let keys = list(&key, count);
                call("verify_receipt", format!(r#"{{"receipt":"","trusted_keys":{keys}}}"#), 0)
            },
        },
    ]);
}

#[test]
fn a_verifier_holds_to_its_rate() {
    let scratch = Scratch::new();
    assert_all_hold(&[Limit {
        name: "requests in a minute",
        max: 1,
        far: 200,
        accepted: "200 OK",
        refused: "more than 1 requests in a minute",
        attempt: &|count| {
            let verifier = start(&scratch, "verifier --port 0 --requests-per-minute 1");
            (0..count).map(|_| send(&verifier, "POST /verify", "", "{}", 0)).collect()
        },
    }]);
}
