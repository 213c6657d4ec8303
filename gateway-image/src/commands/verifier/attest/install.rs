//! `custody attest init` and `uninstall`

use std::io::Write;
use std::path::PathBuf;
use std::{env, path};

use anyhow::{Context, Result};
use custody_attest::settings::{Change, SettingsFile};
use custody_attest::{Agent, Config, Error, Home, LogConfig};
use custody_plumbing::files;
use url::Url;

use crate::outcome::Outcome;
use crate::{inputs, printing};

/// The flags that select the agents' settings files.
#[derive(clap::Args)]
pub struct SettingsArgs {
    /// Change only the settings of Claude Code
    #[arg(long)]
    claude_code: bool,
    /// Change only the settings of Codex
    #[arg(long)]
    codex: bool,
    /// Change your settings for all projects. This is the default
    #[arg(long, conflicts_with = "project")]
    user: bool,
    /// Change the settings of the project in the current directory
    #[arg(long)]
    project: bool,
    /// Print the new files instead of writing them
    #[arg(long)]
    dry_run: bool,
}

#[derive(clap::Args)]
pub struct Init {
    #[command(flatten)]
    scope: SettingsArgs,
    /// The verifier that links point to [default: a `custody verifier` on this machine]
    #[arg(long, value_name = "URL")]
    verifier_url: Option<Url>,
    /// Append the hash of each seal to this Custody log
    #[arg(long, value_name = "URL", requires = "log_key")]
    log_url: Option<Url>,
    /// That log's public key; may be repeated
    #[arg(long, value_name = "FILE", requires = "log_url")]
    log_key: Vec<PathBuf>,
    /// The file with that log's token. It is read at each seal
    #[arg(long, value_name = "FILE", requires = "log_url")]
    log_token_file: Option<PathBuf>,
    /// Stop appending seals to a log
    #[arg(long, conflicts_with = "log_url")]
    no_log: bool,
}

impl Init {
    pub fn run(self) -> Result<Outcome> {
        let home = Home::from_env()?;
        let config = self.config(Config::load(&home)?)?;
        let program = env::current_exe()?;
        let program = program.to_str().context("this program's path is not UTF-8; move it")?;
        let files = self.scope.change(&home, |file| file.install(program))?;
        if self.scope.dry_run {
            return Ok(Outcome::Success);
        }
        config.save(&home)?;
        home.key()?;
        let mut out = printing::stdout();
        writeln!(out, "readers of your receipts pin {}", home.public_key_file().display())?;
        if files.iter().any(|file| file.agent == Agent::Codex) {
            writeln!(
                out,
                "Codex skips hooks until you have trusted them: run /hooks in an interactive session"
            )?;
        }
        if self.scope.project {
            writeln!(
                out,
                "these files name a path on this machine; keep them out of version control"
            )?;
        }
        Ok(Outcome::Success)
    }

    /// Options that are not given keep their earlier values.
    fn config(&self, old: Config) -> Result<Config> {
        let token_file = self.log_token_file.as_ref().map(path::absolute).transpose()?;
        // An unreadable file should fail here, where the user sees it, and not later in a hook.
        token_file.as_ref().map(files::read_text).transpose()?;
        let keys = inputs::public_keys(&self.log_key)?;
        let log = self.log_url.clone().map(|url| LogConfig { url, keys, token_file });
        Ok(Config {
            verifier_url: self.verifier_url.clone().or(old.verifier_url),
            log: log.or(old.log).filter(|_| !self.no_log),
        })
    }
}

impl SettingsArgs {
    pub fn uninstall(self) -> Result<Outcome> {
        self.change(&Home::from_env()?, SettingsFile::uninstall)?;
        Ok(Outcome::Success)
    }

    /// Plans all changes before it makes any, and returns the files.
    fn change(
        &self,
        home: &Home,
        plan: impl Fn(&SettingsFile) -> Result<Option<Change>, Error>,
    ) -> Result<Vec<SettingsFile>> {
        let files = self.files(home)?;
        let changes: Vec<_> = files.iter().map(plan).collect::<Result<_, _>>()?;
        let mut report = String::new();
        for (file, change) in files.iter().zip(changes) {
            let path = file.path.display();
            report += &match change {
                None => format!("{path} needs no change\n"),
                Some(change) if self.dry_run => format!("{path} would become:\n{}", change.text),
                Some(change) => match change.apply()? {
                    Some(backup) => format!("changed {path}; it was {}\n", backup.display()),
                    None => format!("created {path}\n"),
                },
            };
        }
        printing::text(report)?;
        Ok(files)
    }

    fn files(&self, home: &Home) -> Result<Vec<SettingsFile>> {
        let agents: &[Agent] = match (self.claude_code, self.codex) {
            (true, false) => &[Agent::ClaudeCode],
            (false, true) => &[Agent::Codex],
            _ => &Agent::ALL,
        };
        let root = env::current_dir()?;
        let file = |agent: &Agent| match self.project {
            true => SettingsFile::of_project(*agent, &root),
            false => SettingsFile::of_user(*agent, home),
        };
        Ok(agents.iter().map(file).collect())
    }
}
