//! The fields that say how a resource's Service is reached.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::LocalRef;

/// How the Service is reached.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Network {
    /// Serve HTTPS with the `tls.crt` and `tls.key` of this Secret, as cert-manager writes them. A
    /// renewed certificate is picked up without a restart.
    pub tls_secret_ref: Option<LocalRef>,
    /// Create a NetworkPolicy that allows connections only from the listed namespaces, this
    /// namespace, and those of the operator and Prometheus. If unset, anybody may connect. Requests
    /// are authenticated in both cases.
    pub allow_from_namespaces: Option<Vec<String>>,
    /// Create an Ingress for the Service.
    pub ingress: Option<IngressOptions>,
    /// Create a Gateway API HTTPRoute for the Service.
    pub http_route: Option<HttpRouteOptions>,
}

/// An Ingress that leads to the Service.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct IngressOptions {
    /// The host name.
    pub host: String,
    /// The name of the IngressClass. Defaults to the cluster's default class.
    pub class_name: Option<String>,
    /// Annotations for the ingress controller or cert-manager.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// The Secret with the certificate for `host`.
    pub tls_secret_name: Option<String>,
}

/// An HTTPRoute that leads to the Service.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct HttpRouteOptions {
    /// The Gateways to attach to.
    #[schemars(length(min = 1))]
    pub parent_refs: Vec<RouteParent>,
    /// The host names. Defaults to the host name of the Gateway's listener.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hostnames: Vec<String>,
}

/// A Gateway of the Gateway API.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RouteParent {
    /// The Gateway's name.
    pub name: String,
    /// The Gateway's namespace. Defaults to this resource's namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The name of one of the Gateway's listeners. Defaults to all listeners.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub section_name: Option<String>,
}
