//! Claude Code and Codex call a tool through the gateway, because a mock model tells them to.

use std::fs;
use std::process::Stdio;

use custody_e2e::{Run, SHOP_TOKEN, binary};

use super::*;

/// Makes the command that gives a host one prompt. Its arguments are the model and the MCP server.
type Host = fn(&Site, &Server, &Value) -> Command;

/// A host with a home of its own. Its proxy is the mock model, which forwards nothing, so the host
/// reaches nothing but loopback.
fn isolated(program: &str, site: &Site, model: &Server) -> Command {
    let home = site.path("home");
    fs::create_dir_all(&home).unwrap();
    let mut command = Command::new(repository("e2e/peers/hosts/node_modules/.bin").join(program));
    command.current_dir(&home).stdin(Stdio::null()).env_clear().env("HOME", home);
    command.env("PATH", format!("{}:/usr/bin:/bin", installed("node/bin").display()));
    command.envs(["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, model.url(""))));
    command.env("NO_PROXY", "127.0.0.1");
    command
}

fn claude_code(site: &Site, model: &Server, server: &Value) -> Command {
    let mut server = server.clone();
    if server["url"].is_string() {
        server["type"] = "http".into();
        server["headers"] = json!({"Authorization": format!("Bearer {}", site.bearer)});
    }
    let mut command = isolated("claude", site, model);
    command
        .env("ANTHROPIC_BASE_URL", model.url(""))
        .env("ANTHROPIC_API_KEY", "mock")
        .env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
        .args(["--print", "Refund the customer", "--bare", "--allowedTools", "mcp__custody"])
        .args(["--strict-mcp-config", "--mcp-config"])
        .arg(json!({"mcpServers": {"custody": server}}).to_string());
    command
}

fn codex(site: &Site, model: &Server, server: &Value) -> Command {
    // These strings and lists are written the same way in JSON and in TOML.
    let transport = match &server["url"] {
        Value::Null => format!(
            "command = {}\nargs = {}\nenv.SHOP_TOKEN = {}",
            server["command"], server["args"], server["env"]["SHOP_TOKEN"]
        ),
        url => format!("url = {url}\nbearer_token_env_var = 'CUSTODY_TOKEN'"),
    };
    let config = format!(
        "model = 'mock'
        model_provider = 'mock'
        model_providers.mock = {{name = 'mock', base_url = '{}'}}
        check_for_update_on_startup = false
        analytics.enabled = false
        features.plugins = false
        [mcp_servers.custody]
        required = true
        startup_timeout_sec = 120
        default_tools_approval_mode = 'approve'
        {transport}",
        model.url("/v1")
    );
    let mut command = isolated("codex", site, model);
    fs::create_dir_all(site.path("home/.codex")).unwrap();
    site.write("home/.codex/config.toml", config);
    command.env("CUSTODY_TOKEN", &site.bearer);
    command.args(["exec", "--strict-config", "--skip-git-repo-check", "Refund the customer"]);
    command
}

async fn assert_refunds_over_both_transports(host: Host) {
    let (site, model) = (Site::default(), Server::start(&mut custody_e2e::node("hosts/model.ts")));
    let (mut gateway, agent) = site.gateway();
    wait_for_tools(&agent, 2).await;
    let said = host(&site, &model, &json!({"url": gateway.url("/mcp")})).ok();
    assert!(said.starts_with("The tool said") && said.contains("re_1"), "{said}");
    assert!(gateway.terminate().success());

    let args = json!(["gateway", "--config", site.path("gateway.json")]);
    let child =
        json!({"command": binary("custody"), "args": args, "env": {"SHOP_TOKEN": SHOP_TOKEN}});
    let said = host(&site, &model, &child).ok();
    assert!(said.starts_with("The tool said") && said.contains("re_2"), "{said}");

    assert_eq!(site.reached_shop("stripe.refund").await.len(), 2);
    assert_eq!(recorded_tools(&site), ["stripe.refund"; 2]);
    assert_outside_verifier_accepts(&site, 2);
}

#[tokio::test]
async fn claude_code_makes_a_call() {
    assert_refunds_over_both_transports(claude_code).await;
}

#[tokio::test]
async fn codex_makes_a_call() {
    assert_refunds_over_both_transports(codex).await;
}
