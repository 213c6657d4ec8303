//! MCP to a child, over its standard input and output.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use custody_evidence::Json;
use custody_policy::settings::Program;
use parking_lot::Mutex;
use tokio::io::BufReader;
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::message::{self, Ask, Terms};
use super::process::Process;
use crate::upstream::request::{CallError, parse_message};
use crate::wire::lines::{self, Line};
use crate::wire::mcp::{self, meta};
use crate::wire::rpc::{self, Message};
use crate::{Limits, Progress};

/// Some legacy servers never answer a method that they do not know.
const PROBE_PATIENCE: Duration = Duration::from_secs(5);
/// What a child wrote before it exited is still read for this long.
const LAST_WORDS: Duration = Duration::from_millis(250);
const QUEUE: usize = 1024;

pub struct Stdio {
    name: String,
    program: Program,
    limits: Limits,
    stale: Arc<Notify>,
    running: Mutex<Option<(Arc<Child>, Terms)>>,
}

impl Stdio {
    pub fn new(name: &str, program: &Program, limits: Limits, stale: Arc<Notify>) -> Self {
        Self {
            name: name.into(),
            program: program.clone(),
            limits,
            stale,
            running: Mutex::default(),
        }
    }

    fn running(&self) -> Option<(Arc<Child>, Terms)> {
        self.running.lock().clone().filter(|(child, _)| child.pipe.is_open())
    }

    /// Starts the child unless it runs. Calls never do, so they cannot defeat the backoff.
    pub async fn start(&self) -> Result<(), CallError> {
        if self.running().is_some() {
            return Ok(());
        }
        let mut child = Child::start(self)?;
        let mut terms = child.handshake().await;
        if terms.is_err() && !child.pipe.is_open() {
            // Some legacy servers exit when the first message is not `initialize`.
            child = Child::start(self)?;
            terms = child.initialize().await;
        }
        let terms = terms?;
        if terms.is_modern() && terms.announces_changes {
            child.pipe.input.send(Ask::listen().write(message::next_id(), terms)).await.ok();
        }
        *self.running.lock() = Some((Arc::new(child), terms));
        Ok(())
    }

    pub async fn request(&self, ask: &Ask<'_>) -> Result<Json, CallError> {
        let (child, terms) = self.running().ok_or_else(not_running)?;
        child.request(ask, terms).await
    }

    pub async fn stop(&self) {
        let running = self.running.lock().take();
        if let Some((child, _)) = running {
            child.pipe.stop.cancel();
            child.pipe.gone.cancelled().await;
        }
    }
}

fn not_running() -> CallError {
    CallError::NotSent("the upstream's process is not running; it is being started again".into())
}

/// One run of the program, which ends when this is dropped.
struct Child {
    pipe: Arc<Pipe>,
    _stop: DropGuard,
}

/// What callers share with the task that talks to the child.
struct Pipe {
    input: mpsc::Sender<String>,
    /// `None` once the child has ended.
    waiting: Mutex<Option<HashMap<u64, Waiter>>>,
    stale: Arc<Notify>,
    limits: Limits,
    stop: CancellationToken,
    gone: CancellationToken,
}

struct Waiter {
    answer: oneshot::Sender<Result<Json, CallError>>,
    progress: Option<Progress>,
}

/// Tells the child when a call is given up before its answer.
struct Awaited<'a> {
    pipe: &'a Pipe,
    id: u64,
    is_call: bool,
}

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        if self.pipe.take(self.id).is_some() && self.is_call {
            self.pipe.input.try_send(message::cancelled(self.id).to_compact()).ok();
        }
    }
}

impl Child {
    fn start(stdio: &Stdio) -> Result<Self, CallError> {
        let (process, stdin, stdout) = Process::start(&stdio.program).map_err(|error| {
            CallError::NotSent(format!("cannot start {:?}: {error}", stdio.program.command))
        })?;
        let (input, queue) = mpsc::channel(QUEUE);
        let pipe = Arc::new(Pipe {
            input,
            waiting: Mutex::new(Some(HashMap::new())),
            stale: stdio.stale.clone(),
            limits: stdio.limits,
            stop: CancellationToken::new(),
            gone: CancellationToken::new(),
        });
        tokio::spawn(pipe.clone().run(stdio.name.clone(), process, queue, stdin, stdout));
        Ok(Self { _stop: pipe.stop.clone().drop_guard(), pipe })
    }

    async fn handshake(&self) -> Result<Terms, CallError> {
        let discover = Ask::discover();
        let mut probe =
            pin!(async { Terms::discovered(&self.request(&discover, Terms::PROBE).await.ok()?) });
        match timeout(PROBE_PATIENCE, &mut probe).await {
            Ok(Some(terms)) => Ok(terms),
            Ok(None) => self.initialize().await,
            // It may be a modern server that is slow to start. If so it refuses `initialize`.
            Err(_) => match self.initialize().await {
                Err(error) => timeout(LAST_WORDS, probe).await.ok().flatten().ok_or(error),
                terms => terms,
            },
        }
    }

    async fn initialize(&self) -> Result<Terms, CallError> {
        let terms = Terms::initialized(&self.request(&Ask::initialize(), Terms::OFFER).await?)?;
        lines::send(&self.pipe.input, &message::initialized()).await;
        Ok(terms)
    }

    async fn request(&self, ask: &Ask<'_>, terms: Terms) -> Result<Json, CallError> {
        let id = message::next_id();
        let (answer, answered) = oneshot::channel();
        let waiter = Waiter { answer, progress: ask.progress().cloned() };
        self.pipe.waiting.lock().as_mut().ok_or_else(not_running)?.insert(id, waiter);
        let _awaited = Awaited { pipe: &self.pipe, id, is_call: ask.call.is_some() };
        if self.pipe.input.send(ask.write(id, terms)).await.is_err() && ask.call.is_some() {
            return Err(not_running());
        }
        answered.await.unwrap_or_else(|_| {
            Err(CallError::Unknown("the upstream's process was stopped".into()))
        })
    }
}

impl Pipe {
    fn is_open(&self) -> bool {
        self.waiting.lock().is_some()
    }

    fn take(&self, id: u64) -> Option<Waiter> {
        self.waiting.lock().as_mut()?.remove(&id)
    }

    async fn run(
        self: Arc<Self>,
        name: String,
        mut process: Process,
        queue: mpsc::Receiver<String>,
        stdin: ChildStdin,
        stdout: ChildStdout,
    ) {
        let _gone = self.gone.clone().drop_guard();
        let ending = async {
            // A grandchild may hold the pipes open, so their end alone would not tell.
            tokio::select! {
                () = process.exited() => {}
                _ = lines::write_all(queue, stdin) => {}
            }
            sleep(LAST_WORDS).await;
        };
        tokio::select! {
            () = self.read(&name, stdout) => {}
            () = ending => {}
            () = self.stop.cancelled() => {}
        }
        let status = process
            .stop()
            .await
            .map_or_else(|error| error.to_string(), |status| status.to_string());
        let waiting = self.waiting.lock().take();
        for waiter in waiting.into_iter().flat_map(HashMap::into_values) {
            waiter
                .answer
                .send(Err(CallError::Unknown(format!("the upstream's process ended ({status})"))))
                .ok();
        }
        self.stale.notify_one();
    }

    async fn read(&self, name: &str, stdout: ChildStdout) {
        let (mut stdout, limit) =
            (BufReader::with_capacity(64 << 10, stdout), self.limits.max_result_bytes as usize);
        while let Ok(Some(line)) = lines::read(&mut stdout, limit).await {
            let (message, bytes) = match line {
                Line::Whole(bytes) if bytes.trim_ascii().is_empty() => continue,
                Line::Whole(bytes) => (parse_message(&bytes, self.limits), bytes),
                Line::TooLong(ends) => (Err(CallError::TooLarge(limit)), ends),
            };
            match message {
                Ok(message) => self.receive(message),
                Err(error) => match rpc::salvage_id(&bytes) {
                    Json::Null => tracing::warn!(
                        upstream = name,
                        "ignored a line of output that is not an MCP message"
                    ),
                    id => self.settle(&id, Err(error)),
                },
            }
        }
    }

    fn receive(&self, message: Message) {
        match message {
            Message::Response { id, outcome } => self.settle(&id, outcome.map_err(Into::into)),
            Message::Request(request) => {
                drop(self.input.try_send(message::answer(request).to_compact()))
            }
            Message::Notification { method, .. } if method == mcp::TOOLS_CHANGED => {
                self.stale.notify_one()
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

    fn settle(&self, id: &Json, outcome: Result<Json, CallError>) {
        if let Some(waiter) = id.as_u64().and_then(|id| self.take(id)) {
            waiter.answer.send(outcome).ok();
        }
    }
}
