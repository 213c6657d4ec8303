//! `kubectl custody`, and who may read evidence through it.

use std::os::unix::fs::symlink;
use std::process::Command;
use std::{env, fs};

use custody_e2e::cluster::{Namespace, kubectl};
use custody_e2e::{Run, Server, binary, eventually};
use custody_evidence::Secret;
use custody_evidence::statement::{Event, Statement};
use custody_store::remote::Remote;
use custody_store::{Filter, Order, Query, Records};
use serde_json::json;

use super::refunds_example::*;

/// `kubectl custody` as a ServiceAccount that has one of the chart's roles in the namespace.
pub struct User<'a> {
    namespace: &'a Namespace,
    role: &'static str,
}

impl<'a> User<'a> {
    pub fn new(namespace: &'a Namespace, role: &'static str) -> Self {
        let account = format!("--serviceaccount {}:{role}", namespace.name);
        namespace.kubectl(&format!("create serviceaccount {role}")).ok();
        namespace
            .kubectl(&format!("create rolebinding {role} --clusterrole custody-{role} {account}"))
            .ok();
        let mut config: serde_json::Value =
            serde_json::from_str(&kubectl("config view --minify --flatten -o json").ok()).unwrap();
        config["users"][0]["user"] =
            json!({"token": namespace.kubectl(&format!("create token {role}")).ok().trim()});
        config["contexts"][0]["context"]["namespace"] = json!(namespace.name);
        fs::write(namespace.path(role), config.to_string()).unwrap();
        symlink(binary("custody"), namespace.path("kubectl-custody")).ok();
        Self { namespace, role }
    }

    pub fn custody(&self, line: &str) -> Command {
        let path = format!("{}:{}", self.namespace.path("").display(), env::var("PATH").unwrap());
        let mut command = kubectl(&format!("custody {line}"));
        command.env("PATH", path).env("KUBECONFIG", self.namespace.path(self.role));
        command
    }
}

#[tokio::test]
async fn each_stop_is_confirmed_before_the_command_returns_and_is_logged_with_its_reason() {
    let namespace = Namespace::new("plugin");
    let agent = deploy(&namespace, json!({})).await;
    let (revoker, viewer) = (User::new(&namespace, "revoker"), User::new(&namespace, "viewer"));
    assert!(viewer.custody("status").ok().contains("Nothing needs attention"));
    let refused = viewer.custody("suspend support-agent --reason no").finish();
    assert!(refused.code == 1 && refused.stdout.contains("NOT suspended"), "{refused:?}");

    for (what, why) in [("--agent support-agent", "agent"), ("--policy refunds", "policy")] {
        let printed = revoker.custody(&format!("suspend {what} --reason odd-{why}")).ok();
        assert!(printed.contains("confirmed by 1 of 1"), "{printed}");
        assert!(refund(&agent, 5).await.text().contains("suspended"));
        let advice = || viewer.custody("status").finish().stdout.contains("kubectl custody resume");
        custody_e2e::wait_until("status says how to go on", || advice().then_some(()));
        revoker.custody(&format!("resume {what} --reason fine-{why}")).ok();
        assert!(!refund(&agent, 6).await.is_error());
    }
    namespace.apply(&grant("spare", json!({"agent": "support-agent"})));
    let printed = revoker.custody("revoke support-agent --reason leaked").ok();
    let left = format!("can still call under AgentGrant {}/spare", namespace.name);
    assert!(printed.contains(&left) && printed.matches("can still").count() == 1, "{printed}");
    assert!(agent.refusal().await.unwrap().contains("revoked"));
    assert_eq!(revoker.custody("resume support-agent").finish().code, 1);
    assert!(revoker.custody("revoke nobody --reason x").finish().stderr.contains("no AgentGrant"));
    assert!(!refunds_seen(&namespace).contains(&5));

    let auditor = User::new(&namespace, "auditor");
    assert!(auditor.custody("receipts list").ok().contains("stripe.refund"));
    assert!(auditor.custody("trust export").ok().contains("PUBLIC KEY"));
    assert!(revoker.custody("receipts list").finish().stderr.contains("forbidden"));

    let stops = logged_stops(&namespace).await;
    let expected = [
        "suspension odd-agent",
        "resumption fine-agent",
        "suspension odd-policy",
        "resumption fine-policy",
        "revocation leaked",
    ];
    assert_eq!(stops, expected);
}

/// The kind and reason of each stop in the log, through the read API, which takes no other token.
async fn logged_stops(namespace: &Namespace) -> Vec<String> {
    let forward = Server::start(&mut namespace.kubectl("port-forward pod/refunds-gateway-0 :9090"));
    let remote = |line: &str| {
        let token = namespace.kubectl(&format!("create token {line}")).ok();
        Remote::new(&forward.url("/").parse().unwrap(), Secret::new(token.trim())).unwrap()
    };
    let audience = format!("--audience custody.dev/{}/refunds", namespace.name);
    for other in [format!("default {audience}/evidence"), format!("custody-reader {audience}")] {
        assert!(remote(&other).counts().await.is_err(), "{other}");
    }
    let records = remote(&format!("custody-reader {audience}/evidence"));
    let query =
        Query { filter: Filter::default(), order: Order::OldestFirst, cursor: None, limit: 1000 };
    eventually("the revocation is logged", async || {
        let logged = records
            .page(&query)
            .await
            .unwrap()
            .entries
            .into_iter()
            .filter(|entry| entry.proof.is_some());
        let stop = |Statement { event, .. }| match &event {
            Event::Suspension(pause) | Event::Resumption(pause) => {
                Some(format!("{} {}", event.kind(), pause.reason.as_ref()?))
            }
            Event::Revocation { reason, .. } => Some(format!("revocation {}", reason.as_ref()?)),
            _ => None,
        };
        let stops: Vec<_> =
            logged.flat_map(|entry| Statement::read(&entry.envelope)).filter_map(stop).collect();
        stops.last().is_some_and(|last| last.starts_with("revocation")).then_some(stops)
    })
    .await
}
