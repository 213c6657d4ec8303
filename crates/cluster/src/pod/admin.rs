//! Serves the pod's admin port, which has the probes, the metrics and the authenticated read API.

use std::sync::{Arc, OnceLock};

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use custody_api::names;
use custody_gateway::{Authenticator, Gateway, Identity};
use custody_plumbing::http::bearer;
use custody_plumbing::metrics;
use http::StatusCode;
use tower::ServiceExt;

/// The routes of the admin port. It answers liveness probes while the gateway is still starting.
#[derive(Clone, Default)]
pub struct Admin(Arc<OnceLock<Router>>);

/// Verifies the tokens that may use the read API.
struct Readers {
    issuer: Arc<dyn Authenticator>,
    namespace: String,
}

impl Admin {
    /// The router for the admin port.
    pub fn router(&self) -> Router {
        let probes = Router::new().route("/healthz", get("ok\n"));
        probes.fallback(forward_when_started).with_state(self.clone()).merge(metrics::router())
    }

    /// Adds the routes of the started gateway. A stale gateway stays ready, so that its callers get
    /// a denial with a reason and a receipt.
    pub(super) fn open(
        &self,
        gateway: &Arc<Gateway>,
        issuer: Arc<dyn Authenticator>,
        namespace: String,
    ) {
        let authorizer = from_fn_with_state(Arc::new(Readers { issuer, namespace }), authorize);
        let routes = gateway.read_routes().route_layer(authorizer).route("/readyz", get("ok\n"));
        self.0.set(routes).ok();
    }
}

async fn forward_when_started(State(admin): State<Admin>, request: Request) -> Response {
    match admin.0.get() {
        Some(routes) => routes.clone().oneshot(request).await.into_response(),
        None => (StatusCode::SERVICE_UNAVAILABLE, "the gateway is starting\n").into_response(),
    }
}

async fn authorize(State(readers): State<Arc<Readers>>, request: Request, next: Next) -> Response {
    let (namespace, name) = (readers.namespace.clone(), names::READER.to_owned());
    let wanted = format!("only a token of the ServiceAccount {namespace}/{name} may read evidence");
    let identified = match bearer(request.headers()) {
        Some(token) => readers.issuer.identify(token).await,
        None => Ok(None),
    };
    match identified {
        Ok(Some(who)) if who == (Identity::ServiceAccount { namespace, name }) => {
            next.run(request).await
        }
        Ok(_) => (StatusCode::FORBIDDEN, wanted).into_response(),
        Err(problem) => (StatusCode::FORBIDDEN, format!("{wanted}: {problem}")).into_response(),
    }
}
