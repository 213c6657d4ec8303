//! Servers on the HTTP+SSE transport.

use std::collections::HashMap;
use std::sync::Arc;

use axum::response::Response;
use custody_evidence::object;
use futures_util::future::join_all;
use futures_util::stream;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use uuid::Uuid;

use super::support::*;
use crate::upstream::{CallError, Upstreams};
use crate::wire::mcp::{CALL, INITIALIZE, LIST};

/// The stream of each session, by the session's id.
#[derive(Clone, Default)]
struct Streams(Arc<Mutex<HashMap<String, mpsc::UnboundedSender<String>>>>);

impl Streams {
    /// Serves `/sse`, whose tool `t` answers with its session and its arguments. The `endpoint`
    /// event names `address`, and a POST to `/sse` gets the status `on_post`.
    async fn serve(&self, address: String, on_post: u16) -> (RecordingServer, Upstreams) {
        let streams = self.clone();
        let server = RecordingServer::start(move |seen| match seen.line.split_once("?id=") {
            Some((_, id)) => streams.receive(seen, id),
            None if seen.line == "GET /sse" || on_post == 200 => streams.open(&address),
            None => with_status(on_post, ""),
        })
        .await;
        let upstreams = connect(&[mcp("u", &server.url.join("sse").unwrap())]).await;
        (server, upstreams)
    }

    fn open(&self, address: &str) -> Response {
        let (id, (sender, mut events)) = (Uuid::new_v4().to_string(), mpsc::unbounded_channel());
        sender.send(format!(": hello\n\nevent: endpoint\ndata: {address}?id={id}\n\n")).unwrap();
        self.0.lock().insert(id, sender);
        event_stream(stream::poll_fn(move |context| events.poll_recv(context)))
    }

    fn receive(&self, seen: &RecordedRequest, id: &str) -> Response {
        let mut streams = self.0.lock();
        let Some(stream) = streams.get(id) else { return with_status(404, "") };
        let result = match seen.json()["method"].as_str() {
            Some(INITIALIZE) => INITIALIZED.into(),
            Some(LIST) => ONE_TOOL.into(),
            Some(CALL) if seen.arguments()["dies"].is_true() => {
                streams.clear();
                return with_status(202, "");
            }
            Some(CALL) => object! {"session": id, "arguments": seen.arguments()}.to_compact(),
            _ => return with_status(202, ""),
        };
        stream
            .send(format!("event: ping\ndata: {{}}\n\ndata: {}\n\n", seen.response(&result)))
            .ok();
        with_status(202, "Accepted")
    }
}

#[tokio::test]
async fn the_transport_is_found_however_the_server_takes_a_post_and_each_call_gets_its_own_answer()
{
    for (address, on_post) in [("/messages", 405), ("messages/", 404), ("/m", 400), ("/m", 200)] {
        let (_server, upstreams) = Streams::default().serve(address.into(), on_post).await;
        assert_eq!(problem(&upstreams), "", "{on_post}");
        join_all((0..20).map(async |number| {
            let arguments = format!(r#"{{"n":{number}}}"#);
            let result = call(&upstreams, "t", &arguments).await.unwrap();
            assert_eq!(result["arguments"], parse(&arguments));
        }))
        .await;
    }
}

#[tokio::test]
async fn each_party_has_its_own_stream_until_the_upstream_is_closed() {
    let streams = Streams::default();
    let (_server, upstreams) = streams.serve("/messages".into(), 405).await;
    let (ada, bob) = (call_as(&upstreams, "ada").await, call_as(&upstreams, "bob").await);
    assert_ne!(ada, bob);
    assert_eq!(call_as(&upstreams, "ada").await, ada);
    upstreams.close().await;
    until("no stream is read", || streams.0.lock().values().all(|it| it.is_closed())).await;
}

#[tokio::test]
async fn a_call_whose_stream_ends_is_not_sent_again_and_the_next_gets_a_new_session() {
    let (server, upstreams) = Streams::default().serve("/messages".into(), 405).await;
    let outcome = call(&upstreams, "t", r#"{"dies":true}"#).await;
    assert!(matches!(outcome, Err(CallError::Unknown(_))), "{outcome:?}");
    call(&upstreams, "t", "{}").await.unwrap();
    assert_eq!(server.all().iter().filter(|seen| seen.is(CALL)).count(), 2);
}

#[tokio::test]
async fn a_forgotten_session_whose_stream_a_proxy_keeps_open_is_replaced() {
    let streams = Streams::default();
    let (_server, upstreams) = streams.serve("/messages".into(), 405).await;
    let old = call_as(&upstreams, "ada").await;
    let _kept_open = std::mem::take(&mut *streams.0.lock());
    assert_ne!(call_as(&upstreams, "ada").await, old);
}

#[tokio::test]
async fn nothing_is_posted_to_another_origin() {
    let elsewhere = RecordingServer::start(|_| "").await;
    let (_server, upstreams) = Streams::default().serve(elsewhere.url.to_string(), 405).await;
    assert!(problem(&upstreams).contains("have the server name a path"), "{}", problem(&upstreams));
    assert!(elsewhere.all().is_empty());
}
