//! Turns a command's result into its exit status: 0 done or verified, 1 not verified, 2 could not run.

use std::io::Write;
use std::process::ExitCode;

use crate::printing;

/// The result of a command that was able to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The work is done, or what was checked holds.
    Success,
    /// What was checked does not hold. The command's help says when, with [`crate::help::exits_1_if`].
    Failure,
}

impl From<bool> for Outcome {
    fn from(holds: bool) -> Self {
        if holds { Self::Success } else { Self::Failure }
    }
}

/// Prints an error with its causes and chooses the exit code.
pub fn exit_code(result: anyhow::Result<Outcome>) -> ExitCode {
    match result {
        Ok(Outcome::Success) => ExitCode::SUCCESS,
        Ok(Outcome::Failure) => ExitCode::from(1),
        Err(error) => {
            writeln!(printing::stderr(), "error: {}", describe(&error)).ok();
            ExitCode::from(2)
        }
    }
}

/// Many libraries' errors quote their cause and also return it, so a repeated cause is left out.
fn describe(error: &anyhow::Error) -> String {
    error.chain().skip(1).map(ToString::to_string).fold(error.to_string(), |text, cause| {
        if text.contains(&cause) { text } else { format!("{text}: {cause}") }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cause_that_its_error_quotes_is_not_repeated() {
        let error = anyhow::anyhow!("refused").context("cannot connect (refused)").context("log");
        assert_eq!(describe(&error), "log: cannot connect (refused)");
    }
}
