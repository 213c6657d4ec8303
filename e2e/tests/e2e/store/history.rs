//! Tests of histories, on both databases and across replicas that die.

use custody_e2e::{Agent, Run, Server, eventually};
use custody_evidence::statement::{Event, Statement};
use custody_store::{Filter, Kind, Order, Query, Reader, Records};
use futures_util::future::join_all;
use serde_json::{Value, json};

use super::payment_site::{PaymentSite, REFUND, assert_refused, refund};

const LOOKUP: &str = "customer.lookup";
const CALLS: usize = 64;
const TAINTED: &str = r#"context.history.labels.contains("untrusted")"#;

fn forbid_refunds(site: &mut PaymentSite, condition: &str) {
    site.config["history"] = json!({
        "labels": {"untrusted": {"tools": [LOOKUP], "for": "1h"}},
        "values": {"known": {"tools": [LOOKUP], "path": "id"}},
        "counters": {"refunds": {"tools": [REFUND], "window": "1h"}, "paid": {"tools": [REFUND], "sum": "amount", "window": "1d"}},
    });
    let forbid = format!(
        r#"forbid (principal, action == Action::"{REFUND}", resource) when {{ {condition} }};"#
    );
    site.write("policy.cedar", format!("permit (principal, action, resource);\n{forbid}"));
}

/// Spreads the same call over the replicas, and waits for all. Those of a replica that dies just end.
fn race(replicas: &[(Server, Agent)], args: &Value) -> impl Future<Output = ()> + use<> {
    let start = |(_, agent): &(Server, Agent)| {
        let (agent, params) = (agent.clone(), json!({"name": REFUND, "arguments": args}));
        tokio::spawn(async move { drop(agent.request("tools/call", params).await) })
    };
    let calls = join_all(replicas.iter().cycle().take(CALLS).map(start));
    async move { drop(calls.await) }
}

fn replicas(site: &mut PaymentSite) -> (Server, [(Server, Agent); 3]) {
    (Server::start(&mut site.use_remote_log()), [(); 3].map(|()| site.gateway()))
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_calls_fill_a_counter_exactly_and_never_pass_it_through_kills() {
    for mut site in PaymentSite::on_both() {
        forbid_refunds(&mut site, "context.history.counters.refunds >= 10");
        let (_log, mut replicas) = replicas(&mut site);
        race(&replicas, &refund(3)).await;
        assert_eq!(site.refunds_sent().await, 10);
        assert!(site.ok("history show").contains("counter paid at 30,"));

        forbid_refunds(&mut site, "context.history.counters.paid > 150");
        let mut slow = refund(3);
        slow["delay_ms"] = 300.into();
        let calls = race(&replicas, &slow);
        eventually("more are sent", async || (site.refunds_sent().await > 10).then_some(())).await;
        for replica in &mut replicas[..2] {
            replica.0.kill();
            *replica = site.gateway();
        }
        calls.await;
        race(&replicas, &slow).await;
        let sent = site.reached_shop(REFUND).await;
        assert!(sent.len() <= 50, "{}", sent.len());
        sent.iter().for_each(|request| drop(site.receipt(request["receipt"].as_str().unwrap())));
        site.assert_verifies();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_call_outruns_a_label_even_if_its_replica_dies_before_the_result() {
    for mut site in PaymentSite::on_both() {
        forbid_refunds(&mut site, TAINTED);
        let (_log, mut replicas) = replicas(&mut site);
        let (agent, args) =
            (replicas[0].1.clone(), json!({"customer_id": "cust_123", "delay_ms": 600_000}));
        tokio::spawn(async move {
            agent.request("tools/call", json!({"name": LOOKUP, "arguments": args})).await
        });
        eventually("the shop has it", async || site.reached_shop(LOOKUP).await.pop()).await;
        replicas[0].0.kill();
        replicas[0] = site.gateway();
        race(&replicas, &refund(1)).await;
        assert_eq!(site.refunds_sent().await, 0);

        site.ok("history reset support-agent --reason done");
        race(&replicas, &refund(1)).await;
        assert_eq!(site.refunds_sent().await, CALLS);
        replicas[1].1.call(LOOKUP, refund(1)).await;
        race(&replicas, &refund(1)).await;
        assert_eq!(site.refunds_sent().await, CALLS);
        site.assert_verifies();
    }
}

#[tokio::test]
async fn values_and_called_tools_outlast_a_restart_and_a_backup() {
    for mut site in PaymentSite::on_both() {
        let known = r#"context.history.values.known.contains(context.args.customer_id) && context.history.called.contains("customer.lookup")"#;
        forbid_refunds(&mut site, &format!("!({known})"));
        let (mut gateway, agent) = site.gateway();
        agent.call(LOOKUP, json!({"customer_id": "cust_999"})).await;
        assert_refused(&agent.call(REFUND, refund(1)).await, "Denied");
        agent.call(LOOKUP, refund(1)).await;
        gateway.terminate();
        assert!(site.ok("history show support-agent").contains("set known with 2 value(s)"));
        let backup = site.ok("backup --to -");
        site.forget_store();
        site.command("restore --from - --config gateway.json").input(&backup).ok();
        let (_gateway, agent) = site.gateway();
        assert!(!agent.call(REFUND, refund(1)).await.is_error());
    }
}

#[tokio::test]
async fn a_tainted_agent_asks_a_human_and_only_an_approver_resets_it_from_afar() {
    let mut site = PaymentSite::on_sqlite();
    forbid_refunds(&mut site, "false");
    site.require_approval(json!({"when": TAINTED}));
    let (gateway, agent) = site.gateway();
    assert!(!agent.call(REFUND, refund(1)).await.is_error());
    let lookup = agent.call(LOOKUP, refund(1)).await;
    let held = agent.call(REFUND, refund(1)).await;
    assert_refused(&held, "approval is pending");
    site.receipt(held.receipt());
    let told = site.ok(&format!("explain {}", held.receipt()));
    assert!(
        told.contains("it was held, because customer.lookup at") && told.contains(lookup.receipt()),
        "{told}"
    );

    let reset = |key: &str| {
        site.command(&format!(
            "history reset support-agent --reason checked --url {} {key}",
            gateway.url("/")
        ))
    };
    assert!(reset("").finish().stderr.contains("only an approver"));
    assert!(reset("--key principal.key").finish().stderr.contains("not among"));
    reset("--key alice.key").ok();
    assert!(!agent.call(REFUND, refund(1)).await.is_error());

    let (store, filter) = (
        Reader::open(&site.location()).await.unwrap(),
        Filter { kind: Some(Kind::HistoryReset), ..Filter::default() },
    );
    let query = Query { filter, order: Order::OldestFirst, cursor: None, limit: 9 };
    let logged =
        async || store.page(&query).await.unwrap().entries.pop().filter(|it| it.proof.is_some());
    let event =
        Statement::read(&eventually("the reset is logged", logged).await.envelope).unwrap().event;
    assert!(
        matches!(event, Event::HistoryReset { approver_keyid: Some(_), reason, .. } if reason == "checked")
    );
    site.assert_verifies();
}
