//! What release 0.1.0 stored opens whole with the present program, and its history goes on.
//!
//! `e2e/fixtures/generate` describes the calls that the fixtures hold. The parent module's
//! `database_server` chooses the backend.

mod deployment;

use custody_e2e::{Agent, Answer, Run, Server, eventually, wait_until};
use custody_evidence::receipt::Bundle;
use custody_evidence::{Digest, Secret};
use custody_log_client::{AppendError, Log, LogReader, RemoteLog, RemoteOptions};
use serde_json::{Value, json};

use self::deployment::Deployment;

const OPERATION: &str = "agent-custody/operation";

#[track_caller]
fn assert_denied(answer: &Answer, words: &str) {
    assert!(answer.is_error() && answer.text().contains(words), "{answer:?}");
}

/// The receipts and authorizations in the released export, by file name.
fn released_bundles(deployment: &Deployment) -> Vec<(String, Bundle)> {
    let files = deployment.files("export/receipts").into_iter();
    let bundles: Vec<_> = files.map(|(name, text)| (name, Bundle::parse(text).unwrap())).collect();
    assert_eq!(bundles.len(), 11);
    bundles
}

/// Exports the store, and checks that the export is complete and holds every released file unchanged.
fn assert_export_extends_the_released_one(deployment: &Deployment) {
    deployment.ok("export --config gateway.json --out new-export --unwitnessed");
    let report = deployment.ok(&format!("verify new-export {}", deployment.key_flags()));
    assert!(report.contains("VERIFIED AND COMPLETE"), "{report}");
    for dir in ["receipts", "statements", "policies"] {
        let exported = deployment.files(&format!("new-export/{dir}"));
        for (name, released) in deployment.files(&format!("export/{dir}")) {
            assert_eq!(exported.get(&name), Some(&released), "{dir}/{name}");
        }
    }
    let leaves = deployment.read("new-export/leaves.jsonl");
    assert!(leaves.starts_with(&deployment.read("export/leaves.jsonl")));
}

/// Checks that the store has forgotten nothing that it denied calls for, and that it takes new ones.
fn assert_store_serves_as_before(deployment: &Deployment) {
    assert_denied(&deployment.repeat("revoked", "revoked"), "has been revoked");
    assert_denied(&deployment.repeat("last-of-its-grant", "used-up"), "1 calls in all");
    assert_denied(&deployment.repeat("approved", "active"), "has already been used");
    let first = deployment.released_answer("settled-operation");
    let retry = deployment.repeat("settled-operation", "active");
    let operation = &retry.0["_meta"][OPERATION];
    assert_eq!((retry.text(), &operation["status"]), (first.text(), &json!("confirmed")));
    assert_eq!(operation["originalReceiptId"], first.receipt());
    assert!(!deployment.refund(300, "B-1").is_error());
}

#[test]
fn a_store_is_read_without_being_upgraded() {
    let deployment = Deployment::new();
    for (name, released) in released_bundles(&deployment) {
        let Some(id) = name.strip_suffix(".json").filter(|id| !id.contains('.')) else { continue };
        let text = deployment.ok(&format!("receipts get {id} --config gateway.json"));
        assert_eq!(Bundle::parse(text).unwrap(), released, "{name}");
    }
    let pruned = deployment.released_answer("pruned");
    let get = format!("receipts get {} --config gateway.json", pruned.receipt());
    assert_eq!(deployment.command(&get).finish().code, 2);
}

#[test]
fn a_store_keeps_its_evidence_and_its_denials_and_takes_new_calls() {
    let deployment = Deployment::new();
    let _log = deployment.start_log();
    assert_store_serves_as_before(&deployment);

    let interrupted = deployment.released_answer("interrupted");
    let get = format!("receipts get {} --config gateway.json", interrupted.receipt());
    // On Postgres, a gateway waits out a lease before it takes over the killed gateway's call.
    let mut gateway = Server::start_after(
        &mut deployment.command("gateway --config gateway.json --http --port 0"),
        "the gateway listens",
    );
    let has_receipt = || Bundle::parse(deployment.command(&get).finish().stdout).ok();
    let bundle = wait_until("the interrupted call has a receipt", has_receipt);
    gateway.terminate();
    let statement: Value = serde_json::from_slice(bundle.envelope.payload()).unwrap();
    assert_eq!(statement["predicate"]["execution"]["outcome"], "unknown");
    assert_export_extends_the_released_one(&deployment);
}

#[test]
fn a_backup_restores_the_store_and_the_log() {
    let mut deployment = Deployment::new();
    deployment.lose_data();
    deployment.ok(&format!("log-admin {} restore --from log-backup", deployment.log_flags()));
    deployment.ok("restore --config gateway.json --from store.backup");
    let _log = deployment.start_log();
    assert_store_serves_as_before(&deployment);
    assert_export_extends_the_released_one(&deployment);
}

#[test]
fn a_pending_request_can_be_approved() {
    let deployment = Deployment::new();
    let _log = deployment.start_log();
    let asked = deployment.released_answer("awaiting-approval");
    let request = asked.0["_meta"]["agent-custody/approval-request"].as_str().unwrap();
    let approve = format!("approvals approve {request} --key keys/approver.key");
    assert!(deployment.ok(&format!("{approve} --config gateway.json")).contains("60000"));
    let answer = deployment.repeat("awaiting-approval", "active");
    assert!(!answer.is_error(), "{answer:?}");
}

#[tokio::test]
async fn an_open_operation_is_settled_without_being_sent_again() {
    let deployment = Deployment::new();
    let _log = deployment.start_log();
    let first = deployment.released_answer("open-operation");
    // This shop is new, so it is first told of the refund that the earlier one made.
    let arguments = json!({"customer_id": "cust_123", "amount": 200});
    let meta = json!({OPERATION: first.0["_meta"][OPERATION]});
    let shop = Agent::new(deployment.shop.url("/mcp"), "unused");
    shop.call_with(json!({"name": "stripe.refund", "arguments": arguments, "_meta": meta})).await;

    let retry = deployment.repeat("open-operation", "active");
    assert_eq!((retry.text(), retry.receipt()), (first.text(), first.receipt()));
    let reconcile = format!("reconcile --config gateway.json --operation {}", first.receipt());
    let report: Value = serde_json::from_str(&deployment.ok(&reconcile)).unwrap();
    assert_eq!(report["status"], "confirmed");
}

#[test]
fn private_values_open_with_the_capture_key_and_the_stored_salts() {
    let deployment = Deployment::new();
    let id = deployment.released_answer("encrypted").receipt().to_owned();
    let (file, keys) = (format!("export/receipts/{id}.json"), deployment.key_flags());
    assert!(!deployment.read(&file).contains("cust_123"));
    let flags = "--capture-key-env CAPTURE_KEY --include-salts --config gateway.json";
    let disclosure = deployment.ok(&format!("reveal {file} {flags} {keys}"));
    assert!(disclosure.contains("cust_123"), "{disclosure}");

    deployment.ok("unarchive --bucket archive --out extracted --include-salts");
    let archived = deployment.read_json(&format!("extracted/salts/{id}.json"));
    let salts = archived["salts"].as_object().unwrap();
    assert!(!salts.is_empty());
    assert!(salts.values().all(|salt| disclosure.contains(salt.as_str().unwrap())), "{archived}");
}

#[test]
fn an_export_verifies_as_complete_until_a_receipt_is_removed() {
    let deployment = Deployment::new();
    let witness = if deployment.is_on_postgres() { "--witness-key keys/witness.pub" } else { "" };
    let verify = format!("verify export {} {witness}", deployment.key_flags());
    assert!(deployment.ok(&verify).contains("VERIFIED AND COMPLETE"));

    let id = deployment.released_answer("denied").receipt().to_owned();
    std::fs::remove_file(deployment.path(&format!("export/receipts/{id}.json"))).unwrap();
    let report = deployment.command(&verify).finish();
    assert!(report.code == 1 && report.stdout.contains("REMOVED"), "{report:?}");
}

#[test]
fn an_archive_gives_back_every_receipt_and_goes_on_where_it_ended() {
    let deployment = Deployment::new();
    deployment.ok("unarchive --bucket archive --out extracted");
    for (name, released) in released_bundles(&deployment) {
        assert_eq!(Bundle::parse(deployment.read(&format!("extracted/{name}"))).unwrap(), released);
    }
    let said = deployment.ok("archive --config gateway.json --bucket archive");
    assert!(said.contains("archived 0 entries"), "{said}");

    // The bucket then holds objects of both formats, and no call is in two of them.
    let _log = deployment.start_log();
    // A refund that ran would be an open operation, which is not pruned.
    let new = deployment.repeat("denied", "active").receipt().to_owned();
    deployment.ok("archive --config gateway.json --bucket archive --retain 0d");
    assert!(!deployment.path(&format!("receipts/{new}.json")).exists());
    let objects = |folder| std::fs::read_dir(deployment.path(folder)).unwrap().count();
    assert_eq!([objects("archive/v1/entries"), objects("archive/v2/entries")], [1, 1]);
    deployment.ok("unarchive --bucket archive --out both");
    deployment.ok(&format!("verify both/{new}.json {}", deployment.key_flags()));
    for (name, released) in released_bundles(&deployment) {
        assert_eq!(Bundle::parse(deployment.read(&format!("both/{name}"))).unwrap(), released);
    }
}

fn tenant_client(deployment: &Deployment, log: &Server, token: &str) -> RemoteLog {
    let options = RemoteOptions {
        url: log.url("/t/acme/").parse().unwrap(),
        token: Some(Secret::new(deployment.read(token).trim())),
        keys: vec![deployment.read("keys/log.pub").parse().unwrap()],
        log_id: Some("acme".into()),
        hash_only: true,
        timeout: std::time::Duration::from_secs(180),
    };
    RemoteLog::new(options).unwrap()
}

/// Checks the tenants and tokens, and that the witness accepts a new leaf as part of the same history.
async fn assert_log_serves_as_before(deployment: &Deployment) {
    let log = deployment.start_log();
    let tenants = deployment.ok(&format!("log-admin {} tenant list", deployment.log_flags()));
    let tenant = |name: &str| tenants.lines().find(|line| line.starts_with(name)).unwrap();
    assert!(tenant("acme").contains("team") && tenant("closed").ends_with("disabled"), "{tenants}");

    let token = deployment.read("tokens/active");
    let export = format!("log-export --log-url {} --tenant acme --token-env T", log.url("/"));
    deployment.command(&format!("{export} --out new-log-export")).env("T", token).ok();
    for name in ["log.jsonl", "audit.json", "checkpoints.json"] {
        let read = |dir: &str| deployment.read(&format!("{dir}/{name}"));
        assert_eq!(read("new-log-export"), read("log-export"), "{name}");
    }

    let leaf = [Digest::of("four").into()];
    let outcome = tenant_client(deployment, &log, "tokens/revoked").append(&leaf, None).await;
    assert!(matches!(&outcome, Err(AppendError::Refused(why)) if why.contains("401")));
    let proofs = tenant_client(deployment, &log, "tokens/active").append(&leaf, None).await;
    assert_eq!(proofs.unwrap()[0].inclusion.leaf_index, 3);

    let reader = LogReader::new(log.url("/t/acme/").parse().unwrap(), None).unwrap();
    eventually("the leaf has a checkpoint", async || reader.checkpoints(Some(3)).await.ok()?.pop())
        .await;
    let witness =
        format!("witness --key keys/witness.key --out witness --log-url {}", log.url("/"));
    let verdicts = deployment.ok(&format!("{witness} --once"));
    assert!(verdicts.contains("acme: countersigned at size 4"), "{verdicts}");
}

#[tokio::test]
async fn a_log_keeps_its_tenants_tokens_and_history() {
    assert_log_serves_as_before(&Deployment::new()).await;
}

#[tokio::test]
async fn a_restored_log_keeps_its_tenants_tokens_and_history() {
    let mut deployment = Deployment::new();
    deployment.lose_data();
    deployment.ok(&format!("log-admin {} restore --from log-backup", deployment.log_flags()));
    assert_log_serves_as_before(&deployment).await;
}

#[test]
fn a_logs_export_can_be_imported() {
    let deployment = Deployment::new();
    let import = "import --tenant acme --file log-export/log.jsonl";
    let said = deployment.ok(&format!("log-admin {} {import}", deployment.log_flags()));
    assert!(said.contains("added 0 of 3"), "{said}");
}
