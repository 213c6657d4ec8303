//! The `a2a-sdk` clients and servers of both versions, with the gateway between them.

use custody_e2e::{Run, Server, Site, fetch, python};
use serde_json::{Value, json};

use super::assert_outside_verifier_accepts;

const POLICY: &str = r#"permit (principal, action == Action::"docs.send", resource)
when { context.facts.card.name == "Echo" && !(context.args.text like "*privileged*") };"#;

/// A client prints an allowed and a refused task, sent plainly and then as streams.
fn assert_delegations(site: &Site, output: &str) {
    let lines: Vec<Value> =
        output.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let state = |seen: &Value| seen["task"]["status"]["state"].as_str().unwrap().to_lowercase();
    let execution =
        |seen: &Value| site.receipt(seen["receipt"].as_str().unwrap())["execution"].take();
    for (pair, events) in lines.chunks(2).zip([1, 3].into_iter().cycle()) {
        let [allowed, refused] = pair else { panic!("{output}") };
        assert!(state(allowed).ends_with("completed") && allowed["events"] == events, "{allowed}");
        assert_eq!(allowed["task"]["artifacts"][0]["parts"][0]["text"], "done: summary");
        let recorded =
            execution(allowed)["result"]["content"][0]["text"].to_string().to_lowercase();
        assert!(recorded.contains("done: summary") && recorded.contains("completed"), "{recorded}");
        assert!(state(refused).ends_with("rejected"), "{refused}");
        assert_eq!(execution(refused)["status"], "denied");
    }
}

async fn delegate_to(agent: &str) {
    let agent = Server::start(&mut python(agent));
    let mut site = Site::default();
    site.grant(&["docs.send"]);
    site.write("policy.cedar", POLICY);
    site.config["upstream"] = json!({"a2a": {"url": agent.url(""), "prefix": "docs"}});
    site.config["facts"] =
        json!([{"name": "card", "tool": "docs.card", "args": {}, "forTools": ["docs.send"]}]);
    site.config["precommit"] = json!(["docs.send"]);
    let (gateway, _) =
        site.start(&mut site.command("gateway --config gateway.json --a2a --port 0"));
    assert!(fetch(&gateway.url("/health")).await.contains(r#""agent":"Echo""#));

    assert_delegations(&site, &python("a2a/client.py").arg(gateway.url("")).ok());
    assert_delegations(&site, &python("a2a-0.3/client.py").arg(gateway.url("")).ok());
    assert!(agent.output().contains("task: summary") && !agent.output().contains("privileged"));
    assert_outside_verifier_accepts(&site, 12);
}

#[tokio::test]
async fn clients_of_both_versions_delegate_to_a_1_0_agent() {
    delegate_to("a2a/agent.py").await;
}

#[tokio::test]
async fn clients_of_both_versions_delegate_to_a_0_3_agent() {
    delegate_to("a2a-0.3/agent.py").await;
}
