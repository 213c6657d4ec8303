use custody_evidence::receipt::{Execution, Status};
use custody_evidence::{Json, Refusal, operation};
use serde_json::{Value, json};

use super::authorize::{Admitted, Authorization, Denied};
use super::forward::{Forwarded, forward};
use super::*;
use crate::grants::Inactive;
use crate::testing::{PERMIT_ALL, TestGateway, request, text};

const PAYMENT: &str = r#"{"order": "a", "amount": 60, "currency": "USD"}"#;

impl TestGateway {
    fn arrive(&self, tool: &str, args: &str) -> ToolCall {
        ToolCall::new(&self.gateway, &self.caller, request(tool, args)).unwrap()
    }

    async fn admit(&self, call: &ToolCall) -> Admitted {
        match self.gateway.authorizer().authorize(call).await.unwrap() {
            Authorization::Admitted(admitted) => *admitted,
            Authorization::Denied(denied) => panic!("it is denied: {:?}", denied.execution),
            Authorization::StillOverLimit(refusal) => panic!("{refusal}"),
        }
    }

    async fn deny(&self, call: &ToolCall) -> Denied {
        match self.gateway.authorizer().authorize(call).await.unwrap() {
            Authorization::Denied(denied) => *denied,
            _ => panic!("{} is not denied", call.args),
        }
    }

    async fn admit_and_forward(&self, call: &ToolCall) -> Forwarded {
        forward(call, self.admit(call).await, || Ok(())).await
    }

    async fn in_flight(&self) -> u64 {
        self.gateway.store().counts().await.unwrap().in_flight
    }
}

fn budget() -> Value {
    let reconcile = json!({
        "tool": "get", "args": {"key": "$operation.idempotencyKey"},
        "statusPath": "status", "confirmed": ["succeeded"], "failed": ["canceled"],
    });
    json!({"operations": {
        "budgets": [{"id": "day", "currency": "USD", "limit": 100}],
        "tools": [{"tool": "pay", "budget": "day", "idFrom": "$args.order", "reconcile": reconcile}],
        "reconcileAfterSeconds": 0,
    }})
}

fn approvals(rule: Value) -> Value {
    json!({"approvals": {"trustedKeys": ["approver.pub"], "waitSeconds": 0, "tools": [rule]}})
}

#[tokio::test]
async fn authorize_stores_the_intent_of_an_admitted_call_and_sends_nothing() {
    let test = TestGateway::start(PERMIT_ALL, json!({})).await;
    let _admitted = test.admit(&test.arrive("get", "{}")).await;
    assert_eq!((test.in_flight().await, test.forwarded().len()), (1, 0));
}

#[tokio::test]
async fn authorize_denies_without_an_intent() {
    let test =
        TestGateway::start(r#"permit (principal, action == Action::"pay", resource);"#, json!({}))
            .await;
    for (tool, why) in
        [("get", "no permit policy matched"), ("other", "not in the delegation scopes")]
    {
        let Denied { execution, .. } = test.deny(&test.arrive(tool, "{}")).await;
        assert!(
            matches!(&execution, Execution::Denied(reason) if reason.contains(why)),
            "{execution:?}"
        );
    }
    assert_eq!(test.in_flight().await, 0);
}

#[tokio::test]
async fn observe_mode_admits_what_only_the_policy_denies() {
    let test = TestGateway::start("", json!({"mode": "observe"})).await;
    assert!(!test.admit(&test.arrive("get", "{}")).await.is_enforced);
    test.deny(&test.arrive("other", "{}")).await;
}

#[tokio::test]
async fn identical_calls_wait_for_one_approval_and_a_bad_one_is_denied() {
    let test = TestGateway::start(PERMIT_ALL, approvals(json!({"tool": "pay"}))).await;
    let request = test.deny(&test.arrive("pay", PAYMENT)).await.approval_request;
    assert!(request.is_some());
    assert_eq!(test.deny(&test.arrive("pay", PAYMENT)).await.approval_request, request);

    let mut forged = test.arrive("pay", PAYMENT);
    forged.request.meta.insert("agent-custody/approval", "trust me");
    let Denied { execution, approval_request, .. } = test.deny(&forged).await;
    assert_eq!((execution.status(), approval_request), (Status::Denied, None));
}

#[tokio::test]
async fn a_payment_is_sent_once_and_within_its_budget() {
    let test = TestGateway::start(PERMIT_ALL, budget()).await;
    let first = test.call("pay", PAYMENT).await;
    let retry = test.deny(&test.arrive("pay", PAYMENT)).await.retry.unwrap();
    assert_eq!(retry.record.status, operation::Status::Pending);
    assert_eq!(text(&retry.result.into()), text(&first));

    let Denied { execution, .. } =
        test.deny(&test.arrive("pay", &PAYMENT.replace("\"a\"", "\"b\""))).await;
    assert!(matches!(execution, Execution::Withheld(Refusal::OverBudget { .. })), "{execution:?}");
    assert_eq!(test.forwarded(), ["/pay"]);
}

#[tokio::test]
async fn another_user_who_repeats_a_payment_gets_only_its_status() {
    let test = TestGateway::start(PERMIT_ALL, budget()).await;
    assert!(text(&test.call("pay", PAYMENT).await).contains("succeeded"));
    let user = crate::Identity::User { name: "mallory".into(), groups: Default::default() };
    let proof = crate::grants::Proof::Jwt(user, custody_evidence::Secret::new("a.b.c"));
    let (grants, secrets) = (test.caller.grants.clone(), Default::default());
    let other = Arc::new(Caller { proof, grants, secrets });
    let answer = Json::from(run(&test.gateway, &other, request("pay", PAYMENT)).await.unwrap());
    assert_eq!(text(&answer), "The operation was not sent again. Its status is pending.");
}

#[tokio::test]
async fn a_value_is_withheld_only_if_a_rule_singles_out_its_lookalike() {
    let forbid = |when: &str| {
        format!("{PERMIT_ALL} forbid (principal, action, resource) when {{ {when} }};")
    };
    let permit = |when: &str| format!("permit (principal, action, resource) when {{ {when} }};");
    for (policy, withheld, sent) in [
        (
            forbid("context.args.id == 1"),
            &[r#"{"id": "1"}"#, r#"{"id": "+01"}"#][..],
            &[r#"{"id": "2"}"#, r#"{"id": 2}"#][..],
        ),
        (
            permit("context.args.id != true"),
            &[r#"{"id": "true"}"#, r#"{"id": "Yes"}"#],
            &[r#"{"id": "false"}"#],
        ),
        (forbid("context.args.id == [1]"), &[r#"{"id": "[1]"}"#], &[r#"{"id": "[2]"}"#]),
        (permit("context.args.id == 1"), &[], &[r#"{"id": 1, "other": "1"}"#]),
        (permit("context.args.id <= 100"), &[], &[r#"{"id": 50}"#]),
        (forbid(r#"context.args.id != "usd""#), &[], &[r#"{"id": "usd"}"#]),
        (
            forbid("context.args.a == 1 && context.args.b == 2"),
            &[r#"{"a": "1", "b": "2"}"#],
            &[r#"{"a": "1", "b": "3"}"#],
        ),
        (
            forbid("context.args has payout"),
            &[r#"{"payout[account]": "x"}"#],
            &[r#"{"note": "x"}"#],
        ),
    ] {
        let test = TestGateway::start(&policy, json!({})).await;
        for args in withheld {
            let answer = test.call("get", args).await;
            assert!(
                answer["isError"].as_bool() == Some(true) && test.forwarded().is_empty(),
                "{policy} {args}"
            );
            assert!(!text(&answer).starts_with("Denied"), "{policy} {args}: {answer}");
        }
        for args in sent {
            assert!(text(&test.call("get", args).await).contains("succeeded"), "{policy} {args}");
        }
    }
}

#[tokio::test]
async fn a_call_is_withheld_if_the_rules_depend_on_an_argument_that_is_not_sent() {
    let policy = "permit (principal, action, resource) when { context.args.dry_run };";
    let test = TestGateway::start(policy, json!({})).await;
    assert!(text(&test.call("list", r#"{"dry_run": true}"#).await).contains("would not be sent"));
    test.call("get", r#"{"dry_run": true}"#).await;
    assert_eq!(test.forwarded(), ["/get?dry_run=true"]);
}

#[tokio::test]
async fn a_lookalike_does_not_get_past_the_condition_of_an_approval() {
    let rule = json!({"tool": "get", "when": "context.args.id == 1"});
    let test = TestGateway::start(PERMIT_ALL, approvals(rule)).await;
    let Denied { execution, .. } = test.deny(&test.arrive("get", r#"{"id": "1"}"#)).await;
    assert!(matches!(execution, Execution::Withheld(Refusal::AmbiguousArguments { .. })));
    test.admit(&test.arrive("get", r#"{"id": "2"}"#)).await;
}

#[tokio::test]
async fn a_call_whose_intent_cannot_be_stored_is_not_forwarded() {
    let test = TestGateway::start(PERMIT_ALL, json!({})).await;
    test.store.fail_writes("intents");
    assert!(
        text(&test.call("get", "{}").await).starts_with("Not executed: the evidence store failed")
    );
    assert!(test.forwarded().is_empty());
    test.store.allow_writes("intents");
    assert!(text(&test.call("get", "{}").await).contains("succeeded"));
}

#[tokio::test]
async fn forward_sends_the_arguments_that_were_checked() {
    let test = TestGateway::start(PERMIT_ALL, json!({})).await;
    let Forwarded { execution, .. } =
        test.admit_and_forward(&test.arrive("get", r#"{"id": 7}"#)).await;
    assert_eq!(
        (execution.status(), test.forwarded()),
        (Status::Executed, vec!["/get?id=7".into()])
    );
}

#[tokio::test]
async fn forward_withholds_a_payment_whose_grant_has_ended_since_it_was_admitted() {
    let test = TestGateway::start(PERMIT_ALL, budget()).await;
    let call = test.arrive("pay", PAYMENT);
    let forwarded = forward(&call, test.admit(&call).await, || Err(Inactive::Revoked)).await;
    assert!(matches!(forwarded.execution, Execution::Withheld(Refusal::GrantEnded { .. })));
    assert_eq!(forwarded.operation.unwrap().status, operation::Status::Failed);
    assert!(test.forwarded().is_empty());
}

#[tokio::test]
async fn forward_withholds_a_call_whose_authorization_is_not_logged() {
    let test = TestGateway::start(PERMIT_ALL, json!({"precommit": ["get"]})).await;
    test.log.set_down(true);
    let Forwarded { execution, .. } = test.admit_and_forward(&test.arrive("get", "{}")).await;
    assert!(matches!(execution, Execution::Withheld(Refusal::AuthorizationNotLogged { .. })));
    assert!(test.forwarded().is_empty());
}

#[tokio::test]
async fn complete_replaces_the_intent_with_the_receipt_that_the_answer_names() {
    let test = TestGateway::start(PERMIT_ALL, json!({})).await;
    let call = test.arrive("get", "{}");
    let forwarded = test.admit_and_forward(&call).await;
    assert_eq!(test.receipt(call.id).await, None);
    let answer = test.gateway.completer().complete(&call, forwarded).await;
    assert_eq!(
        answer["_meta"].to_compact(),
        format!(r#"{{"agent-custody/receipt":"{}"}}"#, call.id)
    );
    assert_eq!(test.receipt(call.id).await.unwrap()["execution"]["status"], "executed");
    assert_eq!(test.in_flight().await, 0);
}

#[tokio::test]
async fn complete_gives_a_result_without_the_log_unless_the_gateway_is_strict() {
    for (strict, words) in [(false, "succeeded"), (true, "the log has not taken its receipt")] {
        let test = TestGateway::start(PERMIT_ALL, json!({"strict": strict})).await;
        let call = test.arrive("get", "{}");
        let forwarded = test.admit_and_forward(&call).await;
        test.log.set_down(true);
        let answer = Json::from(test.gateway.completer().complete(&call, forwarded).await);
        assert!(text(&answer).contains(words), "{answer}");
        assert_eq!(answer["_meta"]["agent-custody/log-pending"].as_bool(), Some(true));
    }
}

#[tokio::test]
async fn a_denial_that_cannot_be_stored_is_an_error() {
    let test = TestGateway::start("", json!({})).await;
    let call = test.arrive("get", "{}");
    let denied = test.deny(&call).await;
    test.store.fail_writes("entries");
    assert!(test.gateway.completer().record_denial(&call, denied).await.is_err());
}
