//! The Secret from which an agent takes its token.

use std::collections::BTreeMap;

use custody_api::AgentGrant;
use custody_api::names::{self, component, grant_key};
use custody_evidence::{Digest, Secret};
use kube::ResourceExt;
use serde_json::json;

use super::Issuer;
use crate::apply;
use crate::fault::Fault;
use crate::fetch::text_at;
use crate::kinds::Kind;
use crate::runtime::{Pass, Topic};

const CA: &str = "ca.crt";

/// The hash of the grant's token, if it needs one. Deleting the Secret brings a new token.
pub async fn reconcile(
    pass: &Pass<'_>,
    grant: &AgentGrant,
    issuer: &Issuer,
) -> Result<Option<Digest>, Fault> {
    let key = pass.owner.sibling(Kind::Secret, &names::grant_secret(&pass.owner.key.name));
    let known = pass.context.made.lock().get(&key).is_some_and(|made| made.owner == pass.owner.key);
    if !grant.needs_token() {
        if known {
            apply::delete(pass.context, &key).await?;
        }
        return Ok(None);
    }
    let manifest = |token: &Secret| {
        pass.owner.owned(
            Kind::Secret,
            &key.name,
            component::GRANT,
            json!({"stringData": contents(issuer, token)}),
        )
    };
    pass.follow(Topic::Object(key.clone()));
    let fresh = Secret::generate();
    // Most passes that find no Secret are a grant's first, so asking first would only cost time.
    if !known {
        match apply::create(pass.context, &manifest(&fresh)).await {
            Err(fault) if fault.has_code(409) => {}
            created => return created.map(|_| Some(fresh.hash())),
        }
    }
    let secret = pass.own_secret(&key.name).await?.ok_or(Fault::Pending)?;
    // The token of an earlier grant of this name ended with that grant.
    let inherited = secret.owner_references().iter().any(|owner| owner.uid != pass.owner.uid);
    let token = text_at(&secret, grant_key::TOKEN)
        .filter(|token| !inherited && token.len() == fresh.expose().len());
    let token = token.map_or(fresh, Secret::new);
    if contents(issuer, &token).iter().any(|(name, text)| text_at(&secret, name) != Some(text)) {
        let mut patch = manifest(&token).body;
        patch["metadata"]["resourceVersion"] = json!(secret.resource_version());
        apply::merge(pass.context, &key, patch).await?;
    }
    Ok(Some(token.hash()))
}

fn contents(issuer: &Issuer, token: &Secret) -> BTreeMap<&'static str, String> {
    let headers = json!({"Authorization": format!("Bearer {}", token.expose())});
    let client = json!({"mcpServers": {&issuer.published.name: {"type": "http", "url": issuer.url, "headers": headers}}});
    let always = [
        (grant_key::URL, issuer.url.clone()),
        (grant_key::TOKEN, token.expose().to_owned()),
        (grant_key::MCP_JSON, format!("{client:#}\n")),
    ];
    always.into_iter().chain(issuer.ca.clone().map(|ca| (CA, ca))).collect()
}
