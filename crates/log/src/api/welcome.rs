//! The instructions that a tenant gets with a new token.

use std::fmt;

use custody_evidence::Digest;
use custody_evidence::published::LOG_KEYS_PATH;
use serde_json::{Value, json};
use url::Url;

use crate::registry::Tenant;

/// The instructions that are shown beside a new token. They display as text, without the token.
pub struct Welcome<'a> {
    /// The tenant.
    pub tenant: &'a Tenant,
    /// The log's address as tenants see it.
    pub public_url: &'a Url,
    /// The address of a second host with its checkpoints.
    pub checkpoints_url: Option<&'a Url>,
    /// The log's current key, if it is known.
    pub keyid: Option<Digest>,
}

impl Welcome<'_> {
    /// Where the tenant appends.
    pub fn log_url(&self) -> String {
        format!("{}/t/{}/", base(self.public_url), self.tenant.id)
    }

    /// Where the log's public keys are.
    pub fn keys_url(&self) -> String {
        format!("{}/{LOG_KEYS_PATH}", base(self.public_url))
    }

    /// Where the tenant's newest checkpoint is.
    pub fn checkpoint_url(&self) -> String {
        let own = format!("{}/published", base(self.public_url));
        format!("{}/{}/latest.json", self.checkpoints_url.map_or(&*own, base), self.tenant.id)
    }

    /// The value of `log` in the tenant's `gateway.json`.
    pub fn settings(&self) -> Value {
        let mut settings =
            json!({ "url": self.log_url(), "tokenEnv": "CUSTODY_LOG_TOKEN", "hashOnly": true });
        if let Some(log_id) = &self.tenant.log_id {
            settings["logId"] = log_id.as_str().into();
        }
        settings
    }

    /// The command with which the tenant exports its evidence.
    pub fn export_command(&self) -> String {
        let (log, name) = (base(self.public_url), &self.tenant.id);
        format!(
            "custody log-export --log-url {log}/ --tenant={name} --token-env CUSTODY_LOG_TOKEN --out export"
        )
    }
}

fn base(url: &Url) -> &str {
    url.as_str().trim_end_matches('/')
}

impl fmt::Display for Welcome<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Tenant       {}, on the {} plan", self.tenant.id, self.tenant.plan)?;
        if let Some(log_id) = &self.tenant.log_id {
            writeln!(f, "Log id       {log_id}")?;
        }
        writeln!(f, "Keys         {}", self.keys_url())?;
        if let Some(keyid) = self.keyid {
            writeln!(f, "Current key  {keyid}")?;
        }
        writeln!(f, "Checkpoints  {}\n", self.checkpoint_url())?;
        writeln!(f, "Put the token in CUSTODY_LOG_TOKEN, and this in gateway.json:")?;
        writeln!(f, "  \"log\": {}\n", self.settings())?;
        writeln!(f, "Check a receipt:")?;
        let log = self.log_url();
        writeln!(f, "  custody verify RECEIPT --issuer-key gateway.pub --log-url {log}\n")?;
        writeln!(f, "Take your evidence with you:\n  {}", self.export_command())
    }
}
