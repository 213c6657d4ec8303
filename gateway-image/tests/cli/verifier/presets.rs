//! Tests of the presets, from the verifier and from `custody policy init`.

use custody_api::CustodyPolicySpec;
use custody_e2e::{Run, Server, Site};
use custody_policy::Policy;
use serde_json::{Value, json};

use super::Verifier;
use crate::scratch::Scratch;

#[tokio::test]
async fn each_preset_completes_a_policy_and_is_what_policy_init_prints() {
    let (scratch, site) = (Scratch::new(), Site::default());
    let verifier = Verifier::start(&scratch, "");
    let listed = verifier.call("list_presets", json!({})).await;
    let names: Vec<_> = listed["presets"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["name"].as_str().unwrap())
        .collect();
    assert_eq!(names, ["development", "standard", "regulated", "hipaa"]);
    assert_eq!(listed["presets"][3]["enabled"], json!(["capture", "enforce", "strict"]));

    for name in names {
        let preset = verifier.call("get_preset", json!({"name": name})).await;
        assert_eq!(preset["yaml"], scratch.ok(&format!("policy init --preset {name}")));

        let printed =
            site.command(&format!("policy init --preset {name} --config gateway.json")).ok();
        let mut spec = serde_saphyr::from_str::<Value>(&printed).unwrap()["spec"].take();
        preset["config"]
            .as_object()
            .unwrap()
            .iter()
            .for_each(|(key, value)| assert_eq!(spec[key], *value));
        spec["log"] = json!({"ref": {"name": "main"}});
        spec["upstreams"] = json!([{"name": "shop", "mcp": {"url": "http://shop/mcp"}}]);
        let spec: CustodyPolicySpec = serde_json::from_value(spec).unwrap();
        let rules = spec.cedar.inline.unwrap();
        assert!(Policy::compile(&rules).is_ok() && rules.contains("customer.lookup"), "{rules}");
    }
}

#[tokio::test]
async fn under_the_hipaa_preset_a_receipt_shows_no_argument_or_result() {
    let mut site = Site::default();
    let spec =
        serde_json::to_value(custody_settings::presets::Preset::named("hipaa").unwrap().spec())
            .unwrap();
    for key in ["mode", "strict", "capture"] {
        site.config[key] = spec[key].clone();
    }
    let _log = Server::start(&mut site.use_remote_log());
    site.config["captureKeyEnv"] = "CAPTURE_KEY".into();
    let (_gateway, agent) = site.start(site.gateway_command().env("CAPTURE_KEY", "ab".repeat(32)));
    let answer = agent.call("customer.lookup", json!({"customer_id": "cust_123"})).await;
    assert!(answer.text().contains("cust_123"));
    assert!(!site.receipt(answer.receipt()).to_string().contains("cust_123"));
    site.assert_receipts_verify(1);
}
