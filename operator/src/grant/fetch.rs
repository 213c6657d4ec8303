//! Reads what a grant depends on: its policy's issuer, its parent, its start time and its token.

use std::sync::Arc;

use custody_api::AgentGrant;
use custody_api::names::{self, grant_key};
use custody_evidence::{Digest, Secret, Time};
use k8s_openapi::api::core::v1::Secret as SecretObject;
use kube::ResourceExt;
use serde_json::json;

use super::policy_cache::Issuer;
use super::{creation_times, policy_of};
use crate::error::Result;
use crate::fetch::text_at;
use crate::object_key::{Kind, ObjectKey};
use crate::render::Owner;
use crate::runtime::{Dependency, ManagedObject, Pass};

pub struct Fetched {
    pub issuer: Arc<Issuer>,
    pub parent: Option<AgentGrant>,
    /// When a grant of this name was first created, if one has been signed before.
    pub recorded_start: Option<Time>,
    /// Whether the grant's Secret exists.
    pub has_secret: bool,
    /// `None` unless the grant is held by a token.
    pub token: Option<Token>,
}

/// The token that a grant has, or is about to get.
pub struct Token {
    pub cached: CachedToken,
    /// The token itself, and its Secret if that exists. `None` while the cache is up to date.
    pub source: Option<(Secret, Option<SecretObject>)>,
}

/// What is cached of a grant's Secret, so that it is read again only when it changes.
#[derive(Clone)]
pub struct CachedToken {
    pub hash: Digest,
    /// Whether a grant of this name has had another token.
    pub has_predecessor: bool,
    /// The version of the Secret that holds the token.
    pub secret: Option<ManagedObject>,
    /// A hash of everything else that the Secret is rendered from.
    inputs: Digest,
}

pub async fn fetch(pass: &Pass<'_>, grant: &AgentGrant) -> Result<Fetched> {
    let (context, owner) = (pass.context, &pass.owner);
    let issuer = Issuer::get(pass, &policy_of(grant))?;
    let parent = grant.spec.parent_ref.as_ref().filter(|_| grant.spec.envelope.is_none());
    let parent = parent.map(|it| pass.resource("spec.parentRef", &owner.key.namespace, &it.name));
    let (parent, recorded_start) = (parent.transpose()?, creation_times::find(context, grant));

    let key = secret_key(owner);
    pass.depend_on(Dependency::Object(key.clone()));
    let managed = context.managed.lock().get(&key).filter(|it| it.owner == owner.key).cloned();
    let cached = context.grant_state.tokens.lock().get(&key).cloned();
    let inputs = secret_inputs(owner, &issuer);
    let token = match cached {
        _ if !grant.needs_token() => None,
        Some(cached) if cached.secret == managed && cached.inputs == inputs => {
            Some(Token { cached, source: None })
        }
        cached => {
            // A grant for which no Secret is known is nearly always new, so the read is skipped.
            let is_new = managed.is_none() && cached.is_none();
            let secret = if is_new { None } else { pass.managed_secret(&key.name).await? };
            Some(Token::read(owner, &issuer, secret, cached, recorded_start.is_some()))
        }
    };
    Ok(Fetched { issuer, parent, recorded_start, has_secret: managed.is_some(), token })
}

impl Token {
    /// The token in `secret`, or a new one if that has none for this grant.
    pub fn read(
        owner: &Owner,
        issuer: &Issuer,
        secret: Option<SecretObject>,
        previous: Option<CachedToken>,
        was_signed_before: bool,
    ) -> Self {
        let fresh = Secret::generate();
        // The token of an earlier grant of this name ended with that grant.
        let is_ours =
            |it: &&SecretObject| it.owner_references().iter().all(|to| to.uid == owner.uid);
        let kept = secret.as_ref().filter(is_ours).and_then(|it| text_at(it, grant_key::TOKEN));
        let kept = kept.filter(|token| token.len() == fresh.expose().len());
        let token = kept.map_or(fresh, Secret::new);
        let cached = CachedToken {
            hash: token.hash(),
            has_predecessor: (kept.is_none() && was_signed_before)
                || previous.is_some_and(|it| it.has_predecessor || it.hash != token.hash()),
            secret: secret.as_ref().and_then(|secret| ManagedObject::of(&secret.metadata)),
            inputs: secret_inputs(owner, issuer),
        };
        Self { cached, source: Some((token, secret)) }
    }
}

pub fn secret_key(owner: &Owner) -> ObjectKey {
    owner.sibling(Kind::Secret, &names::grant_secret(&owner.key.name))
}

fn secret_inputs(owner: &Owner, issuer: &Issuer) -> Digest {
    Digest::of(json!([owner.uid, issuer.gateway.url, issuer.gateway.ca]).to_string())
}
