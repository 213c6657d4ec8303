//! Has the linker put the functions that a gateway runs side by side, in the image's `custody-gateway`.
//!
//! Linux maps a program in blocks of 64 KB, and a block is resident once any function in it has run.
//! In the compiler's order, a gateway runs a quarter of the code and touches four fifths of the blocks.

use std::path::PathBuf;
use std::{env, fs, io};

/// `e2e/list-used-functions` writes this list. A name that is out of date only costs some memory.
const USED_FUNCTIONS: &str = include_str!("used-functions.txt");

/// A pod also runs these crates, which the benchmark behind that list does not reach.
const POD_CRATES: [&str; 6] =
    ["custody_api", "custody_cluster", "k8s_openapi", "kube_", "rustls", "webpki"];

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let has = |variable, word| env::var(variable).is_ok_and(|value| value.contains(word));
    // Other builds may use a linker that does not read such scripts.
    if !has("CARGO_CFG_TARGET_OS", "linux") || !has("CARGO_CFG_TARGET_FEATURE", "crt-static") {
        return Ok(());
    }
    let script = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets it")).join("order.ld");
    println!("cargo::rustc-link-arg-bin=custody-gateway=-T{}", script.display());
    fs::write(script, linker_script())
}

fn linker_script() -> String {
    let sections = |name| format!(".text.{name} .text.unlikely.{name}\n");
    let used: String = USED_FUNCTIONS.lines().map(sections).collect();
    let in_pods = POD_CRATES.map(|name| format!(".text.*{name}*")).join(" ");
    format!("SECTIONS {{ .text.used : {{ *({used}) *({in_pods}) }} }} INSERT BEFORE .text;\n")
}
