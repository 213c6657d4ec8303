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
    /// Make a NetworkPolicy that admits only this namespace, the operator's, Prometheus's and those
    /// listed. Unset, anybody may connect; requests are authenticated either way.
    pub allow_from_namespaces: Option<Vec<String>>,
    /// Make an Ingress.
    pub ingress: Option<IngressOptions>,
    /// Make a Gateway API HTTPRoute.
    pub http_route: Option<HttpRouteOptions>,
}

/// An Ingress that leads to the Service.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct IngressOptions {
    /// The host name.
    pub host: String,
    /// The IngressClass. Defaults to the cluster's.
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
    /// The host names. Defaults to the listener's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hostnames: Vec<String>,
}

/// A Gateway of the Gateway API.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RouteParent {
    /// Its name.
    pub name: String,
    /// Its namespace. Defaults to this resource's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// One of its listeners. Defaults to all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub section_name: Option<String>,
}
