//! The two files of a standalone gateway that its console may change: the policy and the revocations.

use std::collections::HashMap;
use std::io::Write;
use std::path::PathBuf;

use axum::http::StatusCode;
use custody_config::{Checker, Config};
use custody_evidence::{Digest, Json, Object, Secret, Time, object};
use custody_plumbing::files::{self, FileError};
use custody_policy::{Policy, Rules};
use custody_store::Filter;
use custody_web::HttpError;
use parking_lot::Mutex;

use super::Console;
use super::server::Answer;
use crate::simulate::{Proposal, Simulation};
use crate::source::PAGE;
use crate::standalone::{Confirmation, Gateway};

const JOURNAL: &str = "console-audit.jsonl";

/// A standalone gateway, to be edited. The gateway itself notices the changed files.
pub struct Workbench {
    /// Its `gateway.json`.
    pub config: PathBuf,
    /// What a caller must show.
    pub token: Secret,
    /// Where the journal of changes is kept.
    pub state_dir: PathBuf,
    /// Its address, to ask how it is.
    pub gateway_url: Option<url::Url>,
    /// Compares the config and a proposed policy with the upstreams.
    pub checker: Box<dyn Checker>,
}

pub(super) fn bad(error: impl ToString) -> HttpError {
    HttpError(StatusCode::BAD_REQUEST, error.to_string())
}

fn broken(error: impl ToString) -> HttpError {
    HttpError(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
}

/// Why saving `policy` should be confirmed, if it should.
pub(super) fn hazard(policy: &Policy) -> Option<&'static str> {
    let mut permits = policy.rules().iter().filter(|rule| rule.permits()).peekable();
    match permits.peek() {
        None => Some("this policy has no permit rule, so it denies every call"),
        Some(_) => permits
            .any(|rule| rule.is_unconditional())
            .then_some("this policy has a permit with no tool and no condition"),
    }
}

impl Workbench {
    pub(super) fn read_config(&self) -> Answer<Config> {
        Config::read(&self.config).map_err(broken)
    }

    pub(super) fn policy_text(&self) -> Answer<String> {
        files::read_text(self.read_config()?.policy_file()).map_err(broken)
    }

    /// Compiles `text` with the gateway's candidate, and runs its test cases, as the gateway would.
    pub(super) fn validate(&self, text: &str) -> Answer<Rules> {
        self.read_config()?.rules_with(text).map_err(bad)
    }

    /// What `custody check --connect` would say of `policy`, after its hazard.
    pub(super) async fn warnings(&self, policy: &Policy) -> Answer<Vec<String>> {
        let config = self.read_config()?;
        let of_rules = self.checker.rule_warnings(&config, policy).await.unwrap_or_else(|why| {
            vec![format!("the rules were not compared with the upstreams' tools: {why}")]
        });
        Ok(hazard(policy).map(str::to_owned).into_iter().chain(of_rules).collect())
    }

    pub(super) async fn simulate(&self, console: &Console, text: &str) -> Answer<Simulation> {
        let rules = self.validate(text)?;
        let proposal = Proposal {
            policy: &rules.enforced,
            verifier: &console.verifier,
            disclosures: HashMap::new(),
        };
        Ok(proposal.run(&console.source, Filter::default()).await?)
    }

    /// Replaces the policy, if its file still has the `expected` digest, and waits for the gateway.
    pub(super) async fn save(
        &self,
        text: &str,
        expected: Digest,
        confirmed: bool,
    ) -> Answer<(Digest, Confirmation)> {
        let (config, since) = (self.read_config()?, Time::now());
        let digest = self.write_policy(text, expected, confirmed)?;
        Ok((digest, Gateway(&config).confirm_policy(digest, since).await))
    }

    fn write_policy(&self, text: &str, expected: Digest, confirmed: bool) -> Answer<Digest> {
        static TURN: Mutex<()> = Mutex::new(());
        let rules = self.validate(text)?;
        let _turn = TURN.lock();
        if Digest::of(self.policy_text()?) != expected {
            return Err(HttpError(
                StatusCode::CONFLICT,
                "the policy's file has changed since you read it; load it again".into(),
            ));
        }
        if let Some(hazard) = hazard(&rules.enforced).filter(|_| !confirmed) {
            return Err(bad(format!("{hazard}; confirm to save it")));
        }
        files::public::replace(self.read_config()?.policy_file(), text).map_err(broken)?;
        let digest = Digest::of(text);
        self.note(object! { "action": "policy.save", "digest": digest, "previous": expected })
            .map(|()| digest)
    }

    pub(super) fn note(&self, change: Object) -> Answer<()> {
        let path = self.state_dir.join(JOURNAL);
        files::create_dir(&self.state_dir).map_err(broken)?;
        let append = || {
            let mut file = files::options().create(true).append(true).open(&path)?;
            file.write_all(format!("{}\n", change.with("at", Time::now())).as_bytes())?;
            file.sync_data()
        };
        append().map_err(FileError::at("note a change, which was made, in", &path)).map_err(broken)
    }

    /// The changes that were made here, newest first.
    pub(super) fn journal(&self) -> Answer<Vec<Json>> {
        let text = files::read_text_if_present(self.state_dir.join(JOURNAL))
            .map_err(broken)?
            .unwrap_or_default();
        Ok(text.lines().rev().filter_map(|line| Json::parse(line).ok()).take(PAGE).collect())
    }
}
