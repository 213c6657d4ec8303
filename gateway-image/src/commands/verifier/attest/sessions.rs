//! `custody attest seal`, `link` and `status`

use std::env;
use std::time::Duration;

use anyhow::{Context, Result};
use custody_attest::settings::SettingsFile;
use custody_attest::{Agent, Config, Home, Recorder, Session, outbox};
use url::Url;

use crate::help::one_of;
use crate::outcome::Outcome;
use crate::printing::line;

const LOG_FLUSH_TIMEOUT: Duration = Duration::from_secs(15);
const LISTED_SESSIONS: usize = 10;

/// The flags that select a session.
#[derive(clap::Args)]
pub struct SessionArgs {
    /// Select only a session of this agent
    #[arg(long, value_name = "NAME", value_parser = one_of(Agent::ALL, Agent::as_str))]
    agent: Option<Agent>,
    /// The session with this id [default: the latest in this project, or else the latest of all]
    #[arg(long, value_name = "ID")]
    session: Option<String>,
}

#[derive(clap::Args)]
pub struct Link {
    #[command(flatten)]
    selected: SessionArgs,
    /// The verifier to link to, instead of the one given to `init`
    #[arg(long, value_name = "URL")]
    verifier_url: Option<Url>,
}

impl SessionArgs {
    fn find(&self, home: &Home) -> Result<Option<Session>> {
        let (mut sessions, here) = (Recorder::sessions(home)?, env::current_dir()?);
        sessions.retain(|it| self.agent.is_none_or(|agent| agent == it.agent));
        sessions.retain(|it| self.session.as_ref().is_none_or(|id| *id == it.id));
        Ok(sessions.into_iter().min_by_key(|session| !here.starts_with(&session.root)))
    }

    pub async fn seal(self) -> Result<Outcome> {
        let home = Home::from_env()?;
        let session = self.find(&home)?;
        let session =
            session.context("no such session is on record; see `custody attest status`")?;
        line(describe(&Recorder::seal_now(&home, session)?))?;
        if let Some(log) = Config::load(&home)?.log {
            outbox::flush(&home, &log, LOG_FLUSH_TIMEOUT).await?;
            outln!("no seal waits for {}", log.url)?;
        }
        Ok(Outcome::Success)
    }
}

impl Link {
    pub fn run(self) -> Result<Outcome> {
        let home = Home::from_env()?;
        let session = self.selected.find(&home)?;
        let (session, sealed) = session
            .as_ref()
            .and_then(|it| Some((it, it.sealed.as_ref()?)))
            .context("nothing is sealed yet; finish a turn, or run `custody attest seal`")?;
        let mut config = Config::load(&home)?;
        config.verifier_url = self.verifier_url.or(config.verifier_url);
        let link = custody_attest::Link::new(config.verifier(), sealed).with_source(&session.root);
        line(link.url())?;
        line(link.markdown())?;
        Ok(Outcome::Success)
    }
}

pub fn status() -> Result<Outcome> {
    let (home, here) = (Home::from_env()?, env::current_dir()?);
    for agent in Agent::ALL {
        for file in [SettingsFile::of_user(agent, &home), SettingsFile::of_project(agent, &here)] {
            match file.has_hooks() {
                Ok(true) => outln!("hooks     {agent}: in {}", file.path.display())?,
                Ok(false) => outln!("hooks     {agent}: none in {}", file.path.display())?,
                Err(error) => outln!("hooks     {agent}: {error}")?,
            }
        }
    }
    for (label, path) in [("key", home.public_key_file()), ("errors", home.error_file())] {
        outln!(
            "{label:<9} {}",
            if path.exists() { path.display().to_string() } else { "none".into() }
        )?;
    }
    if let Some(log) = Config::load(&home)?.log {
        outln!("log       {}, seals waiting: {}", log.url, outbox::waiting(&home)?.len())?;
    }
    for session in Recorder::sessions(&home)?.iter().take(LISTED_SESSIONS) {
        outln!("session   {}", describe(session))?;
    }
    Ok(Outcome::Success)
}

fn describe(session: &Session) -> String {
    let receipt = session.sealed.as_ref().map_or("no receipt yet".into(), |sealed| {
        format!("{} · {}", sealed.counts(), session.root.join(sealed.path()).display())
    });
    format!(
        "{} {} · {receipt} · unsealed rows: {}",
        session.agent,
        session.id,
        session.unsealed_rows()
    )
}
