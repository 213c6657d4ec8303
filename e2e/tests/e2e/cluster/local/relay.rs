//! A TCP relay that pods can reach, and that can fall silent as a broken network does.

use std::net::SocketAddr;

use custody_e2e::Postgres;
use custody_e2e::cluster::TEST_HOST;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

/// It needs a runtime with a worker thread, since tests block while they wait.
pub struct Relay {
    pub address: SocketAddr,
    is_silent: watch::Sender<bool>,
}

impl Relay {
    pub async fn to(target: String) -> Self {
        let listener = TcpListener::bind((TEST_HOST, 0)).await.unwrap();
        let (address, (is_silent, silence)) =
            (listener.local_addr().unwrap(), watch::channel(false));
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(carry(client, target.clone(), silence.clone()));
            }
        });
        Self { address, is_silent }
    }

    /// A relay to `postgres`, and the URL under which pods reach its first database.
    pub async fn to_postgres(postgres: &Postgres) -> (Self, String) {
        let url: reqwest::Url = postgres.url("postgres").parse().unwrap();
        let relay = Self::to(format!("127.0.0.1:{}", url.port().unwrap())).await;
        let uri = format!("postgres://{}@{}/postgres", url.username(), relay.address);
        (relay, uri)
    }

    /// While it is silent, connections stay open and carry nothing.
    pub fn set_silent(&self, silent: bool) {
        self.is_silent.send_replace(silent);
    }
}

async fn carry(mut client: TcpStream, target: String, mut silence: watch::Receiver<bool>) {
    let Ok(mut server) = TcpStream::connect(target).await else { return };
    client.set_nodelay(true).and(server.set_nodelay(true)).unwrap();
    tokio::select! {
        biased;
        () = async { drop(silence.wait_for(|silent| *silent).await) } => {}
        _ = copy_bidirectional(&mut client, &mut server) => return,
    }
    silence.wait_for(|silent| !*silent).await.ok();
}
