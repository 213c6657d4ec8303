//! Renders a workload's Service, Ingress, HTTPRoute and NetworkPolicies.

use std::collections::BTreeSet;

use custody_api::names::label;
use custody_api::{HttpRouteOptions, IngressOptions};
use serde_json::{Value, json};

use super::{Manifest, Owner, Workload, pods_of};
use crate::object_key::Kind;

impl Workload<'_> {
    pub(super) fn render_network(&self, owner: &Owner) -> Vec<Manifest> {
        let network = self.network.cloned().unwrap_or_default();
        let bodies = [
            (Kind::Service, Some(self.service())),
            (
                Kind::NetworkPolicy,
                network
                    .allow_from_namespaces
                    .map(|listed| self.namespace_network_policy(owner, &listed)),
            ),
            (Kind::Ingress, network.ingress.map(|options| self.ingress(&options))),
            (Kind::HttpRoute, network.http_route.map(|options| self.route(&options))),
        ];
        let wanted = bodies.into_iter().filter_map(|(kind, body)| Some((kind, body?)));
        wanted.map(|(kind, body)| owner.owned(kind, &self.name, self.component, body)).collect()
    }

    /// A NetworkPolicy that admits the pods of the workload `client`, and Prometheus if there are
    /// metrics.
    pub fn network_policy(&self, owner: &Owner, client: &str, deny_egress: bool) -> Manifest {
        let scraper =
            owner.options.monitoring_namespace.as_ref().filter(|_| self.user_image.is_none());
        let mut peers = vec![json!({"podSelector": pods_of(client)})];
        peers.extend(scraper.map(|namespace| in_namespaces([namespace])));
        let spec = json!({
            "podSelector": pods_of(&self.name),
            "policyTypes": if deny_egress { vec!["Ingress", "Egress"] } else { vec!["Ingress"] },
            "ingress": [{"from": peers, "ports": [{"port": self.port}]}],
        });
        owner.owned(Kind::NetworkPolicy, &self.name, self.component, json!({"spec": spec}))
    }

    fn service(&self) -> Value {
        let port = json!({"name": self.scheme(), "appProtocol": self.scheme(), "port": self.port});
        json!({"spec": {
            "selector": {label::WORKLOAD: self.name},
            "ipFamilyPolicy": "PreferDualStack",
            "ports": [port],
        }})
    }

    fn namespace_network_policy(&self, owner: &Owner, listed: &[String]) -> Value {
        // The operator itself calls logs to create tenants, and witnesses to read their status.
        let implied = [&owner.key.namespace, &owner.options.own_namespace];
        let peer =
            in_namespaces(listed.iter().chain(implied).chain(&owner.options.monitoring_namespace));
        json!({"spec": {
            "podSelector": pods_of(&self.name),
            "policyTypes": ["Ingress"],
            "ingress": [{"from": [peer]}],
        }})
    }

    fn ingress(&self, options: &IngressOptions) -> Value {
        let backend = json!({"service": {"name": self.name, "port": {"number": self.port}}});
        let paths = json!([{"path": "/", "pathType": "Prefix", "backend": backend}]);
        let tls = options
            .tls_secret_name
            .as_ref()
            .map(|secret| json!([{"hosts": [options.host], "secretName": secret}]));
        json!({
            "metadata": {"annotations": options.annotations},
            "spec": {
                "ingressClassName": options.class_name,
                "tls": tls,
                "rules": [{"host": options.host, "http": {"paths": paths}}],
            },
        })
    }

    fn route(&self, options: &HttpRouteOptions) -> Value {
        // An upstream's own timeout governs a call, and some implementations default to 15 seconds.
        let rule = json!({"backendRefs": [{"name": self.name, "port": self.port}], "timeouts": {"request": "0s"}});
        json!({"spec": {"parentRefs": options.parent_refs, "hostnames": options.hostnames, "rules": [rule]}})
    }
}

fn in_namespaces<'a>(names: impl IntoIterator<Item = &'a String>) -> Value {
    let names = BTreeSet::from_iter(names);
    let named = json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": names});
    json!({"namespaceSelector": {"matchExpressions": [named]}})
}
