//! Tests of a policy's validation, manifests and status.

use std::sync::Arc;

use custody_api::conditions::{self, reason};
use custody_api::contract::{Inputs, Publication, UnknownTools};
use custody_api::{CustodyPolicySpec, KeyRole, Source, UpstreamStatus, sources};
use custody_evidence::Time;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;

use super::fetch::{Draft, Fetched, LastPublished, LogAccess};
use super::validate::Plan;
use super::*;
use crate::error::Error;
use crate::fetch::SourceText;
use crate::keyring::Keyring;
use crate::render::Rendered;
use crate::service_client::Endpoint;
use crate::tests::fixtures::{key, owner, yaml};
use crate::tokens::Tokens;

const PERMIT: &str = "permit(principal, action, resource);";
const SPEC: &str = "
log: {ref: {name: main}}
cedar: {configMapRef: {name: rules}}
principalKeyFrom: {secretKeyRef: {name: principal, key: pem}}
upstreams:
  - name: payments
    mcp: {url: 'http://payments', tokenFrom: {secretKeyRef: {name: stripe, key: token}}}
  - name: files
    container:
      image: files:1
      command: [serve]
      denyEgress: true
      env: [{name: KEY, valueFrom: {secretKeyRef: {name: files, key: key}}}]
";
const POSTGRES: &str = "store: {postgres: {urlFrom: {secretKeyRef: {name: db, key: uri}}}}\n";

/// Plans [`SPEC`] with more fields. Each Secret holds `<name>-value`, and the `rotated` one something else.
fn try_plan(fields: &str, cedar: &str, rotated: &str) -> Result<Plan, Error> {
    let spec: CustodyPolicySpec = yaml(&format!("{SPEC}{fields}"));
    let mut inputs = Inputs::default();
    for source in sources(&spec).values() {
        let (Source::Secret(at) | Source::ConfigMap(at)) = source;
        inputs.insert(
            source,
            &format!("{}-value{}", at.name, if at.name == rotated { "-2" } else { "" }),
        );
    }
    let stored = ["seed", "bridge.files"].map(|name| (name.to_owned(), ByteString(name.into())));
    let stored = Secret { data: Some(stored.into()), ..Secret::default() };
    let fetched = Fetched {
        inputs,
        tokens: Tokens::read("refunds-gateway", Some(&stored), &[bridge_token("files")]),
        gateway: Endpoint { url: "http://gateway".into(), ca: None },
        log: LogAccess::default(),
        grant_namespaces: ["shop".into(), "team".into()].into(),
    };
    let cedar =
        SourceText { origin: "key policy.cedar of ConfigMap rules".into(), text: cedar.into() };
    let draft = Draft { generation: 1, spec, cedar, candidate: None, tests: None };
    validate::validate(
        &Kind::CustodyPolicy.key("shop", "refunds"),
        draft,
        fetched,
        &Keyring::new(KeyRole::Gateway, key(1), None, Time::from_millis(0)),
        vec![key(2).public()],
    )
}

fn render_plan(plan: Result<Plan, Error>) -> Rendered {
    render::render(&owner(Kind::CustodyPolicy, "refunds"), &plan.unwrap(), None, None)
}

fn rendered(fields: &str) -> Rendered {
    render_plan(try_plan(fields, PERMIT, ""))
}

fn rejection(fields: &str, cedar: &str) -> String {
    try_plan(fields, cedar, "").err().unwrap().to_string()
}

#[test]
fn a_rejection_says_where_the_mistake_is() {
    let broken = rejection("", "permit(principal, action, resource);\nforbid(oops);");
    assert!(
        broken.starts_with("key policy.cedar of ConfigMap rules: ") && broken.contains("line 2"),
        "{broken}"
    );
    for (fields, field) in [
        ("pins: {a: xyz}", "spec.pins.a: "),
        ("trustedPrincipalKeys: [key]", "spec.trustedPrincipalKeys[0]: "),
        ("maxStaleness: 1s", "spec.maxStaleness: "),
        ("limits: {maxDepth: 0}", "spec.limits"),
    ] {
        assert!(rejection(fields, PERMIT).starts_with(field), "{fields}");
    }
}

#[test]
fn a_credential_reaches_only_the_container_that_needs_it() {
    let plan = try_plan("", PERMIT, "").unwrap();
    let published: String = plan
        .publication
        .to_data()
        .into_values()
        .map(|it| String::from_utf8(it.0).unwrap())
        .collect();
    assert!(published.contains("stripe-value"));
    assert!(!published.contains("files-value") && !published.contains("principal-value"));

    let rendered = render_plan(Ok(plan));
    let pod = &rendered.template("refunds-files")["spec"];
    assert_eq!(pod["containers"][0]["env"][0]["valueFrom"]["secretKeyRef"]["name"], "files");
    assert_eq!(pod["automountServiceAccountToken"], false);
    assert_eq!(
        rendered.find(Kind::NetworkPolicy, "refunds-files").unwrap()["spec"]["policyTypes"],
        json!(["Ingress", "Egress"])
    );
}

/// The gateway's Deployment for these `pod` settings, when `current` is the one in the cluster.
fn deployment(pod: &str, current: Option<&Value>) -> Value {
    let plan = try_plan(&format!("{POSTGRES}pod: {{{pod}}}"), PERMIT, "").unwrap();
    let current = current.map(|it| serde_json::from_value(it.clone()).unwrap());
    let owner = owner(Kind::CustodyPolicy, "refunds");
    let rendered = render::render(&owner, &plan, None, current.as_ref());
    rendered.find(Kind::Deployment, "refunds-gateway").unwrap().clone()
}

fn is_recreated(deployment: &Value) -> bool {
    deployment["spec"]["strategy"] == json!({"type": "Recreate"})
}

#[test]
fn old_gateways_end_first_until_a_pod_of_the_new_store_version_exists() {
    for old_annotations in [json!({}), json!({names::annotation::STORE_VERSION: "2"})] {
        let mut old = deployment("", None);
        old["spec"]["template"]["metadata"]["annotations"] = old_annotations;
        let mut upgrading = deployment("", Some(&old));
        assert!(is_recreated(&upgrading) && upgrading["spec"]["replicas"].is_null());

        upgrading["metadata"]["generation"] = 2.into();
        for (observed, updated, is_waiting) in [(1, 3, true), (2, 0, true), (2, 1, false)] {
            upgrading["status"] =
                json!({"observedGeneration": observed, "updatedReplicas": updated});
            assert_eq!(is_recreated(&deployment("", Some(&upgrading))), is_waiting);
        }
    }
}

#[test]
fn a_pinned_image_counts_as_another_store_version_unless_its_version_is_given() {
    let annotated = |image: &str, version: usize| {
        format!("image: '{image}', annotations: {{custody.dev/store-version: '{version}'}}")
    };
    for (before, after, must_end_first) in [
        ("", "labels: {a: b}", false),
        ("", "image: 'custody:1'", false),
        ("", "image: 'own:1'", true),
        ("image: 'own:1'", "", true),
        ("image: 'own:1'", "image: 'own:1', labels: {a: b}", false),
        ("image: 'own:1'", "image: 'own:2'", true),
        ("", &annotated("own:1", STORE_VERSION), false),
        (&annotated("own:1", 3), &annotated("own:2", 3), false),
        (&annotated("own:1", 3), &annotated("own:2", 4), true),
    ] {
        let changed = deployment(after, Some(&deployment(before, None)));
        assert_eq!(is_recreated(&changed), must_end_first, "from {before} to {after}");
    }
}

#[test]
fn only_pods_that_cannot_swap_a_value_are_replaced_when_it_changes() {
    let before = rendered(POSTGRES);
    let replaced = |cedar, rotated| {
        let after = render_plan(try_plan(POSTGRES, cedar, rotated));
        ["refunds-gateway", "refunds-files"]
            .map(|name| after.template(name) != before.template(name))
    };
    assert_eq!(replaced("", "stripe"), [false, false]);
    assert_eq!(replaced(PERMIT, "files"), [false, true]);
    assert_eq!(replaced(PERMIT, "db"), [true, false]);
}

#[test]
fn an_archive_reaches_the_pod_and_new_credentials_for_it_replace_the_pod() {
    let secret = |key| format!("{{secretKeyRef: {{name: s3, key: {key}}}}}");
    let (id, key) = (secret("id"), secret("key"));
    let fields = format!(
        "archive: {{retain: 90d, bucket: {{url: 's3://b/p', accessKeyIdFrom: {id}, secretAccessKeyFrom: {key}}}}}"
    );
    let (before, after) = (rendered(&fields), render_plan(try_plan(&fields, PERMIT, "s3")));
    assert!(before.arguments("refunds-gateway").contains("--archive=s3://b/p --retain=90d"));
    assert!(before.template("refunds-gateway").to_string().contains("AWS_SECRET_ACCESS_KEY"));
    assert_ne!(before.template("refunds-gateway"), after.template("refunds-gateway"));
}

#[test]
fn rendering_twice_gives_the_same_text() {
    let text = || {
        rendered("").manifests.iter().map(|manifest| manifest.body.to_string()).collect::<String>()
    };
    assert_eq!(text(), text());
}

#[test]
fn replicas_are_left_to_an_autoscaler_unless_they_are_set() {
    let replicas = |fields: &str| {
        rendered(fields).find(Kind::Deployment, "refunds-gateway").unwrap()["spec"]
            .get("replicas")
            .cloned()
    };
    assert_eq!(
        (replicas(POSTGRES), replicas(&format!("{POSTGRES}replicas: 3"))),
        (None, Some(3.into()))
    );
    assert!(rendered(POSTGRES).find(Kind::PodDisruptionBudget, "refunds-gateway").is_some());
}

#[test]
fn pods_are_restricted_and_need_no_fixed_user() {
    let rendered = rendered("");
    for pod in ["refunds-gateway", "refunds-files"].map(|name| &rendered.template(name)["spec"]) {
        assert_eq!(
            pod["securityContext"],
            json!({"runAsNonRoot": true, "fsGroupChangePolicy": "OnRootMismatch", "seccompProfile": {"type": "RuntimeDefault"}})
        );
        assert_eq!(pod["containers"][0]["securityContext"]["readOnlyRootFilesystem"], true);
    }
}

#[test]
fn overrides_reach_the_pod_but_cannot_take_our_labels_or_variables() {
    let rendered = rendered(
        "pod: {image: 'mine:2', serviceAccountName: cloud, nodeSelector: {pool: a}, tolerations: [{operator: Exists}],
               labels: {team: a, custody.dev/workload: other}, env: [{name: POD_NAME, value: x}, {name: HTTPS_PROXY, value: p}]}",
    );
    let template = rendered.template("refunds-gateway");
    let (labels, pod) = (&template["metadata"]["labels"], &template["spec"]);
    assert_eq!(
        (&labels["team"], &labels["custody.dev/workload"]),
        (&json!("a"), &json!("refunds-gateway"))
    );
    assert_eq!(
        (&pod["containers"][0]["image"], &pod["nodeSelector"]["pool"]),
        (&json!("mine:2"), &json!("a"))
    );
    assert_eq!(pod["containers"][0]["env"].as_array().unwrap().len(), 3);
    assert_eq!(
        rendered.find(Kind::RoleBinding, "refunds-gateway").unwrap()["subjects"][0]["name"],
        "cloud"
    );
    assert!(rendered.find(Kind::ServiceAccount, "refunds-gateway").is_none());
}

#[test]
fn in_another_namespace_the_gateway_may_read_grants_and_nothing_else() {
    let published = try_plan("", PERMIT, "").unwrap().publication.policy;
    let role =
        &rbac::render_in_other_namespaces(&owner(Kind::CustodyPolicy, "refunds"), &published)[0]
            .body;
    assert_eq!(role["metadata"]["namespace"], "team");
    assert_eq!(
        role["rules"],
        json!([{"apiGroups": ["custody.dev"], "resources": ["agentgrants"], "verbs": ["get", "list", "watch"]}])
    );
}

#[test]
fn the_network_section_leads_to_the_gateways_port() {
    let rendered = rendered(
        "network: {tlsSecretRef: {name: cert}, allowFromNamespaces: [agents], ingress: {host: a.example}, httpRoute: {parentRefs: [{name: edge}]}}",
    );
    let spec = |kind| &rendered.find(kind, "refunds-gateway").unwrap()["spec"];
    assert!(
        rendered
            .arguments("refunds-gateway")
            .ends_with("--tls-cert=/etc/custody/tls/tls.crt --tls-key=/etc/custody/tls/tls.key")
    );
    assert_eq!(
        spec(Kind::Ingress)["rules"][0]["http"]["paths"][0]["backend"]["service"]["port"]["number"],
        8790
    );
    assert_eq!(
        spec(Kind::HttpRoute)["rules"][0]["backendRefs"],
        json!([{"name": "refunds-gateway", "port": 8790}])
    );
    let admitted = &spec(Kind::NetworkPolicy)["ingress"][0]["from"][0]["namespaceSelector"]["matchExpressions"]
        [0];
    assert_eq!(admitted["values"], json!(["agents", "shop", "system"]));
}

/// The outcome when two pods are ready and `edit` has changed the second one's report.
fn update(edit: impl FnOnce(&mut Report)) -> (Outcome, CustodyPolicyStatus) {
    let plan = try_plan("", PERMIT, "").unwrap();
    let upstreams =
        vec![UpstreamStatus { name: "payments".into(), tools: 2, ..UpstreamStatus::default() }];
    let first =
        Report { revision: Some(plan.publication.revision()), upstreams, ..Report::default() };
    let mut second = first.clone();
    edit(&mut second);
    let rollout = Rollout { pods: vec![Arc::default(); 2], blocker: None };
    let mut status = CustodyPolicyStatus::default();
    (status::update(&plan, &[rollout], &[Some(first), Some(second)], &mut status), status)
}

#[test]
fn ready_means_that_every_replica_enforces_this_revision() {
    let (outcome, status) = update(|_| {});
    assert_eq!(
        (outcome.reason, status.tools, status.grant_namespaces.len()),
        (reason::ENFORCED, Some(2), 2)
    );
    let (outcome, status) = update(|report| report.revision = Some("older".into()));
    assert_eq!(
        (outcome.reason, status.enforcing_replicas, status.log),
        (reason::PROGRESSING, Some(1), None)
    );
}

#[test]
fn what_one_replica_notices_becomes_a_condition_and_the_policy_stays_ready() {
    let (outcome, _) = update(|report| {
        report.upstreams[0].problem = Some("refused".into());
        report.warnings.push("nobody offers refnud".into());
        report.conflicts.push("a and b both offer read".into());
        report.stuck_operations.push("42".into());
        report.changed_tools.push(Default::default());
    });
    let kinds: Vec<_> = outcome.conditions.iter().map(|(kind, _)| *kind).collect();
    use conditions::*;
    assert_eq!(kinds, [UPSTREAM_DOWN, TOOL_CHANGED, TOOL_CONFLICT, RULE_WARNING, OPERATIONS_STUCK]);
    assert!(outcome.is_ready());
}

#[test]
fn a_guard_that_one_replica_finds_no_tool_for_keeps_the_policy_from_being_ready() {
    for (is_certain, expected) in [(true, reason::INVALID_SPEC), (false, reason::PROGRESSING)] {
        let unknown = UnknownTools { message: "no refnud".into(), is_certain, denies_all: false };
        let (outcome, status) = update(|report| report.unknown_tools = Some(unknown));
        assert_eq!(outcome.reason, expected);
        assert_eq!(outcome.conditions, [(conditions::UNKNOWN_TOOL, "no refnud".into())]);
        assert_eq!((status.enforcing_replicas, status.policy_digest), (Some(1), None));
    }
}

#[test]
fn the_last_enforced_spec_is_published_beside_new_guards_until_a_gateway_takes_them() {
    let guarding =
        |tool| try_plan(&format!("precommit: [{tool}]"), PERMIT, "").unwrap().publication;
    let [good, wrong, next] = ["good", "wrong", "next"].map(guarding);
    let fallback = |new: &Publication, latest: &Publication, earlier, enforced: &Publication| {
        let last = LastPublished {
            latest: latest.clone(),
            fallback: Option::<&Publication>::cloned(earlier),
        };
        let report = Report { revision: Some(enforced.revision()), ..Report::default() };
        fallback::last_enforced_publication(new, &last, &[report])
            .map(|it| it.settings().unwrap().precommit[0].clone())
    };
    assert_eq!(fallback(&wrong, &good, None, &good).unwrap(), "good");
    assert_eq!(fallback(&next, &wrong, Some(&good), &good).unwrap(), "good");
    assert_eq!(fallback(&wrong, &next, Some(&good), &next).unwrap(), "next");
    assert_eq!(fallback(&next, &next, Some(&good), &next), None);
    assert_eq!(fallback(&good, &wrong, Some(&good), &next), None);
}

#[test]
fn a_gateway_has_a_memory_limit_unless_its_user_chose_the_memory_and_a_bridge_has_none() {
    let resources = |fields, name| {
        rendered(fields).template(name)["spec"]["containers"][0]["resources"].clone()
    };
    for (fields, expected) in [
        ("", "{requests: {cpu: 10m, memory: 512Mi}, limits: {memory: 512Mi}}"),
        (
            "pod: {resources: {requests: {cpu: 500m}}}",
            "{requests: {cpu: 500m, memory: 512Mi}, limits: {memory: 512Mi}}",
        ),
        ("pod: {resources: {requests: {memory: 1Gi}}}", "{requests: {memory: 1Gi}}"),
        ("pod: {resources: {limits: {memory: 128Mi}}}", "{limits: {memory: 128Mi}}"),
    ] {
        assert_eq!(resources(fields, "refunds-gateway"), yaml::<Value>(expected), "{fields}");
    }
    assert_eq!(resources("", "refunds-files")["limits"], Value::Null);
}
