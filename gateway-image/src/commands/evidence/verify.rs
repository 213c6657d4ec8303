//! `custody verify`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use custody_evidence::receipt::Bundle;
use custody_evidence::receipt::field::{self, Field};
use custody_evidence::upstream::Provider;
use custody_evidence::verify::{Options, Report, Verifier};
use custody_evidence::{Envelope, Json, Secret, object};
use custody_plumbing::files;
use custody_review::Logs;

use super::bulk;
use super::logs::{Addresses, LogArgs};
use super::printing;
use super::trust::{CaptureArgs, TrustArgs};
use crate::commands::review::filters::PeriodArgs;
use crate::commands::verifier::run_receipt;
use crate::inputs;
use crate::outcome::Outcome;

/// The most characters of a value that the list of fields shows.
const VALUE_CHARS: usize = 160;

/// The members of a predicate that a report lists.
const FIELDS: [Field; 8] = [
    field::PRINCIPAL_ID.untyped(),
    field::AGENT_ID.untyped(),
    field::CALLER_KIND.untyped(),
    field::MODEL_ID.untyped(),
    field::TOOL_NAME.untyped(),
    field::ARGS,
    field::POLICY_DECISION.untyped(),
    field::EXECUTION_STATUS.untyped(),
];

#[derive(clap::Args)]
pub struct Args {
    /// A gateway receipt, a run receipt, a directory of receipts, or the output of `custody export`
    path: PathBuf,
    /// A disclosure of values that the receipt withholds, as `custody reveal` writes
    #[arg(long, value_name = "FILE")]
    disclose: Option<PathBuf>,
    #[command(flatten)]
    capture: CaptureArgs,
    /// The variable with the secret of a Stripe webhook
    #[arg(long, value_name = "VARIABLE")]
    stripe_secret_env: Option<String>,
    /// The variable with the secret of a GitHub webhook
    #[arg(long, value_name = "VARIABLE")]
    github_secret_env: Option<String>,
    /// Fail unless a gateway in strict mode issued the receipt
    #[arg(long)]
    require_strict: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten, next_help_heading = "The period that an export must cover")]
    period: PeriodArgs,
    #[command(flatten)]
    trust: TrustArgs,
    #[command(flatten)]
    logs: LogArgs,
}

impl Args {
    pub async fn run(self) -> Result<Outcome> {
        if run_receipt::is_at(&self.path) {
            return self.verify_run();
        }
        let mut trust = self.trust.read_with_issuer()?;
        let logs = self.logs.open(Addresses::default())?;
        let pinned = trust.keys.len();
        logs.add_published_keys(&mut trust).await?;
        let has_fetched_keys = trust.keys.len() > pinned;
        let options = Options {
            provider_secrets: self.provider_secrets()?,
            capture_keys: self.capture.read()?,
            log: logs.copy.clone(),
            require_strict: self.require_strict,
        };
        let verifier = Verifier::with_options(trust, options);
        let (period, is_export) =
            (self.period.period()?, custody_review::export::is_export(&self.path));
        ensure!(
            is_export || period.from.or(period.to).is_none(),
            "--from and --to apply only to an export"
        );
        if !self.path.is_dir() {
            return self.verify_one(&verifier, &logs).await;
        }
        ensure!(self.disclose.is_none(), "--disclose is for one receipt; name its file");
        ensure!(
            is_export || !self.demands_witnesses(&logs),
            "a plain directory holds no countersignatures; make an export with `custody export`"
        );
        bulk::verify(&self.path, &verifier, period, self.json, has_fetched_keys).await
    }

    /// Whether the user asked for witnesses. A receipt's own head is never countersigned, so the
    /// witnesses in a trust file alone do not count.
    fn demands_witnesses(&self, logs: &Logs) -> bool {
        !logs.witnesses.is_empty() || self.trust.demands_witnesses()
    }

    /// Flags that cannot apply to a run receipt are rejected, so that it never passes a check that
    /// was not made.
    fn verify_run(&self) -> Result<Outcome> {
        let asks_more = self.require_strict || self.logs != LogArgs::default();
        anyhow::ensure!(
            !asks_more,
            "this is a run receipt; --require-strict, --log and the URLs of logs and witnesses apply to a gateway's"
        );
        run_receipt::verify(&self.path, &self.trust, self.json)
    }

    fn provider_secrets(&self) -> Result<Vec<(Provider, Secret)>> {
        let named = [
            (Provider::Stripe, &self.stripe_secret_env),
            (Provider::GitHub, &self.github_secret_env),
        ];
        let named =
            named.into_iter().filter_map(|(provider, name)| Some((provider, name.as_ref()?)));
        let read = |name| files::required_env(name, "the webhook's secret").map(Secret::new);
        named.map(|(provider, name)| Ok((provider, read(name)?))).collect()
    }

    async fn verify_one(&self, verifier: &Verifier, logs: &Logs) -> Result<Outcome> {
        let bundle = inputs::json(&self.path)?;
        let disclosure = self.disclose.as_deref().map(inputs::json).transpose()?;
        let mut report = verifier.disclosed(&bundle, disclosure.as_ref());
        if report.head.is_some() && self.demands_witnesses(logs) {
            let head = Envelope::from_json(Bundle::tree_head_in(&bundle).clone())?;
            logs.check_witnessed("tree head covered by a witness", verifier, &head, &mut report)
                .await?;
        }
        if self.json {
            let checks = Json::encode(&report.checks);
            printing::json(
                object! { "ok": report.ok(), "checks": checks, "statement": &report.statement },
            )?;
        } else {
            printing::checks(&report.checks, printing::verified(report.ok()))?;
            print_fields(&report)?;
        }
        Ok(report.ok().into())
    }
}

/// Prints the fields of a verified receipt, each with its provenance.
fn print_fields(report: &Report) -> Result<()> {
    let Some(predicate) = report.predicate().filter(|_| report.ok()) else { return Ok(()) };
    let parts =
        FIELDS.map(|it| (it.path().join("."), predicate.json(it), predicate.provenance(it)));
    let facts = predicate.facts().map(|(name, fact)| {
        (format!("facts.{name}"), fact.json(field::FACT_VALUE), fact.json(field::PROVENANCE))
    });
    printing::line("")?;
    for (name, value, provenance) in parts.into_iter().chain(facts) {
        let value = match value {
            Json::Null => continue,
            Json::String(text) => text.to_string(),
            other => other.to_compact(),
        };
        let provenance = provenance.as_str().unwrap_or_default();
        let more = if value.chars().count() > VALUE_CHARS { "…" } else { "" };
        outln!("{name:<18} {provenance:<9} {value:.VALUE_CHARS$}{more}")?;
    }
    Ok(())
}
