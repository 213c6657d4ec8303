//! How soon the operator and a gateway act on a change, on the real cluster.

use std::collections::HashSet;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use custody_e2e::cluster::{Namespace, OPERATOR_NAMESPACE, example, kubectl};
use custody_e2e::{Agent, Server, WAIT_TIMEOUT, binary, repository};
use custody_evidence::encoding::from_base64;
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::Method;
use serde_json::{Value, json};

use crate::table::{Table, Target, round};

const SAMPLES: f64 = 100.0;
const MANY_GRANTS: f64 = 5000.0;
const CREATORS: usize = 16;
const POLL: Duration = Duration::from_millis(2);

/// Runs this program again inside the cluster's network, where it measures.
pub fn on_cluster(scale: f64) -> anyhow::Result<()> {
    let program = binary("custody-bench");
    let mut command = Command::new(repository("e2e/with-cluster"));
    command.arg(program.parent().context("a program has a directory")?).arg(&program);
    ensure!(command.args(["--in-cluster", "--scale", &scale.to_string()]).status()?.success());
    Ok(())
}

/// The API server through `kubectl proxy`, so that no figure holds the start of a `kubectl`.
struct ApiProxy {
    namespace: Namespace,
    proxy: Server,
    client: reqwest::Client,
}

pub async fn measure(table: &Table, scale: f64) -> anyhow::Result<()> {
    let namespace = Namespace::new("bench");
    let files =
        ["log", "shop", "rules", "policy", "grant"].map(|name| format!("refunds/{name}.yaml"));
    namespace.apply_examples(&files.each_ref().map(String::as_str));
    namespace.wait_ready("custodypolicy/refunds agentgrant/support-agent");
    let agent = namespace.agent("support-agent");
    until(async || refund(&agent, 1).await == Some(true)).await?;
    let (proxy, client) = (
        Server::start(&mut kubectl("proxy --port 0")),
        custody_plumbing::http::client(None)?.build()?,
    );
    let proxy = ApiProxy { namespace, proxy, client };

    let (mut granted, mut revoked, mut edited) = (Vec::new(), Vec::new(), Vec::new());
    for number in 0..(SAMPLES * scale).ceil() as u64 {
        let (grant, revocation) = proxy.grant_and_revoke(&format!("sample-{number}")).await?;
        granted.push(grant);
        revoked.push(revocation);
        edited.push(proxy.lower_the_limit(&agent, 90_000 - number).await?);
    }
    p99(table, "Operator: revocation, to its effect on a call", revoked, 100.0);
    p99(table, "Operator: policy edit, to its effect on a call", edited, 100.0);
    p99(table, "Operator: new grant, apply to first call", granted, 1000.0);
    proxy.many_grants(table, (MANY_GRANTS * scale).ceil() as usize).await
}

impl ApiProxy {
    async fn grant_and_revoke(&self, name: &str) -> anyhow::Result<(Duration, Duration)> {
        let began = Instant::now();
        self.create_grant(name).await?;
        let (path, mut secret) = (self.core(&format!("secrets/{name}-grant")), Value::Null);
        until(async || {
            self.send(Method::GET, &path, None).await.map(|found| secret = found).is_ok()
        })
        .await?;
        let text = |key: &str| {
            anyhow::Ok(String::from_utf8(from_base64(
                secret["data"][key].as_str().context("no such key")?,
            )?)?)
        };
        let agent = Agent::new(self.namespace.reach(&text("url")?), text("token")?);
        until(async || refund(&agent, 1).await == Some(true)).await?;
        let granted = began.elapsed();

        let (began, patch) = (Instant::now(), json!({"status": {"revoked": true}}));
        self.send(Method::PATCH, &self.grants(&format!("/{name}/status")), Some(patch)).await?;
        until(async || agent.refusal().await.is_some()).await?;
        Ok((granted, began.elapsed()))
    }

    async fn lower_the_limit(&self, agent: &Agent, limit: u64) -> anyhow::Result<Duration> {
        let manifest = example("refunds/rules.yaml").replace("100000", &limit.to_string());
        let (_, rules) = manifest.split_once("policy.cedar: |").context("the example has rules")?;
        let (began, patch) = (Instant::now(), json!({"data": {"policy.cedar": rules}}));
        self.send(Method::PATCH, &self.core("configmaps/refund-rules"), Some(patch)).await?;
        until(async || refund(agent, limit + 1).await == Some(false)).await?;
        Ok(began.elapsed())
    }

    async fn many_grants(&self, table: &Table, count: usize) -> anyhow::Result<()> {
        let began = Instant::now();
        let creations = stream::iter(0..count)
            .map(async |number| self.create_grant(&format!("many-{number}")).await);
        creations.buffer_unordered(CREATORS).try_collect::<()>().await?;
        let created = began.elapsed().as_secs_f64();
        self.until_ready(count).await?;
        let ready = began.elapsed().as_secs_f64();
        let measured = format!("created in {} s, Ready after {} s", round(created), round(ready));
        let name = format!("Operator: {count} grants Ready");
        table.row(&name, measured, ready / created, "x their creation", Target::AtMost(4.0));

        let node = self.namespace.get("pod/refunds-gateway-0")["spec"]["nodeName"].take();
        let path = format!(
            "/api/v1/nodes/{}/proxy/stats/summary",
            node.as_str().context("the pod has a node")?
        );
        // The kubelet samples every 10 to 15 seconds.
        tokio::time::sleep(Duration::from_secs(20)).await;
        let summary = self.send(Method::GET, &path, None).await?;
        let megabytes = |namespace: &str, prefix: &str| {
            let is_it = |pod: &&Value| {
                pod["podRef"]["namespace"] == namespace
                    && pod["podRef"]["name"].as_str().is_some_and(|name| name.starts_with(prefix))
            };
            let bytes =
                summary["pods"].as_array()?.iter().find(is_it)?["memory"]["rssBytes"].as_f64();
            bytes.map(|bytes| bytes / 1e6)
        };
        let operator = megabytes(OPERATOR_NAMESPACE, "custody-operator")
            .context("no figure for the operator")?;
        let gateway = megabytes(&self.namespace.name, "refunds-gateway")
            .context("no figure for the gateway")?;
        let (name, measured) = (
            format!("Operator: memory with {count} grants"),
            format!("the gateway has {} MB", round(gateway)),
        );
        table.row(&name, measured, operator, "MB", Target::AtMost(100.0));
        Ok(())
    }

    /// It watches, since listing thousands of grants again and again would slow what is measured.
    async fn until_ready(&self, count: usize) -> anyhow::Result<()> {
        let mut ready = HashSet::new();
        // The API server ends a watch that falls behind.
        while ready.len() < count {
            self.watch_ready(&mut ready, count).await?;
        }
        Ok(())
    }

    async fn watch_ready(&self, ready: &mut HashSet<String>, count: usize) -> anyhow::Result<()> {
        let url = self.proxy.url(&self.grants("?watch&resourceVersion=0"));
        let (mut events, mut unread) = (self.client.get(url).send().await?, Vec::new());
        while ready.len() < count
            && let Some(chunk) = tokio::time::timeout(WAIT_TIMEOUT, events.chunk()).await??
        {
            unread.extend(chunk);
            let whole = unread.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
            for event in serde_json::Deserializer::from_slice(unread.drain(..whole).as_slice())
                .into_iter::<Value>()
            {
                let grant = event?["object"].take();
                let name = grant["metadata"]["name"].as_str().unwrap_or_default();
                if name.starts_with("many-")
                    && grant["status"]["conditions"][0]["reason"] == "Active"
                {
                    ready.insert(name.to_owned());
                }
            }
        }
        Ok(())
    }

    async fn create_grant(&self, name: &str) -> anyhow::Result<()> {
        let spec = json!({"policyRef": {"name": "refunds"}, "principal": "p", "agent": name, "scopes": ["stripe.refund"]});
        let grant = json!({"apiVersion": "custody.dev/v1alpha1", "kind": "AgentGrant", "metadata": {"name": name}, "spec": spec});
        self.send(Method::POST, &self.grants(""), Some(grant)).await.map(drop)
    }

    async fn send(&self, method: Method, path: &str, body: Option<Value>) -> anyhow::Result<Value> {
        let kind = if method == Method::PATCH {
            "application/merge-patch+json"
        } else {
            "application/json"
        };
        let request =
            self.client.request(method, self.proxy.url(path)).header("content-type", kind);
        let body = body.map(|body| body.to_string()).unwrap_or_default();
        Ok(request.body(body).send().await?.error_for_status()?.json().await?)
    }

    fn core(&self, rest: &str) -> String {
        format!("/api/v1/namespaces/{}/{rest}", self.namespace.name)
    }

    fn grants(&self, rest: &str) -> String {
        format!("/apis/custody.dev/v1alpha1/namespaces/{}/agentgrants{rest}", self.namespace.name)
    }
}

/// Whether a refund is made; `None` if the agent is turned away, or gets no answer.
async fn refund(agent: &Agent, amount: u64) -> Option<bool> {
    let call = json!({"name": "stripe.refund", "arguments": {"customer_id": "cust_123", "amount": amount}});
    let (_, answer) = agent.request("tools/call", call).await.ok()?;
    answer["result"].is_object().then(|| answer["result"]["isError"] != true)
}

async fn until(mut holds: impl AsyncFnMut() -> bool) -> anyhow::Result<()> {
    let began = Instant::now();
    while !holds().await {
        ensure!(began.elapsed() < WAIT_TIMEOUT, "a change took no effect");
        tokio::time::sleep(POLL).await;
    }
    Ok(())
}

/// Each time runs from before the request to the API server until after the call's answer.
fn p99(table: &Table, name: &str, mut times: Vec<Duration>, at_most: f64) {
    times.sort();
    let at =
        |share: f64| times[(times.len() as f64 * share).ceil() as usize - 1].as_secs_f64() * 1000.0;
    let measured = format!("median {} ms of {}", round(at(0.5)), times.len());
    table.row(name, measured, at(0.99), "ms p99", Target::AtMost(at_most));
}
