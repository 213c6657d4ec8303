//! How much later a stdio server's first answer comes with a gateway in front of it.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, ensure};
use custody_e2e::{Site, binary, message};
use serde_json::json;

use crate::Bench;
use crate::rounds::median;
use crate::table::{Target, round};

pub fn start(bench: &Bench) -> anyhow::Result<()> {
    let mut site = Site::default();
    site.config["upstream"] = json!({"command": binary("custody"), "args": ["shop", "--stdio"]});
    let mut commands =
        [site.command("gateway --config gateway.json"), site.command("shop --stdio")];
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..bench.rounds.count * 4 {
        for (command, times) in commands.iter_mut().zip(&mut times) {
            times.push(first_answer(command)?);
        }
    }
    let [ours, theirs] = times.map(median);
    let measured = format!("{} ms; its upstream alone {} ms", round(ours), round(theirs));
    bench.table.row(
        "Stdio gateway, start to first answer",
        measured,
        ours - theirs,
        "ms more",
        Target::AtMost(50.0),
    );
    Ok(())
}

/// Milliseconds from starting `command` to the result of a refund.
fn first_answer(command: &mut Command) -> anyhow::Result<f64> {
    let call = message(
        "tools/call",
        json!({"name": "stripe.refund", "arguments": {"customer_id": "cust_123", "amount": 1}}),
    );
    let (start, mut answer) = (Instant::now(), String::new());
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    writeln!(child.stdin.as_mut().context("stdin is piped")?, "{call}")?;
    BufReader::new(child.stdout.as_mut().context("stdout is piped")?).read_line(&mut answer)?;
    let elapsed = start.elapsed();
    ensure!(child.wait()?.success() && answer.contains("succeeded"), "a wrong answer: {answer}");
    Ok(elapsed.as_secs_f64() * 1e3)
}
