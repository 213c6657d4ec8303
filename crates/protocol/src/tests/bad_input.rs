//! Invalid requests are rejected with a reason, and never reach a tool.

use super::support::*;
use crate::wire::mcp::CALL;
use crate::wire::rpc::salvage_id;

fn with_arguments(arguments: &str) -> String {
    format!(
        r#"{{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{{"name":"echo","arguments":{arguments}}}}}"#
    )
}

/// Sends each body, and expects its HTTP status, its error code and a message with these words.
async fn assert_refused(cases: &[(&str, u16, i64, &str)]) {
    let tools = Tools::new();
    let agent = Agent::modern(&serve(tools.clone()).await);
    for (body, status, code, words) in cases {
        let error = TestResponse::to(agent.raw(*body)).await.error().await;
        assert!(
            (error.0, error.1) == (*status, *code) && error.2.contains(words),
            "{body:.200}: {error:?}"
        );
    }
    assert!(tools.events_log.lock().is_empty());
}

#[tokio::test]
async fn a_batch_is_refused_whole() {
    assert_refused(&[(&format!("[{}]", with_arguments("{}")), 400, -32600, "batches")]).await;
}

#[tokio::test]
async fn keys_that_repeat_are_refused_at_any_depth_and_in_any_case() {
    let many: String = (0..40).map(|i| format!(r#""k{i}":0,"#)).collect();
    assert_refused(&[
        (
            &with_arguments(r#"{"a":[{"amount":1,"amount":9}]}"#),
            400,
            -32700,
            r#"duplicate key "amount""#,
        ),
        (&with_arguments(r#"{"amount":1,"\u0061mount":9}"#), 400, -32700, "duplicate key"),
        (&with_arguments(r#"{},"Name":"other""#), 400, -32600, r#""name" and "Name""#),
        (&with_arguments(r#"{"a":[{"amount":1,"AMOUNT":9}]}"#), 400, -32600, "differ only in case"),
        (&with_arguments(r#"{"sku":1,"ſKu":9}"#), 400, -32600, "differ only in case"),
        (&with_arguments(&format!(r#"{{{many}"K7":1}}"#)), 400, -32600, r#""k7" and "K7""#),
    ])
    .await;
}

#[tokio::test]
async fn malformed_messages_are_refused() {
    assert_refused(&[
        ("", 400, -32700, "invalid JSON"),
        (r#"{"jsonrpc":"2.0","#, 400, -32700, "line 1"),
        (r#"{"id":1,"method":"tools/list"}"#, 400, -32600, "jsonrpc"),
        (r#"{"jsonrpc":"2.0","id":null,"method":"tools/list"}"#, 400, -32600, "`id`"),
        (r#"{"jsonrpc":"2.0","id":1,"method":7}"#, 400, -32600, "`method`"),
        (
            r#"{"jsonrpc":"2.0","method":"tools/call","params":{"name":"echo"}}"#,
            400,
            -32600,
            "needs an `id`",
        ),
        (
            r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":["echo"]}"#,
            400,
            -32602,
            "`params`",
        ),
        (r#"{"jsonrpc":"2.0","id":1,"method":"tools/call"}"#, 200, -32602, "`name`"),
        (r#"{"jsonrpc":"2.0","id":1,"method":"Tools/Call"}"#, 200, -32601, "unknown method"),
        (r#"{"jsonrpc":"2.0","id":1,"result":{}}"#, 400, -32600, "no question was asked"),
        (&with_arguments("[1]"), 200, -32602, "`arguments` must be an object"),
    ])
    .await;
}

#[tokio::test]
async fn a_server_that_relays_nothing_knows_no_resources_or_prompts() {
    assert_refused(&[
        (r#"{"jsonrpc":"2.0","id":1,"method":"resources/read"}"#, 200, -32601, "unknown method"),
        (r#"{"jsonrpc":"2.0","id":1,"method":"prompts/get"}"#, 200, -32601, "unknown method"),
    ])
    .await;
}

#[tokio::test]
async fn limits_are_named() {
    assert_refused(&[
        (
            &with_arguments(&format!(r#"{{"a":"{}"}}"#, "x".repeat(10_000))),
            413,
            -32600,
            "limit of 10000 bytes",
        ),
        (&with_arguments(&"[".repeat(5000)), 400, -32700, "limit of 8 levels"),
        (&with_arguments(r#"{"a":[{"id":9007199254740993}]}"#), 200, -32602, "arguments.a[0].id"),
    ])
    .await;
}

#[tokio::test]
async fn a_request_id_returns_exactly() {
    let agent = Agent::modern(&serve(Tools::new()).await);
    let request = agent.raw(r#"{"jsonrpc":"2.0","id":90071992547409931,"method":"ping"}"#);
    assert_eq!(
        TestResponse::to(request).await.last().await["id"].to_compact(),
        "90071992547409931"
    );
}

#[tokio::test]
async fn the_content_type_is_json_in_any_spelling() {
    let url = serve(Tools::new()).await;
    for (media_type, status) in [("Application/JSON; charset=UTF-8", 200), ("text/plain", 415)] {
        let post = request(http::Method::POST, &url).header("content-type", media_type);
        assert_eq!(
            TestResponse::to(post.body(format!("\u{feff}{}", with_arguments("{}")))).await.status,
            status
        );
    }
}

#[tokio::test]
async fn headers_must_say_what_the_body_does() {
    let tools = Tools::new();
    let agent = Agent::modern(&serve(tools.clone()).await);
    let send = async |header: &'static str, value: Option<&str>| {
        let call = agent.prepare(CALL, r#"{"name":"echo","arguments":{"region":"Zürich"}}"#);
        let (client, request) =
            call.header("mcp-param-region", "=?base64?WsO8cmljaA==?=").build_split();
        let mut request = request.unwrap();
        request.headers_mut().remove(header);
        request.headers_mut().extend(
            value.map(|value| (http::HeaderName::from_static(header), value.parse().unwrap())),
        );
        TestResponse::from(client.execute(request).await.unwrap())
    };
    for header in ["mcp-name", "mcp-method", "mcp-protocol-version", "mcp-param-region"] {
        for value in [None, Some("wait")] {
            let (status, code, message) = send(header, value).await.error().await;
            assert!((status, code) == (400, -32020) && message.contains(header), "{message}");
        }
    }
    let legacy = TestResponse::to(agent.raw(with_arguments("{}")).header("mcp-name", "wait")).await;
    assert_eq!(legacy.error().await.0, 400);
    assert_eq!(tools.count("echo"), 0);
    assert_eq!(send("mcp-name", Some("=?base64?ZWNobw==?=")).await.status, 200);
}

#[test]
fn only_the_outer_id_is_salvaged() {
    let filler = "x".repeat(1000);
    for (message, id) in [
        (
            format!(
                r#"{{"jsonrpc":"2.0","id":5,"result":{{"id":6,"a":"{filler}","b":{{"id":7}}}}}}"#
            ),
            "5",
        ),
        (
            format!(r#"{{"result":{{"id":6,"a":"{filler}"}},"jsonrpc":"2.0","id":"five"}}"#),
            r#""five""#,
        ),
        (format!(r#"{{"method":"m","params":{{"a":"{filler}","id":7}}}}"#), "null"),
    ] {
        assert_eq!(salvage_id(message.as_bytes()).to_compact(), id);
    }
}
