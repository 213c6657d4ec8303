//! Two gateways, a log with its signer, a witness and a shop, on disks and links that can fail.

use std::process::Command;

use custody_e2e::{Postgres, Run, Site, eventually, free_port};
use custody_evidence::{Digest, Secret};
use custody_store::{Filter, Kind, Location, Order, Query, Reader, Records};
use serde_json::json;

use crate::disk::Disk;
use crate::link::Link;
use crate::process::Process;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Backend {
    /// SQLite, shared by both gateways, and a log file
    Embedded,
    /// One Postgres for both gateways and for two replicas of the log
    Postgres,
}

/// The disks, by their place in [`World::disks`]. On Postgres the first holds the database.
pub const DATA: usize = 0;
const LOG: usize = 1;
const WITNESS: usize = 2;

// The fields are dropped in this order: what uses a disk, then the disks, then their directory.
pub struct World {
    pub processes: Vec<Process>,
    pub postgres: Option<Postgres>,
    pub disks: Vec<Disk>,
    pub site: Site,
    pub links: Vec<Link>,
    pub gateway_urls: Vec<String>,
    /// The log, by a way that no fault cuts.
    pub log_url: String,
    pub store: Location,
    /// The grants that the revocation file lists.
    revoked: Vec<Digest>,
    database_url: String,
}

impl World {
    pub async fn build(backend: Backend) -> anyhow::Result<Self> {
        let site = Site::default();
        let disks =
            ["data", "log", "witness"].map(|name| Disk::mount(site.path(&format!("{name}-disk"))));
        let disks = disks.into_iter().collect::<Result<Vec<_>, _>>()?;
        let mut world = Self {
            store: Location::Dir(disks[DATA].root().join("store")),
            postgres: (backend == Backend::Postgres)
                .then(|| Postgres::start_in(disks[DATA].root())),
            processes: Vec::new(),
            links: Vec::new(),
            gateway_urls: Vec::new(),
            log_url: String::new(),
            revoked: Vec::new(),
            database_url: String::new(),
            disks,
            site,
        };
        world.add_database().await?;
        let logs = world.add_logs().await?;
        world.add_witness(logs[0]).await?;
        for (number, log) in logs.iter().cycle().take(2).enumerate() {
            world.add_gateway(&format!("gateway-{number}"), *log).await?;
        }
        Ok(world)
    }

    async fn add_database(&mut self) -> anyhow::Result<()> {
        let Some(postgres) = &self.postgres else { return Ok(()) };
        let (url, port) = (postgres.database("soak"), postgres.port());
        // The database cluster was made without syncs.
        Command::new("sync").arg("--file-system").arg(postgres.dir()).ok();
        let linked = self.link(port).await?.port();
        self.database_url = url.replace(&format!(":{port}/"), &format!(":{linked}/"));
        self.store =
            Location::Postgres { url: Secret::new(url), schema: Location::DEFAULT_SCHEMA.into() };
        Ok(())
    }

    /// Returns the logs' ports.
    async fn add_logs(&mut self) -> anyhow::Result<Vec<u16>> {
        let signer = free_port();
        self.add(
            "signer",
            &format!("signer --key log.key --token-env LOG_TOKEN --port {signer}"),
            None,
        );
        let signer = self.link(signer).await?.url("/");
        let (storage, disk, replicas) = match self.postgres {
            Some(_) => ("--db-env DATABASE_URL", None, 2),
            None => ("--file log-disk/log.jsonl", Some(LOG), 1),
        };
        let ports: Vec<_> = (0..replicas).map(|_| free_port()).collect();
        for (number, port) in ports.iter().enumerate() {
            let flags = "--signer-token-env LOG_TOKEN --token-env LOG_TOKEN --hash-only --checkpoint-every 1";
            self.add(
                &format!("log-{number}"),
                &format!("log {storage} --signer-url {signer} {flags} --port {port}"),
                disk,
            );
        }
        self.log_url = format!("http://127.0.0.1:{}/", ports[0]);
        Ok(ports)
    }

    async fn add_witness(&mut self, log: u16) -> anyhow::Result<()> {
        self.site.key("witness");
        let url = self.link(log).await?.url("/");
        let line = format!(
            "witness --key witness.key --log-key log.pub --log-url {url} --out witness-disk/out --every 1"
        );
        self.add("witness", &line, Some(WITNESS));
        Ok(())
    }

    async fn add_gateway(&mut self, name: &str, log: u16) -> anyhow::Result<()> {
        let log = self.link(log).await?.url("/");
        let shop = self.link(self.site.shop.port()).await?.url("/mcp");
        let (site, port) = (&mut self.site, free_port());
        ["receiptsDir", "logFile"].into_iter().for_each(|key| site.unset(key));
        site.config["upstream"]["url"] = shop.into();
        site.config["precommit"] = json!(["stripe.refund"]);
        site.config["log"] =
            json!({"url": log, "tokenEnv": "LOG_TOKEN", "hashOnly": true, "keys": ["log.pub"]});
        site.config["store"] = match self.postgres {
            Some(_) => json!({"postgres": {"urlEnv": "DATABASE_URL"}}),
            None => json!({"dir": "data-disk/store"}),
        };
        site.write(&format!("{name}.json"), site.config.to_string());
        let disk = self.postgres.is_none().then_some(DATA);
        self.add(name, &format!("gateway --config {name}.json --http --port {port}"), disk);
        self.gateway_urls.push(format!("http://127.0.0.1:{port}/mcp"));
        Ok(())
    }

    fn add(&mut self, name: &str, line: &str, disk: Option<usize>) {
        self.processes.push(Process::new(&self.site, name, line, &self.database_url, disk));
    }

    async fn link(&mut self, target: u16) -> anyhow::Result<&Link> {
        self.links.push(Link::to(target).await?);
        Ok(&self.links[self.links.len() - 1])
    }

    /// Starts whatever is not running.
    pub fn keep_running(&mut self) {
        self.postgres.iter_mut().for_each(Postgres::keep_running);
        self.processes.iter_mut().for_each(Process::keep_running);
    }

    pub fn revoke(&mut self, grant: Digest) {
        self.revoked.push(grant);
        self.site.write("revoked.json", json!(self.revoked).to_string());
    }

    /// Empties the revocation file once a gateway has seen it, so that only the store remembers.
    pub async fn forget_revocations(&mut self) -> anyhow::Result<()> {
        let filter = Filter { kind: Some(Kind::Revocation), ..Filter::default() };
        let query = Query { filter, order: Order::NewestFirst, cursor: None, limit: 10 };
        for grant in self.revoked.drain(..) {
            let store = Reader::open(&self.store).await?;
            let names_it = |entry: &custody_store::Entry| {
                String::from_utf8_lossy(entry.envelope.payload()).contains(&grant.to_string())
            };
            eventually("the revocation is stored", async || {
                store.page(&query).await.ok()?.entries.iter().any(names_it).then_some(())
            })
            .await;
        }
        self.site.write("revoked.json", "[]");
        Ok(())
    }
}

impl Drop for World {
    fn drop(&mut self) {
        for process in self.processes.iter().filter(|_| std::thread::panicking()) {
            let printed = process.printed();
            let last: Vec<_> = printed.lines().rev().take(8).collect();
            eprintln!("--- {}, newest first\n{}", process.name, last.join("\n"));
        }
    }
}
