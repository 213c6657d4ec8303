use std::collections::BTreeMap;

use custody_evidence::Secret;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Where a summary of each receipt is sent. The summary is a copy; the receipt is the evidence.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Exports {
    /// An OpenTelemetry collector. Without one, the `OTEL_*` variables may name it.
    pub otel: Option<Otel>,
    /// A Splunk HTTP Event Collector.
    pub splunk: Option<Splunk>,
}

/// An OpenTelemetry collector. What is not set here is taken from the `OTEL_*` variables.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Otel {
    /// The collector's address, without `/v1/traces`.
    pub url: Option<String>,
    /// How spans are sent.
    pub protocol: Option<OtlpProtocol>,
    /// Headers for each request, such as an API key.
    pub headers: BTreeMap<String, Secret>,
    /// The spans' `service.name`.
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
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Splunk {
    /// The collector's address, without `/services/collector/event`.
    pub url: String,
    /// The collector's token.
    pub token: Secret,
    /// The events' index, if not the token's default.
    pub index: Option<String>,
    /// The events' source, if not `agent-custody`.
    pub source: Option<String>,
    /// The events' source type, if not `agent-custody:receipt`.
    pub sourcetype: Option<String>,
    /// The events' host.
    pub host: Option<String>,
}
