//! The fields that only `gateway.json` has. Paths are relative to the file.

use std::path::PathBuf;

use custody_settings::Settings;
use custody_settings::schema::HttpUrl;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use crate::upstream::UpstreamFile;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct File {
    pub identity: IdentityFile,
    pub upstream: Option<UpstreamFile>,
    pub upstreams: Option<Vec<UpstreamFile>>,
    pub grant_file: Option<PathBuf>,
    pub trusted_principal_keys: Vec<PathBuf>,
    pub revoked_grants: Option<PathBuf>,
    pub policy_file: PathBuf,
    #[serde(default)]
    pub cedar: CedarFile,
    #[serde(default)]
    pub require_precommit: bool,
    pub store: Option<StoreFile>,
    pub receipts_dir: Option<PathBuf>,
    pub log_file: Option<PathBuf>,
    pub log: Option<LogFile>,
    #[serde(flatten)]
    pub settings: Settings,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct IdentityFile {
    pub key_file: PathBuf,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CedarFile {
    pub candidate: Option<PathBuf>,
    pub tests: Option<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
pub enum StoreFile {
    Dir(PathBuf),
    Postgres { url_env: String, schema: Option<String> },
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct LogFile {
    #[schemars(with = "HttpUrl")]
    pub url: Url,
    pub token_env: Option<String>,
    #[serde(default)]
    pub hash_only: bool,
    pub timeout_ms: Option<u64>,
    #[serde(default)]
    pub keys: Vec<PathBuf>,
    pub log_id: Option<String>,
}
