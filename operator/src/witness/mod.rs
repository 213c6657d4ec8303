//! Reconciles a Witness: deploys its pod, and copies what it has observed into the status.

mod render;
mod status;
#[cfg(test)]
mod tests;

use std::time::Duration;

use custody_api::conditions::{ROTATING, reason};
use custody_api::names::{self, component, port};
use custody_api::{
    FieldError, Interval, KeyRole, Storage, Witness, WitnessSpec, WitnessStatus, WitnessedLog,
    check_verifier_keys, public_keys, sources,
};
use custody_evidence::note::VerifierKey;
use kube::ResourceExt;
use kube::core::DeserializeGuard;
use reqwest::{Method, Url};

use crate::error::Result;
use crate::keyring::{KeySpec, StoredKeyring};
use crate::log::ReferencedLog;
use crate::object_key::{Kind, ObjectKey};
use crate::runtime::{Cache, Context, Pass, Reconciler};
use crate::service_client::Endpoint;
use crate::status::Outcome;
use crate::storage::WorkloadStorage;
use render::LogConfig;

impl Reconciler for Witness {
    const KIND: Kind = Kind::Witness;

    fn cache(context: &Context) -> &Cache<DeserializeGuard<Self>> {
        &context.witnesses
    }

    async fn reconcile(&self, pass: &Pass<'_>, status: &mut WitnessStatus) -> Result<Outcome> {
        let (spec, metadata) = (&self.spec, &self.metadata);
        let workload = names::witness(&self.name_any());
        let inputs = pass.inputs(&sources(spec)).await?;
        check_verifier_keys(&spec.c2sp_logs, |index| format!("spec.c2spLogs[{index}]"))?;
        let logs = fetch_logs(pass, &spec.logs).await?;
        let server =
            Endpoint::of(pass, &pass.owner.key, &workload, port::WITNESS, spec.network.as_ref())
                .await?;
        let (role, from, known) = (KeyRole::Witness, &spec.key_from, &status.keys);
        let key_spec = KeySpec { role, from, metadata, known, workload: &workload };
        let mut keyring = StoredKeyring::load(pass, key_spec).await?;
        (status.keys, status.url) = (keyring.status(), Some(server.url.clone()));
        let verifier_key =
            VerifierKey::witness(&c2sp_name(&pass.owner.key), keyring.active().public());
        status.verifier_key = Some(verifier_key.to_string());
        let tokens = pass.tokens(&workload, &[]).await?;
        let storage = Storage { volume: spec.volume.clone(), postgres: None };
        let storage = WorkloadStorage {
            workload: &workload,
            component: component::WITNESS,
            storage: Some(&storage),
            metadata,
        };
        let fingerprint = tokens.fingerprint(&inputs, &spec.pod);
        let rendered = render::render(&pass.owner, spec, &logs, &keyring, &fingerprint);
        let deployed = pass.deploy(&rendered, &storage, &mut keyring).await;
        if let Some(mut blocker) = deployed.blocker() {
            blocker.add_condition(ROTATING, keyring.rotation_message("the witness to announce it"));
            status::preserve_alarm(status, &mut blocker);
            return blocker.with_error(deployed.error);
        }
        keyring.switch(pass).await?;
        status.pinned_keys =
            logs.iter().flat_map(|log| &log.keys).map(|key| key.id().to_string()).collect();
        let reported = server.send(server.request(pass.context, Method::GET, "/status")?).await?;
        let outcome = status::update(&reported, &logs, poll_interval(spec), status);
        // An alarm matters more than a failed apply, so it stays the reason of `Ready`.
        let is_alarmed = outcome.reason == reason::ALARM;
        outcome.with_error(deployed.error.filter(|_| !is_alarmed))
    }
}

/// The name in its C2SP cosignatures.
fn c2sp_name(witness: &ObjectKey) -> String {
    witness.id()
}

/// How often the witness checks its logs.
fn poll_interval(spec: &WitnessSpec) -> Duration {
    Duration::from_secs(spec.every.as_ref().map_or(10, Interval::whole_seconds))
}

async fn fetch_logs(pass: &Pass<'_>, specs: &[WitnessedLog]) -> Result<Vec<LogConfig>> {
    let mut logs: Vec<LogConfig> = Vec::new();
    for (index, spec) in specs.iter().enumerate() {
        let field = format!("spec.logs[{index}]");
        let log = match &spec.reference {
            Some(reference) => {
                let log = ReferencedLog::fetch(pass, &format!("{field}.ref"), reference).await?;
                let every = log.resource.spec.checkpoints.and_then(|checkpoints| checkpoints.every);
                LogConfig::new(spec, &reference.name, log.server, log.keys, every.as_ref())
            }
            None => external_log(&field, spec)?,
        };
        if logs.iter().any(|earlier| earlier.name == log.name) {
            let problem = format!("two logs are called {:?}; give one a name of its own", log.name);
            return Err(FieldError::new(format!("{field}.name"), problem).into());
        }
        logs.push(log);
    }
    Ok(logs)
}

fn external_log(field: &str, spec: &WitnessedLog) -> Result<LogConfig, FieldError> {
    let url = spec.url.clone().unwrap_or_default();
    let parsed =
        Url::parse(&url).map_err(|error| FieldError::new(format!("{field}.url"), error))?;
    let keys = public_keys(&format!("{field}.keys"), &spec.keys)?;
    let host = parsed.host_str().unwrap_or_default();
    Ok(LogConfig::new(spec, host, Endpoint { url, ca: None }, keys, None))
}
