//! The API server as the issuer of ServiceAccount tokens.

use std::sync::Arc;

use async_trait::async_trait;
use custody_evidence::Json;
use custody_gateway::Authenticator;
use custody_gateway::identity::{Issuer, KeySource, PublishedKeys};
use custody_plumbing::http::describe;
use kube::Client;

/// Checks projected tokens for `audience`. Every ServiceAccount may read the keys, so this needs no
/// right to review tokens.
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
        // Not the document's `jwks_uri`, which on a managed cluster lies outside it.
        Ok(PublishedKeys { issuer: issuer.to_owned(), jwks: self.get("/openid/v1/jwks").await? })
    }
}
