//! Tests of `custody attest`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use custody_e2e::{Run, Server, free_port};
use serde_json::Value;

use super::{RECEIPT, SIGNER, attest, event, hook, run_receipt};
use crate::scratch::Scratch;

const SETTINGS: &str = "home/.claude/settings.json";

#[test]
fn the_command_that_init_registers_records_a_session() {
    let scratch = Scratch::new();
    assert!(attest(&scratch, "init --dry-run").ok().contains("PostToolUseFailure"));
    assert!(!scratch.path("home").exists());
    attest(&scratch, "init --verifier-url https://verify.example").ok();
    assert_eq!(attest(&scratch, "init").ok().matches("needs no change").count(), 2);
    assert_eq!(
        fs::metadata(scratch.path(SIGNER).with_extension("key")).unwrap().permissions().mode()
            & 0o777,
        0o600
    );

    let settings: Value = serde_json::from_str(&scratch.read(SETTINGS)).unwrap();
    let said = ["PostToolUse", "Stop"].map(|name| {
        let command = settings["hooks"][name][0]["hooks"][0]["command"].as_str().unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-c", command]).env_clear().env("HOME", scratch.path("home"));
        shell.input(event(&scratch, name, "t1")).ok()
    });
    assert_eq!(said[0], "");
    let notice: Value = serde_json::from_str(&said[1]).unwrap();
    assert!(notice["systemMessage"].as_str().unwrap().contains("https://verify.example/verify/"));
    assert!(attest(&scratch, "status").ok().contains("claude-code s · 1 tool call"));

    attest(&scratch, "uninstall").ok();
    assert_eq!(
        (scratch.read(SETTINGS), scratch.read("home/.codex/hooks.json")),
        ("{}\n".into(), "{}\n".into())
    );
}

#[test]
fn one_broken_settings_file_leaves_the_other_untouched_too() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path(".codex")).unwrap();
    scratch.write(".codex/hooks.json", "{oops");
    let run = attest(&scratch, "init --project").finish();
    assert!(run.code == 2 && run.stderr.contains("hooks.json"), "{run:?}");
    assert!(!scratch.path(".claude").exists() && scratch.read(".codex/hooks.json") == "{oops");
}

#[test]
fn parallel_hooks_lose_no_call() {
    let scratch = Scratch::new();
    let start = |(id, name): (usize, &str)| {
        let mut command = attest(&scratch, "hook --agent claude-code");
        command
            .input(event(&scratch, name, &format!("call-{id}")))
            .stdout(std::process::Stdio::null())
            .spawn()
            .unwrap()
    };
    let names = ["PostToolUse", "PostToolUse", "PostToolUse", "Stop"].into_iter().cycle().take(32);
    let hooks: Vec<_> = names.enumerate().map(start).collect();
    hooks.into_iter().for_each(|mut hook| assert!(hook.wait().unwrap().success()));
    attest(&scratch, "seal").ok();
    assert_eq!(scratch.read(RECEIPT).matches("\"call-").count(), 24);
    assert!(
        scratch
            .ok(&format!("verify {RECEIPT} --issuer-key {SIGNER}"))
            .contains("one of the pinned keys")
    );
    assert!(attest(&scratch, "status").ok().contains("errors    none"));
}

#[test]
fn a_hook_succeeds_in_silence_whatever_it_is_given() {
    let scratch = Scratch::new();
    for input in [
        "",
        "PRIVATE",
        "[]",
        &"[".repeat(9999),
        r#"{"hook_event_name":"Stop"}"#,
        r#"{"hook_event_name":"New"}"#,
    ] {
        let run = attest(&scratch, "hook --agent codex").input(input).finish();
        assert_eq!((run.code, run.stdout.as_str(), run.stderr.as_str()), (0, "", ""));
    }
    let errors = scratch.read("home/.local/state/custody/attest/attest.log");
    assert!(errors.contains("no session_id") && !errors.contains("PRIVATE"), "{errors}");
}

#[test]
fn both_verify_commands_take_a_run_receipt() {
    let scratch = Scratch::new();
    scratch.write("edited.json", run_receipt(&scratch).replace("Read", "Bash"));
    scratch.ok("keygen --dir . --name other");
    for command in ["verify", "attest verify"] {
        let report = scratch.ok(&format!("{command} {RECEIPT}"));
        assert!(
            report.starts_with("valid sha256:") && report.contains("only embedded"),
            "{report}"
        );
        assert!(report.contains("does not cover: created_at, journal.events[].index"), "{report}");
        let edited = scratch.run(&format!("{command} edited.json"));
        assert!(
            edited.code == 1 && edited.stdout.starts_with("invalid (journal_chain at step 1)"),
            "{edited:?}"
        );
        assert_eq!(scratch.run(&format!("{command} {RECEIPT} --issuer-key other.pub")).code, 1);
        assert_eq!(scratch.run(&format!("{command} missing.json --issuer-key other.pub")).code, 2);
    }
    scratch.write("cut.json", &scratch.read(RECEIPT)[..300]);
    assert!(scratch.run("verify cut.json").stdout.starts_with("unverifiable (schema)"));
    assert_eq!(scratch.run(&format!("verify {RECEIPT} --require-strict")).code, 2);
}

#[test]
fn an_oversized_event_is_noted_and_does_not_stop_the_agent() {
    let scratch = Scratch::new();
    attest(&scratch, "hook --agent codex").input(vec![b' '; (64 << 20) + 1]).ok();
    let status = attest(&scratch, "status").ok();
    let errors = status.lines().find_map(|line| line.strip_prefix("errors")).unwrap().trim();
    assert!(fs::read_to_string(errors).unwrap().contains("more than 64 MiB"));
}

#[test]
fn a_link_names_the_receipt_and_its_place_on_github() {
    let scratch = Scratch::new();
    assert_eq!(attest(&scratch, "link").finish().code, 2);
    run_receipt(&scratch);
    let git =
        |line: &str| Command::new("git").current_dir(scratch.path("")).args(line.split(' ')).ok();
    git("init --quiet --initial-branch topic");
    git("remote add origin https://me:token@github.com/acme/app.git");
    let report: Value =
        serde_json::from_str(&scratch.ok(&format!("verify {RECEIPT} --json"))).unwrap();
    let source = "https%3A%2F%2Fraw.githubusercontent.com%2Facme%2Fapp%2Ftopic%2F.custody%2Freceipts%2Fs.json";
    let url = format!(
        "http://127.0.0.1:8794/verify/{}?from={source}",
        report["receipt_sha256"].as_str().unwrap()
    );
    assert_eq!(
        attest(&scratch, "link").ok(),
        format!("{url}\nSession receipt: [verify]({url}) · 1 tool call · 0 files · signed\n")
    );
}

#[test]
fn each_seal_reaches_the_log_even_if_it_was_down() {
    let (scratch, port) = (Scratch::new(), free_port());
    scratch.ok("keygen --dir . --name log");
    scratch.write("token", "log-token\r\n");
    attest(
        &scratch,
        &format!(
            "init --log-url http://127.0.0.1:{port}/ --log-key log.pub --log-token-file token"
        ),
    )
    .ok();
    let verify =
        || scratch.run(&format!("attest verify {RECEIPT} --issuer-key {SIGNER} --log-key log.pub"));
    run_receipt(&scratch);
    assert!(attest(&scratch, "status").ok().contains("seals waiting: 1"));
    assert!(verify().stdout.starts_with("invalid (log_inclusion)"));

    let mut log = scratch.command(&format!(
        "log --file log.jsonl --key log.key --token-env T --hash-only --port {port}"
    ));
    let _log = Server::start(log.env("T", "log-token"));
    attest(&scratch, "seal").ok();
    assert_eq!(verify().code, 0);
    let first_proof = scratch.read(".custody/receipts/s.proof");

    hook(&scratch, "PostToolUse");
    hook(&scratch, "SessionEnd");
    // A hook gives the log little time, which a busy machine may use up.
    attest(&scratch, "seal").ok();
    assert_eq!(verify().code, 0);
    scratch.write(".custody/receipts/s.proof", first_proof);
    assert!(verify().stdout.contains("another seal"));
}
