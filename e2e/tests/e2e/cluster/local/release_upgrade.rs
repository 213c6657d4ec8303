//! `helm upgrade` from the last release to this version, while agents keep calling.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use custody_e2e::cluster::{Namespace, OPERATOR_NAMESPACE, image, kubectl};
use custody_e2e::{Agent, Answer, Postgres, Run, Server, installed, wait_until};
use custody_evidence::Time;
use serde_json::{Value, json};

use super::load::Load;
use super::relay::Relay;
use super::{load_image, use_postgres};
use crate::cluster::helm_release::Release;
use crate::cluster::operator::helm;
use crate::cluster::refunds_example::*;

const RESOURCES: &str =
    "custodylog/main custodypolicy/refunds agentgrant/support-agent witness/audit";
const OPERATED_PODS: &str = "pods -l app.kubernetes.io/managed-by=custody-operator";
const DEPLOYMENT: &str = "deployment/refunds-gateway";
const REPLICAS: usize = 3;
/// Refunds above this amount need an approval.
const APPROVAL_THRESHOLD: u64 = 50_000;
const PENDING_AMOUNT: u64 = 60_000;
const APPROVED_AMOUNT: u64 = 70_000;

/// Replaces the operator with that of the last release, and returns the image of its gateways.
fn install_last_release() -> String {
    let [gateway, _] = ["custody", "custody-operator"].map(|program| {
        let roots = "/etc/ssl/certs/ca-certificates.crt";
        let program_file = installed(&format!("released/{program}")).display().to_string();
        let name = format!("docker.io/library/{program}:released");
        load_image(&name, [program_file, format!("{roots}:{roots}")])
    });
    helm(&format!("uninstall custody -n {OPERATOR_NAMESPACE} --wait")).ok();
    helm(&format!("install custody -n {OPERATOR_NAMESPACE} --wait --force-conflicts"))
        .arg(installed("released/charts/custody-operator"))
        .args(["--set", "image.repository=custody-operator,image.tag=released"])
        .args(["--set", "gatewayImage.repository=custody,gatewayImage.tag=released"])
        .ok();
    gateway.replace("docker.io/library/", "")
}

/// The last release's command line.
fn released_custody(namespace: &Namespace, line: &str) -> String {
    let line = format!("{line} --namespace {}", namespace.name);
    let mut command = Command::new(installed("released/custody"));
    command.args(line.split_whitespace()).current_dir(namespace.path("")).ok()
}

fn wait_until_all_pods_run(namespace: &Namespace, image: &str) {
    wait_until(&format!("every pod runs {image}"), || {
        let pods = namespace.get(OPERATED_PODS);
        let mut pods = pods["items"].as_array()?.iter();
        pods.all(|pod| pod["spec"]["containers"][0]["image"] == image).then_some(())
    });
    namespace.wait_ready(OPERATED_PODS);
    namespace.wait_ready(RESOURCES);
}

#[track_caller]
fn request_id(answer: &Answer) -> String {
    let id = answer.0["_meta"]["agent-custody/approval-request"].as_str();
    id.unwrap_or_else(|| panic!("no approval is pending: {}", answer.0)).to_owned()
}

fn public_keys(namespace: &Namespace) -> [Value; 3] {
    [POLICY, "custodylog/main", "witness/audit"]
        .map(|resource| namespace.get(resource)["status"]["keys"].take())
}

/// The refunds example as the last release runs it, with what must survive the upgrade.
struct Installation<'a> {
    namespace: &'a Namespace,
    agent: Agent,
    revoked_agents: Vec<Agent>,
    pending_request: String,
    keys: [Value; 3],
}

impl<'a> Installation<'a> {
    async fn create(namespace: &'a Namespace, mut spec: Value, released_image: &str) -> Self {
        namespace.offline("keygen --name alice").ok();
        let approver = fs::read_to_string(namespace.path("alice.pub")).unwrap();
        let when = format!("context.args.amount > {APPROVAL_THRESHOLD}");
        let rule = json!({"tool": "stripe.refund", "when": when});
        spec["approvals"] = json!({"trustedKeys": [approver], "wait": "1s", "tools": [rule]});
        // The release does not know this field of the example.
        spec["toolNames"] = Value::Null;
        namespace.apply_examples(&[&SUPPORTING_FILES[1..], &["refunds/witness.yaml"]].concat());
        apply_policy(namespace, spec);
        let agent = ready_agent(namespace, "support-agent").await;
        wait_until_all_pods_run(namespace, released_image);

        let mut revoked_agents = Vec::new();
        for name in ["revoked", "deleted"] {
            namespace.apply(&grant(name, json!({})));
            revoked_agents.push(ready_agent(namespace, name).await);
            released_custody(namespace, &format!("revoke {name} --reason test"));
            namespace.wait_for_reason(&format!("agentgrant/{name}"), "Revoked");
        }
        namespace.kubectl("delete agentgrant deleted").ok();

        let pending_request = request_id(&refund(&agent, PENDING_AMOUNT).await);
        let approved = request_id(&refund(&agent, APPROVED_AMOUNT).await);
        released_custody(namespace, &approve(&approved));
        released_custody(namespace, "trust export --out old-trust.json");
        Self { namespace, agent, revoked_agents, pending_request, keys: public_keys(namespace) }
    }

    async fn assert_state_survived(&self) {
        let Self { namespace, agent, .. } = self;
        assert_eq!(public_keys(namespace), self.keys);
        namespace.apply(&grant("deleted", json!({})));
        for name in ["revoked", "deleted"] {
            namespace.wait_for_reason(&format!("agentgrant/{name}"), "Revoked");
        }
        // The token of the deleted grant has ended with its resource.
        for (revoked, why) in self.revoked_agents.iter().zip(["revoked", "neither a known token"]) {
            let refusal = try_refund(revoked, 1).await.unwrap_err();
            assert!(refusal.starts_with("403") && refusal.contains(why), "{refusal}");
        }
        assert_eq!(request_id(&refund(agent, PENDING_AMOUNT).await), self.pending_request);
        namespace.custody(&approve(&self.pending_request)).ok();
        for amount in [PENDING_AMOUNT, APPROVED_AMOUNT] {
            let answer = refund(agent, amount).await;
            assert!(!answer.is_error(), "{}", answer.0);
        }
    }

    /// One export holds the receipts of both versions, and verifies under the keys from before.
    fn assert_export_has(&self, acknowledged: &[String], until: Time) {
        let namespace = self.namespace;
        // Without `--to`, an export ends at whatever head the witness has seen so far.
        wait_until("the witness has caught up", || {
            let export = namespace.custody(&format!("export --out export --to {until}")).finish();
            assert!(export.code == 0 || export.stderr.contains("again"), "{export:?}");
            (export.code == 0).then_some(())
        });
        let report = namespace.offline("verify export --trust old-trust.json").ok();
        assert_eq!(report.lines().last(), Some("RESULT: VERIFIED AND COMPLETE"), "{report}");
        assert!(!acknowledged.is_empty());
        for id in acknowledged {
            let receipt = predicate(&namespace.path(&format!("export/receipts/{id}.json")));
            assert_eq!(receipt["execution"]["status"], "executed", "{receipt}");
        }
        let executed = receipts(namespace, "--status executed");
        assert_eq!(executed.len(), refunds_seen(namespace).len());
    }
}

fn approve(request: &str) -> String {
    format!("approvals approve {request} --yes --key alice.key --gateway refunds")
}

/// Runs `upgrade` under traffic, and checks what must survive. Calls may fail meanwhile.
async fn under_traffic(installation: &Installation<'_>, upgrade: impl FnOnce()) {
    let load = Load::start(&installation.agent);
    let revoked_load = Load::start(&installation.revoked_agents[0]);
    upgrade();
    wait_until_all_pods_run(installation.namespace, &image());
    until_served(&installation.agent).await;
    let ((acknowledged, _), (let_through, _)) = (load.stop().await, revoked_load.stop().await);
    assert_eq!(let_through, [""; 0], "calls under a revoked grant");

    let stopped_at = Time::now();
    installation.assert_state_survived().await;
    installation.assert_export_has(&acknowledged, stopped_at);
}

/// Every change of a gateway pod, in the order in which the API server stored them.
struct PodHistory(Server);

impl PodHistory {
    fn record(namespace: &Namespace) -> Self {
        let line = r#"{.metadata.name} {.spec.containers[0].image} {.status.phase}{"\n"}"#;
        let mut watch = namespace.kubectl(&format!("get {GATEWAY_PODS} --watch"));
        let mut watch = Server::spawn(watch.arg(format!("--output=jsonpath={line}")));
        watch.wait_for_output("Running");
        Self(watch)
    }

    /// Checks that `count` pods of `old_image` had exited with 0 before any other pod was created.
    fn assert_old_pods_ended_first(&self, old_image: &str, count: usize) {
        let (history, mut phases) = (self.0.output(), BTreeMap::new());
        let changes = history.lines().map(|line| line.split(' ').collect::<Vec<_>>());
        let mut changes = changes.peekable();
        while let Some(change) = changes.next_if(|change| change[1] == old_image) {
            phases.insert(change[0], change[2]);
        }
        assert!(changes.peek().is_some(), "no new pod was seen:\n{history}");
        assert_eq!(Vec::from_iter(phases.into_values()), vec!["Succeeded"; count], "{history}");
    }
}

/// The one pod of a gateway on SQLite is away while it is replaced.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_upgrade_on_volumes_loses_no_receipt_revocation_approval_or_key() {
    let namespace = Namespace::alone("upgrade-volumes");
    let (release, released_image) = (Release::remember(&namespace), install_last_release());
    namespace.apply_examples(&["refunds/log.yaml"]);
    let installation = Installation::create(&namespace, json!({}), &released_image).await;
    under_traffic(&installation, || drop(release.upgrade("").ok())).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_upgrade_on_postgres_ends_the_old_gateways_first_and_later_rollouts_fail_no_call() {
    let (namespace, postgres) = (Namespace::alone("upgrade-postgres"), Postgres::start());
    let (_relay, uri) = Relay::to_postgres(&postgres).await;
    let (release, released_image) = (Release::remember(&namespace), install_last_release());
    let (log, policy) = use_postgres(&namespace, &uri);
    namespace.apply(&log);
    let policy = json!({"store": policy["store"]});
    let installation = Installation::create(&namespace, policy, &released_image).await;
    // This is how an autoscaler sets the number of replicas.
    namespace.kubectl(&format!("scale {DEPLOYMENT} --replicas {REPLICAS}")).ok();
    wait_for_rollout(&namespace);

    let history = PodHistory::record(&namespace);
    under_traffic(&installation, || {
        release.upgrade("").ok();
        wait_for_spec(&namespace, "/template/spec/containers/0/image", &image());
        kubectl(&format!("-n {OPERATOR_NAMESPACE} delete pods --all")).ok();
    })
    .await;
    history.assert_old_pods_ended_first(&released_image, REPLICAS);
    let restarts = gateway_instances(&namespace).into_iter().map(|(_, restarts)| restarts);
    assert_eq!(Vec::from_iter(restarts), [0; REPLICAS]);

    let load = Load::start(&installation.agent);
    namespace.patch(POLICY, &json!({"spec": {"pod": {"labels": {"edited": "yes"}}}}));
    wait_for_spec(&namespace, "/template/metadata/labels/edited", "yes");
    wait_for_rollout(&namespace);
    load.finish().await;
}

fn wait_for_spec(namespace: &Namespace, pointer: &str, value: &str) {
    wait_until(&format!("the gateway's {pointer} is {value}"), || {
        (namespace.get(DEPLOYMENT)["spec"].pointer(pointer)? == value).then_some(())
    });
}

fn wait_for_rollout(namespace: &Namespace) {
    namespace.kubectl(&format!("rollout status {DEPLOYMENT} --timeout=180s")).ok();
}
