//! `custody trace`

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use custody_evidence::receipt::{AUTHORIZATION_TYPE, Bundle};
use custody_evidence::verify::Verifier;
use custody_evidence::{Digest, Time};
use custody_plumbing::files::{self, FileError};
use custody_verifier::trace::export::{Declared, Exported, Exporter};
use custody_verifier::{Input, Limits, Verdict, trace};

use crate::commands::evidence::printing;
use crate::commands::evidence::trust::TrustArgs;
use crate::inputs;
use crate::outcome::Outcome;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Verify gateway receipts, and sign a Trust Record for each agent, principal and policy among them
    Export(Box<Export>),
    /// Check a Trust Record
    Verify {
        /// The record's file
        file: PathBuf,
        #[command(flatten)]
        trust: Box<TrustArgs>,
    },
}

#[derive(clap::Args)]
pub struct Export {
    /// Receipts' files, or directories of them
    #[arg(required = true)]
    receipts: Vec<PathBuf>,
    /// The private key that signs the records: the gateway's, or another that your readers pin
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// The directory for the records, each with its transcript and its receipts
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The gateway's URL
    #[arg(long, value_name = "URL")]
    gateway_url: url::Url,
    /// Who keeps the receipts [default: the gateway's URL]
    #[arg(long, value_name = "URI")]
    resolver: Option<String>,
    /// The SPIFFE trust domain of agents whose names are not such URIs [default: the gateway's host]
    #[arg(long, value_name = "DOMAIN")]
    trust_domain: Option<String>,
    /// The model's provider. A gateway cannot see it, so this is your word
    #[arg(long, value_name = "NAME", default_value = "unknown")]
    model_provider: String,
    /// The model, on your word too
    #[arg(long, value_name = "NAME", default_value = "unknown")]
    model_id: String,
    /// How sensitive the data is
    #[arg(long, value_name = "CLASS", default_value = "confidential")]
    data_class: String,
    /// SHA-256 of the gateway's program or image [default: that of this program]
    #[arg(long, value_name = "HEX")]
    gateway_digest: Option<Digest>,
    #[command(flatten)]
    trust: TrustArgs,
}

impl Command {
    pub fn run(self) -> Result<Outcome> {
        match self {
            Self::Export(args) => args.run(),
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
    /// Writes nothing unless every receipt verifies: a record that left one out would look complete.
    fn run(self) -> Result<Outcome> {
        let (key, verifier) =
            (inputs::private_key(&self.key)?, Verifier::new(self.trust.read_with_issuer()?));
        let mut exporter = Exporter::new(&verifier);
        for path in self.files()? {
            let bundle = Bundle::parse(files::read(&path)?).with_context(|| inputs::name(&path))?;
            if is_authorization(&bundle) {
                continue;
            }
            if let Err(fault) = exporter.add(bundle) {
                printing::line(format_args!("{}: {fault}; nothing was exported", path.display()))?;
                return Ok(Outcome::Failure);
            }
        }
        let records = exporter.finish(&self.declared()?, &key, Time::now())?;
        ensure!(
            !records.is_empty(),
            "there are no receipts there; name their files or the directory that holds them"
        );
        records.iter().try_for_each(|record| write(record, &self.out))?;
        Ok(Outcome::Success)
    }

    fn files(&self) -> Result<Vec<PathBuf>> {
        let (directories, mut paths): (Vec<_>, Vec<_>) =
            self.receipts.iter().cloned().partition(|path| path.is_dir());
        for directory in directories {
            for entry in fs::read_dir(&directory).map_err(FileError::at("list", &directory))? {
                paths.extend(
                    Some(entry?.path())
                        .filter(|path| path.extension().is_some_and(|it| it == "json")),
                );
            }
        }
        Ok(paths)
    }

    fn declared(&self) -> Result<Declared> {
        let gateway = self.gateway_url.as_str().trim_end_matches('/').to_owned();
        let host = self.gateway_url.host_str().map(str::to_owned);
        Ok(Declared {
            trust_domain: self
                .trust_domain
                .clone()
                .or(host)
                .context("the URL has no host; give --trust-domain")?,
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

/// An authorization lies beside its receipt, which holds it too.
fn is_authorization(bundle: &Bundle) -> bool {
    bundle
        .envelope
        .payload_json()
        .is_ok_and(|statement| statement["predicateType"] == AUTHORIZATION_TYPE)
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
    Ok(printing::line(format_args!(
        "{}  {} for {}, calls: {calls}",
        path.display(),
        group.agent,
        group.principal
    ))?)
}
