//! Serves a gateway over HTTP, wherever its settings come from.

use std::sync::Arc;

use axum::routing::get;
use custody_gateway::Gateway;
use custody_plumbing::http::ServerTls;
use custody_plumbing::metrics;
use custody_protocol::{Channel, Front};
use serde_json::json;
use tokio::net::TcpListener;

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
        .merge(front.with_cors(gateway.oauth_routes()))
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
        .merge(front.with_cors(gateway.oauth_routes()))
        .merge(metrics::router());
    front.serve(listener, router, tls, shutdown).await;
    Ok(())
}
