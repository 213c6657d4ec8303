//! Tests of recording sessions and of editing an agent's settings.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use custody_evidence::trust::{Role, Trust};
use custody_evidence::{Digest, Json, Object, object};
use custody_verifier::{Input, KeyTrust, Limits, Verdict, receipt, run};
use tempfile::TempDir;

use crate::settings::SettingsFile;
use crate::*;

/// A home with a project in it.
struct TestHome {
    home: Home,
    project: PathBuf,
    _directory: TempDir,
}

impl TestHome {
    fn new() -> Self {
        let directory = TempDir::new().unwrap();
        let project = directory.path().join("project");
        fs::create_dir(&project).unwrap();
        Self { home: Home(directory.path().into()), project, _directory: directory }
    }

    fn event(&self, name: &str, members: Object) -> Json {
        let event =
            object! { "session_id": "s", "cwd": self.project.to_str(), "hook_event_name": name };
        Json::Object(event.into_iter().chain(members).collect())
    }

    fn send(&self, name: &str, members: Object) -> HookOutcome {
        let input = self.event(name, members).to_compact();
        hook(&self.home, Agent::ClaudeCode, input.as_bytes(), &HookEnv::default()).unwrap()
    }

    fn call(&self, id: usize) -> HookOutcome {
        self.send("PostToolUse", object! { "tool_name": "Read", "tool_use_id": id.to_string() })
    }

    /// The receipt, which must verify under this home's key.
    fn receipt(&self, run_id: &str) -> Json {
        let text = fs::read(self.project.join(format!(".custody/receipts/{run_id}.json"))).unwrap();
        let trust = Trust::default().with(Role::Issuer, [self.home.key().unwrap().public()]);
        let appraisal = receipt::verify(Input::Text(&text), &trust, &Limits::HOSTED);
        assert_eq!(
            (appraisal.verdict, appraisal.key_trust),
            (Verdict::Valid, Some(KeyTrust::Pinned))
        );
        Json::parse(text).unwrap()
    }

    fn events(&self, run_id: &str) -> Vec<String> {
        let receipt = self.receipt(run_id);
        receipt["journal"]["events"]
            .items()
            .iter()
            .map(|row| row["event"].as_str().unwrap().into())
            .collect()
    }

    fn settings(&self, text: &str) -> SettingsFile {
        let file = SettingsFile::of_project(Agent::ClaudeCode, &self.project);
        fs::create_dir_all(file.path.parent().unwrap()).unwrap();
        fs::write(&file.path, text).unwrap();
        file
    }
}

#[test]
fn a_turn_is_sealed_only_if_it_recorded_something() {
    let test_home = TestHome::new();
    assert!(!test_home.send("Stop", object! {}).has_sealed);
    test_home.call(1);
    assert!(test_home.send("Stop", object! {}).notice.unwrap().contains("1 tool call · 0 files"));
    test_home.call(2);
    let second = test_home.send("Stop", object! {});
    assert!(second.has_sealed && second.notice.is_none());
    assert!(!test_home.send("SessionEnd", object! {}).has_sealed);
    assert_eq!(
        test_home.events("s"),
        ["session_started", "tool_call", "turn_ended", "tool_call", "turn_ended"]
    );
}

#[test]
fn nothing_private_is_written_anywhere() {
    let test_home = TestHome::new();
    fs::write(test_home.project.join("a.txt"), "PRIVATE").unwrap();
    let calls = [
        ("Bash", object! { "command": "KEY=PRIVATE /opt/PRIVATE/deploy PRIVATE" }),
        ("Write", object! { "file_path": "a.txt", "content": "PRIVATE" }),
        ("Edit", object! { "file_path": "/PRIVATE/b.txt" }),
    ];
    for (tool, input) in calls {
        test_home.send(
            "PostToolUse",
            object! { "tool_name": tool, "tool_input": input, "tool_response": "PRIVATE" },
        );
    }
    test_home.send("Stop", object! { "last_assistant_message": "PRIVATE" });
    let receipt = test_home.receipt("s");
    assert_eq!(
        receipt["spine"]["entries"].items()[0]["content_hash"],
        *format!("sha256:{}", Digest::of("PRIVATE"))
    );
    assert!(!receipt.to_compact().contains(test_home.home.0.to_str().unwrap()));
    let state = home::files_in(&test_home.home.state("sessions/claude-code"), "").unwrap();
    for text in
        state.iter().map(|path| fs::read_to_string(path).unwrap()).chain([receipt.to_compact()])
    {
        assert!(!text.contains("PRIVATE"), "{text}");
    }
}

#[test]
fn a_full_segment_is_sealed_and_the_next_names_it() {
    let (test_home, key) = (TestHome::new(), custody_evidence::PrivateKey::generate());
    let mut session = Session::new(Agent::Codex, "s", &test_home.project, "m");
    let (call, mut rows) = (test_home.event("PostToolUse", object! {}), Vec::new());
    loop {
        let step = session.record(&call, Producer::CUSTODY, 0);
        rows.extend(step.rows.into_iter().map(Json::from));
        if step.seals {
            break;
        }
    }
    assert_eq!(rows.len(), 2000);
    let first = session.seal(rows, |_| None, (Producer::CUSTODY, &key), 0).unwrap();
    let session_started = &session.record(&call, Producer::CUSTODY, 0).rows[0];
    assert_eq!(session.run_id(), "s-s2");
    assert_eq!(
        (&session_started["index"], &session_started["prev_receipt_sha256"]),
        (&0.into(), &run::digest(&first).into())
    );
}

#[test]
fn what_a_killed_hook_left_in_the_journal_is_dropped() {
    let test_home = TestHome::new();
    test_home.call(1);
    let journal = test_home.home.state("sessions/claude-code/s.s1.jsonl");
    fs::write(&journal, fs::read_to_string(&journal).unwrap() + &"{\"torn".repeat(200)).unwrap();
    test_home.call(2);
    test_home.send("SessionEnd", object! {});
    assert_eq!(
        test_home.events("s"),
        ["session_started", "tool_call", "tool_call", "session_ended"]
    );
}

#[test]
fn a_session_id_cannot_lead_out_of_its_directory() {
    let test_home = TestHome::new();
    let id = || object! { "session_id": "../../x" };
    test_home.send("PostToolUse", id());
    test_home.send("Stop", id());
    assert_eq!(test_home.events(&Digest::of("../../x").to_string()).len(), 3);
}

#[test]
fn a_project_that_cannot_be_written_still_has_its_receipt_in_the_home() {
    let test_home = TestHome::new();
    fs::write(test_home.project.join(".custody"), "a file in the way").unwrap();
    test_home.call(1);
    assert!(test_home.send("Stop", object! {}).has_sealed);
    assert!(test_home.home.state("receipts/s.json").exists());
    assert!(fs::read_to_string(test_home.home.error_file()).unwrap().contains(".custody"));
}

const THEIR_SETTINGS: &str = "{\r\n\t\"id\": 12345678901234567890123,\r\n\t\"ratio\": 1.0,\r\n\t\"hooks\": {\r\n\t\t\"Stop\": [\r\n\t\t\t{\r\n\t\t\t\t\"hooks\": [\r\n\t\t\t\t\t{\r\n\t\t\t\t\t\t\"command\": \"say é\\ud800\"\r\n\t\t\t\t\t}\r\n\t\t\t\t]\r\n\t\t\t}\r\n\t\t]\r\n\t}\r\n}\r\n";

#[test]
fn installing_and_uninstalling_gives_back_the_same_bytes() {
    let test_home = TestHome::new();
    let file = test_home.settings(THEIR_SETTINGS);
    let backup = file.install("/opt/it's here/custody").unwrap().unwrap().apply().unwrap().unwrap();
    assert_eq!(fs::read_to_string(backup).unwrap(), THEIR_SETTINGS);
    assert!(file.install("/opt/it's here/custody").unwrap().is_none());

    let moved = Json::parse(file.install("/bin/custody").unwrap().unwrap().text).unwrap();
    let [_, ours] = moved["hooks"]["Stop"].items() else { panic!("{moved}") };
    assert_eq!(ours["hooks"].items()[0]["command"], "/bin/custody attest hook --agent claude-code");
    assert_eq!(file.uninstall().unwrap().unwrap().text, THEIR_SETTINGS);
}

#[test]
fn settings_that_are_not_understood_are_left_alone() {
    let test_home = TestHome::new();
    for text in [
        "{\"a\":1,}",
        "// note\n{}",
        "[]",
        r#"{"hooks":[]}"#,
        r#"{"hooks":{"Stop":{}}}"#,
        r#"{"a":1,"a":2}"#,
    ] {
        let error = test_home.settings(text).install("custody").unwrap_err().to_string();
        assert!(
            error.contains("settings.local.json") && error.contains("Nothing was changed"),
            "{error}"
        );
    }
}

#[test]
fn a_linked_settings_file_stays_linked_and_keeps_its_mode() {
    let test_home = TestHome::new();
    let (file, target) = (test_home.settings("\u{feff}{}"), test_home.home.0.join("dotfile.json"));
    fs::rename(&file.path, &target).unwrap();
    symlink(&target, &file.path).unwrap();
    fs::set_permissions(&target, PermissionsExt::from_mode(0o640)).unwrap();
    file.install("custody").unwrap().unwrap().apply().unwrap();
    assert!(file.path.is_symlink() && file.has_hooks().unwrap());
    assert_eq!(fs::metadata(target).unwrap().permissions().mode() & 0o777, 0o640);
}
