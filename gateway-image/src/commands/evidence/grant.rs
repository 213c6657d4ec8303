//! `custody grant`

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use custody_evidence::Time;
use custody_evidence::grant::{Claims, Credential, Holder, Limits};
use custody_plumbing::files;

use crate::inputs;
use crate::outcome::Outcome;

const DEFAULT_TTL: Duration = Duration::from_hours(24);
/// Beyond this, a year would need more than the format's four digits.
const MAX_HOURS: f64 = 1000.0 * 365.0 * 24.0;

#[derive(clap::Args)]
pub struct Args {
    /// The person or team on whose authority the agent acts
    #[arg(long, value_name = "NAME")]
    principal: String,
    #[command(flatten)]
    grant: GrantArgs,
}

/// The flags that `grant` and `delegate` share.
#[derive(clap::Args)]
pub struct GrantArgs {
    /// The private key that signs the grant
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// The name of the agent
    #[arg(long, value_name = "NAME")]
    agent: String,
    /// The exact names of the tools that the agent may call, separated by commas
    #[arg(long, value_name = "TOOL", required = true, value_delimiter = ',', value_parser = scope)]
    scopes: Vec<String>,
    /// How long the grant is valid, such as 8 or 0.5 [default: 24, or until the parent expires]
    #[arg(long = "ttl-hours", value_name = "HOURS", value_parser = hours)]
    ttl: Option<Duration>,
    /// The agent's public key, with which it may delegate
    #[arg(long, value_name = "FILE")]
    agent_key: Option<PathBuf>,
    /// The maximum number of calls in one minute
    #[arg(long, value_name = "N")]
    calls_per_minute: Option<u32>,
    /// The maximum number of calls in total
    #[arg(long, value_name = "N")]
    total_calls: Option<u32>,
    /// Let this Kubernetes ServiceAccount present the grant, in place of a secret in the file
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = service_account)]
    service_account: Option<Holder>,
    /// The grant file to write. It holds the agent's secret, so only you may read it
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

impl Args {
    pub fn run(self) -> Result<Outcome> {
        let now = Time::now();
        self.grant.write(self.grant.claims(&self.principal, now, now.plus(DEFAULT_TTL))?)
    }
}

impl GrantArgs {
    /// The claims of a grant from `start`, which ends at `default_end` unless a TTL was given.
    pub fn claims(&self, principal: &str, start: Time, default_end: Time) -> Result<Claims> {
        let end = self.ttl.map_or(default_end, |ttl| start.plus(ttl));
        let limits =
            Limits { calls_per_minute: self.calls_per_minute, total_calls: self.total_calls };
        Ok(Claims {
            agent_key: self.agent_key.as_deref().map(inputs::public_key).transpose()?,
            holder: self.service_account.clone(),
            limits: Some(limits).filter(|limits| *limits != Limits::default()),
            ..Claims::new(principal, &self.agent, self.scopes.clone(), start, end)
        })
    }

    /// Signs `claims` and writes the grant file.
    pub fn write(&self, claims: Claims) -> Result<Outcome> {
        let key = inputs::private_key(&self.key)?;
        let credential = match claims.holder {
            Some(_) => Credential { envelope: claims.sign(&key)?, secret: None },
            None => Credential::issue(claims, &key)?,
        };
        files::replace(&self.out, credential.to_file().expose())?;
        outln!("wrote {}", self.out.display())?;
        Ok(Outcome::Success)
    }
}

fn scope(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        "*" => Err("a scope is a tool's exact name; there is no wildcard"),
        name => Ok(name.to_owned()),
    }
}

fn hours(text: &str) -> Result<Duration, &'static str> {
    let hours = text.parse::<f64>().ok().filter(|hours| *hours > 0.0 && *hours <= MAX_HOURS);
    hours
        .map(|hours| Duration::from_secs_f64(hours * 3600.0))
        .ok_or("give a positive number of hours, such as 8 or 0.5")
}

fn service_account(text: &str) -> Result<Holder, &'static str> {
    let parts =
        text.split_once('/').filter(|(namespace, name)| !namespace.is_empty() && !name.is_empty());
    let (namespace, name) =
        parts.ok_or("give a namespace and a name, such as shop/support-agent")?;
    Ok(Holder::ServiceAccount { namespace: namespace.into(), name: name.into() })
}
