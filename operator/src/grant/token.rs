//! The Secret from which an agent takes its token.

use std::collections::BTreeMap;

use custody_api::AgentGrant;
use custody_api::names::{self, component, grant_key, label};
use custody_evidence::{Digest, Secret};
use kube::ResourceExt;
use kube::api::ObjectMeta;
use serde_json::json;

use super::{Issuer, ledger};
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
    /// Whether a grant of this name has had another token.
    has_predecessor: bool,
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
    let current = match known {
        Some(known) if known.made == made && known.terms == terms => known,
        earlier => {
            let secret = GrantSecret { pass, issuer, key: &key };
            // Most passes that know of no Secret are a grant's first, so asking first would only cost time.
            let created =
                if made.is_none() && earlier.is_none() { secret.create().await? } else { None };
            let stored = match created {
                Some(created) => created,
                None => secret.mend().await?,
            };
            let has_predecessor = (stored.is_new
                && ledger::recorded_start(context, grant).is_some())
                || earlier
                    .is_some_and(|earlier| earlier.has_predecessor || earlier.hash != stored.hash);
            let current = KnownToken {
                hash: stored.hash,
                made: Made::of(&stored.metadata),
                terms,
                has_predecessor,
            };
            context.grant_tokens.lock().insert(key, current.clone());
            current
        }
    };
    disown_earlier_tokens(pass, grant, &current).await?;
    Ok(Some(current.hash))
}

/// Labels the grant with its token, so that no status can bring an earlier one back. A name's first
/// token needs no label, which saves most grants a write.
async fn disown_earlier_tokens(
    pass: &Pass<'_>,
    grant: &AgentGrant,
    token: &KnownToken,
) -> Result<(), Fault> {
    let wanted = label::token(&token.hash);
    if grant.labels().get(label::TOKEN).map_or(token.has_predecessor, |found| *found != wanted) {
        let patch = json!({"metadata": {"labels": {label::TOKEN: wanted}}});
        apply::merge(pass.context, &pass.owner.key, patch).await?;
    }
    Ok(())
}

/// A token in its Secret.
struct Stored {
    hash: Digest,
    is_new: bool,
    metadata: ObjectMeta,
}

struct GrantSecret<'a> {
    pass: &'a Pass<'a>,
    issuer: &'a Issuer,
    key: &'a Key,
}

impl GrantSecret<'_> {
    /// Makes the Secret with a fresh token, unless it exists.
    async fn create(&self) -> Result<Option<Stored>, Fault> {
        let token = Secret::generate();
        match apply::create(self.pass.context, &self.manifest(&token)).await {
            Err(fault) if fault.has_code(409) => Ok(None),
            created => Ok(Some(Stored { hash: token.hash(), is_new: true, metadata: created? })),
        }
    }

    /// Keeps the token in the Secret, and brings the rest up to date.
    async fn mend(&self) -> Result<Stored, Fault> {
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
        let (hash, is_new) = (token.hash(), kept.is_none());
        if self.contents(&token).iter().all(|(name, text)| text_at(&secret, name) == Some(text)) {
            return Ok(Stored { hash, is_new, metadata: secret.metadata });
        }
        let mut patch = self.manifest(&token).body;
        patch["metadata"]["resourceVersion"] = json!(secret.resource_version());
        Ok(Stored {
            hash,
            is_new,
            metadata: apply::merge(self.pass.context, self.key, patch).await?,
        })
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
