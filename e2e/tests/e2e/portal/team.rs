//! Members, billing through a fake Stripe, and the portal's startup checks.

use custody_e2e::{Run, Server, node, python};
use custody_evidence::Digest;
use custody_plumbing::http::client;
use serde_json::{Value, json};

use super::{Database, line_after, start_portal};

#[tokio::test]
async fn an_invited_owner_manages_members_and_buys_and_cancels_the_team_plan() {
    let database = Database::new();
    let stripe = Server::start(python("stripe/server.py").args(["sk_test", "whsec_test"]));
    let mut portal = database.portal_command(
        "--public-url https://log.example --stripe-key-env KEY --stripe-webhook-env HOOK \
         --stripe-price-team price_team --stripe-url",
    );
    let portal =
        start_portal(portal.arg(stripe.url("/")).env("KEY", "sk_test").env("HOOK", "whsec_test"));
    database.admin("tenant add acme");
    let url = portal.url("");
    let link = database
        .admin(&format!("user invite acme ada@acme.example --role owner --portal-url {url}"));

    let output = node("portal/team.ts").args([&url, link.trim()]).ok();
    let digest = Digest::of("permit (principal, action, resource);\r\n");
    assert_eq!(line_after(&output, "published "), digest.to_string());
    let bought: Value =
        serde_json::from_str(line_after(&stripe.output(), "/v1/checkout/sessions ")).unwrap();
    // The owner left Checkout and came again.
    assert_eq!(
        stripe.output().lines().filter(|it| it.starts_with("/v1/checkout/sessions ")).count(),
        1
    );
    assert_eq!(bought["mode"], "subscription");
    assert_eq!(bought["line_items"], json!([{"price": "price_team", "quantity": 1}]));
    // Seven events came, the newest first and the first three twice.
    let audit = database.admin("audit --tenant acme");
    assert_eq!(audit.matches("tenant.plan").count(), 2, "{audit}");

    assert_a_misspelt_parameter_would_be_seen(&stripe).await;
    assert_accounts_survive_backup_and_restore(&database);
}

async fn assert_a_misspelt_parameter_would_be_seen(stripe: &Server) {
    let client = client(None).unwrap().build().unwrap();
    let request = client.post(stripe.url("/v1/checkout/sessions")).bearer_auth("sk_test");
    let answer = request.form(&[("line_items[0][prize]", "x")]).send().await.unwrap();
    assert_eq!(answer.status(), 400);
}

fn assert_accounts_survive_backup_and_restore(database: &Database) {
    let backup = tempfile::tempdir().unwrap();
    database.admin_command("backup --to").arg(backup.path()).ok();
    let restored = database.postgres.database("restored");
    database.admin_command("restore --from").arg(backup.path()).env("DB", &restored).ok();
    let users = database.admin_command("user list").env("DB", &restored).ok();
    assert_eq!(users, "ada@acme.example  acme  owner  two-step off  Ada  -\n");
}

#[test]
fn settings_that_would_be_unsafe_or_half_done_are_refused_with_their_remedy() {
    let database = Database::new();
    for (flags, secret, remedy) in [
        ("", "short", "32 characters"),
        ("--trust-proxy", &*"s".repeat(32), "--portal-url"),
        ("--portal-url https://example.com/portal", &*"s".repeat(32), "no path"),
        ("--stripe-key-env SECRET", &*"s".repeat(32), "--stripe-webhook-env"),
    ] {
        let mut portal =
            database.portal_command(&format!("--public-url https://log.example {flags}"));
        let ended = portal.env("SECRET", secret).finish();
        assert!(ended.code == 2 && ended.stderr.contains(remedy), "{flags}: {ended:?}");
    }
}
