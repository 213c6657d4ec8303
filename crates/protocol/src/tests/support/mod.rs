//! Clients, servers and helpers for the tests.

mod client;
mod legacy;
mod recorder;
mod scripted;
mod servers;

use std::collections::BTreeMap;
use std::time::Duration;

use axum::Router;
pub use client::*;
use custody_evidence::{Digest, Json, Object};
use custody_settings::{Endpoint, Transport, Upstream};
pub use legacy::*;
pub use recorder::*;
pub use scripted::*;
pub use servers::*;
use tokio::net::TcpListener;
use url::Url;

use crate::upstream::{CallError, Party, Request, Upstreams};
use crate::{Limits, Relay};

pub fn parse(text: &str) -> Json {
    Json::parse(text).unwrap()
}

pub fn object(text: &str) -> Object {
    parse(text).into_object().unwrap()
}

pub fn text_of(result: &Json) -> &str {
    result["content"].items()[0]["text"].as_str().unwrap()
}

pub async fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let waiting = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    assert!(tokio::time::timeout(Duration::from_secs(60), waiting).await.is_ok(), "never: {what}");
}

pub async fn bind() -> (TcpListener, Url) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap()).parse().unwrap();
    (listener, url)
}

pub async fn listen(router: Router) -> Url {
    let (listener, url) = bind().await;
    tokio::spawn(custody_plumbing::http::serve(listener, router, None, std::future::pending()));
    url
}

/// An address that refuses connections for as long as the socket is kept.
pub fn closed_port() -> (tokio::net::TcpSocket, Url) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}/", socket.local_addr().unwrap()).parse().unwrap();
    (socket, url)
}

pub fn endpoint(url: &Url) -> Endpoint {
    Endpoint { url: url.clone(), headers: BTreeMap::new(), oauth: None, ca: None }
}

pub fn mcp(name: &str, url: &Url) -> Upstream {
    Upstream::new(name, Transport::Mcp(endpoint(url)))
}

pub async fn connect_within(settings: &[Upstream], limits: Limits) -> Upstreams {
    let upstreams = Upstreams::default();
    upstreams.configure(settings, limits).await;
    upstreams
}

pub async fn connect(settings: &[Upstream]) -> Upstreams {
    connect_within(settings, Limits::default()).await
}

pub fn names(upstreams: &Upstreams) -> Vec<String> {
    upstreams.tools().iter().map(|tool| tool.name.to_string()).collect()
}

pub fn problem(upstreams: &Upstreams) -> String {
    upstreams.status().upstreams[0].problem.clone().unwrap_or_default()
}

pub async fn call(upstreams: &Upstreams, tool: &str, arguments: &str) -> Result<Json, CallError> {
    let tool =
        upstreams.tool(tool).unwrap_or_else(|| panic!("no {tool}: {:?}", upstreams.status()));
    tool.call(Request::new(&object(arguments), &Relay::default())).await.map(Json::from)
}

/// Calls the tool `t` for the party of this `name`.
pub async fn call_as(upstreams: &Upstreams, name: &str) -> Object {
    let (arguments, relay) = (Object::new(), Relay::default());
    let party = Some(Party::new(Digest::of(name)));
    let request = Request { party, ..Request::new(&arguments, &relay) };
    upstreams.tool("t").unwrap().call(request).await.unwrap()
}
