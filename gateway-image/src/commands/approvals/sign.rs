//! `custody approvals sign`

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use custody_evidence::approval::{ActionFields, Approval, Call};
use custody_evidence::{Envelope, Time};
use custody_plumbing::files;

use crate::outcome::Outcome;
use crate::{inputs, printing};

#[derive(clap::Args)]
pub struct Args {
    /// Your private key
    #[arg(long, value_name = "FILE", env = "CUSTODY_APPROVER_KEY")]
    key: PathBuf,
    /// The principal of the agent's grant
    #[arg(long, value_name = "NAME")]
    principal: String,
    /// The agent that will make the call
    #[arg(long, value_name = "NAME")]
    agent: String,
    /// The tool that will be called
    #[arg(long, value_name = "NAME")]
    tool: String,
    /// A JSON file with the call's exact arguments
    #[arg(long, value_name = "FILE")]
    args: PathBuf,
    /// The argument with the amount, if the rule's `fields` names one
    #[arg(long, value_name = "NAME")]
    amount_field: Option<String>,
    /// The argument with the currency, if the rule's `fields` names one
    #[arg(long, value_name = "NAME")]
    currency_field: Option<String>,
    /// The argument with the beneficiary, if the rule's `fields` names one
    #[arg(long, value_name = "NAME")]
    beneficiary_field: Option<String>,
    /// How long the approval is valid
    #[arg(long, value_name = "SECONDS", default_value_t = 900, value_parser = clap::value_parser!(u32).range(1..))]
    lifetime: u32,
    /// Add your signature to a first approver's file, after checking that it is for this call
    #[arg(long, value_name = "FILE", conflicts_with = "lifetime")]
    countersign: Option<PathBuf>,
    /// Where to write the approval [default: standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

impl Args {
    pub fn run(self) -> Result<Outcome> {
        let (key, args) = (inputs::private_key(&self.key)?, inputs::json(&self.args)?);
        ensure!(
            args.as_object().is_some(),
            "{}: expected a JSON object of the call's arguments",
            self.args.display()
        );
        let fields = ActionFields {
            amount: self.amount_field,
            currency: self.currency_field,
            beneficiary: self.beneficiary_field,
        };
        let (principal, agent, tool) = (&self.principal, &self.agent, &self.tool);
        let call = Call { principal, agent, tool, args: &args, fields: Some(&fields) };
        let envelope = match &self.countersign {
            None => {
                let lifetime = Duration::from_secs(self.lifetime.into());
                Approval::of(&call, Time::now(), lifetime)?.sign(&key)
            }
            Some(path) => {
                let read = Envelope::from_json(inputs::json(path)?);
                let mut envelope = read.with_context(|| inputs::name(path))?;
                let approval = Approval::read(&envelope).and_then(|it| it.binds(&call));
                approval.with_context(|| inputs::name(path))?;
                envelope.countersign(&key);
                envelope
            }
        };
        let text = envelope.to_json().to_pretty();
        match &self.out {
            Some(path) => files::replace(path, text)?,
            None => printing::text(text)?,
        }
        Ok(Outcome::Success)
    }
}
