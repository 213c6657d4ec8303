//! Starts the shop, log, witness and gateway that the demo uses, with their keys and files.

use std::collections::BTreeMap;
use std::future::pending;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use custody_evidence::grant::{Claims, Credential};
use custody_evidence::trust::{Role, Trust};
use custody_evidence::{Object, PrivateKey, Secret, Time};
use custody_log::signer::Signer;
use custody_log::{Location, Options, Service};
use custody_log_client::witness::{self, Target, Verdict, Witness};
use custody_plumbing::{files, http};
use custody_protocol::Relay;
use custody_protocol::upstream::{Request, Upstreams};
use custody_settings::{Limits, Program, Transport, Upstream};
use serde_json::json;
use tokio::net::TcpListener;

use crate::Shop;

pub struct Services {
    pub dir: PathBuf,
    pub shop: Arc<Shop>,
    /// The public keys, as an auditor would have them.
    pub trust: Trust,
    log: Arc<Service>,
    log_url: String,
    witness: Witness,
    /// The agent's MCP client. Its one server is the gateway, a child process as under any MCP host.
    agent: Upstreams,
}

impl Services {
    /// Sets everything up in `dir`. `program` is `custody`.
    pub async fn start(program: &Path, dir: &Path) -> Result<Self> {
        let [gateway, principal, log, witness] =
            ["gateway", "principal", "log", "witness"].map(|name| key(dir, name));
        let (gateway, principal, log, witness) = (gateway?, principal?, log?, witness?);
        let roles = [
            (Role::Issuer, &gateway),
            (Role::Principal, &principal),
            (Role::Log, &log),
            (Role::Witness, &witness),
        ];
        let trust = roles
            .into_iter()
            .fold(Trust::default(), |trust, (role, key)| trust.with(role, [key.public()]));
        files::create(dir.join("trust.json"), trust.to_file())?;
        files::create(dir.join("policy.cedar"), include_str!("policy.cedar"))?;
        files::create(dir.join("grant.json"), grant(&principal)?.expose())?;

        let (shop_token, log_token) = (Secret::generate(), Secret::generate());
        let (shop, (listener, shop_url)) =
            (Arc::new(Shop::new(Some(shop_token.clone()))), listen().await?);
        tokio::spawn(shop.clone().listen(listener, pending()));
        let options = Options::new(Location::File(dir.join("log/log.jsonl")), Signer::local(log));
        let log =
            Service::start(Options { hash_only: true, token: Some(log_token.clone()), ..options })
                .await?;
        let (listener, log_url) = listen().await?;
        tokio::spawn(http::serve(listener, log.router(), None, pending()));

        files::create(dir.join("gateway.json"), config(&shop_url, &log_url))?;
        let env = [
            ("SHOP_TOKEN", shop_token),
            ("LOG_TOKEN", log_token),
            ("RUST_LOG", Secret::new("error")),
        ];
        let agent =
            connect(program, dir, env.map(|(name, value)| (name.to_owned(), value)).into()).await;
        let witness = Witness::open(witness::Settings::new(witness, dir.join("witness")))?;
        Ok(Self { dir: dir.to_owned(), shop, trust, log, log_url, witness, agent })
    }

    /// Calls a tool through the gateway, as the agent.
    pub async fn call(&self, tool: &str, arguments: &Object) -> Result<Object> {
        let tool = self.agent.tool(tool).with_context(|| {
            let problem = self.agent.status().upstreams.pop().and_then(|gateway| gateway.problem);
            format!("the gateway does not offer {tool}: {}", problem.unwrap_or_default())
        })?;
        Ok(tool.call(Request::new(arguments, &Relay::default())).await?)
    }

    /// Has the log publish a checkpoint, and the witness look at it.
    pub async fn witness(&self) -> Result<Verdict> {
        self.log.publish_now().await?;
        let mut round = self.witness.follow(&Target::new(self.log_url.parse()?)).await;
        Ok(round.trees.pop().context("the witness found no tree")?.verdict)
    }

    /// Stops the gateway.
    pub async fn stop(&self) {
        self.agent.close().await;
    }
}

fn key(dir: &Path, name: &str) -> Result<PrivateKey> {
    let key = PrivateKey::generate();
    files::create(dir.join(format!("keys/{name}.key")), key.to_pem().expose())?;
    files::public::create(dir.join(format!("keys/{name}.pub")), key.public().to_pem())?;
    Ok(key)
}

fn grant(principal: &PrivateKey) -> Result<Secret> {
    let (scopes, now) = (vec!["customer.lookup".into(), "stripe.refund".into()], Time::now());
    let expiry = now.plus(Duration::from_hours(8));
    let claims = Claims::new("user_456", "support-agent", scopes, now, expiry);
    Ok(Credential::issue(claims, principal)?.to_file())
}

async fn listen() -> Result<(TcpListener, String)> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/", listener.local_addr()?);
    Ok((listener, url))
}

fn config(shop: &str, log: &str) -> String {
    let args = json!({"customer_id": "$args.customer_id"});
    let config = json!({
        "identity": {"keyFile": "keys/gateway.key"},
        "upstream": {"url": format!("{shop}mcp"), "tokenEnv": "SHOP_TOKEN"},
        "grantFile": "grant.json",
        "trustedPrincipalKeys": ["keys/principal.pub"],
        "revokedGrants": "revoked.json",
        "policyFile": "policy.cedar",
        "facts": [{"name": "customer", "tool": "customer.lookup", "args": args, "forTools": ["stripe.refund"]}],
        "precommit": ["stripe.refund"],
        "receiptsDir": "receipts",
        "log": {"url": log, "tokenEnv": "LOG_TOKEN", "hashOnly": true, "keys": ["keys/log.pub"]},
    });
    format!("{config:#}\n")
}

async fn connect(program: &Path, dir: &Path, env: BTreeMap<String, Secret>) -> Upstreams {
    let args =
        vec!["gateway".into(), "--config".into(), dir.join("gateway.json").display().to_string()];
    let transport = Transport::Stdio(Program { command: program.display().to_string(), args, env });
    let gateway = Upstream::new("gateway", transport);
    let agent = Upstreams::default();
    agent.configure(&[gateway], Limits::default()).await;
    agent
}
