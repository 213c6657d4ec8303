//! Validates and saves a standalone gateway's policy, and keeps an audit log of the changes.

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
use super::server::HttpResult;
use crate::simulate::{Proposal, Simulation};
use crate::source::PAGE;
use crate::standalone::{Confirmation, Gateway};

const AUDIT_LOG: &str = "console-audit.jsonl";

/// Edits the policy and the revocation list of a standalone gateway, which notices the changed files
/// by itself.
pub struct Editor {
    /// Its `gateway.json`.
    pub config: PathBuf,
    /// The token that every request must have.
    pub token: Secret,
    /// The directory of the audit log.
    pub state_dir: PathBuf,
    /// The gateway's address, for its health check.
    pub gateway_url: Option<url::Url>,
    /// Compares the config and a proposed policy with the upstreams.
    pub checker: Box<dyn Checker>,
}

pub(super) fn bad_request(error: impl ToString) -> HttpError {
    HttpError(StatusCode::BAD_REQUEST, error.to_string())
}

fn internal_error(error: impl ToString) -> HttpError {
    HttpError(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
}

/// Why saving `policy` should be confirmed, if it should.
pub(super) fn reason_to_confirm(policy: &Policy) -> Option<&'static str> {
    let mut permits = policy.rules().iter().filter(|rule| rule.permits()).peekable();
    match permits.peek() {
        None => Some("this policy has no permit rule, so it denies every call"),
        Some(_) => permits
            .any(|rule| rule.is_unconditional())
            .then_some("this policy has a permit with no tool and no condition"),
    }
}

impl Editor {
    pub(super) fn read_config(&self) -> HttpResult<Config> {
        Config::read(&self.config).map_err(internal_error)
    }

    pub(super) fn policy_text(&self) -> HttpResult<String> {
        files::read_text(self.read_config()?.policy_file()).map_err(internal_error)
    }

    /// Compiles `text` with the gateway's candidate, and runs its test cases, as the gateway would.
    pub(super) fn validate(&self, text: &str) -> HttpResult<Rules> {
        self.read_config()?.policy_files().load_with(text).map_err(bad_request)
    }

    /// The warnings of `custody check --connect` about `policy`, after the reason why saving it needs
    /// confirmation.
    pub(super) async fn warnings(&self, policy: &Policy) -> HttpResult<Vec<String>> {
        let config = self.read_config()?;
        let of_rules = self.checker.rule_warnings(&config, policy).await.unwrap_or_else(|why| {
            vec![format!("the rules were not compared with the upstreams' tools: {why}")]
        });
        Ok(reason_to_confirm(policy).map(str::to_owned).into_iter().chain(of_rules).collect())
    }

    pub(super) async fn simulate(&self, console: &Console, text: &str) -> HttpResult<Simulation> {
        let rules = self.validate(text)?;
        let (policy, verifier) = (&rules.enforced, &console.verifier);
        let proposal = Proposal { policy, verifier, disclosures: HashMap::new() };
        Ok(proposal.run(&console.source, Filter::default(), 0).await?)
    }

    /// Replaces the policy, if its file still has the `expected` digest, and waits for the gateway.
    pub(super) async fn save(
        &self,
        text: &str,
        expected: Digest,
        confirmed: bool,
    ) -> HttpResult<(Digest, Confirmation)> {
        let (config, since) = (self.read_config()?, Time::now());
        let digest = self.write_policy(text, expected, confirmed)?;
        Ok((digest, Gateway(&config).confirm_policy(digest, since).await))
    }

    fn write_policy(&self, text: &str, expected: Digest, confirmed: bool) -> HttpResult<Digest> {
        static WRITE_LOCK: Mutex<()> = Mutex::new(());
        let rules = self.validate(text)?;
        let _guard = WRITE_LOCK.lock();
        if Digest::of(self.policy_text()?) != expected {
            let problem = "the policy's file has changed since you read it; load it again";
            return Err(HttpError(StatusCode::CONFLICT, problem.into()));
        }
        if let Some(reason_to_confirm) = reason_to_confirm(&rules.enforced).filter(|_| !confirmed) {
            return Err(bad_request(format!("{reason_to_confirm}; confirm to save it")));
        }
        files::public::replace(self.read_config()?.policy_file(), text).map_err(internal_error)?;
        let digest = Digest::of(text);
        self.append_to_audit_log(
            object! { "action": "policy.save", "digest": digest, "previous": expected },
        )
        .map(|()| digest)
    }

    pub(super) fn append_to_audit_log(&self, change: Object) -> HttpResult<()> {
        let path = self.state_dir.join(AUDIT_LOG);
        files::create_dir(&self.state_dir).map_err(internal_error)?;
        let append = || {
            let mut file = files::options().create(true).append(true).open(&path)?;
            file.write_all(format!("{}\n", change.with("at", Time::now())).as_bytes())?;
            file.sync_data()
        };
        append()
            .map_err(FileError::at("note a change, which was made, in", &path))
            .map_err(internal_error)
    }

    /// The changes that were made here, newest first.
    pub(super) fn audit_log(&self) -> HttpResult<Vec<Json>> {
        let text = files::read_text_if_present(self.state_dir.join(AUDIT_LOG))
            .map_err(internal_error)?
            .unwrap_or_default();
        Ok(text.lines().rev().filter_map(|line| Json::parse(line).ok()).take(PAGE).collect())
    }
}
