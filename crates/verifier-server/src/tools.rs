//! Implements the MCP tools. A negative verdict is a result; only unusable arguments are an error.

use std::error::Error;
use std::sync::Arc;

use custody_evidence::{Json, Object, object};
use custody_protocol::{
    AuthError, AuthInfo, Call, Limits, RpcError, ToolServer, error_result, json_result,
};
use custody_settings::presets::{PRESETS, Preset};
use custody_verifier::receipt::{self, Appraisal, Kind};
use custody_verifier::trace::{self, delegation, mapping};
use custody_verifier::{Input, Verdict, chain, jwk, manifest, pins};

use crate::tool_definitions::TOOLS;
use crate::{Service, VERSION, adapters, run_blocking};

/// The release of `bernstein` whose formats the checks are tested against.
const FORMATS_VERSION: &str = "v3.23.0";
const SEND_TEXT: &str =
    "The receipt was sent as an object, in which 1.0 may have become 1. Send the text of its file.";

pub type ToolResult = Result<Json, Box<dyn Error + Send + Sync>>;

pub struct Tools(pub Arc<Service>);

impl ToolServer for Tools {
    type Caller = ();

    const NAME: &'static str = "custody-verifier";
    const TAKES_LONG_INTEGERS: bool = true;

    async fn authenticate(&self, _: AuthInfo<'_>) -> Result<(), AuthError> {
        Ok(())
    }

    fn tools(&self, (): &()) -> Vec<Json> {
        TOOLS.iter().map(|tool| tool.definition()).collect()
    }

    async fn call(&self, (): &(), Call { name, arguments, .. }: Call) -> Result<Object, RpcError> {
        let tool = TOOLS.iter().find(|tool| tool.name == name);
        let tool =
            tool.ok_or_else(|| RpcError::invalid_params(format!("unknown tool {name:?}")))?;
        let service = self.0.clone();
        let answer = run_blocking(move || {
            tool.check(&arguments)?;
            (tool.run)(&service, &arguments)
        });
        Ok(match answer.await {
            Ok(answer) => json_result(&answer).with("structuredContent", answer),
            Err(error) => error_result(error.to_string()),
        })
    }

    fn limits(&self) -> Limits {
        let options = &self.0.options;
        let max_depth = options.limits.max_depth.try_into().unwrap_or(u8::MAX);
        Limits { max_request_bytes: options.max_body_bytes, max_depth, ..Limits::default() }
    }
}

fn input<'a>(arguments: &'a Object, name: &str) -> Input<'a> {
    Input::from(&arguments[name])
}

fn optional_argument<'a>(arguments: &'a Object, name: &str) -> Option<&'a Json> {
    arguments.get(name).filter(|value| !value.is_null())
}

fn appraise(service: &Service, arguments: &Object) -> Result<Appraisal, pins::PinError> {
    let trust = pins::read(&arguments["trusted_keys"])?;
    Ok(receipt::verify(input(arguments, "receipt"), &trust, &service.options.limits))
}

pub fn verify_receipt(service: &Service, arguments: &Object) -> ToolResult {
    let appraisal = appraise(service, arguments)?;
    let may_have_changed = arguments["receipt"].as_object().is_some()
        && (appraisal.kind, appraisal.verdict) == (Kind::Run, Verdict::Invalid)
        && appraisal.failing_check.as_deref() != Some("signature");
    let note = may_have_changed.then_some(SEND_TEXT);
    Ok(service.receipt_result(&appraisal).with("note", note).into())
}

pub fn explain_receipt(service: &Service, arguments: &Object) -> ToolResult {
    let appraisal = appraise(service, arguments)?;
    let answer = object! {
        "verdict": appraisal.verdict.as_str(),
        "explanation": appraisal.explanation(),
        "receipt_sha256": appraisal.receipt_sha256,
    };
    Ok(answer.into())
}

pub fn verify_chain(service: &Service, arguments: &Object) -> ToolResult {
    let named =
        |word| chain::Kind::named(word).ok_or("`kind` must be journal, spine or audit_linkage");
    let kind = arguments["kind"].as_str().map(named).transpose()?;
    Ok(Json::encode(&chain::verify(input(arguments, "entries"), kind, &service.options.limits)))
}

pub fn verify_trace_record(service: &Service, arguments: &Object) -> ToolResult {
    let trust = pins::read(&arguments["trusted_keys"])?;
    Ok(Json::encode(&trace::verify(input(arguments, "record"), &trust, &service.options.limits)))
}

pub fn verify_delegation_chain(service: &Service, arguments: &Object) -> ToolResult {
    let context = optional_argument(arguments, "context").map(Json::decode).transpose();
    let context =
        context.map_err(|error| format!("`context` is malformed: {error}"))?.unwrap_or_default();
    let records = input(arguments, "records");
    Ok(Json::encode(&delegation::verify(records, &context, &service.options.limits)))
}

pub fn verify_agent_manifest(service: &Service, arguments: &Object) -> ToolResult {
    let (input, keys) = (input(arguments, "manifest"), pins::usable(&arguments["trusted_keys"]));
    let record = optional_argument(arguments, "trustRecord");
    Ok(Json::encode(&manifest::verify(input, &keys, record, &service.options.limits)))
}

pub fn explain_trace_mapping(service: &Service, arguments: &Object) -> ToolResult {
    let receipt = optional_argument(arguments, "receipt").map(Input::from);
    Ok(Json::encode(&mapping::explain(receipt, &service.options.limits)))
}

fn versions() -> Object {
    object! { "bernstein_version": FORMATS_VERSION, "custody_version": VERSION }
}

pub fn list_presets(_: &Service, _: &Object) -> ToolResult {
    let listed = |preset: Preset| object! { "name": preset.name, "enabled": preset.enabled(), "description": preset.description };
    Ok(versions().with("presets", Vec::from(PRESETS.map(listed))).into())
}

pub fn get_preset(_: &Service, arguments: &Object) -> ToolResult {
    let preset = Preset::named(arguments["name"].as_str().unwrap_or_default())?;
    let described = versions().with("name", preset.name).with("config", preset.spec());
    Ok(described.with("yaml", preset.yaml).into())
}

pub fn list_adapters(_: &Service, _: &Object) -> ToolResult {
    Ok(versions().with("adapters", adapters::list()).into())
}

pub fn server_info(service: &Service, _: &Object) -> ToolResult {
    let options = &service.options;
    let limits = object! {
        "max_body_bytes": options.max_body_bytes,
        "max_chain_entries": options.limits.max_chain_entries,
        "max_trace_records": options.limits.max_trace_records,
        "max_depth": options.limits.max_depth,
        "requests_per_minute": options.requests_per_minute,
    };
    let info = object! {
        "name": Tools::NAME,
        "version": VERSION,
        "limits": limits,
        "verdict_key": options.key.as_ref().map(|key| jwk::with_key_id(&key.public()).with("use", "sig")),
        "keys_url": service.keys_url(),
    };
    Ok(info.into())
}
