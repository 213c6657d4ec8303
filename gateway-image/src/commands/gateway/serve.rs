//! Serving a gateway over HTTP, wherever its settings come from.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use axum::routing::get;
use custody_gateway::Gateway;
use custody_plumbing::http::ServerTls;
use custody_plumbing::metrics;
use custody_protocol::{Channel, Front};
use serde_json::json;
use tokio::net::TcpListener;

/// TLS on the gateway's own listener.
#[derive(clap::Args)]
pub struct Tls {
    /// Serve HTTPS with this PEM certificate chain, which is read again when it changes
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

impl Tls {
    pub fn load(&self) -> anyhow::Result<Option<ServerTls>> {
        let files = self.tls_cert.as_ref().zip(self.tls_key.as_ref());
        Ok(files.map(|(certificate, key)| ServerTls::load(certificate, key)).transpose()?)
    }
}

/// Binds an address, and says which it got: port 0 asks for any.
pub async fn listen(who: &str, host: &str, port: u16) -> anyhow::Result<TcpListener> {
    let bound = TcpListener::bind((host, port)).await;
    let listener = bound.with_context(|| {
        format!("cannot listen on {host}:{port}; choose another --host or --port")
    })?;
    tracing::info!("{who} listens on {}", listener.local_addr()?);
    Ok(listener)
}

/// Serves MCP at `/mcp` beside `routes` until `shutdown`, and then until the last call has its receipt.
/// While there is one A2A upstream, the same callers can also reach it over A2A.
pub async fn mcp(
    gateway: &Arc<Gateway>,
    listener: TcpListener,
    routes: axum::Router,
    tls: Option<ServerTls>,
    shutdown: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let front = Front::new(gateway.clone());
    let channel = Channel::of(listener.local_addr()?);
    let router = front
        .router(channel)
        .merge(front.a2a_router(channel, tls.is_some()))
        .merge(gateway.oauth_routes())
        .merge(gateway.approver_routes())
        .merge(routes);
    front.serve(listener, router, tls, shutdown).await;
    Ok(())
}

/// As [`mcp`], but serves only A2A.
pub async fn a2a(
    gateway: &Arc<Gateway>,
    listener: TcpListener,
    tls: Option<ServerTls>,
    shutdown: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let front = Front::new(gateway.clone());
    let (fronted, keyid) = (front.clone(), gateway.key_id());
    let health = get(async move || {
        axum::Json(json!({"ok": true, "agent": fronted.agent_name().await, "keyid": keyid}))
    });
    let router = front
        .a2a_router(Channel::of(listener.local_addr()?), tls.is_some())
        .route("/health", health)
        .merge(gateway.oauth_routes())
        .merge(metrics::router());
    front.serve(listener, router, tls, shutdown).await;
    Ok(())
}
