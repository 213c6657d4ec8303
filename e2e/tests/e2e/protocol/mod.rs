//! The gateway between official clients and servers. Every receipt goes through the outside verifier.

mod a2a;
mod apps;
mod clients;
mod conformance;
mod hosts;
mod networks;
mod old_transport;
mod openapi;
mod origins;
mod published;
mod sessions;
mod slow_calls;

use std::path::PathBuf;
use std::process::Command;

use custody_e2e::{Agent, Server, Site, assert_python_verifies, eventually, installed, repository};
use serde_json::{Value, json};

fn peer(path: &str) -> PathBuf {
    repository("e2e/peers/mcp").join(path)
}

/// The entry point of one of the published `@modelcontextprotocol` packages.
fn package(name: &str) -> PathBuf {
    peer(&format!("node_modules/@modelcontextprotocol/{name}/dist/index.js"))
}

fn node() -> Command {
    Command::new(installed("node/bin/node"))
}

/// An upstream that the gateway starts with Node.
fn node_upstream(name: &str, args: Value) -> Value {
    json!({"name": name, "command": installed("node/bin/node"), "args": args})
}

/// Starts `server-everything`, which speaks only legacy revisions, over HTTP.
fn everything_over_http() -> Server {
    let mut command = node();
    command.arg("--import").arg(peer("on-loopback.ts")).arg(package("server-everything"));
    Server::start(command.arg("streamableHttp"))
}

fn use_upstreams(site: &mut Site, upstreams: Value) {
    site.unset("upstream");
    site.config["upstreams"] = upstreams;
}

/// On a busy machine the gateway may start serving before a child has answered.
async fn wait_for_tools(agent: &Agent, count: usize) {
    eventually("the tools are listed", async || (agent.tools().await.len() == count).then_some(()))
        .await;
}

#[track_caller]
fn assert_outside_verifier_accepts(site: &Site, at_least: usize) {
    let receipts = site.receipt_files();
    assert!(receipts.len() >= at_least, "only {} receipts", receipts.len());
    assert_python_verifies(&receipts, &site.key_flags());
}

/// The predicate of each receipt.
fn receipts(site: &Site) -> Vec<Value> {
    let read = |file: &PathBuf| site.receipt(file.file_stem().unwrap().to_str().unwrap());
    site.receipt_files().iter().map(read).collect()
}

/// The tool of each receipt, in alphabetical order.
fn recorded_tools(site: &Site) -> Vec<String> {
    let tool_of = |receipt: &Value| receipt["tool"]["name"].as_str().unwrap().to_owned();
    let mut tools: Vec<_> = receipts(site).iter().map(tool_of).collect();
    tools.sort();
    tools
}
