//! The CustodyPolicy resource, which says which tools exist, where they are, and the rules for
//! calling them.

mod status;
mod upstream;

use std::time::Duration;

use custody_settings::{Oidc, Settings, Unresolved};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use status::*;
pub use upstream::*;

use crate::NAME_RULE;
use crate::{
    Bucket, ConfigMapRef, Interval, Network, PodOverrides, ResourceRef, SecretValue, Storage,
    StoredValue, Text,
};
use custody_settings::schema::{http_url, keyed_by, one_of, rule};

/// The tools behind one gateway, and the rules for calling them.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "custody.dev",
    version = "v1alpha1",
    kind = "CustodyPolicy",
    plural = "custodypolicies",
    shortname = "cpol",
    category = "custody",
    namespaced,
    status = "CustodyPolicyStatus",
    doc = "A gateway in front of some tools, and the rules for calling them.",
    validation = NAME_RULE,
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Mode", type_ = "string", json_path = ".spec.mode"),
    printcolumn(name = "Tools", type_ = "integer", json_path = ".status.tools"),
    printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].message"),
    printcolumn(name = "URL", type_ = "string", json_path = ".status.url", priority = "1"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule(
    "!has(self.replicas) || self.replicas <= 1 || (has(self.store) && has(self.store.postgres))",
    "more than one replica needs store.postgres",
))]
#[schemars(transform = rule(
    "!has(self.operations) || self.mode != 'observe'",
    "operations move money, so they need mode: enforce",
))]
#[schemars(transform = rule(
    "!has(self.oidc) || has(self.publicUrl)",
    "oidc needs publicUrl, the address under which clients reach the gateway",
))]
pub struct CustodyPolicySpec {
    /// The log that receives the hash of each receipt.
    pub log: LogTarget,
    /// The Cedar rules. If an edit does not compile or fails its tests, the last valid rules stay
    /// in force.
    pub cedar: Cedar,
    /// The servers whose tools the gateway offers.
    #[schemars(length(min = 1, max = 64), transform = keyed_by("name"))]
    pub upstreams: Vec<UpstreamSpec>,
    /// The settings that a `gateway.json` has too.
    #[serde(flatten)]
    pub settings: Unresolved<Settings>,
    /// The AgentGrants from other namespaces that the gateway serves. A grant must satisfy all
    /// fields of one entry.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub grants_from: Vec<GrantsFrom>,
    /// The public keys, as PEM, of principals who sign an AgentGrant's `envelope` themselves.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub trusted_principal_keys: Vec<String>,
    /// How long a gateway keeps serving while it cannot reach the API server. Defaults to `60s`,
    /// and must be at least `5s`.
    pub max_staleness: Option<Interval>,
    /// The Ed25519 private key, as PEM, that signs receipts. A key is generated if this is unset.
    pub key_from: Option<SecretValue>,
    /// The Ed25519 private key, as PEM, that signs grants. A key is generated if this is unset.
    pub principal_key_from: Option<SecretValue>,
    /// Where receipts are kept. Defaults to a volume.
    pub store: Option<Storage>,
    /// A bucket to which the store is copied for long-term retention.
    pub archive: Option<ArchiveSpec>,
    /// The number of gateway pods. Leave it unset to run one, or to let an autoscaler decide.
    #[schemars(range(min = 0))]
    pub replicas: Option<i32>,
    /// How the gateway is reached.
    pub network: Option<Network>,
    /// Customizes the gateway's pods.
    pub pod: Option<PodOverrides>,
}

impl CustodyPolicySpec {
    /// How long a gateway keeps serving while it cannot reach the API server.
    pub fn max_staleness(&self) -> Duration {
        self.max_staleness.as_ref().map_or(Duration::from_secs(60), Interval::duration)
    }

    /// A copy that has only the fields on which grants depend.
    pub fn for_grants(&self) -> Self {
        let settings = self.settings.select(&["acceptUnboundGrants", "publicUrl", "oidc"]);
        Self { grants_from: self.grants_from.clone(), settings, ..Self::default() }
    }

    /// The value of `acceptUnboundGrants`.
    pub fn accepts_unbound_grants(&self) -> bool {
        self.settings.get("/acceptUnboundGrants").unwrap_or(false)
    }

    /// The value of `publicUrl`.
    pub fn public_url(&self) -> Option<String> {
        self.settings.get("/publicUrl")
    }

    /// The value of `oidc`.
    pub fn oidc(&self) -> Option<Oidc> {
        self.settings.get("/oidc")
    }

    /// The value of `approvals.trustedKeys`.
    pub fn approver_keys(&self) -> Vec<String> {
        self.settings.get("/approvals/trustedKeys").unwrap_or_default()
    }

    /// The database of the store, unless that is on a volume.
    pub fn postgres(&self) -> Option<&crate::Postgres> {
        self.store.as_ref()?.postgres.as_ref()
    }
}

/// A CustodyLog, or a log that is run elsewhere.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(transform = one_of(&["ref", "url"]))]
#[schemars(transform = rule("has(self.url) == has(self.keys)", "url and keys go together"))]
#[schemars(transform = rule(
    "has(self.url) || !(has(self.logId) || has(self.tokenFrom) || has(self.caFrom))",
    "logId, tokenFrom and caFrom go with url, not with ref",
))]
pub struct LogTarget {
    /// The CustodyLog to use. A log in another namespace must list this namespace in
    /// `allowedNamespaces`.
    #[serde(rename = "ref")]
    pub reference: Option<ResourceRef>,
    /// The URL of a log that runs elsewhere, including the tenant's path.
    #[schemars(transform = http_url)]
    pub url: Option<String>,
    /// The public keys of the log at `url`, as PEM. A tree head that none of them signed is rejected.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1))]
    pub keys: Vec<String>,
    /// The log id that the tree heads must contain.
    pub log_id: Option<String>,
    /// The token with which the gateway appends to the log.
    pub token_from: Option<SecretValue>,
    /// PEM certificates to trust in addition to the public roots.
    pub ca_from: Option<StoredValue>,
    /// How long to wait for the log. Defaults to `10s`.
    pub timeout: Option<Interval>,
}

/// A Cedar policy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(transform = one_of(&["inline", "configMapRef"]))]
pub struct Cedar {
    /// The policy's text.
    pub inline: Option<String>,
    /// The ConfigMap that holds the policy's text.
    pub config_map_ref: Option<ConfigMapRef>,
    /// A second policy that is evaluated but not enforced. A receipt records its decision if that
    /// differs from the enforced one.
    pub candidate: Option<Text>,
    /// Test cases in the format of `custody policy test`. An edit must pass them before it is enforced.
    pub tests: Option<Text>,
}

impl Cedar {
    /// Where the enforced text is.
    pub fn enforced(&self) -> Text {
        Text { inline: self.inline.clone(), config_map_ref: self.config_map_ref.clone() }
    }
}

/// Where receipts are kept for the long term.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ArchiveSpec {
    /// The bucket and prefix. Give each policy its own prefix.
    pub bucket: Bucket,
    /// How many days the store keeps a call, such as `90d`. A call is pruned only after it has been
    /// read back from the archive. If unset, nothing is pruned.
    #[schemars(length(max = 8), transform = rule("self.matches('^[0-9]{1,5}d$')", "must be a number of days such as 90d"))]
    pub retain: Option<String>,
}

/// The limits on the grants that other namespaces may create.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct GrantsFrom {
    /// The namespaces that this entry applies to. `"*"` means all namespaces.
    #[schemars(length(min = 1))]
    pub namespaces: Vec<String>,
    /// The tools that their grants may name. `"*"` means all tools.
    #[schemars(length(min = 1))]
    pub scopes: Vec<String>,
    /// The principals that their grants may name. Defaults to any.
    #[schemars(length(min = 1))]
    pub principals: Option<Vec<String>>,
    /// The longest `ttl` that their grants may have. If this is set, `renew` is not allowed,
    /// because it would make a grant last indefinitely.
    pub max_ttl: Option<Interval>,
}
