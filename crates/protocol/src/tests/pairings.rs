//! Clients and upstreams of both eras, in all four pairings.

use std::sync::Arc;

use custody_evidence::object;
use futures_util::future::join_all;

use super::support::*;
use crate::RpcError;
use crate::wire::mcp::{CALL, LIST, TOOLS_CHANGED};
use crate::wire::rpc;

async fn pairings() -> Vec<(Agent, Arc<Tools>)> {
    let mut all = Vec::new();
    for pairing in 0..4 {
        let tools = Tools::new();
        let url = if pairing < 2 {
            serve(tools.clone()).await
        } else {
            Legacy::default().serve(tools.clone()).await
        };
        let gate = serve(FakeGateway::new(connect(&[mcp("u", &url)]).await)).await;
        all.push((Agent::of_both_eras(&gate).await[pairing % 2].clone(), tools));
    }
    all
}

#[tokio::test]
async fn definitions_and_results_keep_unknown_fields_and_long_integers() {
    for (agent, _) in pairings().await {
        let list = agent.result(LIST, "{}").await;
        assert_eq!(list["tools"].items().len(), 6);
        assert!(list["tools"].items().contains(&parse(ECHO)));
        let result = agent.result(CALL, r#"{"name":"odd"}"#).await;
        assert_eq!(result["structuredContent"].to_compact(), r#"{"id":12345678901234567890}"#);
        assert_eq!(result["novel"].to_compact(), "[1.50]");
        assert_eq!(
            (result["content"].to_compact(), result["_meta"]["x/y"].as_u64()),
            ("[]".into(), Some(1))
        );
        assert_eq!(result.get("resultType").is_some(), agent.session.is_none());
    }
}

#[tokio::test]
async fn the_upstream_gets_the_canonical_value_and_headers_rebuilt_from_it() {
    for (agent, _) in pairings().await {
        let result =
            agent.result(CALL, r#"{"name":"echo","arguments":{"region":" Zürich","n":2.0}}"#).await;
        assert_eq!(text_of(&result), r#"{"n":2,"region":" Zürich"}"#);
    }
}

#[tokio::test]
async fn concurrent_calls_with_one_id_get_their_own_progress_and_answers() {
    for (agent, tools) in pairings().await {
        let answers = join_all((0..8).map(|tag| agent.start_waiting(tag))).await;
        tools.release.add_permits(8);
        for (tag, answer) in answers.into_iter().enumerate() {
            assert_eq!(text_of(&answer.last().await["result"]), format!(r#"{{"tag":{tag}}}"#));
        }
    }
}

#[tokio::test]
async fn a_cancellation_reaches_the_upstream_and_leaves_the_outcome_unknown() {
    for (agent, tools) in pairings().await {
        let answer = agent.start_waiting(1).await;
        if agent.session.is_some() {
            agent.cancel().await;
            assert!(
                text_of(&answer.last().await["result"])
                    .contains("outcome unknown: the caller cancelled")
            );
        } else {
            drop(answer);
        }
        until("the upstream sees the cancellation", || tools.count("cancelled") == 1).await;
    }
}

#[tokio::test]
async fn a_change_of_tools_reaches_the_client() {
    for (agent, tools) in pairings().await {
        let mut subscription = agent.subscribe().await;
        tools.add("new");
        let told =
            tokio::time::timeout(std::time::Duration::from_secs(25), subscription.next()).await;
        assert_eq!(told.expect("sooner than the timer").unwrap()["method"], TOOLS_CHANGED);
        assert_eq!(agent.result(LIST, "{}").await["tools"].items().len(), 7);
    }
}

#[tokio::test]
async fn a_modern_client_runs_the_rounds_itself() {
    let (agent, _) = pairings().await.remove(0);
    let first = agent.result(CALL, r#"{"name":"ask"}"#).await;
    assert_eq!(first["inputRequests"]["q"]["params"]["message"], "Who?");
    let again = r#"{"name":"ask","requestState":"s1","inputResponses":{"q":{"content":1}}}"#;
    assert_eq!(text_of(&agent.result(CALL, again).await), "s1 1");
}

#[tokio::test]
async fn a_legacy_client_is_asked_or_told_why_not() {
    let (unable, _) = pairings().await.remove(1);
    let result = unable.result(CALL, r#"{"name":"ask"}"#).await;
    assert!(text_of(&result).contains("does not offer \"elicitation/create\""));
    assert_eq!(result["_meta"]["agent-custody/receipt"], "r1");

    let agent = Agent::legacy(&unable.url, r#"{"elicitation":{}}"#).await;
    for (outcome, text) in
        [(Ok(object! {"content": 1}), "s1 1"), (Err(RpcError::internal("busy")), "busy")]
    {
        let mut answer = agent.send(CALL, r#"{"name":"ask"}"#).await;
        let question = answer.next().await.unwrap();
        assert_eq!(question["params"]["message"], "Who?");
        let response = rpc::response(question["id"].clone(), outcome).to_compact();
        let other = Agent { token: "bob", ..agent.clone() };
        assert_eq!(TestResponse::to(other.raw(&response)).await.status, 400);
        assert_eq!(TestResponse::to(agent.raw(response)).await.status, 202);
        assert!(text_of(&answer.last().await["result"]).contains(text));
    }
}
