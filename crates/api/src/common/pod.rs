//! The fields that customize the pods which the operator creates.

use std::collections::BTreeMap;

use custody_settings::schema::{any_object, any_objects, keyed_by, one_of};
use k8s_openapi::api::core::v1::{
    Affinity, PodSecurityContext, ResourceRequirements, Toleration, TopologySpreadConstraint,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{LocalRef, StoredValue};

/// Customizes the pods that the operator creates.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PodOverrides {
    /// The Custody image. Defaults to the one that the operator was installed with.
    pub image: Option<String>,
    /// The Secrets with which images are pulled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub image_pull_secrets: Vec<LocalRef>,
    /// An existing ServiceAccount to run as, for example one that is bound to a cloud role.
    pub service_account_name: Option<String>,
    /// Additional labels for the pods.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Additional annotations for the pods.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// Additional environment variables, such as `HTTPS_PROXY` or `OTEL_*`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 128), transform = keyed_by("name"))]
    pub env: Vec<Variable>,
    /// Resource requests and limits, as in a container. Defaults to small requests and no limits. A
    /// gateway has a memory request and limit of 512Mi unless this field sets an amount of memory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub resources: Option<ResourceRequirements>,
    /// Labels that the node must have.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub node_selector: BTreeMap<String, String>,
    /// Tolerations, as in a Pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_objects")]
    pub tolerations: Option<Vec<Toleration>>,
    /// Affinity, as in a Pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub affinity: Option<Affinity>,
    /// Topology spread constraints, as in a Pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_objects")]
    pub topology_spread_constraints: Option<Vec<TopologySpreadConstraint>>,
    /// The name of the pods' PriorityClass.
    pub priority_class_name: Option<String>,
    /// Fields of the Pod's security context, such as `runAsUser` or `fsGroup`. They override the
    /// defaults.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub security_context: Option<PodSecurityContext>,
}

/// An environment variable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(transform = one_of(&["value", "valueFrom"]))]
pub struct Variable {
    /// The variable's name.
    pub name: String,
    /// The variable's value.
    pub value: Option<String>,
    /// The Secret or ConfigMap that holds the value. When the value changes, the pods are replaced.
    pub value_from: Option<StoredValue>,
}
