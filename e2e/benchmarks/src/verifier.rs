//! A long run receipt beside the `bernstein` package, and the cost of a coding agent's hook.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, ensure};
use custody_attest::{Agent, Home, HookEnv};
use custody_e2e::{Run, custody, python};
use custody_evidence::PrivateKey;
use custody_evidence::trust::Trust;
use custody_verifier::{Input, Limits, Verdict, receipt};
use serde_json::json;
use tempfile::TempDir;

use crate::Bench;
use crate::rounds::{median, speedup};
use crate::table::{Target, round};

const ROWS: usize = 2000;
/// A round of these is one short job, so each round is several.
const REPEATS: usize = 5;

pub fn rows(bench: &Bench) -> anyhow::Result<()> {
    long_receipt(bench)?;
    hook(bench, 1, "row 1")?;
    hook(bench, ROWS - 2, "row 1,999")?;
    hook(bench, ROWS - 1, "row 2,000, which seals")
}

fn long_receipt(bench: &Bench) -> anyhow::Result<()> {
    let directory = TempDir::new()?;
    let (key, file) = (directory.path().join("key.pem"), directory.path().join("receipt.json"));
    fs::write(&key, PrivateKey::generate().to_pem().expose())?;
    let mut script = python("bernstein/bench.py");
    script.arg(ROWS.to_string()).args([&key, &file]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut oracle = script.spawn()?;
    let (mut asks, answers) = oracle.stdin.take().zip(oracle.stdout.take()).context("no pipes")?;
    let mut answers = BufReader::new(answers).lines();

    let mut pairs = Vec::new();
    for _ in 0..bench.rounds.count * REPEATS {
        writeln!(asks)?;
        let theirs: f64 = answers.next().context("the script has ended")??.parse()?;
        let (text, start) = (fs::read(&file)?, Instant::now());
        let appraisal = receipt::verify(Input::Text(&text), &Trust::default(), &Limits::HOSTED);
        pairs.push((start.elapsed().as_secs_f64(), theirs));
        ensure!(appraisal.verdict == Verdict::Valid, "{appraisal}");
    }
    drop(asks);
    oracle.wait()?;

    let [ours, theirs, ratio] = speedup(&pairs);
    let measured = format!("{} ms; bernstein {} ms", round(ours * 1e3), round(theirs * 1e3));
    bench.table.row(
        "Verifier: the 2,000-row receipt",
        measured,
        ratio,
        "x bernstein",
        Target::AtLeast(5.0),
    );
    Ok(())
}

/// Times the whole process that records tool call number `call`, whose row follows the opening one.
fn hook(bench: &Bench, call: usize, name: &str) -> anyhow::Result<()> {
    let directory = TempDir::new()?;
    let home = Home(directory.path().to_owned());
    home.key()?;
    for earlier in 1..call {
        custody_attest::hook(
            &home,
            Agent::ClaudeCode,
            event(&home.0, earlier).as_bytes(),
            &HookEnv::default(),
        )?;
    }
    // The state says how much of the journal counts, so putting it back undoes an event.
    let state_file =
        home.0.join(".local/state/custody/attest/sessions/claude-code/bench.meta.json");
    let state = fs::read(&state_file).ok();
    let mut times = Vec::new();
    for _ in 0..bench.rounds.count * REPEATS {
        let mut command = custody();
        command
            .args(["attest", "hook", "--agent", "claude-code"])
            .env("CUSTODY_ATTEST_HOME", &home.0);
        command.input(event(&home.0, call));
        let start = Instant::now();
        command.ok();
        times.push(start.elapsed().as_secs_f64() * 1e3);
        state
            .as_ref()
            .map_or_else(|| fs::remove_file(&state_file), |state| fs::write(&state_file, state))?;
    }
    let has_sealed = home.0.join(".custody/receipts/bench.json").exists();
    ensure!(
        !home.error_file().exists() && has_sealed == (call == ROWS - 1),
        "the hook did not do its work"
    );
    let name = format!("Verifier: one `attest hook` event at {name}");
    bench.table.row(&name, "start to exit, synced", median(times), "ms", Target::AtMost(10.0));
    Ok(())
}

/// An edit of one of twenty files.
fn event(project: &Path, call: usize) -> String {
    let event = json!({
        "session_id": "bench",
        "cwd": project,
        "hook_event_name": "PostToolUse",
        "tool_name": "Edit",
        "tool_use_id": format!("toolu_{call:024}"),
        "tool_input": {"file_path": format!("src/{}.rs", call % 20), "new_string": "x".repeat(500)},
        "tool_response": {"diff": "x".repeat(2000)},
    });
    event.to_string()
}
