//! The Secret from which an agent takes its token.

use std::collections::BTreeMap;

use custody_api::AgentGrant;
use custody_api::names::{self, component, grant_key};
use custody_evidence::{Digest, Secret};
use kube::ResourceExt;
use kube::api::ObjectMeta;
use serde_json::json;

use super::Issuer;
use crate::apply;
use crate::fault::Fault;
use crate::fetch::text_at;
use crate::kinds::{Key, Kind};
use crate::render::Manifest;
use crate::runtime::{Made, Pass, Topic};

/// What is remembered of a grant's Secret, so that it is read again only when it changes.
#[derive(Clone)]
pub struct KnownToken {
    hash: Digest,
    /// The Secret as it then was.
    made: Option<Made>,
    /// Stands for all else that is written in it.
    terms: Digest,
}

/// The hash of the grant's token, if it needs one. Deleting the Secret brings a new token.
pub async fn reconcile(
    pass: &Pass<'_>,
    grant: &AgentGrant,
    issuer: &Issuer,
) -> Result<Option<Digest>, Fault> {
    let context = pass.context;
    let key = pass.owner.sibling(Kind::Secret, &names::grant_secret(&pass.owner.key.name));
    pass.follow(Topic::Object(key.clone()));
    let made = context.made.lock().get(&key).filter(|made| made.owner == pass.owner.key).cloned();
    if !grant.needs_token() {
        if made.is_some() {
            apply::delete(context, &key).await?;
        }
        return Ok(None);
    }
    let terms = Digest::of(json!([pass.owner.uid, issuer.url, issuer.ca]).to_string());
    let known = context.grant_tokens.lock().get(&key).cloned();
    if let Some(known) = known.as_ref().filter(|known| known.made == made && known.terms == terms) {
        return Ok(Some(known.hash));
    }
    let secret = GrantSecret { pass, issuer, key: &key };
    // Most passes that know of no Secret are a grant's first, so asking first would only cost time.
    let created = if made.is_none() && known.is_none() { secret.create().await? } else { None };
    let (token, metadata) = match created {
        Some(created) => created,
        None => secret.mend().await?,
    };
    context
        .grant_tokens
        .lock()
        .insert(key, KnownToken { hash: token.hash(), made: Made::of(&metadata), terms });
    Ok(Some(token.hash()))
}

struct GrantSecret<'a> {
    pass: &'a Pass<'a>,
    issuer: &'a Issuer,
    key: &'a Key,
}

impl GrantSecret<'_> {
    /// Makes the Secret with a fresh token, unless it exists.
    async fn create(&self) -> Result<Option<(Secret, ObjectMeta)>, Fault> {
        let token = Secret::generate();
        match apply::create(self.pass.context, &self.manifest(&token)).await {
            Err(fault) if fault.has_code(409) => Ok(None),
            created => Ok(Some((token, created?))),
        }
    }

    /// Keeps the token in the Secret, and brings the rest up to date.
    async fn mend(&self) -> Result<(Secret, ObjectMeta), Fault> {
        let Some(secret) = self.pass.own_secret(&self.key.name).await? else {
            return self.create().await?.ok_or(Fault::Pending);
        };
        let fresh = Secret::generate();
        // The token of an earlier grant of this name ended with that grant.
        let inherited =
            secret.owner_references().iter().any(|owner| owner.uid != self.pass.owner.uid);
        let kept = text_at(&secret, grant_key::TOKEN)
            .filter(|token| !inherited && token.len() == fresh.expose().len());
        let token = kept.map_or(fresh, Secret::new);
        if self.contents(&token).iter().all(|(name, text)| text_at(&secret, name) == Some(text)) {
            return Ok((token, secret.metadata));
        }
        let mut patch = self.manifest(&token).body;
        patch["metadata"]["resourceVersion"] = json!(secret.resource_version());
        Ok((token, apply::merge(self.pass.context, self.key, patch).await?))
    }

    fn manifest(&self, token: &Secret) -> Manifest {
        let body = json!({"stringData": self.contents(token)});
        self.pass.owner.owned(Kind::Secret, &self.key.name, component::GRANT, body)
    }

    fn contents(&self, token: &Secret) -> BTreeMap<&'static str, String> {
        let Issuer { url, ca, published, .. } = self.issuer;
        let headers = json!({"Authorization": format!("Bearer {}", token.expose())});
        let client = json!({"mcpServers": {&published.name: {"type": "http", "url": url, "headers": headers}}});
        let mut contents = BTreeMap::from([
            (grant_key::URL, url.clone()),
            (grant_key::TOKEN, token.expose().to_owned()),
            (grant_key::MCP_JSON, format!("{client:#}\n")),
        ]);
        contents.extend(ca.clone().map(|ca| (grant_key::CA, ca)));
        contents
    }
}
