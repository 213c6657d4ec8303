//! `custody verdict`

use std::path::PathBuf;

use anyhow::{Context, Result};
use custody_evidence::trust::{Role, Trust};
use custody_plumbing::files;
use custody_verifier::{Input, Limits, pins, receipt, verdict};

use crate::outcome::Outcome;
use crate::{inputs, printing};

#[derive(clap::Args)]
pub struct Args {
    /// The signed verdict, or the whole result of `verify_receipt`
    file: PathBuf,
    /// The verifier's keys.json, or its public key
    #[arg(long, value_name = "FILE")]
    keys: PathBuf,
    /// The receipt that the verdict must be about
    #[arg(long, value_name = "FILE")]
    receipt: Option<PathBuf>,
}

impl Args {
    /// Succeeds only for a genuine verdict that says `valid`.
    pub fn run(self) -> Result<Outcome> {
        let trust = pins::read(&files::read_text(&self.keys)?.into())
            .with_context(|| inputs::name(&self.keys))?;
        let json = inputs::json(&self.file)?;
        let signed = json.get("signed_verdict").unwrap_or(&json);
        let statement = match verdict::open(signed, &trust.keys_at(Role::Issuer, None)) {
            Ok(statement) => statement,
            Err(error) => return Ok(printing::line(error).map(|()| Outcome::Failure)?),
        };
        let text_of = |key| statement[key].as_str().unwrap_or_default();
        let (verifier, digest) = (text_of("verifier"), text_of("receipt_sha256"));
        outln!("{verifier} found the receipt sha256:{digest} {}", text_of("verdict"))?;
        if let Some(key_trust) = statement["key_trust"].as_str() {
            outln!("the receipt's key was {key_trust}")?;
        }
        if let Some(path) = &self.receipt
            && receipt::verify(Input::Text(&files::read(path)?), &Trust::default(), &Limits::LOCAL)
                .receipt_sha256
                != digest
        {
            outln!("{} is another receipt", path.display())?;
            return Ok(Outcome::Failure);
        }
        Ok((text_of("verdict") == "valid").into())
    }
}
