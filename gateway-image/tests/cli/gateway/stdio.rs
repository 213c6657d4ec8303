//! Tests of a gateway that serves one agent over stdio.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use custody_e2e::{Answer, Run, Site, binary, message};
use serde_json::{Value, json};

use super::{REFUND, refund};

#[test]
fn over_stdio_the_grant_file_is_the_caller_and_a_revoked_one_is_denied_with_a_receipt() {
    let mut site = Site::default();
    site.config["upstream"] = json!({"command": binary("custody"), "args": ["shop", "--stdio"]});
    let mut command = site.command("gateway --config gateway.json");
    let mut gateway =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let (mut input, mut output) =
        (gateway.stdin.take().unwrap(), BufReader::new(gateway.stdout.take().unwrap()).lines());
    let mut call = move || {
        writeln!(
            input,
            "{}",
            message("tools/call", json!({"name": REFUND, "arguments": refund(1)}))
        )
        .unwrap();
        Answer(
            serde_json::from_str::<Value>(&output.next().unwrap().unwrap()).unwrap()["result"]
                .take(),
        )
    };
    assert!(call().text().contains("succeeded"));
    site.command("revoke --config gateway.json --grant grant.json").ok();
    assert!(
        call().text().starts_with("Denied by policy: delegation grant has been revoked (receipt ")
    );
    drop(call);
    assert!(gateway.wait().unwrap().success(), "the end of its input stops it");
    site.assert_receipts_verify(2);
}
