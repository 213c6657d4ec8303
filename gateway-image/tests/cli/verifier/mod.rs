//! The stateless verifier, the coding agents' hooks, and Trust Records.

mod attest;
mod gateway_receipts;
mod presets;
mod server;

use std::process::Command;

use custody_e2e::{Agent, Run, Server};
use serde_json::{Value, json};

use crate::scratch::Scratch;

/// `custody attest` with the words of `line`, for a user whose home and project are `desk`.
fn attest(desk: &Scratch, line: &str) -> Command {
    let mut command = desk.command(&format!("attest {line}"));
    command.env("CUSTODY_ATTEST_HOME", desk.path("home")).env_remove("CLAUDE_PROJECT_DIR");
    command
}

fn event(desk: &Scratch, name: &str, id: &str) -> String {
    let cwd = desk.path("");
    json!({"session_id": "s", "cwd": cwd, "hook_event_name": name, "tool_name": "Read", "tool_use_id": id}).to_string()
}

fn hook(desk: &Scratch, name: &str) -> String {
    attest(desk, "hook --agent claude-code").input(event(desk, name, "t1")).ok()
}

const RECEIPT: &str = ".custody/receipts/s.json";
const SIGNER: &str = "home/.config/custody/attest.pub";

/// Records a turn with one tool call, and returns the text of [`RECEIPT`].
fn run_receipt(desk: &Scratch) -> String {
    hook(desk, "PostToolUse");
    hook(desk, "Stop");
    desk.read(RECEIPT)
}

/// A running `custody verifier`.
struct Verifier {
    server: Server,
    client: Agent,
}

impl Verifier {
    fn start(desk: &Scratch, flags: &str) -> Self {
        let server = Server::start(&mut desk.command(&format!("verifier --port 0 {flags}")));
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
