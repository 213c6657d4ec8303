//! The typed parts of a receipt give exactly the JSON that the format prescribes.

use custody_evidence::receipt::build::{self, CallRecord, PolicyDecision, PolicyRecord};
use custody_evidence::receipt::{Execution, Predicate, field};
use custody_evidence::{Digest, Json, Object, Refusal, object};

use crate::{World, json};

#[test]
fn a_call_with_every_optional_member_is_written_as_released() {
    let (world, args, digest) = (World::default(), json(r#"{"amount":1}"#), Digest::of(""));
    let mut expected = world.call("stripe.refund", &args);
    let (reasons, errors) = (&["policy0".to_owned()], &["policy1: failed".to_owned()]);
    let decision = |allowed| PolicyDecision { allowed, digest, reasons };
    let id = Predicate(&expected).get(field::RECEIPT_ID).unwrap();
    let record = CallRecord {
        receipt_id: id,
        timestamp: world.now,
        issuer: &build::issuer(world.gateway.id(), true).into(),
        principal: &"user_456".into(),
        principal_keyid: &world.principal.id().into(),
        agent: &"support-agent".into(),
        grant: &world.grant.to_json(),
        caller: object! { "kind": "token" },
        model: None,
        tool: "stripe.refund".into(),
        tool_digest: Some(digest),
        upstream: Some("shop".into()),
        args: &args,
        facts: object! { "f": build::fact("t", &Object::new(), &args, &Json::Null) },
        consumed: &[],
        context: None,
        policy: PolicyRecord {
            decision: decision(false),
            rule_names: vec!["limit".into()],
            errors,
            is_enforced: false,
            candidate: Some(decision(true)),
        },
        round: Some((id, Some(&args))),
    };
    let (version, result) = (env!("CARGO_PKG_VERSION"), args.digest());
    let more = json(&format!(
        r#"{{"issuer": {{"strict": true, "version": "{version}"}}, "caller": {{"kind": "token"}},
        "tool": {{"definitionDigest": "{digest}", "upstream": "shop"}},
        "facts": {{"f": {{"args": {{}}, "provenance": "observed", "resultDigest": "{result}", "tool": "t", "value": null}}}},
        "policy": {{"decision": "deny", "enforced": false, "errors": ["policy1: failed"], "rules": ["limit"],
            "candidate": {{"decision": "allow", "policyDigest": "{digest}", "reasons": ["policy0"]}}}},
        "round": {{"previousReceiptId": "{id}", "responses": {args}}}}}"#
    ));
    for (part, members) in more.into_object().unwrap() {
        let members = members.into_object().unwrap().into_iter();
        members.for_each(|(key, value)| expected.child(&part).insert(key, value));
    }
    assert_eq!(record.into_predicate().to_exact(), expected.to_exact());
}

#[test]
fn each_execution_is_written_as_released() {
    let unanswered = |may_have_run| Execution::Unanswered { error: "e".into(), may_have_run };
    for (execution, expected) in [
        (Execution::Denied("r".into()), r#""reason":"r","status":"denied""#),
        (Execution::Withheld(Refusal::Other("r".into())), r#""reason":"r","status":"withheld""#),
        (unanswered(false), r#""error":"e","status":"error""#),
        (unanswered(true), r#""error":"e","outcome":"unknown","status":"error""#),
        (
            Execution::InputRequired(Object::new()),
            r#""error":"the upstream asked for input, so the call has not ended","outcome":"inputRequired","status":"error""#,
        ),
    ] {
        let expected = json(&format!(r#"{{{expected},"provenance":"observed"}}"#));
        assert_eq!(execution.to_object().to_exact(), expected.to_exact());
    }
    let result = World::result("done");
    assert_eq!(Execution::Answered(result.clone().into()).to_object(), World::executed(result));
}
