//! Prometheus and an OTLP receiver, as a platform team would point them at us.

use std::fs;
use std::process::Command;

use custody_e2e::cluster::{Namespace, OPERATOR_NAMESPACE, TEST_HOST, kubectl};
use custody_e2e::{Run, Server, eventually, fetch, free_port, installed, repository};
use serde_json::{Value, json};

use crate::cluster::refunds_example::*;

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";

fn chart_file(name: &str) -> std::path::PathBuf {
    repository("charts/custody-operator/files").join(name)
}

/// Picks ports and labels series as the chart's PodMonitors do. Debian's Prometheus is built without
/// Kubernetes discovery, so it is given the pods' addresses.
fn start_prometheus(namespace: &Namespace) -> (Server, String) {
    let job = |home: &str, honor_labels: bool| {
        let pods: Value =
            serde_json::from_str(&kubectl(&format!("get pods -n {home} -o json")).ok()).unwrap();
        let target = |pod: &Value| {
            let mut ports = pod["spec"]["containers"][0]["ports"].as_array()?.iter().rev();
            let port = ports.find(|port| port["name"] == "metrics" || port["name"] == "http")?;
            let address = format!("{}:{}", pod["status"]["podIP"].as_str()?, port["containerPort"]);
            Some(
                json!({"targets": [address], "labels": {"namespace": home, "pod": pod["metadata"]["name"]}}),
            )
        };
        let targets: Vec<_> = pods["items"].as_array().unwrap().iter().filter_map(target).collect();
        json!({"job_name": home, "honor_labels": honor_labels, "static_configs": targets})
    };
    let config = json!({
        "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
        "rule_files": [chart_file("alerts.yaml")],
        "scrape_configs": [job(&namespace.name, false), job(OPERATOR_NAMESPACE, true)],
    });
    fs::write(namespace.path("prometheus.json"), config.to_string()).unwrap();
    let address = format!("127.0.0.1:{}", free_port());
    let mut command = Command::new(installed("prometheus/usr/bin/prometheus"));
    command
        .current_dir(namespace.path(""))
        .args(["--config.file=prometheus.json", "--storage.tsdb.path=data"]);
    let mut server = Server::spawn(command.args(["--web.listen-address", &address]));
    server.wait_for_output("ready to receive web requests");
    (server, format!("http://{address}/api/v1/query"))
}

async fn query(api: &str, expression: &str) -> Vec<Value> {
    let url = reqwest::Url::parse_with_params(api, [("query", expression)]).unwrap();
    let answer: Value = serde_json::from_str(&fetch(url.as_str()).await).unwrap();
    answer["data"]["result"].as_array().unwrap_or_else(|| panic!("{expression}: {answer}")).clone()
}

/// Every metric that `text` names.
fn metrics_in(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c != '_' && !c.is_ascii_alphanumeric())
        .filter(|word| word.starts_with("custody_"))
}

#[tokio::test]
async fn prometheus_scrapes_every_pod_and_each_query_of_the_dashboard_has_data() {
    let namespace = Namespace::new("metrics");
    namespace.apply_examples(&["refunds/witness.yaml"]);
    // Nothing listens at this collector, which must show in a metric and cost no call.
    let otel = json!({"url": format!("http://{TEST_HOST}:{}", free_port())});
    let agent = deploy(&namespace, json!({"otel": otel})).await;
    namespace.wait_ready("witness/audit");
    let (_prometheus, api) = start_prometheus(&namespace);
    let stranger = custody_e2e::Agent::new(namespace.secret("support-agent-grant", "url"), "wrong");

    let dashboard: Value =
        serde_json::from_slice(&fs::read(chart_file("dashboard.json")).unwrap()).unwrap();
    let targets = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|panel| panel["targets"].as_array());
    let of_panels = targets.flatten().map(|target| {
        let expression = target["expr"].as_str().unwrap();
        expression.replace("$namespace", &namespace.name).replace("$__rate_interval", "1m")
    });
    let alerts = fs::read_to_string(chart_file("alerts.yaml")).unwrap();
    for expression in of_panels.chain(metrics_in(&alerts).map(str::to_owned)) {
        eventually(&format!("{expression} has data"), async || {
            if query(&api, &expression).await.iter().any(|series| series["value"][1] != "NaN") {
                return Some(());
            }
            assert!(
                !refund(&agent, 1).await.is_error() && refund(&agent, 999_999).await.is_error()
            );
            stranger.refusal().await.and(None)
        })
        .await;
    }
    let up = format!("up{{namespace=\"{}\"}} == 1", namespace.name);
    eventually("the gateway, log, signer and witness are up", async || {
        (query(&api, &up).await.len() == 4).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_receiver_gets_spans_over_grpc_and_over_http() {
    let namespace = Namespace::new("otlp");
    let start = |flags: &[&str]| {
        let mut sink = Command::new(installed("otlp/bin/otelsink"));
        Server::spawn(sink.args(flags).env("PYTHONUNBUFFERED", "1"))
    };
    let (grpc, http) = (start(&[]), start(&["--http"]));
    let env = json!([
        {"name": "OTEL_EXPORTER_OTLP_ENDPOINT", "value": format!("http://{TEST_HOST}:4317")},
        {"name": "OTEL_EXPORTER_OTLP_PROTOCOL", "value": "grpc"},
        {"name": "OTEL_SERVICE_NAME", "value": "from-the-environment"},
    ]);
    let agent = deploy(&namespace, json!({"pod": {"env": env}})).await;
    let spans_reach = async |sink: &Server, service: &str| {
        let meta = json!({"traceparent": format!("00-{TRACE}-00f067aa0ba902b7-01")});
        let call = json!({"name": "stripe.refund", "arguments": {"customer_id": "cust_123", "amount": 1}, "_meta": meta});
        let mut receipts = Vec::new();
        let span = eventually("the receiver has a span", async || {
            receipts.push(agent.call_with(call.clone()).await.receipt().to_owned());
            sink.output()
                .lines()
                .find(|line| receipts.iter().any(|id| line.contains(id)))
                .map(str::to_owned)
        })
        .await;
        // The receiver prints ids in base64.
        let trace = custody_evidence::encoding::base64(
            u128::from_str_radix(TRACE, 16).unwrap().to_be_bytes(),
        );
        assert!(
            span.contains(&trace)
                && span.contains(service)
                && span.contains("agent_custody.log.leaf_index"),
            "{span}"
        );
    };
    spans_reach(&grpc, "from-the-environment").await;

    let otel = json!({"url": format!("http://{TEST_HOST}:4318"), "protocol": "http/protobuf", "serviceName": "from-the-spec"});
    namespace.patch(POLICY, &json!({"spec": {"otel": otel}}));
    spans_reach(&http, "from-the-spec").await;
}
