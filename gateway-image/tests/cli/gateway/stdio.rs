//! Tests of a gateway that serves one agent over stdio.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};

use custody_e2e::{Answer, Run, Site, binary, message};
use serde_json::{Value, json};

use super::{REFUND, refund};

/// A gateway that a modern client has started. It ends with its input.
pub struct StdioGateway {
    process: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl StdioGateway {
    pub fn start(site: &Site) -> Self {
        let mut command = site.command("gateway --config gateway.json");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut process = command.spawn().unwrap();
        Self { output: BufReader::new(process.stdout.take().unwrap()).lines(), process }
    }

    /// Sends a request, and returns the next message.
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        writeln!(self.process.stdin.as_ref().unwrap(), "{}", message(method, params)).unwrap();
        self.next()
    }

    pub fn next(&mut self) -> Value {
        serde_json::from_str(&self.output.next().unwrap().unwrap()).unwrap()
    }
}

#[test]
fn over_stdio_the_grant_file_is_the_caller_and_a_revoked_one_is_denied_with_a_receipt() {
    let mut site = Site::default();
    site.config["upstream"] = json!({"command": binary("custody"), "args": ["shop", "--stdio"]});
    let mut gateway = StdioGateway::start(&site);
    let params = json!({"name": REFUND, "arguments": refund(1)});
    let mut call = || Answer(gateway.request("tools/call", params.clone())["result"].take());
    assert!(call().text().contains("succeeded"));
    site.command("revoke --config gateway.json --grant grant.json").ok();
    assert!(
        call().text().starts_with("Denied by policy: delegation grant has been revoked (receipt ")
    );
    assert!(gateway.process.wait().unwrap().success(), "the end of its input stops it");
    site.assert_receipts_verify(2);
}
