//! One caller takes neither the memory, the connections nor the disk that another needs.

use custody_e2e::flood::Bulk;
use custody_e2e::{Agent, Server, Site, after_shell, eventually, fetch};
use custody_evidence::grant::{Claims, Credential};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use super::list;
use super::wire::tool_call;

const MIB: usize = 1 << 20;

struct GatewayUnderTest {
    site: Site,
    bulk: Bulk,
    gateway: Server,
    greedy: Agent,
    quiet: Agent,
}

impl GatewayUnderTest {
    /// A gateway with this budget, started by a shell that has run `script`.
    fn start(bytes_in_flight: usize, script: &str) -> Self {
        let (mut site, bulk) = (Site::default(), Bulk::start());
        site.unset("upstream");
        site.config["upstreams"] = json!(bulk.upstreams());
        site.config["limits"] = json!({"maxBytesInFlight": bytes_in_flight});
        site.grant(&[Bulk::TOOL, Bulk::REST_TOOL]);
        let (gateway, greedy) = site.start(&mut after_shell(script, &site.gateway_command()));
        let claims = Claims { agent: "quiet".into(), ..Site::claims(&[Bulk::TOOL]) };
        let quiet = Credential::issue(claims, &site.principal).unwrap().to_header();
        let quiet = Agent::new(gateway.url("/mcp"), quiet.expose());
        Self { site, bulk, gateway, greedy, quiet }
    }

    /// Starts `count` calls that the upstream does not answer, and waits until `held` have reached it.
    async fn hang(&self, count: usize, padding: usize, held: u64) -> JoinSet<(u16, Value)> {
        let call =
            |_| send(self.greedy.clone(), json!({"delay_ms": 600_000, "x": "x".repeat(padding)}));
        let calls = (0..count).map(call).collect();
        eventually("the calls hang", async || (self.bulk.calls() == held).then_some(())).await;
        calls
    }

    async fn bytes_in_flight(&self) -> usize {
        let metrics = fetch(&self.gateway.url("/metrics")).await;
        let line =
            metrics.lines().find_map(|it| it.strip_prefix("custody_gateway_bytes_in_flight "));
        line.unwrap().parse().unwrap()
    }

    async fn assert_quiet_agent_is_served(&self) {
        let answer = self.quiet.call(Bulk::TOOL, json!({"text_bytes": 200_000})).await;
        assert_eq!(answer.text().len(), 200_000);
    }
}

async fn send(agent: Agent, arguments: Value) -> (u16, Value) {
    let call = json!({"name": Bulk::TOOL, "arguments": arguments});
    let (status, body) = agent.request("tools/call", call).await.unwrap();
    (status.as_u16(), body)
}

#[tokio::test]
async fn a_grant_that_has_taken_its_share_of_memory_gets_429_and_another_is_served() {
    let setup = GatewayUnderTest::start(64 * MIB, "true");
    let mut calls = setup.hang(4, MIB, 3).await;
    setup.assert_quiet_agent_is_served().await;
    let (status, body) = calls.join_next().await.unwrap().unwrap();
    assert_eq!((status, &body["error"]["data"]["retryAfterSeconds"]), (429, &json!(1)));
    assert!(body["error"]["message"].as_str().unwrap().contains("limits.maxBytesInFlight"));

    drop(calls);
    eventually("the budget is free", async || (setup.bytes_in_flight().await == 0).then_some(()))
        .await;
}

#[tokio::test]
async fn large_results_that_do_not_fit_together_arrive_one_after_another() {
    let setup = GatewayUnderTest::start(32 * MIB, "true");
    let arguments = |number| json!({"text_bytes": 2 * MIB, "streamed": number % 2 == 0});
    let calls: JoinSet<_> = (0..6).map(|it| send(setup.greedy.clone(), arguments(it))).collect();
    for (_, body) in calls.join_all().await {
        let text = body["result"]["content"][0]["text"].as_str().unwrap();
        assert_eq!(text.len(), 2 * MIB, "{text:.300}");
    }
}

#[tokio::test]
async fn a_message_is_charged_by_its_parsed_size() {
    let setup = GatewayUnderTest::start(16 * MIB, "true");
    let values: Value = serde_json::from_str(&list("[0]", MIB / 4)).unwrap();
    let (status, body) = send(setup.greedy.clone(), json!({"x": values})).await;
    assert_eq!((status, setup.bulk.calls()), (413, 0), "{body}");
    assert_eq!(send(setup.greedy.clone(), json!({"x": "x".repeat(MIB)})).await.0, 200);

    for (tool, arguments) in [
        (Bulk::TOOL, json!({"value_bytes": MIB})),
        (Bulk::TOOL, json!({"value_bytes": MIB, "streamed": true})),
        (Bulk::REST_TOOL, json!({"bytes": MIB.to_string()})),
    ] {
        let answer = setup.greedy.call(tool, arguments).await;
        assert!(
            answer.is_error() && answer.text().contains("outcome unknown"),
            "{:.300}",
            answer.text()
        );
        assert!(answer.text().contains("limits.maxBytesInFlight"));
        assert_eq!(setup.site.receipt(answer.receipt())["execution"]["status"], "error");
    }
}

#[tokio::test]
async fn an_answer_that_is_not_read_stays_charged_until_its_client_leaves() {
    let setup = GatewayUnderTest::start(256 * MIB, "true");
    let body = tool_call(Bulk::TOOL, &json!({"text_bytes": 12 * MIB}).to_string());
    let request = format!(
        "POST /mcp HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {}\r\n\
         content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
        setup.site.bearer,
        body.len()
    );
    let mut client = TcpStream::connect(("127.0.0.1", setup.gateway.port())).await.unwrap();
    client.write_all(request.as_bytes()).await.unwrap();
    client.readable().await.unwrap();
    assert_eq!(setup.bytes_in_flight().await / MIB, 12);
    drop(client);
    eventually("the budget is free", async || (setup.bytes_in_flight().await == 0).then_some(()))
        .await;
}

#[tokio::test]
async fn a_stuck_upstream_leaves_connections_for_others_under_a_low_limit() {
    // Of 400 descriptors, 160 are for calls; one grant gets 67 of them at one upstream.
    let setup = GatewayUnderTest::start(256 * MIB, "ulimit -S -n 64 && ulimit -H -n 400");
    let mut calls = setup.hang(70, 0, 67).await;
    let (status, body) = calls.join_next().await.unwrap().unwrap();
    assert_eq!(status, 429);
    assert!(body["error"]["message"].as_str().unwrap().contains(r#"upstream "bulk""#), "{body}");

    let mut idle = Vec::new();
    for _ in 0..500 {
        idle.push(TcpStream::connect(("127.0.0.1", setup.gateway.port())).await.unwrap());
    }
    setup.assert_quiet_agent_is_served().await;
    assert!(!setup.greedy.call(Bulk::REST_TOOL, json!({"bytes": "1"})).await.is_error());
}

#[tokio::test]
async fn a_refused_call_stores_a_bounded_amount_and_still_verifies() {
    let setup = GatewayUnderTest::start(256 * MIB, "true");
    let (large, model) = ("x".repeat(MIB), "agent-custody/model");
    let arguments = json!({"path": "/etc/passwd", "content": large});
    let call = json!({"name": "not.granted", "arguments": arguments, "_meta": {model: large}});
    let receipt = setup.site.receipt(setup.greedy.call_with(call).await.receipt());
    assert!(receipt.to_string().len() < 4096, "{receipt:.5000}");
    assert_eq!(receipt["request"]["args"]["path"], "/etc/passwd");
    assert_eq!(
        receipt["capture"]["withheld"],
        json!([["request", "args", "$rest"], ["model", "id"]])
    );
    assert!(
        receipt["execution"]["reason"].as_str().unwrap().contains("not in the delegation scopes")
    );

    let small = json!({"content": "x".repeat(16_000)});
    let receipt =
        setup.site.receipt(setup.greedy.call("not.granted", small.clone()).await.receipt());
    assert_eq!((&receipt["request"]["args"], &receipt["capture"]), (&small, &Value::Null));
    setup.site.assert_receipts_verify(2);
}
