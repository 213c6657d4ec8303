//! REST upstreams with declared tools.

use std::io;

use async_compression::tokio::bufread::{DeflateEncoder, GzipEncoder, ZlibEncoder};
use async_compression::tokio::write;
use axum::body::Body;
use custody_evidence::encoding::base64;
use custody_evidence::{Json, Secret};
use custody_settings::{Endpoint, Rest, Transport, Upstream};
use futures_util::{StreamExt, stream};
use http::{Response, StatusCode};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use url::Url;

use super::support::*;
use crate::Relay;
use crate::upstream::{CallError, Request, Upstreams};
use crate::wire::compression::decompress;
use crate::wire::sse::Events;

const TOOLS: &str = r#"[
    {"name":"get", "path":"/customers/{id}"},
    {"name":"search", "path":"search", "query":["q"]},
    {"name":"refund", "method":"POST", "path":"/charges/{id}/refunds", "query":["dry"], "idempotencyHeader":"Idempotency-Key"},
    {"name":"poke", "method":"PUT", "path":"/poke", "body":"none"},
    {"name":"form", "method":"POST", "path":"/form", "body":"form"},
    {"name":"narrow", "method":"POST", "path":"/form", "body":"form", "form":["amount"]},
    {"name":"fixed", "method":"POST", "path":"/{shop}", "body":"form", "form":["amount"],
     "fixedArgs":{"shop":"s1", "metadata":{"order":"$args.order", "by":"$grant.agent"}}},
    {"name":"list", "path":"/list", "body":"form"}
]"#;

async fn api(base: &Url) -> Upstreams {
    let headers = [("authorization".into(), Secret::new("Bearer sk"))].into();
    let endpoint = Endpoint { headers, ..endpoint(&base.join("v1/").unwrap()) };
    connect(&[Upstream::new(
        "api",
        Transport::Rest(Rest { endpoint, tools: parse(TOOLS).decode().unwrap(), openapi: None }),
    )])
    .await
}

#[tokio::test]
async fn arguments_go_to_the_path_the_query_and_the_body() {
    let server = RecordingServer::start(|_| r#"{ "ok": 1 }"#).await;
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
async fn a_form_nests_its_values_with_brackets() {
    let server = RecordingServer::start(|_| "").await;
    let upstreams = api(&server.url).await;
    for (tool, arguments, line, body) in [
        (
            "form",
            r#"{"amount":5,"note":"a&b=c+é","none":null,"items":[{"on":true}]}"#,
            "POST /v1/form",
            "amount=5&note=a%26b%3Dc%2B%C3%A9&items%5B0%5D%5Bon%5D=true",
        ),
        ("narrow", r#"{"amount":5,"other":1}"#, "POST /v1/form", "amount=5"),
        ("list", r#"{"created":{"gt":7}}"#, "GET /v1/list?created%5Bgt%5D=7", ""),
    ] {
        call(&upstreams, tool, arguments).await.unwrap();
        let seen = server.last();
        assert_eq!((&*seen.line, &*seen.body), (line, body));
        let content_type = seen.headers.get("content-type").map(|it| it.to_str().unwrap());
        assert_eq!(content_type, (!body.is_empty()).then_some("application/x-www-form-urlencoded"));
    }
}

#[tokio::test]
async fn a_form_carries_no_value_that_would_arrive_as_another() {
    let server = RecordingServer::start(|_| "").await;
    let upstreams = api(&server.url).await;
    for arguments in [
        r#"{"metadata[key]":"x"}"#,
        r#"{"[metadata]":{"key":"x"}}"#,
        r#"{"metadata":{"a][b":"x"}}"#,
        r#"{"items":{"0":"x"}}"#,
        r#"{"items":[null]}"#,
    ] {
        let outcome = call(&upstreams, "form", arguments).await;
        assert!(matches!(outcome, Err(CallError::NotSent(_))), "{arguments}");
    }
    assert!(server.all().is_empty());

    let narrow = upstreams.tool("narrow").unwrap();
    let found = narrow.lookalikes(&object(r#"{"amount":"5","other":1}"#), &|_| true).unwrap();
    assert_eq!(found.omitted, [["other"]]);
    assert!(found.alternatives[0].1.contains(&parse("5")), "{found:?}");
}

#[tokio::test]
async fn a_path_argument_cannot_leave_its_segment() {
    let server = RecordingServer::start(|_| "").await;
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
    let elsewhere = RecordingServer::start(|_| "").await;
    let location = elsewhere.url.to_string();
    let server = RecordingServer::start(move |_| {
        (StatusCode::TEMPORARY_REDIRECT, [("location", location.clone())])
    })
    .await;
    let result = call(&api(&server.url).await, "poke", "{}").await.unwrap();
    assert_eq!((text_of(&result), result["isError"].as_bool()), (r#"{"status":307}"#, Some(true)));
    assert!(elsewhere.all().is_empty());
}

#[tokio::test]
async fn the_idempotency_key_goes_in_its_header() {
    let server = RecordingServer::start(|_| "").await;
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

/// The outcome of a call that is answered with `body` under one header.
async fn answered(header: (&'static str, &'static str), body: &[u8]) -> Result<Json, CallError> {
    let body = body.to_vec();
    let server = RecordingServer::start(move |_| ([header], body.clone())).await;
    let outcome = call(&api(&server.url).await, "poke", "{}").await;
    assert_eq!(server.last().headers["accept-encoding"], "identity");
    outcome
}

#[tokio::test]
async fn text_is_read_in_its_charset() {
    for (content_type, body, expected) in [
        ("text/plain; charset=ISO-8859-1", &b"Gr\xfc\xdfe\x80"[..], "Grüße\u{80}"),
        ("Text/CSV;header;Charset=\"windows-1252\"", b"\x80", "€"),
        ("text/html; charset=Shift_JIS", b"\x93\xfa", "日"),
        ("text/plain; charset=us-ascii", "é".as_bytes(), "é"),
        ("text/plain; charset=utf-16", b"\0a\0\xe9", "aé"),
        ("text/plain; charset=utf-16", b"a\0\xe9\0", "aé"),
        ("application/json", b"\xef\xbb\xbf{}", "{}"),
        ("application/problem+json", b"\xff\xfe{\0}\0", "{}"),
        ("text/plain", b"\xff\xfe\0\0\xe9\0\0\0", "é"),
        ("application/xml", b"<?xml encoding='latin1'?>\xe9", "<?xml encoding='latin1'?>é"),
        ("application/octet-stream", "é\n".as_bytes(), "é\n"),
    ] {
        let result = answered(("content-type", content_type), body).await.unwrap();
        assert_eq!(text_of(&result), expected, "{content_type}");
    }
}

#[tokio::test]
async fn what_is_not_text_keeps_its_bytes() {
    let (bytes, data) = (b"\x89\0\xff", base64(b"\x89\0\xff"));
    let item = |kind, media| format!(r#"{{"type":"{kind}","data":"{data}","mimeType":"{media}"}}"#);
    let resource = |media| {
        let content =
            format!(r#""uri":"custody:response-body","mimeType":"{media}","blob":"{data}""#);
        format!(r#"{{"type":"resource","resource":{{{content}}}}}"#)
    };
    for (content_type, expected) in [
        ("image/png; charset=ISO-8859-1", item("image", "image/png")),
        ("audio/ogg", item("audio", "audio/ogg")),
        ("application/pdf", resource("application/pdf")),
        ("text/plain; charset=utf-8", resource("text/plain")),
        ("text/plain; charset=unheard-of", resource("text/plain")),
        ("", resource("application/octet-stream")),
    ] {
        let result = answered(("content-type", content_type), bytes).await.unwrap();
        assert_eq!(result, parse(&format!(r#"{{"content":[{expected}]}}"#)));
    }
}

async fn compressed(mut encoder: impl AsyncReadExt + Unpin) -> Vec<u8> {
    let mut bytes = Vec::new();
    encoder.read_to_end(&mut bytes).await.unwrap();
    bytes
}

#[tokio::test]
async fn a_compressed_answer_is_read_whole_or_fails() {
    let plain = &b"in stock"[..];
    let gzip = compressed(GzipEncoder::new(plain)).await;
    let zlib = compressed(ZlibEncoder::new(plain)).await;
    for (coding, body, expected) in [
        ("gzip", gzip.clone(), "in stock"),
        ("X-GZIP", gzip.repeat(2), "in stockin stock"),
        ("deflate", compressed(DeflateEncoder::new(plain)).await, "in stock"),
        ("deflate, gzip", compressed(GzipEncoder::new(&zlib[..])).await, "in stock"),
        ("gzip", Vec::new(), r#"{"status":200}"#),
    ] {
        assert_eq!(
            text_of(&answered(("content-encoding", coding), &body).await.unwrap()),
            expected
        );
    }
    let mut wrong_checksum = gzip.clone();
    wrong_checksum[gzip.len() - 5] ^= 1;
    for (coding, body) in [
        ("gzip", &gzip[..gzip.len() - 1]),
        ("gzip", &wrong_checksum),
        ("gzip", plain),
        ("deflate", &zlib[..zlib.len() - 6]),
        ("br", plain),
        ("gzip, gzip, gzip", &gzip),
    ] {
        let outcome = answered(("content-encoding", coding), body).await;
        assert!(matches!(outcome, Err(CallError::Unknown(_))), "{coding}: {outcome:?}");
    }
}

#[tokio::test]
async fn the_limit_on_a_result_applies_after_decompression() {
    let megabyte = compressed(GzipEncoder::new(&vec![b'a'; 1 << 20][..])).await;
    let outcome = answered(("content-encoding", "gzip"), &megabyte.repeat(1000)).await;
    assert_eq!(outcome, Err(CallError::TooLarge(16 << 20)));
}

#[tokio::test]
async fn a_compressed_event_is_read_while_its_stream_stays_open() {
    let mut encoder = write::GzipEncoder::new(Vec::new());
    encoder.write_all(b"data: first\n\n").await.unwrap();
    encoder.flush().await.unwrap();
    let chunks = stream::iter([io::Result::Ok(encoder.into_inner())]).chain(stream::pending());
    let response = Response::builder().header("content-encoding", "gzip");
    let body = decompress(response.body(Body::from_stream(chunks)).unwrap()).into_body();
    assert_eq!(Events::new(body, 100).next().await.unwrap().unwrap().data.bytes(), b"first");
}

#[tokio::test]
async fn link_and_location_follow_the_body() {
    let headers = [("location", "/v1/refunds/1"), ("link", "<?page=2>; rel=next"), ("etag", "1")];
    let server = RecordingServer::start(move |_| (headers, "{}")).await;
    let result = call(&api(&server.url).await, "search", "{}").await.unwrap();
    let texts = result["content"].items().iter().map(|item| item["text"].to_plain_text());
    assert_eq!(Vec::from_iter(texts), ["{}", "Link: <?page=2>; rel=next\nLocation: /v1/refunds/1"]);
}

#[tokio::test]
async fn fixed_arguments_are_sent_and_an_agent_cannot_change_them() {
    let server = RecordingServer::start(|_| "").await;
    let upstreams = api(&server.url).await;
    let tool = upstreams.tool("fixed").unwrap();
    let complete = |given| {
        let mut arguments = object(given);
        let added = tool.add_fixed_arguments(&mut arguments, object(r#"{"grant":{"agent":"a"}}"#));
        added.map(|()| arguments)
    };
    let arguments = complete(r#"{"amount":5,"order":"7","shop":"s1"}"#).unwrap();
    call(&upstreams, "fixed", &arguments.to_compact()).await.unwrap();
    let mut pairs = Vec::from_iter(server.last().body.split('&').map(String::from));
    pairs.sort();
    assert_eq!(server.last().line, "POST /v1/s1");
    assert_eq!(pairs, ["amount=5", "metadata%5Bby%5D=a", "metadata%5Border%5D=7"]);

    let of_order = tool.lookalikes(&arguments, &|path| path == ["order"]).unwrap();
    assert!(of_order.omitted.is_empty() && of_order.alternatives[0].1.contains(&parse("7")));
    for (given, words) in [
        (r#"{"order":1,"shop":"s2"}"#, r#""shop" is set by the gateway"#),
        (r#"{"order":1,"SHOP":"s1"}"#, r#""SHOP" is set by the gateway"#),
        (r#"{"order":1,"metadata[by]":"b"}"#, r#""metadata[by]" is set by the gateway"#),
        ("{}", "is made from $args.order, which this call lacks"),
    ] {
        let why = complete(given).unwrap_err().to_string();
        assert!(why.contains(words), "{why}");
    }
}
