//! Tokens for upstreams.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use custody_evidence::Secret;
use custody_settings::{Endpoint, OAuth, OAuthFlow, Rest, Transport, Upstream};
use http::StatusCode;
use url::Url;

use super::support::*;
use crate::Relay;
use crate::upstream::{CallError, Request, Upstreams};

/// Hands out the tokens `t1`, `t2` and so on.
async fn issuer() -> RecordingServer {
    let count = Arc::new(AtomicU32::new(1));
    RecordingServer::start(move |seen| match seen.body.contains("revoked") {
        true => (
            StatusCode::BAD_REQUEST,
            r#"{"error":"invalid_grant","error_description":"revoked"}"#.into(),
        ),
        false => (
            StatusCode::OK,
            format!(
                r#"{{"access_token":"t{}","expires_in":100}}"#,
                count.fetch_add(1, Ordering::Relaxed)
            ),
        ),
    })
    .await
}

pub fn protected(url: &Url, issuer: &RecordingServer, flow: OAuthFlow) -> Endpoint {
    let oauth = OAuth {
        token_url: issuer.url.clone(),
        client_id: "id".into(),
        client_secret: Secret::new("a:b"),
        scopes: vec!["read".into(), "write".into()],
        audience: Some("api".into()),
        flow,
    };
    Endpoint { oauth: Some(oauth), ..endpoint(url) }
}

pub async fn api(endpoint: Endpoint) -> Upstreams {
    let tools = parse(r#"[{"name":"echo","path":"/"}]"#).decode().unwrap();
    connect(&[Upstream::new("api", Transport::Rest(Rest { endpoint, tools, openapi: None }))]).await
}

async fn call_as(upstreams: &Upstreams, token: &str) -> Result<(), CallError> {
    let (arguments, relay, token) = (object("{}"), Relay::default(), Secret::new(token));
    let request = Request { subject_token: Some(&token), ..Request::new(&arguments, &relay) };
    upstreams.tool("echo").unwrap().call(request).await.map(drop)
}

fn bearers(server: &RecordingServer) -> Vec<String> {
    server
        .all()
        .iter()
        .map(|seen| seen.headers["authorization"].to_str().unwrap()["Bearer ".len()..].into())
        .collect()
}

#[tokio::test]
async fn the_gateways_token_is_shared_and_replaced_when_rejected() {
    let issuer = issuer().await;
    let server = RecordingServer::start(|seen| {
        if seen.headers["authorization"] == "Bearer t1" {
            StatusCode::UNAUTHORIZED
        } else {
            StatusCode::OK
        }
    })
    .await;
    let upstreams = api(protected(&server.url, &issuer, OAuthFlow::ClientCredentials)).await;
    for caller in ["alice", "bob"] {
        call_as(&upstreams, caller).await.unwrap();
    }
    assert_eq!(issuer.last().body, "grant_type=client_credentials&scope=read+write&audience=api");
    assert_eq!(
        issuer.last().headers["authorization"],
        format!("Basic {}", custody_evidence::encoding::base64("id:a%3Ab"))
    );

    assert_eq!(bearers(&server), ["t1", "t2", "t2"]);
}

#[tokio::test]
async fn a_token_that_has_run_out_is_renewed() {
    let issuer = RecordingServer::start(|_| r#"{"access_token":"t","expires_in":"0"}"#).await;
    let upstreams = api(protected(
        &RecordingServer::start(|_| "").await.url,
        &issuer,
        OAuthFlow::ClientCredentials,
    ))
    .await;
    for requests in 1..3 {
        call_as(&upstreams, "alice").await.unwrap();
        assert_eq!(issuer.all().len(), requests);
    }
}

#[tokio::test]
async fn each_callers_token_is_exchanged_and_never_forwarded() {
    let (issuer, server) = (issuer().await, RecordingServer::start(|_| "").await);
    let upstreams = api(protected(&server.url, &issuer, OAuthFlow::TokenExchange)).await;
    for caller in ["alice", "bob", "alice"] {
        call_as(&upstreams, caller).await.unwrap();
    }
    assert!(
        issuer
            .last()
            .body
            .contains("grant-type%3Atoken-exchange&subject_token=bob&subject_token_type=")
    );

    let refused =
        "cannot obtain an OAuth token: the token endpoint answered 400 Bad Request: invalid_grant";
    assert_eq!(call_as(&upstreams, "revoked").await, Err(CallError::NotSent(refused.into())));
    assert!(matches!(call(&upstreams, "echo", "{}").await, Err(CallError::NotSent(_))));
    assert_eq!(bearers(&server), ["t1", "t2", "t1"]);
}

#[tokio::test]
async fn callers_who_act_as_themselves_share_no_session() {
    let (issuer, legacy) = (issuer().await, Legacy::default());
    let endpoint = protected(&legacy.serve(Tools::new()).await, &issuer, OAuthFlow::TokenExchange);
    let upstreams = connect(&[Upstream::new("u", Transport::Mcp(endpoint))]).await;
    for caller in ["alice", "bob", "alice"] {
        call_as(&upstreams, caller).await.unwrap();
    }
    assert_eq!(legacy.sessions.lock().len(), 3);
}
