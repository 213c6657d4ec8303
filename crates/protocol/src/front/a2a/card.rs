//! The remote agent's card, with our address in place of its own.

use custody_evidence::{Json, Object, object};
use http::HeaderMap;

use super::{AgentServer, Front};
use crate::wire::a2a::{JSONRPC, Version};

/// Removed from the card. They describe or sign the agent's own address, or say how to authenticate
/// to it, which only the gateway does.
const AGENT_ONLY_KEYS: [&str; 8] = [
    "signatures",
    "url",
    "preferredTransport",
    "additionalInterfaces",
    "supportedInterfaces",
    "security",
    "securityRequirements",
    "securitySchemes",
];

impl<S: AgentServer> Front<S> {
    /// Our address for the client that sent `headers`, without a slash at the end.
    pub(super) fn address(&self, headers: &HeaderMap, tls: bool) -> String {
        let first = |name: &str| Some(headers.get(name)?.to_str().ok()?.split(',').next()?.trim());
        let address = self.0.server.public_url().unwrap_or_else(|| {
            let scheme = first("x-forwarded-proto").unwrap_or(if tls { "https" } else { "http" });
            let host = first("x-forwarded-host").or_else(|| first("host")).unwrap_or("localhost");
            format!("{scheme}://{host}{}", first("x-forwarded-prefix").unwrap_or_default())
        });
        address.trim_end_matches('/').trim_end_matches("/mcp").into()
    }
}

/// A card that clients of either version can read, since we translate where the agent does not.
pub fn with_gateway_address(card: Json, address: &str) -> Object {
    let mut card = card.into_object().unwrap_or_default();
    card.retain(|key, _| !AGENT_ONLY_KEYS.contains(&key));
    // Version 1.0 leaves out empty lists, and 0.3 insists on these.
    for key in ["skills", "defaultInputModes", "defaultOutputModes"] {
        if card.get(key).is_none() {
            card.insert(key, Json::Array(Vec::new()));
        }
    }
    let root = format!("{address}/");
    let served = [
        (&*root, JSONRPC, Version::V1),
        (address, "HTTP+JSON", Version::V1),
        (&root, JSONRPC, Version::V03),
    ];
    let interfaces = served.map(|(url, binding, version)| object! {"url": url, "protocolBinding": binding, "protocolVersion": version.number()});
    card.with("supportedInterfaces", Json::from_iter(interfaces))
        .with("url", root)
        .with("preferredTransport", JSONRPC)
        .with("protocolVersion", "0.3.0")
}
