//! Each caller has its own session at published servers that keep state.

use std::future::pending;

use axum::Router;
use axum::extract::Path;
use axum::response::Html;
use axum::routing::get;
use custody_e2e::{Postgres, Run, Server, free_port};
use custody_evidence::grant::Claims;
use custody_plumbing::http::serve;
use tokio::net::TcpListener;

use super::*;

const BROWSER_TOOLS: [&str; 3] = ["browser_navigate", "browser_evaluate", "browser_close"];
/// This tool of `server-everything` flips a flag of the session, and names the session.
const TOGGLE: &str = "toggle-simulated-logging";

/// Issues a grant from `principal`, and returns the header that presents it.
pub fn grant_from(principal: &str, scopes: &[&str], site: &mut Site) -> String {
    site.grant_claims(Claims { principal: principal.into(), ..Site::claims(scopes) });
    site.bearer.clone()
}

/// The page has its own icon. A missing one would be reported in whichever answer came next.
fn page(title: &str) -> Html<String> {
    Html(format!("<title>{title}</title><link rel=icon href=data:,>"))
}

/// Serves a page at `/`, and one at `/login/NAME` that sets a cookie. Returns their origin.
pub async fn serve_pages() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let log_in = async |Path(name): Path<String>| {
        ([("set-cookie", format!("user={name}; Path=/"))], page("Signed in"))
    };
    let pages = Router::new().route("/", get(page("Start"))).route("/login/{name}", get(log_in));
    tokio::spawn(serve(listener, pages, None, pending()));
    origin
}

/// The arguments with which Node runs Playwright's server on the host's Chromium.
pub fn playwright_args(site: &Site) -> Vec<String> {
    let launch = json!({
        "executablePath": Command::new("which").arg("chromium").ok().trim(),
        "headless": true,
        "chromiumSandbox": !rustix::process::geteuid().is_root(),
        // No name resolves, so the browser reaches only the test's own pages.
        "args": ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
    });
    let browser = json!({"browserName": "chromium", "isolated": true, "launchOptions": launch});
    let config = json!({"browser": browser, "outputDir": site.path("playwright")});
    site.write("playwright.json", config.to_string());
    let program = repository("e2e/peers/playwright/node_modules/@playwright/mcp/cli.js");
    let args = [program, "--config".into(), site.path("playwright.json")];
    args.map(|arg| arg.display().to_string()).into()
}

async fn call_ok(agent: &Agent, tool: &str, arguments: Value) -> String {
    let answer = agent.call(tool, arguments).await;
    assert!(!answer.is_error(), "{answer:?}");
    answer.text().to_owned()
}

/// The path and the cookies of the page that the agent's browser shows.
async fn page_of(agent: &Agent) -> String {
    let function = "() => location.protocol == 'http:' ? location.pathname + ' ' + document.cookie : 'no page'";
    let text = call_ok(agent, "browser_evaluate", json!({"function": function})).await;
    let result = text.lines().skip_while(|line| *line != "### Result").nth(1);
    serde_json::from_str::<String>(result.expect(&text)).unwrap().trim_end().to_owned()
}

/// Ada signs in. Bob then opens the start page and closes the browser. Returns what Bob saw on
/// that page, and what Ada sees afterwards.
async fn browse_as_two_principals(site: &mut Site) -> [String; 2] {
    let origin = serve_pages().await;
    let bearers = ["ada", "bob"].map(|name| grant_from(name, &BROWSER_TOOLS, site));
    let (mut gateway, _) = site.gateway();
    let [ada, bob] = bearers.map(|bearer| Agent::new(gateway.url("/mcp"), bearer));
    wait_for_tools(&ada, BROWSER_TOOLS.len()).await;

    call_ok(&ada, "browser_navigate", json!({"url": format!("{origin}/login/ada")})).await;
    assert_eq!(page_of(&ada).await, "/login/ada user=ada");
    call_ok(&bob, "browser_navigate", json!({"url": origin})).await;
    let seen_by_bob = page_of(&bob).await;
    call_ok(&bob, "browser_close", json!({})).await;
    let seen_by_ada = page_of(&ada).await;
    assert!(gateway.terminate().success());
    [seen_by_bob, seen_by_ada]
}

async fn assert_browsers_are_separate_unless_shared(mut site: Site) {
    assert_eq!(browse_as_two_principals(&mut site).await, ["/", "/login/ada user=ada"]);
    // The same steps in one session show that this test would notice a leak.
    site.config["upstream"]["sessions"] = "shared".into();
    assert_eq!(browse_as_two_principals(&mut site).await, ["/ user=ada", "no page"]);
    assert_outside_verifier_accepts(&site, 12);
}

#[tokio::test(flavor = "multi_thread")]
async fn playwright_over_stdio_gives_each_principal_a_browser() {
    let mut site = Site::default();
    site.config["upstream"] = node_upstream("browser", playwright_args(&site).into());
    assert_browsers_are_separate_unless_shared(site).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn playwright_over_http_gives_each_principal_a_browser() {
    let (mut site, port) = (Site::default(), free_port().to_string());
    let mut command = node();
    command.args(playwright_args(&site)).args(["--host", "127.0.0.1", "--port", &port]);
    let mut playwright = Server::spawn(command.current_dir(site.path("")));
    playwright.wait_for_output("Listening on");
    site.config["upstream"] = json!({"url": format!("http://127.0.0.1:{port}/mcp")});
    assert_browsers_are_separate_unless_shared(site).await;
}

/// Flips the flag. Returns the id of the agent's session, and whether the flag is now set.
async fn toggle(agent: &Agent) -> (String, bool) {
    let text = call_ok(agent, TOGGLE, json!({})).await;
    let session = text.split_whitespace().skip_while(|word| *word != "session").nth(1);
    (session.expect(&text).to_owned(), text.starts_with("Started"))
}

#[tokio::test(flavor = "multi_thread")]
async fn replicas_on_postgres_use_one_session_for_each_caller() {
    let (mut site, postgres, upstream) =
        (Site::default(), Postgres::start(), everything_over_http());
    site.config["upstream"] = json!({"url": upstream.url("/mcp")});
    site.config["store"] = json!({"postgres": {"urlEnv": "DATABASE"}});
    let _log = Server::start(&mut site.use_remote_log());
    let [ada, bob] = ["ada", "bob"].map(|name| grant_from(name, &[TOGGLE], &mut site));
    let start = async || {
        let (replica, agent) =
            site.start(site.gateway_command().env("DATABASE", postgres.url("postgres")));
        wait_for_tools(&agent, 1).await;
        replica
    };
    let toggle_at = async |replica: &Server, bearer: &str| {
        toggle(&Agent::new(replica.url("/mcp"), bearer)).await
    };
    let (mut first, second) = (start().await, start().await);

    let (adas, is_set) = toggle_at(&first, &ada).await;
    assert!(is_set);
    let (bobs, is_set) = toggle_at(&second, &bob).await;
    assert!(is_set && bobs != adas);
    assert_eq!(toggle_at(&second, &ada).await, (adas.clone(), false));
    assert_eq!(toggle_at(&first, &bob).await, (bobs, false));

    first.kill();
    assert_eq!(toggle_at(&start().await, &ada).await, (adas, true));
}

/// Runs `custody dev` on a CustodyPolicy with this upstream. Returns the agents of two AgentGrants.
async fn start_dev(site: &Site, upstream: Value) -> (Server, [Agent; 2]) {
    let resource = |kind: &str, name: &str, spec: Value| {
        let metadata = json!({"name": name});
        json!({"apiVersion": "custody.dev/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec})
    };
    let cedar = json!({"inline": "permit (principal, action, resource);"});
    let policy = json!({"log": {"ref": {"name": "main"}}, "cedar": cedar, "upstreams": [upstream]});
    let [ada, bob] = ["ada", "bob"].map(|name| {
        let spec = json!({"policyRef": {"name": "tools"}, "principal": name, "agent": "helper", "scopes": [TOGGLE]});
        resource("AgentGrant", name, spec)
    });
    let policy = resource("CustodyPolicy", "tools", policy);
    site.write("resources.yaml", format!("{policy}\n---\n{ada}\n---\n{bob}\n"));
    let mut dev = Server::spawn(&mut site.command("dev -f resources.yaml --port 0"));
    dev.wait_for_output("Ctrl-C");
    let agents = ["ada", "bob"].map(|name| {
        let config = site.read(&format!(".custody/grants/{name}/mcp.json"));
        let config = &serde_json::from_str::<Value>(&config).unwrap()["mcpServers"]["tools"];
        let token = config["headers"]["Authorization"].as_str().unwrap().strip_prefix("Bearer ");
        Agent::new(config["url"].as_str().unwrap(), token.unwrap())
    });
    wait_for_tools(&agents[0], 1).await;
    (dev, agents)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_custody_policy_sets_the_sharing_bound_and_idle_time_of_sessions() {
    let server = everything_over_http();
    let upstream = |mut settings: Value| {
        settings["name"] = "everything".into();
        settings["mcp"] = json!({"url": server.url("/mcp")});
        settings
    };
    for (settings, is_shared) in [(json!({}), false), (json!({"sessions": "shared"}), true)] {
        let site = Site::default();
        let (_dev, [ada, bob]) = start_dev(&site, upstream(settings)).await;
        assert_eq!(toggle(&ada).await.0 == toggle(&bob).await.0, is_shared);
    }

    let site = Site::default();
    let bounded = json!({"maxSessions": 1, "sessionIdle": "5s"});
    let (_dev, [ada, bob]) = start_dev(&site, upstream(bounded)).await;
    toggle(&ada).await;
    let refused = bob.call(TOGGLE, json!({})).await;
    assert!(refused.is_error() && refused.text().contains("maxSessions"), "{refused:?}");
    eventually("Ada's idle session has ended", async || {
        (!bob.call(TOGGLE, json!({})).await.is_error()).then_some(())
    })
    .await;
}
