//! Serving a gateway over HTTP, wherever its settings come from.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use custody_gateway::Gateway;
use custody_plumbing::http::ServerTls;
use custody_protocol::{Channel, Front};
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
pub async fn mcp(
    gateway: &Arc<Gateway>,
    listener: TcpListener,
    routes: axum::Router,
    tls: Option<ServerTls>,
    shutdown: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let front = Front::new(gateway.clone());
    let router = front
        .router(Channel::of(listener.local_addr()?))
        .merge(gateway.oauth_routes())
        .merge(routes);
    front.serve(listener, router, tls, shutdown).await;
    Ok(())
}
