//! Makes a valid receipt of each kind.

use std::collections::BTreeMap;
use std::time::Duration;

use custody_evidence::approval::{Approval, Call, Requirement};
use custody_evidence::capture::{self, Capture, Rules};
use custody_evidence::grant::Claims;
use custody_evidence::operation::{self, BudgetPeriod, Lookup, Reconciliation, Status};
use custody_evidence::receipt::{self, AUTHORIZATION_TYPE, Bundle};
use custody_evidence::{Digest, Json, Object, PrivateKey, intent, object, upstream};
use hmac::{Hmac, KeyInit, Mac};
use uuid::Uuid;

use crate::{WEBHOOK_SECRET, World, json};

/// Text in every value that the private kinds must withhold.
pub const MARKER: &str = "0044-7700-900123";

const TOOL: &str = "stripe.refund";
const LIFETIME: Duration = Duration::from_mins(10);

/// The kinds of receipt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A refund that ran, with a fact.
    Executed,
    /// One that the policy denied.
    Denied,
    /// One under a delegated grant.
    Delegated,
    /// One from an SDK, with no grant.
    Sdk,
    /// One whose result the upstream signed.
    Attested,
    /// One whose result has a Stripe delivery.
    Delivered,
    /// One with an authorization and two approvers.
    Approved,
    /// A financial operation's first call.
    Operation,
    /// One that another process finished from its private intent.
    Abandoned,
    /// The provider read that settled an operation.
    Reconciled,
    /// The same, for an operation that has only its authorization.
    ReconciledAlone,
    /// An approved operation with a signed result, all withheld as digests.
    Digested,
    /// The same, encrypted.
    Encrypted,
}

impl Kind {
    /// Every kind.
    pub const ALL: [Self; 13] = [
        Self::Executed,
        Self::Denied,
        Self::Delegated,
        Self::Sdk,
        Self::Attested,
        Self::Delivered,
        Self::Approved,
        Self::Operation,
        Self::Abandoned,
        Self::Reconciled,
        Self::ReconciledAlone,
        Self::Digested,
        Self::Encrypted,
    ];
}

fn args() -> Json {
    object! { "amount": 2500, "currency": "USD", "customer_id": "cust_123", "note": MARKER }.into()
}

fn refunded() -> Object {
    World::result(object! { "id": "re_1", "phone": MARKER, "status": "pending" })
}

fn customer() -> Json {
    object! { "id": "cust_123", "phone": MARKER, "verified": true }.into()
}

fn lookup() -> Lookup {
    Lookup {
        tool: "refund.status".into(),
        args: object! { "key": Digest::of("key") }.into(),
        list: None,
        status_path: "status".into(),
        identity_path: "idempotencyKey".into(),
        confirmed: vec!["succeeded".into()],
        failed: vec!["canceled".into()],
    }
}

impl World {
    /// Makes a valid receipt, and appends it to the log.
    pub fn specimen(&mut self, kind: Kind) -> Bundle {
        let predicate = match kind {
            Kind::Executed => self.refund().with("execution", Self::executed(refunded())),
            Kind::Denied => self.denied(),
            Kind::Delegated => self.delegated(),
            Kind::Sdk => self.by_sdk(),
            Kind::Attested => self.attested(self.refund()),
            Kind::Delivered => self.refund().with("execution", Self::executed(self.delivery())),
            Kind::Approved => self
                .precommitted(self.approved(self.refund()))
                .with("execution", Self::executed(refunded())),
            Kind::Operation => self.first_call(),
            Kind::Abandoned | Kind::Digested | Kind::Encrypted => self.private(kind),
            Kind::Reconciled | Kind::ReconciledAlone => self.reconciled(kind),
        };
        self.issue(&predicate)
    }

    fn refund(&self) -> Object {
        let fact = object! {
            "args": object! { "customer_id": "cust_123", "hint": MARKER },
            "provenance": "observed",
            "resultDigest": Self::result(customer()).digest(),
            "tool": "customer.lookup",
            "value": customer(),
        };
        self.call(TOOL, &args()).with("facts", object! { "customer": fact })
    }

    fn denied(&self) -> Object {
        let mut predicate = self.refund();
        predicate.child("policy").insert("decision", "deny");
        predicate.with(
            "execution",
            object! { "provenance": "observed", "reason": "policy0", "status": "denied" },
        )
    }

    fn delegated(&mut self) -> Object {
        let planner = PrivateKey::generate();
        let root =
            Claims { agent_key: Some(planner.public()), ..Self::claims("planner", self.now) };
        let parent = root.sign(&self.principal).ok();
        let child =
            Claims { parent, scopes: vec![TOOL.into()], ..Self::claims("refunder", self.now) };
        let original_grant =
            std::mem::replace(&mut self.grant, child.sign(&planner).expect("the chain is valid"));
        let predicate = self.refund().with("execution", Self::executed(refunded()));
        self.grant = original_grant;
        predicate
    }

    fn by_sdk(&self) -> Object {
        let mut predicate = self.call(TOOL, &args()).with("policy", Json::Null);
        predicate.remove("delegation");
        predicate.child("issuer").insert("kind", "sdk");
        predicate.child("agent").insert("provenance", "claimed");
        predicate.insert("principal", object! { "id": Json::Null, "provenance": "claimed" });
        predicate.with("execution", Self::executed(refunded()))
    }

    fn attested(&self, call: Object) -> Object {
        let attestation =
            upstream::attestation(&call["receiptId"], &TOOL.into(), &refunded().into());
        let meta =
            object! {}.with(upstream::META_KEY, &upstream::sign(&attestation, &self.upstream));
        call.with("execution", Self::executed(refunded().with("_meta", meta)))
    }

    fn delivery(&self) -> Object {
        let (body, seconds) = (r#"{"data":{"id":"re_1"}}"#, self.now.millis() / 1000);
        let mac = Hmac::<sha2::Sha256>::new_from_slice(WEBHOOK_SECRET.as_bytes())
            .expect("any key will do");
        let mac = const_hex::encode(
            mac.chain_update(format!("{seconds}.{body}")).finalize().into_bytes(),
        );
        let signature = format!("t={seconds},v1={mac}");
        let delivery = object! { "bind": "data.id", "provider": "stripe-webhook", "rawBody": body, "signature": signature };
        refunded().with("_meta", object! {}.with(upstream::META_KEY, delivery))
    }

    fn approved(&self, predicate: Object) -> Object {
        let (args, fields) = (args(), json(r#"{"beneficiary":"customer_id"}"#).decode().ok());
        let call = Call {
            principal: "user_456",
            agent: "support-agent",
            tool: TOOL,
            args: &args,
            fields: fields.as_ref(),
        };
        let approval = Approval::of(&call, self.now, LIFETIME).expect("the call can be approved");
        let mut envelope = approval.sign(&self.approvers[0]);
        envelope.countersign(&self.approvers[1]);
        let trusted_keys = &self.approvers.each_ref().map(PrivateKey::public);
        let requirement = Requirement { trusted_keys, approvers: 2, max_lifetime: LIFETIME };
        let mut record = requirement.check(Some(&envelope.to_json()), &call, self.now);
        record.consume(self.now).expect("the approval holds");
        predicate.with("approval", record.to_object())
    }

    fn authorize(&mut self, intent: &Object) -> Bundle {
        self.append(receipt::sign(
            AUTHORIZATION_TYPE,
            &intent::authorization(intent),
            &self.gateway,
        ))
    }

    fn precommitted(&mut self, intent: Object) -> Object {
        let authorization = self.authorize(&intent).to_json();
        intent.with("authorization", authorization)
    }

    fn operation(&self, first: &Object, status: Status) -> operation::Record {
        operation::Record {
            id: Uuid::from_u128(0x6f9619ff_8b86_4011_b42d_00c04fc964ff),
            idempotency_key: Digest::of("key"),
            status,
            original_receipt_id: first["receiptId"].parse_str().expect("the call has an id"),
            budget: BudgetPeriod {
                id: "refunds".into(),
                currency: "USD".into(),
                period: operation::period(self.now),
            },
            lookup_digest: lookup().digest(),
        }
    }

    fn with_operation(&self, call: Object, status: Status) -> Object {
        let record = self.operation(&call, status).to_object();
        call.with("operation", record)
    }

    fn first_call(&mut self) -> Object {
        let authorized = self.precommitted(self.with_operation(self.refund(), Status::Submitted));
        self.with_operation(authorized, Status::Pending)
            .with("execution", Self::executed(refunded()))
    }

    fn reconciled(&mut self, kind: Kind) -> Object {
        let first = self.first_call();
        let original = match kind {
            Kind::Reconciled => self.issue(&first),
            _ => Bundle::from_json(&first["authorization"]).expect("the call has an authorization"),
        };
        let record = object! { "idempotencyKey": Digest::of("key"), "status": "succeeded" };
        let read = Reconciliation {
            original: &original,
            operation: &self.operation(&first, Status::Confirmed),
            lookup: &lookup(),
            sent: None,
            policy_digest: Digest::of(""),
        };
        read.predicate(Uuid::new_v4(), self.now)
            .with("execution", Self::executed(Self::result(record)))
    }

    fn private(&mut self, kind: Kind) -> Object {
        let mode = if kind == Kind::Encrypted { "encrypted" } else { "digest" };
        let rules = json(&format!(
            r#"{{"*":{{"args":{{"mode":"{mode}","clear":["amount","customer_id"]}}}}}}"#
        ));
        let rules: Rules = rules.decode().expect("these are rules");
        let mut capture = Capture::new(&rules, Some(&Self::capture_key()), TOOL, true)
            .expect("the rule is private");
        let templates = [("customer_id", "$args.customer_id"), ("hint", "$args.note")];
        let templates = &BTreeMap::from(templates.map(|(key, source)| (key.into(), source.into())));
        let lookup = capture::Lookup {
            name: "customer",
            templates,
            result: &Self::result(customer()).into(),
        };

        let mut intent = self.approved(self.with_operation(self.refund(), Status::Submitted));
        intent.child("model").insert("id", MARKER);
        capture.call(&mut intent, &[lookup]);
        if kind == Kind::Abandoned {
            let authorization = self.authorize(&intent);
            return intent::abandoned(intent, Some(&authorization), self.gateway.id());
        }
        let authorized = self.precommitted(intent);
        let mut predicate = self.attested(self.with_operation(authorized, Status::Pending));
        capture.outcome(&mut predicate);
        predicate
    }
}
