//! The settings of the collectors that receive a summary of each receipt.

use std::collections::BTreeMap;

use custody_evidence::Secret;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::SecretValue;
use crate::schema::http_url;

/// Where a summary of each receipt is sent. The summary is only a copy; the receipt is the evidence.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
pub struct Exports {
    /// The OpenTelemetry collector that receives one span for each receipt.
    pub otel: Option<Otel>,
    /// The Splunk HTTP Event Collector that receives one event for each receipt.
    pub splunk: Option<Splunk>,
}

/// An OpenTelemetry collector. What is not set here is taken from the `OTEL_*` variables.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Otel {
    /// The collector's URL, without `/v1/traces`.
    #[schemars(transform = http_url)]
    pub url: Option<String>,
    /// How spans are sent: `grpc`, `http/protobuf` or `http/json`. Defaults to `http/json`.
    pub protocol: Option<OtlpProtocol>,
    /// Headers to send with each request, such as an API key.
    #[serde(rename = "headersFrom", default)]
    #[schemars(with = "BTreeMap<String, SecretValue>", skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, Secret>,
    /// The `service.name` of the spans. Defaults to `agent-custody`.
    pub service_name: Option<String>,
}

/// How spans are sent to a collector: `grpc`, `http/protobuf` or `http/json`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OtlpProtocol {
    /// gRPC, usually on port 4317.
    #[serde(rename = "grpc")]
    Grpc,
    /// Protobuf over HTTP, usually on port 4318.
    #[serde(rename = "http/protobuf")]
    HttpProtobuf,
    /// JSON over HTTP, usually on port 4318.
    #[serde(rename = "http/json")]
    HttpJson,
}

/// A Splunk HTTP Event Collector.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub struct Splunk {
    /// The collector's URL, without `/services/collector/event`.
    #[schemars(transform = http_url)]
    pub url: String,
    /// The collector's token.
    #[serde(rename = "tokenFrom")]
    #[schemars(with = "SecretValue")]
    pub token: Secret,
    /// The index of the events. Defaults to the token's index.
    pub index: Option<String>,
    /// The source of the events. Defaults to `agent-custody`.
    pub source: Option<String>,
    /// The source type of the events. Defaults to `agent-custody:receipt`.
    pub sourcetype: Option<String>,
    /// The host of the events.
    pub host: Option<String>,
}
