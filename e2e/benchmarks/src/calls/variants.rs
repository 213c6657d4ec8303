//! The standard call with one thing changed, beside the standard call.

use anyhow::Context;
use custody_e2e::{Postgres, Site, binary};
use custody_evidence::grant::{Claims, Credential};
use custody_evidence::{PrivateKey, Secret};
use serde_json::json;

use super::setup::{CallSpec, Front, Setup, SetupBuilder, rules};
use crate::rounds::CONNECTIONS;
use crate::table::{Target, round};
use crate::{Bench, upstream};

type Change = fn(&Bench, &mut SetupBuilder) -> anyhow::Result<()>;

const VARIANTS: [(&str, Change, Target); 14] = [
    ("Call with precommit", precommit, Target::AtMost(2.0)),
    ("Call under 200 rules for 100 tools", many_rules, Target::AtMost(1.15)),
    ("Call among 5,000 grants", many_grants, Target::AtMost(1.15)),
    ("Call in a per-caller session, of 64 callers", per_caller_sessions, Target::AtMost(1.15)),
    ("Read of a resource", resource_read, Target::AtMost(1.15)),
    ("Call under a chain of four grants", long_chain, Target::None),
    ("Call with a fact lookup", fact, Target::None),
    ("Call with encrypted capture", encrypted, Target::None),
    ("Call to an upstream that takes 20 ms", slow_upstream, Target::None),
    ("Call from a legacy MCP client", legacy_client, Target::None),
    ("Call to a REST upstream", rest_upstream, Target::None),
    ("Call to a stdio upstream, whose CPU counts", stdio_upstream, Target::None),
    ("Call to an A2A upstream", a2a_upstream, Target::None),
    ("Task through the A2A front", a2a_front, Target::None),
];

pub async fn variants(bench: &Bench) -> anyhow::Result<()> {
    for (name, change, target) in VARIANTS {
        let mut builder = SetupBuilder::new(bench);
        change(bench, &mut builder)?;
        compare_cpu(bench, name, builder.start(), target).await?;
    }
    in_legacy_sessions(bench).await?;
    on_postgres(bench).await
}

pub async fn compare_cpu(
    bench: &Bench,
    name: &str,
    setup: Setup,
    target: Target,
) -> anyhow::Result<()> {
    // The baseline is started anew each time, or its store would grow far larger than each
    // variant's.
    let standard = SetupBuilder::new(bench).start();
    let [ours, theirs] = bench.rounds.compare([&setup.load, &standard.load], CONNECTIONS).await?;
    let measured = format!("{} µs, {}/s", round(ours.cpu()), round(ours.per_second()));
    let ratio = ours.ratio(&theirs, |sample| sample.cpu);
    bench.table.row(name, measured, ratio, "x the standard CPU", target);
    setup.verify().await
}

/// Each caller is a legacy client whom the upstream could ask a question during any call.
async fn in_legacy_sessions(bench: &Bench) -> anyhow::Result<()> {
    let mut builder = SetupBuilder::new(bench);
    per_caller_sessions(bench, &mut builder)?;
    let bearers = builder.bearers.clone();
    let mut setup = builder.start();
    for (request, bearer) in setup.load.requests.iter_mut().zip(&bearers) {
        let session = initialize(&setup.gateway.url("/mcp"), bearer).await?;
        *request =
            CallSpec { front: Front::Legacy(Some(session)), ..CallSpec::default() }.request(bearer);
    }
    let name = "Call in a per-caller session, of 64 legacy clients that take questions";
    compare_cpu(bench, name, setup, Target::None).await
}

/// Opens the session of a client that offers elicitation and sampling, and returns its id.
async fn initialize(url: &str, bearer: &str) -> anyhow::Result<String> {
    let params = json!({
        "protocolVersion": upstream::LEGACY,
        "capabilities": {"elicitation": {}, "sampling": {}},
        "clientInfo": {"name": "bench", "version": "1"},
    });
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params});
    let client = custody_plumbing::http::client(None)?.no_proxy().build()?;
    let response = client.post(url).bearer_auth(bearer).json(&request).send().await?;
    let session = response.headers().get(upstream::SESSION).context("no session was opened")?;
    Ok(session.to_str()?.to_owned())
}

async fn on_postgres(bench: &Bench) -> anyhow::Result<()> {
    let (postgres, mut builder) = (Postgres::start(), SetupBuilder::new(bench));
    builder.use_postgres(postgres.database("bench"));
    let (setup, standard) = (builder.start(), SetupBuilder::new(bench).start());
    let [ours, theirs] = bench.rounds.compare([&setup.load, &standard.load], CONNECTIONS).await?;
    let measured =
        format!("{}/s; embedded {}/s", round(ours.per_second()), round(theirs.per_second()));
    let ratio = ours.ratio(&theirs, |sample| sample.per_second);
    bench.table.row(
        "Call on Postgres",
        measured,
        ratio,
        "x the embedded throughput",
        Target::AtLeast(1.0 / 3.0),
    );
    setup.verify().await
}

fn precommit(_: &Bench, builder: &mut SetupBuilder) -> anyhow::Result<()> {
    builder.site.config["precommit"] = json!(["*"]);
    Ok(())
}

fn many_rules(_: &Bench, builder: &mut SetupBuilder) -> anyhow::Result<()> {
    builder.site.write(
        "policy.cedar",
        (0..upstream::TOOLS).map(|n| rules(&upstream::tool(n))).collect::<String>(),
    );
    Ok(())
}

fn many_grants(bench: &Bench, builder: &mut SetupBuilder) -> anyhow::Result<()> {
    add_callers(builder, bench.scaled(5000))
}

fn per_caller_sessions(bench: &Bench, builder: &mut SetupBuilder) -> anyhow::Result<()> {
    builder.site.config["upstream"] = json!({"url": bench.upstream.url("/sessions")});
    add_callers(builder, 64)
}

fn resource_read(bench: &Bench, builder: &mut SetupBuilder) -> anyhow::Result<()> {
    let (tool, args) = ("refunds/resources.read", json!({"uri": upstream::RESOURCE}));
    let rules = format!(
        r#"permit (principal, action == Action::"{tool}", resource) when {{ context.args.uri like "refunds://*" }};
        forbid (principal, action == Action::"{tool}", resource) when {{ context.args.uri == "refunds://all" }};"#
    );
    builder.site.unset("upstream");
    builder.site.config["upstreams"] =
        json!([{"name": "refunds", "url": bench.upstream.url("/resources")}]);
    builder.site.write("policy.cedar", rules);
    builder.site.grant(&[tool]);
    builder.call_spec = CallSpec { tool: tool.into(), args, front: Front::Read };
    Ok(())
}

fn add_callers(builder: &mut SetupBuilder, count: u64) -> anyhow::Result<()> {
    for number in 0..count {
        let claims =
            Claims { agent: format!("agent-{number}"), ..Site::claims(&[&builder.call_spec.tool]) };
        builder.bearers.push(
            Credential::issue(claims, &builder.site.principal)?.to_header().expose().to_owned(),
        );
    }
    Ok(())
}

fn long_chain(_: &Bench, builder: &mut SetupBuilder) -> anyhow::Result<()> {
    let (claims, mut signer, mut last) = (
        Site::claims(&[&builder.call_spec.tool]),
        builder.site.principal.clone(),
        None::<Credential>,
    );
    for _ in 0..4 {
        let (key, parent) = (PrivateKey::generate(), last.map(|credential| credential.envelope));
        last = Some(Credential::issue(
            Claims { agent_key: Some(key.public()), parent, ..claims.clone() },
            &signer,
        )?);
        signer = key;
    }
    builder.bearers.extend(last.map(|credential| credential.to_header().expose().to_owned()));
    Ok(())
}

fn fact(_: &Bench, builder: &mut SetupBuilder) -> anyhow::Result<()> {
    let args = json!({"id": "$args.customer_id"});
    builder.site.config["facts"] = json!([{"name": "last", "tool": upstream::tool(1), "args": args, "forTools": [builder.call_spec.tool]}]);
    Ok(())
}

fn encrypted(_: &Bench, builder: &mut SetupBuilder) -> anyhow::Result<()> {
    builder.site.config["capture"] =
        json!({"*": {"args": {"mode": "encrypted", "clear": ["amount"]}}});
    builder.site.config["captureKeyEnv"] = "CAPTURE_KEY".into();
    builder.env.push(("CAPTURE_KEY", Secret::generate().expose().to_owned()));
    Ok(())
}

fn slow_upstream(_: &Bench, builder: &mut SetupBuilder) -> anyhow::Result<()> {
    builder.call_spec.args["delay_ms"] = 20.into();
    Ok(())
}

fn legacy_client(_: &Bench, builder: &mut SetupBuilder) -> anyhow::Result<()> {
    builder.call_spec.front = Front::Legacy(None);
    Ok(())
}

fn rest_upstream(bench: &Bench, builder: &mut SetupBuilder) -> anyhow::Result<()> {
    let tool = json!({"name": builder.call_spec.tool, "method": "POST", "path": "/rest"});
    builder.site.config["upstream"] =
        json!({"rest": {"baseUrl": bench.upstream.url(""), "tools": [tool]}});
    Ok(())
}

fn stdio_upstream(_: &Bench, builder: &mut SetupBuilder) -> anyhow::Result<()> {
    let aliases = json!({"stripe.refund": builder.call_spec.tool});
    builder.site.config["upstream"] =
        json!({"command": binary("custody"), "args": ["shop", "--stdio"], "aliases": aliases});
    Ok(())
}

fn a2a_upstream(bench: &Bench, builder: &mut SetupBuilder) -> anyhow::Result<()> {
    builder.site.config["upstream"] = json!({"a2a": {"url": bench.upstream.url("")}});
    builder.site.write(
        "policy.cedar",
        r#"permit (principal, action, resource) when { context.args.text like "*refund*" };"#,
    );
    builder.site.grant(&["a2a.send"]);
    (builder.call_spec.tool, builder.call_spec.args) =
        ("a2a.send".into(), json!({"text": "refund cust_123 for the damaged parcel"}));
    Ok(())
}

fn a2a_front(bench: &Bench, builder: &mut SetupBuilder) -> anyhow::Result<()> {
    builder.call_spec.front = Front::A2a;
    a2a_upstream(bench, builder)
}
