//! Reads `gateway.json`, and the keys, files and environment variables that it names.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use custody_evidence::grant::{Credential, Grant, Validity};
use custody_evidence::trust::{Role, Trust};
use custody_evidence::{Json, PrivateKey, PublicKey, Secret, Time};
use custody_log_client::RemoteOptions;
use custody_plumbing::files;
use custody_policy::Rules;
use custody_settings::schema::Kind;
use custody_settings::{Approvals, AtField, FieldError, Reader, Settings};
use custody_store::{Location, ReceiptsDir};
use serde_json::Value;

use crate::file::{File, LogFile, StoreFile};
use crate::policy_files::PolicyFiles;

const NO_KEYS: &str = "name at least one .pub file";
const LOG_TIMEOUT_MS: u64 = 10_000;

/// A `gateway.json` whose keys and types are valid. The files and variables that it names are read
/// on demand, so that each can be checked separately.
pub struct Config {
    dir: PathBuf,
    document: Value,
    /// The document with nothing looked up: its secrets and texts are empty, and it has no approvers.
    file: File,
}

/// Where a gateway's evidence is logged.
pub enum LogTarget {
    /// In a file, whose tree heads the gateway signs itself.
    File(PathBuf),
    /// On a server.
    Remote(Box<RemoteOptions>),
}

impl Config {
    /// Reads the file at `path`.
    pub fn read(path: &Path) -> Result<Self, FieldError> {
        let text = files::read_text(path).at("config")?;
        let document = Value::from(&Json::parse(text).at(path.display())?);
        let dir = files::parent_of(path).to_owned();
        let file = read_file(&document, &dir, &[]).at(path.display())?;
        Ok(Self { dir, document, file })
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
        match &self.file.trusted_principal_keys[..] {
            [] => Err(FieldError::new("trustedPrincipalKeys", NO_KEYS)),
            paths => self.keys(paths, "trustedPrincipalKeys"),
        }
    }

    /// The public keys under which this gateway's own receipts verify.
    pub fn trust(&self) -> Result<Trust, FieldError> {
        let approvals =
            read_file(&self.document, &self.dir, &[Kind::PublicKey])?.settings.approvals;
        let log = self.file.log.as_ref();
        let mut trust = Trust::default()
            .with(Role::Issuer, [self.key()?.public()])
            .with(Role::Principal, self.principal_keys()?)
            .with(Role::Approval, approvals.into_iter().flat_map(|it| it.trusted_keys))
            .with(Role::Log, self.keys(log.map_or(&[], |log| &log.keys), "log.keys")?);
        trust.log_ids.extend(log.and_then(|log| log.log_id.clone()));
        Ok(trust)
    }

    /// The log's file, unless the log is on a server.
    pub fn log_file(&self) -> Option<PathBuf> {
        if let Ok(LogTarget::File(path)) = self.log() { Some(path) } else { None }
    }

    /// The address of the log, unless that is a file.
    pub fn log_url(&self) -> Option<url::Url> {
        self.file.log.as_ref().map(|log| log.url.clone())
    }

    /// The grant in `grantFile`, if there is one. It must be valid now.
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
        let file = self.resolve(&[Kind::Secret, Kind::Text, Kind::PublicKey])?;
        let upstreams = match (file.upstream, file.upstreams) {
            (Some(only), None) => vec![only.build("upstream", Some("upstream"))?],
            (None, Some(list)) => (list.into_iter().enumerate())
                .map(|(i, upstream)| upstream.build(&format!("upstreams[{i}]"), None))
                .collect::<Result<_, _>>()?,
            _ => return Err("set exactly one of upstream and upstreams").at("upstream"),
        };
        let settings = Settings { upstreams, ..file.settings };
        custody_policy::check_settings(&settings).map(|()| settings)
    }

    /// The settings as far as rules and their tests depend on them. No variable or file is read.
    pub fn rule_settings(&self) -> &Settings {
        &self.file.settings
    }

    /// The settings that an approver's commands need. No secret has to be set for them.
    pub fn approval_settings(&self) -> Result<Settings, FieldError> {
        let Settings { approvals, capture, .. } = self.resolve(&[Kind::PublicKey])?.settings;
        let approvals = approvals.map(|approvals| Approvals { webhook: None, ..approvals });
        Ok(Settings { approvals, capture, ..Settings::default() })
    }

    /// Records `store` in the file `operations.database`, or fails if that names another store.
    /// Gateways that name the same file expect to share their operations, which live in the store.
    pub fn claim_operations(&self, store: &Location) -> Result<(), FieldError> {
        let (field, operations) = ("operations.database", self.file.settings.operations.as_ref());
        let Some(path) = operations.and_then(|it| it.database.as_ref()) else { return Ok(()) };
        let store = match store {
            Location::Dir(dir) => dir.canonicalize().at(field)?.display().to_string(),
            Location::Postgres { .. } => store.to_string(),
        };
        let (path, text) =
            (self.path(path), format!("Custody keeps these operations in {store}\n"));
        match files::create(&path, &text) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            created => return created.at(field),
        }
        if files::read(&path).at(field)? == text.as_bytes() {
            return Ok(());
        }
        let problem = format!(
            "{} belongs to another store or program, whose operations and budgets this gateway \
             would not see. Share that store; or, once it has been moved or settled, remove the file",
            path.display()
        );
        Err(FieldError::new(field, problem))
    }

    /// The policy, its candidate and its tests, as the files are now.
    pub fn rules(&self) -> Result<Rules, FieldError> {
        self.policy_files().load()
    }

    /// Where evidence is stored.
    pub fn store(&self) -> Result<Location, FieldError> {
        match (&self.file.store, self.receipts_dir()) {
            (Some(StoreFile::Dir(dir)), _) => Ok(Location::Dir(self.path(dir))),
            (Some(StoreFile::Postgres { url_env, schema }), _) => Ok(Location::Postgres {
                url: secret(url_env, "store.postgres.urlEnv")?,
                schema: schema.clone().unwrap_or_else(|| Location::DEFAULT_SCHEMA.into()),
            }),
            (None, Some(receipts)) => Ok(Location::Dir(ReceiptsDir(receipts).store_dir())),
            (None, None) => Err(r#"set "store": {"dir": ...}, or receiptsDir"#).at("store"),
        }
    }

    /// Where evidence is logged.
    pub fn log(&self) -> Result<LogTarget, FieldError> {
        match (&self.file.log_file, &self.file.log) {
            (Some(_), None) if self.file.settings.strict => Err(strict_needs_a_log()),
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

    /// A warning about a valid setting that may not be intended.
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
        let Settings { strict, precommit, operations, .. } = &self.file.settings;
        *strict || !precommit.is_empty() || operations.is_some()
    }

    fn remote_log(&self, log: &LogFile) -> Result<RemoteOptions, FieldError> {
        if self.file.settings.strict && !log.hash_only {
            return Err(strict_needs_a_log());
        }
        if self.precommits() && log.keys.is_empty() {
            let problem = "list the log's public keys: a pre-commit means nothing under keys that the log names itself";
            return Err(FieldError::new("log.keys", problem));
        }
        if self.file.require_precommit && !self.precommits() {
            let problem = "requirePrecommit is set, so name the consequential tools, or \"*\"";
            return Err(FieldError::new("precommit", problem));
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

    /// Reads the document again, and looks up the references of these `kinds`.
    fn resolve(&self, kinds: &[Kind]) -> Result<File, FieldError> {
        let mut file = read_file(&self.document, &self.dir, kinds)?;
        if let Some(approvals) = &mut file.settings.approvals {
            approvals.used_dir = approvals.used_dir.as_ref().map(|dir| self.path(dir));
            if approvals.trusted_keys.is_empty() {
                return Err(FieldError::new("approvals.trustedKeys", NO_KEYS));
            }
        }
        Ok(file)
    }

    /// The files of the policy, its candidate and its tests.
    pub fn policy_files(&self) -> PolicyFiles {
        let store_dir = match &self.file.store {
            Some(StoreFile::Dir(dir)) => Some(self.path(dir)),
            _ => None,
        };
        let journal = self.receipts_dir().or(store_dir).map(|dir| dir.join("policy-reloads.jsonl"));
        let candidate = self.file.cedar.candidate.as_ref().map(|path| self.path(path));
        PolicyFiles::new(
            self.policy_file(),
            candidate,
            self.tests_file(),
            journal,
            self.rule_settings(),
        )
    }

    fn keys(&self, paths: &[PathBuf], field: &str) -> Result<Vec<PublicKey>, FieldError> {
        let key = |(i, path): (usize, &PathBuf)| {
            let field = format!("{field}[{i}]");
            PublicKey::from_pem(&self.text(path, &field)?).at(field)
        };
        paths.iter().enumerate().map(key).collect()
    }

    fn text(&self, path: &Path, field: &str) -> Result<String, FieldError> {
        files::read_text(self.path(path)).at(field)
    }

    fn path(&self, relative: &Path) -> PathBuf {
        self.dir.join(relative)
    }
}

/// The value of the variable that `field` names.
fn secret(variable: &str, field: &str) -> Result<Secret, FieldError> {
    files::required_env(variable, "the secret").map(Secret::new).at(field)
}

/// Reads `document`, and looks up only the references of these `kinds`. Many commands run without
/// the gateway's secrets, so the other references are left empty.
fn read_file(document: &Value, dir: &Path, kinds: &[Kind]) -> Result<File, FieldError> {
    let lookup = |kind, reference: &Value| {
        let name = reference.as_str().ok_or("must be a string")?;
        match (kind, kinds.contains(&kind)) {
            (Kind::Secret, true) => {
                secret(name, "").map(|it| it.expose().into()).map_err(|error| error.problem)
            }
            (_, true) => {
                files::read_text(dir.join(name)).map(Value::from).map_err(|error| error.to_string())
            }
            (Kind::PublicKey, false) => Ok(Value::Null),
            (_, false) => Ok("".into()),
        }
    };
    Reader::File(&lookup).read(document, "")
}

fn strict_needs_a_log() -> FieldError {
    FieldError::new("strict", "needs a remote log with hashOnly and keys")
}
