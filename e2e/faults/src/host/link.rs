//! A TCP relay on loopback that can be cut.

use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

/// What identifies the connection on which a gateway writes to Postgres.
const STORES_AN_INTENT: &[u8] = b"INTO intents";
/// The text of the message that commits, which follows that message's header.
const COMMIT: &[u8] = b"COMMIT\0";
const MESSAGE_HEADER_BYTES: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Up,
    /// Connections are closed, and so are new ones.
    Refusing,
    /// Requests still arrive, but no answer comes back.
    DroppingResponses,
    /// The link is up, and goes silent once it has carried all of a gateway's write to Postgres but
    /// its `COMMIT`.
    AwaitingCommit,
    /// Connections stay open and carry nothing, as when a node has vanished.
    Silent,
}

pub struct Link {
    port: u16,
    state: watch::Sender<State>,
}

impl Link {
    pub async fn to(target: u16) -> io::Result<Self> {
        let (listener, state) =
            (TcpListener::bind("127.0.0.1:0").await?, watch::Sender::new(State::Up));
        let link = Self { port: listener.local_addr()?.port(), state: state.clone() };
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, target, state.clone()));
            }
        });
        Ok(link)
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    pub fn is_silent(&self) -> bool {
        *self.state.borrow() == State::Silent
    }

    pub fn set(&self, state: State) {
        self.state.send_replace(state);
    }
}

/// A connection that has seen a fault has lost bytes, so it ends with the fault.
async fn relay(mut client: TcpStream, target: u16, link: watch::Sender<State>) -> io::Result<()> {
    let (mut server, mut state) =
        (TcpStream::connect(("127.0.0.1", target)).await?, link.subscribe());
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    tokio::select! {
        biased;
        _ = state.wait_for(|state| !matches!(state, State::Up | State::AwaitingCommit)) => {}
        carried = carry(&mut client, &mut server, &link) => return carried,
    }
    let fault = *state.borrow();
    tokio::select! {
        biased;
        _ = state.wait_for(|state| *state != fault || fault == State::Refusing) => Ok(()),
        copied = tokio::io::copy(&mut client, &mut server), if fault == State::DroppingResponses => {
            copied.map(drop)
        }
    }
}

/// Carries both directions, until either side has closed.
async fn carry(
    client: &mut TcpStream,
    server: &mut TcpStream,
    link: &watch::Sender<State>,
) -> io::Result<()> {
    let ((from_client, mut to_client), (mut from_server, to_server)) =
        (client.split(), server.split());
    tokio::select! {
        carried = carry_requests(from_client, to_server, link) => carried,
        copied = tokio::io::copy(&mut from_server, &mut to_client) => copied.map(drop),
    }
}

async fn carry_requests(
    mut client: ReadHalf<'_>,
    mut server: WriteHalf<'_>,
    link: &watch::Sender<State>,
) -> io::Result<()> {
    let (mut buffer, mut is_writer) = (vec![0; 1 << 16], false);
    while let length @ 1.. = client.read(&mut buffer).await? {
        let bytes = &buffer[..length];
        is_writer = is_writer || find(bytes, STORES_AN_INTENT).is_some();
        let is_due = is_writer && *link.borrow() == State::AwaitingCommit;
        if let Some(commit) = is_due.then(|| find(bytes, COMMIT)).flatten() {
            server.write_all(&bytes[..commit - MESSAGE_HEADER_BYTES.min(commit)]).await?;
            link.send_replace(State::Silent);
            return std::future::pending().await;
        }
        server.write_all(bytes).await?;
    }
    Ok(())
}

fn find(bytes: &[u8], part: &[u8]) -> Option<usize> {
    bytes.windows(part.len()).position(|window| window == part)
}
