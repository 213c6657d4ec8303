//! The auditor's commands, on the store that the standard call fills.

use std::fs;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use custody_e2e::{Run, python};
use serde_json::Value;

use super::rig::{Plan, Rig};
use crate::rounds::{CONNECTIONS, median};
use crate::table::{Target, round};
use crate::{Bench, process};

/// A round of a look-up is one short process, so each round is several.
const REPEATS: usize = 5;
const KEYS: &str = "--issuer-key gateway.pub --principal-key principal.pub --log-key log.pub";

pub async fn audit(bench: &Bench) -> anyhow::Result<()> {
    let (rig, calls) = (Plan::new(bench).start(), bench.scaled(1_000_000));
    fill(bench, &rig, calls / 20).await?;
    let (small, _) = export_and_verify(&rig)?;
    bulk(bench, &rig)?;
    let listed = rig.site.command("receipts list --config gateway.json -o json --limit 1").ok();
    let early = serde_json::from_str::<Value>(&listed)?[0].take();
    fill(bench, &rig, calls).await?;
    look_ups(bench, &rig, &early)?;

    let ((large, memory), receipts) = (export_and_verify(&rig)?, rig.load.answered.get());
    let name = format!("Audit: export and verify {receipts} receipts");
    let measured =
        format!("{} µs a receipt; {} µs on a twentieth", round(large * 1e6), round(small * 1e6));
    bench.table.row(&name, measured, large / small, "x the time a receipt", Target::AtMost(1.5));
    bench.table.row(
        "Audit: their memory",
        "the larger of the two",
        memory,
        "MB",
        Target::AtMost(200.0),
    );
    Ok(())
}

async fn fill(bench: &Bench, rig: &Rig, calls: u64) -> anyhow::Result<()> {
    while rig.load.answered.get() < calls {
        rig.load.run(CONNECTIONS, bench.rounds.length).await?;
    }
    Ok(())
}

/// Runs a command that must succeed, and gives its seconds and the most memory that it was seen to hold.
fn watch(command: &mut Command) -> anyhow::Result<(f64, f64)> {
    let (start, mut memory) = (Instant::now(), 0.0_f64);
    let mut child = command.stdout(Stdio::null()).spawn()?;
    loop {
        if let Some(status) = child.try_wait()? {
            ensure!(status.success(), "{command:?} failed");
            return Ok((start.elapsed().as_secs_f64(), memory));
        }
        memory = memory.max(process::rss(child.id()).unwrap_or(0.0));
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// The seconds for each receipt, and the memory.
fn export_and_verify(rig: &Rig) -> anyhow::Result<(f64, f64)> {
    _ = fs::remove_dir_all(rig.site.path("export"));
    let export = watch(&mut rig.site.command("export --config gateway.json --out export"))?;
    let verify = watch(&mut rig.site.command(&format!("verify export {KEYS}")))?;
    Ok(((export.0 + verify.0) / rig.load.answered.get() as f64, export.1.max(verify.1)))
}

fn bulk(bench: &Bench, rig: &Rig) -> anyhow::Result<()> {
    let (receipts, mut pairs) =
        (fs::read_dir(rig.site.path("export/receipts"))?.count(), Vec::new());
    for _ in 0..bench.rounds.count {
        let paths = ["export/receipts", "gateway.pub", "principal.pub", "log.pub"]
            .map(|name| rig.site.path(name));
        let theirs: f64 = python("python/time_verifier.py").args(paths).ok().trim().parse()?;
        let mut verify = rig.site.command(&format!("verify export/receipts {KEYS}"));
        pairs.push((watch(verify.env("RAYON_NUM_THREADS", "1"))?.0 / receipts as f64, theirs));
    }
    let of = |figure: fn(&(f64, f64)) -> f64| median(pairs.iter().map(figure));
    let measured =
        format!("{} µs; Python {} µs", round(of(|it| it.0 * 1e6)), round(of(|it| it.1 * 1e6)));
    bench.table.row(
        "Audit: bulk `verify`, per core",
        measured,
        of(|it| it.1 / it.0),
        "x Python",
        Target::AtLeast(10.0),
    );
    Ok(())
}

/// Times whole processes that look for a receipt near the far end of the store.
fn look_ups(bench: &Bench, rig: &Rig, early: &Value) -> anyhow::Result<()> {
    let text = |name: &str| early[name].as_str().context("the list has no receipt");
    let page = format!("list --agent {} --to {}", text("agent")?, text("timestamp")?);
    for (name, line) in [
        ("Audit: a filtered page", page),
        ("Audit: one receipt", format!("get {}", text("receiptId")?)),
    ] {
        let time = |_| {
            let mut command = rig.site.command(&format!("receipts {line} --config gateway.json"));
            let start = Instant::now();
            command.ok();
            start.elapsed().as_secs_f64() * 1e3
        };
        let times: Vec<_> = (0..bench.rounds.count * REPEATS).map(time).collect();
        bench.table.row(name, "start to exit", median(times), "ms", Target::AtMost(50.0));
    }
    Ok(())
}
