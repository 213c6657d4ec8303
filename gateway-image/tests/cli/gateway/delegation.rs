//! An A2A agent, called as the tool `a2a.send` over MCP.

use custody_e2e::{Agent, Site};
use serde_json::{Value, json};

use super::recorder::Recorder;

const SEND: &str = "a2a.send";

async fn site_with_agent() -> (Site, Recorder) {
    let remote = Recorder::start(|seen| match seen.uri.path() {
        "/rpc" => {
            json!({"jsonrpc": "2.0", "id": 1, "result": {"kind": "task", "id": "t", "status": {}}})
        }
        _ => json!({"name": "Docs", "url": "/rpc"}),
    })
    .await;
    let mut site = Site::default();
    site.config["upstream"] = json!({"a2a": {"url": remote.url("")}});
    site.grant(&[SEND]);
    (site, remote)
}

fn sent(remote: &Recorder) -> Vec<Value> {
    let message = |body| serde_json::from_str::<Value>(body).unwrap()["params"]["message"].take();
    remote.seen("/rpc").iter().map(|seen| message(&seen.body)).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rule_on_the_text_holds_however_the_task_is_given() {
    let (site, remote) = site_with_agent().await;
    site.write(
        "policy.cedar",
        r#"permit (principal, action, resource)
        unless { context.args has text && context.args.text like "*privileged*" }
        unless { context.args has contextId && context.args.contextId == "closed" };"#,
    );
    let (_gateway, agent) = site.gateway();
    let privileged = json!({"parts": [{"text": "the"}, {"text": "privileged file"}]});
    let as_data = json!({"parts": [{"text": "see"}, {"data": {"q": "privileged"}}]});
    for (arguments, words) in [
        (json!({"message": as_data}), "parts that are not text"),
        (json!({"message": privileged}), "Denied by policy"),
        (json!({"message": {"Parts": [{"TEXT": "privileged"}]}}), "Denied by policy"),
        (json!({"message": {"parts": [], "context_id": "closed"}}), "Denied by policy"),
        (json!({"message": privileged, "text": "harmless"}), "`text` differs"),
    ] {
        let answer = agent.call(SEND, arguments).await;
        assert!(answer.text().contains(words), "{answer:?}");
    }
    assert!(sent(&remote).is_empty());

    let message = json!({"parts": [{"text": "a"}, {"text": "b"}], "contextId": "c"});
    let allowed = agent.call(SEND, json!({"message": message})).await;
    let message = sent(&remote).remove(0);
    let own = &message["contextId"];
    assert_eq!(
        site.receipt(allowed.receipt())["request"]["args"],
        json!({"message": message, "text": "a\nb", "contextId": "c", "agentContextId": own})
    );
    agent.call(SEND, json!({"message": {"context_id": "closed"}, "contextId": "c"})).await;
    agent.call(SEND, json!({"message": {}, "agentContextId": "closed"})).await;
    assert_eq!(sent(&remote)[1..], [json!({"contextId": own}), json!({})]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_task_is_continued_only_by_its_maker_over_either_front() {
    let (mut site, remote) = site_with_agent().await;
    let (gateway, maker) = site.gateway();
    let made = maker.call(SEND, json!({"text": "begin"})).await;
    let id = serde_json::from_str::<Value>(made.text()).unwrap()["id"].take();
    let continued = maker.call(SEND, json!({"text": "go on", "taskId": id})).await;
    assert_eq!(site.receipt(continued.receipt())["request"]["args"]["taskId"], "t");
    let over_a2a = Agent::new(gateway.url("/"), &site.bearer);
    let (_, again) =
        over_a2a.request("message/send", json!({"message": {"taskId": id}})).await.unwrap();
    assert_eq!(again["result"]["id"], id);

    let mut claims = Site::claims(&[SEND]);
    claims.agent = "other".into();
    site.grant_claims(claims);
    let other = Agent::new(gateway.url("/mcp"), &site.bearer);
    for arguments in [
        json!({"text": "go on", "taskId": id}),
        json!({"text": "go on", "taskId": "t"}),
        json!({"message": {"task_id": "t"}}),
        json!({"message": {"referenceTaskIds": ["t"]}}),
    ] {
        let params = json!({"name": SEND, "arguments": arguments});
        let (status, body) = other.request("tools/call", params).await.unwrap();
        assert!(status == 200 && body["error"]["code"] == -32001, "{status} {body}");
    }
    let tasks: Vec<_> = sent(&remote).iter().map(|message| message["taskId"].clone()).collect();
    assert_eq!(tasks, [Value::Null, "t".into(), "t".into()]);
}
