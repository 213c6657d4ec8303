//! A TCP relay on loopback that makes a server seem far away, and counts what it carries.
//!
//! It runs on plain threads, because tokio's timers count whole milliseconds. The answers carry the
//! whole delay of a round trip, which halves the number of timers.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use crate::rounds::median;

const LOOPBACK: &str = "127.0.0.1";
const BUFFER_BYTES: usize = 64 * 1024;
/// How many reads of one connection may be waiting for their time.
const MAX_DELAYED_READS: usize = 256;
const PROBES: usize = 200;

pub struct Link {
    pub port: u16,
    counts: Arc<Counts>,
}

#[derive(Default)]
struct Counts {
    round_trips: AtomicU64,
    bytes: AtomicU64,
}

impl Link {
    /// A relay to the port `target`, whose answers it holds back for `delay`.
    pub fn to(target: u16, delay: Duration) -> io::Result<Self> {
        let (listener, counts) = (TcpListener::bind((LOOPBACK, 0))?, Arc::<Counts>::default());
        let link = Self { port: listener.local_addr()?.port(), counts: counts.clone() };
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let counts = counts.clone();
                thread::spawn(move || relay(&client, target, delay, &counts));
            }
        });
        Ok(link)
    }

    /// How often a client has begun to send after it had been answered.
    pub fn round_trips(&self) -> u64 {
        self.counts.round_trips.load(Relaxed)
    }

    /// The bytes in both directions.
    pub fn bytes(&self) -> u64 {
        self.counts.bytes.load(Relaxed)
    }
}

fn relay(mut client: &TcpStream, target: u16, delay: Duration, counts: &Counts) -> io::Result<()> {
    let mut server = &TcpStream::connect((LOOPBACK, target))?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let was_answered = &AtomicBool::new(true);
    let (hold, held) = mpsc::sync_channel(MAX_DELAYED_READS);
    thread::scope(|scope| {
        scope.spawn(move || {
            each_read(client, counts, |request| {
                counts.round_trips.fetch_add(was_answered.swap(false, Relaxed).into(), Relaxed);
                server.write_all(request).is_ok()
            });
            server.shutdown(Shutdown::Both)
        });
        scope.spawn(move || {
            each_read(server, counts, |answer| {
                hold.send((Instant::now() + delay, answer.to_vec())).is_ok()
            });
        });
        let delivered = held.into_iter().try_for_each(|(due, answer)| {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            was_answered.store(true, Relaxed);
            client.write_all(&answer)
        });
        delivered.and(client.shutdown(Shutdown::Both))
    })
}

/// Hands on what arrives, until the stream ends or `forward` returns false.
fn each_read(mut stream: &TcpStream, counts: &Counts, mut forward: impl FnMut(&[u8]) -> bool) {
    let mut buffer = vec![0; BUFFER_BYTES];
    while let Ok(length @ 1..) = stream.read(&mut buffer)
        && forward(&buffer[..length])
    {
        counts.bytes.fetch_add(length as u64, Relaxed);
    }
}

/// The median time of a round trip with `delay`, to a server that only echoes.
pub fn measure(delay: Duration) -> anyhow::Result<Duration> {
    let echo = TcpListener::bind((LOOPBACK, 0))?;
    let link = Link::to(echo.local_addr()?.port(), delay)?;
    thread::spawn(move || echo.accept().and_then(|(peer, _)| io::copy(&mut &peer, &mut &peer)));
    let mut stream = TcpStream::connect((LOOPBACK, link.port))?;
    let time = |_| {
        let start = Instant::now();
        stream.write_all(&[0]).and_then(|()| stream.read_exact(&mut [0]))?;
        io::Result::Ok(start.elapsed().as_secs_f64())
    };
    Ok(Duration::from_secs_f64(median((0..PROBES).map(time).collect::<Result<Vec<_>, _>>()?)))
}
