//! A TCP proxy that breaks the connection at a chosen write, before or after the write takes effect.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WriteFailure {
    /// The server never sees the write.
    Lost,
    /// The server makes the write, and its answer is lost.
    Stored,
    /// The connection breaks, and the server gets the write only at [`FaultProxy::deliver`].
    Late,
    /// The server gets all of a transaction but its `COMMIT`, and the connection then stays silent.
    Unfinished,
}

/// The message that commits a transaction.
const COMMIT: &[u8] = b"Q\0\0\0\x0bCOMMIT\0";

pub const BOTH_FAILURES: [WriteFailure; 2] = [WriteFailure::Lost, WriteFailure::Stored];

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Postgres,
    Http,
}

/// The write at which a connection breaks.
struct Trigger {
    words: String,
    failure: WriteFailure,
    disconnects_all: bool,
}

#[derive(Default)]
struct State {
    trigger: Mutex<Option<Trigger>>,
    is_disconnected: watch::Sender<bool>,
    /// What the server has yet to get of a write that is [late](WriteFailure::Late).
    late: Mutex<Option<(TcpStream, Vec<u8>)>>,
    /// Whether answers are held back while a transaction is open.
    answers_only_commits: AtomicBool,
}

/// It needs a runtime with a worker thread, since tests block while the program uses it.
pub struct FaultProxy {
    /// The server's URL, with this proxy's port in place of its own.
    pub url: String,
    state: Arc<State>,
}

impl FaultProxy {
    pub async fn to(url: &str, protocol: Protocol) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut url = reqwest::Url::parse(url).unwrap();
        let (port, state) = (url.port().unwrap(), Arc::<State>::default());
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        url.set_query((protocol == Protocol::Postgres).then_some("sslmode=disable"));
        let shared = state.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let (state, mut is_disconnected) =
                    (shared.clone(), shared.is_disconnected.subscribe());
                tokio::spawn(async move {
                    tokio::select! {
                        biased;
                        _ = is_disconnected.wait_for(|is_disconnected| *is_disconnected) => {}
                        _ = forward(client, port, protocol, &state) => {}
                    }
                });
            }
        });
        Self { url: url.as_str().trim_end_matches('/').to_owned(), state }
    }

    /// Breaks the next SQL statement or `PUT` that holds `words`.
    pub fn fail_at(&self, words: &str, failure: WriteFailure) {
        *self.state.trigger.lock().unwrap() =
            Some(Trigger { words: words.into(), failure, disconnects_all: false });
    }

    /// As [`FaultProxy::fail_at`], but every connection then breaks, until [`FaultProxy::reconnect`].
    pub fn disconnect_at(&self, words: &str, failure: WriteFailure) {
        *self.state.trigger.lock().unwrap() =
            Some(Trigger { words: words.into(), failure, disconnects_all: true });
    }

    /// Gives Postgres the write that is late, and returns when that has been committed or rolled back.
    pub async fn deliver(&self) {
        let (mut server, bytes) = self.state.late.lock().unwrap().take().unwrap();
        server.write_all(&bytes).await.unwrap();
        server.shutdown().await.unwrap();
        server.read_to_end(&mut Vec::new()).await.unwrap();
    }

    /// From now on, a client that waits for an answer within a transaction waits for ever.
    pub fn answer_only_commits(&self) {
        self.state.answers_only_commits.store(true, Ordering::Relaxed);
    }

    pub fn reconnect(&self) {
        self.state.is_disconnected.send_replace(false);
    }

    pub fn has_failed(&self) -> bool {
        self.state.trigger.lock().unwrap().is_none()
    }
}

async fn forward(
    mut client: TcpStream,
    port: u16,
    protocol: Protocol,
    state: &State,
) -> io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let (mut up, mut down) = (vec![0; 1 << 16], vec![0; 1 << 16]);
    let (mut session, mut triggered) = (PostgresSession::default(), None);
    let disconnects_all = loop {
        tokio::select! {
            read = client.read(&mut up) => {
                let bytes = match read? { 0 => return Ok(()), count => &up[..count] };
                let requests = if protocol == Protocol::Postgres { session.statements(bytes) } else { puts(bytes) };
                let matches = |trigger: &mut Trigger| requests.iter().any(|text| text.contains(&trigger.words));
                let trigger = state.trigger.lock().unwrap().take_if(matches);
                match trigger.map(|trigger| (trigger.failure, trigger.disconnects_all)) {
                    Some((WriteFailure::Lost, disconnects_all)) => break disconnects_all,
                    Some((WriteFailure::Stored, disconnects_all)) => triggered = Some(disconnects_all),
                    Some((WriteFailure::Late, _)) => {
                        *state.late.lock().unwrap() = Some((server, whole(bytes).to_vec()));
                        return Ok(());
                    }
                    Some((WriteFailure::Unfinished, _)) => {
                        server.write_all(&whole(bytes)[..bytes.len() - COMMIT.len()]).await?;
                        std::future::pending().await
                    }
                    None => {}
                }
                server.write_all(bytes).await?;
            }
            read = server.read(&mut down), if !(session.in_transaction && state.answers_only_commits.load(Ordering::Relaxed)) => match read? {
                0 => return Ok(()),
                count if triggered.is_some() && session.confirms_write(&down[..count]) => break triggered == Some(true),
                count => client.write_all(&down[..count]).await?,
            }
        }
    };
    state.is_disconnected.send_modify(|is_disconnected| *is_disconnected |= disconnects_all);
    Ok(())
}

/// Checks that `bytes` are all of a transaction, as a small one is that was sent in one write.
fn whole(bytes: &[u8]) -> &[u8] {
    assert!(bytes.ends_with(COMMIT) && String::from_utf8_lossy(bytes).contains("BEGIN"));
    bytes
}

fn puts(bytes: &[u8]) -> Vec<String> {
    String::from_utf8_lossy(bytes)
        .lines()
        .take(1)
        .filter(|line| line.starts_with("PUT "))
        .map(Into::into)
        .collect()
}

/// As much of a client's side of the Postgres protocol as shows which statements it runs.
#[derive(Default)]
struct PostgresSession {
    unread: Vec<u8>,
    has_started: bool,
    prepared: HashMap<String, String>,
    in_transaction: bool,
    /// Whether the last statement was part of a transaction.
    awaits_commit: bool,
}

impl PostgresSession {
    /// Within a transaction it is the answer to COMMIT that says the write was made.
    fn confirms_write(&self, answer: &[u8]) -> bool {
        !self.awaits_commit || answer.windows(7).any(|bytes| bytes == b"COMMIT\0")
    }

    fn statements(&mut self, bytes: &[u8]) -> Vec<String> {
        // Only the first message has no type byte, so it is given one.
        self.unread.extend((!std::mem::replace(&mut self.has_started, true)).then_some(0));
        self.unread.extend(bytes);
        let mut run = Vec::new();
        while let [kind, a, b, c, d, rest @ ..] = self.unread.as_slice()
            && let Some(body) = rest.get(..u32::from_be_bytes([*a, *b, *c, *d]) as usize - 4)
        {
            let mut texts = body
                .split(|byte| *byte == 0)
                .map(|text| String::from_utf8_lossy(text).into_owned());
            let (first, second) =
                (texts.next().unwrap_or_default(), texts.next().unwrap_or_default());
            match kind {
                b'P' => drop(self.prepared.insert(first, second)),
                b'B' => {
                    self.awaits_commit = self.in_transaction;
                    run.extend(self.prepared.get(&second).cloned());
                }
                b'Q' if first.starts_with("START") || first.starts_with("BEGIN") => {
                    self.in_transaction = true
                }
                b'Q' if first == "COMMIT" || first == "ROLLBACK" => self.in_transaction = false,
                _ => {}
            }
            let length = 5 + body.len();
            self.unread.drain(..length);
        }
        run
    }
}
