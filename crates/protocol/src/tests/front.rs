//! The HTTP front by itself.

use tokio_util::sync::CancellationToken;

use super::support::*;
use crate::wire::mcp::{self, CALL, LIST};
use crate::{Channel, Front};

#[tokio::test]
async fn a_quick_call_is_answered_as_plain_json() {
    for agent in Agent::of_both_eras(&serve(Tools::new()).await).await {
        let answer =
            agent.send(CALL, r#"{"name":"echo","_meta":{"progressToken":1,"x/y":2}}"#).await;
        assert_eq!(answer.headers["content-type"], "application/json");
        assert_eq!(answer.last().await["result"]["sawMeta"], parse(r#"{"x/y":2}"#));
    }
}

#[tokio::test]
async fn a_quiet_call_gets_its_headers_early() {
    let tools = Tools::new();
    let answer = Agent::modern(&serve(tools.clone()).await).send(CALL, r#"{"name":"wait"}"#).await;
    assert_eq!(answer.headers["x-accel-buffering"], "no");
    tools.release.add_permits(1);
    assert_eq!(answer.last().await["result"]["resultType"], "complete");
}

#[tokio::test]
async fn a_session_works_on_another_replica_and_grants_nothing() {
    let agent = Agent::legacy(&serve(Tools::new()).await, "{}").await;
    let moved = Agent { url: serve(Tools::new()).await, ..agent };
    assert_eq!(text_of(&moved.result(CALL, r#"{"name":"echo"}"#).await), "{}");
    let thief = Agent { token: "stranger", ..moved };
    assert_eq!(thief.send(LIST, "{}").await.error().await, (403, -32000, "no such grant".into()));
}

#[tokio::test]
async fn a_challenge_makes_a_401() {
    let agent = Agent { token: "expired", ..Agent::modern(&serve(Tools::new()).await) };
    let answer = agent.send(LIST, "{}").await;
    assert_eq!(answer.status, 401);
    assert_eq!(answer.headers["www-authenticate"], "Bearer realm=\"x\"");
    assert_eq!(answer.headers["connection"], "close");
}

#[tokio::test]
async fn a_page_from_another_host_is_refused() {
    let agent = Agent::modern(&serve(Tools::new()).await);
    for (origin, status) in
        [("https://localhost.example.com", 403), ("null", 403), ("http://localhost:6274", 200)]
    {
        assert_eq!(
            TestResponse::to(agent.prepare(LIST, "{}").header("origin", origin)).await.status,
            status
        );
    }
}

#[tokio::test]
async fn only_its_own_caller_cancels_a_call_and_never_by_an_ambiguous_id() {
    let tools = Tools::new();
    let agent = Agent::legacy(&serve(tools.clone()).await, "{}").await;
    let first = agent.start_waiting(1).await;
    Agent { token: "bob", ..agent.clone() }.cancel().await;
    let second = agent.start_waiting(2).await;
    agent.cancel().await;
    tools.release.add_permits(2);
    tokio::join!(first.last(), second.last());
    assert_eq!(tools.count("released"), 2);
}

#[tokio::test]
async fn a_call_outlives_its_client_and_shutdown_waits_for_it() {
    let (tools, stop) = (Tools::new(), CancellationToken::new());
    let (front, (listener, url)) = (Front::new(tools.clone()), bind().await);
    let shutdown = stop.clone().cancelled_owned();
    let serving = tokio::spawn(async move {
        front.serve(listener, front.router(Channel::Loopback), None, shutdown).await
    });
    let agent = Agent::legacy(&url.join("mcp").unwrap(), "{}").await;
    let subscription = Agent::modern(&agent.url).subscribe().await;
    drop(agent.start_waiting(1).await);

    stop.cancel();
    assert_eq!(subscription.last().await["result"]["resultType"], "complete");
    tokio::time::sleep(std::time::Duration::from_millis(300)).await;
    assert!(!serving.is_finished());
    tools.release.add_permits(1);
    serving.await.unwrap();
    assert_eq!(tools.count("released"), 1);
}

#[tokio::test]
async fn a_list_is_private_and_shaped_for_its_era() {
    let [modern, legacy] = Agent::of_both_eras(&serve(Tools::new()).await).await;
    let list = modern.result(LIST, "{}").await;
    assert_eq!(list["cacheScope"], "private");
    assert_eq!(list["tools"].items()[1]["outputSchema"]["type"], "array");
    assert_eq!(legacy.result(LIST, "{}").await["tools"].items()[1].get("outputSchema"), None);
    assert_eq!(
        legacy.result(CALL, r#"{"name":"list"}"#).await["structuredContent"],
        parse(r#"{"result":[1]}"#)
    );
    assert_eq!(modern.send(mcp::PING, "{}").await.error().await.0, 404);
}
