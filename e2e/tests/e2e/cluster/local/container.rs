//! A published stdio MCP server as a `container` upstream.

use std::process::Command;

use custody_e2e::cluster::Namespace;
use custody_e2e::{Agent, Run, binary, eventually, installed};
use serde_json::json;

use crate::cluster::refunds_example::*;

const SERVER: &str = "/app/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js";
const RULES: &str =
    r#"permit (principal, action, resource) unless { context.args.path like "*secret*" };"#;

/// The id of the server process that serves `agent`, as that process reads it.
async fn server_process(agent: &Agent) -> u32 {
    let params = json!({"name": "read_text_file", "arguments": {"path": "/proc/self/stat"}});
    eventually("the server reads its process id", async || {
        let (_, body) = agent.request("tools/call", params.clone()).await.ok()?;
        body["result"]["content"][0]["text"].as_str()?.split(' ').next()?.parse().ok()
    })
    .await
}

/// Two callers get a process each, and keep it even when the gateway is replaced.
async fn assert_callers_have_own_processes(namespace: &Namespace) {
    let agents = ["writer", "reader"].map(|grant| namespace.agent(grant));
    let processes = async || [server_process(&agents[0]).await, server_process(&agents[1]).await];
    let first = processes().await;
    assert_ne!(first[0], first[1]);
    assert_eq!(processes().await, first);
    restart_gateway(namespace, "");
    assert_eq!(processes().await, first);
}

#[tokio::test]
async fn the_filesystem_server_runs_in_its_own_pod_with_a_process_for_each_caller() {
    let namespace = Namespace::new("container");
    // Node finds its libraries beside itself, so it keeps its path.
    let (node, modules) = (installed("node/bin/node"), installed("filesystem.npm/node_modules"));
    let files =
        [format!("{0}:{0}", node.display()), format!("{}:/app/node_modules", modules.display())];
    // The Dockerfile's `custody` is static. This build's needs its libraries in the image too.
    let libraries = Command::new("ldd").arg(binary("custody")).ok();
    let libraries = libraries
        .split_whitespace()
        .filter(|word| word.starts_with('/'))
        .map(|path| format!("{path}:{path}"));
    let image = super::load_image("filesystem", files.into_iter().chain(libraries));

    namespace.apply_examples(&["refunds/log.yaml"]);
    namespace.apply(&grant("writer", json!({"scopes": ["write_file", "read_text_file"]})));
    namespace.apply(&grant("reader", json!({"scopes": ["read_text_file"]})));
    let container = json!({"image": image, "command": [node, SERVER, "/tmp", "/proc"]});
    let cedar = json!({"configMapRef": null, "inline": RULES});
    apply_policy(
        &namespace,
        json!({"cedar": cedar, "upstreams": [{"name": "files", "container": container}], "facts": null, "precommit": null}),
    );
    namespace.wait_ready(&format!("{POLICY} agentgrant/writer agentgrant/reader"));

    let agent = namespace.agent("writer");
    eventually("the server's tools are offered", async || {
        let (_, list) = agent.request("tools/list", json!({})).await.ok()?;
        (list["result"]["tools"].as_array()?.len() == 2).then_some(())
    })
    .await;
    let written = agent.call("write_file", json!({"path": "/tmp/note", "content": "kept"})).await;
    let read = agent.call("read_text_file", json!({"path": "/tmp/note"})).await;
    let denied = agent.call("write_file", json!({"path": "/tmp/secret", "content": "x"})).await;
    assert!(read.text() == "kept" && denied.is_error(), "{written:?} {read:?} {denied:?}");
    verify(&namespace, &[written.receipt(), read.receipt(), denied.receipt()]);

    assert_callers_have_own_processes(&namespace).await;

    let pod = namespace.get("pods -l app.kubernetes.io/component=upstream")["items"][0].take();
    assert_eq!(pod["spec"]["automountServiceAccountToken"], false);
    let bridge = format!("http://{}:8793/mcp", pod["status"]["podIP"].as_str().unwrap());
    let (status, _) = Agent::new(bridge, namespace.secret("writer-grant", "token"))
        .request("tools/list", json!({}))
        .await
        .unwrap();
    assert!(status.is_client_error(), "only the gateway's token opens the bridge: {status}");
}
