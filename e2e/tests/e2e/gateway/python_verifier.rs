//! The Python verifier accepts every kind of receipt that a gateway writes.

use custody_e2e::{Server, Site, assert_python_verifies, eventually};
use custody_evidence::PrivateKey;
use custody_evidence::grant::{Claims, Credential};
use serde_json::{Value, json};

const REFUND: &str = "stripe.refund";

/// Executed, failed, denied by a rule, by an error, by a lookup and by scope; and a call cut short by a crash.
async fn make_calls(site: &Site) -> usize {
    let (mut gateway, agent) = site.gateway();
    let calls = [
        (
            REFUND,
            json!({"customer_id": "cust_123", "amount": 5, "10": 1e21, "2": [0.1, null, "é\u{1f600}\u{2028}"]}),
        ),
        (REFUND, json!({"customer_id": "cust_123", "amount": -5})),
        (REFUND, json!({"customer_id": "cust_123", "amount": 100_001})),
        (REFUND, json!({"customer_id": "cust_123", "amount": 0.5})),
        (REFUND, json!({"customer_id": "nobody", "amount": 5})),
        ("unheard.of", json!({})),
    ];
    for (tool, args) in &calls {
        site.receipt(agent.call(tool, args.clone()).await.receipt());
    }
    let slow = json!({"name": REFUND, "arguments": {"customer_id": "cust_123", "amount": 7, "delay_ms": 600_000}});
    tokio::spawn(async move { agent.request("tools/call", slow).await });
    let is_slow = |request: &Value| request["args"]["amount"] == 7;
    let request = eventually("the shop has the call", async || {
        site.reached_shop(REFUND).await.pop().filter(is_slow)
    })
    .await;
    gateway.kill();
    let _restarted = site.gateway();
    site.receipt(request["receipt"].as_str().unwrap());
    calls.len() + 1
}

async fn assert_both_verify(changes: Value, prepare: impl FnOnce(&mut Site) -> Option<Server>) {
    let mut site = Site::default();
    let args = json!({"customer_id": "$args.customer_id"});
    site.config["facts"] = json!([{"name": "customer", "tool": "customer.lookup", "args": args, "forTools": [REFUND]}]);
    site.config.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    let log = prepare(&mut site);
    site.assert_receipts_verify(make_calls(&site).await);
    let mut flags = site.key_flags();
    let log_file = site.path(if log.is_some() { "remote/log.jsonl" } else { "log.jsonl" });
    flags.extend(["--log".to_owned(), log_file.display().to_string()]);
    flags.extend((changes["strict"] == true).then(|| "--require-strict".to_owned()));
    assert_python_verifies(&site.receipt_files(), &flags);
}

fn remote_log(site: &mut Site) -> Option<Server> {
    Some(Server::start(&mut site.use_remote_log()))
}

#[tokio::test]
async fn with_a_log_file_and_a_candidate() {
    assert_both_verify(json!({"cedar": {"candidate": "next.cedar"}}), |site| {
        site.write("next.cedar", "");
        None
    })
    .await;
}

#[tokio::test]
async fn precommitted_in_a_remote_log() {
    assert_both_verify(json!({"precommit": [REFUND]}), remote_log).await;
}

#[tokio::test]
async fn in_strict_mode() {
    assert_both_verify(json!({"strict": true}), remote_log).await;
}

#[tokio::test]
async fn in_observe_mode() {
    assert_both_verify(json!({"mode": "observe", "precommit": ["*"]}), |_| None).await;
}

#[tokio::test]
async fn under_a_private_rule() {
    let capture = json!({"*": {"args": {"mode": "digest", "clear": ["amount"]}}});
    assert_both_verify(json!({"capture": capture, "precommit": ["*"]}), |_| None).await;
}

#[tokio::test]
async fn under_a_chain_of_three() {
    assert_both_verify(json!({}), |site| {
        let claims = Site::claims(&[REFUND]);
        let (mut signer, mut last) = (site.principal.clone(), None::<Credential>);
        for agent in ["planner", "support", "refunder"] {
            let (key, parent) =
                (PrivateKey::generate(), last.map(|credential| credential.envelope));
            let link = Claims {
                agent: agent.into(),
                agent_key: Some(key.public()),
                parent,
                ..claims.clone()
            };
            (last, signer) = (Some(Credential::issue(link, &signer).unwrap()), key);
        }
        site.bearer = last.unwrap().to_header().expose().to_owned();
        None
    })
    .await;
}
