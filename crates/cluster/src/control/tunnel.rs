//! Reaches pods from outside the cluster through port forwarding.
//!
//! A gateway's read API needs two permissions, and the API server checks and audits both. The user
//! must be allowed to forward a port of the pod, and to request a token for the reader
//! ServiceAccount.

use custody_api::names::{self, component, port};
use custody_api::{CustodyLog, CustodyPolicy, Network};
use custody_evidence::Secret;
use custody_plumbing::http::describe;
use k8s_openapi::api::authentication::v1::{TokenRequest, TokenRequestSpec};
use k8s_openapi::api::core::v1::{Pod, ServiceAccount};
use kube::ResourceExt;
use kube::api::{Portforwarder, PostParams};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::{Cluster, ClusterError, Result, id, running_container};

/// A token lasts long enough to export years of evidence, or for a working day with the console.
const TOKEN_SECONDS: i64 = 8 * 3600;

/// A local address that is forwarded to a gateway's admin port until this is dropped.
pub struct Tunnel {
    /// `http://127.0.0.1:PORT/`.
    pub url: Url,
    /// The bearer token for the read API.
    pub token: Secret,
    _relay: AbortOnDropHandle<()>,
}

/// Local addresses for a policy's log and its witnesses, which work until this is dropped. A server
/// has none if the user may not reach it, or if it serves TLS under its own name.
#[derive(Default)]
pub struct LogTunnels {
    /// The policy's tenant.
    pub tenant: String,
    /// The tenant's address on the log.
    pub log: Option<Url>,
    /// Where each witness serves its copies of the log's checkpoints.
    pub witnesses: Vec<Url>,
    /// The witnesses that have no address here, as `namespace/name`.
    pub unreachable: Vec<String>,
    relays: Vec<AbortOnDropHandle<()>>,
}

/// A port of any ready pod of one resource.
#[derive(Clone)]
struct Route {
    cluster: Cluster,
    component: &'static str,
    name: String,
    port: u16,
}

impl Cluster {
    /// Opens a tunnel to a gateway of `policy`. All its replicas share one store.
    pub async fn tunnel(&self, policy: &str) -> Result<Tunnel> {
        self.get::<CustodyPolicy>(&self.namespace, policy).await?;
        let token = self.reader_token(policy).await?;
        let (url, relay) = self.route(component::GATEWAY, policy, port::ADMIN).listen().await?;
        Ok(Tunnel { url, token, _relay: relay })
    }

    /// Opens tunnels to the log of `policy` and to its witnesses.
    pub async fn log_tunnels(&self, policy: &str) -> Result<LogTunnels> {
        let mut tunnels =
            LogTunnels { tenant: names::tenant(&self.namespace, policy), ..LogTunnels::default() };
        let policy = self.get::<CustodyPolicy>(&self.namespace, policy).await?;
        let is_plain = |network: &Option<Network>| {
            network.as_ref().is_none_or(|it| it.tls_secret_ref.is_none())
        };
        tunnels.log = policy.spec.log.url.as_ref().and_then(|url| url.parse().ok());
        let mut log = None;
        if let Some(reference) = &policy.spec.log.reference {
            let namespaced = self.in_namespace(reference.namespace_or(&self.namespace));
            let found = namespaced.get::<CustodyLog>(&namespaced.namespace, &reference.name).await;
            log = found.inspect_err(|error| tracing::warn!("{}", describe(error))).ok();
            if log.as_ref().is_some_and(|log| is_plain(&log.spec.network)) {
                let route = namespaced.route(component::LOG, &reference.name, port::LOG);
                tunnels.log = tunnels.open(route, &format!("t/{}/", tunnels.tenant)).await;
            }
        }
        let witnesses = self.witnesses_of(&policy, log.as_ref()).await?;
        tunnels.unreachable = witnesses.hidden;
        for (witness, directory) in witnesses.found {
            let namespaced = self.in_namespace(&witness.namespace().unwrap_or_default());
            let route = namespaced.route(component::WITNESS, &witness.name_any(), port::WITNESS);
            let url = match is_plain(&witness.spec.network) {
                true => tunnels.open(route, &format!("{directory}/")).await,
                false => None,
            };
            match url {
                Some(url) => tunnels.witnesses.push(url),
                None => tunnels.unreachable.push(id(&witness)),
            }
        }
        Ok(tunnels)
    }

    async fn reader_token(&self, policy: &str) -> Result<Secret> {
        let spec = TokenRequestSpec {
            audiences: vec![names::reader_audience(&self.namespace, policy)],
            expiration_seconds: Some(TOKEN_SECONDS),
            bound_object_ref: None,
        };
        let request = TokenRequest { spec, ..TokenRequest::default() };
        let accounts = self.api::<ServiceAccount>(&self.namespace);
        let answer =
            accounts.create_token_request(names::READER, &PostParams::default(), &request).await?;
        Ok(Secret::new(answer.status.map(|status| status.token).unwrap_or_default()))
    }

    fn route(&self, component: &'static str, name: &str, port: u16) -> Route {
        Route { cluster: self.clone(), component, name: name.to_owned(), port }
    }
}

impl LogTunnels {
    async fn open(&mut self, route: Route, path: &str) -> Option<Url> {
        let opened = route.listen().await;
        let (url, relay) =
            opened.inspect_err(|error| tracing::warn!("{}", describe(error))).ok()?;
        self.relays.push(relay);
        url.join(path).ok()
    }
}

impl Route {
    /// Returns the local address, and the task that serves it.
    async fn listen(self) -> Result<(Url, AbortOnDropHandle<()>)> {
        // Trying once now reports a missing permission clearly, instead of as a broken connection
        // later.
        self.forward().await?.abort();
        let listener = TcpListener::bind("127.0.0.1:0").await.map_err(ClusterError::Listen)?;
        let address = listener.local_addr().map_err(ClusterError::Listen)?;
        let relay = tokio::spawn(async move {
            while let Ok((connection, _)) = listener.accept().await {
                tokio::spawn(self.clone().relay(connection));
            }
        });
        let url = format!("http://{address}/").parse().expect("a socket address makes a URL");
        Ok((url, AbortOnDropHandle::new(relay)))
    }

    async fn relay(self, mut connection: TcpStream) {
        match self.forward().await {
            Ok(mut forwarder) => {
                if let Some(mut stream) = forwarder.take_stream(self.port) {
                    connection.set_nodelay(true).ok();
                    copy_bidirectional(&mut connection, &mut stream).await.ok();
                }
                forwarder.abort();
            }
            Err(error) => tracing::warn!("{}", describe(&error)),
        }
    }

    /// Looks for a pod each time, so that a tunnel outlives a rolling update.
    async fn forward(&self) -> Result<Portforwarder> {
        let Self { cluster, component, name, port } = self;
        let namespace = &cluster.namespace;
        let pods = cluster.running_pods(namespace, component, name).await?;
        let ready =
            pods.iter().filter(|pod| running_container(pod, component).is_some_and(|it| it.ready));
        let best = ready.min_by_key(|pod| pod.metadata.deletion_timestamp.is_some());
        let pod = best.map(Pod::name_any).ok_or_else(|| {
            let advice = format!("`custody status -n {namespace}` says why");
            ClusterError::Unready(format!("no {component} pod of {name} is ready; {advice}"))
        })?;
        cluster.api::<Pod>(namespace).portforward(&pod, &[*port]).await.map_err(|error| {
            let problem = format!("cannot forward a port of pod {pod}: {}", describe(&error));
            ClusterError::Refused(format!("{problem}; this needs the right pods/portforward"))
        })
    }
}
