//! The set of upstreams, and MCP servers over HTTP.

use std::time::Duration;

use axum::response::{IntoResponse, Response};
use custody_evidence::Secret;
use custody_settings::{Endpoint, Transport, Upstream};
use http::StatusCode;

use super::support::*;
use crate::Limits;
use crate::upstream::CallError;
use crate::wire::mcp::{CALL, DISCOVER, INITIALIZE, LIST};

/// A legacy server without sessions, with one tool `t` whose calls `on_call` answers.
async fn scripted(on_call: fn(&RecordedRequest) -> Response) -> RecordingServer {
    RecordingServer::start(move |seen| match seen.json()["method"].as_str() {
        Some(DISCOVER) => StatusCode::BAD_REQUEST.into_response(),
        Some(INITIALIZE) => seen.reply(r#"{"protocolVersion":"2025-03-26"}"#),
        Some(LIST) => seen.reply(r#"{"tools":[{"name":"t"}]}"#),
        Some(CALL) | None => on_call(seen),
        Some(_) => StatusCode::ACCEPTED.into_response(),
    })
    .await
}

#[tokio::test]
async fn every_page_is_listed_until_a_cursor_repeats() {
    let server = RecordingServer::start(|seen| {
        match (seen.json()["method"].as_str(), seen.json()["params"]["cursor"].as_str()) {
            (Some(DISCOVER), _) => seen.reply(r#"{"supportedVersions":["2026-07-28"]}"#),
            (_, None) => seen.reply(r#"{"tools":[{"name":"a"}],"nextCursor":"2"}"#),
            (_, Some("2")) => {
                seen.reply(r#"{"tools":[{"name":"b"},{"no":"name"}],"nextCursor":"3"}"#)
            }
            _ => seen.reply(r#"{"tools":[{"name":"b"},{"name":"c"}],"nextCursor":"2"}"#),
        }
    })
    .await;
    let upstreams = connect(&[mcp("u", &server.url)]).await;
    assert_eq!(names(&upstreams), ["a", "b", "c"]);
    assert_eq!(upstreams.tool("a").unwrap().definition["inputSchema"]["type"], "object");
    assert_eq!(upstreams.status().conflicts, []);
}

#[tokio::test]
async fn a_list_of_tools_that_never_ends_is_refused_and_not_cut_short() {
    let server = RecordingServer::start(|seen| match seen.json()["method"].as_str() {
        Some(DISCOVER) => seen.reply(r#"{"supportedVersions":["2026-07-28"]}"#),
        _ => seen.reply(&format!(
            r#"{{"tools":[{{"name":"a"}}],"nextCursor":"{}"}}"#,
            seen.json()["id"]
        )),
    })
    .await;
    let small = Limits { max_result_bytes: 1000, ..Limits::default() };
    for (limits, words) in
        [(small, "limit of 1000 bytes"), (Limits::default(), "limit of 1000 pages")]
    {
        let upstreams = connect_within(&[mcp("u", &server.url)], limits).await;
        until(words, || problem(&upstreams).contains(words)).await;
        assert!(names(&upstreams).is_empty());
    }
}

#[tokio::test]
async fn a_forgotten_session_is_opened_again_and_the_call_runs_once() {
    let (tools, legacy) = (Tools::new(), Legacy::default());
    let upstreams = connect(&[mcp("u", &legacy.serve(tools.clone()).await)]).await;
    legacy.sessions.lock().clear();
    call(&upstreams, "echo", "{}").await.unwrap();
    assert_eq!((tools.count("echo"), legacy.sessions.lock().len()), (1, 1));
}

#[tokio::test]
async fn a_call_that_may_have_run_is_never_sent_again() {
    let answers: [fn(&RecordedRequest) -> Response; 4] = [
        |_| StatusCode::BAD_GATEWAY.into_response(),
        |_| events(": nothing\n\n".into()),
        |_| "<html>".into_response(),
        |_| r#"{"jsonrpc":"2.0","id":"another","result":{}}"#.into_response(),
    ];
    for answer in answers {
        let server = scripted(answer).await;
        let outcome = call(&connect(&[mcp("u", &server.url)]).await, "t", "{}").await;
        assert!(matches!(outcome, Err(CallError::Unknown(_))), "{outcome:?}");
        assert_eq!(server.all().iter().filter(|seen| seen.json()["method"] == CALL).count(), 1);
    }
}

#[tokio::test]
async fn a_stream_that_the_server_closed_is_resumed() {
    let server = scripted(|seen| match seen.headers.get("last-event-id") {
        None => events(format!("\u{feff}id: {}\r\ndata:\r\n\r\n", seen.json()["id"])),
        Some(id) => events(format!(
            "data: {{\"jsonrpc\":\"2.0\",\ndata: \"id\":{},\"result\":{{\"ok\":1}}}}\n\n",
            id.to_str().unwrap()
        )),
    })
    .await;
    assert_eq!(
        call(&connect(&[mcp("u", &server.url)]).await, "t", "{}").await,
        Ok(parse(r#"{"ok":1}"#))
    );
}

#[tokio::test]
async fn an_oversized_result_says_that_the_tool_ran() {
    let limits = Limits { max_result_bytes: 5000, ..Limits::default() };
    let plain = connect_within(&[mcp("u", &serve(Tools::new()).await)], limits).await;
    assert_eq!(call(&plain, "large", "{}").await, Err(CallError::TooLarge(5000)));
    let server = scripted(|_| events("data: xxxxxxxxxx\n".repeat(1000))).await;
    let streamed = connect_within(&[mcp("u", &server.url)], limits).await;
    assert_eq!(call(&streamed, "t", "{}").await, Err(CallError::TooLarge(5000)));
}

#[tokio::test]
async fn a_timeout_cancels_the_call_and_leaves_its_outcome_unknown() {
    let tools = Tools::new();
    let settings =
        Upstream { timeout: Some(Duration::from_secs(1)), ..mcp("u", &serve(tools.clone()).await) };
    let error = call(&connect(&[settings]).await, "wait", "{}").await.unwrap_err();
    assert_eq!(error.to_string(), "outcome unknown: no answer within the upstream's timeout of 1s");
    until("whatever arrived is cancelled", || tools.count("cancelled") == tools.count("wait"))
        .await;
}

#[tokio::test]
async fn a_shared_name_stays_with_the_first_upstream_and_is_reported() {
    let (first, second) = (Tools::new(), Tools::new());
    let settings = [mcp("a", &serve(first.clone()).await), mcp("b", &serve(second.clone()).await)];
    let upstreams = connect(&settings).await;
    call(&upstreams, "echo", "{}").await.unwrap();
    assert_eq!((first.count("echo"), second.count("echo")), (1, 0));
    assert_eq!(
        upstreams.status().conflicts[0].to_string(),
        r#"upstreams "a" and "b" both offer the tool "echo"; give "b" a prefix, or that tool an alias"#
    );

    let [a, b] = settings;
    let aliases = [("echo".into(), "say".into())].into();
    upstreams
        .configure(&[a, Upstream { prefix: Some("b_".into()), aliases, ..b }], Limits::default())
        .await;
    assert_eq!(upstreams.status().conflicts, []);
    assert!(upstreams.tool("b_wait").is_some() && upstreams.tool("b_echo").is_none());
    assert_eq!(upstreams.tool("say").unwrap().definition["name"], "say");
    call(&upstreams, "say", "{}").await.unwrap();
    assert_eq!(second.count("echo"), 1);
}

#[tokio::test]
async fn a_dead_upstream_is_named_leaves_the_rest_serving_and_joins_when_it_is_back() {
    let (socket, dead) = closed_port();
    let late = Upstream { prefix: Some("late_".into()), ..mcp("late", &dead.join("mcp").unwrap()) };
    let upstreams = connect(&[late, mcp("live", &serve(Tools::new()).await)]).await;
    assert!(problem(&upstreams).contains("cannot connect"));
    call(&upstreams, "echo", "{}").await.unwrap();

    let router = crate::Front::new(Tools::new()).router(crate::Channel::Loopback);
    tokio::spawn(custody_plumbing::http::serve(
        socket.listen(8).unwrap(),
        router,
        None,
        std::future::pending(),
    ));
    until("it is healthy", || problem(&upstreams).is_empty()).await;
    call(&upstreams, "late_echo", "{}").await.unwrap();
}

#[tokio::test]
async fn a_rotated_secret_is_used_at_once_and_drops_no_call() {
    let tools = Tools::new();
    let url = serve(tools.clone()).await;
    let with_token = |token: &str| {
        let headers = [("Authorization".into(), Secret::new(format!("Bearer {token}\n")))].into();
        [Upstream::new("u", Transport::Mcp(Endpoint { headers, ..endpoint(&url) }))]
    };
    let upstreams = connect(&with_token("old")).await;
    let rotate = async {
        until("the call runs", || tools.count("wait") == 1).await;
        upstreams.configure(&with_token("stranger"), Limits::default()).await;
        tools.release.add_permits(1);
    };
    tokio::join!(call(&upstreams, "wait", "{}"), rotate).0.unwrap();
    let refused = call(&upstreams, "echo", "{}").await;
    assert_eq!(
        refused,
        Err(CallError::NotSent(
            "the upstream answered 403 Forbidden: no such grant; check that the credentials are \
             current and meant for this server"
                .into()
        ))
    );
}

#[tokio::test]
async fn a_session_is_ended_when_its_upstream_is_closed_or_removed() {
    let legacy = Legacy::default();
    let settings = [mcp("u", &legacy.serve(Tools::new()).await)];
    let (closed, emptied) = (connect(&settings).await, connect(&settings).await);
    closed.close().await;
    emptied.configure(&[], Limits::default()).await;
    until("no session is left", || legacy.sessions.lock().is_empty()).await;
}
