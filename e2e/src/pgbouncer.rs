//! A real PgBouncer in transaction mode, for the length of a test.

use std::{env, fs};

use tempfile::TempDir;

use crate::postgres::unprivileged;
use crate::{Postgres, Server, free_port, installed};

/// A pooler on loopback that hands each transaction to the next of its server connections.
pub struct PgBouncer {
    url: String,
    _server: Server,
    _dir: TempDir,
}

impl PgBouncer {
    /// Starts a pool of at most `size` connections to the database `postgres` of `server`.
    pub fn start(server: &Postgres, size: usize) -> Self {
        let (dir, port) = (TempDir::new().expect("a temporary directory can be made"), free_port());
        let config = format!(
            "[databases]\npostgres = host=127.0.0.1 port={} user=custody\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
             auth_type = any\npool_mode = transaction\ndefault_pool_size = {size}\n\
             server_round_robin = 1\n",
            server.port()
        );
        let file = dir.path().join("pgbouncer.ini");
        fs::write(&file, config).expect("the config is written");
        let libraries = installed(&format!("pgbouncer/usr/lib/{}-linux-gnu", env::consts::ARCH));
        let mut command = unprivileged(&installed("pgbouncer/usr/sbin/pgbouncer"));
        let mut process = Server::spawn(command.arg(file).env("LD_LIBRARY_PATH", libraries));
        process.wait_for_output("process up");
        let url = server.url("postgres").replace(&server.port().to_string(), &port.to_string());
        Self { url, _server: process, _dir: dir }
    }

    /// The URL of the database, through the pooler.
    pub fn url(&self) -> &str {
        &self.url
    }
}
