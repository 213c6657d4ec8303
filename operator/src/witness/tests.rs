//! Tests of a Witness's configuration and status.

use custody_api::conditions::{ALARM, LAGGING, reason};

use super::*;
use crate::tests::fixtures::{key, keyring, owner, yaml};

fn log_config(checkpoint_every: Option<&str>) -> LogConfig {
    let every: Option<Interval> = checkpoint_every.map(|every| every.parse().unwrap());
    let server = Endpoint { url: "http://log".into(), ca: None };
    LogConfig::new(&WitnessedLog::default(), "main", server, Vec::new(), every.as_ref())
}

#[test]
fn a_log_with_rare_checkpoints_is_given_time_for_them() {
    assert_eq!(
        [Some("10s"), Some("1h")].map(|every| log_config(every).max_lag_seconds),
        [900, 4 * 3600]
    );
}

fn update(trees: &str) -> (Outcome, Option<String>) {
    let reported = yaml(&format!(
        "logs: [{{name: main, checkedAt: '2026-10-14T17:18:42Z', tenants: [{trees}]}}]"
    ));
    let mut status = WitnessStatus::default();
    (
        status::update(&reported, &[log_config(None)], Duration::from_secs(10), &mut status),
        status.coverage,
    )
}

#[test]
fn a_growing_log_changes_no_status() {
    assert_eq!(
        update("{tenant: a, witnessedSize: 1, logSize: 1, lagSeconds: 0}"),
        update("{tenant: a, witnessedSize: 5, logSize: 9, lagSeconds: 20}")
    );
}

#[test]
fn an_alarm_ends_readiness_and_lag_only_shows() {
    let (outcome, coverage) = update("{tenant: a, lagSeconds: 0}, {tenant: b, lagSeconds: 901}");
    assert_eq!(
        (outcome.reason, outcome.conditions[0].0, coverage.as_deref()),
        (reason::SERVING, LAGGING, Some("1/2"))
    );
    let (outcome, _) = update("{tenant: a, lagSeconds: 0, alarm: forked}");
    assert_eq!(
        (outcome.reason, outcome.conditions),
        (reason::ALARM, vec![(ALARM, "main/a: forked".into())])
    );
}

#[test]
fn a_log_elsewhere_needs_only_its_address_and_keys() {
    let log = WitnessedLog {
        url: Some("https://log.example/".into()),
        keys: vec![key(2).public().to_pem()],
        ..Default::default()
    };
    let log_config = external_log("spec.logs[0]", &log).unwrap();
    let rendered = render::render(
        &owner(Kind::Witness, "audit"),
        &WitnessSpec::default(),
        &[log_config],
        &keyring(KeyRole::Witness),
        "",
    );
    let data =
        rendered.find(Kind::ConfigMap, "audit-witness").unwrap()["data"].as_object().unwrap();
    let (file, text) = data.iter().next().unwrap();
    assert!(text.as_str().unwrap().starts_with(
        r#"{"logs":[{"name":"log.example","url":"https://log.example/","keys":["-----BEGIN"#
    ));
    assert!(rendered.arguments("audit-witness").contains(file));

    let wrong = WitnessedLog { keys: vec!["key".into()], ..log };
    assert_eq!(external_log("spec.logs[0]", &wrong).unwrap_err().field, "spec.logs[0].keys[0]");
}
