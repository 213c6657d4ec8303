//! The HTTP server: its accept loop, TLS handshakes and graceful shutdown.

use std::convert::Infallible;
use std::future;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::extract::ConnectInfo;
use axum::response::Response;
use futures_util::TryFutureExt;
use http::header::CONNECTION;
use http::{HeaderValue, Request};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};
use tower::{Service, ServiceExt};

use super::ServerTls;
use super::connections::{Connection, Connections};
use super::socket::Socket;

/// This also ends idle connections, so it outlasts the minute for which load balancers keep theirs.
const HEADER_TIMEOUT: Duration = Duration::from_secs(95);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(20);
/// A request that is sent just as its keep-alive connection closes is lost, and its client cannot
/// tell whether it ran. So for this long before closing any, each response says `Connection:
/// close`.
const CLOSE_NOTICE_PERIOD: Duration = Duration::from_secs(2);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// Serves an axum `Router`, or any such service, until `shutdown`. Then it waits up to 20 seconds
/// for the requests in flight. Handlers can extract `ConnectInfo<SocketAddr>`, and the extension
/// [`Connection`].
pub async fn serve<S>(
    listener: TcpListener,
    service: S,
    tls: Option<ServerTls>,
    shutdown: impl Future<Output = ()>,
) where
    S: Service<Request<Incoming>, Response = Response, Error = Infallible, Future: Send>
        + Clone
        + Send
        + 'static,
{
    let (connections, is_draining) = (GracefulShutdown::new(), Arc::new(AtomicBool::new(false)));
    // A server on loopback has no other replica that its clients could move to.
    let has_peers = listener.local_addr().is_ok_and(|address| !address.ip().is_loopback());
    let draining = is_draining.clone();
    let service = service.map_response(move |mut response: Response| {
        if draining.load(Ordering::Relaxed) {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    });
    let (mut shutdown, mut open) = (pin!(shutdown), Connections::default());
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            () = open.grown() => {
                open.trim();
                continue;
            }
            () = &mut shutdown => break,
        };
        let (stream, peer) = match accepted {
            Ok(accepted) => accepted,
            Err(error) => {
                // The usual cause is a lack of file descriptors, which ends as connections close.
                tracing::warn!("cannot accept a connection: {error}");
                open.trim();
                sleep(ACCEPT_RETRY_DELAY).await;
                continue;
            }
        };
        stream.set_nodelay(true).ok();
        let (service, watcher) = (service.clone(), connections.watcher());
        let connection = open.new_connection();
        let (stream, handle) = (Socket::new(stream, connection.clone()), connection.clone());
        let task = match tls.clone() {
            None => tokio::spawn(serve_client(stream, peer, handle, service, watcher)),
            Some(ServerTls(acceptor)) => tokio::spawn(async move {
                if let Ok(Ok(stream)) = timeout(HANDSHAKE_TIMEOUT, acceptor.accept(stream)).await {
                    serve_client(stream, peer, handle, service, watcher).await;
                }
            }),
        };
        open.add(connection, task.abort_handle());
    }
    drop(listener);
    is_draining.store(true, Ordering::Relaxed);
    if has_peers && connections.count() > 0 {
        sleep(CLOSE_NOTICE_PERIOD).await;
    }
    if timeout(DRAIN_TIMEOUT, connections.shutdown()).await.is_err() {
        tracing::warn!("some requests are still open {DRAIN_TIMEOUT:?} after the signal to stop");
    }
}

async fn serve_client<I, S>(
    stream: I,
    peer: SocketAddr,
    connection: Connection,
    service: S,
    watcher: Watcher,
) where
    I: AsyncRead + AsyncWrite + Unpin + 'static,
    S: Service<Request<Incoming>, Response = Response, Error = Infallible> + Clone,
{
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(ConnectInfo(peer));
        request.extensions_mut().insert(connection.clone());
        let busy = connection.begin_request();
        // The closure keeps the guard for as long as the body lives, and changes nothing of it.
        let hold = move |_: &_| _ = &busy;
        service
            .clone()
            .oneshot(request)
            .map_ok(|response| response.map(|body| body.inspect_err(hold)))
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .serve_connection(TokioIo::new(stream), service);
    if let Err(error) = watcher.watch(connection).await {
        tracing::debug!(%peer, "a connection ended early: {error}");
    }
}

/// Resolves on SIGINT or SIGTERM. The signals are caught from this call on, not from the first poll.
pub fn shutdown_signal() -> impl Future<Output = ()> + Send + 'static {
    let signals = (signal(SignalKind::interrupt()), signal(SignalKind::terminate()));
    async move {
        let (Ok(mut interrupt), Ok(mut terminate)) = signals else {
            // Without a handler the signal ends the process by itself.
            return future::pending().await;
        };
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}
