//! Reports on standard output.

use std::io::{self, Write};

use custody_evidence::Json;
use custody_evidence::verify::Check;
use custody_plumbing::text::printable;

/// Prints a line that may quote evidence.
pub fn line(text: impl ToString) -> io::Result<()> {
    write(&format!("{}\n", printable(&text.to_string())))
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
    write(&value.into().to_pretty())
}

/// A reader that leaves early must not turn a failed check into exit status 0.
fn write(text: &str) -> io::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}
