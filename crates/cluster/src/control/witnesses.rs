//! Finds the witnesses of a policy's log, in all namespaces.

use std::collections::BTreeSet;

use custody_api::{CustodyLog, CustodyPolicy, Witness, WitnessedLog, names};
use custody_evidence::published::DEFAULT_TENANT;
use kube::api::ListParams;
use kube::core::DeserializeGuard;
use kube::{Api, ResourceExt};
use url::Url;

use super::{Cluster, Result};

/// The witnesses of one policy's tree.
#[derive(Default)]
pub(super) struct Witnesses {
    /// Each witness, with the name under which it serves the log.
    pub found: Vec<(Witness, String)>,
    /// Those that the log's status names and the user may not read, as `namespace/name`.
    pub hidden: Vec<String>,
}

impl Cluster {
    /// The witnesses of `policy`. `log` is the CustodyLog that it names, if the user may read that.
    pub(super) async fn witnesses_of(
        &self,
        policy: &CustodyPolicy,
        log: Option<&CustodyLog>,
    ) -> Result<Witnesses> {
        let named = log.and_then(|log| log.status.as_ref()).map_or(&[][..], |it| &it.witnesses);
        let (candidates, hidden) = match list(Api::all(self.client.clone())).await? {
            Some(all) => (all, Vec::new()),
            None => self.witnesses_in_known_namespaces(log, named).await?,
        };
        let watching = |witness: Witness| {
            let witness_namespace = witness.namespace().unwrap_or_default();
            let watched =
                witness.spec.logs.iter().find(|it| watches(it, &witness_namespace, policy, log))?;
            let name = name_of(watched)?;
            Some((witness, name))
        };
        Ok(Witnesses { found: candidates.into_iter().filter_map(watching).collect(), hidden })
    }

    /// The fallback for a user who may not list all namespaces. It searches those of the policy,
    /// the log and the `named` witnesses, and also returns the named ones that cannot be read.
    async fn witnesses_in_known_namespaces(
        &self,
        log: Option<&CustodyLog>,
        named: &[String],
    ) -> Result<(Vec<Witness>, Vec<String>)> {
        let namespace_of = |id: &str| id.split('/').next().unwrap_or_default().to_owned();
        let mut namespaces: BTreeSet<_> = named.iter().map(|id| namespace_of(id)).collect();
        namespaces.extend(log.and_then(ResourceExt::namespace));
        namespaces.insert(self.namespace.clone());
        let (mut readable, mut hidden) = (Vec::new(), Vec::new());
        for namespace in namespaces {
            match list(Api::namespaced(self.client.clone(), &namespace)).await? {
                Some(witnesses) => readable.extend(witnesses),
                None => {
                    hidden.extend(named.iter().filter(|id| namespace_of(id) == namespace).cloned())
                }
            }
        }
        Ok((readable, hidden))
    }
}

/// Lists witnesses, or returns `None` if the user may not. One that does not parse is left out,
/// because anybody may have created it.
async fn list(api: Api<DeserializeGuard<Witness>>) -> Result<Option<Vec<Witness>>> {
    match api.list(&ListParams::default()).await {
        Err(kube::Error::Api(status)) if status.code == 403 => Ok(None),
        listed => Ok(Some(listed?.into_iter().filter_map(|guarded| guarded.0.ok()).collect())),
    }
}

/// Whether the entry `watched` of a witness's spec covers the tree of `policy`.
fn watches(
    watched: &WitnessedLog,
    witness_namespace: &str,
    policy: &CustodyPolicy,
    log: Option<&CustodyLog>,
) -> bool {
    let (namespace, target) = (policy.namespace().unwrap_or_default(), &policy.spec.log);
    let by_reference = watched.reference.as_ref().zip(target.reference.as_ref());
    let by_reference = by_reference.is_some_and(|(theirs, ours)| {
        (theirs.namespace_or(witness_namespace), &theirs.name)
            == (ours.namespace_or(&namespace), &ours.name)
    });
    let (external, external_tenant) = target.url.as_deref().map(split_tenant).unzip();
    let own = log.into_iter().flat_map(|log| {
        [log.spec.public_url.as_deref(), log.status.as_ref().and_then(|it| it.url.as_deref())]
    });
    let mut addresses = own.flatten().chain(external).map(|url| url.trim_end_matches('/'));
    let by_address = watched.url.as_deref().is_some_and(|theirs| {
        addresses.any(|ours| ours == split_tenant(theirs).0.trim_end_matches('/'))
    });
    let tenant = external_tenant
        .map_or_else(|| names::tenant(&namespace, &policy.name_any()), str::to_owned);
    (by_reference || by_address)
        && (watched.tenants.is_empty() || watched.tenants.contains(&tenant))
}

/// A log's address without `/t/TENANT/`, and that tenant.
fn split_tenant(url: &str) -> (&str, &str) {
    url.trim_end_matches('/').rsplit_once("/t/").unwrap_or((url, DEFAULT_TENANT))
}

/// The name under which a witness serves the checkpoints of `watched`.
fn name_of(watched: &WitnessedLog) -> Option<String> {
    let host = || Some(Url::parse(watched.url.as_ref()?).ok()?.host_str()?.to_owned());
    let referred = || watched.reference.as_ref().map(|it| it.name.clone());
    watched.name.clone().or_else(referred).or_else(host)
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_witness_counts_if_it_watches_this_log_and_this_tenant() {
        let spec = json!({"log": {"ref": {"name": "main", "namespace": "logs"}}, "upstreams": [], "cedar": {}});
        let mut policy = CustodyPolicy::new("refunds", from_value(spec).unwrap());
        policy.metadata.namespace = Some("shop".into());
        let spec = json!({"publicUrl": "https://log.example.com"});
        let log = CustodyLog::new("main", from_value(spec).unwrap());
        for (watched, witness_namespace, counts) in [
            (json!({"ref": {"name": "main"}}), "logs", true),
            (json!({"ref": {"name": "main"}}), "audit", false),
            (json!({"ref": {"name": "main", "namespace": "logs"}}), "audit", true),
            (json!({"ref": {"name": "main"}, "tenants": ["shop.refunds"]}), "logs", true),
            (json!({"ref": {"name": "main"}, "tenants": ["shop.other"]}), "logs", false),
            (json!({"url": "https://log.example.com/"}), "audit", true),
            (json!({"url": "https://other.example.com/"}), "audit", false),
        ] {
            let parsed = from_value(watched.clone()).unwrap();
            assert_eq!(
                watches(&parsed, witness_namespace, &policy, Some(&log)),
                counts,
                "{watched} in {witness_namespace}"
            );
        }
    }
}
