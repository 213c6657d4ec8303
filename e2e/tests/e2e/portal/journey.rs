//! A browser registers, enables TOTP, uses single sign-on and mints a key that a gateway then uses.

use std::io::{self, Write};

use custody_e2e::{Run, Server, Site, eventually, fetch, node};
use serde_json::{Value, json};

use super::{Database, line_after, start_portal};

/// It contains characters that a client must form-encode.
const CLIENT_SECRET: &str = "a secret: 100% + more";

#[tokio::test]
async fn a_browser_registers_turns_on_totp_signs_on_and_mints_a_key_that_a_gateway_appends_with() {
    let (database, mut site) = (Database::new(), Site::default());
    let mut log =
        database.command("log --db-env DB --hash-only --port 0 --checkpoint-every 1 --key");
    let log = Server::start_after(log.arg(site.path("log.key")), "listens");
    let flags = format!("--open-registration --public-url {}", log.url("/"));
    let portal = start_portal(&mut database.portal_command(&flags));
    let provider = start_provider(&portal);
    let (input, mut resume) = io::pipe().unwrap();
    let mut browser = Server::spawn(node("portal/journey.ts").arg(portal.url("")).stdin(input));

    browser.wait_for_output("registered\n");
    let issuer = format!("http://localhost:{}", provider.port());
    let client = "--oidc-client-id portal --oidc-secret-env CLIENT";
    let set = format!("sso set acme --domains acme.example --oidc-issuer {issuer} {client}");
    database.admin_command(&set).env("CLIENT", CLIENT_SECRET).ok();
    writeln!(resume).unwrap();

    browser.wait_for_output(" end\n");
    let output = browser.output();
    let (key, setup) =
        line_after(&output, "minted ").trim_end_matches(" end").split_once(' ').unwrap();
    let head = append_three(&mut site, &log, key, setup).await;
    writeln!(resume).unwrap();
    drop(resume);

    assert!(browser.wait().success());
    let saw: Value = serde_json::from_str(line_after(&browser.output(), "saw ")).unwrap();
    let size = head["treeSize"].to_string();
    assert_eq!(
        (&saw["used"], &saw["size"], &saw["root"]),
        (&json!(size), &json!(size), &head["rootHash"])
    );

    let command = saw["command"].as_str().unwrap().strip_prefix("custody ").unwrap();
    let export = |key: &str| site.command(command).env("CUSTODY_LOG_TOKEN", key).finish().code;
    assert_eq!(export(database.admin("token add acme --label auditor").trim()), 0);
    eventually("the revoked key is refused", async || (export(key) == 2).then_some(())).await;
    assert_the_operator_manages(&database);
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

fn assert_the_operator_manages(database: &Database) {
    let shown = database.admin("sso show acme");
    assert!(shown.contains("acme.example") && !shown.contains(CLIENT_SECRET), "{shown}");
    assert!(database.admin("user list").contains("ada@acme.example  acme  owner  two-step on"));
    database.admin("user mfa-reset ada@acme.example");
    database.admin("user remove bob@acme.example");
    assert_eq!(
        database.admin("user list"),
        "ada@acme.example  acme  owner  two-step off  Ada  Acme\n"
    );
    database.admin("sso remove acme");
    assert_eq!(database.admin_command("sso show acme").finish().code, 2);
    let audit = database.admin("audit --tenant acme");
    for entry in ["ada@acme.example  sso.link", "ada@acme.example  token.revoke", "mfa.reset"] {
        assert!(audit.contains(entry), "{entry} in {audit}");
    }
}
