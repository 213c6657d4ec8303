use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use custody_evidence::grant::{Credential, Grant, Validity};
use custody_evidence::trust::{Role, Trust};
use custody_evidence::{Digest, Json, PrivateKey, PublicKey, Secret, Time};
use custody_log_client::RemoteOptions;
use custody_plumbing::files;
use custody_policy::Rules;
use custody_settings::{AtField, Exports, FieldError, Identity, Settings, Upstream};
use custody_store::Location;

use crate::exports::{OtelFile, SplunkFile};
use crate::file::{File, LogFile, StoreFile};
use crate::policy_files::PolicyFiles;

const LOG_TIMEOUT_MS: u64 = 10_000;

/// A `gateway.json` of the right shape. What it names is read part by part, so that each can be checked alone.
pub struct Config {
    dir: PathBuf,
    pub(crate) file: File,
}

/// Where a gateway's evidence is logged.
pub enum LogTarget {
    /// In a file, under heads that the gateway signs itself.
    File(PathBuf),
    /// On a server.
    Remote(Box<RemoteOptions>),
}

impl Config {
    /// Reads the file at `path`.
    pub fn read(path: &Path) -> Result<Self, FieldError> {
        let text = files::read_text(path).at("config")?;
        let file = Json::parse(text).at(path.display())?.decode().at(path.display())?;
        Ok(Self { dir: files::parent_of(path).to_owned(), file })
    }

    /// The key that signs receipts.
    pub fn key(&self) -> Result<PrivateKey, FieldError> {
        let field = "identity.keyFile";
        PrivateKey::from_pem(&self.text(&self.file.identity.key_file, field)?).at(field)
    }

    /// The file of that key.
    pub fn key_file(&self) -> PathBuf {
        self.path(&self.file.identity.key_file)
    }

    /// The keys that may sign grants.
    pub fn principal_keys(&self) -> Result<Vec<PublicKey>, FieldError> {
        self.some_keys(&self.file.trusted_principal_keys, "trustedPrincipalKeys")
    }

    /// The public keys under which this gateway's own receipts verify.
    pub fn trust(&self) -> Result<Trust, FieldError> {
        let approvers = self.file.approvals.as_ref().map_or(&[][..], |it| &it.trusted_keys);
        let log = self.file.log.as_ref();
        let mut trust = Trust::default()
            .with(Role::Issuer, [self.key()?.public()])
            .with(Role::Principal, self.principal_keys()?)
            .with(Role::Approval, self.keys(approvers, "approvals.trustedKeys")?)
            .with(Role::Log, self.keys(log.map_or(&[], |log| &log.keys), "log.keys")?);
        trust.log_ids.extend(log.and_then(|log| log.log_id.clone()));
        Ok(trust)
    }

    /// The address of the log, unless that is a file.
    pub fn log_url(&self) -> Option<url::Url> {
        self.file.log.as_ref().map(|log| log.url.clone())
    }

    /// The grant in `grantFile`, if there is one. Its window must hold the present.
    pub fn grant(&self) -> Result<Option<Grant>, FieldError> {
        let Some(path) = &self.file.grant_file else { return Ok(None) };
        let credential = Credential::parse(self.text(path, "grantFile")?).at("grantFile")?;
        let grant = Grant::verify(&credential.envelope, &self.principal_keys()?).at("grantFile")?;
        if grant.validity(Time::now()) != Validity::InForce {
            let (from, until) = (grant.claims().issued_at, grant.claims().expires_at);
            let problem = format!(
                "the grant is valid only from {from} until {until}; issue another with `custody grant`"
            );
            return Err(FieldError::new("grantFile", problem));
        }
        Ok(Some(grant))
    }

    /// The settings, with every variable and file that they name.
    pub fn settings(&self) -> Result<Settings, FieldError> {
        let file = &self.file;

        let settings = Settings {
            upstreams: self.upstreams()?,
            facts: file.facts.clone(),
            precommit: file.precommit.clone(),
            mode: file.mode,
            strict: file.strict,
            pins: file.pins.clone(),
            approvals: self.approvals()?,
            operations: self.operations(),
            capture: file.capture.clone(),
            capture_key: file
                .capture_key_env
                .as_ref()
                .map(|name| secret(name, "captureKeyEnv"))
                .transpose()?,
            identity: Identity {
                accept_unbound_grants: file.accept_unbound_grants,
                public_url: file.public_url.clone(),
                oidc: file.oidc.clone(),
            },
            limits: file.limits,
            exports: Exports {
                otel: file.otel.as_ref().map(OtelFile::resolve).transpose()?,
                splunk: file.splunk.as_ref().map(SplunkFile::resolve).transpose()?,
            },
        };
        custody_policy::check_settings(&settings)?;
        Ok(settings)
    }

    /// The policy, its candidate and its tests, as the files are now.
    pub fn rules(&self) -> Result<Rules, FieldError> {
        self.policy_files().load()
    }

    /// The rules that the gateway would have if its policy's file held `policy`.
    pub fn rules_with(&self, policy: &str) -> Result<Rules, FieldError> {
        self.policy_files().load_with(policy)
    }

    /// Why the gateway has refused, at `since` or later, to reload the policy with this digest.
    pub fn policy_refusal(&self, digest: Digest, since: Time) -> Option<String> {
        self.policy_files().refusal(digest, since)
    }

    /// Where evidence is stored.
    pub fn store(&self) -> Result<Location, FieldError> {
        match (&self.file.store, self.receipts_dir()) {
            (Some(StoreFile::Dir(dir)), _) => Ok(Location::Dir(self.path(dir))),
            (Some(StoreFile::Postgres { url_env, schema }), _) => Ok(Location::Postgres {
                url: secret(url_env, "store.postgres.urlEnv")?,
                schema: schema.clone().unwrap_or_else(|| Location::DEFAULT_SCHEMA.into()),
            }),
            (None, Some(receipts)) => Ok(Location::Dir(receipts.join("store"))),
            (None, None) => {
                Err(FieldError::new("store", r#"set "store": {"dir": ...}, or receiptsDir"#))
            }
        }
    }

    /// Where evidence is logged.
    pub fn log(&self) -> Result<LogTarget, FieldError> {
        match (&self.file.log_file, &self.file.log) {
            (Some(_), None) if self.file.strict => Err(strict_needs_a_log()),
            (Some(path), None) => Ok(LogTarget::File(self.path(path))),
            (None, Some(log)) => self.remote_log(log).map(Box::new).map(LogTarget::Remote),
            _ => Err(FieldError::new("log", "set exactly one of logFile and log")),
        }
    }

    /// Where each logged receipt is also written as a file.
    pub fn receipts_dir(&self) -> Option<PathBuf> {
        self.file.receipts_dir.as_ref().map(|dir| self.path(dir))
    }

    /// The enforced policy's file.
    pub fn policy_file(&self) -> PathBuf {
        self.path(&self.file.policy_file)
    }

    /// The file of the policy's tests.
    pub fn tests_file(&self) -> Option<PathBuf> {
        self.file.cedar.tests.as_ref().map(|path| self.path(path))
    }

    /// The list of revoked grants.
    pub fn revocation_file(&self) -> Option<PathBuf> {
        self.file.revoked_grants.as_ref().map(|path| self.path(path))
    }

    /// What is allowed, but may not be meant.
    pub fn warning(&self) -> Option<&'static str> {
        (self.file.log.is_some() && !self.precommits()).then_some(
            "precommit is empty, so while the log is unreachable calls still run, and their receipts wait in the store",
        )
    }

    /// The holder's secret in `grantFile`, if that has one.
    pub fn grant_secret(&self) -> Option<Secret> {
        Credential::parse(self.text(self.file.grant_file.as_ref()?, "grantFile").ok()?).ok()?.secret
    }

    fn precommits(&self) -> bool {
        self.file.strict || !self.file.precommit.is_empty() || self.file.operations.is_some()
    }

    fn remote_log(&self, log: &LogFile) -> Result<RemoteOptions, FieldError> {
        if self.file.strict && !log.hash_only {
            return Err(strict_needs_a_log());
        }
        if self.precommits() && log.keys.is_empty() {
            let problem = "list the log's public keys: a pre-commit means nothing under keys that the log names itself";
            return Err(FieldError::new("log.keys", problem));
        }
        if self.file.require_precommit && !self.precommits() {
            return Err(FieldError::new(
                "precommit",
                "requirePrecommit is set, so name the consequential tools, or \"*\"",
            ));
        }
        Ok(RemoteOptions {
            url: log.url.clone(),
            token: log.token_env.as_ref().map(|name| secret(name, "log.tokenEnv")).transpose()?,
            keys: self.keys(&log.keys, "log.keys")?,
            log_id: log.log_id.clone(),
            hash_only: log.hash_only,
            timeout: Duration::from_millis(log.timeout_ms.unwrap_or(LOG_TIMEOUT_MS)),
        })
    }

    fn upstreams(&self) -> Result<Vec<Upstream>, FieldError> {
        match (&self.file.upstream, &self.file.upstreams) {
            (Some(only), None) => Ok(vec![only.resolve(self, "upstream")?]),
            (None, Some(list)) => list
                .iter()
                .enumerate()
                .map(|(i, one)| one.resolve(self, &format!("upstreams[{i}]")))
                .collect(),
            _ => Err(FieldError::new("upstream", "set exactly one of upstream and upstreams")),
        }
    }

    /// The files of the policy, its candidate and its tests.
    pub fn policy_files(&self) -> PolicyFiles {
        let store_dir = if let Some(StoreFile::Dir(dir)) = &self.file.store {
            Some(self.path(dir))
        } else {
            None
        };
        let journal = self.receipts_dir().or(store_dir).map(|dir| dir.join("policy-reloads.jsonl"));
        let candidate = self.file.cedar.candidate.as_ref().map(|path| self.path(path));
        PolicyFiles::new(self.policy_file(), candidate, self.tests_file(), journal)
    }

    pub(crate) fn some_keys(
        &self,
        paths: &[PathBuf],
        field: &str,
    ) -> Result<Vec<PublicKey>, FieldError> {
        if paths.is_empty() {
            Err(FieldError::new(field, "name at least one .pub file"))
        } else {
            self.keys(paths, field)
        }
    }

    fn keys(&self, paths: &[PathBuf], field: &str) -> Result<Vec<PublicKey>, FieldError> {
        let key = |(i, path): (usize, &PathBuf)| {
            let field = format!("{field}[{i}]");
            PublicKey::from_pem(&self.text(path, &field)?).at(field)
        };
        paths.iter().enumerate().map(key).collect()
    }

    pub(crate) fn text(&self, path: &Path, field: &str) -> Result<String, FieldError> {
        files::read_text(self.path(path)).at(field)
    }

    pub(crate) fn path(&self, relative: &Path) -> PathBuf {
        self.dir.join(relative)
    }
}

/// The value of the variable that `field` names.
pub(crate) fn secret(variable: &str, field: &str) -> Result<Secret, FieldError> {
    files::required_env(variable, "the secret").map(Secret::new).at(field)
}

/// For each name, the value of the variable beside it.
pub(crate) fn secrets(
    variables: &BTreeMap<String, String>,
    field: &str,
) -> Result<BTreeMap<String, Secret>, FieldError> {
    variables
        .iter()
        .map(|(name, variable)| Ok((name.clone(), secret(variable, &format!("{field}.{name}"))?)))
        .collect()
}

fn strict_needs_a_log() -> FieldError {
    FieldError::new("strict", "needs a remote log with hashOnly and keys")
}
