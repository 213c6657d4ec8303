//! `custody grant`

use std::collections::HashSet;
use std::convert::Infallible;
use std::path::PathBuf;
use std::slice;
use std::time::Duration;

use anyhow::{Result, ensure};
use custody_evidence::grant::{Claims, Credential, Holder, Limits};
use custody_evidence::{Time, pattern};
use custody_plumbing::files;
use custody_protocol::upstream::Kind;

use crate::commands::gateway::tools::GatewayArgs;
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
    #[command(flatten, next_help_heading = "Whose tools a pattern in --scopes stands for")]
    gateway: GatewayArgs,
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
    /// The tools that the agent may call, separated by commas. A pattern such as read_* is expanded now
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
    pub async fn run(mut self) -> Result<Outcome> {
        if self.grant.scopes.iter().any(|scope| pattern::has_wildcard(scope)) {
            ensure!(
                self.gateway.is_given(),
                "a signed grant has no wildcard; to have a pattern expanded, name the gateway with --config or -f"
            );
            let tools = self.gateway.tools().await?;
            let callable = tools.iter().filter(|tool| tool.kind != Kind::Instructions);
            self.grant
                .expand_scopes(&Vec::from_iter(callable.map(|tool| tool.name.to_string())))?;
        }
        let now = Time::now();
        self.grant.write(self.grant.claims(&self.principal, now, now.plus(DEFAULT_TTL))?)
    }
}

impl GrantArgs {
    /// Puts those of `tools` that a pattern matches in its place. Verifiers know only exact scopes.
    pub fn expand_scopes(&mut self, tools: &[String]) -> Result<()> {
        let mut names = Vec::new();
        for scope in &self.scopes {
            let known = if pattern::has_wildcard(scope) { tools } else { slice::from_ref(scope) };
            let matched: Vec<_> =
                known.iter().filter(|name| pattern::matches(scope, name)).collect();
            ensure!(
                !matched.is_empty(),
                "the scope {scope:?} matches none of the tools that can be granted"
            );
            names.extend(matched.into_iter().cloned());
        }
        let mut seen = HashSet::new();
        self.scopes = names.into_iter().filter(|name| seen.insert(name.clone())).collect();
        Ok(())
    }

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

fn scope(text: &str) -> Result<String, Infallible> {
    Ok(text.trim().to_owned())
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
