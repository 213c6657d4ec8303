//! MCP to a child, over its standard input and output.

mod input;
mod process;
mod transcript;

use std::io::{self, ErrorKind};
use std::path::Path;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use custody_evidence::{Json, Object};
use custody_plumbing::host;
use custody_settings::{Program, Protocol, Upstream};
use tokio::process::ChildStdout;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::io::ReaderStream;
use tokio_util::sync::{CancellationToken, DropGuard};

use self::input::{Input, Writer};
use self::process::Process;
use self::transcript::Transcript;
use super::inbox::Inbox;
use super::message::{self, McpRequest, Negotiated, PROBE_TIMEOUT};
use super::multiplexer::{Multiplexer, Output};
use crate::Limits;
use crate::upstream::CallError;
use crate::upstream::endpoint::Actor;
use crate::wire::lines::{self, Line};

/// What a child wrote before it exited is still read for this long.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(250);
/// Long enough for a child that first has to download itself.
const START_TIMEOUT: Duration = Duration::from_secs(55);
/// A child that works on one call at a time reads nothing meanwhile, so a write gets as long as a
/// call does, within these bounds.
const SHORTEST_WRITE_TIMEOUT: Duration = Duration::from_secs(1);
const LONGEST_WRITE_TIMEOUT: Duration = Duration::from_secs(3600);
/// A server on Node or Python takes 50 to 100 MB, and the gateway needs its own share too.
const MEMORY_PER_CHILD: usize = 128 << 20;
const FEWEST_CHILDREN: usize = 4;
const MOST_CHILDREN: usize = 32;

/// How many callers get a child of one upstream, unless its settings say. Children count against
/// this process's memory limit.
pub fn default_max() -> usize {
    let affordable = host::memory_limit().map_or(MOST_CHILDREN, |limit| limit / MEMORY_PER_CHILD);
    affordable.clamp(FEWEST_CHILDREN, MOST_CHILDREN)
}

/// Starts children of one program.
pub struct Launcher {
    name: String,
    program: Program,
    limits: Limits,
    start_timeout: Duration,
    write_timeout: Duration,
    /// Whether the last child was a legacy server. The next is then spared the probe, which can be slow.
    is_legacy: AtomicBool,
}

impl Launcher {
    pub fn new(settings: &Upstream, program: &Program, limits: Limits) -> Self {
        Self {
            name: settings.name.clone(),
            program: program.clone(),
            start_timeout: START_TIMEOUT.max(settings.start_wait.unwrap_or_default()),
            write_timeout: settings
                .call_timeout()
                .clamp(SHORTEST_WRITE_TIMEOUT, LONGEST_WRITE_TIMEOUT),
            is_legacy: AtomicBool::new(false),
            limits,
        }
    }

    pub async fn start(
        &self,
        protocol: Option<Protocol>,
        inbox: &Arc<Inbox>,
    ) -> Result<Child, CallError> {
        let known = self.is_legacy.load(Ordering::Relaxed).then_some(Protocol::Legacy);
        let started = self.handshake(protocol.or(known), inbox).await;
        if protocol.is_none() {
            let is_legacy = started.as_ref().is_ok_and(|child| !child.negotiated.is_modern());
            self.is_legacy.store(is_legacy, Ordering::Relaxed);
        }
        started
    }

    async fn handshake(
        &self,
        protocol: Option<Protocol>,
        inbox: &Arc<Inbox>,
    ) -> Result<Child, CallError> {
        let deadline = Instant::now() + self.start_timeout;
        let mut child = self.spawn(inbox)?;
        let mut negotiated = timeout_at(deadline, child.negotiate(protocol)).await;
        if protocol.is_none() && matches!(negotiated, Ok(Err(_))) && child.has_ended().await {
            // Some legacy servers exit when the first message is not `initialize`.
            child = self.spawn(inbox)?;
            negotiated = timeout_at(deadline, child.initialize()).await;
        }
        let negotiated = match negotiated {
            Ok(Ok(negotiated)) => negotiated,
            Ok(Err(error)) if !child.has_ended().await => return Err(error),
            _ => return Err(child.failure_to_start(self.start_timeout)),
        };
        child.io.transcript.finish();
        if negotiated.is_modern() && negotiated.announces_changes {
            let listen = McpRequest::listen().write(message::next_id(), negotiated);
            child.io.multiplexer.output.send(listen).await.ok();
        }
        Ok(Child { negotiated, ..child })
    }

    fn spawn(&self, inbox: &Arc<Inbox>) -> Result<Child, CallError> {
        let transcript = Arc::new(Transcript::new());
        let (process, stdin, stdout) = Process::start(&self.program, transcript.clone())
            .map_err(|error| cannot_start(&self.program.command, &error))?;
        let (input, writer) = input::queue(stdin, self.write_timeout);
        let io = Arc::new(ChildIo {
            multiplexer: Multiplexer::new(input, self.limits, inbox.clone()),
            transcript,
            limits: self.limits,
            exit_status: OnceLock::new(),
            stop: CancellationToken::new(),
            stopped: CancellationToken::new(),
        });
        tokio::spawn(io.clone().run(self.name.clone(), process, writer, stdout));
        Ok(Child { negotiated: Negotiated::PROBE, _stop: io.stop.clone().drop_guard(), io })
    }
}

fn cannot_start(command: &str, error: &io::Error) -> CallError {
    let remedy = match error.kind() {
        ErrorKind::NotFound if command.contains(' ') => {
            "`command` names only the program; put its arguments in `args`"
        }
        ErrorKind::NotFound if Path::new(command).is_file() => {
            "the file exists, so install the interpreter that its first line names"
        }
        ErrorKind::NotFound => "install it, or give its full path in `command`",
        ErrorKind::PermissionDenied => "make it executable, or name its interpreter in `command`",
        _ => "check that it is a program for this machine",
    };
    CallError::NotSent(format!("cannot start {command:?}: {error}; {remedy}"))
}

pub fn not_running() -> CallError {
    CallError::not_sent("the upstream's process is not running; it is being started again")
}

/// One run of the program, which ends when this is dropped.
pub struct Child {
    pub negotiated: Negotiated,
    io: Arc<ChildIo>,
    _stop: DropGuard,
}

/// What callers share with the task that talks to the child.
struct ChildIo {
    multiplexer: Arc<Multiplexer<Input>>,
    transcript: Arc<Transcript>,
    limits: Limits,
    exit_status: OnceLock<String>,
    stop: CancellationToken,
    stopped: CancellationToken,
}

impl Child {
    pub fn is_running(&self) -> bool {
        self.io.multiplexer.is_open()
    }

    pub async fn request(&self, rpc: &McpRequest<'_>) -> Result<Json, CallError> {
        self.exchange(rpc, self.negotiated).await
    }

    pub fn notify(&self, message: &Object) {
        self.io.multiplexer.output.notify(message);
    }

    pub fn inbox(&self) -> &Inbox {
        &self.io.multiplexer.inbox
    }

    pub async fn stop(&self) {
        self.io.stop.cancel();
        self.io.stopped.cancelled().await;
    }

    /// A child that takes no more input is about to end, which is then waited for.
    async fn has_ended(&self) -> bool {
        if self.io.multiplexer.output.is_closed() {
            self.io.stopped.cancelled().await;
        }
        !self.is_running()
    }

    /// The error for a child that has ended, or has stayed silent for `limit`, before its handshake.
    fn failure_to_start(&self, limit: Duration) -> CallError {
        let cause = match self.io.exit_status.get() {
            Some(status) => format!("its process ended ({status}) before it answered"),
            None => format!("its process did not answer within {limit:?}"),
        };
        let said = self.io.transcript.finish();
        let said = if said.is_empty() { said } else { format!(", and wrote: {said}") };
        CallError::NotSent(format!(
            "{cause}{said}; check that its command, arguments and variables start an MCP server on \
             standard input and output"
        ))
    }

    async fn negotiate(&self, protocol: Option<Protocol>) -> Result<Negotiated, CallError> {
        match protocol {
            Some(Protocol::Legacy) => self.initialize().await,
            Some(Protocol::Modern) => self.discover().await.ok_or_else(message::not_modern),
            None => self.find_era().await,
        }
    }

    async fn find_era(&self) -> Result<Negotiated, CallError> {
        let mut probe = pin!(self.discover());
        match timeout(PROBE_TIMEOUT, &mut probe).await {
            Ok(Some(negotiated)) => Ok(negotiated),
            Ok(None) => self.initialize().await,
            // It may be a modern server that is slow to start. If so it refuses `initialize`.
            Err(_) => match self.initialize().await {
                Err(error) => timeout(DRAIN_TIMEOUT, probe).await.ok().flatten().ok_or(error),
                negotiated => negotiated,
            },
        }
    }

    async fn discover(&self) -> Option<Negotiated> {
        let result = self.exchange(&McpRequest::discover(), Negotiated::PROBE).await.ok()?;
        self.inbox().discovered(result)
    }

    async fn initialize(&self) -> Result<Negotiated, CallError> {
        let initialize = McpRequest::initialize(self.inbox().profile.capabilities);
        let result = self.exchange(&initialize, Negotiated::OFFER).await?;
        let negotiated = self.inbox().initialized(result)?;
        self.notify(&message::initialized());
        Ok(negotiated)
    }

    async fn exchange(
        &self,
        rpc: &McpRequest<'_>,
        negotiated: Negotiated,
    ) -> Result<Json, CallError> {
        Ok(self.io.multiplexer.exchange(rpc, negotiated, Actor::Gateway).await?)
    }
}

impl ChildIo {
    async fn run(
        self: Arc<Self>,
        name: String,
        mut process: Process,
        writer: Writer,
        stdout: ChildStdout,
    ) {
        let _stopped = self.stopped.clone().drop_guard();
        let ending = async {
            // A grandchild may hold the pipes open, so their end alone would not tell.
            tokio::select! {
                () = process.exited() => {}
                written = writer.run() => {
                    if written.is_err_and(|error| error.kind() == ErrorKind::TimedOut) {
                        tracing::warn!(upstream = name, "stopping a process that does not read its input");
                    }
                }
            }
            sleep(DRAIN_TIMEOUT).await;
        };
        tokio::select! {
            () = self.read(&name, stdout) => {}
            () = ending => {}
            () = self.stop.cancelled() => {}
        }
        let stopped = process.stop().await;
        let status = stopped.map_or_else(|error| error.to_string(), |status| status.to_string());
        let ended = CallError::Unknown(format!("the upstream's process ended ({status})"));
        self.exit_status.set(status).ok();
        self.multiplexer.close(&ended);
    }

    async fn read(&self, name: &str, stdout: ChildStdout) {
        let mut stdout =
            pin!(lines::with_any_breaks(ReaderStream::with_capacity(stdout, 64 << 10)));
        let limit = self.limits.max_result_bytes as usize;
        let mut has_warned = false;
        while let Ok(Some(line)) = lines::read(&mut stdout, limit).await {
            if line.bytes().trim_ascii().is_empty() || self.multiplexer.receive(&line).await {
                continue;
            }
            if let Line::Whole(text) = &line {
                self.transcript.add(text);
            }
            if !std::mem::replace(&mut has_warned, true) {
                tracing::warn!(upstream = name, "ignoring output that is not an MCP message");
            }
        }
    }
}
