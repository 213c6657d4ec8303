//! A temporary directory in which `custody` runs.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use custody_e2e::{Finished, Run};
use tempfile::TempDir;

pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// `custody` with the words of `line` as its arguments.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_custody"));
        command.args(line.split_whitespace()).current_dir(&self.0);
        command
    }

    pub fn run(&self, line: &str) -> Finished {
        self.command(line).finish()
    }

    /// Runs a command that must succeed, and returns its output.
    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        self.command(line).ok()
    }
}
