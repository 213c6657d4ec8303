//! A fake Stripe API that gives each Checkout session a new URL.

use std::sync::{Arc, Mutex};

use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};
use url::Url;
use uuid::Uuid;

#[derive(Clone)]
pub struct FakeStripe {
    /// The response to a request for a Checkout session's status.
    status: Arc<Mutex<Value>>,
}

impl Default for FakeStripe {
    fn default() -> Self {
        Self { status: Arc::new(json!({"status": "open"}).into()) }
    }
}

impl FakeStripe {
    pub fn answer_with(&self, status: Value) {
        *self.status.lock().unwrap() = status;
    }

    pub async fn serve(&self) -> Url {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
        let create = async || {
            let id = Uuid::new_v4();
            Json(json!({"id": id, "url": format!("https://stripe.example/{id}")}))
        };
        let status = self.status.clone();
        let retrieve = async move || Json(status.lock().unwrap().clone());
        let router = Router::new().fallback(post(create).get(retrieve));
        tokio::spawn(custody_plumbing::http::serve(listener, router, None, std::future::pending()));
        url
    }
}
