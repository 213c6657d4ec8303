//! The flags that select the store to work on.

use std::path::{Path, PathBuf};

use anyhow::Result;
use custody_api::names::path;
use custody_config::Config;
use custody_plumbing::files;
use custody_retention::Storage;
use custody_store::Location;

use crate::inputs;

#[derive(clap::Args)]
#[command(next_help_heading = "The store")]
pub struct StorageArgs {
    /// Use the store of this gateway.json
    #[arg(long, value_name = "FILE", group = "storage")]
    config: Option<PathBuf>,
    /// Use the store of this CustodyPolicy. This works only in one of its gateway's pods
    #[arg(long, value_name = "NAME", visible_alias = "gateway", group = "storage")]
    policy: Option<String>,
    /// Use the store in this directory
    #[arg(long, value_name = "DIR", group = "storage")]
    store: Option<PathBuf>,
    /// Use the store in the Postgres database whose URL is in this variable
    #[arg(long, value_name = "VARIABLE", group = "storage")]
    db_env: Option<String>,
    /// The Postgres schema of the store
    #[arg(long, value_name = "NAME", default_value = Location::DEFAULT_SCHEMA, requires = "db_env")]
    schema: String,
    /// The gateway's private key, which signs tombstones [default: the config's or the policy's]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
}

impl StorageArgs {
    pub async fn find(&self) -> Result<Storage> {
        let mut storage = if let Some(path) = &self.config {
            of_config(&Config::read(path)?)?
        } else if let Some(policy) = &self.policy {
            let namespace =
                files::required_env("POD_NAMESPACE", "the namespace; a gateway's pod has it")?;
            of_pod(&namespace, policy, &Path::new(path::DATA).join("store")).await?
        } else {
            let postgres =
                self.db_env.as_ref().map(|variable| inputs::postgres_store(variable, &self.schema));
            let store = postgres.transpose()?.or(self.store.clone().map(Location::Dir));
            Storage { store, ..Storage::default() }
        };
        if let Some(path) = &self.key {
            storage.key = Some(inputs::private_key(path)?);
        }
        Ok(storage)
    }
}

/// The storage of a policy's gateway, as one of its pods sees it.
pub async fn of_pod(namespace: &str, policy: &str, store_dir: &Path) -> Result<Storage> {
    let (key, store) = custody_cluster::own_store(namespace, policy, store_dir).await?;
    let schema = Some(custody_cluster::schema(namespace, policy));
    Ok(Storage { store: Some(store), key: Some(key), schema, ..Storage::default() })
}

/// The gateway's key is left out if it cannot be read, because most commands do not need it.
fn of_config(config: &Config) -> Result<Storage> {
    let (store, receipts_dir) = (Some(config.store()?), config.receipts_dir());
    let log_file = config.log_file();
    Ok(Storage { store, key: config.key().ok(), receipts_dir, log_file, schema: None })
}
