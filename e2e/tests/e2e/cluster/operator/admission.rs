//! What the API server refuses by itself, before the operator sees it.

use custody_e2e::cluster::Namespace;
use custody_e2e::{Run, wait_until};

use super::{SMALL_POLICY, resource};

const GRANT: &str = "policyRef: {name: p}, principal: u, agent: a, scopes: [t]";

#[test]
fn a_mistake_is_refused_when_it_is_applied_in_plain_words() {
    let namespace = Namespace::new("mistakes");
    let policy =
        |from: &str, to: &str| resource("CustodyPolicy", "p", &SMALL_POLICY.replacen(from, to, 1));
    let policy_with = |more: &str| policy("log:", &format!("{more}, log:"));
    let grant = |more: &str| resource("AgentGrant", "g", &format!("{GRANT}, {more}"));
    let mistakes = [
        (
            policy("mcp:", "a2a: {url: 'http://a'}, mcp:"),
            "set exactly one of: mcp, rest, a2a, container",
        ),
        (policy("http://shop", "http://user:password@shop"), "no user name or password"),
        (policy("[{name: a,", "[{name: a, mcp: {url: 'http://b'}}, {name: a,"), "Duplicate value"),
        (policy("ref: {name: main}", "url: 'https://log'"), "url and keys go together"),
        (policy("inline: ''", ""), "set exactly one of: inline, configMapRef"),
        (policy_with("replicas: 2"), "more than one replica needs store.postgres"),
        (policy_with("mode: observe, operations: {budgets: [], tools: []}"), "need mode: enforce"),
        (policy_with("oidc: {issuer: 'https://sso'}"), "oidc needs publicUrl"),
        (policy_with("store: {volume: {size: big}}"), "a size such as 10Gi"),
        (policy_with("precomit: [t]"), "unknown field \"spec.precomit\""),
        (resource("CustodyPolicy", "has.dot", SMALL_POLICY), "at most 40 lower-case letters"),
        (grant("ttl: 8 hours"), "a length of time such as 90s"),
        (grant("serviceAccountRef: {name: s}, subjects: [{user: u}]"), "at most one of"),
        (grant("envelope: '{}'"), "set only policyRef beside it"),
        (resource("AgentGrant", "g", "policyRef: {name: p}"), "set principal, agent and scopes"),
        (
            resource("AgentGrant", "g", "policyRef: {name: p}, envelope: '{\"holderSecret\": 1}'"),
            "remove holderSecret",
        ),
        (resource("CustodyLog", "l", "replicas: 2"), "needs storage.postgres"),
        (resource("Witness", "w", "logs: [{}]"), "set exactly one of: ref, url"),
    ];
    for (manifest, words) in mistakes {
        let run = namespace.kubectl("create --dry-run=server -f -").input(&manifest).finish();
        assert!(run.code != 0 && run.stderr.contains(words), "{manifest}{run:?}");
    }
    let explained = namespace.kubectl("explain agentgrant.spec.renew").ok();
    assert!(explained.contains("Sign the grant again"), "{explained}");
}

#[test]
fn each_role_may_do_its_job_and_no_other() {
    let namespace = Namespace::new("roles");
    let deeds = [
        "list agentgrants",
        "create agentgrants",
        "patch agentgrants --subresource=status",
        "patch custodypolicies",
        "get secrets",
        "create serviceaccounts/custody-reader --subresource=token",
        "create serviceaccounts/default --subresource=token",
    ];
    for (role, allowed) in [
        ("custody-viewer", "y------"),
        ("custody-grant-author", "yy-----"),
        ("custody-revoker", "y-y----"),
        ("custody-policy-admin", "y--yy--"),
        ("custody-auditor", "y----y-"),
        ("admin", "yyyyyyy"),
    ] {
        namespace
            .kubectl(&format!("create rolebinding {role} --clusterrole={role} --user={role}"))
            .ok();
        let may =
            |deed| namespace.kubectl(&format!("auth can-i {deed} --as={role}")).finish().code == 0;
        wait_until("the binding counts", || may(deeds[0]).then_some(()));
        assert_eq!(
            String::from_iter(deeds.map(|deed| if may(deed) { 'y' } else { '-' })),
            allowed,
            "{role}"
        );
    }
}

#[test]
fn only_someone_who_may_read_secrets_may_write_a_spec() {
    let namespace = Namespace::new("authority");
    namespace.kubectl("create role writer --verb=get,create,patch --resource=custodypolicies").ok();
    namespace.kubectl("create rolebinding writer --role=writer --user=writer").ok();
    namespace
        .kubectl("create rolebinding admin --clusterrole=custody-policy-admin --user=admin")
        .ok();
    let create = |flags: &str| {
        namespace
            .kubectl(&format!("create -f - {flags}"))
            .input(resource("CustodyPolicy", "p", SMALL_POLICY))
            .finish()
    };
    let is_refused = |stderr: &str| stderr.contains("only someone who may get those Secrets");
    wait_until("the writer is refused", || {
        is_refused(&create("--as=writer --dry-run=server").stderr).then_some(())
    });
    wait_until("the admin is let in", || (create("--as=admin").code == 0).then_some(()));

    let edit = namespace
        .kubectl(r#"patch custodypolicy/p --as=writer --type=merge -p {"spec":{"strict":true}}"#)
        .finish();
    assert!(is_refused(&edit.stderr), "{edit:?}");
    namespace.kubectl("label custodypolicy/p --as=writer team=payments").ok();
}

#[test]
fn whoever_may_suspend_a_policy_cannot_change_the_keys_that_auditors_trust() {
    let namespace = Namespace::new("trusted-keys");
    namespace
        .kubectl("create rolebinding revoker --clusterrole=custody-revoker --user=revoker")
        .ok();
    namespace.apply(&resource("CustodyPolicy", "p", SMALL_POLICY));
    let patch = |status: &str| {
        let flags = "--as=revoker --subresource=status --type=merge";
        namespace
            .kubectl(&format!(r#"patch custodypolicy/p {flags} -p {{"status":{status}}}"#))
            .finish()
    };
    wait_until("the revoker may suspend", || {
        (patch(r#"{"suspended":true}"#).code == 0).then_some(())
    });
    let key = r#"{"role":"gateway","state":"Active","id":"a","publicKey":"b","since":"c"}"#;
    let planted = patch(&format!(r#"{{"keys":[{key}]}}"#));
    assert!(planted.stderr.contains("are the operator's to write"), "{planted:?}");
}
