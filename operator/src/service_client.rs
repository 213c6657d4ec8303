//! The URL and CA of a Service that the operator manages, and an HTTP client for it.

use std::time::Duration;

use custody_api::{FieldError, Network, names};
use custody_plumbing::http::{self, describe};
use reqwest::{Method, RequestBuilder};
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::fetch::text_at;
use crate::object_key::{Kind, ObjectKey};
use crate::runtime::{Context, Pass};

const TLS_FIELD: &str = "spec.network.tlsSecretRef";
const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_RESPONSE_BYTES: usize = 8 << 20;

/// How a client inside the cluster reaches a Service.
#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    pub url: String,
    /// The CA of its certificate, if its TLS Secret has one.
    pub ca: Option<String>,
}

impl Endpoint {
    /// The Service `name` of `resource`.
    pub async fn of(
        pass: &Pass<'_>,
        resource: &ObjectKey,
        name: &str,
        port: u16,
        network: Option<&Network>,
    ) -> Result<Self> {
        let tls = network.and_then(|network| network.tls_secret_ref.as_ref());
        let url = names::service_url(tls.is_some(), name, &resource.namespace, port);
        let Some(tls) = tls else { return Ok(Self { url, ca: None }) };
        let key = Kind::Secret.key(&resource.namespace, &tls.name);
        let secret = pass.referenced_secret(TLS_FIELD, &key).await?;
        if ["tls.crt", "tls.key"].into_iter().any(|file| text_at(&secret, file).is_none()) {
            return Err(Error::missing(TLS_FIELD, format!("tls.crt or tls.key in {key}")));
        }
        Ok(Self {
            url,
            ca: text_at(&secret, "ca.crt").filter(|ca| !ca.is_empty()).map(str::to_owned),
        })
    }

    /// A request for `path` on this Service.
    pub fn request(&self, context: &Context, method: Method, path: &str) -> Result<RequestBuilder> {
        let cached = context.clients.lock().get(&self.ca).cloned();
        let client = cached.map_or_else(|| self.new_client(), Ok)?;
        context.clients.lock().insert(self.ca.clone(), client.clone());
        Ok(client.request(method, format!("{}{path}", self.url)))
    }

    /// Sends `request`, and decodes the JSON of its response.
    pub async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let failed = |why: String| {
            Error::Unreachable(format!("the operator cannot use {} yet: {why}", self.url))
        };
        let response =
            request.send().await.map_err(|error| failed(describe(&error.without_url())))?;
        let status = response.status();
        let body = http::read_response(response, MAX_RESPONSE_BYTES).await;
        let body = body.map_err(|error| failed(describe(&error)))?;
        if !status.is_success() {
            return Err(failed(format!("{status} {}", String::from_utf8_lossy(&body))));
        }
        serde_json::from_slice(&body).map_err(|error| failed(error.to_string()))
    }

    fn new_client(&self) -> Result<reqwest::Client, FieldError> {
        let unusable = |why| FieldError::new(TLS_FIELD, why);
        let builder = http::client(self.ca.as_deref()).map_err(|it| unusable(describe(&it)))?;
        builder.no_proxy().timeout(TIMEOUT).build().map_err(|it| unusable(describe(&it)))
    }
}
