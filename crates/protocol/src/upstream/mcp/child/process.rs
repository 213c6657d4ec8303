//! A child process with a minimal environment, whose whole process group is killed when it ends.

use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;
use std::{env, io};

use custody_settings::Program;
use rustix::process::{Pid, Signal, WaitOptions, kill_process_group, waitpgid};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::transcript::Transcript;
use crate::secrets::relay_log;

const INHERITED: [&str; 8] =
    ["PATH", "HOME", "TMPDIR", "TEMP", "TMP", "LANG", "LC_ALL", "NODE_OPTIONS"];

/// How long a child gets to end by itself, and then again after SIGTERM.
const GRACE: Duration = Duration::from_secs(1);
const REAP_PAUSE: Duration = Duration::from_millis(10);

/// Kills the child's whole process group when dropped: `npx` and shells start the real server below them.
pub struct Process {
    child: Child,
    group: Option<Pid>,
    log: JoinHandle<()>,
}

impl Process {
    /// The child's log goes to our standard error and to `transcript`, with credentials masked.
    pub fn start(
        program: &Program,
        transcript: Arc<Transcript>,
    ) -> io::Result<(Self, ChildStdin, ChildStdout)> {
        custody_plumbing::host::hide_from_children();
        let mut child = Command::new(&program.command)
            .args(&program.args)
            .env_clear()
            .envs(INHERITED.iter().filter_map(|name| Some((name, env::var_os(name)?))))
            .envs(program.env.iter().map(|(name, value)| (name, value.expose())))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0)
            .spawn()?;
        let (input, output) =
            child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let log = child.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let log =
            tokio::spawn(relay_log(log, tokio::io::stderr(), move |line| transcript.add(line)));
        Ok((Self { child, group, log }, input, output))
    }

    pub async fn exited(&mut self) {
        self.child.wait().await.ok();
    }

    /// Ends a child whose input has been closed, as MCP asks: wait, SIGTERM, SIGKILL.
    pub async fn stop(mut self) -> io::Result<ExitStatus> {
        for signal in [Signal::TERM, Signal::KILL] {
            if timeout(GRACE, self.child.wait()).await.is_err() {
                self.signal(signal);
            }
        }
        let status = self.child.wait().await;
        self.signal(Signal::KILL);
        if let Some(group) = self.group.take() {
            timeout(GRACE, reap(group)).await.ok();
        }
        // Its last lines often say why it ended.
        timeout(GRACE, &mut self.log).await.ok();
        status
    }

    fn signal(&self, signal: Signal) {
        if let Some(group) = self.group {
            kill_process_group(group, signal).ok();
        }
    }
}

/// Collects the orphans of a killed group. They become our children when we are a container's first
/// process, as a bridge is, and would otherwise pile up as zombies with each session that ends.
async fn reap(group: Pid) {
    while let Ok(reaped) = waitpgid(group, WaitOptions::NOHANG) {
        if reaped.is_none() {
            sleep(REAP_PAUSE).await;
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}
