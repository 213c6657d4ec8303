//! MCP over standard input and output.

use std::io::{self, Read};
use std::pin::pin;
use std::thread;

use bytes::Bytes;
use custody_evidence::Json;
use futures_util::stream;
use smol_str::{SmolStr, ToSmolStr};
use tokio::io::{AsyncBufRead, AsyncWrite};
use tokio::sync::mpsc;
use tokio_util::io::StreamReader;
use uuid::Uuid;

use super::Front;
use super::dispatch::{Peer, Reply};
use super::exchange::{BACKLOG, Exchange};
use crate::wire::lines::{self, Line};
use crate::wire::rpc::{self, Message, REFUSED};
use crate::wire::strict;
use crate::{Channel, Presented, RpcError, ToolServer};

const PRESENTED: Presented<'static> =
    Presented { bearer: None, grant: None, channel: Channel::Stdio };

struct Connection {
    output: mpsc::Sender<String>,
    session: SmolStr,
    initialized: bool,
}

impl<S: ToolServer> Front<S> {
    /// Serves standard input and output until the input ends or `shutdown` comes, and then until
    /// every call has been answered.
    pub async fn serve_stdio(&self, shutdown: impl Future<Output = ()>) -> io::Result<()> {
        self.serve_pipes(standard_input(), tokio::io::stdout(), shutdown).await
    }

    pub(crate) async fn serve_pipes(
        &self,
        mut input: impl AsyncBufRead + Unpin,
        output: impl AsyncWrite + Unpin,
        shutdown: impl Future<Output = ()>,
    ) -> io::Result<()> {
        let (sender, messages) = mpsc::channel(BACKLOG);
        let reading = async {
            let mut connection = Connection {
                output: sender,
                session: Uuid::new_v4().to_smolstr(),
                initialized: false,
            };
            let mut shutdown = pin!(shutdown);
            let outcome = loop {
                let line = tokio::select! {
                    line = lines::read(&mut input, self.0.server.limits().max_request_bytes as usize) => line,
                    () = connection.output.closed() => Ok(None),
                    () = &mut shutdown => Ok(None),
                };
                match line {
                    Ok(Some(line)) => self.receive(line, &mut connection).await,
                    other => break other.map(drop),
                }
            };
            self.finish_calls().await;
            outcome
        };
        // A failed write means that the client has left, which is how a connection ends.
        tokio::join!(reading, lines::write_all(messages, output)).0
    }

    async fn receive(&self, line: Line, connection: &mut Connection) {
        let limits = self.0.server.limits();
        let (message, bytes) = match line {
            Line::Whole(bytes) if bytes.trim_ascii().is_empty() => return,
            Line::Whole(bytes) => {
                (strict::parse(&bytes, limits).and_then(Message::try_from), bytes)
            }
            Line::TooLong(ends) => (Err(strict::too_large(limits)), ends),
        };
        let response = match message {
            Err(error) => rpc::failure(rpc::salvage_id(&bytes), error),
            Ok(message) => match self.reply(message, connection).await {
                // All the calls of this connection run here.
                Reply::Accepted | Reply::Stray(_) => return,
                Reply::Running(exchange) => return connection.relay(exchange),
                Reply::Rejected { id, error, .. } => rpc::failure(id, error),
                Reply::Answer(response) => response,
                Reply::Opened(response, session) => {
                    self.open(session, connection).await;
                    response
                }
            },
        };
        lines::send(&connection.output, &response).await;
    }

    async fn reply(&self, message: Message, connection: &Connection) -> Reply {
        match (self.0.server.authenticate(PRESENTED).await, message) {
            (Ok(caller), message) => self.dispatch(caller, message, &connection.peer()),
            (Err(refusal), Message::Request(request)) => refuse(request.id, refusal.reason),
            (Err(_), _) => Reply::Accepted,
        }
    }

    /// A second `initialize` changes nothing: the connection stays one session.
    async fn open(&self, session: SmolStr, connection: &mut Connection) {
        if !connection.initialized
            && let Ok(caller) = self.0.server.authenticate(PRESENTED).await
        {
            (connection.session, connection.initialized) = (session, true);
            connection.relay(self.notifications(&caller, &connection.peer()));
        }
    }
}

fn refuse(id: Json, reason: String) -> Reply {
    Reply::Answer(rpc::failure(id, RpcError::new(REFUSED, reason)))
}

impl Connection {
    fn peer(&self) -> Peer<'_> {
        Peer { presented: PRESENTED, session: Some(&self.session), headers: None, streams: true }
    }

    fn relay(&self, mut exchange: Exchange) {
        let output = self.output.clone();
        tokio::spawn(async move {
            while let Some(message) = exchange.next().await {
                lines::send(&output, &message).await;
            }
        });
    }
}

/// Tokio's own `stdin` would keep the runtime from stopping until another line arrives.
fn standard_input() -> impl AsyncBufRead + Unpin {
    let (sender, mut chunks) = mpsc::channel(4);
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        loop {
            let chunk = match io::stdin().read(&mut buffer) {
                Ok(0) => return,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                read => read.map(|length| Bytes::copy_from_slice(&buffer[..length])),
            };
            if sender.blocking_send(chunk).is_err() {
                return;
            }
        }
    });
    StreamReader::new(stream::poll_fn(move |cx| chunks.poll_recv(cx)))
}
