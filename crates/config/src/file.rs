//! The shape of `gateway.json`. Paths are relative to the file; each `...Env` names a variable.

use std::collections::BTreeMap;
use std::path::PathBuf;

use custody_evidence::{Digest, capture};
use custody_settings::{ApprovalRule, Budget, Fact, FinancialTool, Limits, Mode, Oidc};
use serde::Deserialize;
use url::Url;

use crate::exports::{OtelFile, SplunkFile};
use crate::upstream::UpstreamFile;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct File {
    pub identity: IdentityFile,
    pub upstream: Option<UpstreamFile>,
    pub upstreams: Option<Vec<UpstreamFile>>,
    pub grant_file: Option<PathBuf>,
    pub trusted_principal_keys: Vec<PathBuf>,
    pub revoked_grants: Option<PathBuf>,
    #[serde(default)]
    pub accept_unbound_grants: bool,
    pub public_url: Option<String>,
    pub oidc: Option<Oidc>,
    pub policy_file: PathBuf,
    #[serde(default)]
    pub cedar: CedarFile,
    #[serde(default)]
    pub mode: Mode,
    #[serde(default)]
    pub facts: Vec<Fact>,
    #[serde(default)]
    pub pins: BTreeMap<String, Digest>,
    #[serde(default)]
    pub precommit: Vec<String>,
    #[serde(default)]
    pub require_precommit: bool,
    #[serde(default)]
    pub strict: bool,
    pub store: Option<StoreFile>,
    pub receipts_dir: Option<PathBuf>,
    pub log_file: Option<PathBuf>,
    pub log: Option<LogFile>,
    pub approvals: Option<ApprovalsFile>,
    pub operations: Option<OperationsFile>,
    #[serde(default)]
    pub capture: capture::Rules,
    pub capture_key_env: Option<String>,
    #[serde(default)]
    pub limits: Limits,
    pub otel: Option<OtelFile>,
    pub splunk: Option<SplunkFile>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct IdentityFile {
    pub key_file: PathBuf,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CedarFile {
    pub candidate: Option<PathBuf>,
    pub tests: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
pub enum StoreFile {
    Dir(PathBuf),
    Postgres { url_env: String, schema: Option<String> },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct LogFile {
    pub url: Url,
    pub token_env: Option<String>,
    #[serde(default)]
    pub hash_only: bool,
    pub timeout_ms: Option<u64>,
    #[serde(default)]
    pub keys: Vec<PathBuf>,
    pub log_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ApprovalsFile {
    pub trusted_keys: Vec<PathBuf>,
    pub used_dir: Option<PathBuf>,
    pub max_lifetime_seconds: Option<u64>,
    pub wait_seconds: Option<u64>,
    pub webhook_env: Option<String>,
    pub tools: Vec<ApprovalRule>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct OperationsFile {
    pub database: Option<PathBuf>,
    pub budgets: Vec<Budget>,
    pub tools: Vec<FinancialTool>,
    pub reconcile_after_seconds: Option<u32>,
    pub stuck_after_seconds: Option<u32>,
}
