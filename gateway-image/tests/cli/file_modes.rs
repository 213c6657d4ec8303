//! Tests of the permissions of the files that `custody` creates.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use custody_e2e::{Run, Server, Site, wait_until};
use serde_json::json;

/// `command`, under a umask that hides nothing.
fn unmasked(command: &Command) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"umask 0 && exec "$@""#, "sh"]).arg(command.get_program());
    shell.args(command.get_args()).current_dir(command.get_current_dir().unwrap());
    shell.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell
}

/// The files and directories below `dir` that other users have any right to.
fn open_to_others(dir: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.extend(open_to_others(&path));
        }
        if path.metadata().unwrap().permissions().mode() & 0o077 != 0 {
            found.push(path);
        }
    }
    found.sort();
    found
}

#[tokio::test]
async fn evidence_and_its_copies_are_private_whatever_the_umask() {
    let site = Site::default();
    let command = site.gateway_command();
    let own_files = open_to_others(&site.path(""));
    let (_gateway, agent) = site.start(&mut unmasked(&command));
    let answer = agent.call("customer.lookup", json!({"customer_id": "cust_123"})).await;
    let id = answer.receipt();
    site.receipt(id);
    for line in [
        "backup --config gateway.json --to store.backup",
        "restore --from store.backup --store restored",
        "backup --log-file log.jsonl --to log-backup",
        "archive --config gateway.json --bucket archive",
        "unarchive --bucket archive --out unarchived",
        "export --config gateway.json --out export",
        "review --config gateway.json --out pages",
        &format!("review --config gateway.json --case {id} --out case.html"),
        "trace export --config gateway.json --key gateway.key --gateway-url https://g.example --out records",
    ] {
        unmasked(&site.command(line)).ok();
    }
    assert_eq!(open_to_others(&site.path("")), own_files);
}

#[test]
fn public_keys_and_published_checkpoints_follow_the_umask() {
    let site = Site::default();
    unmasked(&site.command("keygen --dir keys --name log")).ok();
    assert_eq!(open_to_others(&site.path("keys")), [site.path("keys/log.pub")]);

    let line = "log --file data/log.jsonl --key keys/log.key --checkpoint-dir www --port 0";
    let mut log = Server::start(&mut unmasked(&site.command(line)));
    let latest = site.path("www/default/latest.json");
    wait_until("a checkpoint is published", || latest.exists().then_some(()));
    log.terminate();
    let open = open_to_others(&site.path(""));
    assert!(open.contains(&latest) && open.contains(&site.path("www")), "{open:?}");
    assert!(!open.iter().any(|path| path.starts_with(site.path("data"))), "{open:?}");
}
