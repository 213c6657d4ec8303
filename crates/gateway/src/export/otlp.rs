//! One span for each receipt, to an OpenTelemetry collector.

use std::collections::HashMap;
use std::env;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use custody_evidence::{Json, Time};
use custody_plumbing::http::describe;
use custody_settings::{FieldError, Otel, OtlpProtocol};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{
    SpanContext, SpanId, SpanKind, Status, TraceContextExt, TraceFlags, TraceId, TraceState,
};
use opentelemetry::{InstrumentationScope, KeyValue, Value};
use opentelemetry_otlp::tonic_types::metadata::MetadataMap;
use opentelemetry_otlp::tonic_types::transport::ClientTlsConfig;
use opentelemetry_otlp::{
    Protocol, RetryPolicy, SpanExporter, WithExportConfig, WithHttpConfig, WithTonicConfig,
};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SpanData, SpanExporter as _};
use uuid::Uuid;

use super::{Destination, Event, http_client, invalid};

/// The scope of every span, and the service's name unless another is given.
const SCOPE: &str = "agent-custody";

pub(super) struct Collector(SpanExporter);

impl Collector {
    /// `None` if neither the settings nor the environment ask for spans.
    pub fn new(settings: Option<&Otel>) -> Result<Option<Self>, FieldError> {
        let is = |name, value| env::var(name).is_ok_and(|text| text.eq_ignore_ascii_case(value));
        let turned_off = is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none");
        if turned_off || (settings.is_none() && variable("ENDPOINT").is_none()) {
            return Ok(None);
        }
        let settings = settings.cloned().unwrap_or_default();
        let mut exporter = match protocol(&settings)? {
            OtlpProtocol::Grpc => over_grpc(&settings)?,
            OtlpProtocol::HttpProtobuf => over_http(&settings, Protocol::HttpBinary)?,
            OtlpProtocol::HttpJson => over_http(&settings, Protocol::HttpJson)?,
        };
        exporter.set_resource(&resource(settings.service_name));
        Ok(Some(Self(exporter)))
    }
}

impl Destination for Collector {
    const NAME: &'static str = "otlp";

    async fn send(&self, events: &[Arc<Event>]) -> Result<(), String> {
        let spans = events.iter().map(|event| span(event)).collect();
        self.0.export(spans).await.map_err(|error| describe(&error))
    }
}

/// `OTEL_EXPORTER_OTLP_TRACES_<name>`, or else `OTEL_EXPORTER_OTLP_<name>`.
fn variable(name: &str) -> Option<String> {
    let read = |signal| env::var(format!("OTEL_EXPORTER_OTLP_{signal}{name}")).ok();
    ["TRACES_", ""].into_iter().filter_map(read).find(|value| !value.is_empty())
}

fn protocol(settings: &Otel) -> Result<OtlpProtocol, FieldError> {
    match (settings.protocol, variable("PROTOCOL")) {
        (Some(protocol), _) => Ok(protocol),
        (None, Some(name)) => {
            Json::from(name).decode().map_err(invalid("OTEL_EXPORTER_OTLP_PROTOCOL"))
        }
        // A URL in the settings has always meant JSON, while the variables' default is protobuf.
        (None, None) if settings.url.is_some() => Ok(OtlpProtocol::HttpJson),
        (None, None) => Ok(OtlpProtocol::HttpProtobuf),
    }
}

fn over_http(settings: &Otel, protocol: Protocol) -> Result<SpanExporter, FieldError> {
    let mut client = http_client()?;
    if let Some(millis) = variable("TIMEOUT").and_then(|text| text.parse().ok()) {
        client = client.timeout(Duration::from_millis(millis));
    }
    let mut builder = SpanExporter::builder()
        .with_http()
        .with_http_client(client.build().map_err(invalid("otel"))?)
        .with_protocol(protocol)
        .with_headers(headers(settings))
        .with_retry_policy(RetryPolicy::disabled());
    if let Some(url) = &settings.url {
        builder = builder.with_endpoint(format!("{}/v1/traces", url.trim_end_matches('/')));
    }
    builder.build().map_err(invalid("otel"))
}

fn over_grpc(settings: &Otel) -> Result<SpanExporter, FieldError> {
    let headers = http::HeaderMap::try_from(&headers(settings)).map_err(invalid("otel"))?;
    let mut builder = SpanExporter::builder()
        .with_tonic()
        .with_protocol(Protocol::Grpc)
        .with_metadata(MetadataMap::from_headers(headers))
        .with_retry_policy(RetryPolicy::disabled());
    let url = settings.url.clone().or_else(|| variable("ENDPOINT"));
    if url.is_some_and(|url| !url.starts_with("http://")) {
        builder = builder.with_tls_config(ClientTlsConfig::new().with_native_roots());
    }
    if let Some(url) = &settings.url {
        builder = builder.with_endpoint(url);
    }
    builder.build().map_err(invalid("otel"))
}

fn headers(settings: &Otel) -> HashMap<String, String> {
    let headers = settings.headers.iter();
    headers.map(|(name, value)| (name.clone(), value.expose().trim().to_owned())).collect()
}

fn resource(service_name: Option<String>) -> Resource {
    let detected = Resource::builder().build();
    let from_variables = detected.get(&"service.name".into()).map(|name| name.to_string());
    let name = service_name.or(from_variables.filter(|name| !name.starts_with("unknown_service")));
    Resource::builder().with_service_name(name.unwrap_or_else(|| SCOPE.to_owned())).build()
}

fn span(event: &Event) -> SpanData {
    let id = event.text("receipt_id").and_then(|id| id.parse::<Uuid>().ok()).unwrap_or_default();
    let parent = event.traceparent.as_deref().and_then(parent);
    let trace = parent.as_ref().map_or(TraceId::from(id.as_u128()), SpanContext::trace_id);
    let span = SpanId::from(id.as_u64_pair().0);
    let tool = event.text("tool").unwrap_or_default();
    let (name, failed) = match event.text("status") {
        Some("reconciled") => {
            (format!("{tool} reconciliation"), event.text("operation_status") == Some("failed"))
        }
        // A denial is the policy at work, not a fault.
        status => (tool.to_owned(), matches!(status, Some("failed" | "error"))),
    };
    let attributes = event.fields.iter().filter_map(|field| {
        Some(KeyValue::new(format!("agent_custody.{}", field.in_span?), value(&field.value)?))
    });
    SpanData {
        span_context: SpanContext::new(trace, span, TraceFlags::SAMPLED, false, TraceState::NONE),
        parent_span_id: parent.as_ref().map_or(SpanId::INVALID, SpanContext::span_id),
        parent_span_is_remote: parent.is_some(),
        span_kind: SpanKind::Client,
        name: name.into(),
        start_time: system_time(event.start),
        end_time: system_time(event.end),
        attributes: attributes.collect(),
        dropped_attributes_count: 0,
        events: Default::default(),
        links: Default::default(),
        status: if failed { Status::error("") } else { Status::Ok },
        instrumentation_scope: InstrumentationScope::builder(SCOPE).build(),
    }
}

fn parent(traceparent: &str) -> Option<SpanContext> {
    let carrier = HashMap::from([("traceparent".to_owned(), traceparent.to_owned())]);
    let context = TraceContextPropagator::new().extract(&carrier);
    Some(context.span().span_context().clone()).filter(SpanContext::is_valid)
}

fn value(json: &Json) -> Option<Value> {
    let text = json.as_str().map(|text| text.to_owned().into());
    text.or(json.as_i64().map(Value::I64)).or(json.as_bool().map(Value::Bool))
}

fn system_time(time: Time) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(time.millis().try_into().unwrap_or_default())
}
