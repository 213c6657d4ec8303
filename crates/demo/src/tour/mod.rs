//! The steps of `custody demo`. Each does something real, prints the result, and checks it.

mod services;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use custody_evidence::encoding::base64;
use custody_evidence::receipt::Bundle;
use custody_evidence::receipt::{Predicate, field};
use custody_evidence::verify::{Report, Verifier};
use custody_evidence::{Json, object};
use custody_log_client::witness::Verdict;
use custody_plumbing::files;
use tokio::process::Command;

use services::Services;

struct Tour<'a> {
    program: &'a Path,
    services: Services,
    out: &'a mut dyn Write,
}

/// Runs the demo in the empty directory `dir`, and prints to `out`. `program` is `custody`.
pub async fn tour(program: &Path, dir: &Path, out: &mut dyn Write) -> Result<()> {
    let mut tour = Tour { program, services: Services::start(program, dir).await?, out };
    let outcome = tour.run().await;
    tour.services.stop().await;
    outcome
}

impl Tour<'_> {
    async fn run(&mut self) -> Result<()> {
        writeln!(self.out, "A shop, a gateway, a log and a witness are running on this machine.")?;
        writeln!(
            self.out,
            "user_456 has granted support-agent refunds; the policy caps each at 1000.00."
        )?;
        let allowed = self.refund("1. The agent refunds 25.00", 2500, true).await?;
        self.refund("2. The agent tries 5000.00", 500_000, false).await?;
        self.revoke().await?;
        self.refund("3. user_456 revokes the grant, and the agent tries 25.00 again", 2500, false)
            .await?;
        self.witness().await?;
        let forged = self.tamper(&allowed)?;
        self.print_next_steps(&allowed, &forged)
    }

    /// Returns the receipt's file.
    async fn refund(&mut self, title: &str, cents: u64, should_run: bool) -> Result<PathBuf> {
        let refunds = |services: &Services| services.shop.ledger()["refunds"].as_u64();
        let before = refunds(&self.services);
        let arguments = object! { "customer_id": "cust_123", "amount": cents };
        let result = self.services.call("stripe.refund", &arguments).await?;
        let has_run = refunds(&self.services) != before;
        let id = result["_meta"]["agent-custody/receipt"]
            .as_str()
            .context("the answer names no receipt")?;
        let file = self.services.dir.join(format!("receipts/{id}.json"));
        let report = self.verify(&file)?;

        let answer = result["content"].items().first().and_then(|item| item["text"].as_str());
        writeln!(self.out, "\n{title}\n   answer   {}", answer.unwrap_or_default())?;
        if let Some(rule) = Predicate::of(&report.statement).strings(field::POLICY_RULES).next() {
            writeln!(self.out, "   rule     {rule}")?;
        }
        let effect = if has_run { "made the refund" } else { "never saw the call" };
        writeln!(self.out, "   shop     {effect}")?;
        writeln!(self.out, "   receipt  {}", verdict(&report))?;
        ensure!(has_run == should_run && report.ok(), "that is not what should have happened");
        Ok(file)
    }

    async fn revoke(&self) -> Result<()> {
        let mut command = Command::new(self.program);
        let words = ["revoke", "--config", "gateway.json", "--grant", "grant.json"];
        let output = command.args(words).current_dir(&self.services.dir).output().await?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    }

    async fn witness(&mut self) -> Result<()> {
        writeln!(
            self.out,
            "\n4. The witness checks the log, so that its history cannot be rewritten unseen"
        )?;
        match self.services.witness().await? {
            Verdict::Countersigned(size) => {
                Ok(writeln!(self.out, "   witness  countersigned a tree of {size} entries")?)
            }
            other => bail!("the witness says: {other}"),
        }
    }

    /// Returns the forgery's file.
    fn tamper(&mut self, receipt: &Path) -> Result<PathBuf> {
        let bundle = Bundle::parse(files::read(receipt)?)?;
        let payload = str::from_utf8(bundle.envelope.payload())?
            .replace(r#""amount":2500"#, r#""amount":25"#);
        let mut forgery = bundle.to_json();
        *forgery.at_mut(["envelope", "payload"]).context("a bundle has a payload")? =
            base64(payload).into();
        let file = self.services.dir.join("tampered.json");
        files::create(&file, forgery.to_pretty())?;

        let report = self.verify(&file)?;
        writeln!(self.out, "\n5. Somebody edits the first receipt to say 0.25")?;
        writeln!(self.out, "   receipt  {}", verdict(&report))?;
        ensure!(!report.ok(), "the forgery was not caught");
        Ok(file)
    }

    fn verify(&self, file: &Path) -> Result<Report> {
        Ok(Verifier::new(self.services.trust.clone()).bundle(&Json::parse(files::read(file)?)?))
    }

    fn print_next_steps(&mut self, receipt: &Path, forged: &Path) -> Result<()> {
        let (custody, dir) = (self.program.display(), self.services.dir.display());
        let trust = format!("--trust {dir}/trust.json");
        writeln!(self.out, "\nThe keys, the policy and the evidence are in {dir}. Try next:")?;
        writeln!(self.out, "   {custody} verify {} {trust}", receipt.display())?;
        writeln!(self.out, "   {custody} verify {} {trust}", forged.display())?;
        writeln!(self.out, "   {custody} review --receipts {dir}/receipts {trust}")?;
        Ok(writeln!(
            self.out,
            "To set up your own, here or on Kubernetes, follow docs/quickstart.md."
        )?)
    }
}

fn verdict(report: &Report) -> String {
    match report.failing().as_slice() {
        [] => format!("VERIFIED with public keys alone, in {} checks", report.checks.len()),
        failing => format!("NOT VERIFIED: {} fails", failing.join(", ")),
    }
}
