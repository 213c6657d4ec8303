//! `custody explain`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use custody_evidence::capture::Key;
use custody_evidence::trust::Role;
use custody_evidence::verify::{Options, Report, Verifier};
use custody_evidence::{Envelope, Json, object};
use custody_plumbing::files;
use custody_review::Source;
use custody_review::explain::{AgentMemory, CaseCheck, Explanation, Pack, VerifyState};
use custody_review::ledger::{ConsumerIndex, Ledger};
use uuid::Uuid;

use super::source::{self, SourceArgs};
use crate::commands::evidence::trust::{CaptureArgs, TrustArgs};
use crate::outcome::Outcome;
use crate::{inputs, printing};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true))]
pub struct Args {
    /// The receipt's id
    #[arg(group = "what")]
    id: Option<Uuid>,
    /// The receipt's id, given as a flag
    #[arg(long, value_name = "ID", group = "what")]
    receipt: Option<Uuid>,
    /// A memory server's JSONL ledger, to answer what depended on the call
    #[arg(long, value_name = "FILE")]
    ledger: Option<PathBuf>,
    #[command(flatten)]
    capture: CaptureArgs,
    /// Print the pack and its verification as JSON
    #[arg(long)]
    json: bool,
    /// Also write the pack to this file, signed with --sign
    #[arg(long, value_name = "FILE", requires = "sign")]
    out: Option<PathBuf>,
    /// The private key that signs the pack
    #[arg(long, value_name = "FILE", requires = "out")]
    sign: Option<PathBuf>,
    /// Verify a signed pack instead. With a gateway's key, its receipts are verified too
    #[arg(long, value_name = "FILE", group = "what", requires = "key")]
    verify: Option<PathBuf>,
    /// A public key that may have signed that pack; may be repeated
    #[arg(long, value_name = "FILE", requires = "verify")]
    key: Vec<PathBuf>,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    trust: TrustArgs,
}

/// Reads a ledger, naming its unreadable lines, and the calls of `source` that were shown its facts.
pub async fn memory(
    ledger: Option<&Path>,
    source: &Source,
    keys: &[Key],
) -> Result<Option<AgentMemory>> {
    let Some(path) = ledger else { return Ok(None) };
    let ledger = Ledger::read(path)?;
    for problem in &ledger.unreadable {
        printing::warning(format_args!("{}: {problem}", path.display()))?;
    }
    Ok(Some(AgentMemory { ledger, consumers: ConsumerIndex::read(source, keys).await? }))
}

impl Args {
    pub async fn run(self) -> Result<Outcome> {
        match &self.verify {
            Some(path) => self.verify_pack(path),
            None => self.explain(self.id.or(self.receipt).context("name a receipt")?).await,
        }
    }

    async fn explain(&self, id: Uuid) -> Result<Outcome> {
        let (sources, capture_keys) = (self.source.open_all().await?, self.capture.read()?);
        let (opened, entry) = source::find(&sources, id).await?;
        let memory = memory(self.ledger.as_deref(), &opened.source, &capture_keys).await?;
        let pack = Pack::gather(&opened.source, &entry, memory.as_ref(), &capture_keys).await?;
        let options = Options { capture_keys, ..Options::default() };
        let verifier = Verifier::with_options(opened.trust(&self.trust).await?, options);
        let checked = VerifyState::in_source(&opened.source, &entry, &verifier);
        let explanation = Explanation::new(&pack, memory.is_some(), checked);
        if let Some((out, key)) = self.out.as_ref().zip(self.sign.as_ref()) {
            files::replace(out, pack.sign(&inputs::private_key(key)?).to_json().to_pretty())?;
        }
        let holds = explanation.checked.is_verified()
            || matches!(explanation.checked, VerifyState::Unchecked);
        if self.json {
            let verdict = |report: &Report| object! { "ok": report.ok(), "checks": Json::encode(&report.checks) };
            let (answers, verification) =
                (Json::encode(&explanation.answers()), explanation.checked.report().map(verdict));
            printing::json(
                object! { "pack": Json::encode(&pack), "answers": answers, "verification": verification },
            )?;
        } else {
            explanation.answers().iter().try_for_each(printing::line)?;
            explanation.withheld_note().into_iter().try_for_each(printing::note)?;
            pack.missing_receipts
                .iter()
                .try_for_each(|id| outln!("MISSING: the cited receipt {id}"))?;
        }
        Ok((holds && pack.missing_receipts.is_empty()).into())
    }

    fn verify_pack(&self, path: &Path) -> Result<Outcome> {
        let envelope =
            Envelope::from_json(inputs::json(path)?).with_context(|| inputs::name(path))?;
        let (mut report, trust) = (Report::default(), self.trust.read()?);
        let pack = Pack::open(&envelope, &inputs::public_keys(&self.key)?, &mut report);
        let checks_receipts = trust.has(Role::Issuer);
        let (ok, checks) = match pack.filter(|_| checks_receipts) {
            Some(pack) => {
                let found = CaseCheck::of(&pack, true, &trust, "independent", report).verification;
                (found.ok, found.checks)
            }
            None => (report.ok(), report.checks),
        };
        if self.json {
            let checks = Json::encode(&checks);
            printing::json(
                object! { "ok": ok, "checks": checks, "receiptsChecked": checks_receipts },
            )?;
        } else if ok && !checks_receipts {
            printing::checks(
                &checks,
                "VERIFIED, but only the pack's own signature; give --trust to check its receipts",
            )?;
        } else {
            printing::checks(&checks, printing::verified(ok))?;
        }
        Ok(ok.into())
    }
}
