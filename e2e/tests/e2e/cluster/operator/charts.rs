//! The charts, and the files for people who deploy without them.

use std::fs;
use std::process::Command;

use custody_e2e::cluster::{Namespace, image, kubectl};
use custody_e2e::{Run, installed, repository};
use serde_json::Value;
use tempfile::TempDir;

use super::{SMALL_POLICY, helm, helm_with_package, resource, wait_for_field};

#[test]
fn a_witness_needs_only_the_address_and_the_key_of_a_log() {
    let namespace = Namespace::new("log-chart");
    let elsewhere = namespace.sibling("witness-chart");
    let install = format!("install -n {} --set spec.checkpoints.every=1s main", namespace.name);
    helm_with_package(&namespace, "custody-log", &install).ok();
    namespace.apply(&resource("CustodyPolicy", "refunds", &format!("{SMALL_POLICY}, replicas: 0")));
    namespace.wait_ready("custodylog/main");
    let status = namespace.get("custodylog/main")["status"].take();
    fs::write(elsewhere.path("log.pub"), status["keys"][0]["publicKey"].as_str().unwrap()).unwrap();

    let values = format!("spec.every=1s,spec.logs[0].url={}", status["url"].as_str().unwrap());
    let key = "spec.logs[0].keys[0]=log.pub";
    let install = format!("install -n {} --set {values} --set-file {key} audit", elsewhere.name);
    helm_with_package(&elsewhere, "custody-witness", &install).ok();
    wait_for_field(&elsewhere, "witness/audit", "/status/coverage", |coverage| coverage == "1/1");
    assert_eq!(elsewhere.readiness("witness/audit")["status"], "True");

    helm(&format!("uninstall main -n {}", namespace.name)).ok();
    assert!(
        super::wait_for_condition(&elsewhere, "witness/audit", "Lagging").starts_with("main-log.")
    );
    namespace.kubectl("get secret/main-log-key pvc/main-log-data").ok();
}

#[test]
fn the_log_chart_can_run_the_verifier() {
    let namespace = Namespace::new("verifier");
    namespace.offline("keygen --dir . --name verifier").ok();
    namespace.kubectl("create secret generic verifier --from-file=pem=verifier.key").ok();
    let image = image();
    let (repository, tag) = image.rsplit_once(':').unwrap();
    let values = format!(
        "spec: {{replicas: 0}}\nverifier: {{enabled: true, publicUrl: 'https://verify.example', image: {{repository: {repository}, tag: '{tag}'}}, keyFrom: {{secretKeyRef: {{name: verifier, key: pem}}}}}}"
    );
    let install = format!("install -n {} -f - main", namespace.name);
    helm_with_package(&namespace, "custody-log", &install).input(values).ok();
    namespace.kubectl("rollout status deployment/main-verifier").ok();
    let form =
        format!("/api/v1/namespaces/{}/services/main-verifier:8794/proxy/verify", namespace.name);
    assert!(namespace.kubectl(&format!("get --raw {form}")).ok().contains("<form"));
}

#[test]
fn released_charts_stand_alone_and_name_the_released_images() {
    let (dist, version) = (TempDir::new().unwrap(), env!("CARGO_PKG_VERSION"));
    let mut release = Command::new(repository("deploy/release"));
    release.args(["charts", "registry.example/us"]).arg(dist.path()).ok();
    for (chart, flags, images, definitions) in [
        ("operator", "", 2, 4),
        ("log", "--set verifier.enabled=true", 1, 0),
        ("witness", "--set spec.logs[0].ref.name=main", 0, 0),
    ] {
        let package = format!("custody-{chart}-{version}.tgz");
        let files = Command::new("tar").args(["-tvf", &package]).current_dir(&dist).ok();
        assert!(files.lines().all(|file| file.starts_with('-')), "not only plain files: {files}");
        let text = helm(&format!("template {package} {flags}")).current_dir(&dist).ok();
        assert_eq!(text.matches("registry.example/us/custody").count(), images, "{chart}");
        assert_eq!(text.matches("kind: CustomResourceDefinition").count(), definitions, "{chart}");
        let of_source = helm(&format!("template charts/custody-{chart} {flags}")).ok();
        assert!(text.replace("registry.example/us/", "") == of_source, "{chart} lacks something");
    }
}

#[test]
fn a_tag_of_another_version_is_not_released() {
    let run = Command::new(repository("deploy/release")).args(["check", "v999.0.0"]).finish();
    assert!(run.code == 1 && run.stderr.contains("Cargo.toml"), "{run:?}");
}

#[test]
fn a_misspelt_value_is_refused() {
    for (chart, value) in
        [("operator", "replica=2"), ("log", "verifier.enable=true"), ("witness", "logs[0].url=a")]
    {
        let run = helm(&format!("template charts/custody-{chart} --set {value}")).finish();
        assert!(run.code != 0 && run.stderr.contains("schema"), "{run:?}");
    }
}

#[test]
fn on_openshift_no_user_is_fixed() {
    let fixes_a_user = |flags: &str| {
        let text =
            helm(&format!("template charts/custody-operator --set crds.install=false {flags}"))
                .ok();
        text.contains("runAsUser") || text.contains("--run-as")
    };
    assert!(fixes_a_user("") && !fixes_a_user("--api-versions security.openshift.io/v1"));
}

#[test]
fn the_plain_manifest_is_the_charts_and_the_api_server_takes_it() {
    let committed = fs::read_to_string(repository("deploy/operator.yaml")).unwrap();
    let generated = Command::new(repository("deploy/generate")).ok();
    assert!(committed == generated, "run deploy/generate > deploy/operator.yaml");
    let apply = "apply --dry-run=server -f crds -f deploy/operator.yaml";
    kubectl(apply).current_dir(repository("")).ok();
}

#[test]
fn the_api_server_keeps_each_crd_as_it_is_so_gitops_sees_no_drift() {
    for file in fs::read_dir(repository("crds")).unwrap() {
        let read = |mode: &str| {
            let mut command = kubectl(&format!("{mode} -o json -f"));
            serde_json::from_str::<Value>(&command.arg(file.as_ref().unwrap().path()).ok()).unwrap()
                ["spec"]
                .take()
        };
        let (written, stored) = (read("patch --local --type=merge -p {}"), read("get"));
        assert!(written["versions"] == stored["versions"], "{}", written["names"]);
        let mut names = written["names"].as_object().unwrap().iter();
        assert!(names.all(|(key, value)| stored["names"][key] == *value));
    }
}

#[test]
fn argo_cd_reads_health_from_the_ready_condition_of_this_generation() {
    let patch = "patch --local --type=merge -f - --patch-file deploy/argocd-health.yaml -o json";
    let empty = "{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cm}}";
    let patched = kubectl(patch).current_dir(repository("")).input(format!("---\n{empty}")).ok();
    let scripts = serde_json::from_str::<Value>(&patched).unwrap()["data"].take();
    let scripts: Vec<_> =
        scripts.as_object().unwrap().values().map(|script| script.as_str().unwrap()).collect();
    assert_eq!(scripts, [scripts[0]; 4]);

    let ready = |generation, status, reason| {
        format!(
            "{{conditions = {{{{type = 'Ready', observedGeneration = {generation}, status = '{status}', reason = '{reason}'}}}}}}"
        )
    };
    for (status, health) in [
        ("nil".to_owned(), "Progressing"),
        (ready(1, "True", "Enforced"), "Progressing"),
        (ready(2, "True", "Enforced"), "Healthy"),
        (ready(2, "False", "PolicyRejected"), "Degraded"),
        (ready(2, "False", "Revoked"), "Suspended"),
    ] {
        let program = format!(
            "obj = {{metadata = {{generation = 2}}, status = {status}}}\nio.write((function()\n{}\nend)().status)",
            scripts[0]
        );
        assert_eq!(
            Command::new(installed("lua/usr/bin/lua5.1")).arg("-").input(program).ok(),
            health,
            "{status}"
        );
    }
}
