//! The flags that say which store is worked on.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use custody_api::names::path;
use custody_config::{Config, LogTarget};
use custody_evidence::PrivateKey;
use custody_plumbing::files;
use custody_store::{Database, Location, Reader};

use crate::inputs;

#[derive(clap::Args)]
#[command(next_help_heading = "Which store")]
pub struct PlaceArgs {
    /// That of this gateway.json
    #[arg(long, value_name = "FILE", group = "place")]
    config: Option<PathBuf>,
    /// That of this CustodyPolicy, when run in one of its gateway's pods
    #[arg(long, value_name = "NAME", visible_alias = "gateway", group = "place")]
    policy: Option<String>,
    /// The one in this directory
    #[arg(long, value_name = "DIR", group = "place")]
    store: Option<PathBuf>,
    /// The one in the Postgres database whose URL is in this variable
    #[arg(long, value_name = "VARIABLE", group = "place")]
    db_env: Option<String>,
    /// That store's schema
    #[arg(long, value_name = "NAME", default_value = Location::DEFAULT_SCHEMA, requires = "db_env")]
    schema: String,
    /// The gateway's private key, which signs tombstones [default: the config's or the policy's]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
}

/// A store, and what goes with it.
#[derive(Default)]
pub struct Place {
    pub store: Option<Location>,
    pub key: Option<PrivateKey>,
    pub receipts_dir: Option<PathBuf>,
    pub log_file: Option<PathBuf>,
    /// The schema in which its gateway would look for it on Postgres.
    pub schema: Option<String>,
}

impl PlaceArgs {
    pub async fn find(&self) -> Result<Place> {
        let mut place = if let Some(path) = &self.config {
            Place::of_config(&Config::read(path)?)?
        } else if let Some(policy) = &self.policy {
            let namespace =
                files::required_env("POD_NAMESPACE", "the namespace; a gateway's pod has it")?;
            Place::of_pod(&namespace, policy, &Path::new(path::DATA).join("store")).await?
        } else {
            let postgres =
                self.db_env.as_ref().map(|variable| inputs::postgres_store(variable, &self.schema));
            let store = postgres.transpose()?.or(self.store.clone().map(Location::Dir));
            Place { store, ..Place::default() }
        };
        if let Some(path) = &self.key {
            place.key = Some(inputs::private_key(path)?);
        }
        Ok(place)
    }
}

impl Place {
    pub async fn of_pod(namespace: &str, policy: &str, store_dir: &Path) -> Result<Self> {
        let (key, store) = custody_cluster::own_store(namespace, policy, store_dir).await?;
        let schema = Some(custody_cluster::schema(namespace, policy));
        Ok(Self { store: Some(store), key: Some(key), schema, ..Self::default() })
    }

    fn of_config(config: &Config) -> Result<Self> {
        // A remote log's token and the gateway's key may be missing here; most commands need neither.
        let log_file = match config.log() {
            Ok(LogTarget::File(path)) => Some(path),
            _ => None,
        };
        let (store, receipts_dir) = (Some(config.store()?), config.receipts_dir());
        Ok(Self { store, key: config.key().ok(), receipts_dir, log_file, schema: None })
    }

    pub fn location(&self) -> Result<&Location> {
        match &self.store {
            Some(location) => Ok(location),
            None => bail!("name a store with --config, --policy, --store or --db-env"),
        }
    }

    pub fn key(&self) -> Result<&PrivateKey> {
        self.key.as_ref().context("a tombstone must be signed; pass the gateway's key with --key")
    }

    /// Opens the store, which must exist: a mistyped path must not pass for an empty one.
    pub async fn open(&self) -> Result<Database> {
        Reader::open(self.location()?).await?;
        Ok(Database::open(self.location()?).await?)
    }
}
