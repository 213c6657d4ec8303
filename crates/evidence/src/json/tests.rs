use proptest::prelude::*;
use serde_json::Value;

use super::*;

fn canonical(text: &str) -> String {
    Json::parse(text).unwrap().to_canonical()
}

fn kind(text: &str) -> ParseErrorKind {
    Json::parse(text).unwrap_err().kind
}

#[test]
fn index_keys_come_first_and_the_rest_sort_by_utf16() {
    assert_eq!(
        canonical(r#"{"b":0,"12":0,"3":0,"03":0,"4294967295":0,"4294967294":0}"#),
        r#"{"3":0,"12":0,"4294967294":0,"03":0,"4294967295":0,"b":0}"#
    );
    assert_eq!(canonical(r#"{"\uffff":0,"\ud83d\ude00":0}"#), "{\"\u{1f600}\":0,\"\u{ffff}\":0}");
}

#[test]
fn numbers_are_written_as_ecmascript_does() {
    assert_eq!(
        canonical("[2.0,-0.0,-0,25.01,0.000001,1e-7,1e20,1e21,1.5E300]"),
        "[2,0,0,25.01,0.000001,1e-7,100000000000000000000,1e+21,1.5e+300]"
    );
}

#[test]
fn only_the_canonical_form_rounds_long_integers() {
    let json = Json::parse(r#"{"ids":[1,12345678901234567890123]}"#).unwrap();
    assert_eq!(json.to_canonical(), r#"{"ids":[1,1.2345678901234568e+22]}"#);
    assert_eq!(json.to_exact(), r#"{"ids":[1,12345678901234567890123]}"#);
    assert_eq!(json.first_unsafe_integer().unwrap(), ".ids[1]");
}

#[test]
fn an_integer_is_unsafe_from_two_to_the_53_however_it_is_spelled() {
    let is_unsafe = |text| Json::parse(text).unwrap().first_unsafe_integer().is_some();
    assert!(
        !is_unsafe("9007199254740991") && !is_unsafe("-9007199254740991") && !is_unsafe("1.5e300")
    );
    assert!(
        is_unsafe("9007199254740992")
            && is_unsafe("-9007199254740993")
            && is_unsafe("9007199254740993.0")
    );
}

#[test]
fn strings_escape_the_least_that_they_can() {
    assert_eq!(
        canonical(r#""\u0001\b\/\u007f\u2028\"\\""#),
        "\"\\u0001\\b/\u{7f}\u{2028}\\\"\\\\\""
    );
}

#[test]
fn a_lone_surrogate_survives() {
    assert_eq!(canonical(r#""a\uD83D\n\ud83d\ude00\ude00""#), "\"a\\ud83d\\n\u{1f600}\\ude00\"");
}

#[test]
fn a_duplicate_key_is_refused_at_any_depth_and_size() {
    assert_eq!(kind(r#"[{"a":{"x":1,"\u0078":2}}]"#), ParseErrorKind::DuplicateKey("x".into()));
    let many: String = (0..100).map(|n| format!(r#""k{n}":0,"#)).collect();
    assert_eq!(kind(&format!(r#"{{{many}"k7":0}}"#)), ParseErrorKind::DuplicateKey("k7".into()));
}

#[test]
fn nesting_is_refused_just_past_the_limit() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert!(Json::parse_to_depth(nested(64).as_bytes(), 64).is_ok());
    assert_eq!(
        Json::parse_to_depth(nested(65).as_bytes(), 64).unwrap_err().kind,
        ParseErrorKind::TooDeep(64)
    );
    assert_eq!(kind(&"[".repeat(1_000_000)), ParseErrorKind::TooDeep(DEFAULT_DEPTH));
}

#[test]
fn an_error_says_where() {
    let error = Json::parse("{\n  \"a\": 1,\n}").unwrap_err();
    assert_eq!(
        error.to_string(),
        "invalid JSON: expected a key in double quotes at line 3, column 1; remove the comma before it"
    );
    assert_eq!(kind("1e999"), ParseErrorKind::NumberTooLarge);
}

#[test]
fn an_error_names_the_habit_behind_it() {
    for (text, hint) in [
        ("\u{feff}\n", "is empty"),
        ("{\"a\": [1", "cut short"),
        ("{\n// note\n}", "no comments"),
        ("```json\n{}\n```", "Markdown"),
        ("{“a”: 1}", "straight"),
        ("{\"a\":\u{a0}1}", "no-break"),
        (r#""C:\keys""#, "backslash"),
    ] {
        let error = Json::parse(text).unwrap_err().to_string();
        assert!(error.contains(hint), "{error}");
    }
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    assert_eq!(canonical("\u{feff}{\r\n\"a\": 1\r\n}\r\n"), r#"{"a":1}"#);
}

fn any_value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        prop::collection::vec(any::<char>(), 0..40).prop_map(|text| String::from_iter(text).into()),
    ];
    leaf.prop_recursive(4, 40, 6, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..6).prop_map(Value::from),
            prop::collection::vec(("[a-c0-2é😀]{0,3}", inner), 0..6).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #[test]
    fn what_is_written_reads_back_equal(value in any_value()) {
        let json = Json::parse(format!("{value:#}")).unwrap();
        prop_assert_eq!(json.to_compact(), value.to_string());
        prop_assert_eq!(&Json::parse(json.to_canonical()).unwrap(), &json);
        prop_assert_eq!(canonical(&json.to_exact()), json.to_canonical());
    }

    #[test]
    fn the_grammar_is_that_of_serde_json(text in r#"[\[\],:{} "\\u0-2a.eE+-]{0,10}"#) {
        prop_assert_eq!(Json::parse(&text).is_ok(), serde_json::from_str::<Value>(&text).is_ok(), "{}", text);
    }
}

#[test]
fn python_keeps_floats_apart_from_integers() {
    let text =
        "[1,1.00,-0,-0.0,0.0001,0.000012,1E-7,1e15,1e16,120e18,-1.5e300,18446744073709551616]";
    assert_eq!(
        Json::parse(text).unwrap().to_text(Style::PYTHON),
        "[1,1.0,0,-0.0,0.0001,1.2e-05,1e-07,1000000000000000.0,1e+16,1.2e+20,-1.5e+300,18446744073709551616]"
    );
}

#[test]
fn each_style_has_its_own_key_order_and_escapes() {
    let json = Json::parse(r#"{"\uffff":0,"😀":0,"9":0,"10":"é\u007f\n"}"#).unwrap();
    let (last, value) = ('\u{ffff}', "\"é\u{7f}\\n\"");
    assert_eq!(
        json.to_text(Style::PYTHON),
        r#"{"10":"\u00e9\u007f\n","9":0,"\uffff":0,"\ud83d\ude00":0}"#
    );
    assert_eq!(json.to_text(Style::JCS), format!(r#"{{"10":{value},"9":0,"😀":0,"{last}":0}}"#));
    assert_eq!(
        json.to_text(Style::JAVASCRIPT),
        format!(r#"{{"9":0,"10":{value},"{last}":0,"😀":0}}"#)
    );
}

#[test]
fn read_like_python_the_last_key_wins_and_integers_have_any_length() {
    let long = "9".repeat(400);
    let text = format!(r#"{{"a":1,"a":{long}}}"#);
    let (json, repeated) = Json::parse_like_python(text.as_bytes(), 8).unwrap();
    assert_eq!(json.to_text(Style::PYTHON), format!(r#"{{"a":{long}}}"#));
    assert_eq!(repeated.as_deref(), Some("a"));
}
