//! The flags that name a log and its witnesses.

use std::path::PathBuf;

use anyhow::Result;
use custody_config::Config;
use custody_evidence::published::DEFAULT_TENANT;
use custody_evidence::verify::LogCopy;
use custody_log_client::{LogReader, WitnessReader, logfile};
use custody_review::Logs;
use url::Url;

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "The log")]
pub struct LogArgs {
    /// A copy of the log, such as a gateway's logFile or the file that `custody log-export` writes
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// The log's URL, with /t/TENANT/ if it has one. Without a log key, its published keys are trusted
    #[arg(long, value_name = "URL")]
    log_url: Option<Url>,
    /// A witness's URL; may be repeated. Without --witness-key, the keys that it publishes are trusted
    #[arg(long, value_name = "URL")]
    witness_url: Vec<Url>,
    /// The tenant whose checkpoints the witnesses are asked for [default: the one in --log-url]
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
}

/// The addresses that a source of evidence knows. They are used where no flag gives one.
#[derive(Default)]
pub struct Addresses {
    pub log: Option<Url>,
    pub log_file: Option<PathBuf>,
    pub witnesses: Vec<Url>,
}

impl Addresses {
    /// Where a standalone gateway logs.
    pub fn of(config: &Config) -> Self {
        Self { log: config.log_url(), log_file: config.log_file(), witnesses: Vec::new() }
    }
}

impl LogArgs {
    pub fn open(&self, known: Addresses) -> Result<Logs> {
        let url = self.log_url.clone().or(known.log);
        let in_url = url.as_ref().and_then(|url| url.path().rsplit_once("/t/"));
        let in_url = in_url.map(|(_, tenant)| tenant.trim_end_matches('/'));
        let witnesses =
            if self.witness_url.is_empty() { known.witnesses } else { self.witness_url.clone() };
        Ok(Logs {
            tenant: self.tenant.as_deref().or(in_url).unwrap_or(DEFAULT_TENANT).to_owned(),
            copy: self.log.as_ref().map(logfile::read_hashes).transpose()?.map(LogCopy::from_iter),
            file: known.log_file,
            reader: url.map(|url| LogReader::new(url, None)).transpose()?,
            witnesses: witnesses.into_iter().map(WitnessReader::new).collect::<Result<_, _>>()?,
        })
    }
}
