//! A2A as an upstream and as a front.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use custody_evidence::Json;
use custody_settings::{A2a, SessionMode, Sessions, Transport, Upstream};
use http::{Method, StatusCode};
use url::Url;

use super::support::*;
use crate::upstream::{CallError, Upstreams};
use crate::wire::rpc;
use crate::{Channel, Front};

const CARD: &str = r#"{"name":"Docs","novel":1,"signatures":[{}],"securitySchemes":{},"url":"http://docs.invalid/old",
    "supportedInterfaces":[
        {"url":"docs.invalid:50051","protocolBinding":"GRPC","protocolVersion":"1.0"},
        {"url":"http://docs.invalid/rpc","protocolBinding":"JSONRPC","protocolVersion":"1.0"}]}"#;
const TASK: &str = r#"{"id":"t1","contextId":"c1","status":{"state":"TASK_STATE_WORKING"}}"#;

fn respond(card: &'static str, seen: &RecordedRequest) -> Response {
    let chunk = |text: &str| {
        format!(
            r#"{{"artifactUpdate":{{"taskId":"t1","append":true,"artifact":{{"artifactId":"a","parts":[{{"text":"{text}"}}]}}}}}}"#
        )
    };
    let done = r#"{"statusUpdate":{"taskId":"t1","status":{"state":"TASK_STATE_COMPLETED"}}}"#;
    match seen.json()["method"].as_str() {
        None if seen.line == "GET /.well-known/agent.json" => card.into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
        _ if seen.body.contains("refuse") => {
            r#"{"jsonrpc":"2.0","id":1,"error":{"code":-32005,"message":"no"}}"#.into_response()
        }
        _ if seen.body.contains("crash") => (StatusCode::BAD_GATEWAY, "oops").into_response(),
        Some("SendMessage") if seen.body.contains("contextId") => {
            let context = seen.json()["params"]["message"]["contextId"].to_compact();
            seen.reply(&format!(r#"{{"task":{}}}"#, TASK.replace(r#""c1""#, &context)))
        }
        Some("SendMessage") => seen.reply(&format!(r#"{{"task":{TASK}}}"#)),
        Some("message/send") => seen.reply(r#"{"kind":"message","parts":[]}"#),
        Some("SendStreamingMessage" | "SubscribeToTask") => {
            let events = [format!(r#"{{"task":{TASK}}}"#), chunk("a"), chunk("b"), done.into()];
            let text = events.map(|event| format!("data: {}\n\n", seen.response(&event))).concat();
            ([("content-type", "text/event-stream")], text).into_response()
        }
        Some(_) => seen.reply(TASK),
    }
}

async fn agent(card: &'static str) -> (RecordingServer, Upstreams) {
    let remote = RecordingServer::start(move |seen| respond(card, seen)).await;
    let upstreams = connect(&[settings("u", &remote)]).await;
    (remote, upstreams)
}

fn settings(name: &str, remote: &RecordingServer) -> Upstream {
    Upstream::new(
        name,
        Transport::A2a(A2a { endpoint: endpoint(&remote.url), prefix: "docs".into() }),
    )
}

async fn front(upstreams: &Upstreams, public_url: Option<&'static str>) -> Url {
    let gate = FakeGateway { upstreams: upstreams.clone(), public_url };
    listen(Front::new(Arc::new(gate)).a2a_router(Channel::Loopback, false)).await
}

async fn ask(url: &Url, token: &'static str, method: &str, params: &str) -> TestResponse {
    TestResponse::to(
        Agent { token, ..Agent::modern(url) }
            .raw(rpc::request(1, method, object(params)).to_compact()),
    )
    .await
}

fn message(text: &str) -> String {
    format!(r#"{{"message":{{"messageId":"m","parts":[{{"text":"{text}"}}]}}}}"#)
}

#[tokio::test]
async fn text_is_sent_in_the_cards_version_and_to_the_configured_host() {
    for (card, line, method, role) in [
        (CARD, "POST /rpc", "SendMessage", "ROLE_USER"),
        (r#"{"url":"http://docs.invalid/old"}"#, "POST /old", "message/send", "user"),
    ] {
        let (remote, upstreams) = agent(card).await;
        assert_eq!(names(&upstreams), ["docs.card", "docs.send"]);
        assert_eq!(
            parse(text_of(&call(&upstreams, "docs.card", "{}").await.unwrap())),
            parse(card)
        );
        call(&upstreams, "docs.send", r#"{"text":"hi","contextId":"c1"}"#).await.unwrap();
        let (seen, request) = (remote.last(), remote.last().json());
        assert_eq!((&*seen.line, &request["method"]), (line, &method.into()));
        let sent = &request["params"]["message"];
        assert_eq!(
            [&sent["role"], &sent["contextId"], &sent["parts"].items()[0]["text"]],
            [role, "c1", "hi"]
        );
    }
}

#[tokio::test]
async fn a_stream_is_recorded_as_the_tasks_final_state() {
    let (_remote, upstreams) = agent(CARD).await;
    let result = call(&upstreams, "docs.send", r#"{"text":"hi","method":"SendStreamingMessage"}"#)
        .await
        .unwrap();
    let task = &parse(text_of(&result))["task"];
    assert_eq!(task["status"]["state"], "TASK_STATE_COMPLETED");
    assert_eq!(task["artifacts"].items()[0]["parts"], parse(r#"[{"text":"a"},{"text":"b"}]"#));
}

#[tokio::test]
async fn arguments_cannot_show_the_policy_one_task_and_the_agent_another() {
    let (remote, upstreams) = agent(CARD).await;
    for arguments in [
        r#"{"text":"hi","message":{"parts":[{"text":"privileged"}]}}"#,
        r#"{"text":"hi","method":"ListTasks"}"#,
        "{}",
    ] {
        assert!(matches!(
            call(&upstreams, "docs.send", arguments).await,
            Err(CallError::NotSent(_))
        ));
    }
    assert!(remote.all().iter().all(|seen| seen.line.starts_with("GET")));
}

#[tokio::test]
async fn the_card_names_only_our_address() {
    let (_remote, upstreams) = agent(CARD).await;
    for (public_url, ours) in
        [(Some("https://a.example/docs/"), "https://a.example/docs"), (None, "https://b.example/x")]
    {
        let url = front(&upstreams, public_url).await.join(".well-known/agent-card.json").unwrap();
        let get = request(Method::GET, &url)
            .header("x-forwarded-proto", "https")
            .header("x-forwarded-host", "b.example");
        let card = TestResponse::to(get.header("x-forwarded-prefix", "/x")).await.last().await;
        let interfaces = card["supportedInterfaces"].items();
        assert_eq!(interfaces.len(), 3);
        assert!(
            interfaces.iter().chain([&card]).all(|entry| entry["url"]
                .as_str()
                .unwrap()
                .trim_end_matches('/')
                == ours)
        );
        assert_eq!(
            [&card["novel"], &card["signatures"], &card["securitySchemes"]],
            [&1.into(), &Json::Null, &Json::Null]
        );
    }
}

#[tokio::test]
async fn every_event_names_the_receipt() {
    let (_remote, upstreams) = agent(CARD).await;
    let url = front(&upstreams, None).await;
    let over_rpc = ask(&url, "alice", "SendStreamingMessage", &message("hi")).await.all().await;
    let over_rest =
        TestResponse::to(Agent::modern(&url.join("/message:stream").unwrap()).raw(message("hi")))
            .await
            .all()
            .await;
    assert_eq!(
        over_rpc.iter().map(|response| response["result"].clone()).collect::<Vec<_>>(),
        over_rest
    );
    assert_eq!(over_rest.len(), 4);
    for event in over_rest {
        assert_eq!(
            event.as_object().unwrap().iter().next().unwrap().1["metadata"],
            parse(r#"{"agent-custody/receipt":"r1"}"#)
        );
    }
}

#[tokio::test]
async fn a_refusal_is_a_rejected_task_and_an_agents_error_stays_one() {
    let (remote, upstreams) = agent(CARD).await;
    let url = front(&upstreams, None).await;
    let status = ask(&url, "alice", "SendMessage", &message("privileged")).await.last().await["result"]["task"]["status"].clone();
    assert_eq!(status["state"], "TASK_STATE_REJECTED");
    assert_eq!(status["message"]["parts"].items()[0]["text"], "agent-custody: no (receipt r1)");
    let shouted =
        ask(&url, "alice", "message/send", &message("privileged").replace("text", "Text")).await;
    assert_eq!(shouted.last().await["result"]["status"]["state"], "rejected");
    assert!(remote.all().iter().all(|seen| seen.line.starts_with("GET")));

    for (text, code) in [("refuse", -32005), ("crash", -32000)] {
        let error =
            ask(&url, "alice", "SendMessage", &message(text)).await.last().await["error"].clone();
        assert_eq!((error["code"].as_i64(), &error["data"]["receipt"]), (Some(code), &"r1".into()));
    }
}

#[tokio::test]
async fn a_task_is_visible_only_to_its_maker_on_any_replica() {
    let (remote, upstreams) = agent(CARD).await;
    let made = ask(&front(&upstreams, None).await, "alice", "SendMessage", &message("hi"))
        .await
        .last()
        .await;
    let (url, id) = (front(&upstreams, None).await, &made["result"]["task"]["id"]);
    assert_eq!(
        ask(&url, "alice", "GetTask", &format!(r#"{{"id":{id}}}"#)).await.last().await["result"]["id"],
        *id
    );
    assert_eq!(remote.last().json()["params"]["id"], "t1");
    let events = ask(&url, "alice", "SubscribeToTask", &format!(r#"{{"id":{id}}}"#)).await;
    assert_eq!(events.last().await["result"]["statusUpdate"]["taskId"], *id);

    let requests = remote.all().len();
    for (method, params) in [
        ("GetTask", format!(r#"{{"id":{id}}}"#)),
        ("tasks/cancel", r#"{"id":"t1"}"#.into()),
        ("GetTask", r#"{"Id":"t1"}"#.into()),
        ("SendMessage", format!(r#"{{"message":{{"taskId":{id}}}}}"#)),
        ("SendMessage", r#"{"message":{"task_id":"t1"}}"#.into()),
        ("SendMessage", r#"{"message":{"referenceTaskIds":["t1"]}}"#.into()),
    ] {
        assert_eq!(ask(&url, "bob", method, &params).await.error().await.1, -32001, "{params}");
    }
    assert_eq!(ask(&url, "bob", "ListTasks", "{}").await.error().await.1, -32004);
    assert_eq!(ask(&url, "bob", "tasks/send", &message("hi")).await.error().await.1, -32601);
    assert_eq!(
        TestResponse::to(request(Method::GET, &url.join("tasks/t1").unwrap())).await.status,
        403
    );
    assert_eq!(remote.all().len(), requests);
}

#[tokio::test]
async fn a_client_of_the_other_version_is_translated_for() {
    let (remote, upstreams) = agent(r#"{"url":"http://docs.invalid/"}"#).await;
    let url = front(&upstreams, None).await;
    let answer = ask(&url, "alice", "SendMessage", &message("hi")).await.last().await;
    assert_eq!(answer["result"]["message"]["metadata"]["agent-custody/receipt"], "r1");
    assert_eq!(
        remote.last().json()["params"]["message"]["parts"],
        parse(r#"[{"text":"hi","kind":"text"}]"#)
    );
    assert_eq!(ask(&url, "alice", "GetExtendedAgentCard", "{}").await.error().await.1, -32004);
    let future = url.join("?A2A-Version=2.0").unwrap();
    assert_eq!(ask(&future, "alice", "message/send", &message("hi")).await.error().await.1, -32009);
}

/// Sends a message with these `members`, and returns the task.
async fn send(url: &Url, token: &'static str, members: &str) -> Json {
    let answer = ask(url, token, "SendMessage", &format!(r#"{{"message":{{{members}}}}}"#)).await;
    answer.last().await["result"]["task"].clone()
}

fn context_seen(remote: &RecordingServer) -> Json {
    remote.last().json()["params"]["message"]["contextId"].clone()
}

#[tokio::test]
async fn a_context_can_be_continued_only_by_its_maker_on_any_replica() {
    let (remote, upstreams) = agent(CARD).await;
    let task = send(&front(&upstreams, None).await, "alice", "").await;
    let (url, id) = (front(&upstreams, None).await, &task["contextId"]);
    assert_eq!(send(&url, "alice", &format!(r#""contextId":{id}"#)).await["contextId"], *id);
    assert_eq!(context_seen(&remote), "c1");
    let asked = ask(&url, "alice", "GetTask", &format!(r#"{{"id":{}}}"#, task["id"])).await;
    assert_eq!(asked.last().await["result"]["contextId"], *id);

    let requests = remote.all().len();
    for (method, members) in [
        ("SendMessage", format!(r#""contextId":{id}"#)),
        ("message/send", format!(r#""context_id":{id}"#)),
        ("message/send", r#""contextId":["c1"]"#.into()),
    ] {
        let refused = ask(&url, "bob", method, &format!(r#"{{"message":{{{members}}}}}"#)).await;
        assert_eq!(refused.error().await.1, -32001, "{members}");
    }
    assert_eq!(remote.all().len(), requests);
    for key in ["contextId", "context_id", "ContextID"] {
        send(&url, "bob", &format!(r#""{key}":"c1""#)).await;
        assert!(!remote.last().body.contains(r#""c1""#), "{key}");
    }
}

#[tokio::test]
async fn a_context_that_a_caller_names_is_its_own_and_keeps_that_name() {
    let (remote, upstreams) = agent(CARD).await;
    let url = front(&upstreams, None).await;
    let mut seen = Vec::new();
    for caller in ["alice", "bob", "alice"] {
        assert_eq!(send(&url, caller, r#""contextId":"chat""#).await["contextId"], "chat");
        seen.push(context_seen(&remote).parse_str::<uuid::Uuid>().unwrap());
    }
    assert!(seen[0] != seen[1] && seen[0] == seen[2]);
    send(&url, "alice", r#""contextId":"""#).await;
    assert_eq!(context_seen(&remote), Json::Null);
}

#[tokio::test]
async fn shared_sessions_share_contexts_but_not_tasks() {
    let remote = RecordingServer::start(|seen| respond(CARD, seen)).await;
    let sessions = Sessions { mode: SessionMode::Shared, ..Sessions::default() };
    let url = front(&connect(&[Upstream { sessions, ..settings("u", &remote) }]).await, None).await;
    let task = send(&url, "alice", "").await;
    assert!(task["contextId"] == "c1" && task["id"] != "t1");
    send(&url, "bob", r#""contextId":"c1""#).await;
    assert_eq!(context_seen(&remote), "c1");
}

#[tokio::test]
async fn an_id_from_one_agent_opens_nothing_at_another() {
    let (remote, upstreams) = agent(CARD).await;
    let task = send(&front(&upstreams, None).await, "alice", "").await;
    let other = front(&connect(&[settings("other", &remote)]).await, None).await;
    let refused = ask(&other, "alice", "GetTask", &format!(r#"{{"id":{}}}"#, task["id"])).await;
    assert_eq!(refused.error().await.1, -32001);
}
