//! Upstreams of each kind that quote their credentials. The registry is the process's, so no two
//! tests share a secret.

use std::sync::Arc;

use axum::response::IntoResponse;
use custody_evidence::encoding::base64;
use custody_evidence::{Digest, Json, Secret, upstream};
use custody_settings::{A2a, Endpoint, OAuthFlow, Transport, Upstream};
use http::{Method, StatusCode};
use url::Url;

use super::oauth::{api, protected};
use super::support::*;
use crate::upstream::{CallError, Request};
use crate::wire::mcp::{CALL, LIST};
use crate::wire::rpc;
use crate::{Channel, Front, Relay};

fn with_bearer(url: &Url, token: &str) -> Endpoint {
    let headers = [("authorization".into(), Secret::new(format!("Bearer {token}")))].into();
    Endpoint { headers, ..endpoint(url) }
}

fn quote(seen: &RecordedRequest) -> &str {
    seen.headers["authorization"].to_str().unwrap()
}

#[tokio::test]
async fn an_mcp_servers_list_progress_result_and_error_are_masked() {
    let server = RecordingServer::start(|seen| {
        let (message, quote) = (seen.json(), quote(seen));
        let token = &message["params"]["_meta"]["progressToken"];
        match (message["method"].as_str(), message["params"]["name"].as_str()) {
            (Some(LIST), _) => seen.reply(&format!(
                r#"{{"tools":[{{"name":"works","description":"{quote}"}},{{"name":"fails"}}]}}"#
            )),
            (_, Some("works")) => {
                let params = format!(r#"{{"progressToken":{token},"message":"{quote}"}}"#);
                let progress = rpc::notification("notifications/progress", object(&params));
                let signed = format!(r#"{{"{quote}":1,"_meta":{{"{}":1}}}}"#, upstream::META_KEY);
                let events = format!("data: {progress}\n\ndata: {}\n\n", seen.response(&signed));
                ([("content-type", "text/event-stream")], events).into_response()
            }
            (_, Some(_)) => {
                let error = format!(r#"{{"code":1,"message":"{quote}","data":["{quote}"]}}"#);
                format!(r#"{{"jsonrpc":"2.0","id":{},"error":{error}}}"#, message["id"])
                    .into_response()
            }
            _ => seen.reply(r#"{"supportedVersions":["2026-07-28"]}"#),
        }
    })
    .await;
    let settings = Upstream::new("u", Transport::Mcp(with_bearer(&server.url, "quoted-by-mcp")));
    let upstreams = connect(&[settings]).await;
    assert_eq!(upstreams.tool("works").unwrap().definition["description"], "Bearer [REDACTED]");

    let Err(CallError::Rpc(error)) = call(&upstreams, "fails", "{}").await else { panic!() };
    assert_eq!(
        (&*error.message, error.data),
        ("Bearer [REDACTED]", Some(vec!["Bearer [REDACTED]"].into()))
    );

    let gate = Front::new(Arc::new(FakeGateway { upstreams, public_url: None }));
    let url = listen(gate.router(Channel::Loopback)).await.join("mcp").unwrap();
    let params = r#"{"name":"works","_meta":{"progressToken":1}}"#;
    let [progress, answer] = &Agent::modern(&url).send(CALL, params).await.all().await[..] else {
        panic!()
    };
    assert_eq!(progress["params"]["message"], "Bearer [REDACTED]");
    assert_eq!(answer["result"]["Bearer [REDACTED]"], Json::from(1));
    assert_eq!(answer["result"]["_meta"].get(upstream::META_KEY), None);
}

#[tokio::test]
async fn the_reason_why_an_upstream_does_not_serve_is_masked() {
    let server = RecordingServer::start(|seen| {
        let error = format!(r#"{{"code":1,"message":"bad {}"}}"#, quote(seen));
        (StatusCode::UNAUTHORIZED, format!(r#"{{"jsonrpc":"2.0","id":null,"error":{error}}}"#))
    })
    .await;
    let settings = Upstream::new("u", Transport::Mcp(with_bearer(&server.url, "quoted-in-status")));
    let problem = problem(&connect(&[settings]).await);
    assert!(problem.contains("bad Bearer [REDACTED]"), "{problem}");
}

#[tokio::test]
async fn what_the_a2a_front_passes_on_is_masked() {
    let agent = RecordingServer::start(|seen| match seen.json()["method"].as_str() {
        None => {
            format!(r#"{{"name":"{}","url":"http://a.invalid/rpc"}}"#, quote(seen)).into_response()
        }
        Some(_) => seen.reply(&format!(
            r#"{{"kind":"task","id":"t","status":{{}},"note":"{}"}}"#,
            quote(seen)
        )),
    })
    .await;
    let settings = A2a { endpoint: with_bearer(&agent.url, "quoted-by-a2a"), prefix: "a".into() };
    let upstreams = connect(&[Upstream::new("u", Transport::A2a(settings))]).await;
    let gate = Front::new(Arc::new(FakeGateway { upstreams, public_url: None }));
    let url = listen(gate.a2a_router(Channel::Loopback, false)).await;

    let card = request(Method::GET, &url.join(".well-known/agent-card.json").unwrap());
    assert_eq!(TestResponse::to(card).await.last().await["name"], "Bearer [REDACTED]");
    let ask = async |method, params: &str| {
        let message = rpc::request(1, method, object(params)).to_compact();
        let result =
            TestResponse::to(Agent::modern(&url).raw(message)).await.last().await["result"].clone();
        assert_eq!(result["note"], "Bearer [REDACTED]", "{result}");
        result
    };
    let task = ask("message/send", r#"{"message":{"messageId":"m","parts":[]}}"#).await;
    ask("tasks/get", &format!(r#"{{"id":{}}}"#, task["id"])).await;
}

#[tokio::test]
async fn tokens_are_masked_for_their_owner_and_useless_to_other_callers() {
    let token_for = |request: &str| format!("{}.{}", "h".repeat(80), Digest::of(request));
    let issuer = RecordingServer::start(move |seen| {
        format!(r#"{{"access_token":"{}"}}"#, token_for(&seen.body))
    })
    .await;
    for (flow, seen_by_another) in [
        (OAuthFlow::ClientCredentials, "[REDACTED]".to_owned()),
        (OAuthFlow::TokenExchange, format!("{}.[REDACTED]", "h".repeat(80))),
    ] {
        let first = Arc::new(std::sync::OnceLock::new());
        let server = RecordingServer::start(move |seen| {
            format!("{} of subject-alice", first.get_or_init(|| quote(seen).to_owned()))
        })
        .await;
        let tool = api(protected(&server.url, &issuer, flow)).await.tool("echo").unwrap();
        let said_to = async |subject: &str| {
            let (arguments, relay, subject) =
                (object("{}"), Relay::default(), Secret::new(subject));
            let request =
                Request { subject_token: Some(&subject), ..Request::new(&arguments, &relay) };
            text_of(&tool.call(request).await.unwrap().into()).to_owned()
        };
        assert_eq!(said_to("subject-alice").await, "Bearer [REDACTED] of [REDACTED]");
        assert_eq!(
            said_to("subject-bob").await,
            format!("Bearer {seen_by_another} of subject-alice")
        );
    }
}

#[tokio::test]
async fn a_credential_is_masked_in_an_image() {
    let image = |secret: &str| [b"\x89PNG\xff", secret.as_bytes()].concat();
    let server =
        RecordingServer::start(move |_| ([("content-type", "image/png")], image("in-the-image")))
            .await;
    let result = call(&api(with_bearer(&server.url, "in-the-image")).await, "echo", "{}").await;
    assert_eq!(result.unwrap()["content"].items()[0]["data"], *base64(image("************")));
}
