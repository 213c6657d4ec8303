//! Tests of the alert rules.

use std::fs;
use std::process::Command;

use custody_e2e::{Run, installed, repository};

const CASES: &str = "e2e/tests/e2e/observability/alerts.yaml";

#[test]
fn each_alert_fires_when_it_should_and_has_a_runbook_entry() {
    let mut promtool = Command::new(installed("prometheus/usr/bin/promtool"));
    promtool.args(["test", "rules"]).arg(repository(CASES)).ok();

    let read = |path| fs::read_to_string(repository(path)).unwrap();
    let (rules, cases, runbook) =
        (read("charts/custody-operator/files/alerts.yaml"), read(CASES), read("docs/runbook.md"));
    let alerts: Vec<_> =
        rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")).collect();
    assert!(!alerts.is_empty());
    for alert in alerts {
        assert!(cases.contains(&format!("alertname: {alert}\n")), "{alert} has no test");
        assert!(runbook.contains(&format!("### {alert}\n")), "{alert} has no runbook entry");
    }
}
