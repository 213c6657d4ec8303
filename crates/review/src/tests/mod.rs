//! Tests of this crate on a real SQLite store, which some of them alter or make fail.

mod audit;
mod explain;
mod search;
mod simulate;

use custody_evidence::receipt::{Bundle, Execution, Predicate, Summary, field};
use custody_evidence::statement::{Event, Statement};
use custody_evidence::verify::Verifier;
use custody_evidence::{Digest, Json, Object, Refusal, object};
use custody_specimens::{FaultyStore, World};
use custody_store::{Kind, Receipt, Seq, Store};
use uuid::Uuid;

use crate::{Error, Result, Source};

const TOOL: &str = "stripe.refund";
const POLICY: &str = r#"permit (principal, action, resource);
@id("limit") forbid (principal, action, resource) when { context.args.amount > 100 };"#;

/// A gateway's store with [`POLICY`] as its first entry. Entry `n` is leaf `n - 1` of the log.
struct Fixture {
    world: World,
    store: FaultyStore,
}

impl Fixture {
    async fn new() -> Self {
        let mut fixture = Self { world: World::default(), store: FaultyStore::new().await };
        fixture.add_statement(Kind::Policy, Event::Policy { text: POLICY.into() }).await;
        fixture
    }

    /// A store with one executed refund of each amount, and the ids of their receipts.
    async fn with_refunds(amounts: &[u32]) -> (Self, Vec<Uuid>) {
        let (mut fixture, mut ids) = (Self::new().await, Vec::new());
        for amount in amounts {
            let result = World::result(object! { "id": format!("re_{amount}") });
            let call = fixture.call(*amount);
            ids.push(fixture.add_receipt(call, Execution::Answered(result.into())).await);
        }
        (fixture, ids)
    }

    fn call(&self, amount: u32) -> Object {
        let args = object! { "amount": amount, "customer_id": format!("cust_{amount}") };
        let mut call = self.world.call(TOOL, &args.into());
        field::POLICY_DIGEST.set(&mut call, Digest::of(POLICY));
        call
    }

    /// Adds a refund that the rules `reasons` denied, or that was refused with `error`.
    async fn add_denial(&mut self, amount: u32, reasons: &[&str], error: Option<Refusal>) -> Uuid {
        let mut call = self.call(amount);
        field::POLICY_DECISION.set(&mut call, "deny");
        field::POLICY_REASONS.set(&mut call, reasons.to_vec());
        field::POLICY_ERRORS.set(&mut call, Json::from_iter(error.map(|it| it.to_string())));
        self.add_receipt(call, Execution::Denied("denied".into())).await
    }

    async fn add_receipt(&mut self, mut call: Object, execution: Execution) -> Uuid {
        field::EXECUTION.set(&mut call, execution.to_object());
        let summary @ Summary { id, .. } = Predicate(&call).summary().unwrap();
        let Bundle { envelope, proof } = self.world.issue(&call);
        let seq = self
            .store
            .database
            .record(Receipt { summary, envelope, salts: None, shared: Default::default() })
            .await;
        self.store.database.record_proofs(vec![(seq.unwrap(), proof)]);
        id
    }

    async fn add_statement(&mut self, kind: Kind, event: Event) {
        let (time, key) = (self.world.now, event.subject().to_string());
        let statement = Statement { timestamp: time, ..Statement::now(event) };
        let Bundle { envelope, proof } = self.world.append(statement.sign(&self.world.gateway));
        let statement = custody_store::Statement { kind, key, value: "".into(), time, envelope };
        let seq = self.store.database.record_statement(statement).await.unwrap().unwrap();
        self.store.database.record_proofs(vec![(seq, proof)]);
    }

    /// Closes the store, which writes the last proofs, and opens it as an auditor would.
    async fn source(&self) -> Source {
        self.store.database.close().await;
        Source::store(&self.store.location).await.unwrap()
    }

    fn verifier(&self) -> Verifier {
        Verifier::new(self.world.trust())
    }

    fn delete_entry(&self, seq: Seq) {
        self.store.execute(&format!("DELETE FROM entries WHERE seq = {seq}"));
    }
}

#[track_caller]
fn assert_store_error<T>(result: Result<T>) {
    assert!(matches!(result.err(), Some(Error::Store(_))));
}
