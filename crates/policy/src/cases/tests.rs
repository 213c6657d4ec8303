//! Tests of what rules see of parsed arguments and of history, written as cases.

use std::time::Duration;

use custody_settings::{Counter, History, Label, Settings, ValueSet};

use super::*;
use crate::Policy;

fn settings() -> Settings {
    let (tools, hour) = (|name: &str| vec![name.to_owned()], Duration::from_hours(1));
    let history = History {
        labels: [("web".into(), Label { tools: tools("fetch*"), lifetime: hour })].into(),
        values: [(
            "ids".into(),
            ValueSet { tools: tools("list"), path: "*.rows[].id".into(), lifetime: hour },
        )]
        .into(),
        counters: [(
            "paid".into(),
            Counter { tools: tools("pay"), sum: Some("amount".into()), window: hour },
        )]
        .into(),
        ..History::default()
    };
    Settings { history: Some(history), ..Settings::default() }
}

/// Why the call of `tool` with `fields` is denied under a rule that needs `condition`, if it is.
fn denial(tool: &str, condition: &str, fields: &str) -> Option<String> {
    let text = format!(
        r#"permit (principal, action, resource); forbid (principal, action == Action::"{tool}", resource) unless {{ {condition} }};"#
    );
    let case =
        parse(&format!("- {{name: a, tool: {tool}, expect: allow, {fields}}}")).unwrap().remove(0);
    let (policy, settings) = (Policy::compile(&text).unwrap(), settings());
    Runner::new(&policy, &settings).unwrap().run(&case).err().map(|it| it.difference)
}

#[test]
fn an_argument_that_does_not_parse_denies_with_the_cause_and_only_if_it_is_used() {
    let why =
        denial("t", r#"!context.path.file.names.contains("x")"#, "args: {file: a/b}").unwrap();
    assert!(why.contains(r#"the argument "file" is not an absolute path"#), "{why}");
    assert_eq!(
        denial(
            "t",
            "context.args.file == \"a\" || context.path.file.names.isEmpty()",
            "args: {file: a}"
        ),
        None
    );
}

#[test]
fn a_decimal_is_rounded_away_from_its_limit_and_an_absent_one_is_not_zero() {
    let limit = r#"context.decimal.n.lessThanOrEqual(decimal("9.99"))"#;
    let denied = ["{n: 9.99}", "{n: '9.99'}", "{n: 9.990001}", "{}"]
        .map(|it| denial("t", limit, &format!("args: {it}")).is_some());
    assert_eq!(denied, [false, false, true, true]);
}

#[test]
fn the_time_is_a_datetime() {
    let before = r#"context.time.now < datetime("2026-01-01")"#;
    let denied = ["2025-12-31T23:59:59Z", "2026-01-01T00:00:00Z"]
        .map(|it| denial("t", before, &format!("time: '{it}'")).is_some());
    assert_eq!(denied, [false, true]);
}

#[test]
fn a_label_is_set_by_a_failed_call_too_and_expires() {
    let clean = r#"!context.history.labels.contains("web")"#;
    let calls = [
        "{tool: fetch_page, fails: true}",
        "{tool: fetch, ago: 59m}",
        "{tool: fetch, ago: 61m}",
        "{tool: list}",
    ];
    assert_eq!(
        calls.map(|it| denial("t", clean, &format!("earlier: [{it}]")).is_some()),
        [true, true, false, false]
    );
}

#[test]
fn a_sum_includes_this_call_and_no_denied_one_and_takes_no_odd_amount() {
    let pay = |amount: &str, earlier: &str| {
        denial(
            "pay",
            "context.history.counters.paid <= 10",
            &format!("args: {amount}, earlier: [{earlier}]"),
        )
    };
    let earlier = "{tool: pay, args: {amount: 2.5}, repeat: 2}, {tool: pay, args: {amount: 99}, expect: deny}";
    assert_eq!(
        [pay("{amount: 5}", earlier).is_some(), pay("{amount: 5.01}", earlier).is_some()],
        [false, true]
    );
    for amount in ["{amount: -1}", "{amount: ten}", "{amount: null}", "{}"] {
        assert!(pay(amount, "").unwrap().contains("must be a number"), "{amount}");
    }
}

#[test]
fn a_set_answers_only_whether_it_holds_given_values() {
    let fields = "args: {id: '7', more: [7, 8]}, earlier: [{tool: list, result: {a: {rows: [{id: 7}, {id: x}]}}}]";
    let ids = |test: &str| denial("t", &test.replace("IDS", "context.history.values.ids"), fields);
    for test in [
        "IDS.contains(context.args.id)",
        r#"IDS.containsAll([7, "x"])"#,
        "context.args.more.containsAny(IDS)",
        "!IDS.containsAll(context.args.more)",
    ] {
        assert_eq!(ids(test), None, "{test}");
    }
    for test in ["!IDS.contains(3 + 4)", "IDS.isEmpty()", "[1].containsAll(IDS)"] {
        assert!(ids(test).unwrap().contains("history.values.ids is full, or"), "{test}");
    }
}

#[test]
fn mistakes_that_would_leak_are_warned_of() {
    let warnings = |scope: &str, condition: &str| {
        let policy = Policy::compile(&format!("permit ({scope}) when {{ {condition} }};")).unwrap();
        policy.warnings(&settings()).iter().map(ToString::to_string).collect::<String>()
    };
    let any = "principal, action, resource";
    for (scope, condition, words) in [
        (r#"principal == User::"a", action, resource"#, "true", "can never match"),
        (r#"principal in Group::"a", action, resource"#, "true", "can never match"),
        ("principal, action, resource is Document", "true", "can never match"),
        (r#"principal, action == Action::"a", resource == Tool::"b""#, "true", "can never match"),
        (any, r#"principal == User::"a""#, "names a User"),
        (any, r#"context.path.p.touches.contains("/a/")"#, "without a slash"),
        (any, r#"context.sql.q.tables.containsAny(["a", "Users"])"#, "lower case"),
        (any, r#"context.url.u.hosts.contains("*.a.com")"#, "no wildcard"),
        (any, "principal has role", "attribute"),
        (any, "context has input", "context has only args"),
        (any, r#"context.args.x like "/ws/*""#, "context.path.x.within"),
        (any, r#"context.args.q like "SELECT *""#, "context.sql.q.readOnly"),
        (any, r#"context.args.callbackUrl like "*example*""#, "context.url.callbackUrl.hosts"),
        (any, "context.url.x.host.isEmpty()", "has only hosts"),
        (any, r#"context.history.labels.contains("wbe")"#, r#"history.labels has no "wbe""#),
        (any, "context.history.counters.pay < 1", r#"the nearest is "paid""#),
        (any, "context.history.values.ids.isEmpty()", "can only be asked"),
    ] {
        assert!(
            warnings(scope, condition).contains(words),
            "{condition}: {}",
            warnings(scope, condition)
        );
    }
    let sound = r#"context.args.note like "a*" && context.args.f like "/a*" && context.path.f.names.isEmpty()"#;
    assert_eq!(warnings(r#"principal is Agent, action, resource == Tool::"t""#, sound), "");
}
