//! Reconciles a Witness: its pod, and a status that says what it has seen.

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
use reqwest::Url;

use crate::fault::Fault;
use crate::keyring::{KeyRequest, StoredKeyring};
use crate::kinds::{Key, Kind};
use crate::log::Referred;
use crate::runtime::{Cache, Context, Pass, Reconciler};
use crate::server::Server;
use crate::status::Outcome;
use crate::storage::Data;
use render::Watched;

impl Reconciler for Witness {
    const KIND: Kind = Kind::Witness;

    fn cache(context: &Context) -> &Cache<DeserializeGuard<Self>> {
        &context.witnesses
    }

    async fn reconcile(
        &self,
        pass: &Pass<'_>,
        status: &mut WitnessStatus,
    ) -> Result<Outcome, Fault> {
        let (spec, metadata) = (&self.spec, &self.metadata);
        let workload = names::witness(&self.name_any());
        let inputs = pass.inputs(&sources(spec)).await?;
        check_verifier_keys(&spec.c2sp_logs, |index| format!("spec.c2spLogs[{index}]"))?;
        let logs = fetch_logs(pass, &spec.logs).await?;
        let server =
            Server::of(pass, &pass.owner.key, &workload, port::WITNESS, spec.network.as_ref())
                .await?;
        let from = ("spec.keyFrom", &spec.key_from);
        let request = KeyRequest {
            role: KeyRole::Witness,
            from,
            metadata,
            known: &status.keys,
            workload: Some(&workload),
        };
        let mut keyring = StoredKeyring::load(pass, request).await?;
        (status.keys, status.url) = (keyring.status(), Some(server.url.clone()));
        let verifier_key =
            VerifierKey::witness(&c2sp_name(&pass.owner.key), keyring.active().public());
        status.verifier_key = Some(verifier_key.to_string());
        let tokens = pass.tokens(&workload, &[]).await?;
        let storage = Storage { volume: spec.volume.clone(), postgres: None };
        let data = Data {
            workload: &workload,
            component: component::WITNESS,
            storage: Some(&storage),
            metadata,
        };
        let rendered = render::render(
            &pass.owner,
            spec,
            &logs,
            &keyring,
            &tokens.fingerprint(&inputs, &spec.pod),
        );
        let deployed = pass.deploy(&rendered, &data, &mut keyring).await;
        if let Some(mut obstacle) = deployed.obstacle() {
            obstacle.note(ROTATING, keyring.rotation_note("the witness to announce it"));
            status::keep_alarm(status, &mut obstacle);
            return obstacle.despite(deployed.fault);
        }
        keyring.switch(pass).await?;
        status.pinned_keys =
            logs.iter().flat_map(|log| &log.keys).map(|key| key.id().to_string()).collect();
        let seen = server.client(pass.context)?.get("/status").await?;
        let outcome = status::judge(&seen, &logs, round(spec), status);
        // An alarm is the worse news.
        let is_alarmed = outcome.reason == reason::ALARM;
        outcome.despite(deployed.fault.filter(|_| !is_alarmed))
    }
}

/// The name in its C2SP cosignatures.
fn c2sp_name(witness: &Key) -> String {
    format!("{}/{}", witness.namespace, witness.name)
}

/// The time between two looks at the logs.
fn round(spec: &WitnessSpec) -> Duration {
    Duration::from_secs(spec.every.as_ref().map_or(10, Interval::whole_seconds))
}

async fn fetch_logs(pass: &Pass<'_>, specs: &[WitnessedLog]) -> Result<Vec<Watched>, Fault> {
    let mut logs: Vec<Watched> = Vec::new();
    for (index, spec) in specs.iter().enumerate() {
        let field = format!("spec.logs[{index}]");
        let log = match &spec.reference {
            Some(reference) => {
                let log = Referred::fetch(pass, &format!("{field}.ref"), reference).await?;
                let every = log.resource.spec.checkpoints.and_then(|checkpoints| checkpoints.every);
                Watched::new(spec, &reference.name, log.server, log.keys, every.as_ref())
            }
            None => elsewhere(&field, spec)?,
        };
        if logs.iter().any(|earlier| earlier.name == log.name) {
            let problem = format!("two logs are called {:?}; give one a name of its own", log.name);
            return Err(FieldError::new(format!("{field}.name"), problem).into());
        }
        logs.push(log);
    }
    Ok(logs)
}

fn elsewhere(field: &str, spec: &WitnessedLog) -> Result<Watched, FieldError> {
    let url = spec.url.clone().unwrap_or_default();
    let parsed =
        Url::parse(&url).map_err(|error| FieldError::new(format!("{field}.url"), error))?;
    let keys = public_keys(&format!("{field}.keys"), &spec.keys)?;
    Ok(Watched::new(
        spec,
        parsed.host_str().unwrap_or_default(),
        Server { url, ca: None },
        keys,
        None,
    ))
}
