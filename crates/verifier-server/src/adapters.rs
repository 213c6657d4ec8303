//! The data of `list_adapters`: the ways in which this build connects to agents and tools.

use custody_evidence::{Object, object};

/// Each adapter's name, the command that runs it, and the module that holds it. Sorted by name.
const ADAPTERS: [[&str; 3]; 12] = [
    ["front-a2a", "custody gateway", "custody_protocol::front::a2a"],
    ["front-mcp-http", "custody gateway", "custody_protocol::front::http"],
    ["front-mcp-relay", "custody connect", "custody::commands::relay::connect"],
    ["front-mcp-stdio", "custody gateway", "custody_protocol::front::stdio"],
    ["hook-claude-code", "custody attest hook", "custody_attest"],
    ["hook-codex", "custody attest hook", "custody_attest"],
    ["upstream-a2a", "custody gateway", "custody_protocol::upstream::a2a"],
    ["upstream-container", "custody bridge", "custody::commands::relay::bridge"],
    ["upstream-mcp-http", "custody gateway", "custody_protocol::upstream::mcp::http"],
    ["upstream-mcp-stdio", "custody gateway", "custody_protocol::upstream::mcp::child"],
    ["upstream-openapi", "custody gateway", "custody_protocol::upstream::rest::openapi"],
    ["upstream-rest", "custody gateway", "custody_protocol::upstream::rest"],
];

pub fn list() -> Vec<Object> {
    ADAPTERS
        .map(|[name, binary, module]| object! { "name": name, "binary": binary, "module": module })
        .into()
}
