//! The checking code cannot store or fetch anything.

use std::process::Command;

use custody_e2e::{Run, repository};

/// The crates that these two may link. Each was reviewed and does no I/O. Review any new one first.
const PURE_CRATES: &str = "aes-gcm aws-lc-rs base64 const-hex curve25519-dalek custody-evidence custody-verifier \
                         ed25519-dalek hmac jiff minicbor percent-encoding rand ryu-js schemars serde serde_json \
                         serde_path_to_error sha2 smol_str subtle thiserror uuid";
/// Crates that any library for files or networks would pull in.
const IO_CRATES: &str =
    "async-io curl hyper mio nix polling reqwest rustix socket2 tempfile tokio ureq";

fn dependencies(arguments: &str) -> Vec<String> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args("tree --offline --edges normal,no-proc-macro --prefix none".split(' '))
        .args(arguments.split(' '));
    let tree = cargo.current_dir(repository("")).ok();
    tree.lines().filter_map(|line| line.split_whitespace().next()).map(str::to_owned).collect()
}

#[test]
fn the_checks_link_nothing_that_does_io() {
    let is_in = |list: &str, name: &str| list.split_whitespace().any(|listed| listed == name);
    for name in dependencies("--package custody-verifier --package custody-evidence --depth 1") {
        assert!(is_in(PURE_CRATES, &name), "{name} is not known to be free of I/O");
    }
    let all = dependencies("--package custody-verifier");
    assert!(all.len() > 20 && !all.iter().any(|name| is_in(IO_CRATES, name)), "{all:?}");
}

#[test]
fn the_checks_use_no_io_of_the_standard_library() {
    let mut grep = Command::new("grep");
    grep.args([
        "-rnE",
        r"std::(\{.*)?\b(fs|net|process|os)\b",
        "crates/verifier/src",
        "crates/evidence/src",
    ]);
    let found = grep.current_dir(repository("")).finish();
    assert_eq!((found.code, found.stdout.as_str()), (1, ""));
}
