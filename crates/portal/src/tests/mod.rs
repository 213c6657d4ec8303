//! Tests of the portal through its router, with a registry on SQLite.

mod authorization;
mod billing;
mod fake_stripe;
mod input;
mod members;
mod secrets;
mod sign_in;
mod sso;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};

use axum::Router;
use axum::body::Body;
use axum::extract::ConnectInfo;
use axum::http::header::{CONTENT_TYPE, COOKIE, SET_COOKIE};
use axum::http::{HeaderMap, Request, request};
use custody_evidence::Secret;
use custody_log::{Location, Registry};
use custody_plumbing::http::read_body;
use custody_sql::sql;
use serde_json::{Value, json};
use tempfile::TempDir;
use tower::ServiceExt;

use self::fake_stripe::FakeStripe;
use crate::{Accounts, Options, Portal, Role, Sso, Stripe};

const PASSWORD: &str = "correct horse battery";
const CLIENT_SECRET: &str = "the-released-client-secret";
const WEBHOOK_SECRET: &str = "whsec_test";

struct TestPortal {
    dir: TempDir,
    accounts: Accounts,
    router: Router,
}

/// A client with its own address and cookies.
#[derive(Clone)]
struct Client {
    router: Router,
    address: SocketAddr,
    cookies: BTreeMap<String, String>,
}

#[derive(Debug)]
struct Reply {
    status: u16,
    headers: HeaderMap,
    text: String,
    json: Value,
}

impl TestPortal {
    async fn new() -> Self {
        Self::with(|_| {}).await
    }

    async fn with(change: impl FnOnce(&mut Options)) -> Self {
        let dir = TempDir::new().unwrap();
        let registry = Registry::open(&Location::File(dir.path().join("log.jsonl"))).await.unwrap();
        registry.database().rows::<Value>(sql!("PRAGMA synchronous = OFF")).await.unwrap();
        let mut options = options();
        change(&mut options);
        let router = Portal::open(registry.clone(), options).await.unwrap().router();
        Self { dir, accounts: Accounts::open(registry).await.unwrap(), router }
    }

    async fn with_stripe() -> Self {
        Self::with_billing_at(&FakeStripe::default()).await
    }

    async fn with_billing_at(stripe: &FakeStripe) -> Self {
        let (key, webhook_secret) = (Secret::new("sk_test"), Secret::new(WEBHOOK_SECRET));
        let url = stripe.serve().await;
        let stripe = Stripe { url, key, webhook_secret, team_price: "price_team".into() };
        Self::with(|options| options.stripe = Some(stripe)).await
    }

    fn client(&self) -> Client {
        let address = SocketAddr::from((Ipv4Addr::from_bits(rand::random()), 1));
        Client { router: self.router.clone(), address, cookies: BTreeMap::new() }
    }

    /// Registers `tenant`, whose owner is `owner@<tenant>.example`.
    async fn owner(&self, tenant: &str) -> Client {
        let mut client = self.client();
        let form = registration(&format!("owner@{tenant}.example"), json!(tenant));
        client.post("/api/register", form).await.ok();
        client
    }

    async fn member(&self, tenant: &str, email: &str, role: Role) -> Client {
        let email = email.parse().unwrap();
        let path = self.accounts.invite_as_operator("test", tenant, &email, role).await.unwrap();
        let mut client = self.client();
        client.join(&path).await.ok();
        client
    }

    async fn set_sso(&self, tenant: &str, change: impl FnOnce(&mut Sso)) -> Sso {
        let mut sso = Sso {
            // Nothing can listen on port 0, so a sign-in that gets this far fails at once.
            issuer: format!("http://127.0.0.1:0/{tenant}"),
            client_id: "portal".into(),
            domains: vec![format!("{tenant}.example")],
            default_role: Role::Readonly,
            enforced: false,
        };
        change(&mut sso);
        self.accounts
            .set_sso("test", tenant, &sso, &Secret::new(CLIENT_SECRET), None)
            .await
            .unwrap();
        sso
    }

    /// Every row of every table, with the table's name.
    async fn dump(&self) -> Vec<String> {
        let (db, mut dump) = (self.accounts.registry().database(), Vec::new());
        let tables = sql!("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY name");
        for table in db.rows::<Value>(tables).await.unwrap() {
            let name = table["name"].as_str().unwrap();
            let rows = db.rows::<Value>(sql!(format!("SELECT * FROM {name}"))).await.unwrap();
            dump.extend(rows.iter().map(|row| format!("{name} {row}")));
        }
        dump
    }

    async fn run(&self, statement: &str) {
        self.accounts.registry().database().execute(sql!(statement)).await.unwrap();
    }
}

fn options() -> Options {
    Options {
        secret: Secret::generate(),
        old_secret: None,
        portal_url: "https://portal.example".parse().unwrap(),
        public_url: "https://log.example".parse().unwrap(),
        checkpoints_url: None,
        open_registration: true,
        trust_proxy: false,
        stripe: None,
    }
}

fn registration(email: &str, tenant: Value) -> Value {
    json!({"email": email, "password": PASSWORD, "tenant": tenant, "name": "Ada", "company": "Acme"})
}

fn code_of(link: &str) -> &str {
    link.rsplit('=').next().unwrap()
}

impl Client {
    async fn get(&mut self, path: &str) -> Reply {
        self.send(Request::get(path), String::new()).await
    }

    async fn post(&mut self, path: &str, body: Value) -> Reply {
        self.send(Request::post(path).header(CONTENT_TYPE, "application/json"), body.to_string())
            .await
    }

    async fn send(&mut self, request: request::Builder, body: impl Into<Body>) -> Reply {
        let cookies: Vec<_> =
            self.cookies.iter().map(|(name, it)| format!("{name}={it}")).collect();
        let request =
            request.header(COOKIE, cookies.join("; ")).extension(ConnectInfo(self.address));
        let response = self.router.clone().oneshot(request.body(body.into()).unwrap()).await;
        let (parts, body) = response.unwrap().into_parts();
        for line in parts.headers.get_all(SET_COOKIE) {
            let pair = line.to_str().unwrap().split(';').next().unwrap();
            let (name, value) = pair.split_once('=').unwrap();
            self.cookies.insert(name.into(), value.into());
        }
        let text = String::from_utf8(read_body(body, usize::MAX).await.unwrap().into()).unwrap();
        let json = serde_json::from_str(&text).unwrap_or_default();
        Reply { status: parts.status.as_u16(), headers: parts.headers, text, json }
    }

    async fn login(&mut self, email: &str, password: &str) -> Reply {
        self.post("/api/login", json!({"email": email, "password": password})).await
    }

    async fn join(&mut self, link: &str) -> Reply {
        let form = json!({"invitation": code_of(link), "name": "Grace", "password": PASSWORD});
        self.post("/api/register", form).await
    }

    async fn me(&mut self) -> Value {
        self.get("/api/me").await.json
    }

    async fn id(&mut self) -> String {
        self.get("/api/me").await.string("id")
    }

    async fn is_signed_in(&mut self) -> bool {
        self.get("/api/me").await.status == 200
    }
}

impl Reply {
    #[track_caller]
    fn ok(self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text);
        self.json
    }

    #[track_caller]
    fn string(self, name: &str) -> String {
        self.ok()[name].as_str().unwrap().to_owned()
    }

    /// The status of an error, and the field that it names.
    #[track_caller]
    fn error(&self) -> (u16, &str) {
        assert!(self.json["error"].is_string(), "{}", self.text);
        (self.status, self.json["field"].as_str().unwrap_or_default())
    }
}
