//! `custody attest hook`

use std::env;
use std::io::{self, Read, Write};
use std::time::Duration;

use anyhow::ensure;
use custody_attest::{Agent, Config, Home, HookEnv, outbox};
use custody_evidence::object;

use crate::help::one_of;
use crate::outcome::Outcome;
use crate::printing;

/// This is less than the three seconds that Codex allows its last hook.
const LOG_FLUSH_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_EVENT_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// The agent that sends the event
    #[arg(long, value_name = "NAME", value_parser = one_of(Agent::ALL, Agent::as_str))]
    agent: Agent,
}

impl Args {
    /// Always succeeds, because an agent takes any other exit status as an order to stop or to retry.
    pub async fn run(self) -> Outcome {
        match Home::from_env() {
            Ok(home) => self
                .record(&home)
                .await
                .unwrap_or_else(|error| home.log_error(format_args!("{error:#}"))),
            Err(error) => tracing::error!("{error}"),
        }
        Outcome::Success
    }

    async fn record(&self, home: &Home) -> anyhow::Result<()> {
        let mut input = Vec::new();
        let size = io::stdin().take(MAX_EVENT_BYTES + 1).read_to_end(&mut input)? as u64;
        ensure!(size <= MAX_EVENT_BYTES, "an event of more than 64 MiB is not recorded");
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let hook_env = HookEnv {
            project: variable("CLAUDE_PROJECT_DIR").map(Into::into),
            model: variable("ANTHROPIC_MODEL"),
        };
        let outcome = custody_attest::hook(home, self.agent, &input, &hook_env)?;
        if let Some(notice) = outcome.notice {
            writeln!(printing::stdout(), "{}", object! { "systemMessage": notice })?;
        }
        if outcome.has_sealed
            && let Some(log) = Config::load(home)?.log
        {
            outbox::flush(home, &log, LOG_FLUSH_TIMEOUT).await?;
        }
        Ok(())
    }
}
