//! The auditor's commands and pages, on the evidence of a real gateway.

mod browser;
mod confirming;
mod explaining;
mod exporting;
mod searching;
mod tampering;

use custody_e2e::{Agent, Server, Site};
use custody_evidence::trust::Role;
use serde_json::json;

use crate::evidence::Shell;

const REFUND: &str = "stripe.refund";
/// Text that would do harm as markup, in a terminal and in a spreadsheet.
const HOSTILE: &str = "=1+1\u{1b}[2J</script><img src=x onerror=alert(1)>";
const TOKEN: &str = "a-token-that-is-long-enough";

/// A site that looks the customer up before each refund, and has its `trust.json`.
fn site_with_lookup() -> Site {
    let mut site = Site::default();
    let args = json!({"customer_id": "$args.customer_id"});
    site.config["facts"] = json!([{"name": "customer", "tool": "customer.lookup", "args": args, "forTools": [REFUND]}]);
    site.write("trust.json", site.trust().to_file());
    site
}

/// Starts a log and a witness for the site, and trusts both.
fn start_log_and_witness(site: &mut Site) -> (Server, Server) {
    let log = Server::start(site.use_remote_log().args(["--checkpoint-every", "1"]));
    let key = site.key("witness").public();
    site.write("trust.json", site.trust().with(Role::Witness, [key]).to_file());
    let mut watch = site.command("witness --key witness.key --out witness --every 1 --port 0");
    let witness = Server::start_after(watch.args(["--log-url", &log.url("/")]), "listens");
    (log, witness)
}

fn start_console(site: &Site) -> Server {
    Server::start(
        site.command("console --config gateway.json --port 0").env("CONSOLE_TOKEN", TOKEN),
    )
}

/// Asks for a refund, which the policy denies above 100000, and gives its receipt's id.
async fn refund(agent: &Agent, customer: &str, amount: u32) -> String {
    agent
        .call(REFUND, json!({"customer_id": customer, "amount": amount}))
        .await
        .receipt()
        .to_owned()
}

#[track_caller]
fn assert_contains(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

#[track_caller]
fn assert_exits(site: &Site, line: &str, code: i32, parts: &[&str]) {
    let run = site.run(line);
    assert_eq!(run.code, code, "{line}: {}{}", run.stdout, run.stderr);
    assert_contains(&(run.stdout + &run.stderr), parts);
}
