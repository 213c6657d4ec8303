//! The keys, grant, clock and log with which test evidence is made.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use custody_evidence::grant::Claims;
use custody_evidence::head::{Proof, TreeHead};
use custody_evidence::merkle::Nodes;
use custody_evidence::receipt::{self, Bundle, RECEIPT_TYPE};
use custody_evidence::trust::{Role, Trust};
use custody_evidence::upstream::Provider;
use custody_evidence::verify::Options;
use custody_evidence::{Digest, Envelope, Json, Object, PrivateKey, Secret, Time, capture, object};
use uuid::Uuid;

/// The id in the log's heads.
pub const LOG_ID: &str = "specimens";
/// The key of encrypted specimens.
pub const CAPTURE_KEY: &str = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f";
/// The secret of Stripe's deliveries.
pub const WEBHOOK_SECRET: &str = "whsec_specimen";

const YEAR: Duration = Duration::from_hours(24 * 365);

/// Every party's key, a grant, a clock and a log.
pub struct World {
    /// Signs receipts.
    pub gateway: PrivateKey,
    /// Signs grants.
    pub principal: PrivateKey,
    /// Signs heads.
    pub log: PrivateKey,
    /// Signs results.
    pub upstream: PrivateKey,
    /// Sign approvals.
    pub approvers: [PrivateKey; 2],
    /// The grant of `user_456` to `support-agent` that receipts embed, valid for a year.
    pub grant: Envelope,
    /// The time of whatever is made next; at first 2026-10-01T09:00:00Z.
    pub now: Time,
    /// The leaves of the log.
    pub leaves: Vec<Digest>,
}

impl Default for World {
    fn default() -> Self {
        let key = |seed| PrivateKey::from_seed(&[seed; 32]);
        let now = "2026-10-01T09:00:00Z".parse().expect("this is a time");
        let grant = Self::claims("support-agent", now).sign(&key(2)).expect("the claims are valid");
        let (approvers, leaves) = ([key(5), key(6)], Vec::new());
        Self {
            gateway: key(1),
            principal: key(2),
            log: key(3),
            upstream: key(4),
            approvers,
            grant,
            now,
            leaves,
        }
    }
}

impl World {
    /// The claims of a grant for the lookup and the refund, valid for a year from `start`.
    pub fn claims(agent: &str, start: Time) -> Claims {
        let scopes = vec!["customer.lookup".into(), "stripe.refund".into()];
        Claims::new("user_456", agent, scopes, start, start.plus(YEAR))
    }

    /// Every public key in its role, and the log's id.
    pub fn trust(&self) -> Trust {
        let mut trust = Trust::default()
            .with(Role::Issuer, [self.gateway.public()])
            .with(Role::Principal, [self.principal.public()])
            .with(Role::Log, [self.log.public()])
            .with(Role::Upstream, [self.upstream.public()])
            .with(Role::Approval, self.approvers.iter().map(PrivateKey::public));
        trust.log_ids.push(LOG_ID.into());
        trust
    }

    /// Writes the public keys, `trust.json` and `log.jsonl` into `dir`, and gives the flags that name
    /// the keys and the log's id, which either verifier takes.
    pub fn publish(&self, dir: &Path) -> Vec<String> {
        let write = |name: &str, text: String| {
            fs::write(dir.join(name), text).expect("the file is written");
            dir.join(name).display().to_string()
        };
        let line = |leaf: &Digest| format!("{}\n", object! { "hash": *leaf });
        write("log.jsonl", self.leaves.iter().map(line).collect());
        write("trust.json", self.trust().to_file());
        let keys = [
            ("issuer", "gateway", &self.gateway),
            ("principal", "principal", &self.principal),
            ("log", "log", &self.log),
            ("upstream", "upstream", &self.upstream),
            ("approval", "first-approver", &self.approvers[0]),
            ("approval", "second-approver", &self.approvers[1]),
        ];
        let flag = |(role, name, key): (&str, &str, &PrivateKey)| {
            format!("--{role}-key={}", write(&format!("{name}.pub"), key.public().to_pem()))
        };
        keys.into_iter().map(flag).chain([format!("--log-id={LOG_ID}")]).collect()
    }

    /// The provider's secret, and a copy of the log as it is now.
    pub fn options(&self) -> Options {
        Options {
            provider_secrets: vec![(Provider::Stripe, Secret::new(WEBHOOK_SECRET))],
            log: Some(self.leaves.iter().copied().collect()),
            ..Options::default()
        }
    }

    /// The key of encrypted specimens.
    pub fn capture_key() -> capture::Key {
        capture::Key::parse(&Secret::new(CAPTURE_KEY)).expect("this is a key")
    }

    /// The log's present head.
    pub fn head(&self) -> TreeHead {
        let tree_size = self.leaves.len() as u64;
        let Ok(root_hash) = self.leaves[..].root(tree_size);
        TreeHead { tree_size, root_hash, timestamp: self.now, log: Some(LOG_ID.into()) }
    }

    /// Appends `envelope` to the log.
    pub fn append(&mut self, envelope: Envelope) -> Bundle {
        self.leaves.push(envelope.leaf_hash());
        let head = self.head();
        let Ok(inclusion) = self.leaves[..].inclusion(head.tree_size - 1, head.tree_size);
        Bundle { envelope, proof: Proof { inclusion, tree_head: Arc::new(head.sign(&self.log)) } }
    }

    /// Signs a receipt and appends it.
    pub fn issue(&mut self, predicate: &Object) -> Bundle {
        self.append(receipt::sign(RECEIPT_TYPE, predicate, &self.gateway))
    }

    /// The predicate of an allowed call under [`World::grant`], without its `execution`.
    pub fn call(&self, tool: &str, args: &Json) -> Object {
        let claims = Claims::read(&self.grant).expect("the grant is one");
        let policy = object! {
            "decision": "allow",
            "errors": Json::Array(vec![]),
            "policyDigest": Digest::of(""),
            "provenance": "observed",
            "reasons": vec!["policy0"],
        };
        object! {
            "agent": object! { "id": claims.agent, "provenance": "attested" },
            "consumed": object! { "factIds": Json::Array(vec![]), "provenance": "observed" },
            "delegation": object! { "envelope": &self.grant, "provenance": "attested" },
            "facts": object! {},
            "issuer": object! { "keyid": self.gateway.id(), "kind": "gateway", "version": "0.1.0" },
            "model": object! { "id": Json::Null, "provenance": "claimed" },
            "policy": policy,
            "principal": object! { "id": claims.principal, "keyid": self.principal.id(), "provenance": "attested" },
            "receiptId": Uuid::new_v4(),
            "request": object! { "args": args, "argsDigest": args.digest(), "provenance": "claimed" },
            "session": object! { "id": Json::Null, "provenance": "claimed", "toolUseId": Json::Null },
            "timestamp": self.now,
            "tool": object! { "name": tool, "provenance": "observed" },
        }
    }

    /// A tool's result whose one item is `text`.
    pub fn result(text: impl ToString) -> Object {
        object! { "content": vec![object! { "text": text.to_string(), "type": "text" }] }
    }

    /// The `execution` of a call that was answered with `result`.
    pub fn executed(result: Object) -> Object {
        let result = Json::from(result);
        object! { "provenance": "observed", "resultDigest": result.digest(), "result": &result, "status": "executed" }
            .with_some("upstream", custody_evidence::upstream::evidence(&result))
    }
}
