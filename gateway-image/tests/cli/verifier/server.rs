//! Tests of `custody verifier`.

use custody_e2e::fetch;
use custody_evidence::encoding::base64url;
use custody_plumbing::http;
use reqwest::{RequestBuilder, StatusCode};
use serde_json::{Value, json};

use super::{RECEIPT, SIGNER, Verifier, run_receipt};
use crate::scratch::Scratch;

impl Verifier {
    fn post(&self, path: &str, body: impl Into<String>) -> RequestBuilder {
        let client = http::client(None).unwrap().no_proxy().build().unwrap();
        let request = client.post(self.server.url(path)).body(body.into());
        request.header("content-type", "application/json").header("accept", "application/json")
    }
}

async fn answer(request: RequestBuilder) -> (StatusCode, Value) {
    let response = request.send().await.unwrap();
    (response.status(), response.json().await.unwrap())
}

#[tokio::test]
async fn a_verdict_is_signed_under_the_published_key() {
    let scratch = Scratch::new();
    scratch.ok("keygen --dir . --name verifier");
    let verifier =
        Verifier::start(&scratch, "--key verifier.key --public-url https://verify.example/");
    let arguments =
        json!({"receipt": run_receipt(&scratch), "trusted_keys": [scratch.read(SIGNER)]});
    let result = verifier.call("verify_receipt", arguments).await;
    assert_eq!(
        [&result["kind"], &result["verdict"], &result["key_trust"]],
        ["run", "valid", "pinned"]
    );
    assert_eq!(
        result["verify_url"],
        format!("https://verify.example/verify/{}", result["receipt_sha256"].as_str().unwrap())
    );

    let keys_path =
        result["keys_url"].as_str().unwrap().strip_prefix("https://verify.example").unwrap();
    scratch.write("keys.json", fetch(&verifier.server.url(keys_path)).await);
    scratch.write("verdict.json", result["signed_verdict"].to_string());
    let check = |keys: &str| {
        scratch.run(&format!("verdict verdict.json --keys {keys} --receipt {RECEIPT}")).code
    };
    assert_eq!((check("keys.json"), check("verifier.pub"), check(SIGNER)), (0, 0, 1));
    run_receipt(&scratch);
    assert_eq!(check("keys.json"), 1, "the receipt was sealed again");
}

#[tokio::test]
async fn unusable_arguments_are_errors_and_bad_evidence_is_a_verdict() {
    let scratch = Scratch::new();
    let (verifier, receipt) = (Verifier::start(&scratch, ""), run_receipt(&scratch));
    let unusable = [
        ("verify_receipt", json!({})),
        ("verify_receipt", json!({"receipt": receipt, "trustedKeys": []})),
        ("verify_receipt", json!({"receipt": receipt, "trusted_keys": ["typo"]})),
        ("verify_chain", json!({"entries": [], "kind": "other"})),
        ("verify_delegation_chain", json!({"records": [], "context": {"max_dept": 1}})),
        ("get_preset", json!({"name": "other"})),
    ];
    for (tool, arguments) in unusable {
        assert!(
            verifier.client.call(tool, arguments.clone()).await.is_error(),
            "{tool} {arguments}"
        );
    }
    let result = verifier.call("verify_receipt", json!({"receipt": "[".repeat(500_000)})).await;
    assert_eq!(
        (&result["verdict"], &result["signed_verdict"], &result["verify_url"]),
        (&json!("unverifiable"), &Value::Null, &Value::Null)
    );
    let edited: Value = serde_json::from_str(&receipt.replace("Read", "Bash")).unwrap();
    assert!(verifier.call("verify_receipt", json!({"receipt": edited})).await["note"].is_string());
    let explained = verifier.call("explain_receipt", json!({"receipt": edited})).await;
    assert!(explained["explanation"].as_str().unwrap().contains("step 1: event_hash mismatch"));
}

#[tokio::test]
async fn each_limit_has_its_answer() {
    let scratch = Scratch::new();
    let verifier = Verifier::start(&scratch, "--max-chain-entries 2");
    let nested = |depth: usize| {
        format!(
            r#"{{"jsonrpc":"2.0","id":1,"method":"ping","params":{{"a":{}{}}}}}"#,
            "[".repeat(depth - 2),
            "]".repeat(depth - 2)
        )
    };
    let cases = [
        ("not json".to_owned(), 200, json!(-32700)),
        (nested(32), 200, Value::Null),
        (nested(33), 200, json!(-32700)),
        (" ".repeat(1 << 20), 200, json!(-32700)),
    ];
    for (body, status, code) in cases {
        let (got, message) = answer(verifier.post("/mcp", body)).await;
        assert_eq!((got.as_u16(), &message["error"]["code"]), (status, &code));
    }
    let result = verifier.call("verify_receipt", json!({"receipt": run_receipt(&scratch)})).await;
    assert_eq!(
        [&result["verdict"], &result["failing_check"], &result["receipt_sha256"]],
        ["unverifiable", "schema", ""]
    );
    assert_eq!(verifier.call("server_info", json!({})).await["limits"]["max_body_bytes"], 1 << 20);

    let small = Verifier::start(&scratch, "--max-body-bytes 100");
    for path in ["/mcp", "/verify"] {
        let (status, message) = answer(small.post(path, " ".repeat(101))).await;
        assert_eq!(
            (status, &message["error"]["code"]),
            (StatusCode::PAYLOAD_TOO_LARGE, &json!(-32001))
        );
    }
}

#[tokio::test]
async fn the_rate_is_counted_by_sender_and_a_forwarded_address_only_behind_a_proxy() {
    let scratch = Scratch::new();
    for (flags, other_sender) in [("", 429), ("--trust-proxy", 200)] {
        let verifier = Verifier::start(&scratch, &format!("--requests-per-minute 1 {flags}"));
        let from = async |sender, path| {
            verifier.post(path, "{").header("x-forwarded-for", sender).send().await.unwrap()
        };
        assert_eq!(from("192.0.2.1", "/verify").await.status(), 200);
        let refused = from("192.0.2.1", "/mcp").await;
        assert_eq!(
            (refused.status().as_u16(), refused.headers()["retry-after"].as_bytes()),
            (429, &b"60"[..])
        );
        assert_eq!(refused.json::<Value>().await.unwrap()["error"], "rate_limited");
        assert_eq!(from("192.0.2.2", "/verify").await.status(), other_sender);
    }
}

#[tokio::test]
async fn the_form_takes_a_receipt_in_each_of_its_wrappings() {
    let scratch = Scratch::new();
    let (verifier, receipt) = (Verifier::start(&scratch, ""), run_receipt(&scratch));
    let requests = [
        verifier.post("/verify", &receipt),
        verifier.post("/verify", format!(r#"{{"receipt":{receipt}}}"#)),
        verifier.post("/verify", json!({"receipt": receipt}).to_string()),
        verifier
            .post("/verify", "")
            .headers(
                [(
                    reqwest::header::CONTENT_TYPE,
                    "application/x-www-form-urlencoded".parse().unwrap(),
                )]
                .into_iter()
                .collect(),
            )
            .form(&[("receipt", &receipt)]),
    ];
    for request in requests {
        let (_, result) = answer(request).await;
        assert!(result["verdict"] == "valid" && result.get("note").is_none(), "{result}");
    }
    let page = fetch(&verifier.server.url(&format!(
        "/verify/{}?r={}",
        "0".repeat(64),
        base64url(&receipt)
    )))
    .await;
    assert!(page.contains("not the receipt that the link names"));
}

#[tokio::test]
async fn there_are_no_sessions_and_the_log_line_tells_nothing_private() {
    let scratch = Scratch::new();
    let mut verifier = Verifier::start(&scratch, "");
    let params = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "tester", "version": "7"}});
    let hello = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params});
    let opened = verifier.post("/mcp", hello.to_string()).send().await.unwrap();
    assert!(opened.status() == 200 && !opened.headers().contains_key("mcp-session-id"));
    let result = verifier.call("verify_receipt", json!({"receipt": run_receipt(&scratch)})).await;
    fetch(result["verify_url"].as_str().unwrap()).await;
    fetch(&verifier.server.url("/mcp")).await;
    verifier.server.wait_for_output(r#""status":405"#);

    let output = verifier.server.output();
    let lines: Vec<_> = output.lines().filter(|line| line.contains(r#""route""#)).collect();
    let [hello, call, page, _] = lines[..] else { panic!("{output}") };
    assert!(hello.contains(r#""client_name":"tester","client_version":"7""#), "{hello}");
    assert!(call.contains(r#""rpc_method":"tools/call","tool":"verify_receipt","verdict":"valid","producer":"custody-attest""#), "{call}");
    assert!(page.contains(r#""route":"/verify/{digest}","method":"GET","status":200"#), "{page}");
    assert!(
        !lines.concat().contains("127.0.0.1")
            && !output.contains(result["receipt_sha256"].as_str().unwrap())
    );
}

#[tokio::test]
async fn each_adapter_names_a_command_of_this_program() {
    let scratch = Scratch::new();
    let listed = Verifier::start(&scratch, "").call("list_adapters", json!({})).await;
    let adapters = listed["adapters"].as_array().unwrap();
    assert!(!adapters.is_empty() && adapters.is_sorted_by_key(|adapter| adapter["name"].as_str()));
    for adapter in adapters {
        scratch.ok(&format!(
            "{} --help",
            adapter["binary"].as_str().unwrap().strip_prefix("custody ").unwrap()
        ));
    }
}
