//! Loads the files of a policy, its candidate and its tests, and reloads them when they change.

use std::io::Write;
use std::path::{Path, PathBuf};

use custody_evidence::{Digest, Json, Object, Time, object};
use custody_plumbing::files::{self, FileError};
use custody_policy::{Rules, RulesError, Sources};
use custody_settings::{AtField, FieldError, Settings};

use crate::watched_file::WatchedFile;

/// The files of a policy, its candidate and its tests.
pub struct PolicyFiles {
    policy: WatchedFile,
    candidate: Option<WatchedFile>,
    tests: Option<WatchedFile>,
    /// The file in which each reload and each failed reload is recorded.
    journal: Option<PathBuf>,
    /// What the tests run under. No secret in them is resolved.
    settings: Box<Settings>,
}

impl PolicyFiles {
    pub(crate) fn new(
        policy: PathBuf,
        candidate: Option<PathBuf>,
        tests: Option<PathBuf>,
        journal: Option<PathBuf>,
        settings: &Settings,
    ) -> Self {
        Self {
            policy: WatchedFile::new(policy),
            candidate: candidate.map(WatchedFile::new),
            tests: tests.map(WatchedFile::new),
            journal,
            settings: settings.clone().into(),
        }
    }

    /// Reads and compiles the files.
    pub fn load(&mut self) -> Result<Rules, FieldError> {
        self.read_changes();
        self.compile()
    }

    /// The rules that a reload would give if the policy's file held `policy`.
    pub fn load_with(&mut self, policy: &str) -> Result<Rules, FieldError> {
        self.read_changes();
        self.compile_with(policy.to_owned())
    }

    /// The error with which a gateway failed, at `since` or later, to reload the policy with this
    /// digest.
    pub fn reload_error(&self, digest: Digest, since: Time) -> Option<String> {
        let journal = files::read_text(self.journal.as_ref()?).ok()?;
        let last = Json::parse(journal.lines().last()?).ok()?;
        let is_ours =
            last["to"].parse_str() == Some(digest) && last["at"].parse_str() >= Some(since);
        last["errors"].items().first()?.as_str().filter(|_| is_ours).map(str::to_owned)
    }

    /// Returns the new rules if a file has changed and they are valid. `in_force` is the digest of the
    /// policy that they would replace.
    pub fn reload(&mut self, in_force: Digest) -> Option<Rules> {
        if !self.read_changes() {
            return None;
        }
        let line = object! {
            "at": Time::now(),
            "file": self.policy.path().display().to_string(),
            "from": in_force,
            "to": self.policy.content().iter().flatten().next().map(Digest::of),
        };
        match self.compile() {
            Ok(rules) => {
                let warnings: Vec<_> = rules
                    .enforced
                    .warnings(&self.settings)
                    .iter()
                    .map(ToString::to_string)
                    .collect();
                tracing::info!(digest = %rules.enforced.digest(), "policy reloaded");
                self.write_journal(
                    line.with("event", "reloaded")
                        .with_some("warnings", Some(warnings).filter(|all| !all.is_empty())),
                );
                Some(rules)
            }
            Err(error) => {
                tracing::error!("POLICY NOT RELOADED, the one in force stays: {error}");
                self.write_journal(
                    line.with("event", "refused").with("errors", vec![error.to_string()]),
                );
                None
            }
        }
    }

    fn read_changes(&mut self) -> bool {
        let files =
            [&mut self.policy].into_iter().chain(&mut self.candidate).chain(&mut self.tests);
        files.fold(false, |changed, file| file.refresh() | changed)
    }

    fn compile(&self) -> Result<Rules, FieldError> {
        self.compile_with(text(&self.policy).at("policyFile")?)
    }

    fn compile_with(&self, policy: String) -> Result<Rules, FieldError> {
        let sources = Sources {
            policy,
            candidate: self.candidate.as_ref().map(text).transpose().at("cedar.candidate")?,
            tests: self.tests.as_ref().map(text).transpose().at("cedar.tests")?,
        };
        Rules::compile(&sources, &self.settings).map_err(|error| match error {
            RulesError::Settings(error) => error,
            RulesError::Policy(_) => FieldError::new("policyFile", error),
            RulesError::Candidate(_) => FieldError::new("cedar.candidate", error),
            RulesError::Tests(_) | RulesError::Failed(_) => FieldError::new("cedar.tests", error),
        })
    }

    fn write_journal(&self, line: Object) {
        if let Some(Err(error)) =
            self.journal.as_ref().map(|path| append(path, &format!("{line}\n")))
        {
            tracing::warn!("{error}");
        }
    }
}

fn text(file: &WatchedFile) -> Result<String, String> {
    file.content().clone()?.ok_or_else(|| format!("{} does not exist", file.path().display()))
}

fn append(path: &Path, line: &str) -> Result<(), FileError> {
    files::create_dir(files::parent_of(path))?;
    let file = files::options().create(true).append(true).open(path);
    file.and_then(|mut file| file.write_all(line.as_bytes()))
        .map_err(FileError::at("append to", path))
}
