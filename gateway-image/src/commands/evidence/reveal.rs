//! `custody reveal`

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use custody_evidence::Json;
use custody_evidence::capture::{OpenWith, Opened, PathState, Salts};

use custody_evidence::verify::Verifier;
use custody_plumbing::files;
use custody_plumbing::text::printable;
use custody_store::{Part, Reader, ReceiptsDir};

use super::trust::{CaptureArgs, TrustArgs};
use crate::commands::review::source::LocalArgs;
use crate::outcome::Outcome;
use crate::{inputs, printing};

/// These checks must pass. Otherwise anybody could have copied the ciphertexts into the file.
const ESSENTIAL: [&str; 3] =
    ["receipt signature (issuer key)", "receipt payload type", "structural parts in clear"];

#[derive(clap::Args)]
pub struct Args {
    /// The receipt's file
    #[arg(value_name = "FILE")]
    receipt: PathBuf,
    #[command(flatten)]
    capture: CaptureArgs,
    /// Also include the salt of each digest-only value, so that whoever has the value can add it
    #[arg(long)]
    include_salts: bool,
    /// The disclosure to write, readable only by you [default: standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(
        flatten,
        next_help_heading = "The store with the salts [default: salts/ beside the receipt]"
    )]
    store: LocalArgs,
    #[command(flatten)]
    trust: TrustArgs,
}

impl Args {
    pub async fn run(self) -> Result<Outcome> {
        let keys = self.capture.read()?;
        ensure!(
            !keys.is_empty() || self.include_salts,
            "give --capture-key-env, --include-salts or both"
        );
        let report =
            Verifier::new(self.trust.read_with_issuer()?).bundle(&inputs::json(&self.receipt)?);
        if let Some(check) =
            report.checks.iter().find(|check| !check.ok && ESSENTIAL.contains(&&*check.name))
        {
            printing::note(check)?;
            printing::note("nothing is revealed of a receipt that does not verify")?;
            return Ok(Outcome::Failure);
        }
        let predicate = report.predicate().context("the receipt has no predicate")?;
        let opened = Opened::new(predicate, OpenWith { keys: &keys, disclosure: None });
        let opened = opened.context("the receipt's capture note is malformed")?;
        let id = predicate.summary().context("the receipt's id is not a UUID")?.id;
        let salts = if self.include_salts { self.salts(id).await? } else { Salts::default() };
        for (path, state) in &opened.paths {
            match state {
                PathState::Restored { .. } => {}
                PathState::Invalid(error) => {
                    bail!("cannot reveal {}: {error}", printable(&path.to_string()))
                }
                PathState::Committed if salts.get(path).is_some() => {
                    printing::note(format_args!("add `value` beside the salt of {path}"))?
                }
                PathState::Committed => printing::note(format_args!(
                    "not revealed, since no key given holds it: {path}"
                ))?,
            }
        }
        let disclosure = format!("{}\n", Json::from(opened.disclosure(&salts)));
        match &self.out {
            Some(path) => {
                files::replace(path, disclosure)?;
                outln!("wrote {}", path.display())?;
            }
            None => printing::text(disclosure)?,
        }
        Ok(Outcome::Success)
    }

    async fn salts(&self, id: uuid::Uuid) -> Result<Salts> {
        if let Some(location) = self.store.store()? {
            let salts = Reader::open(&location).await?.salts(id).await?;
            let salts =
                salts.with_context(|| format!("{location} has no salts of receipt {id}"))?;
            return Ok(Json::parse(salts)?.decode()?);
        }
        let path = ReceiptsDir(files::parent_of(&self.receipt).into()).path(Part::Salts.of(id));
        inputs::json(&path)?["salts"].decode().with_context(|| inputs::name(&path))
    }
}
