//! The two files of a standalone gateway that its console may change: the policy and the revocations.

use std::collections::HashMap;
use std::io::Write;
use std::path::PathBuf;

use axum::http::StatusCode;
use custody_evidence::grant::{Credential, Link};
use custody_evidence::statement::{Event, Statement};
use custody_evidence::{Digest, Envelope, Json, Object, Secret, Time, object};
use custody_gateway::standalone::{self, Config};
use custody_plumbing::files::{self, FileError};
use custody_policy::{Policy, Rules, Sources};
use custody_store::{Filter, Kind, Order, Query};
use parking_lot::Mutex;
use serde::Serialize;

use super::Console;
use super::server::{Answer, Refusal};
use crate::simulate::{Proposal, Simulation};
use crate::source::PAGE;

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
}

/// A grant, as the console shows it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Inspected {
    pub digest: Digest,
    pub principal: String,
    pub agent: String,
    pub scopes: Vec<String>,
    pub issued_at: Time,
    pub expires_at: Time,
    pub revoked: bool,
}

fn bad(error: impl ToString) -> Refusal {
    Refusal(StatusCode::BAD_REQUEST, error.to_string())
}

fn broken(error: impl ToString) -> Refusal {
    Refusal(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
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
    fn read_config(&self) -> Answer<Config> {
        Config::read(&self.config).map_err(broken)
    }

    pub(super) fn policy_text(&self) -> Answer<String> {
        files::read_text(self.read_config()?.policy_file()).map_err(broken)
    }

    /// Compiles `text`, and runs the gateway's test cases on it, as the gateway would.
    pub(super) fn validate(&self, text: &str) -> Answer<Rules> {
        let tests =
            self.read_config()?.tests_file().map(files::read_text).transpose().map_err(broken)?;
        Rules::compile(&Sources { policy: text.to_owned(), candidate: None, tests }).map_err(bad)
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

    /// Replaces the policy, if its file still has the `expected` digest.
    pub(super) fn save(&self, text: &str, expected: Digest, confirmed: bool) -> Answer<Digest> {
        static TURN: Mutex<()> = Mutex::new(());
        let rules = self.validate(text)?;
        let _turn = TURN.lock();
        if Digest::of(self.policy_text()?) != expected {
            return Err(Refusal(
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

    pub(super) fn revoked(&self) -> Answer<Vec<Digest>> {
        let list = self.read_config()?.revocation_file().filter(|list| list.exists());
        list.map_or(Ok(Vec::new()), |list| standalone::revoked(&list).map_err(broken))
    }

    /// Revokes the grant whose file or digest is `grant`. Says its digest, and whether that was news.
    pub(super) fn revoke(&self, grant: &str) -> Answer<(Digest, bool)> {
        let digest = match grant.trim().parse() {
            Ok(digest) => digest,
            Err(_) => inspect(&envelope_in(grant)?, &[])?.digest,
        };
        let list = self.read_config()?.revocation_file();
        let list = list.ok_or_else(|| {
            bad(r#"add "revokedGrants": "revoked.json" to the config, and restart the gateway"#)
        })?;
        let is_new = standalone::revoke(&list, digest).map_err(broken)?;
        if is_new {
            self.note(object! { "action": "grant.revoke", "digest": digest })?;
        }
        Ok((digest, is_new))
    }

    /// The grants that the gateway has most recently begun to serve.
    pub(super) async fn grants(&self, console: &Console) -> Answer<Vec<Inspected>> {
        let filter = Filter { kind: Some(Kind::Grant), ..Filter::default() };
        let query = Query { filter, order: Order::NewestFirst, cursor: None, limit: PAGE };
        let (page, revoked) =
            (console.source.records().page(&query).await.map_err(broken)?, self.revoked()?);
        let grant =
            |entry: &custody_store::Entry| match Statement::read(&entry.envelope).ok()?.event {
                Event::Grant { envelope } => inspect(&envelope, &revoked).ok(),
                _ => None,
            };
        Ok(page.entries.iter().filter_map(grant).collect())
    }

    fn note(&self, change: Object) -> Answer<()> {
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

pub(super) fn envelope_in(grant_file: &str) -> Answer<Envelope> {
    Ok(Credential::parse(grant_file).map_err(bad)?.envelope)
}

pub(super) fn inspect(envelope: &Envelope, revoked: &[Digest]) -> Answer<Inspected> {
    let mut links = Link::chain(envelope).map_err(bad)?;
    let revoked = links.iter().any(|link| revoked.contains(&link.digest));
    let Link { digest, claims } = links.pop().ok_or_else(|| bad("the grant is empty"))?;
    let (principal, agent, scopes) = (claims.principal, claims.agent, claims.scopes);
    Ok(Inspected {
        digest,
        principal,
        agent,
        scopes,
        issued_at: claims.issued_at,
        expires_at: claims.expires_at,
        revoked,
    })
}
