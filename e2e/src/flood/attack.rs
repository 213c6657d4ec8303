//! The ways in which a caller can take much of a gateway with requests that are each within the limits.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use super::Bulk;

/// Just under the default limits.
const REQUEST_BYTES: usize = 4_190_000;
const RESULT_BYTES: usize = 16_700_000;

/// One kind of request, sent again and again on many connections.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attack {
    /// Arguments of `[[0],[0],...]`, for a tool outside the grant.
    DeniedValues,
    /// The same, for a tool that takes half a second.
    PermittedValues,
    /// Arguments of one long text, for that tool.
    PermittedText,
    /// Results of one long text.
    TextResults,
    /// Results of `[[0],[0],...]`, as events.
    ValueResults,
    /// Results that are six times as long once they are escaped.
    EscapedResults,
    /// Results that are never read.
    UnreadResults,
    /// Bodies that stop halfway.
    StalledUploads,
    /// Long heads that never end, so that no credential is needed.
    StalledHeads,
    /// Small calls of a tool that takes twenty seconds.
    SlowCalls,
}

impl Attack {
    /// Every kind.
    pub const ALL: [Self; 10] = [
        Self::DeniedValues,
        Self::PermittedValues,
        Self::PermittedText,
        Self::TextResults,
        Self::ValueResults,
        Self::EscapedResults,
        Self::UnreadResults,
        Self::StalledUploads,
        Self::StalledHeads,
        Self::SlowCalls,
    ];

    /// Enough that, unchecked, each kind would take more than 512 MiB or every descriptor of 4,096.
    fn connections(self) -> usize {
        match self {
            Self::StalledUploads => 300,
            Self::StalledHeads | Self::SlowCalls => 2100,
            Self::PermittedText | Self::UnreadResults => 48,
            _ => 12,
        }
    }

    fn request(self, bearer: &str) -> Vec<u8> {
        let call = |tool: &str, arguments: String| call(bearer, tool, &arguments);
        let values = || format!("[{}0]", "[0],".repeat(REQUEST_BYTES / 4));
        let slowly = |value| call(Bulk::TOOL, format!(r#"{{"delay_ms":500,"x":{value}}}"#));
        match self {
            Self::DeniedValues => call("not.granted", format!(r#"{{"x":{}}}"#, values())),
            Self::PermittedValues => slowly(values()),
            Self::PermittedText => slowly(format!("{:?}", "x".repeat(REQUEST_BYTES))),
            Self::TextResults | Self::UnreadResults => {
                call(Bulk::TOOL, format!(r#"{{"text_bytes":{RESULT_BYTES}}}"#))
            }
            Self::ValueResults => {
                call(Bulk::TOOL, format!(r#"{{"streamed":true,"value_bytes":{REQUEST_BYTES}}}"#))
            }
            Self::EscapedResults => {
                call(Bulk::REST_TOOL, format!(r#"{{"bytes":"{REQUEST_BYTES}"}}"#))
            }
            Self::StalledUploads => Self::PermittedText.request(bearer)[..REQUEST_BYTES / 2].into(),
            Self::StalledHeads => {
                format!("POST /mcp HTTP/1.1\r\nx: {}", "x".repeat(300_000)).into()
            }
            Self::SlowCalls => call(Bulk::TOOL, r#"{"delay_ms":20000}"#.into()),
        }
    }
}

fn call(bearer: &str, tool: &str, arguments: &str) -> Vec<u8> {
    let params = format!(r#"{{"name":"{tool}","arguments":{arguments}}}"#);
    let body = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#);
    let head = format!(
        "POST /mcp HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\nauthorization: Bearer {bearer}\r\n\
         content-type: application/json\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    (head + &body).into()
}

/// Attacks on a port of loopback, until this is stopped or dropped.
pub struct Flood {
    connections: JoinSet<()>,
    statuses: Arc<Mutex<BTreeMap<u16, usize>>>,
}

impl Flood {
    /// Starts all of `attacks` at once, as the holder of `bearer`.
    pub fn start(port: u16, bearer: &str, attacks: &[Attack]) -> Self {
        custody_plumbing::host::raise_file_limit();
        let mut flood = Self { connections: JoinSet::new(), statuses: Arc::default() };
        for &attack in attacks {
            let request = Arc::<[u8]>::from(attack.request(bearer));
            for number in 0..attack.connections() {
                let (request, statuses) = (request.clone(), flood.statuses.clone());
                flood.connections.spawn(async move {
                    // Thousands at once would overrun the kernel's queue of new connections.
                    tokio::time::sleep(Duration::from_millis(number as u64)).await;
                    loop {
                        match send(port, &request, attack).await {
                            Ok(status @ 200) => count(&statuses, status),
                            refused => {
                                refused.into_iter().for_each(|status| count(&statuses, status));
                                tokio::time::sleep(Duration::from_secs(2)).await;
                            }
                        }
                    }
                });
            }
        }
        flood
    }

    /// How many answers have had each HTTP status.
    pub fn statuses(&self) -> BTreeMap<u16, usize> {
        self.statuses.lock().expect("no count panics").clone()
    }
}

fn count(statuses: &Mutex<BTreeMap<u16, usize>>, status: u16) {
    *statuses.lock().expect("no count panics").entry(status).or_default() += 1;
}

async fn send(port: u16, request: &[u8], attack: Attack) -> io::Result<u16> {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).await?;
    stream.write_all(request).await?;
    let mut start = [0; "HTTP/1.1 200".len()];
    stream.read_exact(&mut start).await?;
    if attack == Attack::UnreadResults {
        std::future::pending::<()>().await;
    }
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await?;
    String::from_utf8_lossy(&start["HTTP/1.1 ".len()..]).parse().map_err(io::Error::other)
}
