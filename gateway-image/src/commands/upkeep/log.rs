//! A log in place of a store, for which these commands are other names for `custody log-admin`'s.

use std::ffi::OsStr;
use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

use crate::commands::log;

#[derive(clap::Args)]
#[command(next_help_heading = "Or which log")]
pub struct LogPlace {
    /// The one in this file
    #[arg(long, value_name = "FILE", group = "place")]
    log_file: Option<PathBuf>,
    /// The one in the Postgres database whose URL is in this variable
    #[arg(long, value_name = "VARIABLE", group = "place")]
    log_db_env: Option<String>,
}

#[derive(Parser)]
#[command(no_binary_name = true)]
struct Line {
    #[command(subcommand)]
    command: log::Command,
}

impl LogPlace {
    pub fn is_named(&self) -> bool {
        self.log_file.is_some() || self.log_db_env.is_some()
    }

    /// Runs `custody log-admin <verb> <flag> <value>` on this log.
    pub async fn admin(self, verb: &str, flag: &str, value: impl AsRef<OsStr>) -> Result<()> {
        let (place_flag, place) = match self.log_file {
            Some(file) => ("--file", file.into_os_string()),
            None => ("--db-env", self.log_db_env.unwrap_or_default().into()),
        };
        let words: [&OsStr; 6] = [
            "log-admin".as_ref(),
            place_flag.as_ref(),
            &place,
            verb.as_ref(),
            flag.as_ref(),
            value.as_ref(),
        ];
        Line::try_parse_from(words)?.command.run().await.map(drop)
    }
}
