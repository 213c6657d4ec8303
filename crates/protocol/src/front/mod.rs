//! The side that agents call.
//!
//! [`http`] and [`stdio`] frame and authenticate messages; [`dispatch`] answers them, at once or
//! through an [`exchange`]. No request depends on an earlier one having reached this process.

mod a2a;
mod body;
mod call;
mod cross_replica;
mod dispatch;
mod era;
mod exchange;
mod http;
mod in_flight;
mod legacy;
mod listeners;
mod origin;
mod paused;
mod stdio;
mod subscription;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use custody_evidence::Json;
use custody_plumbing::http::{ServerTls, serve};
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::a2a::{AgentServer, Ownership};
pub(crate) use self::http::json;
use self::in_flight::InFlight;
use self::listeners::Listeners;
use crate::{RpcError, ToolServer};

/// The time allowed for writing the responses of the last calls at shutdown.
const FLUSH_DELAY: Duration = Duration::from_millis(200);

/// Serves a [`ToolServer`] as MCP, to modern and legacy clients alike. A clone is the same front.
pub struct Front<S>(Arc<Shared<S>>);

struct Shared<S> {
    server: Arc<S>,
    /// The calls that shutdown waits for.
    calls: TaskTracker,
    /// Ends the streams that would otherwise stay open for ever.
    stopping: CancellationToken,
    /// The requests that a `notifications/cancelled` can reach.
    cancellable: InFlight<CancellationToken>,
    /// Our own requests to legacy clients that await an answer.
    client_requests: InFlight<oneshot::Sender<Result<Json, RpcError>>>,
    /// The calls that wait for a modern client's answer.
    paused: InFlight<oneshot::Sender<paused::Waiter>>,
    listeners: Listeners,
}

impl<S: ToolServer> Front<S> {
    /// A front for `server`.
    pub fn new(server: Arc<S>) -> Self {
        Self(Arc::new(Shared {
            server,
            calls: TaskTracker::new(),
            stopping: CancellationToken::new(),
            cancellable: InFlight::default(),
            client_requests: InFlight::default(),
            paused: InFlight::default(),
            listeners: Listeners::default(),
        }))
    }

    /// Serves `router`, which holds this front's routes, until `shutdown`. Returns once every call
    /// has ended, including those whose clients have left.
    pub async fn serve(
        &self,
        listener: TcpListener,
        router: Router,
        tls: Option<ServerTls>,
        shutdown: impl Future<Output = ()>,
    ) {
        let shutdown = async {
            shutdown.await;
            self.0.stopping.cancel();
        };
        serve(listener, router, tls, shutdown).await;
        if !self.0.calls.is_empty() {
            self.finish_calls().await;
            tokio::time::sleep(FLUSH_DELAY).await;
        }
    }

    async fn finish_calls(&self) {
        self.0.stopping.cancel();
        self.0.calls.close();
        self.0.calls.wait().await;
    }
}

impl<S> Clone for Front<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
