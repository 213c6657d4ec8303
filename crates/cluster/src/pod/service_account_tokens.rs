//! Verifies ServiceAccount tokens with the API server's public keys.

use std::sync::Arc;

use async_trait::async_trait;
use custody_evidence::Json;
use custody_gateway::Authenticator;
use custody_gateway::identity::{Issuer, KeySource, PublishedKeys};
use custody_plumbing::http::describe;
use kube::Client;

/// Verifies projected tokens for `audience`. Every ServiceAccount may read the keys, so this needs
/// no permission to create TokenReviews.
pub(super) fn issuer(client: &Client, audience: String) -> Arc<dyn Authenticator> {
    Arc::new(Issuer::of_service_accounts(ApiServer(client.clone()), audience))
}

struct ApiServer(Client);

impl ApiServer {
    async fn get(&self, path: &str) -> Result<Json, String> {
        let request =
            http::Request::get(path).body(Vec::new()).map_err(|error| describe(&error))?;
        self.0.request(request).await.map_err(|error| describe(&error))
    }
}

#[async_trait]
impl KeySource for ApiServer {
    async fn fetch(&self) -> Result<PublishedKeys, String> {
        let discovery = self.get("/.well-known/openid-configuration").await?;
        let issuer = discovery["issuer"].as_str().ok_or("the API server names no issuer")?;
        // The document's `jwks_uri` is not used, because on a managed cluster it points outside the
        // cluster.
        Ok(PublishedKeys { issuer: issuer.to_owned(), jwks: self.get("/openid/v1/jwks").await? })
    }
}
