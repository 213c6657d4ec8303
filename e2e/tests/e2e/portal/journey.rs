use std::io::{self, Write};

use custody_e2e::{Run, Server, Site, eventually, fetch, node};
use serde_json::{Value, json};

use super::{Hosted, after, start_portal};

/// It has what a client must encode before it sends it.
const CLIENT_SECRET: &str = "a secret: 100% + more";

#[tokio::test]
async fn a_browser_registers_turns_on_totp_signs_on_and_mints_a_key_that_a_gateway_appends_with() {
    let (hosted, mut site) = (Hosted::new(), Site::default());
    let mut log = hosted.command("log --db-env DB --hash-only --port 0 --checkpoint-every 1 --key");
    let log = Server::start_after(log.arg(site.path("log.key")), "listens");
    let flags = format!("--open-registration --public-url {}", log.url("/"));
    let portal = start_portal(&mut hosted.portal_command(&flags));
    let provider = start_provider(&portal);
    let (input, mut go_on) = io::pipe().unwrap();
    let mut browser = Server::spawn(node("portal/journey.ts").arg(portal.url("")).stdin(input));

    browser.wait_for_output("registered\n");
    let issuer = format!("http://localhost:{}", provider.port());
    let client = "--oidc-client-id portal --oidc-secret-env CLIENT";
    let set = format!("sso set acme --domains acme.example --oidc-issuer {issuer} {client}");
    hosted.admin_command(&set).env("CLIENT", CLIENT_SECRET).ok();
    writeln!(go_on).unwrap();

    browser.wait_for_output(" end\n");
    let output = browser.output();
    let (key, setup) = after(&output, "minted ").trim_end_matches(" end").split_once(' ').unwrap();
    let head = append_three(&mut site, &log, key, setup).await;
    writeln!(go_on).unwrap();
    drop(go_on);

    assert!(browser.wait().success());
    let saw: Value = serde_json::from_str(after(&browser.output(), "saw ")).unwrap();
    let size = head["treeSize"].to_string();
    assert_eq!(
        (&saw["used"], &saw["size"], &saw["root"]),
        (&json!(size), &json!(size), &head["rootHash"])
    );

    let command = saw["command"].as_str().unwrap().strip_prefix("custody ").unwrap();
    let export = |key: &str| site.command(command).env("CUSTODY_LOG_TOKEN", key).finish().code;
    assert_eq!(export(hosted.admin("token add acme --label auditor").trim()), 0);
    eventually("the revoked key is refused", async || (export(key) == 2).then_some(())).await;
    assert_the_operator_manages(&hosted);
}

fn start_provider(portal: &Server) -> Server {
    let mut command = node("oidc/provider.ts");
    command.args(["--name", "localhost", "--client-secret", CLIENT_SECRET]);
    Server::start(command.args(["--redirect-uri", &portal.url("/auth/sso/acme/callback")]))
}

/// Makes three calls through a gateway that is set up as the dashboard says, and returns the log's
/// root once that has a checkpoint.
async fn append_three(site: &mut Site, log: &Server, key: &str, setup: &str) -> Value {
    site.unset("logFile");
    site.config["log"] = serde_json::from_str(setup).unwrap();
    let (mut gateway, agent) = site.start(site.gateway_command().env("CUSTODY_LOG_TOKEN", key));
    for _ in 0..3 {
        let answer = agent.call("customer.lookup", json!({"customer_id": "cust_123"})).await;
        assert!(!answer.is_log_pending(), "{answer:?}");
    }
    gateway.terminate();
    site.assert_receipts_verify(3);
    let read = async |path| serde_json::from_str::<Value>(&fetch(&log.url(path)).await).unwrap();
    let head = read("/t/acme/root").await;
    assert!(head["treeSize"].as_u64().unwrap() >= 3, "{head}");
    eventually("the head has a checkpoint", async || {
        (read("/published/acme/latest.json").await["treeSize"] == head["treeSize"]).then_some(())
    })
    .await;
    head
}

fn assert_the_operator_manages(hosted: &Hosted) {
    let shown = hosted.admin("sso show acme");
    assert!(shown.contains("acme.example") && !shown.contains(CLIENT_SECRET), "{shown}");
    assert!(hosted.admin("user list").contains("ada@acme.example  acme  owner  two-step on"));
    hosted.admin("user mfa-reset ada@acme.example");
    hosted.admin("user remove bob@acme.example");
    assert_eq!(
        hosted.admin("user list"),
        "ada@acme.example  acme  owner  two-step off  Ada  Acme\n"
    );
    hosted.admin("sso remove acme");
    assert_eq!(hosted.admin_command("sso show acme").finish().code, 2);
    let trail = hosted.admin("audit --tenant acme");
    for entry in ["ada@acme.example  sso.link", "ada@acme.example  token.revoke", "mfa.reset"] {
        assert!(trail.contains(entry), "{entry} in {trail}");
    }
}
