//! Makes a program's syncs slow, and counts them.
//!
//! strace does that for static programs too. Its seccomp filter lets every other system call pass
//! at full speed, and the syncs of different threads wait side by side.

use std::fs;
use std::process::Command;
use std::time::Duration;

use custody_e2e::{Run, installed, launched_by};
use tempfile::NamedTempFile;

const SYNCS: &str = "fsync,fdatasync,syncfs";

/// The disk of one program.
pub struct Disk {
    delay: Duration,
    trace: NamedTempFile,
}

impl Disk {
    /// A disk whose syncs take `delay` longer than the real ones.
    pub fn new(delay: Duration) -> anyhow::Result<Self> {
        Ok(Self { delay, trace: NamedTempFile::new()? })
    }

    /// The words to put before the program's command line. The program keeps its process id.
    pub fn launcher(&self) -> Vec<String> {
        let fixed = ["--daemonize", "--follow-forks", "--seccomp-bpf", "-qq", "--signal=none"];
        let mut words = vec![installed("strace/bin/strace").display().to_string()];
        words.extend(fixed.map(str::to_owned));
        words.extend([
            // strace stops a new thread at every system call until that thread has made a traced
            // one. Each thread calls `set_robust_list` when it starts.
            format!("--trace={SYNCS},set_robust_list"),
            format!("--inject={SYNCS}:delay_exit={}", self.delay.as_micros().max(1)),
            format!("--output={}", self.trace.path().display()),
        ]);
        words
    }

    /// `command`, on this disk.
    pub fn run(&self, command: &Command) -> Command {
        launched_by(&self.launcher(), command)
    }

    /// How many syncs the program has made so far.
    pub fn syncs(&self) -> anyhow::Result<u64> {
        Ok(fs::read_to_string(&self.trace)?.matches("(DELAYED)").count() as u64)
    }
}

/// The median time of a sync with `delay`.
pub fn measure(delay: Duration) -> anyhow::Result<Duration> {
    let (disk, mut probe) = (Disk::new(delay)?, Command::new(std::env::current_exe()?));
    let milliseconds: f64 = disk.run(probe.arg("--time-sync")).ok().trim().parse()?;
    Ok(Duration::from_secs_f64(milliseconds / 1e3))
}
