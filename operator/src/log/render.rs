//! Renders a CustodyLog's server, signer and portal.

use custody_api::contract::Inputs;
use custody_api::names::{self, component, path, port};
use custody_api::{Checkpoints, CustodyLogSpec, Interval, KeyRole, Portal};
use serde_json::{Value, json};

use super::{ADMIN_TOKEN, PORTAL_SECRET, SIGNER_TOKEN, log_id};
use crate::keyring::Keyring;
use crate::render::{
    Arguments, Mount, Owner, Probes, Rendered, Replicas, Workload, bucket_variables, key_flags,
};
use crate::tokens::Tokens;

const PROBES: Probes = Probes { ready: "/health", live: Some("/live"), admin_port: None };

/// All that a log's objects depend on.
pub struct Log<'a> {
    pub owner: &'a Owner<'a>,
    pub spec: &'a CustodyLogSpec,
    pub keyring: &'a Keyring,
    pub tokens: &'a Tokens,
    pub inputs: &'a Inputs,
}

impl Log<'_> {
    pub fn render(&self) -> Rendered {
        let (signer, server) = (self.signer(), self.server());
        let mut rendered = Rendered::default();
        rendered.manifests.push(signer.network_policy(self.owner, &server.name, true));
        rendered.add(self.owner, &signer);
        rendered.add(self.owner, &server);
        // The portal is not in `workloads`, because the log serves its policies even while it is
        // down.
        let portal = self.spec.portal.iter().map(|portal| self.portal(portal));
        rendered.manifests.extend(portal.flat_map(|portal| portal.render(self.owner)));
        rendered
    }

    fn signer(&self) -> Workload<'_> {
        let key = &self.owner.key;
        let arguments = Arguments::server("signer", port::SIGNER)
            .flag("token-env", "SIGNER_TOKEN")
            .flag("log-id", log_id(key, None));
        Workload {
            name: names::signer(&key.name),
            component: component::SIGNER,
            // A log that must survive the loss of a pod needs a signer that does.
            replicas: Replicas::Stateless(Some(self.spec.replicas.unwrap_or(1).min(2))),
            arguments: key_flags(arguments, self.keyring),
            env: vec![self.tokens.variable("SIGNER_TOKEN", SIGNER_TOKEN)],
            port: port::SIGNER,
            probes: PROBES,
            mounts: vec![Mount::secret("keys", path::KEYS, &names::key(&key.name, KeyRole::Log))],
            fingerprint: self.tokens.fingerprint(self.inputs, &self.spec.signer_pod),
            overrides: self.spec.signer_pod.as_ref(),
            ..Workload::default()
        }
    }

    fn server(&self) -> Workload<'_> {
        let spec = self.spec;
        let postgres = spec.storage.as_ref().and_then(|storage| storage.postgres.as_ref());
        let checkpoints = spec.checkpoints.clone().unwrap_or_default();
        let mut env = vec![
            self.tokens.variable("SIGNER_TOKEN", SIGNER_TOKEN),
            self.tokens.variable("ADMIN_TOKEN", ADMIN_TOKEN),
        ];
        env.extend(self.database_variable());
        env.extend(checkpoints.bucket.iter().flat_map(bucket_variables));
        let (arguments, file) = (self.arguments(&checkpoints), format!("{}/log.jsonl", path::DATA));
        let (replicas, arguments) = match postgres {
            Some(_) => {
                (Replicas::Stateless(spec.replicas), arguments.flag("db-env", "DATABASE_URL"))
            }
            None => (Replicas::OnVolume(spec.replicas), arguments.flag("file", file)),
        };
        Workload {
            name: names::log(&self.owner.key.name),
            component: component::LOG,
            replicas,
            arguments,
            env,
            port: port::LOG,
            probes: PROBES,
            fingerprint: self.tokens.fingerprint(self.inputs, &(postgres, &checkpoints, &spec.pod)),
            network: spec.network.as_ref(),
            overrides: spec.pod.as_ref(),
            ..Workload::default()
        }
    }

    fn database_variable(&self) -> Option<Value> {
        let postgres = self.spec.storage.as_ref()?.postgres.as_ref()?;
        Some(json!({"name": "DATABASE_URL", "valueFrom": postgres.url_from}))
    }

    fn portal<'a>(&self, portal: &'a Portal) -> Workload<'a> {
        let (spec, network) = (self.spec, portal.network.as_ref());
        let is_proxied = network.is_some_and(|it| it.ingress.is_some() || it.http_route.is_some());
        let mut env = vec![self.tokens.variable("PORTAL_SECRET", PORTAL_SECRET)];
        env.extend(self.database_variable());
        let mut arguments = Arguments::server("portal", port::PORTAL)
            .flag("db-env", "DATABASE_URL")
            .flag("secret-env", "PORTAL_SECRET")
            .flag("portal-url", &portal.url)
            .flags("public-url", &spec.public_url)
            .flags("checkpoints-url", spec.checkpoints.iter().flat_map(|it| &it.url))
            .words(portal.open_registration.then_some("--open-registration"))
            .words(portal.trust_proxy.unwrap_or(is_proxied).then_some("--trust-proxy"));
        if let Some(stripe) = &portal.stripe {
            env.push(json!({"name": "STRIPE_KEY", "valueFrom": stripe.key_from}));
            env.push(json!({"name": "STRIPE_WEBHOOK", "valueFrom": stripe.webhook_secret_from}));
            arguments = arguments
                .flag("stripe-key-env", "STRIPE_KEY")
                .flag("stripe-webhook-env", "STRIPE_WEBHOOK")
                .flag("stripe-price-team", &stripe.team_price);
        }
        Workload {
            name: names::portal(&self.owner.key.name),
            component: component::PORTAL,
            // There is one replica, because it counts sign-in attempts in memory.
            replicas: Replicas::Stateless(Some(1)),
            arguments,
            env,
            port: port::PORTAL,
            probes: Probes { live: None, ..PROBES },
            fingerprint: self.tokens.fingerprint(self.inputs, &(&spec.storage, portal)),
            network,
            overrides: portal.pod.as_ref(),
            ..Workload::default()
        }
    }

    fn arguments(&self, checkpoints: &Checkpoints) -> Arguments {
        let key = &self.owner.key;
        let signer =
            names::service_url(false, &names::signer(&key.name), &key.namespace, port::SIGNER);
        let Checkpoints { every, heartbeat, bucket, url, push_to } = checkpoints;
        Arguments::server("log", port::LOG)
            .word("--hash-only")
            .flag("log-id", log_id(key, None))
            .flag("signer-url", signer + "/")
            .flag("signer-token-env", "SIGNER_TOKEN")
            .flag("admin-token-env", "ADMIN_TOKEN")
            .flag("checkpoint-every", every.as_ref().map_or(10, Interval::whole_seconds))
            .flags("checkpoint-heartbeat", heartbeat.as_ref().map(Interval::whole_seconds))
            .flags("checkpoint-bucket", bucket.as_ref().map(|bucket| &bucket.url))
            .flags("checkpoints-url", url)
            .flags("push-witness", push_to.iter().map(|it| format!("{}={}", it.key, it.url)))
            .flags("public-url", &self.spec.public_url)
    }
}
