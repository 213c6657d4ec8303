//! Renders a grant's Secret and its token label, and lists what has to be written. It does no I/O.

use std::collections::BTreeMap;

use custody_api::AgentGrant;
use custody_api::names::{self, component, grant_key, label};
use custody_evidence::{Secret, Time};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::fetch::{CachedToken, Fetched, Token};
use super::policy_cache::Issuer;
use super::validate::Plan;
use crate::fetch::text_at;
use crate::object_key::Kind;
use crate::render::{Manifest, Owner};

#[derive(Default)]
pub struct Changes {
    pub secret: Option<SecretChange>,
    /// The token to cache, once its Secret has it.
    pub token: Option<CachedToken>,
    /// A new value for the grant's token label.
    pub label: Option<String>,
    /// The start time to record.
    pub start: Option<Time>,
}

pub enum SecretChange {
    Create(Manifest),
    Patch(Value),
    Delete,
}

pub fn render(owner: &Owner, grant: &AgentGrant, fetched: &Fetched, plan: &Plan) -> Changes {
    let start = match plan {
        Plan::ParentStopped(_) => return Changes::default(),
        Plan::Signed(signed) => signed.issued.as_ref().map(|(_, start)| *start),
        Plan::Invalid(_) | Plan::Expired(_) => None,
    };
    let start = start.filter(|_| fetched.recorded_start.is_none());
    let Some(token) = &fetched.token else {
        let secret = fetched.has_secret.then_some(SecretChange::Delete);
        return Changes { secret, start, ..Changes::default() };
    };
    // The label names the only valid token, so that an old status cannot bring an earlier one back.
    // A name's first token needs no label, which saves most grants a write.
    let (wanted, found) = (label::token(&token.cached.hash), grant.labels().get(label::TOKEN));
    let label = found.map_or(token.cached.has_predecessor, |it| *it != wanted).then_some(wanted);
    let secret = secret_change(owner, &fetched.issuer, token);
    Changes { secret, token: token.source.as_ref().map(|_| token.cached.clone()), label, start }
}

fn secret_change(owner: &Owner, issuer: &Issuer, token: &Token) -> Option<SecretChange> {
    let (token, existing) = token.source.as_ref()?;
    let (name, data) = (names::grant_secret(&owner.key.name), secret_data(issuer, token));
    let mut manifest =
        owner.owned(Kind::Secret, &name, component::GRANT, json!({"stringData": data}));
    let Some(existing) = existing else { return Some(SecretChange::Create(manifest)) };
    manifest.body["metadata"]["resourceVersion"] = json!(existing.resource_version());
    let is_outdated = data.iter().any(|(name, text)| text_at(existing, name) != Some(text));
    is_outdated.then_some(SecretChange::Patch(manifest.body))
}

fn secret_data(issuer: &Issuer, token: &Secret) -> BTreeMap<&'static str, String> {
    let headers = json!({"Authorization": format!("Bearer {}", token.expose())});
    let server = json!({"type": "http", "url": issuer.mcp_url(), "headers": headers});
    let client = json!({"mcpServers": {&issuer.published.name: server}});
    let mut data = BTreeMap::from([
        (grant_key::URL, issuer.mcp_url()),
        (grant_key::TOKEN, token.expose().to_owned()),
        (grant_key::MCP_JSON, format!("{client:#}\n")),
    ]);
    data.extend(issuer.gateway.ca.clone().map(|ca| (grant_key::CA, ca)));
    data
}
