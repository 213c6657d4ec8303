//! The stdio front.

use std::sync::Arc;

use custody_evidence::Json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, duplex};

use super::support::*;
use crate::Front;

fn call(id: u32, params: &str) -> String {
    format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"method\":\"tools/call\",\"params\":{params}}}\r\n")
}

async fn converse(tools: Arc<Tools>, input: &str) -> Vec<Json> {
    let mut output = Vec::new();
    Front::new(tools)
        .serve_pipes(input.as_bytes(), &mut output, std::future::pending())
        .await
        .unwrap();
    String::from_utf8(output).unwrap().lines().map(parse).collect()
}

#[tokio::test]
async fn a_bad_line_is_answered_under_its_id_and_the_next_is_served() {
    let huge =
        call(1, &format!(r#"{{"name":"echo","arguments":{{"a":"{}"}}}}"#, "x".repeat(200_000)));
    let input = [
        huge,
        call(2, r#"{"name":"a","name":"b"}"#),
        "\nnonsense\n".into(),
        call(3, r#"{"name":"echo"}"#),
    ];
    let responses = converse(Tools::new(), input.concat().trim_end()).await;
    let summary: Vec<_> = responses
        .iter()
        .map(|response| (response["id"].as_u64(), response["error"]["code"].as_i64()))
        .collect();
    assert_eq!(
        summary,
        [(Some(1), Some(-32600)), (Some(2), Some(-32700)), (None, Some(-32700)), (Some(3), None)]
    );
}

#[tokio::test]
async fn calls_are_answered_after_the_input_ends() {
    let tools = Tools::new();
    let input = call(1, r#"{"name":"wait"}"#);
    let release = async {
        until("the call runs", || tools.count("wait") == 1).await;
        tools.release.add_permits(1);
    };
    assert_eq!(
        text_of(&tokio::join!(converse(tools.clone(), &input), release).0[0]["result"]),
        "{}"
    );
}

#[tokio::test]
async fn a_cancelled_call_gets_no_response() {
    let tools = Tools::new();
    let cancel = r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}"#;
    assert!(converse(tools.clone(), &(call(1, r#"{"name":"wait"}"#) + cancel)).await.is_empty());
    assert_eq!(tools.count("cancelled"), 1);
}

#[tokio::test]
async fn a_legacy_client_hears_of_new_tools() {
    let (tools, (mut client, server)) = (Tools::new(), duplex(4096));
    let (front, (input, output)) = (Front::new(tools.clone()), tokio::io::split(server));
    tokio::spawn(async move {
        front.serve_pipes(BufReader::new(input), output, std::future::pending()).await
    });
    client.write_all(b"{\"jsonrpc\":\"2.0\",\"id\":0,\"method\":\"initialize\"}\n").await.unwrap();
    let mut lines = BufReader::new(client).lines();
    assert!(lines.next_line().await.unwrap().unwrap().contains("2025-11-25"));
    tools.add("new");
    assert!(lines.next_line().await.unwrap().unwrap().contains("tools/list_changed"));
}
