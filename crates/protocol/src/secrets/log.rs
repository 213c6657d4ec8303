//! A child's log, on its way to ours.

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};

use crate::wire::lines::{self, Line};

const MAX_LINE_BYTES: usize = 256 << 10;

/// Copies `log` to `output` with credentials masked, and shows each line to `on_line`. A line that is
/// too long to hold is left out, since a cut could fall inside a credential.
pub async fn relay_log(
    log: impl AsyncRead + Unpin,
    mut output: impl AsyncWrite + Unpin,
    on_line: impl Fn(&[u8]),
) {
    let mut log = BufReader::new(log);
    while let Ok(Some(line)) = lines::read(&mut log, MAX_LINE_BYTES).await {
        let mut line = match line {
            Line::Whole(line) => line,
            _ => format!("[a line of more than {MAX_LINE_BYTES} bytes was left out]").into(),
        };
        super::known().mask_bytes(&mut line);
        on_line(&line);
        line.push(b'\n');
        // If our own log is closed, the child's is still read, so that the child is not held up.
        output.write_all(&line).await.ok();
        output.flush().await.ok();
    }
}
