//! Everything that uses Postgres, behind a PgBouncer in transaction mode.

use std::collections::BTreeSet;

use custody_e2e::{Agent, PgBouncer, Postgres, Run, Server, Site, fetch, psql, wait_until};
use custody_evidence::grant::{Claims, Limits};
use futures_util::future::join_all;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::store::payment_site::{PaymentSite, REFUND, assert_refused, pay, refund};

/// Fewer than the programs, each of which has several connections.
const POOL_SIZE: usize = 3;
const LOOKUP: &str = "customer.lookup";
const CALL_LIMIT: u32 = 60;

/// A backend's id, and what earlier clients have left in its session. PgBouncer itself sets the
/// settings that are named here, anew for each client.
const LEFTOVERS: &str = "SELECT pg_backend_pid(), array_to_string(ARRAY(
    SELECT 'setting ' || name FROM pg_settings WHERE source = 'session' AND name NOT IN
        ('application_name', 'client_encoding', 'DateStyle', 'standard_conforming_strings', 'TimeZone')
    UNION ALL SELECT 'statement ' || statement FROM pg_prepared_statements
    UNION ALL SELECT 'lock ' || objid FROM pg_locks WHERE locktype = 'advisory'
    UNION ALL SELECT 'cursor ' || name FROM pg_cursors WHERE name <> ''
    UNION ALL SELECT 'channel ' || pg_listening_channels()
    UNION ALL SELECT 'table ' || relname FROM pg_class WHERE relpersistence = 't'), ', ')";

/// Visits every connection of the pool, as its next clients would.
fn assert_pool_is_clean(postgres: &Postgres, pooler: &PgBouncer) {
    let others = "SELECT pid FROM pg_stat_activity
                  WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()";
    let mut visited = BTreeSet::new();
    wait_until("each of the pool's connections has been visited", || {
        let row = psql(pooler.url(), LEFTOVERS);
        let (backend, leftovers) = row.split_once('|').unwrap();
        assert_eq!(leftovers, "");
        visited.insert(backend.to_owned());
        psql(&postgres.url("postgres"), others).lines().all(|it| visited.contains(it)).then_some(())
    });
}

fn start_log(site: &mut PaymentSite) -> Server {
    site.use_remote_log();
    let url: reqwest::Url = site.config["log"]["url"].as_str().unwrap().parse().unwrap();
    let flags = "--db-env DATABASE --key log.key --token-env LOG_TOKEN --hash-only";
    let line = format!("log {flags} --port {}", url.port().unwrap());
    Server::start_after(&mut site.command(&line), "listens on")
}

fn receipts(site: &PaymentSite, flags: &str) -> Vec<Value> {
    serde_json::from_str(&site.ok(&format!("receipts list --limit 1000 -o json {flags}"))).unwrap()
}

async fn assert_an_approval_is_spent_once(site: &PaymentSite, agents: [&Agent; 2]) {
    let (id, args) = (Uuid::new_v4(), refund(70));
    let asked = pay(agents[0], id, &args).await;
    let request = asked.0["_meta"]["agent-custody/approval-request"].as_str().unwrap();
    assert!(site.ok("approvals list --json").contains(request));
    site.ok(&format!("approvals approve {request} --key alice.key"));
    join_all(agents.map(|agent| pay(agent, id, &args))).await;
    assert_eq!(site.refunds_sent().await, 1);
}

/// After the approved refund, the budget has room for three more.
async fn assert_the_budget_holds(site: &PaymentSite, agents: [&Agent; 2]) {
    let args = refund(10);
    let payments = (0..8).map(|n| pay(agents[n % 2], Uuid::new_v4(), &args));
    let answers = join_all(payments).await;
    answers.iter().filter(|it| it.is_error()).for_each(|it| assert_refused(it, "budget"));
    assert_eq!(site.refunds_sent().await, 4);
}

async fn assert_a_limit_holds(site: &mut PaymentSite, gateways: [&Server; 2]) {
    let limits = Some(Limits { calls_per_minute: None, total_calls: Some(CALL_LIMIT) });
    site.grant_claims(Claims { limits, ..Site::claims(&[LOOKUP]) });
    let agents = gateways.map(|gateway| Agent::new(gateway.url("/mcp"), &site.bearer));
    let calls = (0..2 * CALL_LIMIT as usize)
        .map(|n| agents[n % 2].call(LOOKUP, json!({"customer_id": "cust_123"})));
    let answers = join_all(calls).await;
    answers.iter().filter(|it| it.is_error()).for_each(|it| assert_refused(it, "calls in all"));
    assert_eq!(site.reached_shop(LOOKUP).await.len(), CALL_LIMIT as usize);
}

fn assert_the_commands_work(site: &PaymentSite) {
    let lookups = receipts(site, &format!("--tool {LOOKUP} --status executed"));
    assert_eq!(lookups.len(), CALL_LIMIT as usize);
    let id = lookups[0]["receiptId"].as_str().unwrap();
    assert!(site.ok(&format!("explain {id}")).contains(LOOKUP));
    site.ok(&format!("receipts get {id}"));
    site.ok("reconcile --list");
    site.ok("export --out export");
    assert!(site.path(&format!("export/receipts/{id}.json")).exists());
    site.ok("backup --to store.backup");
    site.ok(&format!("prune --receipt {id}"));
    assert!(receipts(site, "").iter().all(|receipt| receipt["receiptId"] != id));
}

async fn assert_the_portal_works(site: &PaymentSite) {
    let flags = "--db-env DATABASE --secret-env SECRET --public-url https://log.example --port 0";
    let mut command = site.command(&format!("portal {flags}"));
    let portal = Server::start_after(command.env("SECRET", "s".repeat(32)), "the portal listens");
    let admin = |line: &str| site.command(&format!("log-admin --db-env DATABASE {line}")).ok();
    admin("tenant add acme");
    let url = portal.url("");
    let link = admin(&format!("user invite acme ada@acme.example --role owner --portal-url {url}"));
    let page = fetch(link.trim()).await;
    assert!(page.contains("ada@acme.example"), "{page}");
}

#[tokio::test]
async fn gateways_commands_the_log_and_the_portal_share_a_small_pool_and_leave_it_clean() {
    let (postgres, mut site) = (Postgres::start(), PaymentSite::on_sqlite());
    let pooler = PgBouncer::start(&postgres, POOL_SIZE);
    site.use_database(pooler.url().to_owned(), "custody");
    site.require_approval(json!({"when": "context.args.amount > 50"}));
    site.set_budget(100);
    site.config["precommit"] = json!([REFUND]);
    let mut log = start_log(&mut site);
    let [(mut first, one), (mut second, other)] = [site.gateway(), site.gateway()];

    assert_an_approval_is_spent_once(&site, [&one, &other]).await;
    assert_the_budget_holds(&site, [&one, &other]).await;
    assert_a_limit_holds(&mut site, [&first, &second]).await;
    assert_the_commands_work(&site);
    assert_the_portal_works(&site).await;
    site.assert_verifies();

    assert!([&mut first, &mut second, &mut log].iter_mut().all(|it| it.terminate().success()));
    assert_pool_is_clean(&postgres, &pooler);
}

#[tokio::test]
async fn a_store_moves_to_postgres_through_a_pool_and_leaves_it_clean() {
    let (postgres, mut site) = (Postgres::start(), PaymentSite::on_sqlite());
    let pooler = PgBouncer::start(&postgres, POOL_SIZE);
    let (mut gateway, agent) = site.gateway();
    assert!(!agent.call(REFUND, refund(1)).await.is_error());
    let mut migrate = site.command("store migrate --config gateway.json --to-db-env DATABASE");
    migrate.env("DATABASE", pooler.url()).ok();
    gateway.terminate();

    site.use_database(pooler.url().to_owned(), custody_store::Location::DEFAULT_SCHEMA);
    let (mut gateway, agent) = site.gateway();
    assert!(!agent.call(REFUND, refund(2)).await.is_error());
    assert_eq!(receipts(&site, "--status executed").len(), 2);
    assert!(gateway.terminate().success());
    assert_pool_is_clean(&postgres, &pooler);
}
