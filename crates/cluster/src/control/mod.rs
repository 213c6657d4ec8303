//! The command line's client of a cluster. It acts with the user's own permissions, and works while
//! the operator is down.

mod confirm;
mod overview;
mod rotate;
mod stop;
mod trust;
mod tunnel;
mod witnesses;

use std::fmt::Debug;
use std::path::PathBuf;

use custody_api::{CustodyPolicy, names};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, Resource, ResourceExt};
use serde::de::DeserializeOwned;

pub use confirm::Confirmation;
pub use overview::{Finding, Overview, Row};
pub use stop::{Action, Selection, StatusChange};
pub use tunnel::{LogTunnels, Tunnel};

/// The flags that select a cluster and a namespace, as they do for `kubectl`.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterArgs {
    /// The namespace to use [default: the context's namespace]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// The kubeconfig context to use [default: the current context]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig file [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

/// Why a command cannot do its work in a cluster.
#[derive(Debug, thiserror::Error)]
pub enum ClusterError {
    /// There is no cluster to talk to.
    #[error("cannot find a cluster: {0}; check that `kubectl get namespaces` works")]
    Config(Box<dyn std::error::Error + Send + Sync>),
    /// The API server rejected the request.
    #[error("{0}")]
    Refused(String),
    /// The API server cannot be reached.
    #[error("cannot talk to the cluster")]
    Api(#[source] Box<kube::Error>),
    /// A resource does not exist.
    #[error("there is no {kind} {name:?} in namespace {namespace}; name another namespace with -n")]
    NotFound {
        /// The resource's kind.
        kind: String,
        /// The namespace that was searched.
        namespace: String,
        /// The resource's name.
        name: String,
    },
    /// The resources are not in a state that allows the command.
    #[error("{0}")]
    Unready(String),
    /// No local port can be opened.
    #[error("cannot listen on a local port")]
    Listen(#[source] std::io::Error),
}

impl From<kube::Error> for ClusterError {
    fn from(error: kube::Error) -> Self {
        match error {
            // For an unknown kind, the API server's 404 has no details about an object.
            kube::Error::Api(status) if status.code == 404 && status.details.is_none() => {
                Self::Refused("Custody is not installed in this cluster".to_owned())
            }
            kube::Error::Api(status) => Self::Refused(status.message),
            other => Self::Api(other.into()),
        }
    }
}

type Result<T, E = ClusterError> = std::result::Result<T, E>;

/// A connection to a cluster, with a default namespace.
#[derive(Clone)]
pub struct Cluster {
    client: Client,
    namespace: String,
}

impl ClusterArgs {
    /// Reads the kubeconfig, or in a pod its ServiceAccount.
    pub async fn connect(&self) -> Result<Cluster> {
        let config = self.config().await.map_err(ClusterError::Config)?;
        let namespace = self.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        Ok(Cluster { client: Client::try_from(config)?, namespace })
    }

    async fn config(&self) -> Result<Config, Box<dyn std::error::Error + Send + Sync>> {
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        Ok(match (&self.kubeconfig, &self.context) {
            (Some(file), _) => {
                Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options).await?
            }
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => Config::infer().await?,
        })
    }
}

/// A namespaced object that can be read.
trait NamespacedResource:
    Resource<Scope = NamespaceResourceScope, DynamicType = ()> + Clone + Debug + DeserializeOwned
{
}

impl<K> NamespacedResource for K where
    K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>
        + Clone
        + Debug
        + DeserializeOwned
{
}

impl Cluster {
    /// The default namespace.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// The policies in the namespace, or in all namespaces. Each name comes with a client for its
    /// namespace.
    pub async fn policies(&self, everywhere: bool) -> Result<Vec<(Self, String)>> {
        let policies = self.list(&resource::<CustodyPolicy>(), everywhere).await?;
        let scoped = |it: DynamicObject| {
            (self.in_namespace(&it.namespace().unwrap_or_default()), it.name_any())
        };
        Ok(policies.into_iter().map(scoped).collect())
    }

    fn in_namespace(&self, namespace: &str) -> Self {
        Self { client: self.client.clone(), namespace: namespace.to_owned() }
    }

    fn api<K: NamespacedResource>(&self, namespace: &str) -> Api<K> {
        Api::namespaced(self.client.clone(), namespace)
    }

    async fn list(&self, resource: &ApiResource, everywhere: bool) -> Result<Vec<DynamicObject>> {
        let api = self.untyped(resource, (!everywhere).then_some(&self.namespace));
        Ok(api.list(&ListParams::default()).await?.items)
    }

    fn untyped(&self, resource: &ApiResource, namespace: Option<&str>) -> Api<DynamicObject> {
        match namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, resource),
            None => Api::all_with(self.client.clone(), resource),
        }
    }

    async fn get<K: NamespacedResource>(&self, namespace: &str, name: &str) -> Result<K> {
        self.api(namespace).get_opt(name).await?.ok_or_else(|| ClusterError::NotFound {
            kind: K::kind(&()).into_owned(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        })
    }

    /// The pods of a resource whose `component` is running, even if it is not ready or is being replaced.
    async fn running_pods(&self, namespace: &str, component: &str, name: &str) -> Result<Vec<Pod>> {
        let selection = ListParams::default().labels(&names::selector(component, name));
        let pods = self.api::<Pod>(namespace).list(&selection).await?;
        Ok(pods.into_iter().filter(|pod| running_container(pod, component).is_some()).collect())
    }
}

fn resource<K: NamespacedResource>() -> ApiResource {
    ApiResource::erase::<K>(&())
}

fn running_container<'a>(pod: &'a Pod, name: &str) -> Option<&'a ContainerStatus> {
    let containers = pod.status.as_ref()?.container_statuses.as_ref()?;
    let container = containers.iter().find(|container| container.name == name)?;
    container.state.as_ref()?.running.as_ref().map(|_| container)
}

fn id(object: &impl ResourceExt) -> String {
    format!("{}/{}", object.namespace().unwrap_or_default(), object.name_any())
}

fn not_ready(object: &impl ResourceExt, problem: impl std::fmt::Display) -> ClusterError {
    ClusterError::Unready(format!("{}: {problem}", id(object)))
}
