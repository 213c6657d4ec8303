//! A server's socket, on which a write fails if the client does not read.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep, sleep};

use super::connections::Connection;

/// How long a client may stall, while it sends a request or reads an answer.
pub(super) const TRANSFER_TIMEOUT: Duration = Duration::from_secs(30);

/// The time that a client earns by moving `bytes`. One that trickles still runs out of it.
pub(super) fn time_for(bytes: usize) -> Duration {
    const SLOWEST_BYTES_A_SECOND: f64 = 32_768.0;
    Duration::from_secs_f64(bytes as f64 / SLOWEST_BYTES_A_SECOND)
}

pub(super) struct Socket<S> {
    stream: S,
    connection: Connection,
    timeout: Duration,
    /// Set from the first write that has to wait until all is flushed.
    deadline: Option<Pin<Box<Sleep>>>,
}

impl<S> Socket<S> {
    pub fn new(stream: S, connection: Connection) -> Self {
        Self { stream, connection, timeout: TRANSFER_TIMEOUT, deadline: None }
    }

    fn within_deadline(
        &mut self,
        written: Poll<io::Result<usize>>,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<usize>> {
        if written.is_pending() {
            self.connection.set_writing(true);
            let deadline = self.deadline.get_or_insert_with(|| Box::pin(sleep(self.timeout)));
            ready!(deadline.as_mut().poll(cx));
            return Poll::Ready(Err(io::Error::new(
                io::ErrorKind::TimedOut,
                "the client does not read",
            )));
        }
        if let (Poll::Ready(Ok(bytes)), Some(deadline)) = (&written, &mut self.deadline) {
            let later = deadline.deadline() + time_for(*bytes);
            deadline.as_mut().reset(later.min(Instant::now() + self.timeout));
        }
        written
    }
}

impl<S> Drop for Socket<S> {
    fn drop(&mut self) {
        self.connection.end_head();
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Socket<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        Poll::Ready(self.connection.has_read(buffer.filled().len() - before))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Socket<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(cx, bytes);
        self.within_deadline(written, cx)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(cx, slices);
        self.within_deadline(written, cx)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.deadline.take().is_some() {
            self.connection.set_writing(false);
        }
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::super::connections::Connections;
    use super::*;

    #[tokio::test]
    async fn a_client_that_stalls_or_trickles_is_cut_off() {
        for pause in [Duration::MAX, Duration::from_millis(5)] {
            let (near, mut far) = duplex(1);
            tokio::spawn(async move {
                while far.read_u8().await.is_ok() {
                    sleep(pause).await;
                }
            });
            let mut socket = Socket::new(near, Connections::default().new_connection());
            socket.timeout = Duration::from_millis(100);
            let error = socket.write_all(&[0; 1000]).await.unwrap_err();
            assert_eq!(error.kind(), io::ErrorKind::TimedOut);
        }
    }
}
