//! A gateway and its log, set up for the standard call or for a variant of it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, ensure};
use custody_e2e::{REVISION, Server, Site, binary, message};
use custody_evidence::Secret;
use custody_evidence::receipt::Status;
use custody_evidence::verify::Verifier;
use custody_store::{Filter, Location, Order, Query, Reader, Records};
use serde_json::{Value, json};

use crate::load::{Load, post};
use crate::{Bench, upstream};

/// How a call looks on the wire.
#[derive(Clone)]
pub struct CallSpec {
    pub tool: String,
    pub args: Value,
    pub front: Front,
}

#[derive(Clone)]
pub enum Front {
    Modern,
    /// A modern `resources/read`, whose parameters are the arguments.
    Read,
    /// With the id of the client's session, if it has one.
    Legacy(Option<String>),
    A2a,
}

impl Default for CallSpec {
    fn default() -> Self {
        let args = json!({"customer_id": upstream::CUSTOMER, "amount": 2500, "currency": "usd", "reason": "the parcel arrived damaged"});
        Self { tool: upstream::tool(0), args, front: Front::Modern }
    }
}

impl CallSpec {
    pub fn request(&self, bearer: &str) -> Vec<u8> {
        let (authorization, params) =
            (format!("Bearer {bearer}"), json!({"name": self.tool, "arguments": self.args}));
        let rpc = |method: &str, params: Value| json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        let modern = |method, name, params| {
            let headers = vec![
                ("mcp-protocol-version", REVISION),
                ("mcp-method", method),
                ("mcp-name", name),
            ];
            ("/mcp", headers, message(method, params))
        };
        let (path, headers, body) = match &self.front {
            Front::Modern => modern("tools/call", &*self.tool, params),
            Front::Read => modern("resources/read", upstream::RESOURCE, self.args.clone()),
            Front::Legacy(session) => {
                let mut headers = vec![("mcp-protocol-version", upstream::LEGACY)];
                headers.extend(session.as_deref().map(|id| (upstream::SESSION, id)));
                ("/mcp", headers, rpc("tools/call", params))
            }
            Front::A2a => {
                let task = json!({"messageId": "m", "role": "ROLE_USER", "parts": [{"text": self.args.to_string()}]});
                ("/", vec![("a2a-version", "1.0")], rpc("SendMessage", json!({"message": task})))
            }
        };
        let common =
            [("accept", "application/json, text/event-stream"), ("authorization", &*authorization)];
        post(path, &[&common, headers.as_slice()].concat(), &body.to_string())
    }
}

/// The two rules of the standard call, for one tool.
pub fn rules(tool: &str) -> String {
    format!(
        r#"permit (principal, action == Action::"{tool}", resource) when {{ context.args.amount <= 100000 }};
        forbid (principal, action == Action::"{tool}", resource) when {{ context.args.customer_id == "cust_999" }};
        "#
    )
}

/// A [`Setup`] that has not been started, and can still be changed.
pub struct SetupBuilder {
    pub site: Site,
    pub call_spec: CallSpec,
    /// Whose calls are sent in turn. The default is the site's whole grant file, which costs more
    /// than a token: the gateway has a longer header to read and to hash.
    pub bearers: Vec<String>,
    pub env: Vec<(&'static str, String)>,
}

pub struct Setup {
    pub site: Site,
    pub load: Load,
    pub gateway: Server,
    pub store: Location,
    _log: Server,
}

impl SetupBuilder {
    pub fn new(bench: &Bench) -> Self {
        let (mut site, call_spec) = (Site::default(), CallSpec::default());
        site.shop.kill();
        ["receiptsDir", "revokedGrants"].into_iter().for_each(|key| site.unset(key));
        site.config["store"] = json!({"dir": "store"});
        site.config["upstream"] = json!({"url": bench.upstream.url("/mcp")});
        site.write("policy.cedar", rules(&call_spec.tool));
        site.grant(&[&call_spec.tool]);
        Self { site, call_spec, bearers: Vec::new(), env: Vec::new() }
    }

    pub fn use_postgres(&mut self, url: String) {
        self.site.config["store"] = json!({"postgres": {"urlEnv": "DATABASE_URL"}});
        self.env.push(("DATABASE_URL", url));
    }

    pub fn start(self) -> Setup {
        let Self { mut site, call_spec, mut bearers, env } = self;
        let program = site.path("custody-gateway");
        install(&binary("custody-gateway"), &program).expect("the program is copied");
        let log = Server::start(&mut site.use_remote_log());
        let front = if matches!(call_spec.front, Front::A2a) { "--a2a" } else { "--http" };
        let line = format!("gateway --config gateway.json {front} --port 0");
        let mut command = site.command_of(&program, &line);
        let (gateway, _) = site.start(command.envs(env.clone()));
        bearers.extend(bearers.is_empty().then(|| site.bearer.clone()));
        let pids = vec![gateway.pid(), log.pid()];
        let load = Load::new(
            gateway.port(),
            bearers.iter().map(|bearer| call_spec.request(bearer)).collect(),
            is_logged,
            pids,
        );
        let store = match env.into_iter().find(|(name, _)| *name == "DATABASE_URL") {
            Some((_, url)) => Location::Postgres {
                url: Secret::new(url),
                schema: Location::DEFAULT_SCHEMA.into(),
            },
            None => Location::Dir(site.path("store")),
        };
        Setup { site, load, gateway, store, _log: log }
    }
}

/// Copies a program in small writes, as a container runtime does when it unpacks an image. Linux
/// caches the linker's own file in larger blocks, so more of that file would count as resident.
fn install(program: &Path, path: &Path) -> io::Result<()> {
    let mut file = File::options().write(true).create_new(true).mode(0o755).open(path)?;
    fs::read(program)?.chunks(32 << 10).try_for_each(|chunk| file.write_all(chunk))?;
    file.sync_all()
}

impl Setup {
    /// Stops the gateway, and checks that every call has a logged receipt that verifies.
    pub async fn verify(mut self) -> anyhow::Result<()> {
        stop(&mut self.gateway)?;
        verify_receipts(&self.site, &self.store, self.load.answered.get()).await
    }
}

/// Whether `body` is the answer to a call that succeeded, and whose receipt is in the log.
pub fn is_logged(body: &str) -> bool {
    body.contains("succeeded")
        && body.contains("agent-custody/receipt")
        && !body.contains("log-pending")
}

pub fn stop(gateway: &mut Server) -> anyhow::Result<()> {
    ensure!(gateway.terminate().success(), "the gateway did not stop cleanly");
    Ok(())
}

/// Checks that `store` has a logged receipt that verifies for each of the `calls`.
pub async fn verify_receipts(site: &Site, store: &Location, calls: u64) -> anyhow::Result<()> {
    let (verifier, store) = (Verifier::new(site.trust()), Reader::open(store).await?);
    let filter = Filter { status: Some(Status::Executed), ..Filter::receipts() };
    let mut query = Query { filter, order: Order::OldestFirst, cursor: None, limit: 1000 };
    let (mut count, mut more) = (0, true);
    while more {
        let page = store.page(&query).await?;
        (query.cursor, more) = (Some(page.cursor), page.more);
        for entry in page.entries {
            let report = verifier.receipt(&entry.into_bundle().context("a receipt is not logged")?);
            ensure!(report.ok(), "a receipt fails {:?}", report.failing());
            count += 1;
        }
    }
    ensure!(count == calls, "{count} receipts for {calls} calls");
    Ok(())
}
