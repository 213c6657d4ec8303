//! An auditor finds a witness that is in another namespace than its log.

use custody_e2e::cluster::{Namespace, example};
use custody_e2e::{Run, wait_until};
use serde_json::json;

use super::plugin::User;
use super::refunds_example::*;

#[tokio::test]
async fn an_export_has_the_witness_of_another_namespace_or_says_that_it_has_none() {
    let namespace = Namespace::new("watched");
    let agent = deploy(&namespace, json!({})).await;
    refund(&agent, 5).await;
    let audit = namespace.sibling("watcher");
    let reference = format!("{{name: main, namespace: {}}}", namespace.name);
    audit.apply(&example("refunds/witness.yaml").replace("{name: main}", &reference));
    audit.wait_ready("witness/audit");
    let witness = format!("{}/audit", audit.name);
    let is_named = || namespace.get("custodylog/main")["status"]["witnesses"] == json!([witness]);
    wait_until("the log's status names the witness", || is_named().then_some(()));

    let auditor = User::new(&namespace, "auditor");
    let run = |line: &str| auditor.custody(line).current_dir(namespace.path("")).finish();
    let verdict = |export: &str| {
        let report = namespace.offline(&format!("verify {export} --trust trust.json")).ok();
        report.lines().last().unwrap().to_owned()
    };
    let (trust, refused) = (run("trust export --out trust.json"), run("export --out refused"));
    assert!(trust.code == 0 && trust.stderr.contains(&witness), "{trust:?}");
    assert!(refused.code == 2 && refused.stderr.contains(&witness), "{refused:?}");
    assert!(run("export --out alone --unwitnessed").stdout.contains("UNWITNESSED"));
    assert!(verdict("alone").contains("UNWITNESSED"));

    let account = format!("--serviceaccount {}:auditor", namespace.name);
    audit
        .kubectl(&format!("create rolebinding auditor --clusterrole custody-auditor {account}"))
        .ok();
    let as_admin = |line: &str| namespace.custody(line).finish();
    for (out, run) in [("auditor-export", &run as &dyn Fn(&str) -> _), ("admin-export", &as_admin)]
    {
        let exported = wait_until("the witness has caught up", || {
            Some(run(&format!("export --out {out}"))).filter(|export| export.code == 0)
        });
        assert!(exported.stdout.contains(" 1 witness(es)"), "{exported:?}");
        assert_eq!(run("trust export --out trust.json").code, 0);
        assert_eq!(verdict(out), "RESULT: VERIFIED AND COMPLETE");
    }
}
