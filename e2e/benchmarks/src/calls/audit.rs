//! The auditor's commands, on the store that the standard call fills.

use std::fs;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use custody_e2e::{Run, binary, python};
use serde_json::Value;

use super::setup::Setup;
use crate::rounds::{median, speedup};
use crate::table::{Target, round};
use crate::{Bench, process};

/// A lookup is one short process, so each round runs it several times.
const REPEATS: usize = 5;
const KEYS: &str = "--issuer-key gateway.pub --principal-key principal.pub --log-key log.pub";

/// The results for a store with a tenth of the receipts.
pub struct SmallStoreCost {
    export: Cost,
    receipt: Value,
}

/// What one or more commands took.
#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    /// In user space: the kernel's part depends on whether the files are cached.
    cpu: f64,
    /// The most that one of them was seen to hold, in MB.
    memory: f64,
}

pub fn small(bench: &Bench, setup: &Setup) -> anyhow::Result<SmallStoreCost> {
    let export = export_and_verify(setup)?;
    bulk(bench, setup)?;
    let listed = setup.site.command("receipts list --config gateway.json -o json --limit 1").ok();
    Ok(SmallStoreCost { export, receipt: serde_json::from_str::<Value>(&listed)?[0].take() })
}

pub fn large(bench: &Bench, setup: &Setup, small: &SmallStoreCost) -> anyhow::Result<()> {
    lookups(bench, setup, &small.receipt)?;
    let (large, small) = (export_and_verify(setup)?, small.export);
    let name = format!("Audit: export and verify {} receipts", setup.load.answered.get());
    for (what, large, small) in
        [("time", large.seconds, small.seconds), ("CPU outside the kernel", large.cpu, small.cpu)]
    {
        let measured =
            format!("{} µs a receipt; {} µs on a tenth", round(large * 1e6), round(small * 1e6));
        bench.table.row(
            &format!("{name}: {what}"),
            measured,
            large / small,
            "x a tenth's",
            Target::AtMost(1.5),
        );
    }
    let name = format!("{name}: memory");
    bench.table.row(&name, "the larger of the two", large.memory, "MB", Target::AtMost(200.0));
    Ok(())
}

/// Runs a command that must succeed.
fn measure_command(command: &mut Command) -> anyhow::Result<Cost> {
    let (start, cpu_before, mut memory) = (Instant::now(), process::user_time_of_ended()?, 0.0_f64);
    let mut child = command.stdout(Stdio::null()).spawn()?;
    loop {
        if let Some(status) = child.try_wait()? {
            ensure!(status.success(), "{command:?} failed");
            let cpu = (process::user_time_of_ended()? - cpu_before).as_secs_f64();
            return Ok(Cost { seconds: start.elapsed().as_secs_f64(), cpu, memory });
        }
        memory = memory.max(process::rss(child.id()).unwrap_or(0.0));
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// The cost for each receipt.
fn export_and_verify(setup: &Setup) -> anyhow::Result<Cost> {
    _ = fs::remove_dir_all(setup.site.path("export"));
    let export =
        measure_command(&mut setup.site.command("export --config gateway.json --out export"))?;
    let verify = measure_command(&mut setup.site.command(&format!("verify export {KEYS}")))?;
    let receipts = setup.load.answered.get() as f64;
    Ok(Cost {
        seconds: (export.seconds + verify.seconds) / receipts,
        cpu: (export.cpu + verify.cpu) / receipts,
        memory: export.memory.max(verify.memory),
    })
}

fn bulk(bench: &Bench, setup: &Setup) -> anyhow::Result<()> {
    let (receipts, mut pairs) =
        (fs::read_dir(setup.site.path("export/receipts"))?.count(), Vec::new());
    for _ in 0..bench.rounds.count {
        let paths = ["export/receipts", "gateway.pub", "principal.pub", "log.pub"]
            .map(|name| setup.site.path(name));
        let theirs: f64 = python("python/time_verifier.py").args(paths).ok().trim().parse()?;
        let mut verify = Command::new("taskset");
        verify.args(["--cpu-list", "0"]).arg(binary("custody")).current_dir(setup.site.path(""));
        verify.args(["verify", "export/receipts"]).args(KEYS.split(' '));
        pairs.push((measure_command(&mut verify)?.seconds / receipts as f64, theirs));
    }
    let [ours, theirs, ratio] = speedup(&pairs);
    let measured = format!("{} µs; Python {} µs", round(ours * 1e6), round(theirs * 1e6));
    bench.table.row(
        "Audit: bulk `verify`, per core",
        measured,
        ratio,
        "x Python",
        Target::AtLeast(5.0),
    );
    Ok(())
}

/// Times whole processes that look for a receipt near the far end of the store.
fn lookups(bench: &Bench, setup: &Setup, early: &Value) -> anyhow::Result<()> {
    let text = |name: &str| early[name].as_str().context("the list has no receipt");
    let page = format!("list --agent {} --to {}", text("agent")?, text("timestamp")?);
    for (name, line) in [
        ("Audit: a filtered page", page),
        ("Audit: one receipt", format!("get {}", text("receiptId")?)),
    ] {
        let line = format!("receipts {line} --config gateway.json");
        let time = median_time(bench.rounds.count * REPEATS, setup, &line);
        bench.table.row(name, "start to exit", time, "ms", Target::AtMost(50.0));
    }
    Ok(())
}

/// The median time of `runs` runs of `custody` with the words of `line`, in milliseconds.
pub fn median_time(runs: usize, setup: &Setup, line: &str) -> f64 {
    median((0..runs).map(|_| {
        let mut command = setup.site.command(line);
        let start = Instant::now();
        command.ok();
        start.elapsed().as_secs_f64() * 1e3
    }))
}
