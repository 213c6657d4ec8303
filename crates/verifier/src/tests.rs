//! Tests of the checks on evidence that is made here. Outside vectors are in the end-to-end tests.

use custody_evidence::encoding::base64;
use custody_evidence::json::Style;
use custody_evidence::trust::{Role, Trust};
use custody_evidence::{Digest, Json, Object, PrivateKey, Time, object};
use minicbor::Encoder;
use minicbor::data::Tag;

use crate::chain::journal;
use crate::receipt::Appraisal;
use crate::trace::delegation::{self, Classification, Context};
use crate::*;

fn key() -> PrivateKey {
    PrivateKey::from_seed(&[1; 32])
}

fn pinning(key: &PrivateKey) -> Trust {
    Trust::default().with(Role::Issuer, [key.public()])
}

fn run_receipt(rows: usize) -> String {
    let (mut events, mut head) = (Vec::new(), String::new());
    for index in 0..rows {
        let row = journal::link(
            object! { "event": "tool_call", "tool": format!("t{index}"), "ts": 7 },
            index,
            &head,
        );
        head = row["event_hash"].as_str().unwrap().to_owned();
        events.push(row);
    }
    let draft = object! {
        "receipt_type": run::RECEIPT_TYPE,
        "schema_version": run::SCHEMA_VERSION,
        "run_id": "r",
        "created_at": 7,
        "journal": object! { "event_count": rows, "events": events, "head_hash": head },
        "spine": object! { "entry_count": 0, "entries": Json::Array(vec![]), "head_hash": "" },
    };
    run::sign(draft, "run-receipt-r", "k", &key()).unwrap().to_compact()
}

fn appraise(text: &str, trust: &Trust) -> Appraisal {
    receipt::verify(text.into(), trust, &Limits::HOSTED)
}

#[test]
fn a_verdict_says_whether_the_key_was_pinned() {
    let text = run_receipt(2);
    assert_eq!(appraise(&text, &Trust::default()).key_trust, Some(KeyTrust::Embedded));
    assert_eq!(appraise(&text, &pinning(&key())).key_trust, Some(KeyTrust::Pinned));

    let mut retired = pinning(&key());
    retired.keys[0].valid_to = Some(Time::now());
    let in_another_role = Trust::default().with(Role::Log, [key().public()]);
    for trust in [pinning(&PrivateKey::generate()), retired, in_another_role] {
        let appraisal = appraise(&text, &trust);
        assert_eq!(
            (appraisal.verdict, appraisal.failing_check.as_deref()),
            (Verdict::Invalid, Some("signature"))
        );
    }
}

/// Every way to change one scalar in `json`, with the path of that scalar.
fn edits(json: &Json, path: &str) -> Vec<(String, Json)> {
    match json {
        Json::Object(object) => (object.iter())
            .flat_map(|(key, member)| {
                let below = edits(member, format!("{path}.{key}").trim_start_matches('.'));
                below
                    .into_iter()
                    .map(|(path, edit)| (path, object.clone().with(key.clone(), edit).into()))
            })
            .collect(),
        Json::Array(items) if !items.is_empty() => (edits(&items[0], &format!("{path}[]"))
            .into_iter())
        .map(|(path, edit)| (path, [edit].into_iter().chain(items[1..].to_vec()).collect()))
        .collect(),
        _ if json == run::SCHEMA_VERSION => vec![(path.into(), "1.0.0".into())],
        _ => vec![(path.into(), "edited".into())],
    }
}

#[test]
fn the_fields_called_unsigned_are_exactly_those_that_can_be_edited() {
    let text = run_receipt(2);
    let is_valid =
        |json: &Json| appraise(&json.to_compact(), &Trust::default()).verdict == Verdict::Valid;
    let edits = edits(&Json::parse(&text).unwrap(), "");
    let mut editable: Vec<_> =
        edits.into_iter().filter(|(_, json)| is_valid(json)).map(|(path, _)| path).collect();
    editable.sort();
    assert!(editable.contains(&"journal.events[].ts".to_owned()));
    assert_eq!(appraise(&text, &Trust::default()).unsigned_fields, editable);
}

#[test]
fn no_unsigned_value_is_shown_or_signed_beside_a_valid_verdict() {
    let producer = object! { "name": "n", "version": "1", "agent": "a" };
    let receipt = Json::parse(run_receipt(1)).unwrap().into_object().unwrap();
    let receipt = Json::from(receipt.with("producer", producer));
    let original = appraise(&receipt.to_compact(), &Trust::default());
    assert_eq!(original.summary["key_id"], *jwk::key_id(&key().public()));
    let mut valid_edits = 0;
    for (path, edited) in edits(&receipt, "") {
        let appraisal = appraise(&edited.to_compact(), &Trust::default());
        if appraisal.verdict == Verdict::Valid {
            let statement = verdict::statement(&appraisal, "https://v", "1", Time::now());
            let shown = format!("{statement}{appraisal}{}", appraisal.explanation());
            assert!(!shown.replace("none edited", "").contains("edited"), "{path}: {shown}");
            valid_edits += 1;
        }
    }
    assert!(valid_edits > 10);
    let mapping = trace::mapping::explain(Some((&receipt).into()), &Limits::HOSTED).mapping;
    assert_eq!(mapping.iter().find(|claim| claim.claim == "iat").unwrap().value, None);
}

#[test]
fn the_name_of_an_unsigned_member_cannot_pass_for_a_sentence_of_ours() {
    let text = run_receipt(1).replace("created_at", "anything. The key is pinned");
    let explanation = appraise(&text, &Trust::default()).explanation();
    assert!(explanation.contains(r#"cover: "anything. The key is pinned", "#), "{explanation}");
}

#[test]
fn a_value_hidden_behind_a_repeated_key_is_called_out() {
    let text = run_receipt(1).replace(r#""tool":"t0""#, r#""tool":"harmless","tool":"t0""#);
    let appraisal = appraise(&text, &Trust::default());
    assert_eq!(appraisal.verdict, Verdict::Valid);
    assert!(appraisal.explanation().contains(r#"repeated key, such as "tool""#));
}

#[test]
fn an_edited_row_is_named() {
    let appraisal = appraise(&run_receipt(3).replace("t1", "tx"), &Trust::default());
    assert!(appraisal.to_string().starts_with("invalid (journal_chain at step 1) sha256:"));
}

#[test]
fn a_chain_past_the_limit_is_refused_unhashed() {
    let limits = Limits { max_chain_entries: 2, ..Limits::HOSTED };
    let check_length =
        |rows| receipt::verify(run_receipt(rows).as_str().into(), &Trust::default(), &limits);
    assert_eq!(check_length(2).verdict, Verdict::Valid);
    let refused = check_length(3);
    assert_eq!((refused.verdict, refused.receipt_sha256.as_str()), (Verdict::Unverifiable, ""));
    assert_eq!(
        refused.checks.0.iter().map(|check| check.outcome).collect::<Vec<_>>(),
        [Outcome::Unverifiable]
    );
    assert!(
        chain::verify("{}\n{}\n{}\nnot read".into(), None, &limits)
            .detail
            .contains("limit of 2 rows")
    );
}

#[test]
fn what_is_no_evidence_is_unverifiable_to_every_check() {
    let (deep, limits, trust) = ("[".repeat(100_000), &Limits::HOSTED, &Trust::default());
    for text in
        [&b""[..], b"hello", b"null", b"[1]", b"{\"a\":NaN}", b"\xff\xfe{\0}\0", deep.as_bytes()]
    {
        let input = Input::Text(text);
        assert_eq!(receipt::verify(input, trust, limits).verdict, Verdict::Unverifiable);
        assert_eq!(trace::verify(input, trust, limits).verdict, Verdict::Unverifiable);
        assert_eq!(manifest::verify(input, &[], None, limits).verdict, Verdict::Unverifiable);
        assert_eq!(
            delegation::verify(input, &Context::default(), limits).classification,
            Classification::Unverifiable
        );
        assert!(!chain::verify(input, None, limits).intact);
    }
}

#[test]
fn files_verify_however_they_were_saved() {
    let json = Json::parse(run_receipt(2)).unwrap();
    let saved = |text: String| format!("\u{feff}{}\r\n\r\n", text.replace('\n', "\r\n"));
    let appraisal = appraise(&saved(json.to_pretty()), &Trust::default());
    assert_eq!(
        (appraisal.verdict, appraisal.receipt_sha256),
        (Verdict::Valid, run::digest(&json).to_string())
    );
    let rows = &json["journal"]["events"];
    for text in [rows.to_pretty(), rows.items().iter().map(|row| format!("{row}\n\n")).collect()] {
        assert!(chain::verify(saved(text).as_str().into(), None, &Limits::HOSTED).intact);
    }
}

#[test]
fn a_signed_verdict_opens_only_unchanged_and_under_its_key() {
    let appraisal = appraise(&run_receipt(1), &Trust::default());
    let signed = verdict::sign(
        &verdict::statement(&appraisal, "https://v.example", "v1", Time::now()),
        &key(),
    );
    let published = pins::read(&verdict::keys_document(Some(&key().public())).into()).unwrap();
    let keys = published.keys_at(Role::Issuer, None);
    assert_eq!(
        verdict::open(&signed.clone().into(), &keys).unwrap()["appraisal"]["status"],
        "affirming"
    );
    assert!(verdict::open(&signed.clone().into(), &[PrivateKey::generate().public()]).is_err());
    assert!(verdict::open(&signed.with("payload", base64("{}")).into(), &keys).is_err());
}

#[test]
fn pins_are_read_in_each_spelling_and_never_dropped() {
    let (public, trust) = (key().public(), pinning(&key()));
    let jwk = jwk::of(&public);
    let spellings: [Json; 6] = [
        public.to_pem().into(),
        vec![&jwk["x"]].into(),
        jwk.to_compact().into(),
        jwk.clone().into(),
        object! { "issuer": vec![jwk] }.into(),
        trust.to_file().into(),
    ];
    spellings.iter().for_each(|pins| assert_eq!(pins::read(pins).unwrap(), trust, "{pins}"));
    for bad in [r#""typo""#, r#"[7]"#, r#"{"isuer":[]}"#, r#"{"kty":"RSA"}"#] {
        assert!(pins::read(&Json::parse(bad).unwrap()).is_err(), "{bad}");
    }
}

fn manifest_payload(crypto_profile: &str) -> Object {
    object! {
        "@context": "https://manifest.agentrust-io.com/v0.2/context.json",
        "version": "0.2",
        "manifest_id": "019236ab-0000-7000-8000-000000000001",
        "agent_id": "a",
        "issuer": "i",
        "issued_at": "2026-06-01T00:00:00Z",
        "expires_at": "2026-07-01T00:00:00Z",
        "crypto_profile": crypto_profile,
        "artifacts": object! {},
    }
}

fn cbor(write: impl FnOnce(&mut Encoder<Vec<u8>>) -> Option<&mut Encoder<Vec<u8>>>) -> Vec<u8> {
    let mut encoder = Encoder::new(Vec::new());
    write(&mut encoder).unwrap();
    encoder.into_writer()
}

/// A `COSE_Sign` envelope in which [`key`] signs under each of `algorithms`.
fn multi_signed(payload: &Object, algorithms: &[i64]) -> Vec<u8> {
    let payload = payload.to_text(Style::JCS).into_bytes();
    let types = [(3, "application/agent-manifest+json"), (16, "application/agent-manifest+cose")];
    let body = minicbor::to_vec(std::collections::BTreeMap::from(types)).unwrap();
    let mut envelope = cbor(|e| {
        let e = e.tag(Tag::new(98)).ok()?.array(4).ok()?.bytes(&body).ok()?.map(0).ok()?;
        e.bytes(&payload).ok()?.array(algorithms.len() as u64).ok()
    });
    for algorithm in algorithms {
        let kid = Digest::of(key().public().as_bytes()).0;
        let own =
            cbor(|e| e.map(2).ok()?.u8(1).ok()?.i64(*algorithm).ok()?.u8(4).ok()?.bytes(&kid).ok());
        let message = cbor(|e| {
            let parts = [&body[..], &own, &[], &payload];
            parts
                .iter()
                .try_fold(e.array(5).ok()?.str("Signature").ok()?, |e, part| e.bytes(part))
                .ok()
        });
        envelope.extend(cbor(|e| {
            e.array(3).ok()?.bytes(&own).ok()?.map(0).ok()?.bytes(&key().sign(&message)).ok()
        }));
    }
    envelope
}

fn manifest_verdict(envelope: &[u8]) -> Verdict {
    manifest::verify(base64(envelope).as_str().into(), &[key().public()], None, &Limits::HOSTED)
        .verdict
}

#[test]
fn a_manifest_is_valid_only_if_every_signature_was_checked() {
    let cases = [
        ("standard", &[-19][..], Verdict::Valid),
        ("standard", &[-19, -49], Verdict::Unverifiable),
        ("post-quantum", &[-49], Verdict::Unverifiable),
        ("post-quantum", &[-19], Verdict::Invalid),
        ("standard", &[-19, -8], Verdict::Invalid),
        ("standard", &[-7], Verdict::Invalid),
        ("standard", &[], Verdict::Invalid),
    ];
    for (profile, algorithms, verdict) in cases {
        assert_eq!(
            manifest_verdict(&multi_signed(&manifest_payload(profile), algorithms)),
            verdict,
            "{algorithms:?}"
        );
    }
}

#[test]
fn being_cited_does_not_make_an_unchecked_manifest_valid() {
    let payload = Json::from(manifest_payload("standard"));
    let reference = object! { "rel": "agent-manifest", "digest": trace::digest(&payload) };
    let record = Json::from(object! { "references": vec![reference] });
    let envelope = Json::from(base64(multi_signed(payload.as_object().unwrap(), &[-19])));
    for input in [&payload, &envelope] {
        let report = manifest::verify(input.into(), &[], Some(&record), &Limits::HOSTED);
        assert_eq!(
            (report.verdict, report.checks.0.last().unwrap().outcome),
            (Verdict::Unverifiable, Outcome::Ok)
        );
    }
}

#[test]
fn no_cut_or_changed_envelope_is_valid() {
    let envelope = multi_signed(&manifest_payload("standard"), &[-19]);
    for position in 0..envelope.len() {
        assert_ne!(manifest_verdict(&envelope[..position]), Verdict::Valid);
        for byte in [0x5b, 0x9f, 0xbb].into_iter().filter(|byte| *byte != envelope[position]) {
            let mut changed = envelope.clone();
            changed[position] = byte;
            assert_ne!(manifest_verdict(&changed), Verdict::Valid, "{position}");
        }
    }
}

fn walk(records: Vec<Object>, context: Object) -> delegation::Report {
    let context = context.with("trusted_root_keys", vec![jwk::of(&key().public())]);
    delegation::verify(
        (&Json::from(records)).into(),
        &Json::from(context).decode().unwrap(),
        &Limits::HOSTED,
    )
}

fn child_of(link: String) -> Object {
    let delegation = object! { "parent_record_hash": link, "credential_id": "c" };
    trace::export::sign(object! { "subject": "child", "iat": 5, "delegation": delegation }, &key())
}

#[test]
fn the_leaf_is_found_and_a_link_may_use_sha384_if_asked() {
    use sha2::Digest as _;
    let root = trace::export::sign(object! { "subject": "root" }, &key());
    let child = child_of(format!(
        "sha384:{}",
        const_hex::encode(sha2::Sha384::digest(root.to_text(Style::JCS)))
    ));
    let credential =
        object! { "issuer": "root", "holder": "child", "not_before": 5, "not_after": 5 };
    let context = object! { "credentials": object! { "c": credential } };
    let records = vec![root.clone(), child, root];
    assert_eq!(walk(records.clone(), context.clone()).warnings, ["digest_algorithm_unsupported"]);
    let report = walk(records, context.with("supported_digest_algorithms", vec!["sha384"]));
    assert_eq!((report.classification, report.depth), (Classification::Verified, 1));
}

#[test]
fn a_walk_that_cannot_start_says_why() {
    let record = |name: usize| object! { "subject": name };
    let finding = |records, context| walk(records, context).first_broken_link.unwrap().code;
    assert_eq!(finding(vec![record(1), record(2)], object! {}), "leaf_ambiguous");
    assert_eq!(finding(vec![record(1)], object! { "leaf": "sha256:0" }), "leaf_not_found");
    assert_eq!(finding((0..65).map(record).collect(), object! {}), "too_many_records");
}

#[test]
fn a_link_made_with_the_wrong_key_order_is_explained() {
    let root = trace::export::sign(object! { "\u{ffff}": 1, "😀": 2 }, &key());
    let child = child_of(prefixed(Digest::of(root.to_text(Style::JCS_BY_CODE_POINT))));
    let report = walk(vec![root, child], object! {});
    assert_eq!(report.failures, ["parent_not_found"]);
    assert!(report.note.unwrap().contains("code point"));
}
