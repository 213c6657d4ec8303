//! Listening for connections.

use std::io;
use std::net::Ipv4Addr;

use tokio::net::TcpListener;

/// The host that stands for every address, of IPv4 and of IPv6.
pub const EVERY_ADDRESS: &str = "::";

/// Binds `port` of `host`. On a kernel without IPv6, [`EVERY_ADDRESS`] is every IPv4 address.
pub async fn listen(host: &str, port: u16) -> io::Result<TcpListener> {
    match TcpListener::bind((host, port)).await {
        Err(_) if host == EVERY_ADDRESS => TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await,
        bound => bound,
    }
}
