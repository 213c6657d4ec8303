//! The log's commands, on a file.

use std::process::Command;

use custody_e2e::{Run, Server, eventually, fetch, free_port};
use custody_evidence::{Digest, PublicKey, Secret};
use custody_log_client::{Log, LogReader, RemoteLog, RemoteOptions};

use crate::scratch::Scratch;

fn with_keys(names: &[&str]) -> Scratch {
    let dir = Scratch::new();
    for name in names {
        dir.ok(&format!("keygen --dir . --name {name}"));
    }
    dir
}

fn start(command: &mut Command) -> Server {
    Server::start_after(command, "listens on")
}

fn client(url: String, token: &str, keys: Vec<PublicKey>) -> RemoteLog {
    let (url, token) = (url.parse().unwrap(), Some(Secret::new(token.trim())));
    let timeout = custody_e2e::WAIT_TIMEOUT;
    RemoteLog::new(RemoteOptions { url, token, keys, log_id: None, hash_only: true, timeout })
        .unwrap()
}

async fn append(log: &RemoteLog, text: &str) -> u64 {
    log.append(&[Digest::of(text).into()], None).await.unwrap()[0].inclusion.leaf_index
}

#[test]
fn a_wrong_start_names_the_cause() {
    let dir = with_keys(&["log"]);
    dir.write("tenants.json", r#"{"acme": {"tokenenv": "T"}}"#);
    dir.write("shared.json", r#"{"a": {"file": "one.jsonl"}, "b": {"file": "./one.jsonl"}}"#);
    dir.write("witness.json", r#"{"logs": [{"name": "../up", "url": "http://127.0.0.1/"}]}"#);
    for (line, words) in [
        ("log --key log.key", "--file"),
        ("log --file l --key log.pub", "private key"),
        ("log --file l --key missing.key", "missing.key"),
        ("log --file l --key log.key --token-env UNSET_TOKEN", "UNSET_TOKEN"),
        ("log --file l --key log.key --tenants tenants.json", "tokenenv"),
        ("log --file l --key log.key --tenants shared.json", "a file of its own"),
        ("log --file l --key log.key --checkpoint-every 0", "--checkpoint-every"),
        ("log --file l --key log.key --push-witness nobody", "VERIFIER-KEY=URL"),
        ("log --file l --signer-url signer:8790", "http://"),
        ("signer --key log.key --host 0.0.0.0 --port 0", "--token-env"),
        ("witness --key log.key --out w --config witness.json", "../up"),
        ("log-admin --file typo tenant list", "no log at typo"),
        ("log-admin tenant list", "--db-env"),
        ("log-check --log-url http://127.0.0.1/ --witness-quorum 1", "--witness-quorum"),
    ] {
        let run = dir.run(line);
        assert!(run.code == 2 && run.stderr.contains(words), "{line}: {run:?}");
    }
}

#[tokio::test]
async fn tenants_of_a_list_and_of_log_admin_are_served_and_survive_a_restore() {
    let dir = with_keys(&["log"]);
    dir.write("tenants.json", "\u{feff}{\"eu\": {\"file\": \"eu.jsonl\", \"tokenEnv\": \"EU\", \"logId\": \"acme-eu\"}}\r\n");
    let log = start(
        dir.command("log --file data/log --key log.key --port 0 --tenants tenants.json")
            .env("EU", "eu"),
    );
    let admin = |line: &str| dir.ok(&format!("log-admin --file data/log {line}"));
    let listed = client(log.url("/t/eu/"), "eu", vec![]);
    append(&listed, "first").await;
    assert_eq!(listed.newest_head().unwrap().head.log.unwrap(), "acme-eu");
    assert_eq!(dir.read("eu.jsonl").lines().count(), 1);

    admin("tenant add acme");
    assert!(admin("tenant plan acme team").contains("team"));
    let (token, spare) =
        (admin("token add acme --label fleet"), admin("token add acme --label spare"));
    append(&client(log.url("/t/acme/"), &token, vec![]), "first").await;
    admin(&format!("token revoke acme {}", Digest::of(spare.trim()).short()));
    let revoked = client(log.url("/t/acme/"), &spare, vec![]);
    // A retry of the leaf that is there adds nothing while the token still works.
    let again = async || revoked.append(&[Digest::of("first").into()], Some(0)).await.err();
    let refusal = eventually("the token is refused", again).await;
    assert!(refusal.to_string().contains("401"), "{refusal}");
    assert!(admin("token list acme").contains("revoked"));
    assert!(admin("audit --tenant acme").lines().all(|line| line.contains("cli:")));
    assert!(admin("usage").contains(",acme,acme,team,1000000,1,1,1,false"));

    assert!(admin("backup --to backup").contains("eu: added 1 of 1"));
    dir.ok("log-admin --file new/log restore --from backup");
    let restored = start(&mut dir.command("log --file new/log --key log.key --port 0"));
    assert_eq!(append(&client(restored.url("/t/acme/"), &token, vec![]), "second").await, 1);
}

#[tokio::test]
async fn an_imported_log_takes_its_id_at_the_first_start_and_keeps_its_id_and_key() {
    let dir = with_keys(&["log", "other"]);
    dir.write("old.jsonl", "\"a leaf\"\n");
    dir.ok("log-admin --file log import --file old.jsonl");
    let log = start(&mut dir.command("log --file log --key log.key --log-id mine --port 0"));
    let reader = LogReader::new(log.url("/").parse().unwrap(), None).unwrap();
    let first =
        eventually("a checkpoint", async || reader.checkpoints(None).await.unwrap().pop()).await;
    assert_eq!((first.head.tree_size, first.head.log.as_deref()), (1, Some("mine")));
    drop(log);
    assert!(
        dir.run("log --file log --key log.key --log-id yours").stderr.contains("cannot become")
    );
    assert!(dir.run("log --file log --key other.key").stderr.contains("--retired-key"));
    start(&mut dir.command("log --file log --key other.key --retired-key log.pub --port 0"));
}

#[tokio::test]
async fn the_logs_and_the_witnesss_keys_rotate_under_a_running_log() {
    let dir = with_keys(&["old", "new", "w-old", "w-new"]);
    let keys = ["old.pub", "new.pub"].map(|name| PublicKey::from_pem(&dir.read(name)).unwrap());
    let port = free_port();
    let signer = |keys: &str| start(&mut dir.command(&format!("signer --port {port} {keys}")));
    let witness = |keys: &str, log: &Server| {
        dir.run(&format!("witness {keys} --log-url {} --out witness --once", log.url("/"))).stdout
    };

    let mut signing = signer("--key old.key --next-key new.pub");
    let line =
        format!("log --file log --signer-url {} --port 0 --checkpoint-every 1", signing.url("/"));
    let log = start(&mut dir.command(&line));
    let gateway = client(log.url("/"), "", keys.to_vec());
    append(&gateway, "before").await;
    let before = gateway.newest_head().unwrap();
    eventually("it is witnessed", async || {
        witness("--key w-old.key", &log).contains("size 1").then_some(())
    })
    .await;

    assert!(signing.terminate().success());
    let _signing = signer("--key new.key --retired-key old.pub");
    assert_eq!(append(&gateway, "after").await, 1);
    assert!(gateway.newest_head().unwrap().is_signed_by(&keys[1..]));
    let rotated = "--key w-new.key --retired-key w-old.pub";
    eventually("it is witnessed", async || witness(rotated, &log).contains("size 2").then_some(()))
        .await;

    let reader = LogReader::new(log.url("/").parse().unwrap(), None).unwrap();
    assert!(before.is_signed_by(&reader.keys().await.unwrap().public_keys()));
    assert!(!dir.path("witness/default/ALARM.json").exists());
    assert_eq!(
        dir.read("witness/.well-known/agent-custody-witness.json").matches("keyid").count(),
        2
    );
    assert!(
        dir.ok(&format!("log-export --log-url {} --out export", log.url("/")))
            .contains("EXPORT ADDS UP")
    );
    assert!(
        fetch(&log.url("/metrics")).await.contains("custody_log_tree_size{tenant=\"default\"} 2")
    );
}

#[tokio::test]
async fn log_check_demands_a_quorum_of_distinct_witnesses() {
    let dir = with_keys(&["log", "a", "b", "c"]);
    let log_port = free_port();
    let witness = |name: &str| {
        let flags = format!("--log-url http://127.0.0.1:{log_port} --port 0 --every 1");
        start(
            &mut dir
                .command(&format!("witness --key {name}.key --name {name} --out {name} {flags}")),
        )
    };
    let mut witnesses = ["a", "b", "c"].map(witness);
    let (mut pushes, mut demands) = (String::new(), String::new());
    for witness in &witnesses {
        let health: serde_json::Value =
            serde_json::from_str(&fetch(&witness.url("/health")).await).unwrap();
        let (key, url) = (health["verifierKey"].as_str().unwrap(), witness.url("/"));
        pushes += &format!(" --push-witness {key}={url}");
        demands += &format!(" --witness-url {url} --cosigner {key}");
    }
    let log = start(&mut dir.command(&format!(
        "log --file log --key log.key --port {log_port} --checkpoint-every 1{pushes}"
    )));
    let check = |flags: &str| {
        dir.command(&format!("log-check --log-url {} {flags}", log.url("/"))).finish()
    };
    eventually("all three agree", async || (check(&demands).code == 0).then_some(())).await;

    witnesses[2].kill();
    append(&client(log.url("/"), "", vec![]), "leaf").await;
    let all = eventually("a checkpoint lacks the third", async || {
        Some(check(&demands)).filter(|run| run.stdout.contains("no cosignature of c"))
    });
    let all = all.await;
    assert!(all.code == 1 && all.stdout.ends_with("RESULT: LOG NEEDS ATTENTION\n"), "{all:?}");
    let enough =
        async || Some(check(&format!("{demands} --witness-quorum 2"))).filter(|run| run.code == 0);
    let two = eventually("the other two are enough", enough).await;
    assert!(two.stdout.contains("2 of 3, 2 needed"), "{two:?}");

    let url = witnesses[0].url("/");
    let twice = check(&format!("--witness-url {url} --witness-url {url} --json"));
    assert!(twice.code == 1 && twice.stdout.contains("shares a key"), "{twice:?}");
}
