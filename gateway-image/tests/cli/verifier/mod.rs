//! The stateless verifier, the coding agents' hooks, and Trust Records.

mod attest;
mod gateway_receipts;
mod presets;
mod server;

use std::process::Command;

use custody_e2e::{Agent, Run, Server};
use serde_json::{Value, json};

use crate::scratch::Scratch;

/// `custody attest` with the words of `line`, for a user whose home and project are `scratch`.
fn attest(scratch: &Scratch, line: &str) -> Command {
    let mut command = scratch.command(&format!("attest {line}"));
    command.env("CUSTODY_ATTEST_HOME", scratch.path("home")).env_remove("CLAUDE_PROJECT_DIR");
    command
}

fn event(scratch: &Scratch, name: &str, id: &str) -> String {
    let cwd = scratch.path("");
    json!({"session_id": "s", "cwd": cwd, "hook_event_name": name, "tool_name": "Read", "tool_use_id": id}).to_string()
}

fn hook(scratch: &Scratch, name: &str) -> String {
    attest(scratch, "hook --agent claude-code").input(event(scratch, name, "t1")).ok()
}

const RECEIPT: &str = ".custody/receipts/s.json";
const SIGNER: &str = "home/.config/custody/attest.pub";

/// Records a turn with one tool call, and returns the text of [`RECEIPT`].
fn run_receipt(scratch: &Scratch) -> String {
    hook(scratch, "PostToolUse");
    hook(scratch, "Stop");
    scratch.read(RECEIPT)
}

/// A running `custody verifier`.
struct Verifier {
    server: Server,
    client: Agent,
}

impl Verifier {
    fn start(scratch: &Scratch, flags: &str) -> Self {
        let server = Server::start(&mut scratch.command(&format!("verifier --port 0 {flags}")));
        Self { client: Agent::new(server.url("/mcp"), "unused"), server }
    }

    /// The tool's structured result, which its text must repeat.
    async fn call(&self, tool: &str, arguments: Value) -> Value {
        let answer = self.client.call(tool, arguments).await;
        assert!(!answer.is_error(), "{}", answer.text());
        assert_eq!(
            serde_json::from_str::<Value>(answer.text()).unwrap(),
            answer.0["structuredContent"]
        );
        answer.0["structuredContent"].clone()
    }
}
