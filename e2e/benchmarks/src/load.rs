//! A closed-loop HTTP client. It sends prepared bytes on kept connections, so that it takes as
//! little as it can from the two cores that it shares with what is measured.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use futures_util::future::try_join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::process;

/// Requests to send again and again, and who serves them.
pub struct Load {
    /// The ports of the servers, over which the connections are spread evenly.
    pub ports: Vec<u16>,
    /// Whole HTTP requests, sent in turn.
    pub requests: Vec<Vec<u8>>,
    /// Whether the body of a 200 is the right answer.
    pub check: fn(&str) -> bool,
    /// The processes whose CPU counts, with their children.
    pub pids: Vec<u32>,
    /// How many requests have been answered so far.
    pub answered: Cell<u64>,
    sent: Cell<usize>,
}

/// What one round measured.
pub struct Sample {
    pub per_second: f64,
    /// CPU for each request, in microseconds.
    pub cpu: f64,
    /// In milliseconds, in ascending order.
    latencies: Vec<f32>,
}

/// An HTTP request that posts a JSON `body`.
pub fn post(path: &str, headers: &[(&str, &str)], body: &str) -> Vec<u8> {
    let headers: String =
        headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let fixed = "host: 127.0.0.1\r\ncontent-type: application/json\r\n";
    format!("POST {path} HTTP/1.1\r\n{fixed}{headers}content-length: {}\r\n\r\n{body}", body.len())
        .into_bytes()
}

impl Load {
    pub fn new(port: u16, requests: Vec<Vec<u8>>, check: fn(&str) -> bool, pids: Vec<u32>) -> Self {
        Self {
            ports: vec![port],
            requests,
            check,
            pids,
            answered: Cell::new(0),
            sent: Cell::new(0),
        }
    }

    /// Keeps `connections` busy for `length`. One wrong answer fails the run.
    ///
    /// The work that the servers go on with afterwards counts too, both as CPU and as time.
    pub async fn run(&self, connections: usize, length: Duration) -> anyhow::Result<Sample> {
        self.run_while(connections, |elapsed| elapsed < length).await
    }

    /// Sends exactly `count` requests.
    pub async fn send(&self, connections: usize, count: u64) -> anyhow::Result<Sample> {
        let end = self.sent.get() + count as usize;
        self.run_while(connections, |_| self.sent.get() < end).await
    }

    /// Sends requests for as long as `goes_on` holds for the time since the start.
    async fn run_while(
        &self,
        connections: usize,
        goes_on: impl Fn(Duration) -> bool,
    ) -> anyhow::Result<Sample> {
        let ports = self.ports.iter().cycle().take(connections);
        let streams =
            try_join_all(ports.map(|port| TcpStream::connect(("127.0.0.1", *port)))).await?;
        let (cpu_before, start) = (process::cpu(&self.pids)?, Instant::now());
        let drivers =
            streams.into_iter().map(|stream| self.drive(stream, |now| goes_on(now - start)));
        let mut latencies = try_join_all(drivers).await?.concat();
        let (elapsed, cpu_at_end) = (start.elapsed(), process::cpu(&self.pids)?);
        let background = process::cpu_when_idle(&self.pids).await?.saturating_sub(cpu_at_end);
        let (elapsed, cpu) =
            (elapsed + background, cpu_at_end.saturating_sub(cpu_before) + background);
        latencies.sort_by(f32::total_cmp);
        let count = latencies.len() as f64;
        Ok(Sample {
            per_second: count / elapsed.as_secs_f64(),
            cpu: cpu.as_secs_f64() * 1e6 / count,
            latencies,
        })
    }

    async fn drive(
        &self,
        mut stream: TcpStream,
        goes_on: impl Fn(Instant) -> bool,
    ) -> anyhow::Result<Vec<f32>> {
        stream.set_nodelay(true)?;
        let (mut buffer, mut latencies, mut sent_at) =
            (Vec::with_capacity(8192), Vec::new(), Instant::now());
        while goes_on(sent_at) {
            let turn = self.sent.replace(self.sent.get() + 1) % self.requests.len();
            stream.write_all(&self.requests[turn]).await?;
            let body = read_answer(&mut stream, &mut buffer).await?;
            ensure!((self.check)(body), "a wrong answer: {:.600}", body);
            self.answered.set(self.answered.get() + 1);
            let now = Instant::now();
            latencies.push((now - std::mem::replace(&mut sent_at, now)).as_secs_f32() * 1e3);
        }
        Ok(latencies)
    }
}

async fn read_answer<'a>(
    stream: &mut TcpStream,
    buffer: &'a mut Vec<u8>,
) -> anyhow::Result<&'a str> {
    buffer.clear();
    loop {
        ensure!(stream.read_buf(buffer).await? > 0, "the server closed the connection");
        if let Some(start) = complete_body(buffer)? {
            return Ok(str::from_utf8(&buffer[start..])?);
        }
    }
}

/// Where the body starts, once all of it has arrived. A chunked one keeps its framing.
fn complete_body(bytes: &[u8]) -> anyhow::Result<Option<usize>> {
    let mut headers = [httparse::EMPTY_HEADER; 16];
    let mut response = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(start) = response.parse(bytes)? else { return Ok(None) };
    if response.code != Some(200) {
        bail!("the server answered: {}", String::from_utf8_lossy(bytes));
    }
    let is_complete = match response
        .headers
        .iter()
        .find(|header| header.name.eq_ignore_ascii_case("content-length"))
    {
        Some(length) => {
            bytes.len() - start
                >= str::from_utf8(length.value)?.parse().context("content-length")?
        }
        None => bytes.ends_with(b"\r\n0\r\n\r\n"),
    };
    Ok(is_complete.then_some(start))
}

impl Sample {
    /// The latency that this `fraction` of the requests stayed under, in milliseconds.
    pub fn latency(&self, fraction: f64) -> f64 {
        self.latencies[((self.latencies.len() - 1) as f64 * fraction) as usize].into()
    }
}
