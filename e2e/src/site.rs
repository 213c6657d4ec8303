//! A standalone gateway's directory, with the sample shop behind it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use custody_evidence::grant::{Claims, Credential};
use custody_evidence::receipt::Bundle;
use custody_evidence::trust::{Role, Trust};
use custody_evidence::{PrivateKey, Time};
use custody_plumbing::files;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Agent, Run, Server, binary, custody, fetch, free_port, wait_until};

/// The flags with which either verifier checks a site's receipts, from its directory.
const KEY_FLAGS: [(&str, &str); 2] =
    [("--issuer-key", "gateway.pub"), ("--principal-key", "principal.pub")];
/// Refunds of up to 1000.00, and anything else.
const POLICY: &str = r#"permit (principal, action, resource);
@id("refund-limit") forbid (principal, action == Action::"stripe.refund", resource)
when { context.args.amount > 100000 };
"#;
/// What a site's shop wants as its bearer token.
pub const SHOP_TOKEN: &str = "shop-token";
/// What a site's log wants as its bearer token.
pub const LOG_TOKEN: &str = "log-token";

/// Keys (`gateway`, `principal`, `log`), `grant.json` for the shop's lookup and refund,
/// `policy.cedar`, and a config that a test may change before it starts a gateway.
pub struct Site {
    dir: TempDir,
    /// What `gateway.json` will hold. At first: the shop over MCP, `receiptsDir` and `logFile`.
    pub config: Value,
    /// The shop. Its token is in `SHOP_TOKEN`.
    pub shop: Server,
    /// The key that signs grants.
    pub principal: PrivateKey,
    /// The header that presents `grant.json`.
    pub bearer: String,
}

impl Default for Site {
    fn default() -> Self {
        let shop = Server::start(
            custody().args(["shop", "--port", "0", "--token-env", "T"]).env("T", SHOP_TOKEN),
        );
        let config = json!({
            "identity": {"keyFile": "gateway.key"},
            "upstream": {"url": shop.url("/mcp"), "tokenEnv": "SHOP_TOKEN"},
            "grantFile": "grant.json",
            "trustedPrincipalKeys": ["principal.pub"],
            "revokedGrants": "revoked.json",
            "policyFile": "policy.cedar",
            "receiptsDir": "receipts",
            "logFile": "log.jsonl",
        });
        let dir = TempDir::new().expect("a temporary directory can be made");
        let mut site =
            Self { dir, config, shop, principal: PrivateKey::generate(), bearer: String::new() };
        site.principal = site.key("principal");
        site.key("gateway");
        site.key("log");
        site.write("policy.cedar", POLICY);
        site.grant(&["customer.lookup", "stripe.refund"]);
        site
    }
}

impl Site {
    /// The path of a file in the site.
    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Replaces a file, by rename.
    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        files::public::replace(self.path(name), text).expect("the file is written");
    }

    /// A file's text.
    pub fn read(&self, name: &str) -> String {
        files::read_text(self.path(name)).expect("the file is read")
    }

    /// Makes `<name>.key` and `<name>.pub`.
    pub fn key(&self, name: &str) -> PrivateKey {
        let key = PrivateKey::generate();
        self.write(&format!("{name}.key"), key.to_pem().expose());
        self.write(&format!("{name}.pub"), key.public().to_pem());
        key
    }

    /// The claims of an hour's grant of `scopes` by `user_456` to `support-agent`.
    pub fn claims(scopes: &[&str]) -> Claims {
        let (scopes, now) = (scopes.iter().map(ToString::to_string).collect(), Time::now());
        Claims::new("user_456", "support-agent", scopes, now, now.plus(Duration::from_secs(3600)))
    }

    /// Replaces `grant.json` with a grant of `scopes`.
    pub fn grant(&mut self, scopes: &[&str]) {
        self.grant_claims(Self::claims(scopes));
    }

    /// Replaces `grant.json` with a grant of these claims.
    pub fn grant_claims(&mut self, claims: Claims) {
        let credential = Credential::issue(claims, &self.principal).expect("the claims are valid");
        self.write("grant.json", credential.to_file().expose());
        self.bearer = credential.to_header().expose().to_owned();
    }

    /// `custody` with the words of `line`, in the site, after saving the config.
    pub fn command(&self, line: &str) -> Command {
        self.command_of(&binary("custody"), line)
    }

    /// As [`Self::command`], with another program.
    pub fn command_of(&self, program: &Path, line: &str) -> Command {
        self.write("gateway.json", self.config.to_string());
        let mut command = Command::new(program);
        command.args(line.split_whitespace()).current_dir(&self.dir);
        command
            .env("SHOP_TOKEN", SHOP_TOKEN)
            .env("SHOP_BEARER", format!("Bearer {SHOP_TOKEN}"))
            .env("LOG_TOKEN", LOG_TOKEN);
        command
    }

    /// The command that serves the config over HTTP, on any port.
    pub fn gateway_command(&self) -> Command {
        self.command("gateway --config gateway.json --http --port 0")
    }

    /// Starts a gateway over HTTP, and gives the holder of `grant.json` as its agent.
    pub fn gateway(&self) -> (Server, Agent) {
        self.start(&mut self.gateway_command())
    }

    /// As [`Self::gateway`], with a changed [`Self::gateway_command`].
    pub fn start(&self, command: &mut Command) -> (Server, Agent) {
        let server = Server::start_after(command, "the gateway listens");
        let agent = Agent::new(server.url("/mcp"), &self.bearer);
        (server, agent)
    }

    /// Points the config at a hash-only log of its own, and gives the command that runs that log.
    pub fn use_remote_log(&mut self) -> Command {
        let port = free_port();
        let url = format!("http://127.0.0.1:{port}/");
        self.unset("logFile");
        self.config["log"] =
            json!({"url": url, "tokenEnv": "LOG_TOKEN", "hashOnly": true, "keys": ["log.pub"]});
        self.command(&format!("log --file remote/log.jsonl --key log.key --token-env LOG_TOKEN --hash-only --port {port}"))
    }

    /// Takes a key out of the config.
    pub fn unset(&mut self, key: &str) {
        self.config.as_object_mut().and_then(|config| config.remove(key));
    }

    /// The predicate of a receipt, once its file is there.
    pub fn receipt(&self, id: &str) -> Value {
        let text = wait_until("the receipt has a file", || {
            fs::read(self.path(&format!("receipts/{id}.json"))).ok()
        });
        let bundle = Bundle::parse(text).expect("the file is a bundle");
        let mut statement: Value =
            serde_json::from_slice(bundle.envelope.payload()).expect("the payload is JSON");
        statement["predicate"].take()
    }

    /// The receipts' files, without those of authorizations.
    pub fn receipt_files(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.path("receipts")).into_iter().flatten().flatten();
        let is_receipt = |name: &str| name.strip_suffix(".json").is_some_and(|id| id.len() == 36);
        entries
            .filter(|entry| entry.file_name().to_str().is_some_and(is_receipt))
            .map(|entry| entry.path())
            .collect()
    }

    /// The key flags of either verifier.
    pub fn key_flags(&self) -> Vec<String> {
        let log = self.config.get("log").map(|_| ("--log-key", "log.pub"));
        let flags = KEY_FLAGS.into_iter().chain(log);
        flags
            .flat_map(|(flag, file)| [flag.to_owned(), self.path(file).display().to_string()])
            .collect()
    }

    /// The same keys, for a verifier in this process.
    pub fn trust(&self) -> Trust {
        let log = self.config.get("log").map(|_| (Role::Log, "log.pub"));
        let roles = [(Role::Issuer, "gateway.pub"), (Role::Principal, "principal.pub")]
            .into_iter()
            .chain(log);
        roles.fold(Trust::default(), |trust, (role, file)| {
            trust.with(role, self.read(file).parse().ok())
        })
    }

    /// Checks that there are `count` receipts and that `custody verify` passes each.
    #[track_caller]
    pub fn assert_receipts_verify(&self, count: usize) {
        let files = self.receipt_files();
        assert_eq!(files.len(), count, "the number of receipts");
        for file in files {
            custody().arg("verify").arg(file).args(self.key_flags()).ok();
        }
    }

    /// The requests for `tool` that reached the shop.
    pub async fn reached_shop(&self, tool: &str) -> Vec<Value> {
        let ledger: Value = serde_json::from_str(&fetch(&self.shop.url("/ledger")).await)
            .expect("the ledger is JSON");
        ledger["requests"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|request| request["tool"] == tool)
            .cloned()
            .collect()
    }
}
