//! The bounded queue in front of a child's standard input.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use custody_evidence::Object;
use tokio::io::AsyncWriteExt;
use tokio::process::ChildStdin;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::timeout;

use crate::upstream::endpoint::Actor;
use crate::upstream::mcp::connection::RequestError;
use crate::upstream::mcp::inbox::Question;
use crate::upstream::mcp::message::McpRequest;
use crate::upstream::mcp::multiplexer::Output;

/// Requests wait outside a queue that holds this much. A larger request goes through alone.
const MAX_BYTES: usize = 1 << 20;
const MAX_MESSAGES: usize = 1024;
/// Cancellations and answers to pings cannot wait for room, so only small ones are taken.
const MAX_NOTICE_BYTES: usize = 1024;

type Queued = (String, Option<OwnedSemaphorePermit>);

#[derive(Clone)]
pub struct Input {
    queue: mpsc::Sender<Queued>,
    capacity: Arc<Semaphore>,
}

/// The end of the queue that writes.
pub struct Writer {
    queue: mpsc::Receiver<Queued>,
    stdin: ChildStdin,
    deadline: Duration,
}

/// The child has ended, and the message was not written.
pub struct Closed;

/// The child must take in each message within `deadline`.
pub fn queue(stdin: ChildStdin, deadline: Duration) -> (Input, Writer) {
    let (sender, receiver) = mpsc::channel(MAX_MESSAGES);
    let input = Input { queue: sender, capacity: Arc::new(Semaphore::new(MAX_BYTES)) };
    (input, Writer { queue: receiver, stdin, deadline })
}

impl Input {
    /// Waits for room in the queue.
    pub async fn send(&self, message: String) -> Result<(), Closed> {
        let bytes = message.len().min(MAX_BYTES) as u32;
        let capacity = self.capacity.clone().acquire_many_owned(bytes).await.map_err(|_| Closed)?;
        self.queue.send((message, Some(capacity))).await.map_err(|_| Closed)
    }

    pub fn is_closed(&self) -> bool {
        self.queue.is_closed()
    }
}

impl Output for Input {
    async fn request(
        &self,
        message: String,
        _: &McpRequest<'_>,
        _: u64,
        _: Actor<'_>,
    ) -> Result<(), RequestError> {
        self.send(message).await.map_err(|Closed| Self::closed())
    }

    fn answer(&self, mut question: Question) {
        let input = self.clone();
        tokio::spawn(async move {
            if let Some(response) = question.response().await {
                input.send(response).await.ok();
            }
        });
    }

    fn closed() -> RequestError {
        super::not_running().into()
    }

    fn notify(&self, message: &Object) {
        let message = message.to_compact();
        if message.len() <= MAX_NOTICE_BYTES {
            self.queue.try_send((message, None)).ok();
        }
    }
}

impl Writer {
    /// Writes each message as a line, until one fails or takes too long.
    pub async fn run(mut self) -> io::Result<()> {
        while let Some((mut line, _capacity)) = self.queue.recv().await {
            line.push('\n');
            timeout(self.deadline, self.stdin.write_all(line.as_bytes())).await??;
        }
        Ok(())
    }
}
