//! Reaching a gateway's read API from outside the cluster.
//!
//! Two rights are needed, and the API server checks and audits both: to forward a port of the pod,
//! and to ask for a token of the ServiceAccount that the gateway lets read.

use custody_api::{CustodyPolicy, names};
use custody_evidence::Secret;
use custody_plumbing::http::describe;
use k8s_openapi::api::authentication::v1::{TokenRequest, TokenRequestSpec};
use k8s_openapi::api::core::v1::{Pod, ServiceAccount};
use kube::api::PostParams;
use kube::{Api, ResourceExt};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::{Cluster, ClusterError, Result, gateway_container};

/// Long enough to export years of evidence, or for a working day with the console.
const TOKEN_SECONDS: i64 = 8 * 3600;

/// A local address that leads to a gateway's admin port, for as long as this is kept.
pub struct Tunnel {
    /// `http://127.0.0.1:PORT/`.
    pub url: Url,
    /// The bearer token for the read API.
    pub token: Secret,
    _relay: AbortOnDropHandle<()>,
}

impl Cluster {
    /// Opens a tunnel to a gateway of `policy`. All its replicas share one store.
    pub async fn tunnel(&self, policy: &str) -> Result<Tunnel> {
        self.get::<CustodyPolicy>(&self.namespace, policy).await?;
        let token = self.reader_token(policy).await?;
        // Trying once now turns a missing right into its own error, instead of a broken connection.
        let pod = self.ready_gateway(policy).await?;
        self.pods().portforward(&pod, &[names::port::ADMIN]).await.map_err(|error| {
            let cause = describe(&error);
            ClusterError::Refused(format!("cannot forward a port of pod {pod}, which needs the right pods/portforward: {cause}"))
        })?.abort();

        let listener = TcpListener::bind("127.0.0.1:0").await.map_err(ClusterError::Listen)?;
        let address = listener.local_addr().map_err(ClusterError::Listen)?;
        let url = format!("http://{address}/").parse().expect("a socket address makes a URL");
        let (cluster, policy) = (self.clone(), policy.to_owned());
        let relay = tokio::spawn(async move {
            while let Ok((connection, _)) = listener.accept().await {
                tokio::spawn(cluster.clone().relay(policy.clone(), connection));
            }
        });
        Ok(Tunnel { url, token, _relay: AbortOnDropHandle::new(relay) })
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

    async fn ready_gateway(&self, policy: &str) -> Result<String> {
        let pods = self.running_gateways(&self.namespace, policy).await?;
        let ready = pods.iter().filter(|pod| gateway_container(pod).is_some_and(|it| it.ready));
        let staying = ready.min_by_key(|pod| pod.metadata.deletion_timestamp.is_some());
        staying.map(Pod::name_any).ok_or_else(|| {
            let namespace = &self.namespace;
            ClusterError::Unready(format!(
                "no gateway of CustodyPolicy {policy} is ready; `custody status -n {namespace}` says why"
            ))
        })
    }

    /// Each connection looks for a pod anew, so a tunnel outlives a rolling update.
    async fn relay(self, policy: String, mut connection: TcpStream) {
        let opened = async {
            let pod = self.ready_gateway(&policy).await?;
            Ok::<_, ClusterError>(self.pods().portforward(&pod, &[names::port::ADMIN]).await?)
        };
        match opened.await {
            Ok(mut forwarder) => {
                if let Some(mut stream) = forwarder.take_stream(names::port::ADMIN) {
                    copy_bidirectional(&mut connection, &mut stream).await.ok();
                }
                forwarder.abort();
            }
            Err(error) => tracing::warn!("{}", describe(&error)),
        }
    }

    fn pods(&self) -> Api<Pod> {
        self.api(&self.namespace)
    }
}
