use std::collections::BTreeMap;

use custody_settings::OtlpProtocol;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::SecretValue;
use crate::common::schema::http_url;

/// An OpenTelemetry collector. What is not set here is taken from the pod's `OTEL_*` variables.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct OtelSpec {
    /// The collector's address, without `/v1/traces`.
    #[schemars(transform = http_url)]
    pub url: Option<String>,
    /// `grpc`, `http/protobuf` or `http/json`. Defaults to `http/json`.
    pub protocol: Option<OtlpProtocol>,
    /// Headers for each request, such as an API key.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers_from: BTreeMap<String, SecretValue>,
    /// The spans' `service.name`. Defaults to `agent-custody`.
    pub service_name: Option<String>,
}

/// A Splunk HTTP Event Collector.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SplunkSpec {
    /// The collector's address, without `/services/collector/event`.
    #[schemars(transform = http_url)]
    pub url: String,
    /// The collector's token.
    pub token_from: SecretValue,
    /// The events' index. Defaults to the token's.
    pub index: Option<String>,
    /// The events' source. Defaults to `agent-custody`.
    pub source: Option<String>,
    /// The events' source type. Defaults to `agent-custody:receipt`.
    pub sourcetype: Option<String>,
    /// The events' host.
    pub host: Option<String>,
}
