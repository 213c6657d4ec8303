//! Makes a program's syncs slow, and counts them.
//!
//! strace does that for static programs too. Its seccomp filter lets every other system call pass
//! at full speed, and the syncs of different threads wait side by side.
//!
//! The delay replaces the sync of a file, so that the machine's own disk does not count. The sync of
//! a whole file system is also carried out, since its cost depends on how much was written.

use std::fs;
use std::process::Command;
use std::time::Duration;

use custody_e2e::{Run, installed, launched_by};
use tempfile::NamedTempFile;

const FILE_SYNCS: &str = "fsync,fdatasync";

/// The disk of one program.
pub struct Disk {
    delay: Duration,
    trace: NamedTempFile,
}

impl Disk {
    /// A disk whose syncs take `delay`.
    pub fn new(delay: Duration) -> anyhow::Result<Self> {
        Ok(Self { delay, trace: NamedTempFile::new()? })
    }

    /// The words to put before the program's command line. The program keeps its process id.
    pub fn launcher(&self) -> Vec<String> {
        let fixed = ["--daemonize", "--follow-forks", "--seccomp-bpf", "-qq", "--signal=none"];
        let delay = format!("delay_exit={}", self.delay.as_micros());
        let mut words = vec![installed("strace/bin/strace").display().to_string()];
        words.extend(fixed.map(str::to_owned));
        words.extend([
            // strace stops a new thread at every system call until that thread has made a traced
            // one. Each thread calls `set_robust_list` when it starts.
            format!("--trace={FILE_SYNCS},syncfs,set_robust_list"),
            format!("--inject={FILE_SYNCS}:retval=0:{delay}"),
            format!("--inject=syncfs:{delay}"),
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
