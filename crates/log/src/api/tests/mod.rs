//! Tests of a real log server on loopback, through its real clients.

mod admin;
mod appends;
mod clients;
mod witnesses;

use std::time::Duration;

use custody_evidence::{PrivateKey, Secret};
use custody_log_client::{LogReader, RemoteLog, RemoteOptions};
use custody_plumbing::http;
use reqwest::RequestBuilder;
use tempfile::TempDir;
use tokio::net::TcpListener;
use url::Url;

use super::*;
use crate::signer::Signer;
use crate::{Location, Options};

const TOKEN: &str = "root-token";
const ADMIN: &str = "admin-token";

struct TestServer {
    dir: TempDir,
    key: PrivateKey,
    service: Arc<Service>,
    url: Url,
    http: reqwest::Client,
}

async fn serve(router: Router) -> Url {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap()).parse().unwrap();
    tokio::spawn(http::serve(listener, router, None, std::future::pending()));
    url
}

/// The status, and the body if it is JSON.
async fn send(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap_or_default())
}

impl TestServer {
    async fn start() -> Self {
        Self::with(|_| ()).await
    }

    async fn with(change: impl FnOnce(&mut Options)) -> Self {
        let (dir, key) = (TempDir::new().unwrap(), PrivateKey::generate());
        let mut options = Options {
            log_id: Some("example.com/log".into()),
            token: Some(Secret::new(TOKEN)),
            admin_token: Some(Secret::new(ADMIN)),
            ..Options::new(Location::File(dir.path().join("log.jsonl")), Signer::local(key.clone()))
        };
        change(&mut options);
        let service = Service::start(options).await.unwrap();
        let (url, http) =
            (serve(service.router()).await, http::client(None).unwrap().build().unwrap());
        Self { dir, key, service, url, http }
    }

    fn get(&self, path: &str) -> RequestBuilder {
        self.http.get(self.url.join(path).unwrap())
    }

    fn post(&self, path: &str, body: &Value) -> RequestBuilder {
        self.http.post(self.url.join(path).unwrap()).json(body)
    }

    async fn append(&self, path: &str, token: &str) -> (u16, Value) {
        send(self.post(path, &json!({"leaf": "a leaf"})).bearer_auth(token)).await
    }

    /// Makes or changes a tenant whose token is its name.
    async fn put_tenant(&self, name: &str, mut settings: Value) -> (u16, Value) {
        settings
            .as_object_mut()
            .unwrap()
            .entry("tokenHashes")
            .or_insert(json!([Secret::new(name).hash()]));
        let url = self.url.join(&format!("admin/tenants/{name}")).unwrap();
        send(self.http.put(url).json(&settings).bearer_auth(ADMIN)).await
    }

    fn options(&self) -> RemoteOptions {
        RemoteOptions {
            url: self.url.clone(),
            token: Some(Secret::new(TOKEN)),
            keys: vec![self.key.public()],
            log_id: None,
            hash_only: false,
            timeout: Duration::from_secs(60),
        }
    }

    fn client(&self) -> RemoteLog {
        RemoteLog::new(self.options()).unwrap()
    }

    fn reader(&self) -> LogReader {
        LogReader::new(self.url.clone(), Some(Secret::new(TOKEN))).unwrap()
    }
}
