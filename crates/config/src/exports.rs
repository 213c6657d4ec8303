//! Collectors as `gateway.json` spells them.

use std::collections::BTreeMap;

use custody_settings::{FieldError, Otel, OtlpProtocol, Splunk};
use serde::Deserialize;

use crate::config::{secret, secrets};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct OtelFile {
    url: Option<String>,
    protocol: Option<OtlpProtocol>,
    #[serde(default)]
    headers_env: BTreeMap<String, String>,
    service_name: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SplunkFile {
    url: String,
    token_env: String,
    index: Option<String>,
    source: Option<String>,
    sourcetype: Option<String>,
    host: Option<String>,
}

impl OtelFile {
    pub fn resolve(&self) -> Result<Otel, FieldError> {
        let headers = secrets(&self.headers_env, "otel.headersEnv")?;
        Ok(Otel {
            url: self.url.clone(),
            protocol: self.protocol,
            headers,
            service_name: self.service_name.clone(),
        })
    }
}

impl SplunkFile {
    pub fn resolve(&self) -> Result<Splunk, FieldError> {
        Ok(Splunk {
            url: self.url.clone(),
            token: secret(&self.token_env, "splunk.tokenEnv")?,
            index: self.index.clone(),
            source: self.source.clone(),
            sourcetype: self.sourcetype.clone(),
            host: self.host.clone(),
        })
    }
}
