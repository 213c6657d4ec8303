//! Renders a policy's published Secret, its gateway, and a bridge for each `container` upstream.

use custody_api::contract::Publication;
use custody_api::names::{self, component, path, port};
use custody_api::{ContainerUpstream, Interval, UpstreamSpec};
use k8s_openapi::api::apps::v1::Deployment;
use serde_json::json;

use super::validate::Plan;
use super::{bridge_token, rbac, store_upgrade};
use crate::object_key::Kind;
use crate::render::{
    Arguments, Manifest, Owner, Probes, Rendered, Replicas, Workload, bucket_variables, variables,
};

const BRIDGE_TOKEN: &str = "CUSTODY_BRIDGE_TOKEN";
/// A gateway sizes its budget for calls in flight by its limit, and may use all of that under load.
/// A bridge gets no limit, since what its children need is not ours to know.
const GATEWAY_MEMORY: &str = "512Mi";

/// The Secret from which the gateways read their settings, rules and credentials.
pub fn publication(owner: &Owner, plan: &Plan, fallback: Option<&Publication>) -> Manifest {
    let name = names::published(&plan.publication.policy.name);
    let body = json!({"data": plan.publication.to_data_with(fallback)});
    owner.owned(Kind::Secret, &name, component::GATEWAY, body)
}

/// A policy's objects. The gateway is the first of the workloads, and `deployed` is its Deployment
/// as it is now.
pub fn render(
    owner: &Owner,
    plan: &Plan,
    fallback: Option<&Publication>,
    deployed: Option<&Deployment>,
) -> Rendered {
    let published = &plan.publication.policy;
    let earlier = fallback.iter().flat_map(|fallback| &fallback.policy.spec.upstreams);
    let bridged = earlier.filter(|upstream| upstream.container.is_some());
    let mut rendered = Rendered {
        manifests: rbac::render(owner, published),
        workloads: Vec::new(),
        kept: bridged.map(|upstream| names::upstream(&published.name, &upstream.name)).collect(),
    };
    rendered.manifests.extend([
        // The gateways write its data.
        owner.owned(
            Kind::ConfigMap,
            &names::reports(&published.name),
            component::GATEWAY,
            json!({}),
        ),
        publication(owner, plan, fallback),
    ]);
    let gateway = gateway(owner, plan);
    rendered.add(owner, &gateway);
    let deployment = rendered.manifests.iter_mut().find(|it| it.key.kind == Kind::Deployment);
    if let Some((wanted, current)) = deployment.zip(deployed) {
        store_upgrade::prevent_overlap(wanted, current);
    }
    for upstream in &published.spec.upstreams {
        let Some(container) = &upstream.container else { continue };
        let bridge = bridge(plan, upstream, container);
        rendered.manifests.push(bridge.network_policy(owner, &gateway.name, container.deny_egress));
        rendered.add(owner, &bridge);
    }
    rendered
}

fn gateway<'a>(owner: &Owner, plan: &'a Plan) -> Workload<'a> {
    let published = &plan.publication.policy;
    let spec = &published.spec;
    let archive = spec.archive.as_ref();
    let arguments = Arguments::default()
        .word("pod")
        .flag("policy", &published.name)
        .flags("archive", archive.map(|archive| &archive.bucket.url))
        .flags("retain", archive.and_then(|archive| archive.retain.as_ref()));
    let (replicas, arguments) = match spec.postgres() {
        Some(_) => (Replicas::Stateless(spec.replicas), arguments),
        None => (
            Replicas::OnVolume(spec.replicas),
            arguments.flag("store-dir", format!("{}/store", path::DATA)),
        ),
    };
    let field = |name, path| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}});
    let mut env =
        vec![field("POD_NAME", "metadata.name"), field("POD_NAMESPACE", "metadata.namespace")];
    env.extend(archive.into_iter().flat_map(|archive| bucket_variables(&archive.bucket)));
    // A gateway reloads everything else while it runs.
    let log = &published.log;
    let read_at_start = (
        spec.postgres(),
        archive,
        &spec.pod,
        &plan.publication.credentials.sealing_secret,
        (&log.url, &log.log_id, &log.ca, &spec.log.timeout),
    );
    Workload {
        name: names::gateway(&published.name),
        component: component::GATEWAY,
        replicas,
        arguments,
        env,
        port: port::GATEWAY,
        probes: Probes { ready: "/readyz", live: Some("/healthz"), admin_port: Some(port::ADMIN) },
        service_account: Some(names::gateway(&published.name)),
        fingerprint: plan.tokens.fingerprint(&plan.inputs, &read_at_start),
        store_version: store_upgrade::known_version(owner.options, spec.pod.as_ref()),
        network: spec.network.as_ref(),
        memory: Some(GATEWAY_MEMORY),
        overrides: spec.pod.as_ref(),
        ..Workload::default()
    }
}

fn bridge<'a>(
    plan: &'a Plan,
    upstream: &UpstreamSpec,
    container: &'a ContainerUpstream,
) -> Workload<'a> {
    let arguments = Arguments::server("bridge", port::BRIDGE)
        .flag("token-env", BRIDGE_TOKEN)
        .flags("max-sessions", upstream.max_sessions())
        .flags("session-idle", upstream.session_idle().as_ref().map(Interval::whole_seconds))
        .flags("protocol", upstream.protocol().map(|protocol| protocol.as_str()));
    let token = plan.tokens.variable(BRIDGE_TOKEN, &bridge_token(&upstream.name));
    Workload {
        name: names::upstream(&plan.publication.policy.name, &upstream.name),
        component: component::UPSTREAM,
        replicas: Replicas::Stateless(Some(1)),
        user_image: Some(&container.image),
        arguments: arguments.word("--").words(&container.command).words(&container.args),
        env: variables(&container.env)
            .filter(|variable| variable["name"] != BRIDGE_TOKEN)
            .chain([token])
            .collect(),
        port: port::BRIDGE,
        probes: Probes { ready: "/health", ..Probes::default() },
        fingerprint: plan.tokens.fingerprint(&plan.inputs, &(&container.env, &container.pod)),
        overrides: container.pod.as_ref(),
        ..Workload::default()
    }
}
