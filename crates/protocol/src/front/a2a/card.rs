//! The remote agent's card, with our address in place of its own.

use custody_evidence::{Json, Object, object};
use http::HeaderMap;

use super::{AgentServer, Front};
use crate::wire::a2a::{self, JSONRPC, Version};

/// What is true only of the agent's own address. A signature covered that address, and the agent's
/// way of signing in is the gateway's business.
const NOT_OURS: [&str; 8] = [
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
        address.trim_end_matches('/').into()
    }
}

pub fn fronted(card: Json, address: &str) -> Object {
    let speaks = |version| a2a::interfaces(&card).any(|(offered, _)| offered == version);
    let (v1, v03) = (speaks(Version::V1), speaks(Version::V03));
    let lists_interfaces = card.get("supportedInterfaces").is_some();
    let mut card = card.into_object().unwrap_or_default();
    card.retain(|key, _| !NOT_OURS.contains(&key));

    let root = format!("{address}/");
    if lists_interfaces {
        let served = [
            (v1, JSONRPC, Version::V1),
            (v1, "HTTP+JSON", Version::V1),
            (v03, JSONRPC, Version::V03),
        ];
        let interfaces = served.into_iter().filter(|(spoken, ..)| *spoken).map(|(_, binding, version)| {
            let url = if binding == JSONRPC { root.as_str() } else { address };
            object! {"url": url, "protocolBinding": binding, "protocolVersion": version.number()}
        });
        card.insert("supportedInterfaces", interfaces.collect::<Json>());
    }
    if v03 { card.with("url", root).with("preferredTransport", JSONRPC) } else { card }
}
