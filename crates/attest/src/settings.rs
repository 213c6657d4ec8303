//! Installs and removes our hooks in an agent's settings file, and preserves the rest of the file.
//!
//! A [`Change`] is worked out without writing, so that a command can refuse before it has touched
//! any file.

use std::path::{Path, PathBuf};
use std::{env, fs};

use custody_evidence::{Json, Object, Time, object};
use custody_plumbing::files;

use crate::indent::indented;
use crate::{Agent, Error, Home};

/// One agent's settings file.
#[derive(Clone, Debug)]
pub struct SettingsFile {
    /// The agent that reads it.
    pub agent: Agent,
    /// Where it is, or would be.
    pub path: PathBuf,
}

/// New text for a settings file.
#[derive(Debug)]
pub struct Change {
    path: PathBuf,
    /// The whole new file.
    pub text: String,
}

impl SettingsFile {
    /// The file that applies to all of a user's projects.
    pub fn of_user(agent: Agent, home: &Home) -> Self {
        let (variable, directory, name) = match agent {
            Agent::ClaudeCode => ("CLAUDE_CONFIG_DIR", ".claude", "settings.json"),
            Agent::Codex => ("CODEX_HOME", ".codex", "hooks.json"),
        };
        // These variables apply only to the user's real home directory, not to `CUSTODY_ATTEST_HOME`.
        let moved = env::var_os(variable)
            .filter(|it| !it.is_empty() && env::home_dir().as_ref() == Some(&home.0));
        Self { agent, path: moved.map_or_else(|| home.0.join(directory), PathBuf::from).join(name) }
    }

    /// The file that applies to the project at `root`.
    pub fn of_project(agent: Agent, root: &Path) -> Self {
        let name = match agent {
            Agent::ClaudeCode => ".claude/settings.local.json",
            Agent::Codex => ".codex/hooks.json",
        };
        Self { agent, path: root.join(name) }
    }

    /// Whether it has any hook of ours.
    pub fn has_hooks(&self) -> Result<bool, Error> {
        Ok(self.uninstall()?.is_some())
    }

    /// The change that makes the agent run `program` for its events; `None` if it already does.
    pub fn install(&self, program: &str) -> Result<Option<Change>, Error> {
        let command = format!("{}{}", shell_quote(program), self.arguments());
        self.edit(|events| {
            for hook in self.agent.hooks() {
                let ours = object! { "type": "command", "command": &command, "timeout": hook.timeout_seconds };
                let group = Json::from(Object::new().with_some("matcher", hook.matcher).with("hooks", vec![ours]));
                let mut groups = events[hook.event].items().to_vec();
                if !groups.contains(&group) {
                    groups = self.without_ours(&groups);
                    groups.push(group);
                }
                events.insert(hook.event, groups);
            }
        })
    }

    /// The change that removes our hooks and no others; `None` if there are none.
    pub fn uninstall(&self) -> Result<Option<Change>, Error> {
        self.edit(|events| {
            for hook in self.agent.hooks() {
                match self.without_ours(events[hook.event].items()) {
                    rest if rest == events[hook.event].items() => {}
                    rest if rest.is_empty() => drop(events.remove(hook.event)),
                    rest => events.insert(hook.event, rest),
                }
            }
        })
    }

    fn arguments(&self) -> String {
        format!(" attest hook --agent {}", self.agent)
    }

    fn without_ours(&self, groups: &[Json]) -> Vec<Json> {
        let is_ours = |hook: &Json| {
            hook["command"].as_str().is_some_and(|it| it.ends_with(&self.arguments()))
        };
        let rest_of = |group: &Json| {
            let hooks = group["hooks"].items();
            let others: Vec<_> = hooks.iter().filter(|hook| !is_ours(hook)).collect();
            match others.len() {
                count if count == hooks.len() => Some(group.clone()),
                0 => None,
                _ => Some(group.as_object()?.clone().with("hooks", others).into()),
            }
        };
        groups.iter().filter_map(rest_of).collect()
    }

    /// Lets `change` work on the `hooks` object, and keeps all else, with the file's indentation.
    fn edit(&self, change: impl FnOnce(&mut Object)) -> Result<Option<Change>, Error> {
        let old_text = files::read_text_if_present(&self.path)?.unwrap_or_default();
        let mut settings = self.parse(&old_text).map_err(|problem| {
            let advice = "mend the file and try again. Nothing was changed";
            Error::content(&self.path, format!("{problem}; {advice}"))
        })?;
        let old = settings.child("hooks").clone();
        change(settings.child("hooks"));
        match settings.child("hooks") {
            new if *new == old => return Ok(None),
            new if new.is_empty() => drop(settings.remove("hooks")),
            _ => {}
        }
        let mut margins =
            old_text.lines().map(|line| &line[..line.len() - line.trim_start().len()]);
        let text = indented(&settings.into(), margins.find(|it| !it.is_empty()).unwrap_or("  "));
        let text = if old_text.contains("\r\n") { text.replace('\n', "\r\n") } else { text };
        Ok(Some(Change { path: self.path.clone(), text }))
    }

    fn parse(&self, text: &str) -> Result<Object, String> {
        if text.trim().is_empty() {
            return Ok(Object::new());
        }
        let settings = Json::parse(text).map_err(|error| error.to_string())?;
        let events = &settings["hooks"];
        if !events.is_null() && events.as_object().is_none() {
            return Err("`hooks` must be an object".into());
        }
        let is_not_list =
            |event: &&str| !events[event].is_null() && events[event].as_array().is_none();
        if let Some(event) = self.agent.hooks().into_iter().map(|hook| hook.event).find(is_not_list)
        {
            return Err(format!("`hooks.{event}` must be a list"));
        }
        settings.into_object().ok_or_else(|| "it must hold a JSON object".into())
    }
}

impl Change {
    /// Replaces the file in one step, and returns the path of the copy of what it held.
    pub fn apply(&self) -> Result<Option<PathBuf>, Error> {
        // A link into a repository of dotfiles stays a link.
        let Ok(target) = fs::canonicalize(&self.path) else {
            files::public::create(&self.path, &self.text)?;
            return Ok(None);
        };
        let backup = self.path.with_added_extension(format!("bak-{}", Time::now().millis()));
        files::create(&backup, files::read(&target)?)?;
        files::public::replace(&target, &self.text)?;
        Ok(Some(backup))
    }
}

/// Quotes `text`, since agents run a hook's command through a shell.
fn shell_quote(text: &str) -> String {
    if text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte)) {
        return text.to_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}
