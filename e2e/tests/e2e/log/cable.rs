//! A connection to a real server that breaks at a chosen write, before or after it takes effect.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    /// The server never sees the write.
    Lost,
    /// The server makes the write, and its answer is lost.
    Stored,
}

pub const BOTH_WAYS: [Way; 2] = [Way::Lost, Way::Stored];

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Postgres,
    Http,
}

/// The write at which a connection breaks.
struct Trap {
    words: String,
    way: Way,
    cuts_all: bool,
}

#[derive(Default)]
struct State {
    trap: Mutex<Option<Trap>>,
    is_cut: watch::Sender<bool>,
}

/// It needs a runtime with a worker thread, since tests block while the program uses it.
pub struct Cable {
    /// The server's URL, with this cable's port in place of its own.
    pub url: String,
    state: Arc<State>,
}

impl Cable {
    pub async fn to(url: &str, protocol: Protocol) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut url = reqwest::Url::parse(url).unwrap();
        let (port, state) = (url.port().unwrap(), Arc::<State>::default());
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        url.set_query((protocol == Protocol::Postgres).then_some("sslmode=disable"));
        let shared = state.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let (state, mut is_cut) = (shared.clone(), shared.is_cut.subscribe());
                tokio::spawn(async move {
                    tokio::select! {
                        biased;
                        _ = is_cut.wait_for(|is_cut| *is_cut) => {}
                        _ = carry(client, port, protocol, &state) => {}
                    }
                });
            }
        });
        Self { url: url.as_str().trim_end_matches('/').to_owned(), state }
    }

    /// Breaks the next SQL statement or `PUT` that holds `words`.
    pub fn arm(&self, words: &str, way: Way) {
        *self.state.trap.lock().unwrap() = Some(Trap { words: words.into(), way, cuts_all: false });
    }

    /// As [`Cable::arm`], but every connection then breaks, until [`Cable::mend`].
    pub fn arm_cut(&self, words: &str, way: Way) {
        *self.state.trap.lock().unwrap() = Some(Trap { words: words.into(), way, cuts_all: true });
    }

    pub fn mend(&self) {
        self.state.is_cut.send_replace(false);
    }

    pub fn has_broken(&self) -> bool {
        self.state.trap.lock().unwrap().is_none()
    }
}

async fn carry(
    mut client: TcpStream,
    port: u16,
    protocol: Protocol,
    state: &State,
) -> io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let (mut up, mut down) = (vec![0; 1 << 16], vec![0; 1 << 16]);
    let (mut session, mut sprung) = (Session::default(), None);
    let cuts_all = loop {
        tokio::select! {
            read = client.read(&mut up) => {
                let bytes = match read? { 0 => return Ok(()), count => &up[..count] };
                let requests = if protocol == Protocol::Postgres { session.statements(bytes) } else { puts(bytes) };
                let matches = |trap: &mut Trap| requests.iter().any(|text| text.contains(&trap.words));
                match state.trap.lock().unwrap().take_if(matches) {
                    Some(Trap { way: Way::Lost, cuts_all, .. }) => break cuts_all,
                    Some(Trap { way: Way::Stored, cuts_all, .. }) => sprung = Some(cuts_all),
                    None => {}
                }
                server.write_all(bytes).await?;
            }
            read = server.read(&mut down) => match read? {
                0 => return Ok(()),
                // Within a transaction it is the answer to COMMIT that says the write was made.
                _ if sprung.is_some() && !session.in_transaction => break sprung == Some(true),
                count => client.write_all(&down[..count]).await?,
            }
        }
    };
    state.is_cut.send_modify(|is_cut| *is_cut |= cuts_all);
    Ok(())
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
struct Session {
    unread: Vec<u8>,
    has_started: bool,
    prepared: HashMap<String, String>,
    in_transaction: bool,
}

impl Session {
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
                b'B' => run.extend(self.prepared.get(&second).cloned()),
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
