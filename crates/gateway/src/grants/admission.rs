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
use super::{Caller, Held, Identity};
use crate::Snapshot;
use crate::gateway::Active;

/// Past this many bytes of remembered grant headers, all are forgotten and verified again as they
/// return. A verified grant takes about four times its header.
const REMEMBERED_BYTES: usize = 8 << 20;

/// Why a request's credentials are refused.
#[derive(Debug, thiserror::Error)]
pub enum Unadmitted {
    #[error("no grant: send its token, or the grant file in base64url, as `Authorization: Bearer`")]
    Nothing,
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
pub struct Admission {
    /// Verified grant headers by their hash: a chain costs several signatures to check.
    verified: RwLock<Verified>,
}

#[derive(Default)]
struct Verified {
    /// The hashes of the secrets that those grants are bound to.
    holders: HashSet<Digest>,
    by_hash: HashMap<Digest, Shown>,
    bytes: usize,
}

#[derive(Clone)]
struct Shown {
    held: Arc<Held>,
    /// The secret that came with it, if that is the one that the grant is bound to.
    secret: Option<Secret>,
}

impl Admission {
    /// Finds the caller's grants. Whether they still stand is not checked.
    pub async fn admit(
        &self,
        presented: AuthInfo<'_>,
        active: &Active,
    ) -> Result<Caller, Unadmitted> {
        let snapshot = &active.snapshot;
        let vouched = match presented.bearer.filter(|bearer| is_jwt(bearer)) {
            Some(token) => Some((identify(token, active).await?, Secret::new(token))),
            None => None,
        };
        // With its signature, a JWT can be put together again from what is no secret.
        let parts = |(_, jwt): &(_, Secret)| {
            [jwt.clone(), Secret::new(jwt.expose().rsplit('.').next().unwrap_or_default())]
        };
        let mut secrets: Vec<_> = vouched.iter().flat_map(parts).collect();
        let header = presented.grant.or(presented.bearer.filter(|_| vouched.is_none()));
        let (proof, mut grants) = match header {
            Some(header) => {
                self.with_header(header, vouched, presented.channel, snapshot, &mut secrets)?
            }
            None => without_header(vouched, presented.channel, snapshot)?,
        };
        // Of two that begin together, the one listed later has replaced the other, as under a new key.
        grants.reverse();
        grants.sort_by_key(|held| Reverse(held.grant.claims().issued_at));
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
        vouched: Option<(Identity, Secret)>,
        channel: Channel,
        snapshot: &Snapshot,
        secrets: &mut Vec<Secret>,
    ) -> Result<(Proof, Vec<Arc<Held>>), Unadmitted> {
        let hash = Digest::of(header);
        if let listed @ [_, ..] = snapshot.grants.of_token(hash) {
            secrets.push(Secret::new(header));
            return Ok((Proof::Token, listed.to_vec()));
        }
        let Shown { held, secret } = self.verify(header, hash, snapshot)?;
        let proof = match (&held.grant.claims().holder, vouched) {
            _ if secret.is_some() => Proof::Token,
            (Some(_), Some((identity, token))) if is_held_by(&held.grant, &identity) => {
                Proof::Vouched(identity, token)
            }
            (Some(Holder::Subjects(_)), Some((identity, _))) if identity.has_unknown_groups() => {
                return Err(Unadmitted::UnknownGroups);
            }
            (Some(_), _) => return Err(Unadmitted::NotHolder),
            (None, _) if takes_unbound(channel, snapshot) => Proof::Local,
            (None, _) => return Err(Unadmitted::Unbound),
        };
        secrets.extend(secret);
        Ok((proof, vec![held]))
    }

    fn verify(&self, header: &str, hash: Digest, snapshot: &Snapshot) -> Result<Shown, GrantError> {
        if let Some(shown) = self.verified.read().by_hash.get(&hash) {
            return Ok(shown.clone());
        }
        let credential = Credential::from_header(header)?;
        let grant = Grant::verify(&credential.envelope, &snapshot.grants.principal_keys)?;
        let is_holders = |it: &Secret| grant.claims().holder == Some(Holder::TokenHash(it.hash()));
        let secret = credential.secret.filter(is_holders);
        let shown = Shown { held: Arc::new(Held::new(grant)), secret };
        let mut verified = self.verified.write();
        if verified.bytes >= REMEMBERED_BYTES {
            *verified = Verified::default();
        }
        verified.holders.extend(shown.held.token_hashes());
        verified.bytes += header.len();
        verified.by_hash.insert(hash, shown.clone());
        Ok(shown)
    }
}

/// Neither a token nor base64url has dots.
fn is_jwt(bearer: &str) -> bool {
    bearer.contains('.')
}

async fn identify(token: &str, active: &Active) -> Result<Identity, Unadmitted> {
    for authenticator in active.authenticators() {
        if let Some(identity) = authenticator.identify(token).await.map_err(Unadmitted::Token)? {
            return Ok(identity);
        }
    }
    Err(Unadmitted::Token("its issuer is not one that this gateway trusts".into()))
}

fn without_header(
    vouched: Option<(Identity, Secret)>,
    channel: Channel,
    snapshot: &Snapshot,
) -> Result<(Proof, Vec<Arc<Held>>), Unadmitted> {
    match (vouched, &snapshot.grants.local) {
        (Some((identity, token)), _) => match snapshot.grants.of_identity(&identity) {
            grants if !grants.is_empty() => Ok((Proof::Vouched(identity, token), grants)),
            _ if identity.has_unknown_groups() => Err(Unadmitted::UnknownGroups),
            _ => Err(Unadmitted::NoGrant),
        },
        (None, Some(local)) if takes_unbound(channel, snapshot) => {
            Ok((Proof::Local, vec![local.clone()]))
        }
        (None, _) => Err(Unadmitted::Nothing),
    }
}

fn takes_unbound(channel: Channel, snapshot: &Snapshot) -> bool {
    channel != Channel::Network || snapshot.settings.identity.accept_unbound_grants
}
