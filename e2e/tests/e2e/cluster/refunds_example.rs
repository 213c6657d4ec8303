//! Deploys examples/refunds, calls it as an agent, and fetches and verifies its receipts.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use custody_e2e::cluster::Namespace;
use custody_e2e::{
    Agent, Answer, Run, assert_python_verifies, eventually, installed, repository, wait_until,
};
use custody_evidence::receipt::Bundle;
use serde_json::{Value, json};

pub const POLICY: &str = "custodypolicy/refunds";
pub const GATEWAY_PODS: &str = "pods -l app.kubernetes.io/component=gateway";

/// The example's files, except for the policy and the witness.
pub const SUPPORTING_FILES: [&str; 4] =
    ["refunds/log.yaml", "refunds/shop.yaml", "refunds/rules.yaml", "refunds/grant.yaml"];

/// Runs the example without its witness, with `spec` merged into its policy.
pub async fn deploy(namespace: &Namespace, spec: Value) -> Agent {
    namespace.apply_examples(&SUPPORTING_FILES);
    apply_policy(namespace, spec);
    ready_agent(namespace, "support-agent").await
}

pub fn apply_policy(namespace: &Namespace, spec: Value) {
    let mut patch = namespace.kubectl("patch --local --type=merge -o json -f");
    patch.arg(repository("examples/refunds/policy.yaml")).arg("-p");
    namespace.apply(&patch.arg(json!({"spec": spec}).to_string()).ok());
}

/// The manifest of a grant for refunds, with `more` merged into its spec.
pub fn grant(name: &str, more: Value) -> String {
    let mut spec =
        json!({"policyRef": {"name": "refunds"}, "principal": "user_456", "agent": name});
    spec["scopes"] = json!(["stripe.refund"]);
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let (version, metadata) = ("custody.dev/v1alpha1", json!({"name": name}));
    json!({"apiVersion": version, "kind": "AgentGrant", "metadata": metadata, "spec": spec})
        .to_string()
}

/// The holder of `grant`, once its refunds go through. Ready pods reach their Services a moment late.
pub async fn ready_agent(namespace: &Namespace, grant: &str) -> Agent {
    namespace.wait_ready(&format!("{POLICY} agentgrant/{grant}"));
    let agent = namespace.agent(grant);
    until_served(&agent).await;
    agent
}

pub async fn until_served(agent: &Agent) {
    eventually("a refund goes through", async || {
        try_refund(agent, 1)
            .await
            .ok()
            .filter(|answer| !answer.is_error() && !answer.is_log_pending())
    })
    .await;
}

pub async fn refund(agent: &Agent, amount: u64) -> Answer {
    try_refund(agent, amount).await.unwrap()
}

/// The error is the status and the body of a refusal, or why there was no answer.
pub async fn try_refund(agent: &Agent, amount: u64) -> Result<Answer, String> {
    let arguments = json!({"customer_id": "cust_123", "amount": amount});
    match agent
        .request("tools/call", json!({"name": "stripe.refund", "arguments": arguments}))
        .await
    {
        Ok((_, mut body)) if body["result"].is_object() => Ok(Answer(body["result"].take())),
        Ok((status, body)) => Err(format!("{status} {body}")),
        Err(error) => Err(format!("{error:?}")),
    }
}

/// Waits until the agent is turned away with a reason that holds `words`.
pub async fn until_refused(agent: &Agent, words: &str) {
    eventually(&format!("the agent is refused as {words:?}"), async || {
        try_refund(agent, 1).await.err().filter(|why| why.starts_with("403") && why.contains(words))
    })
    .await;
}

/// How long `work` takes.
pub async fn timed(work: impl Future) -> Duration {
    let began = Instant::now();
    work.await;
    began.elapsed()
}

/// The amounts of the refunds that reached the shop with its credential.
pub fn refunds_seen(namespace: &Namespace) -> Vec<u64> {
    let path = format!("/api/v1/namespaces/{}/services/shop:8080/proxy/ledger", namespace.name);
    let ledger: Value =
        serde_json::from_str(&namespace.kubectl(&format!("get --raw {path}")).ok()).unwrap();
    let requests = ledger["requests"].as_array().unwrap().iter();
    requests.filter_map(|request| request["args"]["amount"].as_u64()).collect()
}

/// What examples/refunds/agent.py prints, given only the `mcp.json` of the grant's Secret.
pub fn python_agent(namespace: &Namespace, grant: &str, amounts: &[&str]) -> String {
    let secret = format!("{grant}-grant");
    let (config, url) = (namespace.secret(&secret, "mcp.json"), namespace.secret(&secret, "url"));
    fs::write(namespace.path("mcp.json"), config.replace(&url, &namespace.reach(&url))).unwrap();
    let mut python = Command::new(installed("python/bin/python"));
    python
        .arg(repository("examples/refunds/agent.py"))
        .arg(namespace.path("mcp.json"))
        .args(amounts)
        .ok()
}

/// The rows of `custody receipts list` with these flags.
pub fn receipts(namespace: &Namespace, flags: &str) -> Vec<Value> {
    serde_json::from_str(&namespace.custody(&format!("receipts list -o json {flags}")).ok())
        .unwrap()
}

/// Gets receipts and keys out of the cluster, and checks them with both verifiers.
pub fn verify(namespace: &Namespace, ids: &[&str]) -> Vec<PathBuf> {
    let get = format!("receipts get {} --out receipts", ids.join(" "));
    wait_until("the receipts are logged", || {
        let run = namespace.custody(&get).finish();
        assert!(run.code == 0 || run.stderr.contains("log"), "{run:?}");
        (run.code == 0).then_some(())
    });
    namespace.custody("trust export --out trust.json --pem-dir keys").ok();
    let files: Vec<_> =
        ids.iter().map(|id| namespace.path(&format!("receipts/{id}.json"))).collect();
    for file in &files {
        namespace.offline("verify --trust trust.json").arg(file).ok();
    }
    let flags = fs::read_dir(namespace.path("keys")).unwrap().filter_map(|key| {
        let path = key.unwrap().path();
        let (role, _) = path.file_name()?.to_str()?.split_once('-')?;
        (role != "witness").then(|| format!("--{role}-key={}", path.display()))
    });
    assert_python_verifies(&files, &flags.collect::<Vec<_>>());
    files
}

/// The predicate of the bundle in `file`.
pub fn predicate(file: &Path) -> Value {
    let bundle = Bundle::parse(fs::read(file).unwrap()).unwrap();
    serde_json::from_slice::<Value>(bundle.envelope.payload()).unwrap()["predicate"].take()
}

/// The uid and the restart count of each gateway pod.
pub fn gateway_instances(namespace: &Namespace) -> Vec<(Value, Value)> {
    let instance = |pod: &Value| {
        (
            pod["metadata"]["uid"].clone(),
            pod["status"]["containerStatuses"][0]["restartCount"].clone(),
        )
    };
    namespace.get(GATEWAY_PODS)["items"].as_array().unwrap().iter().map(instance).collect()
}

/// Deletes the gateway's pod, and waits until its successor is ready.
pub fn restart_gateway(namespace: &Namespace, flags: &str) {
    let before = gateway_instances(namespace);
    namespace.kubectl(&format!("delete {GATEWAY_PODS} {flags}")).ok();
    wait_until("there is a new gateway pod", || {
        gateway_instances(namespace).iter().any(|instance| !before.contains(instance)).then_some(())
    });
    namespace.wait_ready(GATEWAY_PODS);
}
