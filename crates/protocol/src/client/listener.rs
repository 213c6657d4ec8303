//! What one client wants to be told between its requests.

use std::collections::HashMap;
use std::sync::OnceLock;

use custody_evidence::{Json, Object};
use parking_lot::Mutex;
use smol_str::SmolStr;
use tokio::sync::broadcast;
use tokio::task::JoinHandle;
use tokio_util::sync::DropGuard;

use crate::RpcError;
use crate::wire::rpc;

/// A stream that falls further behind than this many notifications misses the oldest.
const BACKLOG: usize = 64;
/// A larger notification is dropped, since it belongs to no request that could pay for its memory.
const MAX_NOTIFICATION_BYTES: usize = 16 << 10;
pub(crate) const MAX_SUBSCRIPTIONS: usize = 100;

const LEVELS: [&str; 8] =
    ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];

/// The severity of a log message. The default is the lowest.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LogLevel(usize);

impl LogLevel {
    pub fn parse(level: &Json) -> Result<Self, RpcError> {
        let unknown = || format!("the log level must be one of {}", LEVELS.join(", "));
        let position = LEVELS.iter().position(|known| level == known);
        position.map(Self).ok_or_else(|| RpcError::invalid_params(unknown()))
    }

    pub fn as_str(self) -> &'static str {
        LEVELS[self.0]
    }

    /// Whether a log message with `params` is at least this severe.
    pub fn admits(self, params: &Object) -> bool {
        Self::parse(&params["level"]).unwrap_or_default() >= self
    }
}

/// The task that keeps a subscription up at an upstream. Dropping this ends it.
pub(crate) struct Subscription {
    pub task: JoinHandle<()>,
    pub _stop: DropGuard,
}

/// A notification on its way to a stream.
#[derive(Clone)]
pub(crate) struct Notice {
    /// The tool that the client has to be granted to get it.
    pub scope: Option<SmolStr>,
    pub message: Object,
}

/// Passes notifications to the streams that one client holds open.
#[derive(Default)]
pub struct Listener {
    /// Made with the first stream, since most clients never open one.
    streams: OnceLock<broadcast::Sender<Notice>>,
    pub(crate) log_level: Mutex<Option<LogLevel>>,
    subscriptions: Mutex<HashMap<String, Subscription>>,
}

impl Listener {
    /// Sends a notification, if the client has a stream open.
    pub fn notify(&self, method: &str, params: Object) {
        self.notify_within(None, method, params);
    }

    pub(crate) fn notify_within(&self, scope: Option<SmolStr>, method: &str, params: Object) {
        if let Some(streams) = self.streams.get()
            && params.size().bytes <= MAX_NOTIFICATION_BYTES
        {
            streams
                .send(Notice { scope, message: rpc::notification(method, params).shared() })
                .ok();
        }
    }

    pub(crate) fn open_stream(&self) -> broadcast::Receiver<Notice> {
        self.streams.get_or_init(|| broadcast::Sender::new(BACKLOG)).subscribe()
    }

    pub(crate) fn has_stream(&self) -> bool {
        self.streams.get().is_some_and(|streams| streams.receiver_count() > 0)
    }

    /// Keeps `subscription`, in place of any other to `uri`.
    pub(crate) fn subscribe(&self, uri: &str, subscription: Subscription) -> Result<(), RpcError> {
        let mut subscriptions = self.subscriptions.lock();
        subscriptions.retain(|known, it| known != uri && !it.task.is_finished());
        if subscriptions.len() >= MAX_SUBSCRIPTIONS {
            return Err(RpcError::invalid_params(format!(
                "a client may subscribe to {MAX_SUBSCRIPTIONS} resources; unsubscribe from one first"
            )));
        }
        subscriptions.insert(uri.to_owned(), subscription);
        Ok(())
    }

    /// Returns once the upstream has been told, so that a new subscription cannot overtake this.
    pub(crate) async fn unsubscribe(&self, uri: &str) {
        let removed = self.subscriptions.lock().remove(uri).map(|it| it.task);
        if let Some(task) = removed {
            task.await.ok();
        }
    }

    pub(crate) fn unsubscribe_all(&self) {
        self.subscriptions.lock().clear();
    }
}
