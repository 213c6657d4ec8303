//! Reads a process's CPU time and memory from `/proc`.

use std::fs;
use std::time::Duration;

use anyhow::{Context, bail};
use tokio::time::{Instant, sleep};

/// The unit of the times in `/proc`, which is fixed for user space.
const TICK: Duration = Duration::from_millis(10);
/// Processes are idle once they have used at most one tick in this time.
const IDLE_PERIOD: Duration = Duration::from_millis(200);
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

/// The user and system time of these processes and their children.
pub fn cpu(pids: &[u32]) -> anyhow::Result<Duration> {
    // A child may end at any moment, as Postgres' workers do. Its time then moves to its parent.
    let of_child = |child| cpu(&[child]).unwrap_or_default();
    let of_tree = |pid: &u32| Ok(own_cpu(*pid)? + children(*pid)?.into_iter().map(of_child).sum());
    pids.iter().map(of_tree).sum()
}

/// As [`cpu`], once the processes have finished their background work.
pub async fn cpu_when_idle(pids: &[u32]) -> anyhow::Result<Duration> {
    let (deadline, mut before) = (Instant::now() + IDLE_TIMEOUT, cpu(pids)?);
    while Instant::now() < deadline {
        sleep(IDLE_PERIOD).await;
        let now = cpu(pids)?;
        if now <= before + TICK {
            return Ok(now);
        }
        before = now;
    }
    bail!("the servers are still busy {IDLE_TIMEOUT:?} after their last request")
}

/// The user time of the children that this process has waited for.
pub fn user_time_of_ended() -> anyhow::Result<Duration> {
    Ok(TICK * stat(std::process::id(), 16)?)
}

/// The time of a process, and of the children that it has waited for.
fn own_cpu(pid: u32) -> anyhow::Result<Duration> {
    Ok(TICK * (14..=17).map(|field| stat(pid, field)).sum::<anyhow::Result<u32>>()?)
}

fn children(parent: u32) -> anyhow::Result<Vec<u32>> {
    let pids = fs::read_dir("/proc")?
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    Ok(pids.filter(|pid| stat(*pid, 4).is_ok_and(|its_parent| its_parent == parent)).collect())
}

/// A field of `/proc/<pid>/stat`, numbered as in proc(5).
fn stat(pid: u32, field: usize) -> anyhow::Result<u32> {
    let text = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let (_, after_name) = text.rsplit_once(") ").context("a process has a name")?;
    Ok(after_name.split(' ').nth(field - 3).context("a field is missing")?.parse()?)
}

/// The resident memory now, in MB.
pub fn rss(pid: u32) -> anyhow::Result<f64> {
    megabytes(pid, "VmRSS")
}

/// The part of that which is not the program's own file, in MB.
pub fn anonymous_rss(pid: u32) -> anyhow::Result<f64> {
    megabytes(pid, "RssAnon")
}

/// The most resident memory so far, in MB.
pub fn peak_rss(pid: u32) -> anyhow::Result<f64> {
    megabytes(pid, "VmHWM")
}

fn megabytes(pid: u32, field: &str) -> anyhow::Result<f64> {
    custody_e2e::megabytes(pid, field).context("the process has ended")
}
