//! Tests of the limits of a gateway and of its console.

use custody_e2e::{Run, Server, Site};
use custody_evidence::grant::{Claims, Limits};
use serde_json::json;

use super::wire::{ENDLESS, api, send, tool_call};
use super::{Limit, assert_all_hold, capped, list, nested};

const MAX_REQUEST: usize = 4 << 20;
/// What the gateway's answer holds if the API's was empty.
const FORWARDED: &str = r#"{\"status\":200}"#;

/// A site whose one tool, `t`, answers with `size` bytes.
fn site() -> Site {
    let mut site = Site::default();
    let tool = json!({"name": "t", "method": "POST", "path": "/{size}"});
    site.config["upstream"] = json!({"rest": {"baseUrl": api(), "tools": [tool]}});
    site.grant(&["t"]);
    site
}

fn start(site: &Site) -> Server {
    site.start(&mut capped(&site.gateway_command())).0
}

fn call_with(value: &str) -> String {
    tool_call("t", &format!(r#"{{"size":0,"value":{value}}}"#))
}

#[test]
fn a_gateway_holds_to_its_limits() {
    let site = site();
    let gateway = start(&site);
    let post = |text: &str, size| send(&gateway, "POST /mcp", &site.bearer, text, size);
    assert_all_hold(&[
        Limit {
            name: "a request",
            max: MAX_REQUEST,
            far: ENDLESS,
            accepted: FORWARDED,
            refused: "limit of 4194304 bytes (limits.maxRequestBytes)",
            attempt: &|size| post(&call_with("0"), size),
        },
        Limit {
            name: "a request's depth",
            max: 64,
            far: 2_000_000,
            accepted: FORWARDED,
            refused: "limit of 64 levels",
            attempt: &|levels| post(&call_with(&nested(levels - 3)), 0),
        },
        Limit {
            name: "a tool's name",
            max: 256,
            far: 4_000_000,
            accepted: "agent-custody/receipt",
            refused: "256 bytes",
            attempt: &|size| post(&tool_call(&"n".repeat(size), "{}"), 0),
        },
        Limit {
            name: "a result",
            max: 16 << 20,
            far: ENDLESS,
            accepted: r#""text":"    "#,
            refused: "limit of 16777216 bytes (limits.maxResultBytes)",
            attempt: &|size| post(&tool_call("t", &format!(r#"{{"size":"{size}"}}"#)), 0),
        },
    ]);
}

#[test]
fn the_requests_that_cost_most_for_their_size_fit_under_the_cap() {
    let site = site();
    let gateway = start(&site);
    let room = MAX_REQUEST - call_with("").len() - 10;
    let members: Vec<_> = (0..room / 11).map(|key| format!(r#""{key:06x}":0"#)).collect();
    for value in [format!("{{{}}}", members.join(",")), list("[[[[0]]]]", room / 10)] {
        let answer = send(&gateway, "POST /mcp", &site.bearer, &call_with(&value), MAX_REQUEST);
        assert!(answer.contains(FORWARDED), "{value:.20}: {answer:.600}");
    }
}

#[test]
fn a_gateway_over_stdio_holds_to_its_limits() {
    let run = |site: &Site, input: String| {
        capped(&site.command("gateway --config gateway.json")).input(input).ok()
    };
    assert_all_hold(&[
        Limit {
            name: "a line",
            max: MAX_REQUEST,
            far: 64 << 20,
            accepted: FORWARDED,
            refused: "limit of 4194304 bytes",
            attempt: &|size| {
                let call = call_with("0");
                run(&site(), format!("{call}{}\r\n", " ".repeat(size - call.len())))
            },
        },
        Limit {
            name: "the calls of a grant",
            max: 3,
            far: 100,
            accepted: FORWARDED,
            refused: "3 calls",
            attempt: &|count| {
                let (mut site, limits) =
                    (site(), Limits { total_calls: Some(3), ..Limits::default() });
                site.grant_claims(Claims { limits: Some(limits), ..Site::claims(&["t"]) });
                run(&site, format!("{}\n", call_with("0")).repeat(count))
            },
        },
    ]);
}

#[test]
fn a_console_holds_to_its_limit() {
    let site = site();
    drop(start(&site));
    let command = site.command("console --config gateway.json --port 0 --token-env T");
    let console = Server::start(capped(&command).env("T", "t".repeat(32)));
    assert_all_hold(&[Limit {
        name: "a request",
        max: 2 << 20,
        far: ENDLESS,
        accepted: "200 OK",
        refused: "limit of 2097152 bytes",
        attempt: &|size| send(&console, "GET /api/policy", &"t".repeat(32), "", size),
    }]);
}
