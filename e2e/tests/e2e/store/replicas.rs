//! Tests of three gateways on one Postgres, with 200 racing calls and replicas that die meanwhile.

use custody_e2e::{Agent, Server, eventually};
use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use uuid::Uuid;

use super::payment_site::{APPROVAL, OPERATION, PaymentSite, REFUND, params, pay, refund};

const CALLS: usize = 200;

fn slow_refund(amount: i64, delay_ms: u64) -> Value {
    let mut args = refund(amount);
    args["delay_ms"] = delay_ms.into();
    args
}

/// Spreads calls over the replicas. Those of a replica that dies just end.
fn race(replicas: &[(Server, Agent)], call: impl Fn() -> Value) -> Vec<JoinHandle<()>> {
    let start = |(_, agent): &(Server, Agent)| {
        let (agent, params) = (agent.clone(), call());
        tokio::spawn(async move { drop(agent.request("tools/call", params).await) })
    };
    replicas.iter().cycle().take(CALLS).map(start).collect()
}

/// Kills and replaces two replicas, once the shop has seen so many refunds.
async fn kill_two(site: &PaymentSite, replicas: &mut [(Server, Agent)], count: usize) {
    eventually("refunds reach the shop", async || {
        (site.refunds_sent().await >= count).then_some(())
    })
    .await;
    for replica in &mut replicas[..2] {
        replica.0.kill();
        *replica = site.gateway();
    }
}

/// Waits until each refund that the shop saw has a receipt, and returns those refunds.
async fn accounted_for(site: &PaymentSite) -> Vec<Value> {
    let sent = site.reached_shop(REFUND).await;
    sent.iter().for_each(|request| drop(site.receipt(request["receipt"].as_str().unwrap())));
    sent
}

#[tokio::test(flavor = "multi_thread")]
async fn one_approval_is_spent_once() {
    let mut site = PaymentSite::on_postgres();
    let _log = Server::start(&mut site.use_remote_log());
    site.require_approval(json!({}));
    let mut replicas = [(); 3].map(|()| site.gateway());
    let args = slow_refund(5, 1000);
    let approval = site.sign("--key alice.key", &args);
    let signed = || params(&args, json!({APPROVAL: approval}));
    let calls = race(&replicas, signed);
    kill_two(&site, &mut replicas, 1).await;
    join_all(calls.into_iter().chain(race(&replicas, signed))).await;
    assert_eq!(accounted_for(&site).await.len(), 1);

    let asked = replicas[0].1.call(REFUND, args.clone()).await;
    let request = asked.0["_meta"]["agent-custody/approval-request"].as_str().unwrap();
    site.ok(&format!("approvals approve {request} --key bob.key"));
    join_all(race(&replicas, || params(&args, json!({})))).await;
    assert_eq!(accounted_for(&site).await.len(), 2);
    site.assert_verifies();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_budget_is_never_exceeded_and_each_lost_response_is_one_charge() {
    let mut site = PaymentSite::on_postgres();
    let _log = Server::start(&mut site.use_remote_log());
    site.set_budget(600);
    site.config["operations"]["reconcileAfterSeconds"] = 1.into();
    let mut replicas = [(); 3].map(|()| site.gateway());

    // The shop pays this one and never answers, and its replica is the first to die.
    let (lost, lost_args) = (Uuid::new_v4(), slow_refund(10, 600_000));
    let (agent, call) = (replicas[0].1.clone(), params(&lost_args, json!({OPERATION: lost})));
    tokio::spawn(async move { agent.request("tools/call", call).await });
    eventually("the shop has it", async || site.reached_shop(REFUND).await.pop()).await;

    let fresh = || params(&slow_refund(10, 200), json!({OPERATION: Uuid::new_v4()}));
    let calls = race(&replicas, fresh);
    // The first to die may have reserved all the rest of the budget, so no more need arrive after it.
    kill_two(&site, &mut replicas, 10).await;
    join_all(calls).await;
    let retry = async || pay(&replicas[2].1, lost, &lost_args).await;
    let is_confirmed = |meta: &Value| meta[OPERATION]["status"] == "confirmed";
    eventually("it is reconciled", async || is_confirmed(&retry().await.0["_meta"]).then_some(()))
        .await;

    // What the dead replicas reserved and never sent is free again, and this takes it.
    join_all(race(&replicas, fresh)).await;
    let sent = accounted_for(&site).await;
    let total: i64 = sent.iter().map(|request| request["args"]["amount"].as_i64().unwrap()).sum();
    assert!((100..=600).contains(&total), "{total}");
    assert_eq!(sent.iter().filter(|request| request["args"] == lost_args).count(), 1);
    site.assert_verifies();
}
