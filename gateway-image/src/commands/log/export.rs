//! `custody log-export`

use std::path::PathBuf;

use anyhow::Result;
use custody_evidence::Json;
use custody_evidence::published::DEFAULT_TENANT;
use custody_log::Month;
use custody_log_client::LogReader;
use custody_log_client::export::export;
use url::Url;

use super::flags::tenant;
use crate::outcome::Outcome;
use crate::{inputs, printing};

#[derive(clap::Args)]
pub struct Args {
    /// The log's base URL
    #[arg(long, value_name = "URL")]
    log_url: Url,
    /// The tenant whose tree to export
    #[arg(long, value_name = "NAME", value_parser = tenant, default_value = DEFAULT_TENANT)]
    tenant: String,
    /// The variable that holds the tenant's token
    #[arg(long, value_name = "VARIABLE")]
    token_env: Option<String>,
    /// The directory to write
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Include this month's usage; may be repeated [default: the present month]
    #[arg(long, value_name = "YYYY-MM")]
    month: Vec<Month>,
    /// Trust this public key of the log, instead of those that it publishes; may be repeated
    #[arg(long, value_name = "FILE")]
    log_key: Vec<PathBuf>,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub async fn run(self) -> Result<Outcome> {
        let token = inputs::optional_secret(self.token_env.as_deref(), "the tenant's token")?;
        let log = LogReader::new(self.log_url, token)?.tenant(&self.tenant);
        let months: Vec<_> = self.month.iter().map(Month::to_string).collect();
        let summary =
            export(&log, &inputs::public_keys(&self.log_key)?, &months, &self.out).await?;
        if self.json {
            printing::json(Json::encode(&summary))?;
            return Ok(summary.ok.into());
        }
        let (leaves, checkpoints, out) =
            (summary.tree_size, summary.checkpoints, self.out.display());
        outln!("wrote {leaves} leaves and {checkpoints} checkpoints to {out}")?;
        for problem in &summary.problems {
            outln!("FAIL  {problem}")?;
        }
        let result = if summary.ok { "ADDS UP" } else { "DOES NOT ADD UP" };
        outln!("RESULT: EXPORT {result}")?;
        Ok(summary.ok.into())
    }
}
