//! Serves the shop's REST API.

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use custody_evidence::{Json, Object, object};
use custody_plumbing::http::bearer;
use custody_protocol::{Channel, Front};
use tokio::net::TcpListener;

use super::{BAD_TOKEN, Shop, ShopError};

type Shared = State<Arc<Shop>>;

impl Shop {
    /// Serves REST below `/v1`, MCP at `/mcp` and the open `/ledger`, until `shutdown`.
    pub async fn listen(
        self: Arc<Self>,
        listener: TcpListener,
        shutdown: impl Future<Output = ()>,
    ) {
        let front = Front::new(self.clone());
        let routes = Router::new()
            .route("/v1/customers/{id}", get(look_up))
            .route("/v1/refunds", post(refund))
            .route("/v1/refunds/{key}", get(refund_status))
            .route("/ledger", get(async |State(shop): Shared| reply(StatusCode::OK, shop.ledger())))
            .with_state(self);
        front.serve(listener, routes.merge(front.router(Channel::Network)), None, shutdown).await;
    }

    async fn respond(&self, headers: &HeaderMap, tool: &str, args: Object) -> Response {
        if !self.accepts(bearer(headers)) {
            return reply(StatusCode::UNAUTHORIZED, object! { "error": BAD_TOKEN });
        }
        let key = headers.get("idempotency-key").and_then(|key| key.to_str().ok());
        match self.serve(tool, &args, key, &Json::Null).await {
            Ok(answer) => reply(StatusCode::OK, answer),
            Err(error) => {
                let is_missing = matches!(error, ShopError::NotFound(_));
                let status =
                    if is_missing { StatusCode::NOT_FOUND } else { StatusCode::BAD_REQUEST };
                reply(status, object! { "error": error.to_string() })
            }
        }
    }
}

async fn look_up(shop: Shared, Path(id): Path<String>, headers: HeaderMap) -> Response {
    shop.respond(&headers, "customer.lookup", object! { "customer_id": id }).await
}

async fn refund(shop: Shared, headers: HeaderMap, body: Bytes) -> Response {
    let args = Json::parse(body).ok().and_then(Json::into_object).unwrap_or_default();
    shop.respond(&headers, "stripe.refund", args).await
}

async fn refund_status(shop: Shared, Path(key): Path<String>, headers: HeaderMap) -> Response {
    shop.respond(&headers, "refund.status", object! { "key": key }).await
}

fn reply(status: StatusCode, body: Object) -> Response {
    (status, [("content-type", "application/json")], body.to_compact()).into_response()
}
