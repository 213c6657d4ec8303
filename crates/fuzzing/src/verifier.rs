//! Fuzzes run receipts, their chains, TRACE records and COSE manifests. No change that is made
//! without the pinned key may verify.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use custody_evidence::encoding::base64;
use custody_evidence::json::Style;
use custody_evidence::trust::{Role, Trust};
use custody_evidence::verify::Verifier;
use custody_evidence::{Digest, Json, Object, PrivateKey, object};
use custody_specimens::{Kind, World};
use custody_verifier::chain::{self, journal};
use custody_verifier::trace::delegation::{self, Classification, Context};
use custody_verifier::trace::export::{self, Declared, Exporter};
use custody_verifier::{Input, Limits, Verdict, jwk, manifest, receipt, run, trace};
use minicbor::bytes::ByteSlice;

const LIMITS: &Limits = &Limits::HOSTED;

pub static KEY: LazyLock<PrivateKey> = LazyLock::new(|| PrivateKey::from_seed(&[1; 32]));
pub static RUN: LazyLock<Json> = LazyLock::new(|| {
    let first = journal::link(object! { "event": "run_started", "ts": 7 }, 0, "");
    let link = first["event_hash"].as_str().unwrap_or_default();
    let last = journal::link(object! { "event": "tool_call", "tool": "é" }, 1, link);
    let journal =
        object! { "event_count": 2, "head_hash": &last["event_hash"], "events": vec![first, last] };
    let draft = object! {
        "receipt_type": run::RECEIPT_TYPE,
        "schema_version": run::SCHEMA_VERSION,
        "run_id": "r",
        "journal": journal,
        "spine": object! { "entry_count": 0, "entries": Json::Array(vec![]), "head_hash": "" },
    };
    run::sign(draft, "run-receipt-r", "k", &KEY).expect("the draft is a run receipt")
});
static RECORD: LazyLock<Object> = LazyLock::new(|| {
    let mut world = World::default();
    let verifier = Verifier::new(world.trust());
    let mut exporter = Exporter::new(&verifier);
    exporter.add(world.specimen(Kind::Executed)).expect("the specimen is sound");
    let [trust_domain, provider, model_id, data_class, gateway, resolver] =
        ["example.com", "p", "m", "public", "https://gateway.example", "r"].map(String::from);
    let program = Digest::of("");
    let declared =
        Declared { trust_domain, provider, model_id, data_class, gateway, resolver, program };
    let mut exported = exporter.finish(&declared, &KEY, world.now).expect("the record is valid");
    let mut claims = exported.remove(0).record.into_object().unwrap_or_default();
    // These differ from one process to the next, and a corpus outlives its process.
    claims
        .retain(|key, _| !["origin", "references", "signature", "tool_transcript"].contains(&key));
    export::sign(claims, &KEY)
});

fn manifest_payload() -> String {
    let payload = object! {
        "@context": "https://manifest.agentrust-io.com/v0.2/context.json",
        "version": "0.2",
        "manifest_id": "019236ab-0000-7000-8000-000000000001",
        "agent_id": "a",
        "issuer": "i",
        "issued_at": "2026-06-01T00:00:00Z",
        "expires_at": "2026-07-01T00:00:00Z",
        "artifacts": object! {},
    };
    payload.to_text(Style::JCS)
}

/// A `COSE_Sign` envelope with one signer.
fn manifest_envelope() -> Vec<u8> {
    fn cbor(value: impl minicbor::Encode<()>) -> Vec<u8> {
        minicbor::to_vec(value).expect("a Vec takes any bytes")
    }
    fn bytes(bytes: &[u8]) -> &ByteSlice {
        bytes.into()
    }
    let types = [(3, "application/agent-manifest+json"), (16, "application/agent-manifest+cose")];
    let (body, payload) = (cbor(BTreeMap::from(types)), manifest_payload().into_bytes());
    let kid = cbor(bytes(&Digest::of(KEY.public().as_bytes()).0));
    // {1: -19, 4: kid}
    let own = [&[0xa2, 0x01, 0x32, 0x04], &kid[..]].concat();
    let signed = cbor(("Signature", bytes(&body), bytes(&own), bytes(&[]), bytes(&payload)));
    let (signature, unprotected) = (KEY.sign(&signed), BTreeMap::<u8, u8>::new());
    let signer = (bytes(&own), &unprotected, bytes(&signature));
    let envelope = (bytes(&body), &unprotected, bytes(&payload), [signer]);
    cbor(minicbor::data::Tagged::<98, _>::new(envelope))
}

pub fn seeds() -> Vec<Vec<u8>> {
    let link = trace::digest(&Json::from(&*RECORD));
    let delegation = object! { "parent_record_hash": link, "credential_id": "c" };
    let child =
        export::sign(object! { "subject": "child", "iat": 5, "delegation": delegation }, &KEY);
    let rows: String =
        RUN["journal"]["events"].items().iter().map(|row| format!("{row}\n")).collect();
    let texts = [RUN.to_compact(), rows, RECORD.to_compact(), format!("{child}\n{}", *RECORD)];
    [crate::bytes_of(texts), vec![manifest_envelope()]].concat()
}

pub fn check(bytes: &[u8]) -> bool {
    let (input, trust) = (Input::Text(bytes), Trust::default().with(Role::Issuer, [KEY.public()]));
    let json = || Json::parse_like_python(bytes, LIMITS.max_depth).expect("it was read before").0;

    let appraisal = receipt::verify(input, &trust, LIMITS);
    let is_run = appraisal.verdict == Verdict::Valid;
    assert_eq!(is_run, appraisal.failing_check.is_none(), "{}", appraisal.explanation());
    assert!(!is_run || attested_content(&json()) == attested_content(&RUN));

    let is_record = trace::verify(input, &trust, LIMITS).verdict == Verdict::Valid;
    let claims = |record: Json| record.into_object().map(|it| it.with("signature", Json::Null));
    assert!(!is_record || claims(json()) == claims(Json::from(&*RECORD)));

    let rows = chain::verify(input, None, LIMITS);
    assert!(rows.divergent_index.is_none_or(|index| !rows.intact && index < rows.entries));
    is_run | is_record | rows.intact | descends_from_our_root(input) | is_our_manifest(bytes)
}

/// The signed bytes of a run receipt, and the tools that its rows name.
pub fn attested_content(receipt: &Json) -> (String, Vec<Json>) {
    let receipt = run::Receipt::read(receipt).expect("it is a run receipt");
    (receipt.binding(), receipt.rows_of("tool_call").map(|row| row["tool"].clone()).collect())
}

fn descends_from_our_root(input: Input<'_>) -> bool {
    let subject = &RECORD["subject"];
    let credential =
        object! { "issuer": subject, "holder": "child", "not_before": 0, "not_after": 9 };
    let context = object! {
        "trusted_root_keys": vec![jwk::of(&KEY.public())],
        "credentials": object! { "c": credential },
    };
    let context: Context = Json::from(context).decode().expect("this is a context");
    let report = delegation::verify(input, &context, LIMITS);
    let verifies = report.classification == Classification::Verified;
    assert!(!verifies || report.walk.last().is_some_and(|root| *subject == *root.subject));
    verifies
}

/// Tries the input as the envelope's bytes, and as the text that a user sends.
fn is_our_manifest(bytes: &[u8]) -> bool {
    [base64(bytes).as_bytes(), bytes].into_iter().any(|text| {
        let report = manifest::verify(Input::Text(text), &[KEY.public()], None, LIMITS);
        let is_ours =
            || report.manifest_sha256.ends_with(&Digest::of(manifest_payload()).to_string());
        assert!(report.verdict != Verdict::Valid || is_ours());
        report.verdict == Verdict::Valid
    })
}
