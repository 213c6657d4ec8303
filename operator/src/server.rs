//! The servers that the operator runs, as their clients reach them.

use std::time::Duration;

use custody_api::{FieldError, Network, names};
use custody_evidence::Secret;
use custody_plumbing::http::{self, describe};
use reqwest::{Method, RequestBuilder};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use crate::fault::Fault;
use crate::fetch::text_at;
use crate::kinds::{Key, Kind};
use crate::runtime::{Context, Pass};

const TLS_FIELD: &str = "spec.network.tlsSecretRef";
const TIMEOUT: Duration = Duration::from_secs(5);
const LARGEST_ANSWER: usize = 8 << 20;

/// A Service of ours, as a client inside the cluster reaches it.
#[derive(Clone, Debug)]
pub struct Server {
    pub url: String,
    /// The authority behind its certificate, if its TLS Secret names one.
    pub ca: Option<String>,
}

impl Server {
    /// The Service `name` of `resource`.
    pub async fn of(
        pass: &Pass<'_>,
        resource: &Key,
        name: &str,
        port: u16,
        network: Option<&Network>,
    ) -> Result<Self, Fault> {
        let tls = network.and_then(|network| network.tls_secret_ref.as_ref());
        let url = names::service_url(tls.is_some(), name, &resource.namespace, port);
        let Some(tls) = tls else { return Ok(Self { url, ca: None }) };
        let key = Kind::Secret.key(&resource.namespace, &tls.name);
        let secret = pass.users_secret(TLS_FIELD, &key).await?;
        if ["tls.crt", "tls.key"].into_iter().any(|file| text_at(&secret, file).is_none()) {
            return Err(Fault::missing(TLS_FIELD, format!("tls.crt or tls.key in {key}")));
        }
        Ok(Self {
            url,
            ca: text_at(&secret, "ca.crt").filter(|ca| !ca.is_empty()).map(str::to_owned),
        })
    }

    /// A client of this server's JSON API.
    pub fn client(&self, context: &Context) -> Result<Client<'_>, Fault> {
        let known = context.clients.lock().get(&self.ca).cloned();
        let http = match known {
            Some(http) => http,
            None => {
                let unusable = |error: &(dyn std::error::Error + 'static)| {
                    FieldError::new(TLS_FIELD, describe(error))
                };
                let builder = http::client(self.ca.as_deref()).map_err(|error| unusable(&error))?;
                let http = builder
                    .no_proxy()
                    .timeout(TIMEOUT)
                    .build()
                    .map_err(|error| unusable(&error))?;
                context.clients.lock().insert(self.ca.clone(), http.clone());
                http
            }
        };
        Ok(Client { http, url: &self.url, token: None })
    }
}

/// A client of one [`Server`].
pub struct Client<'a> {
    http: reqwest::Client,
    url: &'a str,
    token: Option<&'a Secret>,
}

impl<'a> Client<'a> {
    pub fn with_token(self, token: &'a Secret) -> Self {
        Self { token: Some(token), ..self }
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Fault> {
        self.send(self.request(Method::GET, path)).await
    }

    pub async fn put(&self, path: &str, body: &Value) -> Result<(), Fault> {
        self.send::<IgnoredAny>(self.request(Method::PUT, path).json(body)).await.map(drop)
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}{path}", self.url));
        self.token.into_iter().fold(request, |request, token| request.bearer_auth(token.expose()))
    }

    async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, Fault> {
        let failed = |why: String| {
            Fault::Unreachable(format!("the operator cannot use {} yet: {why}", self.url))
        };
        let response =
            request.send().await.map_err(|error| failed(describe(&error.without_url())))?;
        let status = response.status();
        let body = http::read_response(response, LARGEST_ANSWER)
            .await
            .map_err(|error| failed(describe(&error)))?;
        if !status.is_success() {
            return Err(failed(format!("{status} {}", String::from_utf8_lossy(&body))));
        }
        serde_json::from_slice(&body).map_err(|error| failed(error.to_string()))
    }
}
