//! What all commands have in common: errors, exit statuses, closed pipes and completion.

use std::io;
use std::os::unix::fs::symlink;
use std::process::Command;

use custody_e2e::manual::Session;
use custody_e2e::{Run, binary, message};
use serde_json::json;

use crate::scratch::Scratch;

#[test]
fn an_unknown_command_exits_2() {
    let run = Scratch::new().run("frobnicate");
    assert_eq!(run.code, 2);
    assert!(run.stderr.contains("frobnicate"));
}

#[test]
fn a_command_that_lacks_its_input_exits_2_and_names_it_in_one_line() {
    let scratch = Scratch::new();
    scratch.ok("keygen --name k");
    for line in [
        "approvals list --config missing",
        "archive --config missing --bucket b",
        "attest verify missing",
        "audit --older missing --newer missing",
        "backup --store missing --to b",
        "check --config missing",
        "connect --url http://127.0.0.1:1/ --token-file missing",
        "delegate --parent missing --key k.key --agent a --scopes t --out g",
        "dev -f missing --port 0",
        "export --receipts missing --out e",
        "gateway --config missing",
        "grant --key missing --principal p --agent a --scopes t --out g",
        "log --file l --key missing --port 0",
        "log-admin --file missing tenant list",
        "policy simulate --policy missing",
        "policy test --policy missing --tests missing",
        "prune --config missing --before 24h",
        "receipts list --receipts missing",
        "reconcile --list --config missing",
        "restore --store s --from missing",
        "revoke --config missing --grant g",
        "shop --token-env missing --port 0",
        "signer --key missing --port 0",
        "status --kubeconfig missing",
        "store recover --store missing",
        "tools list --config missing",
        "trace verify missing",
        "verdict missing --keys k.pub",
        "verify missing --issuer-key k.pub",
    ] {
        let run = scratch.command(line).env("RUST_LOG", "warn").finish();
        let is_one_error = run.stderr.starts_with("error: ") && run.stderr.lines().count() == 1;
        assert!(run.code == 2 && run.stdout.is_empty() && is_one_error, "{line}: {run:?}");
        assert!(run.stderr.contains("missing"), "{line}: {run:?}");
    }
}

/// Runs `custody` with its output going to a reader that has left.
fn unread(session: &Session, line: &str) -> Command {
    let (_, closed) = io::pipe().unwrap();
    let mut command = custody_e2e::manual::shell();
    command
        .args(["-c", &format!("exec custody {line}")])
        .current_dir(session.path(""))
        .stdout(closed);
    command
}

#[test]
fn a_closed_pipe_is_quiet_and_changes_neither_the_work_nor_the_exit_status() {
    let session = Session::after_quickstart();
    std::fs::write(session.path("cases.yaml"), "[{name: n, tool: t, expect: allow}]").unwrap();
    std::fs::write(session.path("wrong.json"), "{}").unwrap();
    for (line, code) in [
        ("--help", 0),
        ("completions bash", 0),
        ("receipts list --config gateway.json --follow", 0),
        ("verify evidence --issuer-key keys/principal.pub", 1),
        ("check --config wrong.json", 1),
        ("policy test --policy policy.cedar --tests cases.yaml", 1),
        ("prune --config gateway.json --customer cust_123", 0),
    ] {
        let run = unread(&session, line).finish();
        assert_eq!((run.code, &*run.stderr), (code, ""), "{line}");
    }
    let log = std::fs::read_to_string(session.path("log.jsonl")).unwrap();
    assert!(log.contains(r#"{"hash""#), "pruning went on to the log after its first line");

    assert_eq!(unread(&session, "backup --config gateway.json --to -").finish().code, 2);
    let request = format!("{}\n", message("tools/list", json!({})));
    assert_eq!(unread(&session, "shop --stdio").input(request).finish().code, 0);
    // This one logs a line before it fails.
    let (_, closed) = io::pipe().unwrap();
    assert_eq!(unread(&session, "dev -f missing --port 0").stderr(closed).finish().code, 2);
}

/// The program under another name.
fn linked(scratch: &Scratch, name: &str) -> Command {
    symlink(binary("custody"), scratch.path(name)).ok();
    Command::new(scratch.path(name))
}

#[test]
fn as_a_plugin_its_help_says_kubectl_custody() {
    let help = linked(&Scratch::new(), "kubectl-custody").args(["keys", "rotate", "--help"]).ok();
    assert!(help.contains("Usage: kubectl custody keys rotate "), "{help}");
}

#[test]
fn kubectl_is_told_the_commands_flags_and_values_that_fit() {
    let scratch = Scratch::new();
    for (typed, expected) in [
        ("re", "revoke reveal reconcile resume receipts review restore :4"),
        ("keys ", "rotate help :4"),
        ("keys rotate -n shop ", "gateway principal log witness :4"),
        ("log-admin --file tenant to", "token :4"),
        ("receipts list --st", "--status :4"),
        ("receipts list --status d", "denied :4"),
        ("receipts list --output=c", "csv :4"),
        ("receipts list --agent ", ":4"),
        ("verify --trust ", ":0"),
    ] {
        let answer = linked(&scratch, "kubectl_complete-custody").args(typed.split(' ')).ok();
        let words: Vec<_> = answer.lines().filter_map(|line| line.split('\t').next()).collect();
        assert_eq!(words.join(" "), expected, "{typed}");
    }
}

/// Otherwise an upgrade would start new gateway pods beside old ones that cannot share their store.
#[test]
fn the_operator_knows_the_version_of_this_programs_store() {
    assert_eq!(custody_operator::STORE_VERSION, custody_store::VERSION);
}
