//! Writes the output of commands.
//!
//! A reader such as `head` may close the pipe early. That must not interrupt a command's work or
//! change its exit status, so the remaining output is dropped and the command continues.

use std::io::{self, Write};

use custody_evidence::Json;
use custody_evidence::verify::Check;
use custody_plumbing::text::printable;

/// Formats a line and prints it with [`line()`].
macro_rules! outln {
    ($($argument:tt)*) => { $crate::printing::line(format_args!($($argument)*)) };
}

/// Standard output, for what was asked for.
pub fn stdout() -> impl Write {
    IgnoreBrokenPipe(io::stdout())
}

/// Standard error, for errors, warnings and notes.
pub fn stderr() -> impl Write {
    IgnoreBrokenPipe(io::stderr())
}

/// Prints a line with its control characters escaped, because it may quote evidence.
pub fn line(text: impl ToString) -> io::Result<()> {
    writeln!(stdout(), "{}", printable(&text.to_string()))
}

/// As [`line`], on standard error.
pub fn note(text: impl ToString) -> io::Result<()> {
    writeln!(stderr(), "{}", printable(&text.to_string()))
}

/// Says what went wrong without stopping the command.
pub fn warning(text: impl ToString) -> io::Result<()> {
    note(format_args!("warning: {}", text.to_string()))
}

/// Prints the contents of a file or a table as they are.
pub fn text(text: impl AsRef<[u8]>) -> io::Result<()> {
    stdout().write_all(text.as_ref())
}

/// Prints each check, then the result.
pub fn checks(checks: &[Check], result: &str) -> io::Result<()> {
    checks.iter().try_for_each(line)?;
    line(format_args!("RESULT: {result}"))
}

/// The word for a verdict.
pub fn verified(ok: bool) -> &'static str {
    if ok { "VERIFIED" } else { "NOT VERIFIED" }
}

/// Prints the answer to `--json`.
pub fn json(value: impl Into<Json>) -> io::Result<()> {
    text(value.into().to_pretty())
}

/// Returns `written`, or `otherwise` if the reader has closed the pipe.
pub fn unless_closed<T>(written: io::Result<T>, otherwise: T) -> io::Result<T> {
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(otherwise),
        written => written,
    }
}

/// A stream that discards its output once the reader has closed the pipe.
struct IgnoreBrokenPipe<W>(W);

impl<W: Write> Write for IgnoreBrokenPipe<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        unless_closed(self.0.write(bytes), bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        unless_closed(self.0.flush(), ())
    }
}
