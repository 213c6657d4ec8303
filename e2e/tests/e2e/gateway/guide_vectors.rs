//! Every sample config in the reference's guide loads.

use std::fs;

use custody_e2e::{Run, Site, installed, vectors};
use serde_json::{Deserializer, Value};

const KEYS: [&str; 10] = [
    "upstream",
    "facts",
    "log",
    "otel",
    "splunk",
    "approvals",
    "capture",
    "revokedGrants",
    "requirePrecommit",
    "precommit",
];
const VARIABLES: [&str; 7] = [
    "MEMORY_TOKEN",
    "STRIPE_BEARER",
    "DOCS_AGENT_BEARER",
    "AGENT_CUSTODY_LOG_TOKEN",
    "OTEL_KEY",
    "HEC_TOKEN",
    "AGENT_CUSTODY_CAPTURE_KEY",
];

fn value_at(text: &str) -> Option<Value> {
    Deserializer::from_str(text).into_iter().next()?.ok()
}

/// Each `"key": value` in the guide, but for the sides of a capture rule, one of which is `facts` too.
fn fragments<'a>(guide: &'a str, key: &'a str) -> Vec<Value> {
    let values =
        guide.split(&format!("\"{key}\": ")).skip(1).filter_map(value_at).collect::<Vec<_>>();
    values.into_iter().filter(|value| value.get("mode").is_none()).collect()
}

/// Only `check` runs, which connects to nothing: the samples name hosts that are not ours.
fn assert_loads(site: &Site) {
    let mut check = site.command("check --config gateway.json");
    check.envs(VARIABLES.map(|name| (name, "ab".repeat(32)))).env("PATH", installed("node/bin"));
    let report = check.finish();
    assert_eq!(report.code, 0, "{}\n{}", site.config, report.stdout);
}

#[test]
fn every_sample_config_loads_as_written() {
    let guide = fs::read_to_string(vectors("../reference/gateway-guide.txt")).unwrap();
    let whole = value_at(&guide[guide.find("{\n  \"identity\"").unwrap()..]).unwrap();
    let mut site = Site::default();
    site.principal = site.key("keys/principal");
    site.grant(&["stripe.refund"]);
    for name in ["gateway", "approver", "second-approver"] {
        site.key(&format!("keys/{name}"));
    }

    for key in KEYS {
        let samples = fragments(&guide, key);
        assert!(!samples.is_empty(), "the guide has a sample of {key}");
        for sample in samples {
            site.config = whole.clone();
            site.config[key] = sample;
            if key == "log" {
                // As the guide says: it replaces the file, and without keys it cannot pre-commit.
                site.unset("logFile");
                site.unset("precommit");
            }
            if key == "capture" {
                site.config["captureKeyEnv"] = fragments(&guide, "captureKeyEnv").remove(0);
            }
            assert_loads(&site);
        }
    }
}
