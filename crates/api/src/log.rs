//! The CustodyLog resource, which runs a Merkle log that gateways append to.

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
    /// The other namespaces whose policies may append to the log. `"*"` allows all namespaces.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allowed_namespaces: Vec<String>,
    /// Where the log's Merkle trees are stored. Defaults to a volume.
    pub storage: Option<Storage>,
    /// The number of log pods. Leave it unset to run one, or to let an autoscaler decide.
    #[schemars(range(min = 0))]
    pub replicas: Option<i32>,
    /// The Ed25519 private key, as PEM, that signs tree heads. A key is generated if this is unset.
    /// Only the signer's pod receives it.
    pub key_from: Option<SecretValue>,
    /// How long a new key is published before it signs, so that verifiers outside this cluster can
    /// pin it. The operator always waits for gateways and witnesses in this cluster. Defaults to
    /// `0s`.
    pub key_notice: Option<Interval>,
    /// When and where checkpoints, which are signed tree heads, are published for witnesses.
    pub checkpoints: Option<Checkpoints>,
    /// The maximum number of leaves that each policy may append in a month. Unlimited if unset.
    #[schemars(range(min = 1))]
    pub monthly_quota: Option<i64>,
    /// The maximum number of append requests that each policy may make in a second. Unlimited if unset.
    #[schemars(range(min = 1))]
    pub rate_limit: Option<u32>,
    /// The URL at which the log is reached from outside the cluster.
    #[schemars(transform = http_url)]
    pub public_url: Option<String>,
    /// How the log is reached.
    pub network: Option<Network>,
    /// Customizes the log's pods.
    pub pod: Option<PodOverrides>,
    /// Customizes the signer's pods.
    pub signer_pod: Option<PodOverrides>,
    /// Run a portal in which tenants from outside the cluster manage their keys, members and plan.
    pub portal: Option<Portal>,
}

/// The tenants' portal.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Portal {
    /// The URL at which browsers reach the portal. It has a scheme and a host, and no path.
    #[schemars(transform = http_url)]
    pub url: String,
    /// Let anybody register and create a tenant. Otherwise an account needs an invitation.
    #[serde(default)]
    pub open_registration: bool,
    /// Take a client's address from the last entry of `X-Forwarded-For` when limiting sign-in
    /// attempts. Defaults to true if `network` creates an Ingress or an HTTPRoute.
    pub trust_proxy: Option<bool>,
    /// Sell the team plan through Stripe.
    pub stripe: Option<Stripe>,
    /// How the portal is reached.
    pub network: Option<Network>,
    /// Customizes the portal's pod.
    pub pod: Option<PodOverrides>,
}

/// A Stripe account that sells the team plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Stripe {
    /// A Stripe API key that may create Checkout and customer portal sessions.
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
    /// How often a tree that has not grown gets a checkpoint. Defaults to `6h`.
    pub heartbeat: Option<Interval>,
    /// A bucket to which checkpoints are also published, so that they outlive the log.
    pub bucket: Option<Bucket>,
    /// The URL from which that bucket can be read.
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
    /// The witness's URL.
    #[schemars(transform = http_url)]
    pub url: String,
    /// The witness's verifier key, as `name+id+key`.
    pub key: String,
}

/// The log's URL and public keys. The log is `Ready` when it and its signer run this generation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CustodyLogStatus {
    /// The generation and its conditions.
    #[serde(flatten)]
    pub observed: Observed,
    /// The log's URL inside the cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// How many policies append to the log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenants: Option<usize>,
    /// The tenant name of each of those policies, as `<namespace>.<policy>`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tenant_names: Vec<String>,
    /// The Witnesses in this cluster that watch the log, each as `<namespace>/<name>`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub witnesses: Vec<String>,
    /// The public keys that sign the log's tree heads.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keys: Vec<KeyStatus>,
}

impl CustodyLog {
    /// Whether the policies of `namespace` may append.
    pub fn allows_namespace(&self, namespace: &str) -> bool {
        self.metadata.namespace.as_deref() == Some(namespace)
            || crate::contract::list_allows(&self.spec.allowed_namespaces, namespace)
    }
}
