//! Tests of mistakes in a gateway.json, at the start and in `custody check`.

use custody_e2e::{Run, Site};
use serde_json::json;

#[test]
fn a_mistake_stops_the_start_and_fails_the_check_with_its_field_and_remedy() {
    let mut site = Site::default();
    site.write("broken.cedar", "permit (principal, action, resource)\nwhen { 1 + };");
    let good = site.config.clone();
    let remote = json!({"url": "http://127.0.0.1:1/"});
    let fact = json!([{"name": "c", "tool": "stripe.refund", "forTools": ["x"]}]);
    for (changes, message) in [
        (json!({"precomit": []}), "unknown field `precomit`, expected one of"),
        (
            json!({"identity": {"keyFile": "gateway.pub"}}),
            "identity.keyFile: not an Ed25519 private key",
        ),
        (json!({"trustedPrincipalKeys": ["absent.pub"]}), "trustedPrincipalKeys[0]: cannot read"),
        (
            json!({"trustedPrincipalKeys": ["log.pub"]}),
            "grantFile: the grant is not signed by a trusted principal key",
        ),
        (
            json!({"policyFile": "broken.cedar"}),
            "policyFile: the policy does not parse: line 2, column 12",
        ),
        (
            json!({"upstream": {"url": "http://127.0.0.1:1/", "tokenEnv": "UNSET"}}),
            "upstream.tokenEnv: the environment variable UNSET",
        ),
        (json!({"upstream": {}}), "upstream: set exactly one of command, url, rest and a2a"),
        (json!({"log": remote}), "log: set exactly one of logFile and log"),
        (
            json!({"logFile": null, "log": remote, "precommit": ["*"]}),
            "log.keys: list the log's public keys",
        ),
        (
            json!({"logFile": null, "log": remote, "requirePrecommit": true}),
            "precommit: requirePrecommit is set",
        ),
        (json!({"strict": true}), "strict: needs a remote log"),
        (
            json!({"facts": fact, "precommit": ["stripe.refund"]}),
            "facts[0].tool: stripe.refund is listed in precommit",
        ),
        (json!({"capture": {"*": {"args": {"mode": "encrypted"}}}}), "needs a capture key"),
        (
            json!({"mode": "audit"}),
            "mode: unknown variant `audit`, expected `enforce` or `observe`",
        ),
    ] {
        site.config = good.clone();
        site.config.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let started = site.command("gateway --config gateway.json").finish();
        assert!(started.code == 2 && started.stderr.contains(message), "{message}: {started:?}");
        let checked = site.command("check --config gateway.json").finish();
        assert!(checked.code == 1 && checked.stdout.contains(message), "{message}: {checked:?}");
    }
}

#[test]
fn check_writes_nothing_and_with_connect_compares_the_policy_with_the_tools() {
    let site = Site::default();
    site.write("policy.cedar", r#"permit (principal, action == Action::"stripe.refund", resource) when { context.args.amout < 5 };"#);
    assert!(!site.command("check --config gateway.json").ok().contains("warn"));
    let report = site.command("check --config gateway.json --connect").ok();
    assert!(report.contains(r#"warn   policy0 reads context.args.amout, but stripe.refund declares no argument "amout""#), "{report}");
    assert!(!site.path("receipts").exists() && !site.path("log.jsonl").exists());
}

#[test]
fn check_and_a_running_gateway_say_why_an_upstream_cannot_be_used_and_what_to_do() {
    let mut site = Site::default();
    let failing = "echo 'Error: no such folder' >&2; exit 1";
    for (upstream, diagnosis) in [
        (
            json!({"url": site.shop.url("/mcp")}),
            "missing or wrong; give the upstream its credentials",
        ),
        (json!({"command": "sh", "args": ["-c", failing]}), "wrote: Error: no such folder; check"),
    ] {
        site.config["upstream"] = upstream;
        let checked = site.command("check --config gateway.json --connect").finish();
        let line = checked.stdout.lines().find(|line| line.contains(diagnosis));
        let fault = line.and_then(|line| line.strip_prefix("error  "));
        assert_eq!(checked.code, 1);
        site.gateway().0.wait_for_output(fault.unwrap_or_else(|| panic!("{checked:?}")));
    }
}

#[test]
fn files_saved_on_windows_are_read_alike() {
    let site = Site::default();
    let mut check = site.command("check --config gateway.json");
    let clean = check.ok();
    for name in ["gateway.json", "gateway.key", "principal.pub", "grant.json", "policy.cedar"] {
        site.write(name, format!("\u{feff}{}\r\n", site.read(name).replace('\n', "\r\n")));
    }
    assert_eq!(check.ok(), clean);
}
