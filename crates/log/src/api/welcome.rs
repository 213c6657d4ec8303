//! What a tenant needs to get started.

use std::fmt;

use custody_evidence::Digest;
use custody_evidence::published::LOG_KEYS_PATH;
use url::Url;

use crate::registry::Tenant;

/// The sheet that is shown beside a new token. It displays as text, and does not hold the token.
pub struct Welcome<'a> {
    /// Whom it is for.
    pub tenant: &'a Tenant,
    /// The log's address as tenants see it.
    pub public_url: &'a Url,
    /// The address of a second host with its checkpoints.
    pub checkpoints_url: Option<&'a Url>,
    /// The log's current key, if it is known.
    pub keyid: Option<Digest>,
}

impl fmt::Display for Welcome<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let base = |url: &Url| url.as_str().trim_end_matches('/').to_owned();
        let (name, log) = (&self.tenant.id, base(self.public_url));
        let checkpoints = self.checkpoints_url.map_or(format!("{log}/published"), base);
        let mut settings = serde_json::json!({
            "url": format!("{log}/t/{name}/"), "tokenEnv": "CUSTODY_LOG_TOKEN", "hashOnly": true,
        });
        writeln!(f, "Tenant       {name}, on the {} plan", self.tenant.plan)?;
        if let Some(log_id) = &self.tenant.log_id {
            settings["logId"] = log_id.as_str().into();
            writeln!(f, "Log id       {log_id}")?;
        }
        writeln!(f, "Keys         {log}/{LOG_KEYS_PATH}")?;
        if let Some(keyid) = self.keyid {
            writeln!(f, "Current key  {keyid}")?;
        }
        writeln!(f, "Checkpoints  {checkpoints}/{name}/latest.json\n")?;
        writeln!(f, "Put the token in CUSTODY_LOG_TOKEN, and this in gateway.json:")?;
        writeln!(f, "  \"log\": {settings}\n")?;
        writeln!(f, "Check a receipt:")?;
        writeln!(
            f,
            "  custody verify RECEIPT --issuer-key gateway.pub --log-url {log}/t/{name}/\n"
        )?;
        writeln!(f, "Take your evidence with you:")?;
        writeln!(
            f,
            "  custody log-export --log-url {log}/ --tenant={name} --token-env CUSTODY_LOG_TOKEN --out export"
        )
    }
}
