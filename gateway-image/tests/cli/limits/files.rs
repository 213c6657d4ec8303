//! Tests of the limits on the files that commands read.

use std::fs::File;

use custody_e2e::Run;
use custody_evidence::PrivateKey;

use super::{Limit, assert_all_hold, capped, list, nested};
use crate::scratch::Scratch;

const PERMIT: &str = "permit (principal, action, resource)";
const CASE: &str = "- name: a\n  tool: t\n  expect: allow\n";
const PASSES: &str = "1 OF 1";

fn output(scratch: &Scratch, line: &str) -> String {
    let run = capped(&scratch.command(line)).finish();
    run.stdout + &run.stderr
}

fn test_policy(policy: String, cases: String) -> String {
    let scratch = Scratch::new();
    scratch.write("policy.cedar", policy);
    scratch.write("cases.yaml", cases);
    output(&scratch, "policy test --policy policy.cedar --tests cases.yaml")
}

#[test]
fn policies_and_their_cases_are_held_to_their_limits() {
    // The rule, its `when` and the innermost value are three levels.
    let when =
        |condition: String| test_policy(format!("{PERMIT} when {{ {condition} }};"), CASE.into());
    let args = |args: String| test_policy(format!("{PERMIT};"), format!("{CASE}  args: {args}"));
    assert_all_hold(&[
        Limit {
            name: "a policy's depth",
            max: 128,
            far: 500_000,
            accepted: PASSES,
            refused: "limit of 128",
            attempt: &|levels| {
                when(format!("{}true{}", "(".repeat(levels - 3), ")".repeat(levels - 3)))
            },
        },
        Limit {
            name: "a chain of `if`",
            max: 128,
            far: 200_000,
            accepted: PASSES,
            refused: "limit of 128",
            attempt: &|levels| when("if true then true else ".repeat(levels - 3) + "true"),
        },
        Limit {
            name: "a policy's words, values and brackets",
            max: 100_000,
            far: 500_000,
            accepted: PASSES,
            refused: "limit of 100000",
            attempt: &|count| when(list("1", count - 11) + ".contains(1)"),
        },
        Limit {
            name: "YAML's depth",
            max: 64,
            far: 500_000,
            accepted: PASSES,
            refused: "limit of 64 levels",
            attempt: &|levels| args(nested(levels - 2)),
        },
        Limit {
            name: "what aliases repeat, in thousands",
            max: 250,
            far: 100_000,
            accepted: PASSES,
            refused: "250000 values that aliases repeat",
            attempt: &|count| args(format!("[&a {}, {}]", list("1", 998), list("*a", count))),
        },
    ]);
}

#[test]
fn receipts_are_held_to_their_limits_and_the_memory_cap_takes_effect() {
    let scratch = Scratch::new();
    scratch.write("gateway.pub", PrivateKey::generate().public().to_pem());
    let verify = || output(&scratch, "verify receipt.json --issuer-key gateway.pub");
    assert_all_hold(&[
        Limit {
            name: "a file's depth",
            max: 256,
            far: 5_000_000,
            accepted: "NOT VERIFIED",
            refused: "limit of 256 levels",
            attempt: &|levels| {
                scratch.write("receipt.json", nested(levels));
                verify()
            },
        },
        // The one limit above the cap, so here the cap must show.
        Limit {
            name: "a file",
            max: 1 << 30,
            far: 1 << 40,
            accepted: "out of memory",
            refused: "limit of 1 GiB",
            attempt: &|size| {
                File::create(scratch.path("receipt.json")).unwrap().set_len(size as u64).unwrap();
                verify()
            },
        },
    ]);
}
