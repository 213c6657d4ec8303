//! Published servers on the HTTP+SSE transport.

use custody_e2e::python;

use super::*;

#[tokio::test]
async fn server_everything_and_the_python_sdk_serve_calls_and_a_restart_costs_none() {
    let mut command = node();
    command.arg("--import").arg(peer("on-loopback.ts")).arg(package("server-everything"));
    let everything = Server::start(command.arg("sse"));
    let mut weather = python("python/mcp_sse_server.py");
    weather.arg(custody_e2e::free_port().to_string());
    let first_run = Server::start(&mut weather);

    let mut site = Site::default();
    site.grant(&["echo", "forecast"]);
    let upstreams = json!([
        {"name": "everything", "url": everything.url("/sse")},
        {"name": "weather", "url": first_run.url("/sse")},
    ]);
    use_upstreams(&mut site, upstreams);
    let (_gateway, agent) = site.gateway();
    wait_for_tools(&agent, 2).await;
    assert_eq!(agent.call("echo", json!({"message": "hello"})).await.text(), "Echo: hello");
    assert_eq!(agent.call("forecast", json!({"city": "Oslo"})).await.text(), "Rain in Oslo");

    drop(first_run);
    let _second_run = Server::start(&mut weather);
    assert_eq!(agent.call("forecast", json!({"city": "Bergen"})).await.text(), "Rain in Bergen");
    assert_outside_verifier_accepts(&site, 3);
}
