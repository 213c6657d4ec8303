//! `custody review`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use custody_evidence::Json;
use custody_evidence::trust::Trust;
use custody_evidence::verify::Verifier;
use custody_plumbing::{files, http};
use custody_review::console::{Console, case_page, check_case};
use uuid::Uuid;

use super::explain;
use super::filters::FilterArgs;
use super::source::SourceArgs;
use crate::commands::evidence::logs::LogArgs;
use crate::commands::evidence::trust::TrustArgs;
use crate::listening::{Address, default_port};
use crate::outcome::Outcome;
use crate::printing;

#[derive(clap::Args)]
#[command(mut_arg("host", |host| host.help("The address to listen on. The pages ask for no login")))]
#[command(mut_arg("port", default_port(8791)))]
pub struct Args {
    /// Write the pages into this directory instead of serving them; with --case, write this file
    #[arg(long, value_name = "PATH")]
    out: Option<PathBuf>,
    /// Write one call's case file: JSON if --out ends in .json, else a page
    #[arg(long, value_name = "ID", requires = "out")]
    case: Option<Uuid>,
    /// Check a case file, and print its answers. Keys that you give replace the keys in the file
    #[arg(long, value_name = "FILE", conflicts_with = "out")]
    verify_case: Option<PathBuf>,
    /// Print the result of --verify-case as JSON
    #[arg(long, requires = "verify_case")]
    json: bool,
    /// A memory server's JSONL ledger, to show what depended on a call
    #[arg(long, value_name = "FILE")]
    ledger: Option<PathBuf>,
    /// The title of the pages [default: the source's name]
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    #[command(flatten)]
    address: Address,
    #[command(flatten)]
    filters: FilterArgs,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    trust: TrustArgs,
    #[command(flatten)]
    logs: LogArgs,
}

fn is_json(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
}

impl Args {
    pub async fn run(self) -> Result<Outcome> {
        if let Some(path) = &self.verify_case {
            return verify_case(path, &self.trust.read()?, self.json);
        }
        let (search, opened) = (self.filters.search()?, self.source.open().await?);
        let (logs, _tunnels) = opened.logs(&self.logs).await?;
        let mut trust = opened.trust(&self.trust).await?;
        if let Err(error) = logs.add_published_keys(&mut trust).await {
            tracing::warn!("{error}");
        }
        let console = Console {
            title: self.title.unwrap_or_else(|| opened.source.name().to_owned()),
            source: opened.source.clone(),
            verifier: Verifier::new(trust),
            memory: explain::memory(self.ledger.as_deref(), &opened.source, &[]).await?,
            logs,
            search,
        };
        match (self.out, self.case) {
            (Some(out), Some(id)) => {
                let entry = console.source.receipt(id).await?.with_context(|| {
                    format!("there is no receipt {id}; see `custody receipts list`")
                })?;
                let case = console.case(&entry).await?;
                let text = if is_json(&out) { case.to_json() } else { case_page(&case) };
                files::replace(&out, text)?;
                outln!("wrote {}: {}", out.display(), printing::verified(case.verification.ok))?;
                return Ok(case.verification.ok.into());
            }
            (Some(out), None) => {
                let calls = console.write_site(&out).await?;
                outln!("wrote {calls} call(s); open {}", out.join("index.html").display())?;
            }
            (None, _) => {
                let listener = self.address.listen("the review console").await?;
                let address = listener.local_addr()?;
                if !address.ip().is_loopback() {
                    tracing::warn!(
                        "whoever can reach {address} can read this evidence, with no login"
                    );
                }
                outln!("open http://{address}/")?;
                let router = console.router(address.ip().is_loopback());
                http::serve(listener, router, None, http::shutdown_signal()).await;
            }
        }
        Ok(Outcome::Success)
    }
}

fn verify_case(path: &Path, trust: &Trust, json: bool) -> Result<Outcome> {
    let independent = Some(trust).filter(|trust| !trust.keys.is_empty());
    let found = check_case(&files::read_text(path)?, !is_json(path), independent);
    let verification = &found.verification;
    if json {
        printing::json(Json::encode(&found))?;
    } else {
        found.answers.iter().try_for_each(printing::line)?;
        let result = match verification.ok && verification.trust == "bundled" {
            true => {
                "VERIFIED, but only under the file's own keys; give --trust to check it against yours"
            }
            false => printing::verified(verification.ok),
        };
        printing::checks(&verification.checks, result)?;
    }
    Ok(verification.ok.into())
}
