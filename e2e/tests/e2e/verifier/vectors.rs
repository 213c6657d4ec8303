//! Runs every outside test vector, through a running server wherever a tool accepts it.

use std::fs;
use std::path::Path;

use custody_attest::{Producer, Session};
use custody_e2e::{Agent, Run, vectors};
use custody_evidence::encoding::{base64, from_base64url};
use custody_evidence::json::Style;
use custody_evidence::{Digest, Json, PrivateKey};
use custody_verifier::chain::journal;
use custody_verifier::run::{self, Receipt};
use custody_verifier::{jwk, verdict};
use serde_json::{Value, json};

use super::TestHome;

fn text(file: &str) -> String {
    fs::read_to_string(vectors("verifier").join(file)).unwrap()
}

fn read(file: &str) -> Value {
    serde_json::from_str(&text(file)).unwrap()
}

fn exact(file: &str) -> Json {
    Json::parse(text(file)).unwrap()
}

fn test_key() -> PrivateKey {
    let seed = from_base64url(read("throwaway-test-key.jwk")["d"].as_str().unwrap()).unwrap();
    PrivateKey::from_seed(&seed.try_into().unwrap())
}

struct VectorRunner {
    home: TestHome,
    client: Agent,
}

/// Compares the members that the case and the result call by the same names.
fn assert_members(case: &Value, result: &Value, names: &[&str]) {
    for name in names {
        assert_eq!(result.get(name), Some(&case[name]), "{name} of {}\n{result}", case["file"]);
    }
}

#[tokio::test]
async fn every_case_gives_its_verdict() {
    let home = TestHome::new();
    let server = home.verifier();
    let runner = VectorRunner { home, client: Agent::new(server.url("/mcp"), "unused") };
    let index = read("index.json");
    assert!(index.as_array().unwrap().len() > 100);
    for case in index.as_array().unwrap() {
        let file = case["file"].as_str().unwrap();
        match case["kind"].as_str().unwrap() {
            "receipt" => runner.receipt(case, file).await,
            "chain" => runner.chain(case, file).await,
            "trace_record" => runner.trace_record(case, file).await,
            "delegation_chain" => runner.delegation_chain(case, file).await,
            "agent_manifest" => {
                let result = runner.call("verify_agent_manifest", read(file)).await;
                assert_members(case, &result, &["verdict", "failing_check", "manifest_sha256"]);
            }
            "cose_envelope" => runner.cose_envelope(case, file).await,
            "signed_verdict" => runner.signed_verdict(file).await,
            "hook_input" => hook_input(&exact(file), &exact(case["produces"].as_str().unwrap())),
            "data" => {}
            other => panic!("{file} is of the unknown kind {other}"),
        }
    }
}

impl VectorRunner {
    async fn call(&self, tool: &str, arguments: Value) -> Value {
        let mut answer = self.client.call(tool, arguments).await;
        assert!(!answer.is_error(), "{}", answer.text());
        answer.0["structuredContent"].take()
    }

    async fn receipt(&self, case: &Value, file: &str) {
        let local =
            self.home.custody("attest verify --json").arg(vectors("verifier").join(file)).finish();
        assert_eq!(local.code, i32::from(case["verdict"] != "valid"), "{file}");
        let mut results = vec![serde_json::from_str(&local.stdout).unwrap()];
        let hosted = self.call("verify_receipt", json!({"receipt": text(file)})).await;
        match case.get("verdict_with_limits") {
            Some(verdict) => assert_eq!(hosted["verdict"], *verdict),
            None => results.push(hosted),
        }
        for result in results {
            assert_members(
                case,
                &result,
                &["verdict", "failing_check", "divergent_step", "receipt_sha256"],
            );
            let outcomes = result["checks"]
                .as_array()
                .unwrap()
                .iter()
                .map(|check| check["outcome"].as_str().unwrap());
            assert_eq!(outcomes.collect::<Vec<_>>().join(" "), case["outcomes"], "{file}");
        }
        if let Some(binding) = case.get("binding") {
            assert_eq!(Receipt::read(&exact(file)).unwrap().binding(), *binding, "{file}");
        }
        if let Some(expected) = case["mapping"].as_object() {
            let result = self.call("explain_trace_mapping", json!({"receipt": text(file)})).await;
            for claim in result["mapping"].as_array().unwrap() {
                let value = claim["value"]
                    .as_str()
                    .map(|text| serde_json::from_str(text).unwrap_or(json!(text)));
                let expected =
                    expected.get(claim["claim"].as_str().unwrap()).filter(|it| !it.is_null());
                assert_eq!(value.as_ref(), expected, "{claim}");
            }
        }
    }

    async fn chain(&self, case: &Value, file: &str) {
        let result = self.call("verify_chain", json!({"entries": text(file)})).await;
        assert_members(case, &result, &["entries", "head", "divergent_index"]);
        assert_eq!(
            (&result["kind"], &result["intact"]),
            (&case["chain_kind"], &json!(case["verdict"] == "intact"))
        );
    }

    async fn trace_record(&self, case: &Value, file: &str) {
        let record =
            read(file).pointer(case["pointer"].as_str().unwrap_or_default()).unwrap().to_string();
        let result = self.call("verify_trace_record", json!({"record": record})).await;
        assert_members(case, &result, &["verdict", "failing_check", "record_sha256"]);
    }

    async fn delegation_chain(&self, case: &Value, file: &str) {
        let vector = read(file);
        let result = self
            .call(
                "verify_delegation_chain",
                json!({"records": vector["records"], "context": vector["context"]}),
            )
            .await;
        assert_members(case, &result, &["codes", "depth"]);
        assert_eq!(result["classification"], case["verdict"], "{file}");
    }

    /// These payloads are minimal, so the checks of a manifest's content do not count.
    async fn cose_envelope(&self, case: &Value, file: &str) {
        let vector = read(file);
        let envelope = base64(const_hex::decode(vector["envelope_hex"].as_str().unwrap()).unwrap());
        let arguments =
            json!({"manifest": envelope, "trusted_keys": vector["context"]["trusted_keys"]});
        let result = self.call("verify_agent_manifest", arguments).await;
        let counted = result["checks"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["name"] != "schema" && it["name"] != "profile");
        let outcomes: Vec<_> = counted.map(|check| check["outcome"].as_str().unwrap()).collect();
        assert_eq!(outcomes.contains(&"fail"), case["verdict"] == "invalid", "{file}\n{result}");
        assert!(!outcomes.contains(&"unverifiable"), "{file}\n{result}");
    }

    async fn signed_verdict(&self, file: &str) {
        let (vector, key) = (exact(file), test_key());
        let statement = vector["statement"].as_object().unwrap();
        assert_eq!(Json::from(verdict::sign(statement, &key)), vector["signed_verdict"]);
        assert_eq!(Json::from(verdict::keys_document(Some(&key.public()))), vector["keys_json"]);
        assert_eq!(
            verdict::open(&vector["signed_verdict"], &[key.public()]).unwrap(),
            vector["statement"]
        );

        let result = self
            .call("verify_receipt", json!({"receipt": text(vector["receipt"].as_str().unwrap())}))
            .await;
        let our_key = fs::read_to_string(self.home.path("verifier.pub")).unwrap().parse().unwrap();
        let ours = verdict::open(&result["signed_verdict"].clone().into(), &[our_key]).unwrap();
        // The reference repeats the receipt's unsigned name for its key.
        let summary = statement["summary"].as_object().unwrap().clone();
        assert_eq!(ours["summary"], Json::from(summary.with("key_id", jwk::key_id(&key.public()))));
        let differing =
            ["verifier", "verifier_version", "issued_at", "checks", "appraisal", "summary"];
        for (name, expected) in statement.iter() {
            assert!(
                ours.get(name)
                    .is_some_and(|value| value == expected || differing.contains(&name.as_str())),
                "{name}"
            );
        }
        assert_eq!(ours["appraisal"]["status"], statement["appraisal"]["status"]);
    }
}

/// Replays the events under the reference's name, clock and key.
fn hook_input(input: &Json, expected: &Json) {
    let producer = Producer { name: "bernstein-attest", version: "0.2.0" };
    let (events, now) = (input["stdin_payloads"].items(), input["now"].as_i64().unwrap());
    let first = |name| events[0][name].as_str().unwrap_or("unknown");
    let mut session = Session::new(
        input["agent"].parse_str().unwrap(),
        first("session_id"),
        Path::new(first("cwd")),
        first("model"),
    );
    let content = |path: &str| input["project_files"][path].as_str().map(Digest::of);
    let (mut rows, mut receipt) = (Vec::new(), Json::Null);
    for event in events {
        let step = session.record(event, producer, now);
        rows.extend(step.rows.into_iter().map(Json::from));
        if step.seals {
            receipt = session.seal(rows.clone(), content, (producer, &test_key()), now).unwrap();
        }
    }
    let has_failed =
        |event: &&Json| event["tool_response"]["metadata"]["exit_code"].as_i64() > Some(0);
    let failed: Vec<_> = events.iter().filter(has_failed).map(|it| &it["tool_use_id"]).collect();
    if failed.is_empty() {
        assert_eq!(receipt.to_compact(), expected.to_compact());
        assert_eq!(session.sealed.unwrap().digest, run::digest(expected));
    } else {
        assert_eq!(receipt["journal"]["events"].items(), with_failures(expected, &failed));
        assert_eq!(receipt["spine"], expected["spine"]);
    }
}

/// The reference signs a command that exited with an error as a success. These are its rows, with
/// that corrected for the calls `failed`.
fn with_failures(receipt: &Json, failed: &[&Json]) -> Vec<Json> {
    let mut rows: Vec<Json> = Vec::new();
    for (index, row) in receipt["journal"]["events"].items().iter().enumerate() {
        let mut row = row.as_object().unwrap().clone();
        if failed.contains(&&row["tool_use_id"]) {
            row.insert("ok", false);
        }
        let previous = rows.last().and_then(|row| row["event_hash"].as_str()).unwrap_or_default();
        rows.push(journal::link(row, index, previous).into());
    }
    rows
}

#[test]
fn each_canonical_form_is_written() {
    for case in read("canonical-json.json").as_array().unwrap() {
        let (json, _) =
            Json::parse_like_python(case["input"].as_str().unwrap().as_bytes(), 8).unwrap();
        for (name, style) in
            [("pj", Style::PYTHON), ("pj_raw", Style::PYTHON_UNICODE), ("jcs", Style::JCS)]
        {
            assert!(case[name].is_null() || case[name] == json.to_text(style), "{name} of {case}");
        }
    }
}
