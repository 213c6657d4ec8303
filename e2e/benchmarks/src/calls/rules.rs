//! What parsed arguments, history and redaction add to a call.

use custody_e2e::Agent;
use serde_json::json;

use super::setup::{SetupBuilder, rules as standard_rules};
use super::variants::compare_cpu;
use crate::table::{Target, round};
use crate::{Bench, upstream};

pub async fn rules(bench: &Bench) -> anyhow::Result<()> {
    parsed(bench).await?;
    history(bench).await?;
    redaction(bench).await
}

/// Adds a `forbid` that the standard call escapes because `condition` holds.
fn require(builder: &SetupBuilder, condition: &str) {
    let tool = &builder.call_spec.tool;
    let forbid = format!(
        r#"forbid (principal, action == Action::"{tool}", resource) unless {{ {condition} }};"#
    );
    builder.site.write("policy.cedar", standard_rules(tool) + &forbid);
}

async fn parsed(bench: &Bench) -> anyhow::Result<()> {
    let mut builder = SetupBuilder::new(bench);
    for (name, value) in
        [("file", "/ws/src/a.rs"), ("link", "https://example.com/a?b"), ("to", "ada@example.com")]
    {
        builder.call_spec.args[name] = value.into();
    }
    require(
        &builder,
        r#"context.path.file.within.contains("/ws") && context.url.link.within.contains("example.com")
            && ["example.com"].containsAll(context.email.to.domains)"#,
    );
    compare_cpu(
        bench,
        "Call with a path, a URL and an address parsed",
        builder.start(),
        Target::AtMost(1.15),
    )
    .await
}

async fn history(bench: &Bench) -> anyhow::Result<()> {
    let (mut builder, list) = (SetupBuilder::new(bench), upstream::tool(1));
    let tool = builder.call_spec.tool.clone();
    builder.site.config["history"] = json!({
        "labels": {"listed": {"tools": [list]}, "untrusted": {"tools": [upstream::tool(2)]}},
        "values": {"known": {"tools": [list], "path": "rows[].id"}},
        "counters": {"calls": {"tools": [tool], "window": "1h"}},
    });
    builder.site.grant(&[&tool, &list]);
    builder.call_spec.args["row"] = 500.into();
    require(
        &builder,
        r#"!context.history.labels.contains("untrusted") && context.history.counters.calls < 1000000000
            && context.history.values.known.contains(context.args.row)"#,
    );
    builder.site.write("policy.cedar", builder.site.read("policy.cedar") + &standard_rules(&list));
    let setup = builder.start();
    let agent = Agent::new(setup.gateway.url("/mcp"), &setup.site.bearer);
    agent.call(&list, json!({"customer_id": upstream::CUSTOMER, "amount": 1, "rows": 1000})).await;
    setup.load.answered.set(1);
    compare_cpu(
        bench,
        "Call with labels, a counter and 1,000 remembered values",
        setup,
        Target::AtMost(1.3),
    )
    .await
}

async fn redaction(bench: &Bench) -> anyhow::Result<()> {
    for (name, argument, size) in [
        ("1 MB of text", "text_bytes", 1_000_000),
        ("100 KB of text", "text_bytes", 100_000),
        ("1 MB of small values", "rows", 20_000),
    ] {
        let [redacting, plain] = [true, false].map(|redacts| {
            let mut builder = SetupBuilder::new(bench);
            builder.call_spec.args[argument] = size.into();
            if redacts {
                builder.site.config["redact"] =
                    json!({"secrets": true, "cards": true, "patterns": {"badge": "EMP-[0-9]{6}"}});
            }
            builder.start()
        });
        let [ours, theirs] = bench.rounds.compare([&redacting.load, &plain.load], 8).await?;
        let measured = format!("{} µs; {} µs without", round(ours.cpu()), round(theirs.cpu()));
        let added = (ours.cpu() - theirs.cpu()) / 1000.0;
        bench.table.row(
            &format!("Redaction of {name}"),
            measured,
            added,
            "ms of CPU",
            Target::AtMost(3.0),
        );
        redacting.verify().await?;
    }
    Ok(())
}
