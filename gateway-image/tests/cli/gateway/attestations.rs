//! Tests that an upstream's attestation of a result reaches the receipt and `custody verify`.

use custody_e2e::{Run, Site};
use custody_evidence::{Json, PrivateKey, object, upstream};
use serde_json::{Value, json};

use super::recorder::Recorder;

/// The HMAC of the delivery's body under the secret `hook`.
const MAC: &str = "sha256=920c5a06f82f8d51112daaeccc512d913242d8278f56a365f90e3850617ec2c7";

/// An MCP server whose tool `signed` attests its result, and whose `delivered` shows a webhook.
fn respond(request: &Json, key: &PrivateKey) -> Value {
    let (params, tool) = (&request["params"], &request["params"]["name"]);
    let mut result = json!({"content": [{"type": "text", "text": "merged pr_7"}]});
    let proof = match tool.as_str() {
        Some("signed") => {
            let receipt = &params["_meta"]["agent-custody/receipt"];
            let attestation = upstream::attestation(receipt, tool, &result.clone().into());
            Value::from(&upstream::sign(&attestation, key).to_json())
        }
        Some(_) => {
            let body = object! {"id": "pr_7"}.to_compact();
            json!({"provider": "github-delivery", "rawBody": body, "signature": MAC, "bind": "id"})
        }
        None => {
            let tools = json!([{"name": "signed"}, {"name": "delivered"}]);
            return json!({"supportedVersions": ["2026-07-28"], "tools": tools});
        }
    };
    result["_meta"][upstream::META_KEY] = proof;
    result
}

#[tokio::test(flavor = "multi_thread")]
async fn a_signature_and_a_delivery_reach_the_receipt_and_verify_only_with_their_own_key() {
    let mut site = Site::default();
    let key = site.key("upstream");
    let server = Recorder::start(move |seen| {
        let request = Json::parse(&seen.body).unwrap();
        json!({"jsonrpc": "2.0", "id": Value::from(&request["id"]), "result": respond(&request, &key)})
    })
    .await;
    site.config["upstream"] = json!({"url": server.url("/mcp")});
    site.grant(&["signed", "delivered"]);
    let (_gateway, agent) = site.gateway();

    for (tool, flag, right, wrong) in [
        ("signed", "--upstream-key", "upstream.pub", "log.pub"),
        ("delivered", "--github-secret-env", "RIGHT", "WRONG"),
    ] {
        let answer = agent.call(tool, json!({})).await;
        assert!(site.receipt(answer.receipt())["execution"]["upstream"].is_object(), "{answer:?}");
        for (value, code, verdict) in [(right, 0, "PASS"), (wrong, 1, "FAIL")] {
            let line = format!("verify receipts/{}.json {flag} {value}", answer.receipt());
            let mut command = site.command(&line);
            let run =
                command.args(site.key_flags()).envs([("RIGHT", "hook"), ("WRONG", "x")]).finish();
            let check = format!("{verdict}  upstream signature");
            assert!(run.code == code && run.stdout.contains(&check), "{run:?}");
        }
    }
}
