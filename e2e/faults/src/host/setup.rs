//! Lays out the processes, their disks and the links between them.

use std::process::Command;

use custody_e2e::{Postgres, Run, Site, free_port};
use custody_evidence::Secret;
use custody_store::Location;
use serde_json::json;

use super::disk::Disk;
use super::link::Link;
use super::process::Process;
use super::{Backend, DATA, Host, LOG, RECEIPTS_DIR, WITNESS};
use crate::traffic::Traffic;

const DATABASE: &str = "soak";

impl Host {
    pub async fn build(backend: Backend, traffic: &Traffic) -> anyhow::Result<Self> {
        let site = Site::default();
        let disks =
            ["data", "log", "witness"].map(|name| Disk::mount(site.path(&format!("{name}-disk"))));
        let disks = disks.into_iter().collect::<Result<Vec<_>, _>>()?;
        let mut host = Self {
            store: Location::Dir(disks[DATA].root().join("store")),
            postgres: (backend == Backend::Postgres)
                .then(|| Postgres::start_in(disks[DATA].root())),
            processes: Vec::new(),
            links: Vec::new(),
            database_links: Vec::new(),
            gateway_urls: Vec::new(),
            log_url: String::new(),
            witness_url: String::new(),
            newest_grant: None,
            revoked: Vec::new(),
            database_url: String::new(),
            disks,
            site,
        };
        host.add_database().await?;
        let logs = host.add_logs().await?;
        host.add_witness(logs[0]).await?;
        let gateways = if backend == Backend::Postgres { 3 } else { 2 };
        for (number, log) in logs.iter().cycle().take(gateways).enumerate() {
            host.add_gateway(&format!("gateway-{number}"), *log).await?;
        }
        // One grant that lasts, and one to revoke.
        host.grant(traffic)?;
        host.grant(traffic)?;
        Ok(host)
    }

    async fn add_database(&mut self) -> anyhow::Result<()> {
        let Some(postgres) = &self.postgres else { return Ok(()) };
        let url = postgres.database(DATABASE);
        // The database cluster was made without syncs.
        Command::new("sync").arg("--file-system").arg(postgres.dir()).ok();
        self.database_url = self.link_to_database().await?.unwrap_or_default();
        self.store =
            Location::Postgres { url: Secret::new(url), schema: Location::DEFAULT_SCHEMA.into() };
        Ok(())
    }

    /// Adds a link to Postgres, if there is one, and returns the URL that leads through it.
    async fn link_to_database(&mut self) -> anyhow::Result<Option<String>> {
        let Some(postgres) = &self.postgres else { return Ok(None) };
        let (url, port) = (postgres.url(DATABASE), postgres.port());
        let linked = self.link(port).await?.port();
        Ok(Some(url.replace(&format!(":{port}/"), &format!(":{linked}/"))))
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
        let (url, port) = (self.link(log).await?.url("/"), free_port());
        self.witness_url = format!("http://127.0.0.1:{port}/");
        let line = format!(
            "witness --key witness.key --log-key log.pub --log-url {url} --out witness-disk/out --every 1 --port {port}"
        );
        self.add("witness", &line, Some(WITNESS));
        Ok(())
    }

    async fn add_gateway(&mut self, name: &str, log: u16) -> anyhow::Result<()> {
        let log = self.link(log).await?.url("/");
        let shop = self.link(self.site.shop.port()).await?.url("/mcp");
        let database_url = self.link_to_database().await?;
        self.database_links.extend(database_url.is_some().then(|| self.links.len() - 1));
        let (site, port) = (&mut self.site, free_port());
        site.unset("logFile");
        site.config["receiptsDir"] = RECEIPTS_DIR.into();
        site.config["upstream"]["url"] = shop.into();
        site.config["precommit"] = json!(["stripe.refund"]);
        site.config["log"] =
            json!({"url": log, "tokenEnv": "LOG_TOKEN", "hashOnly": true, "keys": ["log.pub"]});
        site.config["store"] = match self.postgres {
            Some(_) => json!({"postgres": {"urlEnv": "DATABASE_URL"}}),
            None => json!({"dir": "data-disk/store"}),
        };
        site.write(&format!("{name}.json"), site.config.to_string());
        let line = format!("gateway --config {name}.json --http --port {port}");
        let database_url = database_url.unwrap_or_default();
        self.processes.push(Process::new(&self.site, name, &line, &database_url, Some(DATA)));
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
}
