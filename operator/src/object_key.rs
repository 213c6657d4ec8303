//! Identifies a Kubernetes object by its kind, namespace and name.

use std::fmt;

use custody_api::names::label;
use k8s_openapi::api::{apps, core, networking, policy, rbac};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta};
use kube::{Api, Client};

/// A kind of object. Each variant has its Kubernetes name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    CustodyPolicy,
    AgentGrant,
    CustodyLog,
    Witness,
    Secret,
    ConfigMap,
    PersistentVolumeClaim,
    ServiceAccount,
    Role,
    RoleBinding,
    Service,
    NetworkPolicy,
    Ingress,
    HttpRoute,
    PodDisruptionBudget,
    Deployment,
    StatefulSet,
    Pod,
}

impl Kind {
    /// The kinds that have a reconciler.
    pub const CUSTOM: [Self; 4] =
        [Self::CustodyPolicy, Self::AgentGrant, Self::CustodyLog, Self::Witness];

    /// Whether it runs pods.
    pub fn is_workload(self) -> bool {
        matches!(self, Self::Deployment | Self::StatefulSet)
    }

    /// Its group, version and names.
    pub fn resource(self) -> ApiResource {
        fn of<K: kube::Resource<DynamicType = ()>>() -> ApiResource {
            ApiResource::erase::<K>(&())
        }
        match self {
            Self::CustodyPolicy => of::<custody_api::CustodyPolicy>(),
            Self::AgentGrant => of::<custody_api::AgentGrant>(),
            Self::CustodyLog => of::<custody_api::CustodyLog>(),
            Self::Witness => of::<custody_api::Witness>(),
            Self::Secret => of::<core::v1::Secret>(),
            Self::ConfigMap => of::<core::v1::ConfigMap>(),
            Self::PersistentVolumeClaim => of::<core::v1::PersistentVolumeClaim>(),
            Self::ServiceAccount => of::<core::v1::ServiceAccount>(),
            Self::Role => of::<rbac::v1::Role>(),
            Self::RoleBinding => of::<rbac::v1::RoleBinding>(),
            Self::Service => of::<core::v1::Service>(),
            Self::NetworkPolicy => of::<networking::v1::NetworkPolicy>(),
            Self::Ingress => of::<networking::v1::Ingress>(),
            Self::HttpRoute => ApiResource::from_gvk(&GroupVersionKind::gvk(
                "gateway.networking.k8s.io",
                "v1",
                "HTTPRoute",
            )),
            Self::PodDisruptionBudget => of::<policy::v1::PodDisruptionBudget>(),
            Self::Deployment => of::<apps::v1::Deployment>(),
            Self::StatefulSet => of::<apps::v1::StatefulSet>(),
            Self::Pod => of::<core::v1::Pod>(),
        }
    }

    /// The key of the object `name` of this kind.
    pub fn key(self, namespace: &str, name: &str) -> ObjectKey {
        ObjectKey { kind: self, namespace: namespace.to_owned(), name: name.to_owned() }
    }

    /// The key of the object with `metadata`.
    pub fn key_of(self, metadata: &ObjectMeta) -> ObjectKey {
        let ObjectMeta { namespace, name, .. } = metadata;
        self.key(namespace.as_deref().unwrap_or_default(), name.as_deref().unwrap_or_default())
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.resource().kind)
    }
}

/// The kind, namespace and name of one object.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectKey {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

impl ObjectKey {
    /// The namespace and the name, joined by a slash.
    pub fn id(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// The resource for which the operator manages the object with `metadata`, if it does.
    pub fn owner_of(metadata: &ObjectMeta) -> Option<Self> {
        let labels = metadata.labels.as_ref()?;
        labels.get(label::MANAGED_BY).filter(|by| *by == custody_api::names::OPERATOR)?;
        let kind = labels.get(label::KIND)?;
        let kind = Kind::CUSTOM.into_iter().find(|custom| custom.to_string() == *kind)?;
        let namespace = labels.get(label::NAMESPACE).or(metadata.namespace.as_ref())?;
        Some(kind.key(namespace, labels.get(label::INSTANCE)?))
    }

    /// The API for objects of its kind in its namespace.
    pub fn api(&self, client: &Client) -> Api<DynamicObject> {
        Api::namespaced_with(client.clone(), &self.namespace, &self.kind.resource())
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}
