//! Lines of bounded length, as stdio and event streams carry them.

use std::{io, mem};

use bytes::Bytes;
use custody_evidence::Object;
use futures_util::{Stream, TryStreamExt};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio_util::io::StreamReader;

use crate::budget::{self, Reservation};

/// How much of each end of an overlong line is kept.
const KEPT_END_BYTES: usize = 1024;
/// How much is read before the line is charged to the current reservation again.
const CHUNK_BYTES: u64 = 16 << 10;

pub enum Line {
    /// Without its line break.
    Whole(Vec<u8>),
    /// The two ends of a line that was longer than the limit.
    TooLong(Vec<u8>),
}

impl Line {
    /// What was kept of it.
    pub fn bytes(&self) -> &[u8] {
        let (Self::Whole(bytes) | Self::TooLong(bytes)) = self;
        bytes
    }
}

/// Reads the next line, holding little more than `limit` bytes of it. `None` at the end.
pub async fn read(
    input: &mut (impl AsyncBufRead + Unpin),
    limit: usize,
) -> io::Result<Option<Line>> {
    let mut line = Vec::new();
    while !line.ends_with(b"\n") && line.len() < limit + 2 {
        if !line.is_empty() {
            let cost = budget::cost_of_text(line.len());
            Reservation::current().cover(cost).await.map_err(io::Error::other)?;
        }
        let step = CHUNK_BYTES.min((limit + 2 - line.len()) as u64);
        if (&mut *input).take(step).read_until(b'\n', &mut line).await? == 0 {
            break;
        }
    }
    if line.is_empty() {
        return Ok(None);
    }
    let ended = line.pop_if(|byte| *byte == b'\n').is_some();
    line.pop_if(|byte| *byte == b'\r');
    if line.len() <= limit {
        return Ok(Some(Line::Whole(line)));
    }
    while !ended && !line.ends_with(b"\n") {
        keep_ends(&mut line);
        if (&mut *input).take(CHUNK_BYTES).read_until(b'\n', &mut line).await? == 0 {
            break;
        }
    }
    Ok(Some(Line::TooLong(line)))
}

/// Cuts the middle out of a text that is too long to hold.
pub fn keep_ends(text: &mut Vec<u8>) {
    if text.len() > 2 * KEPT_END_BYTES {
        text.drain(KEPT_END_BYTES..text.len() - KEPT_END_BYTES);
    }
}

/// The input for [`read`] from `chunks` whose lines may end in CR, in LF or in both.
pub fn with_any_breaks(chunks: impl Stream<Item = io::Result<Bytes>>) -> impl AsyncBufRead {
    let mut after_cr = false;
    StreamReader::new(chunks.map_ok(move |chunk| {
        if !after_cr && memchr::memchr(b'\r', &chunk).is_none() {
            return chunk;
        }
        let mut text = Vec::with_capacity(chunk.len());
        for piece in chunk.split_inclusive(|byte| *byte == b'\r') {
            let follows_cr = mem::replace(&mut after_cr, piece.ends_with(b"\r"));
            text.extend_from_slice(&piece[usize::from(follows_cr && piece[0] == b'\n')..]);
            if after_cr {
                text.pop();
                text.push(b'\n');
            }
        }
        text.into()
    }))
}

/// Writes each message as a line, until the last sender is gone.
pub async fn write_all(
    mut messages: mpsc::Receiver<String>,
    mut output: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    while let Some(mut line) = messages.recv().await {
        line.push('\n');
        output.write_all(line.as_bytes()).await?;
        output.flush().await?;
    }
    Ok(())
}

/// Queues a message for [`write_all`]. One for a reader that has left is dropped.
pub async fn send(output: &mpsc::Sender<String>, message: &Object) {
    output.send(message.to_compact()).await.ok();
}
