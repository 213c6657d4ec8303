//! `custody backup` and `custody restore`

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use custody_plumbing::files::{self, FileError};
use custody_store::maintenance;

use super::log_location::LogLocationArgs;
use super::storage::StorageArgs;
use crate::commands::log::admin;
use crate::printing;

const STANDARD_STREAM: &str = "-";

#[derive(clap::Args)]
pub struct Backup {
    /// For a store, a file or - for standard output. For a log, a directory
    #[arg(long, value_name = "PATH")]
    to: PathBuf,
    #[command(flatten)]
    storage: StorageArgs,
    #[command(flatten)]
    log: LogLocationArgs,
}

#[derive(clap::Args)]
pub struct Restore {
    /// For a store, a file or - for standard input. For a log, a directory
    #[arg(long, value_name = "PATH")]
    from: PathBuf,
    #[command(flatten)]
    storage: StorageArgs,
    #[command(flatten)]
    log: LogLocationArgs,
}

impl Backup {
    pub async fn run(self) -> Result<()> {
        if self.log.is_named() {
            return self.log.admin(admin::Command::Backup { to: self.to }).await;
        }
        let (storage, to) = (self.storage.find().await?, self.to.as_path());
        let entries = if to == Path::new(STANDARD_STREAM) {
            // A partial backup is useless, so a closed pipe is an error here.
            maintenance::back_up(storage.location()?, io::stdout()).await?
        } else {
            // The backup holds salts, so only its owner may read it. It replaces an older one only
            // when it is complete.
            let dir = files::parent_of(to);
            let temporary =
                tempfile::NamedTempFile::new_in(dir).map_err(FileError::at("write in", dir))?;
            let entries = maintenance::back_up(storage.location()?, temporary.reopen()?).await?;
            temporary.as_file().sync_all().map_err(FileError::at("write", to))?;
            temporary.persist(to).with_context(|| to.display().to_string())?;
            files::sync_dir(dir).map(|()| entries)?
        };
        Ok(printing::note(format_args!("backed up {entries} entries of {}", storage.location()?))?)
    }
}

impl Restore {
    pub async fn run(self) -> Result<()> {
        if self.log.is_named() {
            return self.log.admin(admin::Command::Restore { from: self.from }).await;
        }
        let (storage, from) = (self.storage.find().await?, self.from.as_path());
        let location = storage.location()?;
        let entries = if from == Path::new(STANDARD_STREAM) {
            maintenance::restore(io::stdin(), location).await?
        } else {
            maintenance::restore(File::open(from).map_err(FileError::at("read", from))?, location)
                .await?
        };
        let next = "A gateway compares it with its log before it serves";
        Ok(outln!("restored {entries} entries to {location}. {next}")?)
    }
}
