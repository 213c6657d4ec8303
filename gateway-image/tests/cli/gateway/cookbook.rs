//! The rules of docs/cookbook.md, with their cases.

use custody_e2e::{Run, Site, repository};
use serde_json::{Map, Value};

#[test]
fn each_rule_passes_its_cases_and_gets_no_warning() {
    let page = std::fs::read_to_string(repository("docs/cookbook.md")).unwrap();
    let recipes: Vec<_> = page.split("\n## ").skip(1).collect();
    assert_eq!(recipes.len(), 10);
    let mut site = Site::default();
    site.key("alice");
    let plain = site.config.clone();
    for recipe in recipes {
        let block = |kind: &str| {
            recipe.split(&format!("```{kind}")).nth(1)?.split_once('\n')?.1.split("```").next()
        };
        let settings: Map<String, Value> =
            serde_json::from_str(&format!("{{{}}}", block("json").unwrap_or_default())).unwrap();
        site.config = plain.clone();
        site.config.as_object_mut().unwrap().extend(settings);
        site.write("policy.cedar", block("cedar").unwrap());
        site.write("cases.yaml", block("yaml").unwrap());
        site.command("policy test --config gateway.json --tests cases.yaml").ok();
        let findings = site.command("check --config gateway.json").ok();
        assert!(!findings.contains("policy0") && !findings.contains("policy1"), "{findings}");
    }
}
