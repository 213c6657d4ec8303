//! Tests of a gateway whose connection to Postgres breaks, during a commit or for longer.

use std::time::Duration;

use custody_e2e::{Agent, Answer, Server, eventually};
use custody_store::{Reader, Records};
use rustix::process::Signal;
use serde_json::json;
use tokio::task::JoinHandle;
use uuid::Uuid;

use crate::log::fault_proxy::{FaultProxy, Protocol, WriteFailure};
use crate::store::payment_site::{
    APPROVAL, OPERATION, PaymentSite, REFUND, assert_refused, params, pay, refund,
};

const BEGIN: &str = "INSERT INTO intents";
const FINISH: &str = "DELETE FROM intents";

/// A site with a failing proxy in front of its database.
struct ProxiedSite {
    site: PaymentSite,
    proxy: FaultProxy,
}

impl ProxiedSite {
    async fn new() -> Self {
        let site = PaymentSite::on_postgres();
        Self { proxy: FaultProxy::to(&site.database_url(), Protocol::Postgres).await, site }
    }

    /// A gateway that reaches the database through the proxy.
    fn gateway(&self) -> (Server, Agent) {
        let mut command = self.site.gateway_command();
        self.site.start(command.env("DATABASE", &self.proxy.url))
    }

    /// Starts a refund, and has the proxy disconnect when the gateway stores its outcome.
    async fn refund_into_an_outage(&self, agent: &Agent) -> (String, JoinHandle<Answer>) {
        self.proxy.disconnect_at(FINISH, WriteFailure::Lost);
        let agent = agent.clone();
        let call = tokio::spawn(async move { agent.call(REFUND, refund(5)).await });
        eventually("the proxy has disconnected", async || self.proxy.has_failed().then_some(()))
            .await;
        let request = self.site.reached_shop(REFUND).await.pop().unwrap();
        (request["receipt"].as_str().unwrap().to_owned(), call)
    }

    fn status(&self, receipt: &str) -> String {
        self.site.receipt(receipt)["execution"]["status"].as_str().unwrap().to_owned()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commit_whose_reply_is_lost_counts_once() {
    let mut setup = ProxiedSite::new().await;
    setup.site.require_approval(json!({}));
    setup.site.set_budget(20);
    let (_gateway, agent) = setup.gateway();
    let approved = || {
        let approval = setup.site.sign("--key alice.key", &refund(5));
        params(&refund(5), json!({APPROVAL: approval, OPERATION: Uuid::new_v4()}))
    };
    for write in [BEGIN, "SET authorized", FINISH] {
        let call = approved();
        setup.proxy.fail_at(write, WriteFailure::Stored);
        let answer = agent.call_with(call).await;
        assert!(setup.proxy.has_failed(), "{write} was never run");
        assert!(!answer.is_error() && !answer.is_log_pending(), "{write}: {answer:?}");
        assert_eq!(setup.status(answer.receipt()), "executed");
    }

    setup.proxy.fail_at("INSERT INTO bodies", WriteFailure::Stored);
    let denied = agent.call(REFUND, refund(200_000)).await;
    assert_eq!(setup.status(denied.receipt()), "denied");

    setup.proxy.fail_at("INSERT INTO requests", WriteFailure::Stored);
    assert_refused(&pay(&agent, Uuid::new_v4(), &refund(1)).await, "approval is pending");
    assert!(setup.proxy.has_failed());

    assert!(!agent.call_with(approved()).await.is_error());
    assert_refused(&agent.call_with(approved()).await, "exceeds what is left");
    assert_eq!((setup.site.refunds_sent().await, setup.site.receipt_files().len()), (4, 7));
    setup.site.assert_verifies();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_refused_after_its_intent_was_stored_is_withheld_and_keeps_its_approval() {
    let mut setup = ProxiedSite::new().await;
    setup.site.require_approval(json!({}));
    let (_gateway, agent) = setup.gateway();
    let approval = setup.site.sign("--key alice.key", &refund(5));
    let call = params(&refund(5), json!({APPROVAL: approval}));
    setup.proxy.disconnect_at(BEGIN, WriteFailure::Stored);
    assert_refused(&agent.call_with(call.clone()).await, "Not executed");
    setup.proxy.reconnect();

    let file = eventually("it has a receipt", async || setup.site.receipt_files().pop()).await;
    assert_eq!(setup.status(file.file_stem().unwrap().to_str().unwrap()), "withheld");
    assert!(!agent.call_with(call).await.is_error());
    assert_eq!(setup.site.refunds_sent().await, 1);
    setup.site.assert_verifies();
}

#[tokio::test(flavor = "multi_thread")]
async fn replicas_that_share_an_outage_longer_than_a_lease_keep_their_own_calls() {
    let setup = ProxiedSite::new().await;
    let ((_first, agent), _second) = (setup.gateway(), setup.gateway());
    let (receipt, call) = setup.refund_into_an_outage(&agent).await;
    // The length of the outage is what is being tested.
    tokio::time::sleep(Duration::from_secs(35)).await;
    setup.proxy.reconnect();
    assert!(!call.await.unwrap().is_error());
    assert_eq!(setup.status(&receipt), "executed");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_agent_gets_no_result_once_another_replica_has_closed_its_call() {
    let setup = ProxiedSite::new().await;
    let ((_cut_off, agent), _other) = (setup.gateway(), setup.site.gateway());
    let (receipt, call) = setup.refund_into_an_outage(&agent).await;
    assert_eq!(setup.site.receipt(&receipt)["execution"]["outcome"], "unknown");
    setup.proxy.reconnect();
    assert_refused(&call.await.unwrap(), "may have run");
    assert_eq!(setup.site.receipt_files().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_outcome_is_stored_even_after_its_agent_was_answered_and_its_gateway_asked_to_stop() {
    let setup = ProxiedSite::new().await;
    let (mut gateway, agent) = setup.gateway();
    let (receipt, call) = setup.refund_into_an_outage(&agent).await;
    assert_refused(&call.await.unwrap(), "has not taken its outcome yet");
    gateway.signal(Signal::TERM);
    gateway.wait_for_output("waiting for the store to take the outcomes of 1 call(s)");
    setup.proxy.reconnect();
    assert!(gateway.wait().success());
    let store = Reader::open(&setup.site.location()).await.unwrap();
    let stored = store.get(receipt.parse().unwrap()).await.unwrap().unwrap();
    assert_eq!(stored.summary.status.unwrap().as_str(), "executed");
}
