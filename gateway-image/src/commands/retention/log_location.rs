//! The flags that select a log instead of a store. With them, a command runs its `custody
//! log-admin` equivalent.

use std::path::PathBuf;

use anyhow::Result;

use crate::commands::log::admin;

#[derive(clap::Args)]
#[command(next_help_heading = "Or a log instead of a store")]
pub struct LogLocationArgs {
    /// Use the log in this file
    #[arg(long, value_name = "FILE", group = "storage")]
    log_file: Option<PathBuf>,
    /// Use the log in the Postgres database whose URL is in this variable
    #[arg(long, value_name = "VARIABLE", group = "storage")]
    log_db_env: Option<String>,
}

impl LogLocationArgs {
    pub fn is_named(&self) -> bool {
        self.log_file.is_some() || self.log_db_env.is_some()
    }

    /// Runs a command of `custody log-admin` on this log.
    pub async fn admin(self, command: admin::Command) -> Result<()> {
        admin::Args { file: self.log_file, db_env: self.log_db_env, command }.run().await.map(drop)
    }
}
