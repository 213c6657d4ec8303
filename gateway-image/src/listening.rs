//! The flags of the commands that serve HTTP.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use clap::Arg;
use custody_plumbing::http::ServerTls;
use custody_plumbing::net;
use tokio::net::TcpListener;

/// Where a server listens. Each command sets its own port with [`default_port`].
#[derive(clap::Args)]
pub struct Address {
    /// The address to listen on; :: means all addresses
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1")]
    host: String,
    /// The port to listen on; 0 picks a free port
    #[arg(long, required = false)]
    port: u16,
}

impl Address {
    pub async fn listen(&self, who: &str) -> Result<TcpListener> {
        listen(who, &self.host, self.port).await
    }
}

/// Sets the default port. Use it as `mut_arg("port", default_port(...))`.
pub fn default_port(port: u16) -> impl FnOnce(Arg) -> Arg {
    move |arg| arg.default_value(&*port.to_string().leak())
}

/// Binds an address and logs it, because port 0 means any free port.
pub async fn listen(who: &str, host: &str, port: u16) -> Result<TcpListener> {
    let listener = net::listen(host, port).await.map_err(|cause| {
        anyhow!("cannot listen on {host}:{port}: {cause}; choose another --host or --port")
    })?;
    tracing::info!("{who} listens on {}", listener.local_addr()?);
    Ok(listener)
}

/// TLS on a server's own listener.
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
    pub fn load(&self) -> Result<Option<ServerTls>> {
        let files = self.tls_cert.as_ref().zip(self.tls_key.as_ref());
        Ok(files.map(|(certificate, key)| ServerTls::load(certificate, key)).transpose()?)
    }

    /// The scheme of the server's URLs.
    pub fn scheme(&self) -> &'static str {
        if self.tls_cert.is_some() { "https" } else { "http" }
    }
}
