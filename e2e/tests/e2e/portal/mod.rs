//! The portal in a real browser, over Postgres, beside a real log.

mod journey;
mod team;
mod upgrade;

use std::process::Command;

use custody_e2e::{Postgres, Run, Server, custody};

/// A database, and the commands that work on it.
struct Database {
    postgres: Postgres,
}

impl Database {
    fn new() -> Self {
        Self { postgres: Postgres::start() }
    }

    /// `custody` with the words of `line`. The variable `DB` leads to the database.
    fn command(&self, line: &str) -> Command {
        let mut command = custody();
        command.args(line.split_whitespace()).env("DB", self.postgres.url("postgres"));
        command
    }

    fn admin_command(&self, line: &str) -> Command {
        self.command(&format!("log-admin --db-env DB {line}"))
    }

    fn admin(&self, line: &str) -> String {
        self.admin_command(line).ok()
    }

    fn portal_command(&self, flags: &str) -> Command {
        let mut command =
            self.command(&format!("portal --db-env DB --secret-env SECRET --port 0 {flags}"));
        command.env("SECRET", "s".repeat(32));
        command
    }
}

fn start_portal(command: &mut Command) -> Server {
    Server::start_after(command, "the portal listens")
}

/// What follows `start` on the line of `output` that begins with it.
fn line_after<'a>(output: &'a str, start: &str) -> &'a str {
    output.lines().find_map(|line| line.strip_prefix(start)).unwrap()
}
