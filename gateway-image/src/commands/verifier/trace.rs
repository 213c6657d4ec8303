//! `custody trace`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use custody_evidence::verify::Verifier;
use custody_evidence::{Digest, Time};
use custody_plumbing::files;
use custody_review::export::Period;
use custody_store::{Entry, Filter};
use custody_verifier::trace::export::{Declared, Exported, Exporter};
use custody_verifier::{Input, Limits, Verdict, trace};

use crate::commands::evidence::trust::{TrustArgs, with_issuer};
use crate::commands::review::filters::PeriodArgs;
use crate::commands::review::source::SourceArgs;
use crate::help::exits_1_if;
use crate::outcome::Outcome;
use crate::{inputs, printing};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Verify receipts, and sign a Trust Record for each agent, principal and policy among them
    #[command(after_help = exits_1_if("a receipt does not verify"))]
    Export(Box<Export>),
    /// Check a Trust Record
    #[command(after_help = exits_1_if("the record does not verify"))]
    Verify {
        /// The record's file
        file: PathBuf,
        #[command(flatten)]
        trust: Box<TrustArgs>,
    },
}

#[derive(clap::Args)]
pub struct Export {
    /// The private key that signs the records: the gateway's, or another that your readers pin
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// The directory for the records, each with its transcript and its receipts
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The gateway's URL
    #[arg(long, value_name = "URL")]
    gateway_url: url::Url,
    /// The URL from which the receipts can be fetched [default: the gateway's URL]
    #[arg(long, value_name = "URL")]
    resolver: Option<String>,
    /// The SPIFFE trust domain of agents whose names are not such URIs [default: the gateway's host]
    #[arg(long, value_name = "DOMAIN")]
    trust_domain: Option<String>,
    /// The model's provider. A gateway cannot see it, so it is recorded as you declare it
    #[arg(long, value_name = "NAME", default_value = "unknown")]
    model_provider: String,
    /// The model's id, which is also recorded as you declare it
    #[arg(long, value_name = "NAME", default_value = "unknown")]
    model_id: String,
    /// How sensitive the data is
    #[arg(long, value_name = "NAME", default_value = "confidential")]
    data_class: String,
    /// SHA-256 of the gateway's program or image [default: that of this program]
    #[arg(long, value_name = "DIGEST")]
    gateway_digest: Option<Digest>,
    /// Export only this agent's calls
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    #[command(flatten)]
    period: PeriodArgs,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    trust: TrustArgs,
}

impl Command {
    pub async fn run(self) -> Result<Outcome> {
        match self {
            Self::Export(args) => args.run().await,
            Self::Verify { file, trust } => {
                let report =
                    trace::verify(Input::Text(&files::read(file)?), &trust.read()?, &Limits::LOCAL);
                let key = report.key_trust.map_or("", |trust| trust.meaning());
                let text =
                    format!("{} {}\n{}{key}", report.verdict, report.record_sha256, report.checks);
                text.lines().try_for_each(printing::line)?;
                Ok((report.verdict == Verdict::Valid).into())
            }
        }
    }
}

impl Export {
    /// Writes nothing unless every receipt verifies, because a record that left one out would look
    /// complete.
    async fn run(self) -> Result<Outcome> {
        let Period { from, to } = self.period.period()?;
        let (key, opened) = (inputs::private_key(&self.key)?, self.source.open().await?);
        let verifier = Verifier::new(with_issuer(opened.trust(&self.trust).await?)?);
        let mut exporter = Exporter::new(&verifier);
        let mut problems: Vec<_> =
            opened.source.unreadable().iter().map(ToString::to_string).collect();
        let filter = Filter { agent: self.agent.clone(), from, to, ..Filter::receipts() };
        let add_page = |entries: Vec<Entry>| {
            problems
                .extend(entries.into_iter().filter_map(|entry| add(&mut exporter, entry).err()));
            Ok(())
        };
        opened.source.each_page(filter, add_page).await?;
        if !problems.is_empty() {
            problems.iter().try_for_each(printing::line)?;
            printing::line("nothing was exported")?;
            return Ok(Outcome::Failure);
        }
        let records = exporter.finish(&self.declared()?, &key, Time::now())?;
        ensure!(
            !records.is_empty(),
            "{} has no such receipts; widen --from, --to or --agent",
            opened.source.name()
        );
        records.iter().try_for_each(|record| write(record, &self.out))?;
        Ok(Outcome::Success)
    }

    fn declared(&self) -> Result<Declared> {
        let gateway = self.gateway_url.as_str().trim_end_matches('/').to_owned();
        let host = self.gateway_url.host_str().map(str::to_owned);
        let trust_domain = self.trust_domain.clone().or(host);
        Ok(Declared {
            trust_domain: trust_domain.context("the URL has no host; give --trust-domain")?,
            provider: self.model_provider.clone(),
            model_id: self.model_id.clone(),
            data_class: self.data_class.clone(),
            resolver: self.resolver.clone().unwrap_or(gateway.clone()),
            gateway,
            program: match self.gateway_digest {
                Some(digest) => digest,
                None => Digest::of(files::read(std::env::current_exe()?)?),
            },
        })
    }
}

fn add(exporter: &mut Exporter<'_>, entry: Entry) -> Result<(), String> {
    let id = entry.summary.id;
    let bundle = entry
        .into_bundle()
        .ok_or_else(|| format!("receipt {id}: it is not in the log yet; try again"))?;
    exporter.add(bundle).map_err(|problem| format!("receipt {id}: {problem}"))
}

fn write(
    Exported { group, id, record, transcript, receipts }: &Exported,
    directory: &Path,
) -> Result<()> {
    let path = |part: &str| directory.join(format!("{id}.{part}.json"));
    files::replace(path("receipts"), receipts)?;
    files::replace(path("transcript"), transcript)?;
    files::replace(path("trace"), record.to_pretty())?;
    let (calls, path) = (&record["tool_transcript"]["call_count"], path("trace"));
    Ok(outln!("{}  {} for {}, calls: {calls}", path.display(), group.agent, group.principal)?)
}
