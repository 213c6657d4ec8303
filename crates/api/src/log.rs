//! CustodyLog: a Merkle log that gateways append to.

use custody_settings::schema::{http_url, rule};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Bucket, Interval, KeyStatus, NAME_RULE, Network, Observed, PodOverrides, SecretValue, Storage,
};

/// How the log is run. Every field is optional.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "custody.dev",
    version = "v1alpha1",
    kind = "CustodyLog",
    shortname = "clog",
    category = "custody",
    namespaced,
    status = "CustodyLogStatus",
    doc = "A Merkle log of the hashes of receipts, with one tree for each CustodyPolicy.",
    validation = NAME_RULE,
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Tenants", type_ = "integer", json_path = ".status.tenants"),
    printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].message"),
    printcolumn(name = "URL", type_ = "string", json_path = ".status.url", priority = "1"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(transform = rule(
    "!has(self.replicas) || self.replicas <= 1 || (has(self.storage) && has(self.storage.postgres))",
    "more than one replica needs storage.postgres",
))]
#[schemars(transform = rule(
    "!has(self.portal) || (has(self.publicUrl) && has(self.storage) && has(self.storage.postgres))",
    "a portal needs publicUrl and storage.postgres",
))]
pub struct CustodyLogSpec {
    /// The other namespaces whose policies may append. `"*"` is all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allowed_namespaces: Vec<String>,
    /// Where the trees are kept. Defaults to a volume.
    pub storage: Option<Storage>,
    /// The number of log pods. Leave it unset for one, or for an autoscaler to decide.
    #[schemars(range(min = 0))]
    pub replicas: Option<i32>,
    /// The Ed25519 key, as PEM, that signs heads. One is generated if this is unset. Only the signer gets it.
    pub key_from: Option<SecretValue>,
    /// How long a new key is announced before it signs, for those who pin it outside this cluster.
    /// Gateways and witnesses in this cluster are always waited for. Defaults to `0s`.
    pub key_notice: Option<Interval>,
    /// When and where signed heads are published for witnesses.
    pub checkpoints: Option<Checkpoints>,
    /// The most leaves that each policy may append in a month. Unlimited if unset.
    #[schemars(range(min = 1))]
    pub monthly_quota: Option<i64>,
    /// The most requests to append that each policy may make in a second. Unlimited if unset.
    #[schemars(range(min = 1))]
    pub rate_limit: Option<u32>,
    /// The address under which the log is reached from outside the cluster.
    #[schemars(transform = http_url)]
    pub public_url: Option<String>,
    /// How the log is reached.
    pub network: Option<Network>,
    /// Changes to the log's pods.
    pub pod: Option<PodOverrides>,
    /// Changes to the signer's pods.
    pub signer_pod: Option<PodOverrides>,
    /// Run a portal in which tenants from outside the cluster manage their keys, members and plan.
    pub portal: Option<Portal>,
}

/// The tenants' portal.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Portal {
    /// The address under which browsers reach it: a scheme and a host, with no path.
    #[schemars(transform = http_url)]
    pub url: String,
    /// Let anybody register and make a tenant. Otherwise an account needs an invitation.
    #[serde(default)]
    pub open_registration: bool,
    /// Count sign-in attempts by the last address in `X-Forwarded-For`. Defaults to true if
    /// `network` makes an Ingress or an HTTPRoute.
    pub trust_proxy: Option<bool>,
    /// Sell the team plan through Stripe.
    pub stripe: Option<Stripe>,
    /// How the portal is reached.
    pub network: Option<Network>,
    /// Changes to the portal's pod.
    pub pod: Option<PodOverrides>,
}

/// A Stripe account that sells the team plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Stripe {
    /// An API key that may make Checkout and customer portal sessions.
    pub key_from: SecretValue,
    /// The signing secret of the webhook that points to `<url>/stripe/webhook`.
    pub webhook_secret_from: SecretValue,
    /// The id of the team plan's recurring price.
    pub team_price: String,
}

/// When and where signed heads are published.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Checkpoints {
    /// How often a tree that has grown gets a checkpoint. Defaults to `10s`.
    pub every: Option<Interval>,
    /// How often a quiet tree gets one. Defaults to `6h`.
    pub heartbeat: Option<Interval>,
    /// A bucket to publish them to as well, so that they outlive the log.
    pub bucket: Option<Bucket>,
    /// The address under which that bucket is read.
    #[schemars(transform = http_url)]
    pub url: Option<String>,
    /// Witnesses that speak C2SP `add-checkpoint`. Each checkpoint is sent to them, and their cosignatures are kept.
    #[serde(default, rename = "pushTo", skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub push_to: Vec<PushWitness>,
}

/// A witness that speaks C2SP `add-checkpoint`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PushWitness {
    /// Its address.
    #[schemars(transform = http_url)]
    pub url: String,
    /// Its verifier key, as `name+id+key`.
    pub key: String,
}

/// Where the log is, and its public keys. It is `Ready` when the log and its signer run this generation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CustodyLogStatus {
    /// The generation and its conditions.
    #[serde(flatten)]
    pub observed: Observed,
    /// The log's address inside the cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// How many policies append to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenants: Option<usize>,
    /// Their tenants, each as `<namespace>.<policy>`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tenant_names: Vec<String>,
    /// The Witnesses in this cluster that name it, each as `<namespace>/<name>`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub witnesses: Vec<String>,
    /// The public keys that sign its heads.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keys: Vec<KeyStatus>,
}

impl CustodyLog {
    /// Whether the policies of `namespace` may append.
    pub fn admits(&self, namespace: &str) -> bool {
        self.metadata.namespace.as_deref() == Some(namespace)
            || crate::contract::lists(&self.spec.allowed_namespaces, namespace)
    }
}
