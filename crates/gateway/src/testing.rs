//! A gateway for unit tests. Its store and its log can be made to fail, and its REST upstream
//! remembers what reaches it.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use axum::Router;
use custody_config::Config;
use custody_evidence::grant::{Claims, Credential, Grant};
use custody_evidence::head::Proof;
use custody_evidence::{Json, PrivateKey, Secret, Time};
use custody_log::LocalLog;
use custody_log_client::{AppendError, Leaf, Log, SignedHead};
use custody_protocol::{AuthInfo, Call, Channel, ToolServer};
use custody_specimens::{FaultyStore, json};
use custody_store::LogUse;
use http::Uri;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpListener;
use uuid::Uuid;

use crate::{Caller, Dependencies, Gateway, Grants, SealingSecret, Snapshot};

pub const PERMIT_ALL: &str = "permit (principal, action, resource);";

pub struct TestGateway {
    pub gateway: Arc<Gateway>,
    pub store: FaultyStore,
    pub log: Arc<FaultyLog>,
    /// Holds a grant of `get`, `list` and `pay`.
    pub caller: Arc<Caller>,
    requests: Arc<Mutex<Vec<String>>>,
    _dir: TempDir,
}

impl TestGateway {
    /// `settings` are further members of its `gateway.json`. The approver's key is `approver.pub`.
    pub async fn start(policy: &str, settings: Value) -> Self {
        let (dir, requests) = (TempDir::new().unwrap(), Arc::default());
        let (key, principal) = (PrivateKey::generate(), PrivateKey::generate());
        let mut config = json!({
            "identity": {"keyFile": "gateway.key"},
            "upstream": upstream(Arc::clone(&requests)).await,
            "trustedPrincipalKeys": ["principal.pub"],
            "policyFile": "policy.cedar",
            "receiptsDir": "receipts",
            "logFile": "log.jsonl",
        });
        config.as_object_mut().unwrap().extend(settings.as_object().cloned().unwrap_or_default());
        for (name, text) in [
            ("gateway.json", config.to_string()),
            ("policy.cedar", policy.to_owned()),
            ("approver.pub", PrivateKey::generate().public().to_pem()),
        ] {
            std::fs::write(dir.path().join(name), text).unwrap();
        }
        let config = Config::read(&dir.path().join("gateway.json")).unwrap();
        let (mut grants, now) = (Grants::signed_by(vec![principal.public()]), Time::now());
        let (scopes, end) =
            (["get", "list", "pay"].map(String::from).into(), now.plus(Duration::from_secs(3600)));
        let credential =
            Credential::issue(Claims::new("user", "agent", scopes, now, end), &principal);
        grants.set_local(
            Grant::verify(&credential.unwrap().envelope, &[principal.public()]).unwrap(),
        );

        let inner = LocalLog::open(&dir.path().join("log.jsonl"), key.clone()).await.unwrap();
        let (store, log) =
            (FaultyStore::new().await, Arc::new(FaultyLog { inner, is_down: false.into() }));
        let dependencies = Dependencies {
            sealing_secret: SealingSecret::new(&Secret::new("a secret for tests"), &key),
            key,
            store: store.database.clone(),
            log: log.clone(),
            log_use: LogUse::Shared,
            receipts_dir: None,
            source: None,
        };
        let snapshot = Snapshot::new(config.settings().unwrap(), config.rules().unwrap(), grants);
        let gateway = Gateway::start(dependencies, snapshot).await.unwrap();
        let local = AuthInfo { bearer: None, grant: None, channel: Channel::Stdio };
        let caller = gateway.authenticate(local).await.unwrap();
        Self { gateway, store, log, caller, requests, _dir: dir }
    }

    /// Makes a whole call, and returns the agent's answer.
    pub async fn call(&self, tool: &str, args: &str) -> Json {
        self.gateway.call(&self.caller, request(tool, args)).await.unwrap().into()
    }

    /// The path and query of each request that has reached the upstream.
    pub fn forwarded(&self) -> Vec<String> {
        self.requests.lock().clone()
    }

    /// The predicate of the stored receipt with this id.
    pub async fn receipt(&self, id: Uuid) -> Option<Json> {
        let entry = self.gateway.store().get(id).await.unwrap()?;
        Some(entry.envelope.payload_json().unwrap()["predicate"].clone())
    }
}

pub fn request(tool: &str, args: &str) -> Call {
    Call { name: tool.into(), arguments: json(args).into_object().unwrap(), ..Call::default() }
}

/// The text of a result.
pub fn text(result: &Json) -> &str {
    result["content"].items()[0]["text"].as_str().unwrap()
}

/// Serves the upstream on loopback, and returns its settings.
async fn upstream(requests: Arc<Mutex<Vec<String>>>) -> Value {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let answer = async move |uri: Uri| {
        requests.lock().push(uri.to_string());
        axum::Json(json!({"status": "succeeded"}))
    };
    let routes = Router::new().fallback(answer);
    tokio::spawn(custody_plumbing::http::serve(listener, routes, None, pending()));
    json!({"rest": {"baseUrl": url, "tools": [
        {"name": "get", "method": "GET", "path": "/get"},
        {"name": "list", "method": "GET", "path": "/list", "query": ["page"]},
        {"name": "pay", "method": "POST", "path": "/pay"},
        {"name": "other", "method": "GET", "path": "/other"},
    ]}})
}

pub struct FaultyLog {
    inner: LocalLog,
    is_down: AtomicBool,
}

impl FaultyLog {
    pub fn set_down(&self, is_down: bool) {
        self.is_down.store(is_down, Ordering::Relaxed);
    }
}

#[async_trait]
impl Log for FaultyLog {
    fn wants_text(&self) -> bool {
        self.inner.wants_text()
    }

    async fn append(&self, leaves: &[Leaf], from: Option<u64>) -> Result<Vec<Proof>, AppendError> {
        if self.is_down.load(Ordering::Relaxed) {
            return Err(AppendError::Down("injected failure".into()));
        }
        self.inner.append(leaves, from).await
    }

    async fn size(&self) -> Result<u64, AppendError> {
        self.inner.size().await
    }

    fn newest_head(&self) -> Option<SignedHead> {
        self.inner.newest_head()
    }

    fn remember(&self, head: SignedHead) {
        self.inner.remember(head);
    }
}
