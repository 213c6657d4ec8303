//! Each stated limit, tried on the real program under a memory cap.

mod files;
mod gateway;
mod isolation;
mod services;
mod wire;

use std::process::Command;

const CAP_KIB: usize = 512 << 10;

/// A limit of size, nesting or rate.
struct Limit<'a> {
    name: &'a str,
    max: usize,
    /// A size far past the limit.
    far: usize,
    /// Words in the answer to an input that is within the limit, and to one that is past it.
    accepted: &'a str,
    refused: &'a str,
    /// Gives the program an input of this size, and returns its answer.
    attempt: &'a dyn Fn(usize) -> String,
}

/// The size within the limit comes last, which also shows that a server has outlived the others.
fn assert_all_hold(limits: &[Limit<'_>]) {
    let mut failures = Vec::new();
    for &Limit { name, max, far, accepted, refused, attempt } in limits {
        for (size, words) in [(far, refused), (max + 1, refused), (max, accepted)] {
            let answer = attempt(size);
            if !answer.contains(words) || (size == max && answer.contains(refused)) {
                failures.push(format!("{name} at {size}: expected {words:?} in {answer:.600}"));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

/// `command`, for which an allocation fails once it holds more than the cap.
fn capped(command: &Command) -> Command {
    custody_e2e::after_shell(&format!("ulimit -d {CAP_KIB}"), command)
}

fn nested(levels: usize) -> String {
    "[".repeat(levels) + &"]".repeat(levels)
}

fn list(item: &str, count: usize) -> String {
    format!("[{}]", vec![item; count].join(","))
}
