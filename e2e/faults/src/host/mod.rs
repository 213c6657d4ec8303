//! Gateways, a log with its signer, a witness and a shop, as processes on disks and links that can fail.

mod disk;
mod fault;
mod link;
mod process;
mod setup;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use custody_e2e::flood::Target;
use custody_e2e::{Agent, LOG_TOKEN, Postgres, SHOP_TOKEN, Site, eventually};
use custody_evidence::grant::{Claims, Credential};
use custody_evidence::published::DEFAULT_TENANT;
use custody_evidence::{Digest, Secret};
use custody_log_client::{LogReader, WitnessReader};
use custody_store::{Entry, Filter, Kind, Location, Order, Query, Reader, ReceiptsDir, Records};
use serde_json::json;

use crate::environment::{Environment, Readers};
use crate::traffic::{HolderId, Traffic};
use disk::Disk;
use fault::Fault;
use link::Link;
use process::Process;

const DAY: Duration = Duration::from_secs(86_400);

/// Where the store and the log keep their data.
#[derive(Clone, Copy, PartialEq)]
pub enum Backend {
    Embedded,
    Postgres,
}

/// The indices of the disks in [`Host::disks`]. On Postgres the first holds the database.
const DATA: usize = 0;
const LOG: usize = 1;
const WITNESS: usize = 2;
/// The directory that the gateways share. It is on the first disk.
const RECEIPTS_DIR: &str = "data-disk/receipts";

// The fields are dropped in this order: what uses a disk, then the disks, then their directory.
pub struct Host {
    processes: Vec<Process>,
    postgres: Option<Postgres>,
    disks: Vec<Disk>,
    site: Site,
    links: Vec<Link>,
    /// For each gateway on Postgres, the index in `links` of its own link to the database.
    database_links: Vec<usize>,
    gateway_urls: Vec<String>,
    log_url: String,
    witness_url: String,
    store: Location,
    newest_grant: Option<(Digest, HolderId)>,
    /// The grants that the revocation file lists.
    revoked: Vec<Digest>,
    database_url: String,
}

impl Environment for Host {
    type Fault = Fault;

    /// Keeps a long run within what the shop's ledger holds.
    const PAUSE: Duration = Duration::from_millis(60);

    async fn recover(&mut self, faults: &[Fault], traffic: &Traffic) -> Result<()> {
        traffic.wait_until_calls_succeed(faults, || self.keep_running()).await;
        self.forget_revocations().await
    }

    fn keep_running(&mut self) {
        self.postgres.iter_mut().for_each(Postgres::keep_running);
        self.processes.iter_mut().for_each(Process::keep_running);
    }

    async fn readers(&self) -> Result<Readers> {
        Ok(Readers {
            store: Box::new(Reader::open(&self.store).await?),
            log: LogReader::new(self.log_url.parse()?, Some(Secret::new(LOG_TOKEN)))?,
            witness: WitnessReader::new(self.witness_url.parse()?)?,
            tenant: DEFAULT_TENANT.to_owned(),
            ledger: self.site.shop.url("/ledger"),
            trust: self.site.trust(),
            identities: BTreeMap::new(),
        })
    }

    fn receipts_dir(&self) -> Option<ReceiptsDir> {
        Some(ReceiptsDir(self.site.path(RECEIPTS_DIR)))
    }

    fn secrets(&self) -> Vec<String> {
        vec![SHOP_TOKEN.to_owned(), LOG_TOKEN.to_owned()]
    }

    fn public_text(&self) -> Vec<String> {
        self.processes.iter().map(Process::printed).collect()
    }

    /// The other gateways are stopped, since they would take the same files for their own settings.
    fn capped_gateway(&mut self) -> Option<Target> {
        self.processes.retain(|process| !process.name.starts_with("gateway"));
        Some(Target::start(&mut self.site, |command| {
            _ = command.env("DATABASE_URL", &self.database_url)
        }))
    }

    fn damage_report(&self) -> String {
        let lossy_cuts: usize = self.disks.iter().map(|disk| disk.lossy_cuts).sum();
        format!("{lossy_cuts} power cuts lost unsynced writes")
    }
}

impl Host {
    fn database_link(&self, gateway: usize) -> &Link {
        &self.links[self.database_links[gateway]]
    }

    /// Gives the agents a grant that is in force on any skewed clock. It is the next to be revoked.
    fn grant(&mut self, traffic: &Traffic) -> Result<()> {
        let claims = Site::claims(&["customer.lookup", "stripe.refund"]);
        let claims = Claims {
            issued_at: claims.issued_at.minus(DAY),
            expires_at: claims.expires_at.plus(DAY),
            ..claims
        };
        let credential = Credential::issue(claims, &self.site.principal)?;
        let header = credential.to_header();
        let clients = self.gateway_urls.iter().map(|url| Agent::new(url, header.expose()));
        let secret = credential.secret.as_ref().unwrap_or(&header).expose();
        let holder = traffic.add(clients.collect(), secret, false);
        self.newest_grant = Some((Digest::of(credential.envelope.payload()), holder));
        Ok(())
    }

    /// Revokes one grant, and issues the next.
    fn revoke(&mut self, traffic: &Traffic) -> Result<()> {
        if let Some((grant, holder)) = self.newest_grant {
            self.revoked.push(grant);
            self.site.write("revoked.json", json!(self.revoked).to_string());
            traffic.revoked(holder);
        }
        self.grant(traffic)
    }

    /// Empties the revocation file once a gateway has seen it, so that only the store remembers.
    async fn forget_revocations(&mut self) -> Result<()> {
        let filter = Filter { kind: Some(Kind::Revocation), ..Filter::default() };
        let query = Query { filter, order: Order::NewestFirst, cursor: None, limit: 10 };
        for grant in self.revoked.drain(..) {
            let store = Reader::open(&self.store).await?;
            let names_it = |entry: &Entry| {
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

impl Drop for Host {
    fn drop(&mut self) {
        for process in self.processes.iter().filter(|_| std::thread::panicking()) {
            let printed = process.printed();
            let last: Vec<_> = printed.lines().rev().take(8).collect();
            eprintln!("--- {}, newest first\n{}", process.name, last.join("\n"));
        }
    }
}
