//! The stateless verifier against outside vectors, verifiers, MCP clients and a browser.

mod clients;
mod isolation;
mod oracles;
mod vectors;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use custody_e2e::{Run, Server, custody};
use serde_json::{Value, json};
use tempfile::TempDir;

/// A user's home, which is also their project.
struct TestHome(TempDir);

impl TestHome {
    const SIGNER: &str = ".config/custody/attest.pub";

    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn custody(&self, line: &str) -> Command {
        let mut command = custody();
        command.args(line.split(' ')).current_dir(&self.0);
        command.env("CUSTODY_ATTEST_HOME", self.0.path()).env_remove("CLAUDE_PROJECT_DIR");
        command
    }

    /// Records a turn of `agent` that writes a file, and returns the path of its receipt.
    fn session(&self, agent: &str) -> PathBuf {
        fs::write(self.path("é😀.txt"), "text").unwrap();
        let events = [
            json!({"hook_event_name": "PostToolUse", "tool_name": "Write", "tool_input": {"file_path": "é😀.txt"}}),
            json!({"hook_event_name": "PostToolUse", "tool_name": "write_file", "tool_input": {"path": "é😀.txt"}}),
            json!({"hook_event_name": "Stop", "last_assistant_message": "Done."}),
        ];
        for mut event in events {
            (event["session_id"], event["cwd"]) = (agent.into(), json!(self.0.path()));
            self.custody(&format!("attest hook --agent {agent}")).input(event.to_string()).ok();
        }
        self.path(&format!(".custody/receipts/{agent}.json"))
    }

    /// A verifier that signs with `verifier.key` and has no rate limit.
    fn verifier(&self) -> Server {
        self.custody("keygen --name verifier").ok();
        Server::start(
            &mut self.custody("verifier --port 0 --key verifier.key --requests-per-minute 0"),
        )
    }
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
