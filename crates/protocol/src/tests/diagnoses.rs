//! The status of an upstream that cannot be used names the cause and the remedy.

use axum::response::{Html, IntoResponse, Response};
use custody_settings::{A2a, Program, Transport, Upstream};
use url::Url;

use super::support::*;

type Answer = fn(&RecordedRequest) -> Response;

const CARD: &str = r#"{"name":"Docs","url":"/agents/docs/rpc","protocolVersion":"0.3.0"}"#;

async fn assert_diagnosis(upstream: Upstream, cause: &str, remedy: &str) {
    let problem = problem(&connect(&[upstream]).await);
    assert!(problem.contains(cause) && problem.contains(remedy), "{cause}: {problem}");
}

fn agent(url: &Url) -> Upstream {
    Upstream::new("u", Transport::A2a(A2a { endpoint: endpoint(url), prefix: "docs".into() }))
}

#[tokio::test]
async fn an_address_that_cannot_be_reached() {
    let (_socket, closed) = closed_port();
    let mut plain = RecordingServer::start(|_| "").await.url;
    plain.set_scheme("https").unwrap();
    for upstream in [|url| mcp("u", url), agent] {
        assert_diagnosis(upstream(&closed), "Connection refused", "start the server").await;
        assert_diagnosis(upstream(&plain), "does not speak TLS", "try http://").await;
    }
}

#[tokio::test]
async fn a_server_that_answers_every_request_wrongly() {
    const CHALLENGE: &str = r#"Bearer resource_metadata="https://tools.test/metadata""#;
    let cases: [(Answer, &str, &str); 7] = [
        (|_| with_status(401, r#"{"error":"no key"}"#), "401 Unauthorized: no key", "`tokenEnv`"),
        (|_| with_status(401, [("www-authenticate", CHALLENGE)]), "tools.test/metadata", "`oauth`"),
        (|_| with_status(421, "Invalid Host header"), "Invalid Host", "add the host name"),
        (|_| with_status(502, ""), "502 Bad Gateway", "behind that address is running"),
        (|_| with_status(500, "out of\nmemory"), "out of memory", "the server's own log"),
        (|_| with_status(307, [("location", "/again")]), "307", "redirects do not end"),
        (
            |_| with_status(302, [("location", "https://sso.test/login?state=1")]),
            "to https://sso.test/login;",
            "if it is a sign-in page",
        ),
    ];
    for (answer, cause, remedy) in cases {
        let server = RecordingServer::start(answer).await;
        assert_diagnosis(mcp("u", &server.url), cause, remedy).await;
        assert_diagnosis(agent(&server.url), cause, remedy).await;
    }
}

#[tokio::test]
async fn an_address_of_something_else() {
    let cases: [(Answer, &str); 3] = [
        (|_| with_status(404, ""), "404 Not Found"),
        (|_| Html("<html><title>Welcome</title>").into_response(), "HTML page: Welcome"),
        (|_| r#"{"message":"up"}"#.into_response(), "200 OK: up"),
    ];
    for (answer, cause) in cases {
        let server = RecordingServer::start(answer).await;
        assert_diagnosis(mcp("u", &server.url), cause, "often ends in /mcp").await;
        assert_diagnosis(agent(&server.url), cause, "the address of its card").await;
    }
}

#[tokio::test]
async fn a_protocol_that_custody_does_not_speak() {
    let future = RecordingServer::start(|seen| seen.reply(r#"{"protocolVersion":"2099-01-01"}"#));
    assert_diagnosis(mcp("u", &future.await.url), "2099-01-01", "use a release").await;
    let card = r#"{"supportedInterfaces":[{"url":"/","protocolBinding":"GRPC"}]}"#;
    let grpc = RecordingServer::start(move |_| card).await;
    assert_diagnosis(agent(&grpc.url), "no JSON-RPC interface", "have the agent offer one").await;
}

#[tokio::test]
async fn a_program_that_is_no_server() {
    let failing = "echo 'Error: API_KEY is not set' >&2; exit 3";
    for (command, args, cause, remedy) in [
        ("no-such-program", &[][..], "cannot start", "install it"),
        ("sh -c true", &[], "cannot start", "put its arguments in `args`"),
        (concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml"), &[], "denied", "make it executable"),
        ("sh", &["-c", failing], "3) before it answered, and wrote: Error: API_KEY", "check that"),
        ("sh", &["-c", "echo 'Usage: server FOLDER'"], "Usage: server FOLDER", "check that"),
    ] {
        let args = args.iter().map(ToString::to_string).collect();
        let program = Program { command: command.into(), args, env: [].into() };
        assert_diagnosis(Upstream::new("u", Transport::Stdio(program)), cause, remedy).await;
    }
}

#[tokio::test]
async fn a_card_is_found_wherever_agents_put_it_but_another_agents_is_not_taken() {
    for (place, path, is_found) in [
        ("/agents/docs/.well-known/agent.json", "agents/docs", true),
        ("/agents/docs", "agents/docs", true),
        ("/.well-known/agent-card.json", "agents/docs/rpc", true),
        ("/.well-known/agent-card.json", "agents/billing", false),
    ] {
        let server = RecordingServer::start(move |seen| match seen.line.strip_prefix("GET ") {
            Some(asked) if asked == place => CARD.into_response(),
            _ => Html("<html><title>Home</title>").into_response(),
        });
        let upstreams = connect(&[agent(&server.await.url.join(path).unwrap())]).await;
        assert_eq!(problem(&upstreams).is_empty(), is_found, "{place}: {}", problem(&upstreams));
    }
}
