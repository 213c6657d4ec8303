//! A site whose refunds can need approval and draw on a budget.

use std::ops::{Deref, DerefMut};
use std::process::Command;
use std::sync::Arc;

use custody_e2e::{Agent, Answer, Finished, Postgres, Run, Server, Site, assert_python_verifies};
use custody_evidence::trust::{Role, Trust};
use custody_evidence::verify::Verifier;
use custody_evidence::{Json, PublicKey, Secret};
use custody_store::Location;
use serde_json::{Value, json};
use uuid::Uuid;

pub const REFUND: &str = "stripe.refund";
pub const APPROVAL: &str = "agent-custody/approval";
pub const OPERATION: &str = "agent-custody/operation";

/// A [`Site`] with the approvers `alice` and `bob`.
pub struct PaymentSite {
    site: Site,
    database_url: Option<String>,
    _postgres: Option<Arc<Postgres>>,
}

impl Deref for PaymentSite {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

impl DerefMut for PaymentSite {
    fn deref_mut(&mut self) -> &mut Site {
        &mut self.site
    }
}

pub fn refund(amount: i64) -> Value {
    json!({"customer_id": "cust_123", "amount": amount, "currency": "USD"})
}

/// The params of a refund with these arguments and this `_meta`.
pub fn params(args: &Value, meta: Value) -> Value {
    json!({"name": REFUND, "arguments": args, "_meta": meta})
}

pub async fn pay(agent: &Agent, id: Uuid, args: &Value) -> Answer {
    agent.call_with(params(args, json!({OPERATION: id}))).await
}

#[track_caller]
pub fn assert_refused(answer: &Answer, words: &str) {
    assert!(answer.is_error() && answer.text().contains(words), "{}", answer.0);
}

impl PaymentSite {
    pub fn on_sqlite() -> Self {
        let site = Site::default();
        site.key("alice");
        site.key("bob");
        Self { site, database_url: None, _postgres: None }
    }

    pub fn on_postgres() -> Self {
        let mut site = Self::on_sqlite();
        let (Location::Postgres { schema, .. }, server) = super::new_location() else {
            unreachable!()
        };
        site.use_database(server.url("postgres"), &schema);
        Self { _postgres: Some(server), ..site }
    }

    pub fn use_database(&mut self, url: String, schema: &str) {
        self.config["store"] = json!({"postgres": {"urlEnv": "DATABASE", "schema": schema}});
        self.database_url = Some(url);
    }

    pub fn database_url(&self) -> String {
        self.database_url.clone().unwrap()
    }

    pub fn on_both() -> [Self; 2] {
        [Self::on_sqlite(), Self::on_postgres()]
    }

    /// Refunds follow this approval rule, and do not wait.
    pub fn require_approval(&mut self, mut rule: Value) {
        rule["tool"] = REFUND.into();
        self.config["approvals"] =
            json!({"trustedKeys": ["alice.pub", "bob.pub"], "waitSeconds": 0, "tools": [rule]});
    }

    /// Refunds are operations under this budget, reconciled only when asked.
    pub fn set_budget(&mut self, limit: i64) {
        let reconcile = json!({
            "tool": "refund.status",
            "args": {"key": "$operation.idempotencyKey"},
            "statusPath": "status",
            "confirmed": ["succeeded"],
            "failed": ["canceled"],
        });
        self.config["operations"] = json!({
            "budgets": [{"id": "refunds", "currency": "USD", "limit": limit}],
            "tools": [{"tool": REFUND, "budget": "refunds", "reconcile": reconcile}],
            "reconcileAfterSeconds": 0,
        });
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = self.site.command(line);
        command.envs(self.database_url.iter().map(|url| ("DATABASE", url)));
        command
    }

    pub fn location(&self) -> Location {
        match (&self.database_url, self.config["store"]["postgres"]["schema"].as_str()) {
            (Some(url), Some(schema)) => {
                Location::Postgres { url: Secret::new(url), schema: schema.into() }
            }
            _ => Location::Dir(self.path("receipts/store")),
        }
    }

    /// Loses the store, as with its disk.
    pub fn forget_store(&mut self) {
        match self.database_url {
            Some(_) => {
                self.config["store"]["postgres"]["schema"] = Uuid::new_v4().to_string().into()
            }
            None => std::fs::remove_dir_all(self.path("receipts/store")).unwrap(),
        }
    }

    /// Runs a command on this site's config.
    pub fn run(&self, line: &str) -> Finished {
        self.command(&format!("{line} --config gateway.json")).finish()
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        self.command(&format!("{line} --config gateway.json")).ok()
    }

    pub fn gateway(&self) -> (Server, Agent) {
        self.start(&mut self.command("gateway --config gateway.json --http --port 0"))
    }

    /// An approval of a refund, signed ahead of the call.
    pub fn sign(&self, flags: &str, args: &Value) -> Value {
        self.write("args.json", args.to_string());
        let call =
            format!("--principal user_456 --agent support-agent --tool {REFUND} --args args.json");
        serde_json::from_str(&self.command(&format!("approvals sign {call} {flags}")).ok()).unwrap()
    }

    pub async fn refunds_sent(&self) -> usize {
        self.reached_shop(REFUND).await.len()
    }

    /// Every receipt passes our verifier and the Python one.
    #[track_caller]
    pub fn assert_verifies(&self) {
        let mut flags = self.key_flags();
        for name in ["alice.pub", "bob.pub"] {
            flags.extend(["--approval-key".to_owned(), self.path(name).display().to_string()]);
        }
        let files = self.receipt_files();
        assert_python_verifies(&files, &flags);
        let key = |name: &str| PublicKey::from_pem(&self.read(&format!("{name}.pub"))).unwrap();
        let trust = Trust::default()
            .with(Role::Issuer, [key("gateway")])
            .with(Role::Principal, [key("principal")])
            .with(Role::Approval, ["alice", "bob"].map(key))
            .with(Role::Log, self.config.get("log").map(|_| key("log")));
        let verifier = Verifier::new(trust);
        for file in files {
            let report = verifier.bundle(&Json::parse(std::fs::read(&file).unwrap()).unwrap());
            assert!(report.ok(), "{}", file.display());
        }
    }
}
