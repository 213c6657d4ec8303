//! Sessions over HTTP through restarts, redirects and load balancers, with no call sent twice.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use custody_evidence::Json;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;

use super::support::*;
use crate::upstream::{CallError, Upstreams};
use crate::wire::mcp::{CALL, DISCOVER, INITIALIZE, LIST};

async fn session(upstreams: &Upstreams) -> Json {
    call(upstreams, "t", "{}").await.unwrap()["session"].clone()
}

fn rpc_error(id: &str, message: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{{"code":-32000,"message":"{message}"}}}}"#)
}

fn redirect(status: u16, location: &str) -> Response {
    with_status(status, [("location", location)])
}

fn busy(status: u16, seconds: &'static str) -> Response {
    with_status(status, [("retry-after", seconds)])
}

#[tokio::test]
async fn a_call_runs_once_in_a_new_session_however_a_restarted_server_refuses_the_old() {
    for (status, body) in [
        (404, String::new()),
        (410, String::new()),
        (400, "Invalid or missing session ID".into()),
        (400, rpc_error("null", "Bad Request: Server not initialized")),
        (400, "Bad Request".into()),
        (401, "Unauthorized".into()),
        (404, rpc_error("$id", "Session not found")),
    ] {
        let refusal = body.clone();
        let server = ScriptedServer::start(move |seen, sessions| {
            sessions.lack(seen).then(|| with_status(status, seen.fill_in(&refusal)))
        })
        .await;
        let upstreams = server.connect().await;
        let old = session(&upstreams).await;
        server.sessions.forget_all();
        let new = call(&upstreams, "t", "{}").await;
        assert!(new.as_ref().is_ok_and(|new| new["session"] != old), "{status} {body}: {new:?}");
        let served = server.received(CALL).into_iter().filter(|it| !server.sessions.lack(it));
        assert_eq!(served.count(), 1, "{status} {body}");
    }
}

#[tokio::test]
async fn a_call_during_which_the_server_dies_is_not_sent_again_and_the_next_is_served() {
    let deaths: [fn() -> Response; 6] = [
        || with_status(500, "No session found"),
        || with_status(502, ""),
        || busy(503, "0"),
        || redirect(303, "/mcp/"),
        || events(": working\n\n".into()),
        || Body::from_stream(stream::iter([Ok("{"), Err(io::Error::other("cut"))])).into_response(),
    ];
    for (index, death) in deaths.into_iter().enumerate() {
        let server = ScriptedServer::start(move |seen, sessions| {
            seen.arguments()["dies"].is_true().then(|| sessions.forget_all()).map(|()| death())
        })
        .await;
        let upstreams = server.connect().await;
        let outcome = call(&upstreams, "t", r#"{"dies":true}"#).await;
        assert!(matches!(outcome, Err(CallError::Unknown(_))), "{index}: {outcome:?}");
        assert_eq!(server.received(CALL).len(), 1, "{index}");
        session(&upstreams).await;
    }
}

#[tokio::test]
async fn a_server_that_refuses_a_forgotten_session_as_if_the_call_had_failed_costs_one_call() {
    for (status, body) in [(500, String::new()), (200, rpc_error("$id", "Session expired"))] {
        let server = ScriptedServer::start(move |seen, sessions| {
            sessions.lack(seen).then(|| with_status(status, seen.fill_in(&body)))
        })
        .await;
        let upstreams = server.connect().await;
        let old = session(&upstreams).await;
        server.sessions.forget_all();
        let outcome = call(&upstreams, "t", "{}").await;
        assert!(matches!(outcome, Err(CallError::Unknown(_) | CallError::Rpc(_))), "{outcome:?}");
        assert_eq!(server.received(CALL).len(), 2, "{status}");
        assert_ne!(session(&upstreams).await, old);
    }
}

#[tokio::test]
async fn a_refusal_of_one_call_neither_ends_the_session_nor_repeats_the_call() {
    for (status, body) in [
        (400, "Bad Request".into()),
        (403, "Blocked".into()),
        (502, String::new()),
        (200, rpc_error("$id", "browser session not found")),
    ] {
        let server = ScriptedServer::start(move |seen, _| {
            seen.arguments()["fails"].is_true().then(|| with_status(status, seen.fill_in(&body)))
        })
        .await;
        let upstreams = server.connect().await;
        let before = session(&upstreams).await;
        call(&upstreams, "t", r#"{"fails":true}"#).await.unwrap_err();
        assert_eq!(session(&upstreams).await, before, "{status}");
        assert_eq!(server.received(CALL).len(), 3, "{status}");
    }
}

#[tokio::test]
async fn a_session_outlives_an_outage_of_the_proxy() {
    let is_down = Arc::new(AtomicBool::new(false));
    let proxy = is_down.clone();
    let server =
        ScriptedServer::start(move |_, _| proxy.load(SeqCst).then(|| with_status(502, ""))).await;
    let upstreams = server.connect().await;
    let before = session(&upstreams).await;
    is_down.store(true, SeqCst);
    call(&upstreams, "t", "{}").await.unwrap_err();
    is_down.store(false, SeqCst);
    assert_eq!(session(&upstreams).await, before);
}

#[tokio::test]
async fn a_server_is_reached_whatever_it_does_with_the_probe() {
    let answers: [fn(&RecordedRequest) -> Response; 6] = [
        |_| event_stream(stream::pending()),
        |_| with_status(202, ""),
        |_| with_status(403, ""),
        |_| with_status(500, "unknown method"),
        |_| with_status(502, ""),
        |seen| seen.reply("{}"),
    ];
    for answer in answers {
        let server = ScriptedServer::start(move |seen, _| seen.is(DISCOVER).then(|| answer(seen)));
        let upstreams = server.await.connect().await;
        until("it serves", || problem(&upstreams).is_empty()).await;
        assert!(session(&upstreams).await.as_str().is_some());
    }
}

#[tokio::test]
async fn pings_are_answered_on_a_stream_that_is_opened_again_although_no_change_is_announced() {
    let streams = AtomicUsize::new(0);
    let server = ScriptedServer::start(move |seen, _| {
        let ping =
            |id| format!("data: {{\"jsonrpc\":\"2.0\",\"id\":{id},\"method\":\"ping\"}}\n\n");
        seen.line.starts_with("GET").then(|| match streams.fetch_add(1, SeqCst) {
            0 => events(ping(1)),
            1 => with_status(502, ""),
            _ => event_stream(stream::iter([ping(2)]).chain(stream::pending())),
        })
    })
    .await;
    let _upstreams = server.connect().await;
    for id in [1, 2] {
        let pong = parse(&format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{}}}}"#));
        let is_pong =
            |seen: &RecordedRequest| seen.json() == pong && seen.header("mcp-session-id").is_some();
        until("the ping is answered", || server.recorder.all().iter().any(is_pong)).await;
    }
}

#[tokio::test]
async fn calls_go_straight_to_where_the_handshake_was_redirected() {
    for status in [301, 302, 307, 308] {
        let server = ScriptedServer::start(move |seen, _| {
            seen.line.ends_with(" /mcp").then(|| redirect(status, "/v2/mcp/"))
        })
        .await;
        session(&server.connect().await).await;
        let lines: Vec<_> = server.received(CALL).into_iter().map(|seen| seen.line).collect();
        assert_eq!(lines, ["POST /v2/mcp/"], "{status}");
    }
}

#[tokio::test]
async fn a_call_follows_a_redirect_only_on_its_own_origin() {
    let elsewhere = RecordingServer::start(|_| "").await;
    let server = ScriptedServer::start(|seen, _| {
        let arguments = seen.arguments();
        let location = arguments["to"].as_str().filter(|_| seen.line.ends_with(" /mcp"))?;
        Some(redirect(307, location))
    })
    .await;
    let upstreams = server.connect().await;
    call(&upstreams, "t", r#"{"to":"/moved"}"#).await.unwrap();
    assert_eq!(server.received(CALL).pop().unwrap().line, "POST /moved");
    let outcome = call(&upstreams, "t", &format!(r#"{{"to":"{}"}}"#, elsewhere.url)).await;
    assert!(matches!(outcome, Err(CallError::NotSent(_))), "{outcome:?}");
    assert!(elsewhere.all().is_empty());
}

/// Two servers behind a load balancer that sends new sessions to each in turn. Without `is_sticky`,
/// it sends every later request to the server that does not have the session.
async fn load_balancer(is_sticky: bool) -> ScriptedServer {
    let (replicas, opened) = (<[OpenSessions; 2]>::default(), AtomicUsize::new(0));
    ScriptedServer::start(move |seen, _| {
        if seen.is(INITIALIZE) {
            let index = opened.fetch_add(1, SeqCst) % 2;
            let cookie = [("set-cookie", format!("replica={index}; Path=/; HttpOnly"))];
            return Some((cookie, replicas[index].answer(seen)).into_response());
        }
        let is_second = seen.header("cookie")? == "replica=1";
        Some(replicas[usize::from(is_second == is_sticky)].answer(seen))
    })
    .await
}

#[tokio::test]
async fn each_session_keeps_the_cookie_of_its_own_replica() {
    let server = load_balancer(true).await;
    let upstreams = server.connect().await;
    let mut sessions = Vec::new();
    for name in ["ada", "bob", "eve", "ada", "bob", "eve"] {
        sessions.push(call_as(&upstreams, name).await);
    }
    assert_eq!(sessions[..3], sessions[3..]);
    assert_eq!(server.received(CALL).len(), 6);
}

#[tokio::test]
async fn a_load_balancer_that_loses_every_session_is_named_as_the_cause() {
    let problem = problem(&load_balancer(false).await.connect().await);
    assert!(problem.contains("have its load balancer keep each session"), "{problem}");
}

/// A server that refuses the first request of `method`, and the times at which such requests came.
async fn busy_once(
    method: &'static str,
    status: u16,
    seconds: &'static str,
) -> (ScriptedServer, Arc<Mutex<Vec<Instant>>>) {
    let times = Arc::<Mutex<Vec<Instant>>>::default();
    let noted = times.clone();
    let server = ScriptedServer::start(move |seen, _| {
        let mut times = seen.is(method).then(|| noted.lock())?;
        times.push(Instant::now());
        (times.len() == 1).then(|| busy(status, seconds))
    });
    (server.await, times)
}

#[tokio::test]
async fn a_request_is_sent_again_no_sooner_than_a_busy_server_asks() {
    // The last pause is too long to be waited out within one listing.
    let cases = [(CALL, 429, "1"), (INITIALIZE, 503, "1"), (LIST, 429, "4")];
    futures_util::future::join_all(cases.map(async |(method, status, seconds)| {
        let (server, times) = busy_once(method, status, seconds).await;
        let upstreams = server.connect().await;
        until("it serves", || problem(&upstreams).is_empty()).await;
        session(&upstreams).await;
        let (times, asked) = (times.lock(), Duration::from_secs(seconds.parse().unwrap()));
        assert!(times[1] - times[0] >= asked, "{method}: {times:?}");
    }))
    .await;
}

#[tokio::test]
async fn a_call_that_would_have_to_wait_long_fails_at_once_and_says_how_long() {
    let (server, times) = busy_once(CALL, 429, "120").await;
    let outcome = call(&server.connect().await, "t", "{}").await;
    let cause = "the upstream answered 429 Too Many Requests; it asks to be tried again in 120s";
    assert_eq!(outcome, Err(CallError::NotSent(cause.into())));
    assert_eq!(times.lock().len(), 1);
}
