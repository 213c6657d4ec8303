//! A TCP relay on loopback that can be cut.

use std::io;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Up,
    /// Connections are closed, and so are new ones.
    Refusing,
    /// Requests still arrive, but no answer comes back.
    DroppingResponses,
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
                tokio::spawn(relay(client, target, state.subscribe()));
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

    pub fn set(&self, state: State) {
        self.state.send_replace(state);
    }
}

/// A connection that has seen a fault has lost bytes, so it ends with the fault.
async fn relay(
    mut client: TcpStream,
    target: u16,
    mut state: watch::Receiver<State>,
) -> io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", target)).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    tokio::select! {
        biased;
        _ = state.wait_for(|state| *state != State::Up) => {}
        copied = tokio::io::copy_bidirectional(&mut client, &mut server) => return copied.map(drop),
    }
    tokio::select! {
        biased;
        _ = state.wait_for(|state| *state != State::DroppingResponses) => Ok(()),
        copied = tokio::io::copy(&mut client, &mut server) => copied.map(drop),
    }
}
