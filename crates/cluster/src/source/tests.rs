//! Tests of the snapshots that follow from sequences of watch events.

use std::sync::Arc;
use std::time::{Duration, Instant};

use custody_api::contract::{
    Credentials, Publication, Published, PublishedSecret, Report, SigningInputs, Tombstone,
};
use custody_api::{AgentGrant, AgentGrantStatus};
use custody_evidence::{Digest, Envelope, PrivateKey, Time};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::core::DeserializeGuard;
use serde_json::{Value, json};

use super::*;

const PERMIT: &str = "permit (principal, action, resource);";

fn key() -> PrivateKey {
    PrivateKey::from_seed(&[7; 32])
}

fn publication(cedar: &str) -> Change {
    let spec = json!({
        "log": {"ref": {"name": "main"}}, "cedar": {"inline": cedar},
        "upstreams": [{"name": "shop", "mcp": {"url": "http://shop/mcp"}}],
        "grantsFrom": [{"namespaces": ["team"], "scopes": ["*"]}],
    });
    let policy = Published {
        namespace: "shop".into(),
        name: "refunds".into(),
        spec: serde_json::from_value(spec).unwrap(),
        cedar: cedar.into(),
        operator_keys: vec![key().public()],
        grant_namespaces: ["shop".into(), "team".into()].into(),
        ..Published::default()
    };
    let credentials = Credentials {
        gateway_key: PublishedSecret(key().to_pem()),
        retired_keys: Vec::new(),
        sealing_secret: PublishedSecret(key().to_pem()),
        log_token: None,
        bridge_tokens: Default::default(),
        inputs: Default::default(),
    };
    let data = Some(Publication { policy, credentials }.to_data());
    Change::Publication(Event::Applied(Secret { data, ..Secret::default() }))
}

fn grants(namespace: &str, event: Event<DeserializeGuard<AgentGrant>>) -> Change {
    Change::Grants(namespace.into(), event.into())
}

/// A state in which every watch, except that of the namespace `team`, was current `at`.
fn cluster_state(at: Instant) -> ClusterState {
    let mut cluster = ClusterState::default();
    for change in [
        publication(PERMIT),
        Change::Publication(Event::Current(at)),
        Change::Policy(Event::Current(at)),
        Change::Tombstones(Event::Current(at)),
        Change::Reports(Event::Current(at)),
    ] {
        cluster.update(change);
        assert!(cluster.snapshot().is_none(), "nothing is served before the grants are listed");
    }
    cluster.update(grants("shop", Event::Current(at)));
    cluster
}

/// The grant `namespace/name` as the operator would sign it, `hours` after it was made.
fn signed(id: &str, mut spec: Value, parent: Option<&AgentGrant>, hours: u64) -> AgentGrant {
    let (namespace, name) = id.split_once('/').unwrap();
    let defaults = json!({"policyRef": {"name": "refunds", "namespace": "shop"}, "principal": "p", "agent": name, "scopes": ["refund"]});
    for (field, value) in defaults.as_object().unwrap() {
        spec.as_object_mut().unwrap().entry(field).or_insert(value.clone());
    }
    let mut grant = AgentGrant::new(name, serde_json::from_value(spec).unwrap());
    grant.metadata.namespace = Some(namespace.into());
    let start = Time::from_millis(Time::now().millis() / 3_600_000 * 3_600_000);
    let parent = parent.map(|parent| Envelope::parse(parent.envelope().unwrap()).unwrap());
    let now = start.plus(Duration::from_secs(hours * 3600));
    let terms = SigningInputs {
        key: &key(),
        start,
        now,
        token: Some(Digest::of(id)),
        parent: parent.as_ref(),
    };
    let envelope = Some(grant.issue(terms).unwrap().envelope.to_json().to_compact());
    grant.status = Some(AgentGrantStatus { envelope, ..AgentGrantStatus::default() });
    grant
}

fn apply(cluster: &mut ClusterState, grant: &AgentGrant) {
    let namespace = grant.metadata.namespace.clone().unwrap();
    cluster.update(grants(&namespace, Event::Applied(DeserializeGuard(Ok(grant.clone())))));
}

fn is_listed(cluster: &ClusterState, grant: &AgentGrant) -> bool {
    let digest = Digest::of(Envelope::parse(grant.envelope().unwrap()).unwrap().payload());
    cluster.snapshot().unwrap().grants.get(&digest).is_some()
}

#[test]
fn a_snapshot_is_as_fresh_as_the_slowest_watch() {
    let (early, late) = (Instant::now(), Instant::now() + Duration::from_secs(9));
    let mut cluster = cluster_state(late);
    assert_eq!(cluster.replica_state().revision, None, "the grants of `team` are not known yet");
    cluster.update(grants("team", Event::Current(early)));
    assert_eq!(cluster.snapshot().unwrap().fresh_until, Some(early + Duration::from_secs(60)));
    assert!(cluster.replica_state().revision.is_some());
}

#[test]
fn a_forbidden_namespace_loses_its_own_grants_and_stops_no_others() {
    let (early, late) = (Instant::now(), Instant::now() + Duration::from_secs(9));
    let (mut cluster, theirs) = (cluster_state(late), signed("team/a", json!({}), None, 0));
    apply(&mut cluster, &theirs);
    cluster.update(grants("team", Event::Current(early)));
    assert!(is_listed(&cluster, &theirs));
    cluster.update(grants("team", Event::Forbidden));
    assert!(!is_listed(&cluster, &theirs));
    assert_eq!(cluster.current_at(), Some(late));
}

#[test]
fn a_grant_that_a_new_list_lacks_was_deleted_meanwhile() {
    let (mut cluster, grant) =
        (cluster_state(Instant::now()), signed("shop/a", json!({}), None, 0));
    apply(&mut cluster, &grant);
    cluster.update(grants("team", Event::Listed(vec![])));
    assert!(is_listed(&cluster, &grant));
    cluster.update(grants("shop", Event::Listed(vec![])));
    assert!(!is_listed(&cluster, &grant));
}

#[test]
fn a_renewal_keeps_the_earlier_signed_grant_and_an_edit_does_not() {
    let (mut cluster, spec) = (cluster_state(Instant::now()), json!({"renew": true, "ttl": "8h"}));
    let (first, renewed) =
        (signed("shop/a", spec.clone(), None, 0), signed("shop/a", spec, None, 5));
    assert_ne!(first.envelope(), renewed.envelope());
    apply(&mut cluster, &first);
    apply(&mut cluster, &renewed);
    assert!(is_listed(&cluster, &first) && is_listed(&cluster, &renewed));

    let edited =
        signed("shop/a", json!({"renew": true, "ttl": "8h", "scopes": ["lookup"]}), None, 5);
    apply(&mut cluster, &edited);
    assert!(
        !is_listed(&cluster, &first)
            && !is_listed(&cluster, &renewed)
            && is_listed(&cluster, &edited)
    );
}

#[test]
fn a_child_is_served_only_while_its_parent_is() {
    let (mut cluster, parent) =
        (cluster_state(Instant::now()), signed("shop/a", json!({}), None, 0));
    let child = signed("shop/b", json!({"parentRef": {"name": "a"}}), Some(&parent), 0);
    apply(&mut cluster, &child);
    assert!(!is_listed(&cluster, &child));
    apply(&mut cluster, &parent);
    assert!(is_listed(&cluster, &child));
    cluster.update(grants("shop", Event::Deleted(DeserializeGuard(Ok(parent)))));
    assert!(!is_listed(&cluster, &child));
}

#[test]
fn a_cycle_of_parents_causes_no_endless_loop() {
    let (mut cluster, root) =
        (cluster_state(Instant::now()), signed("shop/root", json!({}), None, 0));
    for (id, parent) in [("shop/a", "b"), ("shop/b", "a")] {
        let grant = signed(id, json!({"parentRef": {"name": parent}}), Some(&root), 0);
        apply(&mut cluster, &grant);
        assert!(!is_listed(&cluster, &grant));
    }
}

#[test]
fn a_change_that_changes_nothing_copies_no_table() {
    let (mut cluster, grant) =
        (cluster_state(Instant::now()), signed("shop/a", json!({}), None, 0));
    apply(&mut cluster, &grant);
    let before = cluster.snapshot().unwrap();
    apply(&mut cluster, &grant);
    cluster.update(publication("forbid (principal, action, resource);"));
    let after = cluster.snapshot().unwrap();
    assert!(
        Arc::ptr_eq(&before.grants, &after.grants)
            && Arc::ptr_eq(&before.settings, &after.settings)
    );
    assert_ne!(before.rules.enforced.digest(), after.rules.enforced.digest());
}

#[test]
fn a_publication_that_cannot_be_used_leaves_the_last_good_one() {
    let mut cluster = cluster_state(Instant::now());
    for change in [publication("permit ("), Change::Publication(Event::Applied(Secret::default()))]
    {
        cluster.update(change);
        assert!(cluster.replica_state().problem.is_some());
        assert_eq!(cluster.snapshot().unwrap().rules.enforced.text(), PERMIT);
    }
}

#[test]
fn a_revocation_in_another_replicas_report_is_kept_when_the_report_goes() {
    let mut cluster = cluster_state(Instant::now());
    let tombstone =
        Tombstone { grant: "shop/a".into(), digest: None, reason: None, at: Time::now() };
    let report = Report { revoked: vec![tombstone], ..Report::default() }.to_text();
    let reports =
        ConfigMap { data: Some([("other".into(), report)].into()), ..ConfigMap::default() };
    cluster.update(Change::Reports(Event::Applied(reports.clone())));
    cluster.update(Change::Reports(Event::Deleted(reports)));
    assert!(cluster.replica_state().revoked.contains_key("shop/a"));
}

#[test]
fn a_grant_for_a_policy_of_the_same_name_elsewhere_revokes_nothing_here() {
    let mut cluster = cluster_state(Instant::now());
    let mut grant = signed("team/a", json!({"policyRef": {"name": "refunds"}}), None, 0);
    grant.status.as_mut().unwrap().revoked = Some(true);
    apply(&mut cluster, &grant);
    assert!(cluster.replica_state().revoked.is_empty() && !is_listed(&cluster, &grant));
}
