//! Binds TCP listeners, on hosts with and without IPv6.

use std::io;
use std::os::fd::OwnedFd;

use tokio::net::{TcpListener, TcpSocket};

/// The host that stands for every address, of IPv4 and of IPv6.
pub const EVERY_ADDRESS: &str = "::";

/// The most connections that wait to be accepted. With the default of 128, one caller's burst of
/// connections makes the kernel drop those of the others.
const BACKLOG: u32 = 4096;

/// Binds `port` of `host`. On a kernel without IPv6, [`EVERY_ADDRESS`] is every IPv4 address.
pub async fn listen(host: &str, port: u16) -> io::Result<TcpListener> {
    let listener = match std::net::TcpListener::bind((host, port)) {
        Err(_) if host == EVERY_ADDRESS => std::net::TcpListener::bind(("0.0.0.0", port)),
        bound => bound,
    }?;
    listener.set_nonblocking(true)?;
    // Listening again only changes the backlog.
    TcpSocket::from_std_stream(OwnedFd::from(listener).into()).listen(BACKLOG)
}
