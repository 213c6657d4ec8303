//! A policy, a log and a witness that the real operator runs, on `e2e/local-cluster`.

mod fault;
mod grants;
mod pods;

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use custody_api::conditions::{READY, reason};
use custody_api::contract::Publication;
use custody_api::names::{self, component, label, port};
use custody_e2e::cluster::Namespace;
use custody_e2e::{Run, eventually, wait_until};
use custody_evidence::trust::Trust;
use custody_evidence::{Digest, Secret};
use custody_log_client::{LogReader, WitnessReader};
use custody_store::remote::Remote;
use k8s_openapi::api::core::v1::Secret as SecretObject;
use serde_json::Value;

use crate::durability::Snapshots;
use crate::environment::{Environment, Readers};
use crate::traffic::Traffic;
use fault::{Fault, Resource};
use grants::Grants;
use pods::Pods;

// The names in `manifests/`.
const POLICY: &str = "refunds";
const LOG: &str = "main";
const WITNESS: &str = "audit";

pub struct Cluster {
    pods: Pods,
    grants: Grants,
    namespace: Namespace,
    // These three are read only once, so the checks also show that they survive every deletion.
    trust: Trust,
    log_token: Secret,
    reader_token: Secret,
    snapshots: Snapshots,
}

impl Cluster {
    pub fn build(traffic: &Traffic) -> Result<Self> {
        let namespace = Namespace::alone("soak");
        namespace.apply_examples(&["refunds/shop.yaml"]);
        namespace.apply(&Resource::ALL.map(Resource::manifest).join("---\n"));
        let (mut grants, pods) = (Grants::new(&namespace), Pods::of(&namespace.name));
        namespace.wait_ready("custody --all");
        grants.distribute_tokens(&namespace, traffic);

        namespace.custody("trust export --out trust.json").ok();
        let trust = Trust::parse(fs::read(namespace.path("trust.json"))?)?;
        let published = namespace.get(&format!("secret/{}", names::published(POLICY)));
        let credentials =
            Publication::from_secret(&serde_json::from_value(published)?)?.credentials;
        let log_token = credentials.log_token.context("the gateway has no token for its log")?.0;
        let audience = names::reader_audience(&namespace.name, POLICY);
        let request =
            format!("create token {} --audience {audience} --duration 24h", names::READER);
        let reader_token = Secret::new(namespace.kubectl(&request).ok().trim());
        Ok(Self {
            pods,
            grants,
            namespace,
            trust,
            log_token,
            reader_token,
            snapshots: Snapshots::default(),
        })
    }

    fn items(&self, objects: &str) -> Vec<Value> {
        serde_json::from_value(self.namespace.get(objects)["items"].take()).unwrap_or_default()
    }

    /// Whether every resource is `Ready` or `Revoked`.
    fn is_settled(&self) -> bool {
        self.items("custody").iter().map(|resource| &resource["status"]).all(|status| {
            let mut conditions = status["conditions"].as_array().into_iter().flatten();
            conditions.find(|it| it["type"] == READY).is_some_and(|ready| match status["revoked"] {
                Value::Bool(true) => ready["reason"] == reason::REVOKED,
                _ => ready["status"] == "True",
            })
        })
    }

    /// The Secrets with keys and tokens, the public keys in statuses, and the volumes.
    fn identities(&self) -> BTreeMap<String, Digest> {
        let identify = |object: Value| {
            let (kind, metadata) = (object["kind"].as_str()?, &object["metadata"]);
            let identity = match kind {
                "Secret" if metadata["labels"][label::COMPONENT] != component::KEY => return None,
                "Secret" => &object["data"],
                "PersistentVolumeClaim" => &metadata["uid"],
                _ => &object["status"]["keys"],
            };
            Some((
                format!("{kind} {}", metadata["name"].as_str()?),
                Digest::of(identity.to_string()),
            ))
        };
        let objects = self.items("secrets,pvc,custodypolicies,custodylogs,witnesses");
        objects.into_iter().filter_map(identify).collect()
    }
}

impl Environment for Cluster {
    type Fault = Fault;

    /// A fault takes seconds here, and the cluster needs the processors.
    const PAUSE: Duration = Duration::from_millis(400);

    async fn recover(&mut self, faults: &[Fault], traffic: &Traffic) -> Result<()> {
        wait_until(&format!("all is well after {faults:?}"), || {
            let is_healthy = self.pods.are_healthy() && self.is_settled();
            (is_healthy && self.grants.distribute_tokens(&self.namespace, traffic)).then_some(())
        });
        traffic.wait_until_calls_succeed(faults, || {}).await;
        eventually(&format!("the evidence can be read after {faults:?}"), async || {
            let readers = self.readers().await.ok()?;
            self.snapshots.record(&readers).await.ok()
        })
        .await;
        Ok(())
    }

    async fn readers(&self) -> Result<Readers> {
        let name = &self.namespace.name;
        let url =
            |service: &str, port, path: &str| names::service_url(false, service, name, port) + path;
        let gateway = self.pods.ip_of(component::GATEWAY).context("no gateway runs")?;
        let (admin, tenant) =
            (format!("http://{gateway}:{}", port::ADMIN), names::tenant(name, POLICY));
        let log = url(&names::log(LOG), port::LOG, &format!("/t/{tenant}/"));
        let witness = url(&names::witness(WITNESS), port::WITNESS, &format!("/{LOG}/"));
        Ok(Readers {
            store: Box::new(Remote::new(&admin.parse()?, self.reader_token.clone())?),
            log: LogReader::new(log.parse()?, Some(self.log_token.clone()))?,
            witness: WitnessReader::new(witness.parse()?)?,
            tenant,
            ledger: url("shop", 8080, "/ledger"),
            trust: self.trust.clone(),
            identities: self.identities(),
        })
    }

    fn secrets(&self) -> Vec<String> {
        let ours = self.items(&format!("secrets -l {}={}", label::COMPONENT, component::KEY));
        let ours = ours.into_iter().flat_map(serde_json::from_value::<SecretObject>);
        let values = ours.flat_map(|secret| secret.data.unwrap_or_default());
        let private =
            values.filter(|(name, _)| !name.ends_with(".pub") && !name.ends_with(".json"));
        // A token is one line, and so is a key without its armour.
        let lines = private.filter_map(|(_, value)| {
            let text = String::from_utf8(value.0).ok()?;
            text.lines().find(|line| !line.starts_with("-----")).map(str::to_owned)
        });
        let tokens = [&self.log_token, &self.reader_token].map(|token| token.expose().to_owned());
        lines.chain(tokens).chain([self.namespace.secret("shop", "token")]).collect()
    }

    fn public_text(&self) -> Vec<String> {
        let objects = self.namespace.kubectl("get all,custody,configmaps,events -o json").ok();
        self.pods.printed().chain([objects]).collect()
    }

    fn snapshots(&self) -> Option<&Snapshots> {
        Some(&self.snapshots)
    }

    fn damage_report(&self) -> String {
        let (kills, refused_deletions) = (self.pods.kills(), self.grants.refused_deletions);
        format!(
            "{kills} containers died of SIGKILL; {refused_deletions} revoked grants were kept from an early deletion"
        )
    }
}
