//! Gateways, their log and perhaps a Postgres server, on slow disks and behind slow links.

use std::time::{Duration, Instant};

use anyhow::Context;
use custody_e2e::{Postgres, Server, Site, binary};
use custody_evidence::Secret;
use custody_store::Location;
use reqwest::Url;
use serde_json::json;

use super::disk::Disk;
use super::link::Link;
use crate::calls::setup::{SetupBuilder, is_logged, stop, verify_receipts};
use crate::load::Load;
use crate::table::round;

/// How long a sync and an answer are held up.
#[derive(Clone, Copy)]
pub struct Delays {
    pub sync: Duration,
    pub round_trip: Duration,
}

#[derive(Clone, Copy)]
pub enum Backend {
    Embedded,
    Postgres { replicas: usize },
}

pub struct Deployment {
    pub load: Load,
    pub store: Location,
    gateways: Vec<Remote>,
    log: Remote,
    log_link: Link,
    database: Option<Database>,
    site: Site,
    started: Instant,
}

/// One of Custody's programs, on a disk of its own.
struct Remote {
    server: Server,
    disk: Disk,
}

struct Database {
    server: Postgres,
    disk: Disk,
    link: Link,
}

/// What a deployment has done, in all or for each call.
#[derive(Clone, Copy)]
pub struct Counts {
    calls: f64,
    pub seconds: f64,
    gateway_syncs: f64,
    log_syncs: f64,
    log_round_trips: f64,
    log_bytes: f64,
    postgres_syncs: f64,
    pub postgres_round_trips: f64,
    postgres_bytes: f64,
}

impl Deployment {
    pub fn start(builder: SetupBuilder, backend: Backend, delays: Delays) -> anyhow::Result<Self> {
        let SetupBuilder { mut site, call_spec, .. } = builder;
        let disk = Disk::new(delays.sync)?;
        let log = Remote { server: Server::start(&mut disk.run(&site.use_remote_log())), disk };
        let log_link = Link::to(log.server.port(), delays.round_trip)?;
        site.config["log"]["url"] = format!("http://127.0.0.1:{}/", log_link.port).into();
        let (database, replicas) = match backend {
            Backend::Embedded => (None, 1),
            Backend::Postgres { replicas } => {
                site.config["store"] = json!({"postgres": {"urlEnv": "DATABASE_URL"}});
                (Some(Database::start(delays)?), replicas)
            }
        };
        let mut command = site.command_of(
            &binary("custody-gateway"),
            "gateway --config gateway.json --http --port 0",
        );
        if let Some(database) = &database {
            command.env("DATABASE_URL", database.distant_url()?.as_str());
        }
        let start = |_| {
            let disk = Disk::new(delays.sync)?;
            anyhow::Ok(Remote { server: site.start(&mut disk.run(&command)).0, disk })
        };
        let gateways: Vec<_> = (0..replicas).map(start).collect::<Result<_, _>>()?;
        let pids = gateways.iter().chain([&log]).map(|program| program.server.pid());
        let pids = pids.chain(database.iter().flat_map(|it| it.server.pid())).collect();
        let mut load = Load::new(0, vec![call_spec.request(&site.bearer)], is_logged, pids);
        load.ports = gateways.iter().map(|gateway| gateway.server.port()).collect();
        let store = database.as_ref().map_or(Location::Dir(site.path("store")), Database::location);
        Ok(Self { load, store, gateways, log, log_link, database, site, started: Instant::now() })
    }

    pub fn counts(&self) -> anyhow::Result<Counts> {
        let gateway_syncs = self.gateways.iter().map(|gateway| gateway.disk.syncs());
        let database = self.database.as_ref();
        Ok(Counts {
            calls: self.load.answered.get() as f64,
            seconds: self.started.elapsed().as_secs_f64(),
            gateway_syncs: gateway_syncs.sum::<anyhow::Result<u64>>()? as f64,
            log_syncs: self.log.disk.syncs()? as f64,
            log_round_trips: self.log_link.round_trips() as f64,
            log_bytes: self.log_link.bytes() as f64,
            postgres_syncs: database.map_or(Ok(0), |it| it.disk.syncs())? as f64,
            postgres_round_trips: database.map_or(0, |it| it.link.round_trips()) as f64,
            postgres_bytes: database.map_or(0, |it| it.link.bytes()) as f64,
        })
    }

    /// Stops the gateways, and checks that every call has a logged receipt that verifies.
    pub async fn verify(mut self) -> anyhow::Result<()> {
        self.gateways.iter_mut().try_for_each(|gateway| stop(&mut gateway.server))?;
        verify_receipts(&self.site, &self.store, self.load.answered.get()).await
    }
}

impl Database {
    fn start(delays: Delays) -> anyhow::Result<Self> {
        let disk = Disk::new(delays.sync)?;
        let server = Postgres::start_under(disk.launcher());
        Ok(Self { link: Link::to(server.port(), delays.round_trip)?, server, disk })
    }

    fn distant_url(&self) -> anyhow::Result<Url> {
        let mut url: Url = self.server.url("postgres").parse()?;
        url.set_port(Some(self.link.port)).ok().context("the URL has a host")?;
        Ok(url)
    }

    /// The store, without the link's delay.
    fn location(&self) -> Location {
        let url = Secret::new(self.server.url("postgres"));
        Location::Postgres { url, schema: Location::DEFAULT_SCHEMA.into() }
    }
}

impl Counts {
    pub fn postgres_round_trips_a_second_since(self, before: Self) -> f64 {
        (self.postgres_round_trips - before.postgres_round_trips) / (self.seconds - before.seconds)
    }

    /// The counts for each call since `before`. They include the background work of that time.
    pub fn per_call_since(self, before: Self) -> Self {
        let calls = self.calls - before.calls;
        let each = |count: fn(Self) -> f64| (count(self) - count(before)) / calls;
        Self {
            calls: 1.0,
            seconds: each(|it| it.seconds),
            gateway_syncs: each(|it| it.gateway_syncs),
            log_syncs: each(|it| it.log_syncs),
            log_round_trips: each(|it| it.log_round_trips),
            log_bytes: each(|it| it.log_bytes),
            postgres_syncs: each(|it| it.postgres_syncs),
            postgres_round_trips: each(|it| it.postgres_round_trips),
            postgres_bytes: each(|it| it.postgres_bytes),
        }
    }
}

impl std::fmt::Display for Counts {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let server = |syncs, round_trips, bytes| {
            let [syncs, round_trips, bytes] = [syncs, round_trips, bytes].map(round);
            format!("{syncs} syncs, {round_trips} round trips, {bytes} B")
        };
        if self.postgres_bytes > 0.0 {
            let work = server(self.postgres_syncs, self.postgres_round_trips, self.postgres_bytes);
            write!(f, "Postgres {work}; ")?;
        } else {
            write!(f, "gateway {} syncs; ", round(self.gateway_syncs))?;
        }
        write!(f, "log {}", server(self.log_syncs, self.log_round_trips, self.log_bytes))
    }
}
