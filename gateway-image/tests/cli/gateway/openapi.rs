//! `custody openapi`, and a gateway whose tools come from a document.

use custody_e2e::{Run, Site};
use serde_json::{Value, json};

const DOCUMENT: &str = "openapi: 3.0.3
paths:
  /v1/customers/{customer[id]}:
    get:
      operationId: customer.lookup
      tags: [Customers]
      parameters: [{name: 'customer[id]', in: path, schema: {type: string}}]
  /v1/refunds:
    post: {operationId: stripe.refund}
    put: {operationId: refund.batch, requestBody: {content: {multipart/mixed: {}}}}
";

fn site(openapi: Value) -> Site {
    let mut site = Site::default();
    site.write("api.yaml", DOCUMENT);
    let rest = json!({"baseUrl": site.shop.url(""), "openapi": openapi});
    site.config["upstream"] = json!({"tokenEnv": "SHOP_TOKEN", "rest": rest});
    site
}

#[tokio::test]
async fn rules_and_receipts_see_an_argument_under_the_name_that_the_api_gets() {
    let site = site(json!({"file": "api.yaml", "operations": ["*"]}));
    let rule = r#"permit (principal, action, resource) when { context.args["customer[id]"] == "cust_123" };"#;
    site.write("policy.cedar", rule);
    let (_gateway, agent) = site.gateway();
    let answer = agent.call("customer.lookup", json!({"customer_id": "cust_123"})).await;
    assert!(!answer.is_error(), "{answer:?}");
    let args = &site.receipt(answer.receipt())["request"]["args"];
    assert_eq!(*args, json!({"customer[id]": "cust_123"}));
    let other = agent.call("customer.lookup", json!({"customer_id": "cust_999"})).await;
    assert!(other.text().starts_with("Denied by policy"), "{other:?}");
}

#[test]
fn check_warns_of_a_skipped_operation() {
    let site = site(json!({"file": "api.yaml", "operations": ["*"]}));
    let output = site.command("check --config gateway.json --connect").ok();
    let line = output.lines().find(|line| line.contains(r#"skipped "refund.batch""#));
    assert!(line.is_some_and(|line| line.starts_with("warn")), "{output}");
}

#[test]
fn a_document_needs_one_source_and_a_choice_of_operations() {
    let (url, sha256) = ("https://api.example/openapi.json", "0".repeat(64));
    for (openapi, words) in [
        (json!({"file": "api.yaml"}), "choose operations in operations or tags"),
        (json!({"url": url, "tags": ["*"]}), "give url and sha256 together"),
        (json!({"file": "api.yaml", "url": url, "sha256": sha256, "tags": ["*"]}), "and not both"),
    ] {
        let run = site(openapi).command("check --config gateway.json").finish();
        assert!(run.code != 0 && format!("{run:?}").contains(words), "{run:?}");
    }
}

#[test]
fn a_trimmed_document_keeps_the_digests_of_its_tools() {
    let mut site = site(json!({"file": "api.yaml", "tags": ["Customers"]}));
    let before = site.command("tools list --config gateway.json").ok();
    site.command("openapi trim api.yaml --tag Customers --out small.json").ok();
    site.config["upstream"]["rest"]["openapi"] = json!({"file": "small.json", "operations": ["*"]});
    assert_eq!(site.command("tools list --config gateway.json").ok(), before);

    let listed = site.command("openapi list api.yaml").finish();
    assert!(listed.stdout.contains("POST /v1/refunds") && listed.stderr.contains("refund.batch"));
    let misspelled = site.command("openapi trim api.yaml --tag Custmers").finish();
    assert!(misspelled.code == 2 && misspelled.stderr.contains("Custmers"), "{misspelled:?}");
}
