//! The authenticated sender of a request.

use std::sync::Arc;

use async_trait::async_trait;
use custody_evidence::receipt::Provenance::{Attested, Claimed};
use custody_evidence::receipt::field::{CALLER_GROUPS, CALLER_ID, CALLER_KIND, PROVENANCE};
use custody_evidence::{Digest, Json, Object, Secret};
use custody_protocol::secrets::Matcher;

use super::VerifiedGrant;
use crate::identity::Groups;

/// The subject of a verified JWT.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Identity {
    /// A Kubernetes ServiceAccount.
    ServiceAccount {
        /// Its namespace.
        namespace: String,
        /// Its name.
        name: String,
    },
    /// A user of an OIDC provider.
    User {
        /// The user's name.
        name: String,
        /// The user's groups.
        groups: Groups,
    },
}

impl Identity {
    pub(crate) fn has_unknown_groups(&self) -> bool {
        matches!(self, Self::User { groups, .. } if !groups.is_complete)
    }
}

/// Checks the JWTs of one issuer. It runs on every request, so it should remember its answers.
#[async_trait]
pub trait Authenticator: Send + Sync {
    /// Whom `token` stands for, or why it is refused. `None` if it is another issuer's.
    async fn identify(&self, token: &str) -> Result<Option<Identity>, String>;

    /// Whether `token` says that it is from this issuer and for this gateway. Nothing is verified.
    fn is_addressed_by(&self, token: &str) -> bool;

    /// The `WWW-Authenticate` value that sends a client to this issuer, if clients can sign in there.
    fn challenge(&self) -> Option<String> {
        None
    }
}

/// The sender of a request, once authenticated.
pub struct Caller {
    pub(crate) proof: Proof,
    /// The grants that it holds, newest first; never empty.
    pub(crate) grants: Vec<Arc<VerifiedGrant>>,
    /// Finds the caller's own credential in a text.
    pub(crate) secrets: Matcher,
}

/// How a caller showed that it holds its grants.
pub(crate) enum Proof {
    /// It knew the token.
    Token,
    /// It presented this JWT, which a trusted issuer has signed.
    Jwt(Identity, Secret),
    /// It proved nothing, and was accepted because it called over stdio or loopback.
    Local,
}

impl Caller {
    /// Whether any of its grants has `tool` among its scopes.
    pub(crate) fn is_granted(&self, tool: &str) -> bool {
        self.grants.iter().any(|grant| grant.allows(tool))
    }

    /// Tells this caller from others. It is that of a party and not of one grant, so it outlives a renewal.
    pub(crate) fn identity(&self) -> Digest {
        self.party(&self.grants[0]).id
    }

    /// The name of the person who has signed in, if one has.
    pub(crate) fn user(&self) -> Option<&str> {
        if let Proof::Jwt(Identity::User { name, .. }, _) = &self.proof { Some(name) } else { None }
    }

    /// The receipt's `caller`.
    pub(crate) fn record(&self) -> Object {
        let provenance = if matches!(self.proof, Proof::Local) { Claimed } else { Attested };
        self.kind_and_id().with(PROVENANCE.key(), provenance)
    }

    /// The account to which the memory, connections and disk of its requests are charged.
    pub(crate) fn account(&self) -> Digest {
        match &self.proof {
            Proof::Jwt(..) => self.kind_and_id().digest(),
            Proof::Token | Proof::Local => self.grants[0].root,
        }
    }

    /// What Cedar sees as `context.caller`.
    pub(crate) fn context(&self) -> Json {
        let groups = match &self.proof {
            Proof::Jwt(Identity::User { groups, .. }, _) if groups.is_complete => {
                Some(Json::from_iter(&groups.listed))
            }
            _ => self.unknown_groups(),
        };
        self.kind_and_id().with_some(CALLER_GROUPS.key(), groups).into()
    }

    /// Null, if it is a user whose groups are unknown. A rule that uses a null ends in an error,
    /// whereas an empty set would lift every `forbid` on a group.
    pub(crate) fn unknown_groups(&self) -> Option<Json> {
        matches!(&self.proof, Proof::Jwt(identity, _) if identity.has_unknown_groups())
            .then_some(Json::Null)
    }

    /// The JWT that an upstream's token exchange takes as its subject.
    pub(crate) fn subject_token(&self) -> Option<&Secret> {
        if let Proof::Jwt(_, token) = &self.proof { Some(token) } else { None }
    }

    fn kind_and_id(&self) -> Object {
        let (kind, id) = match &self.proof {
            Proof::Token => ("token", None),
            Proof::Local => ("local", None),
            Proof::Jwt(Identity::User { name, .. }, _) => ("oidc", Some(Json::from(name))),
            Proof::Jwt(Identity::ServiceAccount { namespace, name }, _) => {
                ("serviceAccount", Some(format!("system:serviceaccount:{namespace}:{name}").into()))
            }
        };
        Object::new().with_some(CALLER_ID.key(), id).with(CALLER_KIND.key(), kind)
    }
}
