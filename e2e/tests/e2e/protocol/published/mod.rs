//! Nothing is lost through the gateway. In each row of the table, the official client runs the
//! same scenarios with published servers, first directly and then through a gateway, and must be
//! told the same. The scenarios are in `peers/mcp/scenarios.ts`.

mod servers;
mod transcript;

use custody_e2e::{Answer, Run, binary};
use serde::Serialize;

use super::sessions::{grant_from, serve_pages};
use super::*;
use servers::*;
use transcript::Transcript;

/// The client's root, in the site. Each run starts by emptying it.
const WORKSPACE: &str = "workspace";

const EVERYTHING: &[&str] = &[
    "everythingTools",
    "everythingResources",
    "everythingPrompts",
    "everythingErrors",
    "everythingLogs",
    "everythingForm",
    "everythingQuestions",
    "everythingTasks",
];
/// The modern revision has no `logging/setLevel`, and its tasks are an extension.
const EVERYTHING_IN_BOTH_ERAS: &[&str] = &[
    "everythingTools",
    "everythingResources",
    "everythingPrompts",
    "everythingErrors",
    "everythingForm",
];
const SHOP: &[&str] = &["fastmcp", "fastmcpState"];

macro_rules! table {
    ($($name:ident: $client:ident, $front:ident, $($server:ident $scenarios:expr),+;)+) => {$(
        #[tokio::test(flavor = "multi_thread")]
        async fn $name() {
            let site = Site::default();
            let upstreams = [$(($server(&site), &$scenarios[..])),+];
            compare(site, Client::$client, Front::$front, &upstreams).await;
        }
    )+};
}

table! {
    everything_over_stdio:          Legacy, Stdio, everything EVERYTHING;
    everything_over_http_and_back:  Legacy, Http,  remote_everything EVERYTHING;
    everything_for_a_modern_client: Modern, Http,  everything EVERYTHING_IN_BOTH_ERAS;
    everything_through_connect:     Legacy, Connect, remote_everything EVERYTHING;
    questions_through_connect:      Modern, Connect, remote_everything EVERYTHING_IN_BOTH_ERAS;
    filesystem_by_roots_over_stdio: Legacy, Stdio, filesystem ["filesystem"];
    filesystem_by_roots_over_http:  Legacy, Http,  filesystem_with_roots ["filesystem"];
    filesystem_for_two_windows:     Legacy, OneCaller, filesystem ["twoWindows"];
    memory_for_a_legacy_client:     Legacy, Http,  memory ["memory"];
    memory_for_a_modern_client:     Modern, Stdio, memory ["memory"];
    git_for_a_legacy_client:        Legacy, Stdio, git ["git"];
    git_for_a_modern_client:        Modern, Http,  git ["git"];
    playwright_with_two_callers:    Legacy, Http,  playwright ["playwright"];
    fastmcp_2_with_two_callers:     Legacy, Http,  fastmcp_2 SHOP;
    fastmcp_4_with_two_callers:     Legacy, Http,  fastmcp_4 SHOP;
    fastmcp_4_for_a_modern_client:  Modern, Http,  fastmcp_4 ["fastmcp"];
    several_upstreams_at_once:      Legacy, Http,
        remote_everything EVERYTHING, memory ["memory"], git ["git"], fastmcp_4 SHOP;
}

#[derive(Clone, Copy, Serialize)]
enum Client {
    #[serde(rename = "legacy")]
    Legacy,
    /// It falls back to a legacy revision if the server speaks no other.
    #[serde(rename = "auto")]
    Modern,
}

/// How the client reaches the gateway.
#[derive(Clone, Copy)]
enum Front {
    Stdio,
    /// With two callers.
    Http,
    /// Over HTTP, with two clients of one caller.
    OneCaller,
    /// Through `custody connect`.
    Connect,
}

impl Front {
    fn principals(self) -> &'static [&'static str] {
        match self {
            Self::Stdio | Self::Connect => &["ada"],
            Self::OneCaller => &["ada", "ada"],
            Self::Http => &["ada", "bob"],
        }
    }
}

async fn compare(mut site: Site, client: Client, front: Front, upstreams: &[(Upstream, &[&str])]) {
    let job =
        json!({"mode": client, "directory": site.path(WORKSPACE), "pages": serve_pages().await});
    let direct: Vec<_> = (upstreams.iter())
        .map(|(it, scenarios)| {
            run(&job, &vec![it.config.clone(); front.principals().len()], scenarios)
        })
        .collect();

    let built_in = |(upstream, _): &(Upstream, _)| {
        ["resources.read", "prompts.get"].map(|tool| format!("{}/{tool}", upstream.name()))
    };
    let built_in: Vec<_> = upstreams.iter().flat_map(built_in).collect();
    let tools = direct.iter().flat_map(Transcript::tools);
    let scopes: Vec<_> = tools.chain(built_in.iter().map(String::as_str)).collect();
    use_upstreams(&mut site, upstreams.iter().map(|(it, _)| it.config.clone()).collect());
    let (gateway, endpoints) = start_gateway(&mut site, front, &scopes);
    let scenarios: Vec<_> = upstreams.iter().flat_map(|(_, it)| it.iter().copied()).collect();
    let through = run(&job, &endpoints, &scenarios);
    assert!(gateway.is_none_or(|mut gateway| gateway.terminate().success()));

    assert_eq!(through.era == "modern", matches!(client, Client::Modern));
    through.assert_equals(&direct);
    assert_answers_have_receipts(&site, &through);
}

/// Returns the gateway, unless the client starts it, and how each caller reaches it.
fn start_gateway(site: &mut Site, front: Front, scopes: &[&str]) -> (Option<Server>, Vec<Value>) {
    let bearers: Vec<_> =
        front.principals().iter().map(|it| grant_from(it, scopes, site)).collect();
    match front {
        Front::Stdio => {
            site.write("gateway.json", site.config.to_string());
            let args = json!(["gateway", "--config", site.path("gateway.json")]);
            (None, vec![json!({"command": binary("custody"), "args": args})])
        }
        Front::Connect => {
            let (gateway, _) = site.gateway();
            let args = json!([
                "connect",
                "--url",
                gateway.url("/mcp"),
                "--token-file",
                site.path("grant.json")
            ]);
            (Some(gateway), vec![json!({"command": binary("custody"), "args": args})])
        }
        Front::Http | Front::OneCaller => {
            let (gateway, _) = site.gateway();
            let endpoint = |bearer| json!({"url": gateway.url("/mcp"), "bearer": bearer});
            let endpoints = bearers.iter().map(endpoint).collect();
            (Some(gateway), endpoints)
        }
    }
}

/// Runs the scenarios with one caller for each endpoint.
fn run(job: &Value, endpoints: &[Value], scenarios: &[&str]) -> Transcript {
    let mut job = job.clone();
    (job["endpoints"], job["scenarios"]) = (endpoints.into(), scenarios.into());
    let output = custody_e2e::node("mcp/transcript.ts").input(job.to_string()).ok();
    serde_json::from_str(&output).unwrap()
}

/// Each call, read, prompt and result of a task names its receipt, which the outside verifier accepts.
fn assert_answers_have_receipts(site: &Site, through: &Transcript) {
    let mut count = 0;
    for step in through.steps.iter().filter(|step| step["result"].is_object()) {
        let tool = match step["method"].as_str().unwrap() {
            "tools/call" => step["params"]["name"].as_str().unwrap(),
            "tasks/result" => "simulate-research-query",
            "resources/read" => "/resources.read",
            "prompts/get" => "/prompts.get",
            _ => continue,
        };
        let receipt = site.receipt(Answer(step["result"].clone()).receipt());
        assert!(receipt["tool"]["name"].as_str().unwrap().ends_with(tool), "{step}\n{receipt}");
        count += 1;
    }
    assert_outside_verifier_accepts(site, count);
}
