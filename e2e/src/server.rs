//! A program that runs in the background for the length of a test.

use std::net::{TcpListener, UdpSocket};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::{fs, thread};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tempfile::NamedTempFile;

use crate::wait_until;

const LOOPBACK: &str = "127.0.0.1";

/// A running program. Dropping it kills the program and its children, and shows its output if the
/// test has failed.
pub struct Server {
    child: Child,
    output: NamedTempFile,
    name: String,
    port: u16,
}

impl Server {
    /// Starts a program and waits until it has printed an address `127.0.0.1:PORT`.
    pub fn start(command: &mut Command) -> Self {
        Self::start_after(command, "")
    }

    /// As [`Self::start`], but takes the first address on a line that holds `words`.
    pub fn start_after(command: &mut Command, words: &str) -> Self {
        let mut server = Self::spawn(command);
        server.port = server.wait_for("it prints its address", |output| {
            let mut lines = output.split_inclusive('\n').filter(|line| line.ends_with('\n'));
            lines.find_map(|line| port_in(line).filter(|_| line.contains(words)))
        });
        server
    }

    /// Starts a program and waits for nothing.
    pub fn spawn(command: &mut Command) -> Self {
        let output = NamedTempFile::new().expect("a temporary file can be made");
        let handle = || output.as_file().try_clone().expect("the file can be shared");
        let name = format!("{command:?}");
        let child = command.stdout(handle()).stderr(handle()).process_group(0).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        Self { child, output, name, port: 0 }
    }

    /// The port that it printed.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// `http://127.0.0.1:PORT`, followed by `path`.
    pub fn url(&self, path: &str) -> String {
        format!("http://{LOOPBACK}:{}{path}", self.port)
    }

    /// Its process id.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// All that it has written to standard output and standard error.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.output).unwrap_or_default()).into_owned()
    }

    /// Waits until its output holds `text`.
    pub fn wait_for_output(&mut self, text: &str) {
        self.wait_for(&format!("it prints {text:?}"), |output| output.contains(text).then_some(()));
    }

    /// Whether it has not ended yet.
    pub fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// Sends it a signal.
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).expect("the program can be signalled");
    }

    /// Asks it to stop, as Kubernetes would, and waits until it has.
    pub fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait()
    }

    /// Waits until it ends by itself.
    pub fn wait(&mut self) -> ExitStatus {
        wait_until("the program ends", || self.child.try_wait().ok().flatten())
    }

    /// Ends it and its children at once, as a power cut would.
    pub fn kill(&mut self) {
        // Once a process has been waited for, its id may be somebody else's.
        if self.is_running() {
            kill_process_group(Pid::from_child(&self.child), Signal::KILL).ok();
            self.child.wait().ok();
        }
    }

    fn wait_for<T>(&mut self, what: &str, find: impl Fn(&str) -> Option<T>) -> T {
        wait_until(what, || {
            let ended = self.child.try_wait().ok().flatten();
            let found = find(&self.output());
            assert!(found.is_some() || ended.is_none(), "the program ended before {what}");
            found
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            let output = self.output();
            let lines: Vec<_> = output.lines().collect();
            let last = lines[lines.len().saturating_sub(60)..].join("\n");
            eprintln!("--- the last output of {}\n{last}", self.name);
        }
    }
}

fn port_in(line: &str) -> Option<u16> {
    let (_, rest) = line.split_once(&format!("{LOOPBACK}:"))?;
    rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// A free TCP port, for a program that cannot choose one and print it.
///
/// It is below the range from which the kernel assigns ports, so no other socket gets it by chance
/// before the program binds it. The UDP port of the same number stays bound for as long as this
/// process runs, which keeps other tests and other test processes from choosing it too.
pub fn free_port() -> u16 {
    let reserve = |port: &u16| {
        let reservation = UdpSocket::bind((LOOPBACK, *port));
        let is_free = reservation.is_ok() && TcpListener::bind((LOOPBACK, *port)).is_ok();
        if is_free {
            std::mem::forget(reservation);
        }
        is_free
    };
    (20_000..32_768).find(reserve).expect("a loopback port is free")
}

/// A field of a running process's memory in `/proc/PID/status`, such as `VmRSS`, in MB.
pub fn megabytes(pid: u32, field: &str) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
    Some(value.trim_end_matches("kB").trim().parse::<f64>().ok()? * 1024.0 / 1e6)
}
