//! MCP to a child, over its standard input and output.

mod input;
mod process;

use std::collections::HashMap;
use std::io::ErrorKind;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use custody_evidence::Json;
use custody_plumbing::host;
use custody_settings::{Program, Protocol, Upstream};
use parking_lot::Mutex;
use tokio::io::BufReader;
use tokio::process::ChildStdout;
use tokio::sync::{Notify, oneshot};
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use self::input::{Input, Writer};
use self::process::Process;
use super::message::{self, McpRequest, Negotiated};
use crate::budget::Reservation;
use crate::upstream::CallError;
use crate::upstream::answer::parse_message;
use crate::wire::lines::{self, Line};
use crate::wire::mcp::{self, meta};
use crate::wire::rpc::{self, Message};
use crate::{Limits, Progress};

/// Some legacy servers never answer a method that they do not know.
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// What a child wrote before it exited is still read for this long.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(250);
/// Long enough for a child that first has to download itself.
const START_TIMEOUT: Duration = Duration::from_secs(55);
/// A child that works on one call at a time reads nothing meanwhile, so a write gets as long as a
/// call does, within these bounds.
const SHORTEST_WRITE_TIMEOUT: Duration = Duration::from_secs(1);
const LONGEST_WRITE_TIMEOUT: Duration = Duration::from_secs(3600);
/// A longer line is parsed only once its call has room for it in the memory budget.
const LARGE_LINE_BYTES: usize = 64 << 10;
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
    write_timeout: Duration,
    relist: Arc<Notify>,
    /// Whether the last child was a legacy server. The next is then spared the probe, which can be slow.
    is_legacy: AtomicBool,
}

impl Launcher {
    pub fn new(
        settings: &Upstream,
        program: &Program,
        limits: Limits,
        relist: Arc<Notify>,
    ) -> Self {
        Self {
            name: settings.name.clone(),
            program: program.clone(),
            write_timeout: settings
                .call_timeout()
                .clamp(SHORTEST_WRITE_TIMEOUT, LONGEST_WRITE_TIMEOUT),
            is_legacy: AtomicBool::new(false),
            limits,
            relist,
        }
    }

    pub async fn start(&self, protocol: Option<Protocol>) -> Result<Child, CallError> {
        let known = self.is_legacy.load(Ordering::Relaxed).then_some(Protocol::Legacy);
        let timed_out = format!("its process did not answer within {START_TIMEOUT:?}");
        let started = timeout(START_TIMEOUT, self.handshake(protocol.or(known))).await;
        let started = started.unwrap_or(Err(CallError::NotSent(timed_out)));
        let is_legacy = started.as_ref().is_ok_and(|child| !child.negotiated.is_modern());
        self.is_legacy.store(is_legacy, Ordering::Relaxed);
        started
    }

    async fn handshake(&self, protocol: Option<Protocol>) -> Result<Child, CallError> {
        let mut child = self.spawn()?;
        let mut negotiated = match protocol {
            Some(Protocol::Legacy) => child.initialize().await,
            Some(Protocol::Modern) => child.discover().await.ok_or_else(message::not_modern),
            None => child.negotiate().await,
        };
        if protocol.is_none() && negotiated.is_err() && !child.is_running() {
            // Some legacy servers exit when the first message is not `initialize`.
            child = self.spawn()?;
            negotiated = child.initialize().await;
        }
        let negotiated = negotiated?;
        if negotiated.is_modern() && negotiated.announces_changes {
            let listen = McpRequest::listen().write(message::next_id(), negotiated);
            child.io.input.send(listen).await.ok();
        }
        Ok(Child { negotiated, ..child })
    }

    fn spawn(&self) -> Result<Child, CallError> {
        let (process, stdin, stdout) = Process::start(&self.program).map_err(|error| {
            CallError::NotSent(format!("cannot start {:?}: {error}", self.program.command))
        })?;
        let (input, writer) = input::queue(stdin, self.write_timeout);
        let io = Arc::new(ChildIo {
            input,
            waiting: Mutex::new(Some(HashMap::new())),
            relist: self.relist.clone(),
            limits: self.limits,
            stop: CancellationToken::new(),
            stopped: CancellationToken::new(),
        });
        tokio::spawn(io.clone().run(self.name.clone(), process, writer, stdout));
        Ok(Child { negotiated: Negotiated::PROBE, _stop: io.stop.clone().drop_guard(), io })
    }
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
    input: Input,
    /// `None` once the child has ended.
    waiting: Mutex<Option<HashMap<u64, Waiter>>>,
    relist: Arc<Notify>,
    limits: Limits,
    stop: CancellationToken,
    stopped: CancellationToken,
}

struct Waiter {
    answer: oneshot::Sender<Result<Json, CallError>>,
    progress: Option<Progress>,
    reservation: Reservation,
}

/// Tells the child when a call is given up before its answer.
struct CancelOnDrop<'a> {
    io: &'a ChildIo,
    id: u64,
    is_call: bool,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if self.io.take(self.id).is_some() && self.is_call {
            self.io.input.notify(&message::cancelled(self.id));
        }
    }
}

impl Child {
    pub fn is_running(&self) -> bool {
        self.io.waiting.lock().is_some()
    }

    pub async fn request(&self, rpc: &McpRequest<'_>) -> Result<Json, CallError> {
        self.exchange(rpc, self.negotiated).await
    }

    pub async fn stop(&self) {
        self.io.stop.cancel();
        self.io.stopped.cancelled().await;
    }

    async fn negotiate(&self) -> Result<Negotiated, CallError> {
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
        Negotiated::discovered(
            &self.exchange(&McpRequest::discover(), Negotiated::PROBE).await.ok()?,
        )
    }

    async fn initialize(&self) -> Result<Negotiated, CallError> {
        let negotiated = Negotiated::initialized(
            &self.exchange(&McpRequest::initialize(), Negotiated::OFFER).await?,
        )?;
        self.io.input.notify(&message::initialized());
        Ok(negotiated)
    }

    async fn exchange(
        &self,
        rpc: &McpRequest<'_>,
        negotiated: Negotiated,
    ) -> Result<Json, CallError> {
        let id = message::next_id();
        let (answer, answered) = oneshot::channel();
        let (progress, reservation) = (rpc.progress().cloned(), Reservation::current());
        let waiter = Waiter { answer, progress, reservation };
        self.io.waiting.lock().as_mut().ok_or_else(not_running)?.insert(id, waiter);
        let _cancel_guard = CancelOnDrop { io: &self.io, id, is_call: rpc.call.is_some() };
        if self.io.input.send(rpc.write(id, negotiated)).await.is_err() && rpc.call.is_some() {
            return Err(not_running());
        }
        answered.await.unwrap_or_else(|_| {
            Err(CallError::Unknown("the upstream's process was stopped".into()))
        })
    }
}

impl ChildIo {
    fn take(&self, id: u64) -> Option<Waiter> {
        self.waiting.lock().as_mut()?.remove(&id)
    }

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
        let waiting = self.waiting.lock().take();
        for waiter in waiting.into_iter().flat_map(HashMap::into_values) {
            waiter.answer.send(Err(ended.clone())).ok();
        }
        self.relist.notify_one();
    }

    async fn read(&self, name: &str, stdout: ChildStdout) {
        let (mut stdout, limit) =
            (BufReader::with_capacity(64 << 10, stdout), self.limits.max_result_bytes as usize);
        while let Ok(Some(line)) = lines::read(&mut stdout, limit).await {
            let (message, bytes) = match line {
                Line::Whole(bytes) if bytes.trim_ascii().is_empty() => continue,
                Line::Whole(bytes) => match self.reservation_for(&bytes) {
                    Some(it) => (it.scope(parse_message(&bytes, self.limits)).await, bytes),
                    None => continue,
                },
                Line::TooLong(ends) => (Err(CallError::TooLarge(limit)), ends),
            };
            match message {
                Ok(message) => self.receive(message),
                Err(error) => match rpc::salvage_id(&bytes) {
                    Json::Null => tracing::warn!(
                        upstream = name,
                        "ignored a line of output that is not an MCP message"
                    ),
                    id => self.complete(&id, Err(error)),
                },
            }
        }
    }

    /// The reservation that pays for parsing `line`. `None` for a large answer that nobody waits for.
    fn reservation_for(&self, line: &[u8]) -> Option<Reservation> {
        let id = (line.len() > LARGE_LINE_BYTES).then(|| rpc::salvage_id(line).as_u64()).flatten();
        let Some(id) = id else { return Some(Reservation::default()) };
        Some(self.waiting.lock().as_ref()?.get(&id)?.reservation.clone())
    }

    fn receive(&self, message: Message) {
        match message {
            Message::Response { id, outcome } => self.complete(&id, outcome.map_err(Into::into)),
            Message::Request(request) => self.input.notify(&message::answer(request)),
            Message::Notification { method, .. } if method == mcp::TOOLS_CHANGED => {
                self.relist.notify_one()
            }
            Message::Notification { method, params } if method == mcp::PROGRESS => {
                let waiting = self.waiting.lock();
                let waiter =
                    params[meta::PROGRESS_TOKEN].as_u64().and_then(|id| waiting.as_ref()?.get(&id));
                if let Some(Waiter { progress: Some(progress), .. }) = waiter {
                    progress.report(params);
                }
            }
            Message::Notification { .. } => {}
        }
    }

    fn complete(&self, id: &Json, outcome: Result<Json, CallError>) {
        if let Some(waiter) = id.as_u64().and_then(|id| self.take(id)) {
            waiter.answer.send(outcome).ok();
        }
    }
}
