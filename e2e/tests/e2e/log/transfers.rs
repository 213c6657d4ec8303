//! Tests of a log's exports, imports, migration and backups.

use custody_e2e::{
    Postgres, Run, Site, assert_python_verifies, custody, eventually, psql, python_reports,
};
use serde_json::json;

use super::test_log::{TestLog, assert_one_history, leaves};

#[tokio::test]
async fn an_export_of_a_postgres_tenant_verifies_its_receipts_with_no_server() {
    let (postgres, mut setup, mut site) = (Postgres::start(), TestLog::new(), Site::default());
    setup.use_database(&postgres.database("log"));
    setup.admin("tenant add acme");
    let token = setup.admin("token add acme --label fleet");
    setup.env.push(("ACME".into(), token.clone()));
    let log = setup.start("--hash-only --checkpoint-every 1");
    site.unset("logFile");
    site.write("log.pub", setup.key.public().to_pem());
    let url = log.url("/t/acme/");
    site.config["log"] = json!({"url": url, "tokenEnv": "ACME", "hashOnly": true, "keys": ["log.pub"], "logId": "acme"});
    let (gateway, agent) = site.start(site.gateway_command().env("ACME", token));
    for amount in [500, 900_000] {
        site.receipt(
            agent
                .call("stripe.refund", json!({"customer_id": "cust_123", "amount": amount}))
                .await
                .receipt(),
        );
    }
    let tenant = setup.reader().tenant("acme");
    eventually("a checkpoint", async || tenant.checkpoints(Some(1)).await.unwrap().pop()).await;

    let export = |token| {
        setup
            .command(&format!(
                "log-export --log-url {} --tenant acme --token-env {token} --out export",
                setup.url()
            ))
            .finish()
    };
    assert!(export("TOKEN").stderr.contains("401"));
    assert!(export("ACME").stdout.ends_with("RESULT: EXPORT ADDS UP\n"));
    assert!(
        std::fs::read_to_string(setup.path("export/audit.json")).unwrap().contains("token.add")
    );
    drop((gateway, log, postgres));

    let flags = |file: &str| {
        [site.key_flags(), vec!["--log".into(), setup.path(file).display().to_string()]].concat()
    };
    assert_python_verifies(&site.receipt_files(), &flags("export/log.jsonl"));
    for receipt in site.receipt_files() {
        custody().arg("verify").arg(receipt).args(flags("export/log.jsonl")).ok();
    }
    let reversed: Vec<_> = std::fs::read_to_string(setup.path("export/log.jsonl"))
        .unwrap()
        .lines()
        .rev()
        .map(|line| format!("{line}\n"))
        .collect();
    std::fs::write(setup.path("reversed.jsonl"), reversed.concat()).unwrap();
    assert!(
        python_reports(&site.receipt_files(), &flags("reversed.jsonl"))
            .iter()
            .all(|report| !report.ok)
    );
}

#[tokio::test]
async fn a_serving_log_moves_to_postgres_and_back_to_a_file_with_its_tenants() {
    let (postgres, mut setup) = (Postgres::start(), TestLog::new());
    let database = postgres.database("log");
    setup.env.push(("TARGET".into(), database.clone()));
    let (mut log, mut writer) = (setup.start(""), setup.writer());
    setup.admin("tenant add acme");
    let token = setup.admin("token add acme --label fleet");
    let mut tenant = setup.writer_to(&log.url("/t/acme/"), &token);
    tenant.append(&leaves(0..3)).await;
    writer.append(&leaves(0..5000)).await;
    assert!(setup.admin("migrate --to-db-env TARGET").contains("default: added 5000 of 5000"));
    writer.append(&leaves(5000..5010)).await;
    log.terminate();
    assert!(setup.admin("migrate --to-db-env TARGET").contains("default: added 10 of 5010"));
    let records = |setup: &TestLog| ["usage", "audit", "tenant list"].map(|line| setup.admin(line));
    let before = records(&setup);

    setup.use_database(&database);
    assert_eq!(records(&setup), before);
    let log = setup.start("");
    writer.append(&leaves(5010..5020)).await;
    tenant.append(&leaves(3..4)).await;
    setup.admin("tenant plan acme team");
    let stale =
        setup.command("log-admin --file volume/log.jsonl migrate --to-db-env TARGET").finish();
    assert!(stale.code == 2 && stale.stderr.contains("that the source lacks"), "{stale:?}");
    setup.admin("backup --to backup");
    drop(log);

    setup.storage = "--file restored/log.jsonl".to_owned();
    setup.admin("restore --from backup");
    let _log = setup.start("");
    tenant.append(&leaves(4..5)).await;
    assert_eq!(tenant.placed.last().unwrap().0, 4);
    assert_eq!(assert_one_history(&setup.reader(), &[&writer]).await, 5020);
}

#[tokio::test]
async fn no_command_begins_a_log_beside_one_of_agent_custodys_whose_leaves_can_be_imported() {
    let (postgres, mut setup) = (Postgres::start(), TestLog::new());
    let (theirs, history) = (postgres.database("theirs"), leaves(0..3));
    psql(&theirs, "CREATE TABLE log_leaves (tenant_id TEXT, seq BIGINT, leaf_hash BYTEA)");
    for (index, leaf) in history.iter().enumerate() {
        let row = format!("'default', {index}, decode('{}', 'hex')", leaf.hash);
        psql(&theirs, &format!("INSERT INTO log_leaves VALUES ({row})"));
    }
    setup.env.push(("THEIRS".into(), theirs.clone()));
    setup.admin("tenant add acme");
    for line in [
        "log --db-env THEIRS --key log.key --port 0",
        "log-admin --db-env THEIRS tenant add acme",
        "log-admin --db-env THEIRS restore --from volume",
        "log-admin --file volume/log.jsonl migrate --to-db-env THEIRS",
        "backup --log-db-env THEIRS --to backup",
        "portal --db-env THEIRS --secret-env THEIRS --public-url https://log.example --port 0",
    ] {
        let run = setup.command(line).finish();
        assert!(run.code == 2 && run.stderr.contains("log_leaves"), "{line}: {run:?}");
    }
    assert_eq!(
        psql(&theirs, "SELECT count(*) FROM pg_tables WHERE tablename LIKE 'custody%'"),
        "0"
    );

    let select = "SELECT json_build_object('hash', encode(leaf_hash, 'hex')) FROM log_leaves \
                  WHERE tenant_id = 'default' ORDER BY seq";
    std::fs::write(setup.path("default.jsonl"), psql(&theirs, select) + "\n").unwrap();
    setup.use_database(&postgres.database("ours"));
    setup.admin("import --file default.jsonl --log-id example.com/log");
    let _log = setup.start("");
    let hashes: Vec<_> = history.iter().map(|leaf| leaf.hash).collect();
    assert_eq!(setup.reader().leaves(0, 10).await.unwrap().leaves, hashes);
}
