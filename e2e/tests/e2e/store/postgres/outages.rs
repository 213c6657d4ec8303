//! A gateway whose link to Postgres breaks: in the middle of a commit, or for longer.

use std::time::Duration;

use custody_e2e::{Agent, Answer, Server, eventually};
use custody_store::{Reader, Records};
use rustix::process::Signal;
use serde_json::json;
use tokio::task::JoinHandle;
use uuid::Uuid;

use crate::log::cable::{Cable, Protocol, Way};
use crate::store::bank::{APPROVAL, Bank, OPERATION, REFUND, assert_refused, params, pay, refund};

const BEGIN: &str = "INSERT INTO intents";
const FINISH: &str = "DELETE FROM intents";

/// A bank with a cable to its database.
struct Rig {
    bank: Bank,
    cable: Cable,
}

impl Rig {
    async fn new() -> Self {
        let bank = Bank::on_postgres();
        Self { cable: Cable::to(&bank.database_url(), Protocol::Postgres).await, bank }
    }

    /// A gateway that reaches the database through the cable.
    fn gateway(&self) -> (Server, Agent) {
        let mut command = self.bank.gateway_command();
        self.bank.start(command.env("DATABASE", &self.cable.url))
    }

    /// Starts a refund, and has the cable cut when the gateway comes to store its outcome.
    async fn refund_into_an_outage(&self, agent: &Agent) -> (String, JoinHandle<Answer>) {
        self.cable.arm_cut(FINISH, Way::Lost);
        let agent = agent.clone();
        let call = tokio::spawn(async move { agent.call(REFUND, refund(5)).await });
        eventually("the cable is cut", async || self.cable.has_broken().then_some(())).await;
        let request = self.bank.reached_shop(REFUND).await.pop().unwrap();
        (request["receipt"].as_str().unwrap().to_owned(), call)
    }

    fn status(&self, receipt: &str) -> String {
        self.bank.receipt(receipt)["execution"]["status"].as_str().unwrap().to_owned()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commit_whose_reply_is_lost_counts_once() {
    let mut rig = Rig::new().await;
    rig.bank.require_approval(json!({}));
    rig.bank.set_budget(20);
    let (_gateway, agent) = rig.gateway();
    let approved = || {
        let approval = rig.bank.sign("--key alice.key", &refund(5));
        params(&refund(5), json!({APPROVAL: approval, OPERATION: Uuid::new_v4()}))
    };
    for write in [BEGIN, "SET authorized", FINISH] {
        let call = approved();
        rig.cable.arm(write, Way::Stored);
        let answer = agent.call_with(call).await;
        assert!(rig.cable.has_broken(), "{write} was never run");
        assert!(!answer.is_error() && !answer.is_log_pending(), "{write}: {answer:?}");
        assert_eq!(rig.status(answer.receipt()), "executed");
    }

    rig.cable.arm("INSERT INTO bodies", Way::Stored);
    let denied = agent.call(REFUND, refund(200_000)).await;
    assert_eq!(rig.status(denied.receipt()), "denied");

    rig.cable.arm("INSERT INTO requests", Way::Stored);
    assert_refused(&pay(&agent, Uuid::new_v4(), &refund(1)).await, "approval is pending");
    assert!(rig.cable.has_broken());

    assert!(!agent.call_with(approved()).await.is_error());
    assert_refused(&agent.call_with(approved()).await, "exceeds what is left");
    assert_eq!((rig.bank.refunds_sent().await, rig.bank.receipt_files().len()), (4, 7));
    rig.bank.assert_verifies();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_refused_after_its_intent_was_stored_is_withheld_and_keeps_its_approval() {
    let mut rig = Rig::new().await;
    rig.bank.require_approval(json!({}));
    let (_gateway, agent) = rig.gateway();
    let approval = rig.bank.sign("--key alice.key", &refund(5));
    let call = params(&refund(5), json!({APPROVAL: approval}));
    rig.cable.arm_cut(BEGIN, Way::Stored);
    assert_refused(&agent.call_with(call.clone()).await, "Not executed");
    rig.cable.mend();

    let file = eventually("it has a receipt", async || rig.bank.receipt_files().pop()).await;
    assert_eq!(rig.status(file.file_stem().unwrap().to_str().unwrap()), "withheld");
    assert!(!agent.call_with(call).await.is_error());
    assert_eq!(rig.bank.refunds_sent().await, 1);
    rig.bank.assert_verifies();
}

#[tokio::test(flavor = "multi_thread")]
async fn replicas_that_share_an_outage_longer_than_a_lease_keep_their_own_calls() {
    let rig = Rig::new().await;
    let ((_first, agent), _second) = (rig.gateway(), rig.gateway());
    let (receipt, call) = rig.refund_into_an_outage(&agent).await;
    // The length of the outage is what is being tested.
    tokio::time::sleep(Duration::from_secs(35)).await;
    rig.cable.mend();
    assert!(!call.await.unwrap().is_error());
    assert_eq!(rig.status(&receipt), "executed");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_agent_gets_no_result_once_another_replica_has_closed_its_call() {
    let rig = Rig::new().await;
    let ((_cut_off, agent), _other) = (rig.gateway(), rig.bank.gateway());
    let (receipt, call) = rig.refund_into_an_outage(&agent).await;
    assert_eq!(rig.bank.receipt(&receipt)["execution"]["outcome"], "unknown");
    rig.cable.mend();
    assert_refused(&call.await.unwrap(), "may have run");
    assert_eq!(rig.bank.receipt_files().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_outcome_is_stored_even_after_its_agent_was_answered_and_its_gateway_asked_to_stop() {
    let rig = Rig::new().await;
    let (mut gateway, agent) = rig.gateway();
    let (receipt, call) = rig.refund_into_an_outage(&agent).await;
    assert_refused(&call.await.unwrap(), "has not taken its outcome yet");
    gateway.signal(Signal::TERM);
    gateway.wait_for_output("waiting for the store to take the outcomes of 1 call(s)");
    rig.cable.mend();
    assert!(gateway.wait().success());
    let store = Reader::open(&rig.bank.location()).await.unwrap();
    let stored = store.get(receipt.parse().unwrap()).await.unwrap().unwrap();
    assert_eq!(stored.summary.status.unwrap().as_str(), "executed");
}
