//! Tests of compiling and evaluating policies.

use custody_evidence::object;

use super::*;

fn decide(policy: &str, tool: &str, args: &str) -> Decision {
    let (args, empty) = (Json::parse(args).unwrap(), Json::from(object! {}));
    let grant = Query::grant_context("user_456", &[tool.to_owned()]);
    let caller = object! { "kind": "oidc", "groups": vec!["support"] }.into();
    let query = Query {
        agent: "support",
        tool,
        args: &args,
        facts: &empty,
        grant: &grant,
        caller: &caller,
        circumstances: &Json::Null,
    };
    Policy::compile(policy).unwrap().decide(&query)
}

fn when(condition: &str, args: &str) -> Decision {
    decide(&format!("permit (principal, action, resource) when {{ {condition} }};"), "refund", args)
}

#[test]
fn the_request_names_agent_tool_grant_and_caller() {
    let condition = r#"principal == Agent::"support" && action == Action::"refund" && resource == Tool::"refund"
        && context.grant.principal == "user_456" && context.grant.scopes.contains("refund")
        && context.caller.groups.contains("support")"#;
    assert!(when(condition, "{}").allowed);
}

#[test]
fn rules_keep_their_ids_when_sliced_by_tool() {
    let policy = r#"permit (principal, action == Action::"a", resource);
        @id("named") permit (principal, action in [Action::"a", Action::"b"], resource);
        forbid (principal, action, resource) when { context.args has stop };"#;
    assert_eq!(decide(policy, "a", "{}").reasons, ["policy0", "policy1"]);
    assert_eq!(decide(policy, "b", "{}").reasons, ["policy1"]);
    assert_eq!(decide(policy, "b", r#"{"stop":1}"#).reason(), "policy2");
    assert_eq!(decide(policy, "c", "{}").reason(), "no permit policy matched");
    assert_eq!(Policy::compile(policy).unwrap().rule("policy1").unwrap().name(), Some("named"));
}

#[test]
fn a_forbid_that_fails_denies() {
    let policy = "permit (principal, action, resource);
        forbid (principal, action, resource) when { context.args.amount > 100 };";
    let decision = decide(policy, "refund", r#"{"amount":"lots"}"#);
    assert!(!decision.allowed);
    assert_eq!(decision.reasons, ["policy0"]);
    assert!(decision.errors[0].starts_with("policy1: type error"), "{decision:?}");
}

#[test]
fn a_null_or_fraction_denies_however_a_rule_reads_it() {
    let args = r#"{"x":2.5,"n":null,"list":[1,null],"record":{"deep":0.5}}"#;
    for condition in [
        "context.args.x < 3",
        "context.args.x != 1",
        "context.args has n && context.args.n != 1",
        "!context.args.list.contains(2)",
        "![1].contains(context.args.x)",
        "context.args.record != {}",
        "context.args != {}",
        "(if true then context.args else context.args).x != 1",
    ] {
        let decision = when(condition, args);
        assert!(
            !decision.allowed && decision.errors[0].contains("cannot represent"),
            "{condition}: {decision:?}"
        );
    }
    assert!(
        when("context.args.x < 3", args).errors[0].starts_with("policy0: context.args.x holds")
    );
}

#[test]
fn a_null_or_fraction_that_no_rule_uses_is_harmless() {
    let args = r#"{"amount":2.0,"x":2.5,"n":null,"record":{"deep":0.5,"ok":true}}"#;
    for condition in [
        "context.args.amount == 2",
        "context.args has n && context.args.amount == 2",
        "context.args has record.deep && context.args.record.ok",
        "!(context.args has record.other) && context.args has x",
        "context.args.amount == 2 || context.args.x > 1",
    ] {
        assert!(when(condition, args).allowed, "{condition}: {:?}", when(condition, args));
    }
}

#[test]
fn a_value_beyond_the_limit_denies_only_where_a_rule_reads_it() {
    let args = |count| format!(r#"{{"amount":2,"list":[{}]}}"#, vec!["1"; count].join(","));
    let (within, beyond) = (args(context::MAX_VALUES), args(context::MAX_VALUES + 1));
    assert!(when("!context.args.list.contains(2)", &within).allowed);
    assert!(when("context.args.amount == 2", &beyond).allowed);
    let decision = when("!context.args.list.contains(2)", &beyond);
    assert!(!decision.allowed);
    assert!(decision.errors[0].contains("context.args.list holds more than the limit of 65536"));
}

#[test]
fn cedars_reserved_forms_stay_plain_data() {
    let args = r#"{"who":{"__entity":{"type":"Agent","id":"support"}}}"#;
    assert!(!when("context.args.who == principal", args).allowed);
    assert!(when(r#"context.args.who["__entity"].id == "support""#, args).allowed);
}

#[test]
fn an_error_says_where() {
    let error =
        Policy::compile("\u{feff}// é\r\npermit (principal, action, resource)\r\nwhen { 1 + };")
            .unwrap_err();
    assert_eq!((error.line, error.column), (3, 12));
    let template =
        Policy::compile("\npermit (principal == ?principal, action, resource);").unwrap_err();
    assert!(template.line == 2 && template.message.contains("templates"), "{template}");
}

#[test]
fn habits_from_other_languages_and_word_processors_are_named() {
    let alternatives = ["true"; 200].join(" || ");
    for (condition, hint) in [
        ("“a” == 1", "write \" in place of “"),
        ("'a' == 1", "write \" in place of '"),
        ("true # always", "a comment begins with //"),
        ("\u{200b}true", "'\\u{200b}'"),
        (&alternatives, "[a, b].contains(x)"),
    ] {
        let error = Condition::compile(condition).unwrap_err();
        assert!(error.message.contains(hint), "{error}");
    }
}

#[test]
fn deep_nesting_is_refused_without_a_crash() {
    let nested = format!("{}true{}", "(".repeat(5000), ")".repeat(5000));
    assert!(
        Policy::compile(&format!("permit (principal, action, resource) when {{ {nested} }};"))
            .is_err()
    );
}

#[test]
fn a_condition_is_one_expression() {
    assert!(Condition::compile("context.args.amount > 5 // large").is_ok());
    assert!(
        Condition::compile("true }; forbid (principal, action, resource) when { true").is_err()
    );
}

#[test]
fn rules_that_can_never_match_are_named() {
    let policy = Policy::compile(
        r#"permit (principal, action == Action::"refnud", resource);
        @id("cap") permit (principal, action == Action::"refund", resource)
        when { context.args.amout < 5 && context.args.id < 5 && context.facts.customer.ok && context.args.amount < 5 };
        forbid (principal, action, resource) when { context.args has amount };"#,
    );
    let refund =
        Json::parse(r#"{"properties":{"amount":{"type":"number"},"id":{"type":"string"}}}"#)
            .unwrap();
    let lookup = Json::parse(r#"{"properties":{}}"#).unwrap();
    let warnings = policy
        .unwrap()
        .warnings_for(&[("lookup", &lookup), ("refund", &refund)], &Settings::default());
    assert_eq!(
        warnings.iter().map(ToString::to_string).collect::<Vec<_>>(),
        [
            r#"policy0 names the tool "refnud", which no upstream offers (the nearest is "refund")"#,
            r#"policy1 (cap) reads context.args.amout, but refund declares no argument "amout" (the nearest is "amount")"#,
            "policy1 (cap) reads context.args.id, but refund declares it as string where the rule needs integer",
            r#"policy1 (cap) reads context.facts.customer.ok, but no fact "customer" is looked up for refund"#,
        ]
    );
}

#[test]
fn a_sub_agent_escapes_no_forbid_and_no_condition_of_the_agent_that_named_it() {
    let policy = Policy::compile(
        r#"permit (principal == Agent::"helper", action, resource);
        forbid (principal == Agent::"support", action == Action::"refund", resource);"#,
    )
    .unwrap();
    let (none, grant) = (&Json::Null, &Json::parse(r#"{"delegators": ["support"]}"#).unwrap());
    let query = Query {
        agent: "helper",
        tool: "refund",
        args: none,
        facts: none,
        grant,
        caller: none,
        circumstances: none,
    };
    assert_eq!(policy.decide(&query).reason(), "policy1");
    assert!(policy.decide(&Query { tool: "lookup", ..query }).allowed);
    assert!(policy.decide(&Query { grant: none, ..query }).allowed);

    let condition = Condition::compile(r#"principal != Agent::"helper""#).unwrap();
    assert_eq!(condition.holds(&query), Ok(true));
    assert_eq!(condition.holds(&Query { grant: none, ..query }), Ok(false));
}
