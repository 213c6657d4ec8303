//! Tests of `custody demo`.

use std::process::Command;

use custody_e2e::{Run, custody};

#[test]
fn the_demo_tells_its_story_and_its_suggestions_work() {
    let dir = tempfile::tempdir().unwrap();
    // Nothing of it may leave the machine, whatever proxy is set.
    let run = custody()
        .arg("demo")
        .arg("--dir")
        .arg(dir.path())
        .env("HTTP_PROXY", "http://127.0.0.1:1")
        .finish();
    assert_eq!((run.code, run.stderr.as_str()), (0, ""), "{}", run.stdout);
    for words in
        ["made the refund", "refund-limit", "has been revoked", "countersigned", "NOT VERIFIED"]
    {
        assert!(run.stdout.contains(words), "{words}: {}", run.stdout);
    }
    let suggested = run.stdout.lines().filter(|line| line.contains("custody verify"));
    assert_eq!(
        suggested
            .map(|line| Command::new("sh").args(["-c", line]).finish().code)
            .collect::<Vec<_>>(),
        [0, 1]
    );
    assert_eq!(custody().arg("demo").arg("--dir").arg(dir.path()).finish().code, 2);
}
