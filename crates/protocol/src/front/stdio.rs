//! MCP over standard input and output.

use std::io::{self, Read};
use std::pin::pin;
use std::thread;
use std::time::Duration;

use bytes::Bytes;
use custody_evidence::Object;
use futures_util::stream;
use smol_str::{SmolStr, ToSmolStr};
use tokio::io::{AsyncBufRead, AsyncWrite};
use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_util::io::StreamReader;
use uuid::Uuid;

use super::Front;
use super::dispatch::{Peer, Reply};
use super::exchange::Exchange;
use crate::budget::Reservation;
use crate::wire::lines::{self, Line};
use crate::wire::rpc::{self, Message, REFUSED};
use crate::wire::strict;
use crate::{AuthInfo, Channel, RpcError, ToolServer};

/// How long the client has to read its answers once the last call has ended.
const LAST_ANSWERS_TIMEOUT: Duration = Duration::from_secs(30);

const STDIO_AUTH: AuthInfo<'static> =
    AuthInfo { bearer: None, grant: None, channel: Channel::Stdio };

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
        // An answer waits with its call, where its memory is counted, and not in this queue.
        let (sender, messages) = mpsc::channel(1);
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
                    Ok(Some(line)) => tokio::select! {
                        biased;
                        () = self.receive(line, &mut connection) => {}
                        // It may be waiting for a client that does not read.
                        () = &mut shutdown => break Ok(()),
                    },
                    other => break other.map(drop),
                }
            };
            self.finish_calls().await;
            outcome
        };
        let writing = async {
            let ended = async {
                self.0.stopping.cancelled().await;
                self.0.calls.wait().await;
                sleep(LAST_ANSWERS_TIMEOUT).await;
            };
            // A failed write means that the client has left, which is how a connection ends.
            tokio::select! {
                _ = lines::write_all(messages, output) => {}
                () = ended => {}
            }
        };
        tokio::join!(reading, writing).0
    }

    async fn receive(&self, line: Line, connection: &mut Connection) {
        if matches!(&line, Line::Whole(bytes) if bytes.trim_ascii().is_empty()) {
            return;
        }
        let caller = self.0.server.authenticate(STDIO_AUTH).await;
        let reservation =
            caller.as_ref().map(|it| self.0.server.reservation(it)).unwrap_or_default();
        let reply = match (self.parse(line, &reservation).await, caller) {
            (Err(response), _) => Reply::Answer(response),
            (Ok(message), Ok(caller)) => {
                self.dispatch(caller, message, &connection.peer(&reservation))
            }
            (Ok(Message::Request(request)), Err(error)) => {
                Reply::Answer(rpc::failure(request.id, RpcError::new(REFUSED, error.reason)))
            }
            (Ok(_), Err(_)) => Reply::Accepted,
        };
        let response = match reply {
            // All the calls of this connection run here.
            Reply::Accepted | Reply::ForOtherReplica(_) => return,
            Reply::Running(exchange) | Reply::Subscribed(exchange) => {
                return connection.relay(exchange, reservation);
            }
            Reply::Rejected { id, error, .. } => rpc::failure(id, error),
            Reply::Answer(response) => response,
            Reply::Initialized(response, session) => {
                self.open(session, connection).await;
                response
            }
        };
        lines::send(&connection.output, &response).await;
    }

    /// The message, once there is memory for it, or else the response that refuses it.
    async fn parse(&self, line: Line, reservation: &Reservation) -> Result<Message, Object> {
        let limits = self.0.server.limits();
        let (message, bytes) = match line {
            Line::Whole(bytes) => {
                let admitted = reservation.admit_parsed(&bytes).await.map_err(RpcError::from);
                (admitted.and_then(|()| strict::parse(&bytes, limits)), bytes)
            }
            Line::TooLong(ends) => (Err(strict::too_large(limits)), ends),
        };
        message
            .and_then(Message::try_from)
            .map_err(|error| rpc::failure(rpc::salvage_id(&bytes), error))
    }

    /// A second `initialize` changes nothing: the connection stays one session.
    async fn open(&self, session: SmolStr, connection: &mut Connection) {
        if !connection.initialized
            && let Ok(caller) = self.0.server.authenticate(STDIO_AUTH).await
        {
            (connection.session, connection.initialized) = (session, true);
            let free = Reservation::default();
            connection.relay(self.notifications(&caller, &connection.peer(&free)), free);
        }
    }
}

impl Connection {
    fn peer<'a>(&'a self, reservation: &'a Reservation) -> Peer<'a> {
        let session = Some(self.session.as_str());
        let is_initialized = self.initialized;
        Peer {
            auth: STDIO_AUTH,
            session,
            is_initialized,
            headers: None,
            streams: true,
            reservation,
        }
    }

    fn relay(&self, mut exchange: Exchange, reservation: Reservation) {
        let output = self.output.clone();
        tokio::spawn(async move {
            while let Some(message) = exchange.next().await {
                lines::send(&output, &message).await;
            }
            drop(reservation);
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
