//! Tests that the reader finds a setting's spelling, and its mistakes, from its definition alone.

use std::time::Duration;

use serde_json::{Value, json};

use super::*;
use crate::schema::Kind;

/// A struct that neither kind of document has any code for.
#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Novel {
    #[serde(rename = "passwordFrom")]
    #[schemars(with = "SecretValue")]
    password: Secret,
    #[serde(rename = "noteFrom")]
    #[schemars(with = "StoredValue")]
    note: String,
    #[schemars(with = "Interval")]
    window: Duration,
}

fn name_kind(kind: Kind, _: &Value) -> Result<Value, String> {
    Ok(format!("{kind:?}").into())
}

fn file_error(document: Value) -> String {
    Reader::File(&name_kind).read::<Settings>(&document, "").unwrap_err().to_string()
}

#[test]
fn one_definition_is_read_from_both_kinds_of_document() {
    let expected = Novel {
        password: Secret::new("Secret"),
        note: "Text".into(),
        window: Duration::from_hours(8),
    };
    let file = json!({"passwordEnv": "PASSWORD", "noteFile": "note.txt", "window": "8h"});
    assert_eq!(Reader::File(&name_kind).read::<Novel>(&file, "").unwrap(), expected);

    let stored = json!({"secretKeyRef": {"name": "s", "key": "k"}});
    let resource = json!({"passwordFrom": stored, "noteFrom": stored, "window": "8h"});
    let unresolved = Unresolved::<Novel>::deserialize(&resource).unwrap();
    assert_eq!(unresolved.resolve("spec", &name_kind).unwrap(), expected);

    assert!(Reader::File(&name_kind).read::<Novel>(&resource, "").is_err());
    assert!(Unresolved::<Novel>::deserialize(&file).is_err());
}

#[test]
fn a_mistake_is_named_in_the_documents_own_spelling() {
    let approvals = json!({"trustedKeys": [], "tools": [], "waitSeconds": "20s"});
    for (document, message) in [
        (json!({"splunk": {"url": "http://s"}}), "splunk: missing field `tokenEnv`"),
        (
            json!({"otel": {"headersFrom": {}}}),
            "otel.headersFrom: unknown field `headersFrom`, expected one of `url`, `protocol`, `headersEnv`, `serviceName`",
        ),
        (
            json!({"otel": {"protocol": "udp"}}),
            "otel.protocol: unknown variant `udp`, expected one of `grpc`, ",
        ),
        (json!({"approvals": approvals}), "approvals.waitSeconds: invalid type: string \"20s\""),
        (json!({"oidc": {"issuer": 1}}), "oidc.issuer: must be a string"),
        (json!({"precommit": "*"}), "precommit: must be a list"),
        (json!({"precommit": [null]}), "precommit[0]: must be a string"),
        (json!({"strict": "yes"}), "strict: must be true or false"),
        (json!({"limits": {"maxDepth": 300}}), "limits.maxDepth: invalid value: integer `300`"),
        (json!({"pins": {"a": "xyz"}}), "pins.a: "),
        (json!({"capture": {"*": {"arg": {}}}}), "capture.*.arg: unknown field `arg`"),
        (json!([]), "must be an object"),
    ] {
        let error = file_error(document);
        assert!(error.starts_with(message), "{error}");
    }
}

#[test]
fn a_resource_takes_no_literal_secret_and_no_field_of_the_file() {
    for (spec, message) in [
        (json!({"captureKeyFrom": "abc"}), "captureKeyFrom: must be an object"),
        (
            json!({"captureKeyFrom": {"configMapKeyRef": {"name": "c", "key": "k"}}}),
            "captureKeyFrom.configMapKeyRef: unknown field",
        ),
        (json!({"approvals": {"usedDir": "/"}}), "approvals.usedDir: unknown field"),
        (json!({"operations": {"database": "/"}}), "operations.database: unknown field"),
    ] {
        let error = Unresolved::<Settings>::deserialize(spec).unwrap_err().to_string();
        assert!(error.starts_with(message), "{error}");
    }
}

#[test]
fn a_tools_input_schema_is_passed_on_untouched() {
    let schema = json!({"default": null, "enum": [null], "tokenEnv": "A", "x-kind": "Secret"});
    for schema in [schema, json!(true)] {
        let tool = json!({"name": "t", "path": "/", "inputSchema": schema});
        let tool: RestTool = Reader::File(&name_kind).read(&tool, "").unwrap();
        assert_eq!(tool.input_schema, Some(schema));
    }
}

#[test]
fn a_template_that_can_never_have_a_value_is_refused() {
    let check = |pointer: &str, value: Value| {
        let mut document = json!({
            "tool": {"name": "pay", "path": "/", "fixedArgs": {"a": {"b": "$operation.idempotencyKey"}}},
            "settings": {"capture": {}, "operations": {
                "budgets": [{"id": "b", "currency": "usd", "limit": 1}],
                "tools": [{"tool": "pay", "budget": "b", "currencyField": "unit", "reconcile": {
                    "tool": "read", "args": {"a": "$args.a", "b": "$result.id"},
                    "list": {"nextPage": {"after": "$last.id"}},
                    "statusPath": "s", "confirmed": ["yes"], "failed": ["no"]}}]}},
        });
        *document.pointer_mut(pointer).unwrap() = value;
        let reader = Reader::File(&name_kind);
        let api = json!({"baseUrl": "http://api", "tools": [document["tool"]]});
        let transport = reader.read::<RestApi>(&api, "").unwrap().transport(Access::default());
        let settings: Settings = reader.read(&document["settings"], "").unwrap();
        let settings = Settings { upstreams: vec![Upstream::new("api", transport)], ..settings };
        settings.check().err().map(|error| error.to_string()).unwrap_or_default()
    };
    assert_eq!(check("/tool/fixedArgs/a", json!("$$5")), "");
    let digest = |clear: &[&str]| json!({"pay": {"args": {"mode": "digest", "clear": clear}}});
    let rule = |field| format!("/settings/operations/tools/0/{field}");
    for (pointer, value, words) in [
        ("/tool/fixedArgs/a/b".into(), json!("$arg.x"), "tools[0].fixedArgs: $arg.x is none of"),
        ("/tool/name".into(), json!("other"), "only a tool that is listed in operations"),
        ("/settings/capture".into(), digest(&[]), "keeps only a digest"),
        ("/settings/capture".into(), digest(&["a"]), "keeps only a digest"),
        (rule("currencyField"), json!("$facts.charge.currency"), "for a fact of this tool"),
        (rule("reconcile/args/a"), json!("$args."), "reconcile.args: the templates are"),
        (rule("reconcile/list/nextPage/after"), json!("$id"), "nextPage: the templates are"),
    ] {
        let error = check(&pointer, value);
        assert!(error.contains(words), "{pointer}: {error}");
    }
}
