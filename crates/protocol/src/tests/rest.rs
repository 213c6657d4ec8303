//! REST upstreams with declared tools.

use custody_evidence::Secret;
use custody_policy::settings::{Endpoint, Rest, Transport};
use http::StatusCode;
use url::Url;

use super::support::*;
use crate::Relay;
use crate::upstream::{CallError, Request, Upstreams};

const TOOLS: &str = r#"[
    {"name":"get", "path":"/customers/{id}"},
    {"name":"search", "path":"search", "query":["q"]},
    {"name":"refund", "method":"POST", "path":"/charges/{id}/refunds", "query":["dry"], "idempotencyHeader":"Idempotency-Key"},
    {"name":"poke", "method":"PUT", "path":"/poke", "body":"none"}
]"#;

async fn api(base: &Url) -> Upstreams {
    let headers = [("authorization".into(), Secret::new("Bearer sk"))].into();
    let endpoint = Endpoint { headers, ..endpoint(&base.join("v1/").unwrap()) };
    connect(&[upstream(
        "api",
        Transport::Rest(Rest { endpoint, tools: parse(TOOLS).decode().unwrap(), openapi: None }),
    )])
    .await
}

#[tokio::test]
async fn arguments_go_to_the_path_the_query_and_the_body() {
    let server = Recorder::start(|_| r#"{ "ok": 1 }"#).await;
    let upstreams = api(&server.url).await;
    for (tool, arguments, line, body) in [
        (
            "get",
            r#"{"id":7,"q":"a&b=c","n":[2.0]}"#,
            "GET /v1/customers/7?q=a%26b%3Dc&n=%5B2%5D",
            "",
        ),
        ("search", r#"{"q":"é","dropped":1}"#, "GET /v1/search?q=%C3%A9", ""),
        (
            "refund",
            r#"{"id":"c","z":1.0,"dry":true,"a":null}"#,
            "POST /v1/charges/c/refunds?dry=true",
            r#"{"a":null,"z":1}"#,
        ),
        ("poke", r#"{"a":1}"#, "PUT /v1/poke", ""),
    ] {
        assert_eq!(text_of(&call(&upstreams, tool, arguments).await.unwrap()), r#"{ "ok": 1 }"#);
        let seen = server.last();
        assert_eq!((&*seen.line, &*seen.body), (line, body));
        assert_eq!(seen.headers["authorization"], "Bearer sk");
        assert_eq!(seen.headers.contains_key("content-type"), !body.is_empty());
    }
    let get = upstreams.tool("get").unwrap();
    assert_eq!(
        get.definition,
        parse(
            r#"{"name":"get","description":"GET /customers/{id}","inputSchema":{"type":"object"}}"#
        )
    );
    assert!(get.is_rest_get && !upstreams.tool("refund").unwrap().is_rest_get);
}

#[tokio::test]
async fn a_path_argument_cannot_leave_its_segment() {
    let server = Recorder::start(|_| "").await;
    let upstreams = api(&server.url).await;
    for id in [r#""..""#, r#"".""#, r#""../admin""#, r#""a\\..\\b""#, r#""..;x""#, r#""""#] {
        let outcome = call(&upstreams, "get", &format!(r#"{{"id":{id}}}"#)).await;
        assert!(matches!(outcome, Err(CallError::NotSent(_))), "{id}");
    }
    assert!(call(&upstreams, "get", "{}").await.unwrap_err().to_string().contains("\"id\""));
    assert!(server.all().is_empty());
    call(&upstreams, "get", r#"{"id":"a/b?c#d%2e%2e"}"#).await.unwrap();
    assert_eq!(server.last().line, "GET /v1/customers/a%2Fb%3Fc%23d%252e%252e");
}

#[tokio::test]
async fn a_redirect_is_a_failed_result_and_is_not_followed() {
    let elsewhere = Recorder::start(|_| "").await;
    let location = elsewhere.url.to_string();
    let server = Recorder::start(move |_| {
        (StatusCode::TEMPORARY_REDIRECT, [("location", location.clone())])
    })
    .await;
    let result = call(&api(&server.url).await, "poke", "{}").await.unwrap();
    assert_eq!((text_of(&result), result["isError"].as_bool()), (r#"{"status":307}"#, Some(true)));
    assert!(elsewhere.all().is_empty());
}

#[tokio::test]
async fn the_idempotency_key_goes_in_its_header() {
    let server = Recorder::start(|_| "").await;
    let (arguments, relay) = (object(r#"{"id":1}"#), Relay::default());
    let request = Request { idempotency_key: Some("k1"), ..Request::new(&arguments, &relay) };
    api(&server.url).await.tool("refund").unwrap().call(request).await.unwrap();
    assert_eq!(server.last().headers["idempotency-key"], "k1");
}

#[tokio::test]
async fn a_refused_connection_means_not_sent() {
    let (_socket, url) = closed_port();
    assert!(matches!(call(&api(&url).await, "poke", "{}").await, Err(CallError::NotSent(_))));
}
