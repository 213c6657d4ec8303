//! One of Custody's programs, with a clock of its own, restarted as Kubernetes would.

use std::path::PathBuf;
use std::process::Command;

use custody_e2e::{Server, Site, installed};
use custody_plumbing::files;

pub struct Process {
    pub name: String,
    /// The disk whose power cut also kills this process.
    pub disk: Option<usize>,
    command: Command,
    clock: PathBuf,
    server: Option<Server>,
    /// What it printed before its restarts.
    printed: String,
}

impl Process {
    /// `custody` with the words of `line`, in `site`. It is not started yet.
    pub fn new(
        site: &Site,
        name: &str,
        line: &str,
        database_url: &str,
        disk: Option<usize>,
    ) -> Self {
        let (mut command, clock) = (site.command(line), site.path(&format!("{name}.clock")));
        let library = installed(&format!(
            "faketime/usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1",
            std::env::consts::ARCH
        ));
        command
            .env("DATABASE_URL", database_url)
            .env("LD_PRELOAD", library)
            .env("FAKETIME_TIMESTAMP_FILE", &clock);
        command.envs([("FAKETIME_CACHE_DURATION", "0"), ("FAKETIME_DONT_FAKE_MONOTONIC", "1")]);
        let process = Self {
            name: name.to_owned(),
            disk,
            command,
            clock,
            server: None,
            printed: String::new(),
        };
        process.set_clock(0);
        process
    }

    pub fn keep_running(&mut self) {
        if !self.server.as_mut().is_some_and(Server::is_running) {
            self.kill();
            self.server = Some(Server::spawn(&mut self.command));
        }
    }

    pub fn kill(&mut self) {
        if let Some(mut server) = self.server.take() {
            server.kill();
            self.printed += &server.output();
        }
    }

    /// Puts its wall clock this many seconds ahead.
    pub fn set_clock(&self, seconds: i64) {
        files::public::replace(&self.clock, format!("{seconds:+}\n"))
            .expect("the clock's file is written");
    }

    pub fn printed(&self) -> String {
        self.printed.clone() + &self.server.as_ref().map(Server::output).unwrap_or_default()
    }
}
