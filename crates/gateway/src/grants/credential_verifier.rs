//! Authenticates a request by its token, grant file or JWT, and finds the grants that it holds.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use custody_evidence::grant::{Credential, Grant, GrantError, Holder};
use custody_evidence::{Digest, Secret};
use custody_protocol::secrets::Matcher;
use custody_protocol::{AuthInfo, Channel};
use parking_lot::RwLock;

use super::caller::Proof;
use super::table::is_held_by;
use super::{Caller, Identity, VerifiedGrant};
use crate::Snapshot;
use crate::active_config::ActiveConfig;

/// Past this many bytes of remembered grant headers, all are forgotten and verified again as they
/// return. A verified grant takes about four times its header.
const MAX_CACHE_BYTES: usize = 8 << 20;

/// Why a request's credentials are refused.
#[derive(Debug, thiserror::Error)]
pub enum CredentialError {
    #[error("no grant: send its token, or the grant file in base64url, as `Authorization: Bearer`")]
    Missing,
    #[error(transparent)]
    Grant(#[from] GrantError),
    #[error("the token is refused: {0}")]
    Token(String),
    #[error(
        "the grant is bound to a holder, and the request does not show that it comes from them"
    )]
    NotHolder,
    #[error(
        "the grant names no holder, so anybody who has seen one of its receipts could present it; \
         issue it with `custody grant`, or set acceptUnboundGrants"
    )]
    Unbound,
    #[error("no grant names this caller as its holder")]
    NoGrant,
    #[error(
        "no grant names this user, and the token does not list all their groups; \
         have the provider put fewer groups into it, or grant to the user"
    )]
    UnknownGroups,
}

/// Turns what a request presents into a [`Caller`].
#[derive(Default)]
pub struct CredentialVerifier {
    /// Verified grant headers by their hash: a chain costs several signatures to check.
    verified: RwLock<Verified>,
}

#[derive(Default)]
struct Verified {
    /// The hashes of the secrets that those grants are bound to.
    holders: HashSet<Digest>,
    by_hash: HashMap<Digest, PresentedGrant>,
    bytes: usize,
}

#[derive(Clone)]
struct PresentedGrant {
    grant: Arc<VerifiedGrant>,
    /// The secret that came with it, if that is the one that the grant is bound to.
    secret: Option<Secret>,
}

impl CredentialVerifier {
    /// Finds the caller's grants. It does not check whether they are in force.
    pub async fn authenticate(
        &self,
        presented: AuthInfo<'_>,
        config: &ActiveConfig,
    ) -> Result<Caller, CredentialError> {
        let snapshot = &config.snapshot;
        let identity_and_jwt = match presented.bearer.filter(|bearer| is_jwt(bearer)) {
            Some(token) => Some((identify(token, config).await?, Secret::new(token))),
            None => None,
        };
        // With its signature, a JWT can be put together again from what is no secret.
        let parts = |(_, jwt): &(_, Secret)| {
            [jwt.clone(), Secret::new(jwt.expose().rsplit('.').next().unwrap_or_default())]
        };
        let mut secrets: Vec<_> = identity_and_jwt.iter().flat_map(parts).collect();
        let header = presented.grant.or(presented.bearer.filter(|_| identity_and_jwt.is_none()));
        let (proof, mut grants) = match header {
            Some(header) => self.with_header(
                header,
                identity_and_jwt,
                presented.channel,
                snapshot,
                &mut secrets,
            )?,
            None => without_header(identity_and_jwt, presented.channel, snapshot)?,
        };
        // Of two that begin together, the one listed later has replaced the other, as under a new key.
        grants.reverse();
        grants.sort_by_key(|grant| Reverse(grant.claims().issued_at));
        let local = snapshot.grants.local_secret.iter().filter(|local| !secrets.contains(local));
        Ok(Caller { proof, grants, secrets: Matcher::new(secrets.iter().chain(local)) })
    }

    /// Whether a grant that was presented lately is bound to the secret with this hash.
    pub(super) fn has_seen_secret(&self, hash: Digest) -> bool {
        self.verified.read().holders.contains(&hash)
    }

    /// Adds what is secret in `header` to `secrets`.
    fn with_header(
        &self,
        header: &str,
        identity_and_jwt: Option<(Identity, Secret)>,
        channel: Channel,
        snapshot: &Snapshot,
        secrets: &mut Vec<Secret>,
    ) -> Result<(Proof, Vec<Arc<VerifiedGrant>>), CredentialError> {
        let hash = Digest::of(header);
        if let listed @ [_, ..] = snapshot.grants.of_token(hash) {
            secrets.push(Secret::new(header));
            return Ok((Proof::Token, listed.to_vec()));
        }
        let PresentedGrant { grant, secret } = self.verify(header, hash, snapshot)?;
        let proof = match (&grant.claims().holder, identity_and_jwt) {
            _ if secret.is_some() => Proof::Token,
            (Some(_), Some((identity, token))) if is_held_by(&grant, &identity) => {
                Proof::Jwt(identity, token)
            }
            (Some(Holder::Subjects(_)), Some((identity, _))) if identity.has_unknown_groups() => {
                return Err(CredentialError::UnknownGroups);
            }
            (Some(_), _) => return Err(CredentialError::NotHolder),
            (None, _) if accepts_unbound_grants(channel, snapshot) => Proof::Local,
            (None, _) => return Err(CredentialError::Unbound),
        };
        secrets.extend(secret);
        Ok((proof, vec![grant]))
    }

    fn verify(
        &self,
        header: &str,
        hash: Digest,
        snapshot: &Snapshot,
    ) -> Result<PresentedGrant, GrantError> {
        if let Some(shown) = self.verified.read().by_hash.get(&hash) {
            return Ok(shown.clone());
        }
        let credential = Credential::from_header(header)?;
        let grant = Grant::verify(&credential.envelope, &snapshot.grants.principal_keys)?;
        let is_holders = |it: &Secret| grant.claims().holder == Some(Holder::TokenHash(it.hash()));
        let secret = credential.secret.filter(is_holders);
        let shown = PresentedGrant { grant: Arc::new(VerifiedGrant::new(grant)), secret };
        let mut verified = self.verified.write();
        if verified.bytes >= MAX_CACHE_BYTES {
            *verified = Verified::default();
        }
        verified.holders.extend(shown.grant.token_hashes());
        verified.bytes += header.len();
        verified.by_hash.insert(hash, shown.clone());
        Ok(shown)
    }
}

/// Neither a token nor base64url has dots.
fn is_jwt(bearer: &str) -> bool {
    bearer.contains('.')
}

async fn identify(token: &str, config: &ActiveConfig) -> Result<Identity, CredentialError> {
    for authenticator in config.authenticators() {
        if let Some(identity) =
            authenticator.identify(token).await.map_err(CredentialError::Token)?
        {
            return Ok(identity);
        }
    }
    Err(CredentialError::Token("its issuer is not one that this gateway trusts".into()))
}

fn without_header(
    identity_and_jwt: Option<(Identity, Secret)>,
    channel: Channel,
    snapshot: &Snapshot,
) -> Result<(Proof, Vec<Arc<VerifiedGrant>>), CredentialError> {
    match (identity_and_jwt, &snapshot.grants.local) {
        (Some((identity, token)), _) => match snapshot.grants.of_identity(&identity) {
            grants if !grants.is_empty() => Ok((Proof::Jwt(identity, token), grants)),
            _ if identity.has_unknown_groups() => Err(CredentialError::UnknownGroups),
            _ => Err(CredentialError::NoGrant),
        },
        (None, Some(local)) if accepts_unbound_grants(channel, snapshot) => {
            Ok((Proof::Local, vec![local.clone()]))
        }
        (None, _) => Err(CredentialError::Missing),
    }
}

fn accepts_unbound_grants(channel: Channel, snapshot: &Snapshot) -> bool {
    channel != Channel::Network || snapshot.settings.identity.accept_unbound_grants
}
