//! What servers write beside their answers.

use axum::response::IntoResponse;
use custody_evidence::object;
use custody_settings::{A2a, Transport, Upstream};

use super::children::{NO_SUCH_METHOD, child, running};
use super::support::*;
use crate::Limits;
use crate::upstream::CallError;

const ANSWER: &str = r#"{"jsonrpc":"2.0","id":$id,"result":{"real":true}}"#;
const REAL: &str = r#"{"real":true}"#;

/// Each is a line of output, or the data of an event. `$id` stands for the id of the call.
const NOISE: [&str; 12] = [
    "alive",
    "{}",
    "[]",
    "42",
    r#"{"level":"info","id":$id,"result":"cache miss"}"#,
    r#"{"level":"error","id":$id,"error":{"code":1,"message":"retrying"}}"#,
    r#"{"jsonrpc":"2.0","id":1,"result":{"real":false}}"#,
    r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"Parse error"}}"#,
    r#"{"jsonrpc":"2.0","id":$id,"method":"ping"}"#,
    r#"{"jsonrpc":"2.0","method":"notifications/unheard-of","params":{}}"#,
    r#"DEBUG cached {"jsonrpc":"2.0","id":$id,"result":{"real":false}}"#,
    r#"{"unfinished": ["#,
];

#[tokio::test]
async fn nothing_on_an_event_stream_is_taken_for_the_answer_that_follows_it() {
    let server = ScriptedServer::on_call(|seen| {
        let lead = seen.arguments()["lead"].as_str().unwrap().to_owned();
        events(seen.fill_in(&format!("{lead}data: {ANSWER}\n\ndata: [DONE]\n\n")))
    })
    .await;
    let upstreams = server.connect().await;
    let in_events = NOISE.iter().flat_map(|noise| {
        [format!("data: {noise}\n\n"), format!("event: ping\r\ndata: {noise}\r\n\r\n")]
    });
    let others = [
        ": comment\r\rretry: 10\nid: 1\n\n".into(),
        "a stray line\n\n".into(),
        format!("event: log\ndata: {}\n\n", ANSWER.replace("true", "false")),
    ];
    for lead in in_events.chain(others) {
        let outcome = call(&upstreams, "t", &object! {"lead": &lead}.to_compact()).await;
        assert_eq!(outcome, Ok(parse(REAL)), "{lead}");
    }
}

#[tokio::test]
async fn noise_without_an_answer_leaves_the_outcome_unknown() {
    let server =
        ScriptedServer::on_call(|seen| {
            events(seen.fill_in(
                &NOISE[..7].iter().flat_map(|it| ["data: ", it, "\n\n"]).collect::<String>(),
            ))
        })
        .await;
    let outcome = call(&server.connect().await, "t", "{}").await;
    assert!(matches!(outcome, Err(CallError::Unknown(_))), "{outcome:?}");
}

#[tokio::test]
async fn an_answer_in_an_odd_place_counts_if_there_is_no_other() {
    for (media_type, body) in [
        ("text/event-stream", format!("event: response\ndata: {ANSWER}\n\n")),
        ("text/event-stream", format!("data: {ANSWER}")),
        ("text/event-stream", format!("data: {}\n\n", ANSWER.replace("$id", "\"$id\""))),
        ("application/json", format!("Warning: deprecated in {{main}}\n{ANSWER}")),
        ("application/json", format!("[{},{ANSWER}]", NOISE[9])),
    ] {
        let sent = body.clone();
        let answer = move |seen: &RecordedRequest| {
            ([("content-type", media_type)], seen.fill_in(&sent)).into_response()
        };
        let upstreams = ScriptedServer::on_call(answer).await.connect().await;
        assert_eq!(call(&upstreams, "t", "{}").await, Ok(parse(REAL)), "{body}");
    }
}

#[tokio::test]
async fn nothing_that_a_child_prints_is_taken_for_the_answer_that_follows_it() {
    let lines = NOISE.map(|noise| format!("'{}'", noise.replace("$id", "'$id'"))).join(" ");
    for noise in [
        format!(r"printf '%s\n' {lines}"),
        r"printf '\033[32mready\033[0m\r\n\377\376\n10%%\r100%%\r'".into(),
        r"printf '%09000d\n' 0".into(),
        "printf 'no line break after this: '".into(),
    ] {
        // One write carries the noise and the answer, however busy the machine is.
        let on_call = format!(r#"printf '%s\n' "$({noise}; answer '{REAL}')""#);
        let limits = Limits { max_result_bytes: 5000, ..Limits::default() };
        let upstreams = running(child(NO_SUCH_METHOD, &on_call), limits).await;
        assert_eq!(call(&upstreams, "t", "{}").await, Ok(parse(REAL)), "{noise}");
    }
}

#[tokio::test]
async fn nothing_on_an_agents_stream_is_taken_for_a_result() {
    let agent = RecordingServer::start(|seen| {
        if seen.line.starts_with("GET") {
            return r#"{"name":"Docs","url":"/rpc","protocolVersion":"0.3.0"}"#.into_response();
        }
        let message =
            r#"{"kind":"message","role":"agent","parts":[{"kind":"text","text":"real"}]}"#;
        let noise = ["alive", "{}", NOISE[9]].map(|noise| format!("data: {noise}\n\n")).concat();
        events(format!("{noise}event: update\ndata: {}\n\n{noise}", seen.response(message)))
    })
    .await;
    let settings = A2a { endpoint: endpoint(&agent.url), prefix: "docs".into() };
    let upstreams = connect(&[Upstream::new("u", Transport::A2a(settings))]).await;
    let result = call(&upstreams, "docs.send", r#"{"text":"hello"}"#).await.unwrap();
    assert_eq!(parse(text_of(&result))["parts"].items()[0]["text"], "real");
}
