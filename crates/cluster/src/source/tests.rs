use std::sync::Arc;
use std::time::{Duration, Instant};

use custody_api::contract::{
    Confidential, Credentials, Publication, Published, Report, Terms, Tombstone,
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
        gateway_key: Confidential(key().to_pem()),
        retired_keys: Vec::new(),
        sealing_secret: Confidential(key().to_pem()),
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

/// A view whose watches, but for that of the namespace `team`, were all current `at`.
fn view(at: Instant) -> View {
    let mut view = View::default();
    for change in [
        publication(PERMIT),
        Change::Publication(Event::Current(at)),
        Change::Policy(Event::Current(at)),
        Change::Tombstones(Event::Current(at)),
        Change::Reports(Event::Current(at)),
    ] {
        view.update(change);
        assert!(view.snapshot().is_none(), "nothing is served before the grants are listed");
    }
    view.update(grants("shop", Event::Current(at)));
    view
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
    let terms =
        Terms { key: &key(), start, now, token: Some(Digest::of(id)), parent: parent.as_ref() };
    let envelope = Some(grant.issue(terms).unwrap().envelope.to_json().to_compact());
    grant.status = Some(AgentGrantStatus { envelope, ..AgentGrantStatus::default() });
    grant
}

fn apply(view: &mut View, grant: &AgentGrant) {
    let namespace = grant.metadata.namespace.clone().unwrap();
    view.update(grants(&namespace, Event::Applied(DeserializeGuard(Ok(grant.clone())))));
}

fn is_listed(view: &View, grant: &AgentGrant) -> bool {
    let digest = Digest::of(Envelope::parse(grant.envelope().unwrap()).unwrap().payload());
    view.snapshot().unwrap().grants.get(&digest).is_some()
}

#[test]
fn a_snapshot_is_as_fresh_as_the_slowest_watch() {
    let (early, late) = (Instant::now(), Instant::now() + Duration::from_secs(9));
    let mut view = view(late);
    assert_eq!(view.standing().revision, None, "the grants of `team` are not known yet");
    view.update(grants("team", Event::Current(early)));
    assert_eq!(view.snapshot().unwrap().fresh_until, Some(early + Duration::from_secs(60)));
    assert!(view.standing().revision.is_some());
}

#[test]
fn a_namespace_that_shuts_us_out_loses_its_own_grants_and_stops_no_others() {
    let (early, late) = (Instant::now(), Instant::now() + Duration::from_secs(9));
    let (mut view, theirs) = (view(late), signed("team/a", json!({}), None, 0));
    apply(&mut view, &theirs);
    view.update(grants("team", Event::Current(early)));
    assert!(is_listed(&view, &theirs));
    view.update(grants("team", Event::Forbidden));
    assert!(!is_listed(&view, &theirs));
    assert_eq!(view.current_at(), Some(late));
}

#[test]
fn a_grant_that_a_new_list_lacks_was_deleted_meanwhile() {
    let (mut view, grant) = (view(Instant::now()), signed("shop/a", json!({}), None, 0));
    apply(&mut view, &grant);
    view.update(grants("team", Event::Listed(vec![])));
    assert!(is_listed(&view, &grant));
    view.update(grants("shop", Event::Listed(vec![])));
    assert!(!is_listed(&view, &grant));
}

#[test]
fn a_renewal_leaves_the_old_window_standing_and_an_edit_does_not() {
    let (mut view, spec) = (view(Instant::now()), json!({"renew": true, "ttl": "8h"}));
    let (first, renewed) =
        (signed("shop/a", spec.clone(), None, 0), signed("shop/a", spec, None, 5));
    assert_ne!(first.envelope(), renewed.envelope());
    apply(&mut view, &first);
    apply(&mut view, &renewed);
    assert!(is_listed(&view, &first) && is_listed(&view, &renewed));

    let edited =
        signed("shop/a", json!({"renew": true, "ttl": "8h", "scopes": ["lookup"]}), None, 5);
    apply(&mut view, &edited);
    assert!(!is_listed(&view, &first) && !is_listed(&view, &renewed) && is_listed(&view, &edited));
}

#[test]
fn a_child_is_served_only_while_its_parent_is() {
    let (mut view, parent) = (view(Instant::now()), signed("shop/a", json!({}), None, 0));
    let child = signed("shop/b", json!({"parentRef": {"name": "a"}}), Some(&parent), 0);
    apply(&mut view, &child);
    assert!(!is_listed(&view, &child));
    apply(&mut view, &parent);
    assert!(is_listed(&view, &child));
    view.update(grants("shop", Event::Deleted(DeserializeGuard(Ok(parent)))));
    assert!(!is_listed(&view, &child));
}

#[test]
fn grants_that_name_each_other_as_parent_end_no_loop() {
    let (mut view, root) = (view(Instant::now()), signed("shop/root", json!({}), None, 0));
    for (id, parent) in [("shop/a", "b"), ("shop/b", "a")] {
        let grant = signed(id, json!({"parentRef": {"name": parent}}), Some(&root), 0);
        apply(&mut view, &grant);
        assert!(!is_listed(&view, &grant));
    }
}

#[test]
fn a_change_that_changes_nothing_copies_no_table() {
    let (mut view, grant) = (view(Instant::now()), signed("shop/a", json!({}), None, 0));
    apply(&mut view, &grant);
    let before = view.snapshot().unwrap();
    apply(&mut view, &grant);
    view.update(publication("forbid (principal, action, resource);"));
    let after = view.snapshot().unwrap();
    assert!(
        Arc::ptr_eq(&before.grants, &after.grants)
            && Arc::ptr_eq(&before.settings, &after.settings)
    );
    assert_ne!(before.rules.enforced.digest(), after.rules.enforced.digest());
}

#[test]
fn a_publication_that_cannot_be_used_leaves_the_last_good_one() {
    let mut view = view(Instant::now());
    for change in [publication("permit ("), Change::Publication(Event::Applied(Secret::default()))]
    {
        view.update(change);
        assert!(view.standing().problem.is_some());
        assert_eq!(view.snapshot().unwrap().rules.enforced.text(), PERMIT);
    }
}

#[test]
fn a_revocation_in_another_replicas_report_is_kept_when_the_report_goes() {
    let mut view = view(Instant::now());
    let tombstone =
        Tombstone { grant: "shop/a".into(), digest: None, reason: None, at: Time::now() };
    let report = Report { revoked: vec![tombstone], ..Report::default() }.to_text();
    let reports =
        ConfigMap { data: Some([("other".into(), report)].into()), ..ConfigMap::default() };
    view.update(Change::Reports(Event::Applied(reports.clone())));
    view.update(Change::Reports(Event::Deleted(reports)));
    assert!(view.standing().revoked.contains_key("shop/a"));
}

#[test]
fn a_grant_for_a_policy_of_the_same_name_elsewhere_revokes_nothing_here() {
    let mut view = view(Instant::now());
    let mut grant = signed("team/a", json!({"policyRef": {"name": "refunds"}}), None, 0);
    grant.status.as_mut().unwrap().revoked = Some(true);
    apply(&mut view, &grant);
    assert!(view.standing().revoked.is_empty() && !is_listed(&view, &grant));
}
