//! Copies of each receipt's summary, for OpenTelemetry and Splunk.
//!
//! A call only puts an event in a queue. Each destination has its own queue and task, so one that is
//! slow or dead loses its own events, which are counted, and holds up nothing else.

mod event;
mod otlp;
mod splunk;
#[cfg(test)]
mod tests;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use custody_evidence::Envelope;
use custody_evidence::merkle::Inclusion;
use custody_evidence::receipt::Predicate;
use custody_plumbing::http::{self, describe};
use custody_plumbing::metrics;
use custody_settings::{Exports, FieldError};
use prometheus::IntCounterVec;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::recorder::shallow_parse::ShallowParser;
pub use event::Event;

const QUEUE_LENGTH: usize = 8192;
/// The most bytes of text in the events of one queue, those that are being sent included.
const QUEUE_BYTES: usize = 4 << 20;
const BATCH_LENGTH: usize = 512;
const TIMEOUT: Duration = Duration::from_secs(5);
/// Bounds a batch whatever its transport does. A gRPC timeout, for one, ends with the answer's head.
const BATCH_TIMEOUT: Duration = Duration::from_secs(60);

static EVENTS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    let help =
        "Receipt summaries by what became of them: sent, failed, or dropped from a full queue.";
    metrics::counter("custody_gateway_exports_total", help, &["exporter", "result"])
});

/// Somewhere that events go.
trait Destination: Send + Sync + 'static {
    const NAME: &'static str;

    /// Sends a batch, once. The error is for a log line.
    fn send(&self, events: &[Arc<Event>]) -> impl Future<Output = Result<(), String>> + Send;
}

/// An event, and its share of its queue's bytes.
type Queued = (Arc<Event>, OwnedSemaphorePermit);

struct Queue {
    name: &'static str,
    events: mpsc::Sender<Queued>,
    room: Arc<Semaphore>,
}

impl Queue {
    /// `None` if it is full.
    fn push(&self, event: &Arc<Event>) -> Option<()> {
        let room = self.room.clone().try_acquire_many_owned(event.text_bytes().try_into().ok()?);
        self.events.try_send((event.clone(), room.ok()?)).ok()
    }
}

/// The running exporters. When this is dropped, they send what is queued and end.
#[derive(Default)]
pub struct Exporters {
    queues: Vec<Queue>,
    tasks: TaskTracker,
    closing: CancellationToken,
}

impl Exporters {
    /// Starts an exporter for each destination in `settings` or in the `OTEL_*` variables.
    pub fn start(settings: &Exports) -> Result<Self, FieldError> {
        let mut exporters = Self::default();
        if let Some(collector) = otlp::Collector::new(settings.otel.as_ref())? {
            exporters.add(collector);
        }
        if let Some(splunk) = &settings.splunk {
            exporters.add(splunk::Collector::new(splunk)?);
        }
        Ok(exporters)
    }

    fn add<D: Destination>(&mut self, destination: D) {
        let (events, receiver) = mpsc::channel(QUEUE_LENGTH);
        self.queues.push(Queue { name: D::NAME, events, room: Semaphore::new(QUEUE_BYTES).into() });
        self.tasks.spawn(deliver(destination, receiver, self.closing.clone()));
    }

    /// The summary of a receipt, if anybody wants it.
    pub fn prepare(&self, receipt: &Envelope, traceparent: Option<&str>) -> Option<Event> {
        self.queues.first()?;
        let statement =
            ShallowParser::default().parse(str::from_utf8(receipt.payload()).ok()?, 3)?;
        Some(Event::new(Predicate::of(&statement), traceparent))
    }

    /// Queues a summary, once its receipt is stored and perhaps `logged`. Never waits.
    pub fn offer(&self, event: Option<Event>, logged: Option<&Inclusion>) {
        let Some(event) = event.map(|event| Arc::new(event.ended(logged))) else { return };
        for queue in &self.queues {
            if queue.push(&event).is_none() {
                EVENTS.with_label_values(&[queue.name, "dropped"]).inc();
            }
        }
    }

    /// Takes no more events, and gives those that are queued a few seconds to leave.
    pub async fn finish(&self) {
        self.closing.cancel();
        self.tasks.close();
        timeout(TIMEOUT, self.tasks.wait()).await.ok();
    }
}

async fn deliver<D: Destination>(
    destination: D,
    mut queue: mpsc::Receiver<Queued>,
    closing: CancellationToken,
) {
    let (mut batch, mut was_failing) = (Vec::new(), false);
    loop {
        if closing.run_until_cancelled(queue.recv_many(&mut batch, BATCH_LENGTH)).await.is_none() {
            queue.close();
            queue.recv_many(&mut batch, BATCH_LENGTH).await;
        }
        if batch.is_empty() {
            return;
        }
        let events: Vec<_> = batch.iter().map(|(event, _)| event.clone()).collect();
        let result = timeout(BATCH_TIMEOUT, destination.send(&events)).await;
        let result = result.unwrap_or_else(|_| Err("the collector does not answer".into()));
        match (&result, was_failing) {
            (Err(error), false) => tracing::warn!("{} export fails: {error}", D::NAME),
            (Ok(()), true) => tracing::info!("{} export works again", D::NAME),
            _ => {}
        }
        was_failing = result.is_err();
        let label = if was_failing { "failed" } else { "sent" };
        EVENTS.with_label_values(&[D::NAME, label]).inc_by(batch.len() as u64);
        batch.clear();
    }
}

fn http_client() -> Result<reqwest::ClientBuilder, FieldError> {
    Ok(http::client(None).map_err(invalid("exporters"))?.timeout(TIMEOUT))
}

fn invalid<E: std::error::Error + 'static>(field: &str) -> impl Fn(E) -> FieldError {
    move |error| FieldError::new(field, describe(&error))
}
