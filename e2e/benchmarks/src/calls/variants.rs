//! The standard call with one thing changed, beside the standard call.

use custody_e2e::{Postgres, Site, binary};
use custody_evidence::grant::{Claims, Credential};
use custody_evidence::{PrivateKey, Secret};
use serde_json::json;

use super::rig::{Front, Plan, rules};
use crate::rounds::CONNECTIONS;
use crate::table::{Target, round};
use crate::{Bench, upstream};

type Change = fn(&Bench, &mut Plan) -> anyhow::Result<()>;

const VARIANTS: [(&str, Change, Target); 13] = [
    ("Call with precommit", precommit, Target::AtMost(2.0)),
    ("Call under 200 rules for 100 tools", many_rules, Target::AtMost(1.15)),
    ("Call among 5,000 grants", many_grants, Target::AtMost(1.15)),
    ("Call in a per-caller session, of 64 callers", per_caller_sessions, Target::AtMost(1.15)),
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
        let mut plan = Plan::new(bench);
        change(bench, &mut plan)?;
        // A yardstick that lived through all the variants would have a far larger store than each.
        let (rig, standard) = (plan.start(), Plan::new(bench).start());
        let [ours, theirs] = bench.rounds.compare([&rig.load, &standard.load], CONNECTIONS).await?;
        let measured = format!("{} µs, {}/s", round(ours.cpu()), round(ours.per_second()));
        bench.table.row(
            name,
            measured,
            ours.ratio(&theirs, |sample| sample.cpu),
            "x the standard CPU",
            target,
        );
        rig.verify().await?;
    }
    on_postgres(bench).await
}

async fn on_postgres(bench: &Bench) -> anyhow::Result<()> {
    let (postgres, mut plan) = (Postgres::start(), Plan::new(bench));
    plan.site.config["store"] = json!({"postgres": {"urlEnv": "DATABASE_URL"}});
    plan.env.push(("DATABASE_URL", postgres.database("bench")));
    let (rig, standard) = (plan.start(), Plan::new(bench).start());
    let [ours, theirs] = bench.rounds.compare([&rig.load, &standard.load], CONNECTIONS).await?;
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
    rig.verify().await
}

fn precommit(_: &Bench, plan: &mut Plan) -> anyhow::Result<()> {
    plan.site.config["precommit"] = json!(["*"]);
    Ok(())
}

fn many_rules(_: &Bench, plan: &mut Plan) -> anyhow::Result<()> {
    plan.site.write(
        "policy.cedar",
        (0..upstream::TOOLS).map(|n| rules(&upstream::tool(n))).collect::<String>(),
    );
    Ok(())
}

fn many_grants(bench: &Bench, plan: &mut Plan) -> anyhow::Result<()> {
    add_callers(plan, bench.scaled(5000))
}

fn per_caller_sessions(bench: &Bench, plan: &mut Plan) -> anyhow::Result<()> {
    plan.site.config["upstream"] = json!({"url": bench.upstream.url("/sessions")});
    add_callers(plan, 64)
}

fn add_callers(plan: &mut Plan, count: u64) -> anyhow::Result<()> {
    for number in 0..count {
        let claims =
            Claims { agent: format!("agent-{number}"), ..Site::claims(&[&plan.shape.tool]) };
        plan.bearers
            .push(Credential::issue(claims, &plan.site.principal)?.to_header().expose().to_owned());
    }
    Ok(())
}

fn long_chain(_: &Bench, plan: &mut Plan) -> anyhow::Result<()> {
    let (claims, mut signer, mut last) =
        (Site::claims(&[&plan.shape.tool]), plan.site.principal.clone(), None::<Credential>);
    for _ in 0..4 {
        let (key, parent) = (PrivateKey::generate(), last.map(|credential| credential.envelope));
        last = Some(Credential::issue(
            Claims { agent_key: Some(key.public()), parent, ..claims.clone() },
            &signer,
        )?);
        signer = key;
    }
    plan.bearers.extend(last.map(|credential| credential.to_header().expose().to_owned()));
    Ok(())
}

fn fact(_: &Bench, plan: &mut Plan) -> anyhow::Result<()> {
    let args = json!({"id": "$args.customer_id"});
    plan.site.config["facts"] = json!([{"name": "last", "tool": upstream::tool(1), "args": args, "forTools": [plan.shape.tool]}]);
    Ok(())
}

fn encrypted(_: &Bench, plan: &mut Plan) -> anyhow::Result<()> {
    plan.site.config["capture"] =
        json!({"*": {"args": {"mode": "encrypted", "clear": ["amount"]}}});
    plan.site.config["captureKeyEnv"] = "CAPTURE_KEY".into();
    plan.env.push(("CAPTURE_KEY", Secret::generate().expose().to_owned()));
    Ok(())
}

fn slow_upstream(_: &Bench, plan: &mut Plan) -> anyhow::Result<()> {
    plan.shape.args["delay_ms"] = 20.into();
    Ok(())
}

fn legacy_client(_: &Bench, plan: &mut Plan) -> anyhow::Result<()> {
    plan.shape.front = Front::Legacy;
    Ok(())
}

fn rest_upstream(bench: &Bench, plan: &mut Plan) -> anyhow::Result<()> {
    let tool = json!({"name": plan.shape.tool, "method": "POST", "path": "/rest"});
    plan.site.config["upstream"] =
        json!({"rest": {"baseUrl": bench.upstream.url(""), "tools": [tool]}});
    Ok(())
}

fn stdio_upstream(_: &Bench, plan: &mut Plan) -> anyhow::Result<()> {
    let aliases = json!({"stripe.refund": plan.shape.tool});
    plan.site.config["upstream"] =
        json!({"command": binary("custody"), "args": ["shop", "--stdio"], "aliases": aliases});
    Ok(())
}

fn a2a_upstream(bench: &Bench, plan: &mut Plan) -> anyhow::Result<()> {
    plan.site.config["upstream"] = json!({"a2a": {"url": bench.upstream.url("")}});
    plan.site.write(
        "policy.cedar",
        r#"permit (principal, action, resource) when { context.args.text like "*refund*" };"#,
    );
    plan.site.grant(&["a2a.send"]);
    (plan.shape.tool, plan.shape.args) =
        ("a2a.send".into(), json!({"text": "refund cust_123 for the damaged parcel"}));
    Ok(())
}

fn a2a_front(bench: &Bench, plan: &mut Plan) -> anyhow::Result<()> {
    plan.shape.front = Front::A2a;
    a2a_upstream(bench, plan)
}
