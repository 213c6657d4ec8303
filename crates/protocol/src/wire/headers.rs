//! The HTTP headers in which MCP repeats parts of a message.

use std::borrow::Cow;
use std::sync::Arc;

use custody_evidence::encoding::{base64, from_base64};
use custody_evidence::{Json, Object};
pub use custody_plumbing::http::has_type;
use http::{HeaderMap, HeaderName, HeaderValue};
use smol_str::SmolStr;

use super::mcp::HEADER_MISMATCH;
use super::rpc::RpcError;

pub const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub const METHOD: HeaderName = HeaderName::from_static("mcp-method");
pub const NAME: HeaderName = HeaderName::from_static("mcp-name");
pub const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");

pub const JSON: &str = "application/json";
pub const EVENTS: &str = "text/event-stream";

pub fn text<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// Any text as a header value: itself where that is safe, otherwise `=?base64?…?=`.
pub fn encode(text: &str) -> HeaderValue {
    let plain = text.bytes().all(|byte| (b' '..=b'~').contains(&byte))
        && text.trim().len() == text.len()
        && encoded_part(text).is_none();
    let value =
        if plain { text.try_into() } else { format!("=?base64?{}?=", base64(text)).try_into() };
    value.expect("printable ASCII is a header value")
}

fn encoded_part(value: &str) -> Option<&str> {
    value.strip_prefix("=?base64?")?.strip_suffix("?=")
}

fn decode(value: &HeaderValue) -> Option<Cow<'_, str>> {
    let value = value.to_str().ok()?;
    match encoded_part(value) {
        None => Some(value.into()),
        Some(encoded) => String::from_utf8(from_base64(encoded).ok()?).ok().map(Cow::Owned),
    }
}

/// Checks that header `name` says what the body does, and is absent where the body says nothing.
pub fn expect(headers: &HeaderMap, name: &HeaderName, body: Option<&str>) -> Result<(), RpcError> {
    let mut values = headers.get_all(name).into_iter();
    let problem = match (values.next(), body) {
        (None, None) => return Ok(()),
        (None, Some(_)) => "is missing",
        (Some(_), _) if values.next().is_some() => "is given twice",
        (Some(value), Some(body)) if decode(value).is_some_and(|value| value == body) => {
            return Ok(());
        }
        (Some(_), _) => "differs from the body",
    };
    Err(RpcError::new(HEADER_MISMATCH, format!("the {name} header {problem}")))
}

/// The arguments that a tool's schema marks with `x-mcp-header`. A clone is cheap.
#[derive(Clone, Default)]
pub struct Mirrors(Option<Arc<[Mirror]>>);

struct Mirror {
    path: Vec<SmolStr>,
    header: HeaderName,
}

impl Mirrors {
    /// Finds them in a tool's definition.
    pub fn of(definition: &Json) -> Self {
        let mut found = Vec::new();
        collect(&definition["inputSchema"], &[], &mut found);
        Self((!found.is_empty()).then(|| found.into()))
    }

    pub(crate) fn write(&self, arguments: &Object, headers: &mut HeaderMap) {
        for (header, value) in self.values(arguments) {
            headers.extend(value.map(|value| (header.clone(), encode(&value))));
        }
    }

    pub(crate) fn check(&self, arguments: &Object, headers: &HeaderMap) -> Result<(), RpcError> {
        self.values(arguments)
            .try_for_each(|(header, value)| expect(headers, header, value.as_deref()))
    }

    fn values(&self, arguments: &Object) -> impl Iterator<Item = (&HeaderName, Option<SmolStr>)> {
        self.0.as_deref().unwrap_or_default().iter().map(|Mirror { path, header }| {
            let value =
                path.split_first().and_then(|(first, rest)| match arguments[first].at(rest)? {
                    Json::String(text) => Some(text.clone()),
                    value @ (Json::Bool(_) | Json::Number(_)) => Some(value.to_canonical().into()),
                    _ => None,
                });
            (header, value)
        })
    }
}

fn collect(schema: &Json, path: &[SmolStr], found: &mut Vec<Mirror>) {
    for (name, property) in schema["properties"].members() {
        let path = [path, std::slice::from_ref(name)].concat();
        collect(property, &path, found);
        let suffix = property["x-mcp-header"].as_str();
        let header = suffix.and_then(|suffix| format!("mcp-param-{suffix}").try_into().ok());
        found.extend(header.map(|header| Mirror { path, header }));
    }
}
