//! The AgentGrant resource, which says which tools an agent may use, on whose authority, and until
//! when.

use std::time::Duration;

use custody_evidence::grant::{Claims, Holder, Limits, Subject};
use custody_evidence::{Digest, PublicKey, Time};
use custody_settings::schema::{at_most_one_of, one_of, rule};
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{FieldError, Interval, LocalRef, Observed, ResourceRef};

const DEFAULT_TTL: Duration = Duration::from_secs(24 * 3600);

/// The permission to call tools. Either set `principal`, `agent` and `scopes` for the operator to
/// sign, or set `envelope`.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "custody.dev",
    version = "v1alpha1",
    kind = "AgentGrant",
    shortname = "grant",
    category = "custody",
    namespaced,
    status = "AgentGrantStatus",
    doc = "Lets one agent call some of a CustodyPolicy's tools for a limited time.",
    selectable = ".spec.policyRef.name",
    // This rule is at the root, because a field's own rule is skipped when the field is removed.
    validation = (
        "!(has(oldSelf.status) && has(oldSelf.status.revoked) && oldSelf.status.revoked) || (has(self.status) && has(self.status.revoked) && self.status.revoked)",
        "a revocation cannot be undone; make a grant with a new name, and use status.suspended for a stop that can"
    ),
    validation = ("self.metadata.name.size() <= 63", "the name must be at most 63 characters"),
    printcolumn(name = "Policy", type_ = "string", json_path = ".spec.policyRef.name"),
    printcolumn(name = "Agent", type_ = "string", json_path = ".status.agent"),
    printcolumn(name = "Principal", type_ = "string", json_path = ".status.principal"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "State", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Expires", type_ = "string", json_path = ".status.expiresAt"),
    printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].message", priority = "1"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(transform = at_most_one_of(&["serviceAccountRef", "subjects"]))]
#[schemars(transform = rule(
    "has(self.envelope) || (has(self.principal) && has(self.agent) && has(self.scopes))",
    "set principal, agent and scopes, or an envelope that the principal signed",
))]
#[schemars(transform = rule(
    "!has(self.envelope) || !(has(self.principal) || has(self.agent) || has(self.scopes) || has(self.ttl) || has(self.renew) || has(self.serviceAccountRef) || has(self.subjects) || has(self.parentRef) || has(self.agentKey) || has(self.limits))",
    "an envelope says everything itself; set only policyRef beside it",
))]
pub struct AgentGrantSpec {
    /// The CustodyPolicy whose gateway serves the grant. A policy in another namespace must allow
    /// this namespace in `grantsFrom`.
    #[schemars(transform = rule("self == oldSelf", "policyRef cannot change; make a new grant"))]
    pub policy_ref: ResourceRef,
    /// The person or team on whose authority the agent acts. The operator signs this name; the
    /// person does not.
    #[schemars(length(min = 1, max = 256))]
    pub principal: Option<String>,
    /// The name of the agent. Rules see it as `Agent::"<agent>"`.
    #[schemars(length(min = 1, max = 256))]
    pub agent: Option<String>,
    /// The exact names of the tools that the agent may call.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 1024), inner(length(min = 1, max = 256)))]
    pub scopes: Vec<String>,
    /// How long the grant is valid, counted from when a grant with this name was first created.
    /// Editing or recreating the grant does not restart that time. Defaults to `24h`. A grant never
    /// outlasts its parent.
    pub ttl: Option<Interval>,
    /// Sign the grant again each time that half of `ttl` has passed. The token stays the same.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub renew: bool,
    /// The ServiceAccount that may use the grant, with a projected token for the audience in the
    /// status. If neither this nor `subjects` is set, the operator writes a token to the Secret
    /// `<name>-grant`.
    pub service_account_ref: Option<ResourceRef>,
    /// The users and groups of the policy's OIDC provider who may use the grant.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 256))]
    pub subjects: Vec<GrantSubject>,
    /// The AgentGrant in this namespace from which this one is delegated. Stopping the parent stops
    /// this grant too.
    pub parent_ref: Option<LocalRef>,
    /// The agent's own public key, as PEM. It lets the agent delegate the grant with `custody
    /// delegate`. Such a grant cannot be another grant's `parentRef`.
    pub agent_key: Option<String>,
    /// Limits on the number of calls.
    pub limits: Option<Limits>,
    /// A grant that the principal signed with `custody grant`, as JSON, without its holder's secret.
    /// The policy must list the key in `trustedPrincipalKeys`.
    #[schemars(length(max = 65536), transform = rule(
        "!self.contains('holderSecret')",
        "remove holderSecret from the envelope: it is the agent's credential, and anybody who reads this resource could use it",
    ))]
    pub envelope: Option<String>,
}

/// A user or a group of the OIDC provider.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = one_of(&["user", "group"]))]
pub struct GrantSubject {
    /// The name of a user.
    pub user: Option<String>,
    /// The name of a group. Every member may use the grant.
    pub group: Option<String>,
}

/// The signed grant, and the fields that stop it. The grant is `Ready` while it is signed, valid
/// and served.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentGrantStatus {
    /// Set this to true to revoke the grant permanently. The name stays revoked even after the
    /// resource is deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revoked: Option<bool>,
    /// Whether the operator has recorded the revocation outside this resource. Until then, a
    /// revoked grant cannot be deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revocation_recorded: Option<bool>,
    /// Set this to true to suspend the grant, and clear it to resume.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspended: Option<bool>,
    /// Why the grant was stopped. The reason is included in the signed statement in the log.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub reason: Option<String>,
    /// The generation and its conditions.
    #[serde(flatten)]
    pub observed: Observed,
    /// The grant as the operator signed it. It cannot be used as a credential.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub envelope: Option<String>,
    /// The digest of the signed grant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// The principal that the signed grant names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub principal: Option<String>,
    /// The agent that the signed grant names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// When the grant expires.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<String>,
    /// The URL of the gateway's MCP endpoint.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The Secret that holds `url`, `token` and `mcp.json`, if the grant is used with a token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_name: Option<String>,
    /// The audience to request a token for, if the grant is used by a ServiceAccount.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub audience: Option<String>,
}

impl AgentGrant {
    /// The grant's `namespace/name`, which signed grants and tombstones use.
    pub fn id(&self) -> String {
        format!("{}/{}", self.own_namespace(), self.name_any())
    }

    /// The namespace and name of its policy.
    pub fn policy(&self) -> (&str, &str) {
        (self.spec.policy_ref.namespace_or(self.own_namespace()), &self.spec.policy_ref.name)
    }

    /// Whether its status says that it is revoked. A tombstone can say so too.
    pub fn is_revoked(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.revoked == Some(true))
    }

    /// Whether it is suspended.
    pub fn is_suspended(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.suspended == Some(true))
    }

    /// The text of the signed grant. It is the principal's envelope if there is one, and otherwise
    /// the operator's.
    pub fn envelope(&self) -> Option<&str> {
        self.spec.envelope.as_deref().or_else(|| self.status.as_ref()?.envelope.as_deref())
    }

    /// Whether the grant is used with the token in its Secret.
    pub fn needs_token(&self) -> bool {
        self.spec.envelope.is_none() && self.named_holder().is_none()
    }

    /// How long each signed grant is valid.
    pub fn ttl(&self) -> Duration {
        self.spec.ttl.as_ref().map_or(DEFAULT_TTL, Interval::duration)
    }

    /// The spec as claims that are valid for `ttl` from `start`. `token` is used only if the grant
    /// needs one.
    pub fn claims(&self, start: Time, token: Option<Digest>) -> Result<Claims, FieldError> {
        let spec = &self.spec;
        let required = |field: &str, value: &Option<String>| {
            value.clone().ok_or_else(|| FieldError::new(field, "set it, or set spec.envelope"))
        };
        let agent_key = spec.agent_key.as_deref().map(PublicKey::from_pem).transpose();
        Ok(Claims {
            principal: required("spec.principal", &spec.principal)?,
            agent: required("spec.agent", &spec.agent)?,
            scopes: spec.scopes.clone(),
            issued_at: start,
            expires_at: start.plus(self.ttl()),
            agent_key: agent_key.map_err(|error| FieldError::new("spec.agentKey", error))?,
            parent: None,
            holder: self.named_holder().or(token.map(Holder::TokenHash)),
            limits: spec.limits,
            resource: Some(self.id()),
        })
    }

    /// Whether `claims` match the current spec, for this or an earlier validity period.
    pub fn matches_claims(&self, claims: &Claims) -> bool {
        let token = match claims.holder {
            Some(Holder::TokenHash(hash)) => Some(hash),
            _ => None,
        };
        let parent_id = |parent: &LocalRef| format!("{}/{}", self.own_namespace(), parent.name);
        let signed_parent =
            claims.parent.as_ref().and_then(|parent| Claims::read(parent).ok()?.resource);
        self.claims(claims.issued_at, token).is_ok_and(|wanted| {
            let adjusted = Claims {
                // A parent may shorten the period, and the operator's key replaces an unset agent key.
                expires_at: claims.expires_at.min(wanted.expires_at),
                agent_key: wanted.agent_key.or(claims.agent_key),
                parent: claims.parent.clone(),
                ..wanted
            };
            adjusted == *claims && signed_parent == self.spec.parent_ref.as_ref().map(parent_id)
        })
    }

    fn named_holder(&self) -> Option<Holder> {
        if let Some(account) = &self.spec.service_account_ref {
            let namespace = account.namespace_or(self.own_namespace()).to_owned();
            return Some(Holder::ServiceAccount { namespace, name: account.name.clone() });
        }
        let subject = |subject: &GrantSubject| {
            subject.user.clone().map(Subject::User).or(subject.group.clone().map(Subject::Group))
        };
        let subjects = &self.spec.subjects;
        (!subjects.is_empty())
            .then(|| Holder::Subjects(subjects.iter().filter_map(subject).collect()))
    }

    pub(crate) fn own_namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or("default")
    }
}
