//! The gateway's HTTP routes other than MCP and A2A: health, OAuth metadata, approvals and the read API.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use custody_plumbing::http::{ORDINARY_BODY_BYTES, limit_bodies};
use custody_store::remote;
use serde_json::json;

use crate::approvals::{self, ActionError, ApprovalService};
use crate::operations::{self, ReconcileError};
use crate::{Gateway, history, identity};

type Shared = State<Arc<Gateway>>;

impl Gateway {
    /// `GET /health` and `GET /metrics`, which hold nothing private.
    pub fn health_routes(self: &Arc<Self>) -> Router {
        Router::new()
            .route("/health", get(health))
            .with_state(self.clone())
            .merge(custody_plumbing::metrics::router())
    }

    /// The document that tells an OAuth client where to sign in, while the settings name a provider.
    pub fn oauth_routes(self: &Arc<Self>) -> Router {
        let describe = get(async |State(gateway): Shared| {
            let document = identity::resource_metadata(&gateway.config().settings().identity);
            document.map(axum::Json).ok_or(StatusCode::NOT_FOUND)
        });
        let with_path = format!("{}/{{*path}}", identity::METADATA_PATH);
        let routes = Router::new().route(&with_path, describe.clone());
        routes.route(identity::METADATA_PATH, describe).with_state(self.clone())
    }

    /// The read API, for [`remote::Remote`]. It checks nobody: serve it behind an authorizer.
    pub fn read_routes(self: &Arc<Self>) -> Router {
        let routes = Router::new()
            .route(remote::PATH, post(read))
            .route(
                approvals::PATH,
                post(async |state, request| answer_approver(state, request, true).await),
            )
            .route(
                history::PATH,
                post(async |state, request| answer_history(state, request, true).await),
            )
            .route(operations::PATH, post(reconcile));
        limit_bodies(routes, ORDINARY_BODY_BYTES).with_state(self.clone())
    }

    /// The routes for approvers, which answer only what one of their keys has signed.
    pub fn approver_routes(self: &Arc<Self>) -> Router {
        let signed_only = post(async |state, request| answer_approver(state, request, false).await);
        let history = post(async |state, request| answer_history(state, request, false).await);
        limit_bodies(
            Router::new().route(approvals::PATH, signed_only).route(history::PATH, history),
            ORDINARY_BODY_BYTES,
        )
        .with_state(self.clone())
    }
}

async fn health(State(gateway): Shared) -> impl IntoResponse {
    let keyid = gateway.key_id();
    let counts = gateway.store().counts().await.map_err(|error| error.to_string());
    match gateway.store_problem.borrow().clone().map_or(counts, Err) {
        // No request depends on a session here, so none is kept.
        Ok(counts) => (
            StatusCode::OK,
            axum::Json(
                json!({"ok": true, "sessions": 0, "keyid": keyid, "pendingReceipts": counts.unlogged}),
            ),
        ),
        Err(error) => (
            StatusCode::SERVICE_UNAVAILABLE,
            axum::Json(json!({"ok": false, "keyid": keyid, "error": error})),
        ),
    }
}

async fn read(gateway: Shared, request: axum::Json<remote::Request>) -> impl IntoResponse {
    let answer = remote::answer(gateway.store(), request.0).await;
    answer
        .map(|body| ([("content-type", "application/json")], body))
        .map_err(|error| (StatusCode::SERVICE_UNAVAILABLE, error.to_string()))
}

async fn answer_approver(
    State(gateway): Shared,
    axum::Json(request): axum::Json<approvals::ActionRequest>,
    may_read: bool,
) -> impl IntoResponse {
    let config = gateway.refreshed_config();
    let service = ApprovalService::new(&gateway.sealing_secret, config.settings(), gateway.store());
    async { service?.answer(request, may_read).await }.await.map(axum::Json).map_err(rejection)
}

async fn answer_history(
    State(gateway): Shared,
    axum::Json(request): axum::Json<approvals::ActionRequest<history::Command>>,
    may_read: bool,
) -> impl IntoResponse {
    gateway.answer_history(request, may_read).await.map(axum::Json).map_err(rejection)
}

fn rejection(error: ActionError) -> (StatusCode, String) {
    let status = match error {
        ActionError::Unsigned | ActionError::Untrusted | ActionError::Stale(_) => {
            StatusCode::FORBIDDEN
        }
        ActionError::Store(_) => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::CONFLICT,
    };
    (status, error.to_string())
}

async fn reconcile(gateway: Shared, command: axum::Json<operations::Command>) -> impl IntoResponse {
    gateway.operations(command.0).await.map(axum::Json).map_err(|error| match error {
        ReconcileError::Unknown(_) => (StatusCode::NOT_FOUND, error.to_string()),
        ReconcileError::Store(_) => (StatusCode::SERVICE_UNAVAILABLE, error.to_string()),
    })
}
