//! A real Postgres server for the length of a test.

use std::path::Path;
use std::process::Command;

use rustix::process::{Signal, geteuid};
use tempfile::TempDir;

use crate::{Run, Server, free_port, installed, launched_by};

const USER: &str = "custody";

/// A server on loopback that trusts every connection. Dropping it removes it and its data.
pub struct Postgres {
    server: Option<Server>,
    dir: TempDir,
    port: u16,
    launcher: Vec<String>,
}

impl Postgres {
    /// Makes a database cluster and starts its server. Needs `conda_packages postgres`.
    pub fn start() -> Self {
        Self::start_in(&std::env::temp_dir())
    }

    /// As [`Self::start`], with the data below `parent`.
    pub fn start_in(parent: &Path) -> Self {
        Self::create(parent, Vec::new())
    }

    /// As [`Self::start`], with the words of `launcher` before the server's command line.
    pub fn start_under(launcher: Vec<String>) -> Self {
        Self::create(&std::env::temp_dir(), launcher)
    }

    fn create(parent: &Path, launcher: Vec<String>) -> Self {
        let dir = TempDir::new_in(parent).expect("a temporary directory can be made");
        let mut postgres = Self { server: None, dir, port: free_port(), launcher };
        let options = ["--auth=trust", "--no-sync", "--no-locale", "--encoding=UTF8"];
        postgres.program("initdb").args(options).args(["--username", USER]).ok();
        postgres.resume();
        postgres
    }

    /// Makes an empty database and returns its URL.
    pub fn database(&self, name: &str) -> String {
        psql(&self.url("postgres"), &format!("CREATE DATABASE {name}"));
        self.url(name)
    }

    /// The URL of a database. The one named `postgres` is there from the start.
    pub fn url(&self, database: &str) -> String {
        format!("postgres://{USER}@127.0.0.1:{}/{database}", self.port)
    }

    /// The port that it listens on.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The server's process id, unless it has been crashed.
    pub fn pid(&self) -> Option<u32> {
        self.server.as_ref().map(Server::pid)
    }

    /// The data directory.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Ends the server without a clean shutdown.
    pub fn crash(&mut self) {
        if let Some(mut server) = self.server.take()
            && server.is_running()
        {
            server.signal(Signal::QUIT);
            server.wait();
        }
    }

    /// Starts the server again, on the same port and data.
    pub fn resume(&mut self) {
        let mut command = self.program("postgres");
        command.args(["-h", "127.0.0.1", "-k", "", "-p", &self.port.to_string()]);
        if !self.launcher.is_empty() {
            command = launched_by(&self.launcher, &command);
        }
        let mut server = Server::spawn(&mut command);
        server.wait_for_output("ready to accept connections");
        self.server = Some(server);
    }

    /// Starts the server again if it has ended, as it does when its disk is full.
    pub fn keep_running(&mut self) {
        if !self.server.as_mut().is_some_and(Server::is_running) {
            self.resume();
        }
    }

    fn program(&self, name: &str) -> Command {
        let mut command = unprivileged(&installed(&format!("postgres/bin/{name}")));
        command.env("PGDATA", self.dir());
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // Its children are not in its process group, and a kill would leave shared memory behind.
        self.crash();
    }
}

/// Postgres and PgBouncer refuse to run as root, so they get a user namespace with another name for
/// us.
pub(crate) fn unprivileged(program: &Path) -> Command {
    let command = Command::new(program);
    if geteuid().is_root() {
        return launched_by(&["unshare", "--map-user=65534", "--map-group=65534"], &command);
    }
    command
}

/// Runs `sql` and returns the rows, one a line, with `|` between the columns.
pub fn psql(url: &str, sql: &str) -> String {
    let mut command = Command::new(installed("postgres/bin/psql"));
    command.args(["--no-psqlrc", "--no-align", "--tuples-only", "--command", sql, url]);
    command.ok().trim_end().to_owned()
}
