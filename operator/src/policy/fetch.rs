//! Reads everything that a policy refers to.

use std::collections::BTreeSet;
use std::sync::Arc;

use custody_api::contract::{Inputs, LogAddress, Publication, Published};
use custody_api::names::{self, port};
use custody_api::{
    CustodyPolicy, CustodyPolicySpec, FieldError, LogTarget, ResourceRef, public_keys, sources,
};
use custody_evidence::Secret;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;

use crate::error::{Error, Result};
use crate::fetch::SourceText;
use crate::log::ReferencedLog;
use crate::object_key::Kind;
use crate::runtime::Pass;
use crate::service_client::Endpoint;
use crate::tokens::Tokens;

/// A spec and its rules, not yet validated.
#[derive(Clone)]
pub struct Draft {
    pub generation: i64,
    pub spec: CustodyPolicySpec,
    pub cedar: SourceText,
    pub candidate: Option<SourceText>,
    pub tests: Option<SourceText>,
}

/// Everything else that a spec refers to.
pub struct Fetched {
    pub inputs: Inputs,
    pub tokens: Tokens,
    pub gateway: Endpoint,
    pub log: LogAccess,
    pub grant_namespaces: BTreeSet<String>,
}

/// The contents of a policy's published Secret.
pub struct LastPublished {
    pub latest: Publication,
    /// What the gateways enforce if they reject `latest`.
    pub fallback: Option<Publication>,
}

/// The log that a gateway appends to, and its token.
#[derive(Default)]
pub struct LogAccess {
    pub address: LogAddress,
    pub token: Option<Secret>,
    /// A status message, while the log has not created this policy's tenant.
    pub waiting_for: Option<String>,
}

impl Draft {
    pub async fn fetch(pass: &Pass<'_>, policy: &CustodyPolicy) -> Result<Self> {
        let cedar = &policy.spec.cedar;
        let mut draft = Self {
            generation: policy.metadata.generation.unwrap_or_default(),
            spec: policy.spec.clone(),
            cedar: pass.text("spec.cedar", &cedar.enforced(), ".cedar").await?,
            candidate: None,
            tests: None,
        };
        if let Some(candidate) = &cedar.candidate {
            draft.candidate = Some(pass.text("spec.cedar.candidate", candidate, ".cedar").await?);
        }
        if let Some(tests) = &cedar.tests {
            draft.tests = Some(pass.text("spec.cedar.tests", tests, ".yaml").await?);
        }
        Ok(draft)
    }

    pub fn last_good(published: Published) -> Self {
        let Published { generation, spec, cedar, candidate, .. } = published;
        let with_origin = |text| SourceText { origin: "the last good policy".into(), text };
        Self {
            generation,
            spec,
            cedar: with_origin(cedar),
            candidate: candidate.map(with_origin),
            tests: None,
        }
    }
}

pub async fn fetch(pass: &Pass<'_>, spec: &CustodyPolicySpec) -> Result<Fetched> {
    let key = &pass.owner.key;
    let workload = names::gateway(&key.name);
    let bridges = spec.upstreams.iter().filter(|upstream| upstream.container.is_some());
    let bridges: Vec<_> = bridges.map(|upstream| super::bridge_token(&upstream.name)).collect();
    let sources = sources(spec);
    let (inputs, tokens, gateway) = tokio::try_join!(
        pass.inputs(&sources),
        pass.tokens(&workload, &bridges),
        gateway(pass, spec),
    )?;
    let log = match &spec.log.reference {
        Some(reference) => log_in_cluster(pass, reference).await?,
        None => external_log(&spec.log, &inputs)?,
    };
    // A gateway reads another namespace only if the policy allows it and a grant there names the
    // policy.
    let mut grant_namespaces = BTreeSet::from_iter(pass.context.grants.filter_map(|grant| {
        let namespace =
            grant.metadata.namespace.as_ref().filter(|namespace| **namespace != key.namespace)?;
        (grant.policy() == (&key.namespace, &key.name) && spec.allows_grants_from(namespace))
            .then(|| namespace.clone())
    }));
    grant_namespaces.insert(key.namespace.clone());
    Ok(Fetched { inputs, tokens, gateway, log, grant_namespaces })
}

pub async fn gateway(pass: &Pass<'_>, spec: &CustodyPolicySpec) -> Result<Endpoint> {
    let key = &pass.owner.key;
    Endpoint::of(pass, key, &names::gateway(&key.name), port::GATEWAY, spec.network.as_ref()).await
}

/// The ConfigMap in which the gateways report.
pub fn reports(pass: &Pass<'_>) -> Arc<ConfigMap> {
    let key = pass.owner.sibling(Kind::ConfigMap, &names::reports(&pass.owner.key.name));
    pass.context.config_maps.get(&key).unwrap_or_default()
}

pub async fn last_published(pass: &Pass<'_>) -> Result<Option<LastPublished>> {
    let secret = pass.managed_secret(&names::published(&pass.owner.key.name)).await?;
    // One that a deleted policy left behind is about to be collected, and is not this policy's.
    let secret =
        secret.filter(|it| it.owner_references().iter().any(|owner| owner.uid == pass.owner.uid));
    Ok(secret.and_then(|secret| {
        let latest = Publication::from_secret(&secret).ok()?;
        Some(LastPublished { latest, fallback: Publication::fallback_in(&secret) })
    }))
}

async fn log_in_cluster(pass: &Pass<'_>, reference: &ResourceRef) -> Result<LogAccess> {
    let policy = &pass.owner.key;
    let log = ReferencedLog::fetch(pass, "spec.log.ref", reference).await?;
    if !log.resource.allows_namespace(&policy.namespace) {
        return Err(Error::NotAllowed(format!(
            "spec.log.ref: {} does not list {} in its allowedNamespaces",
            log.key, policy.namespace
        )));
    }
    let tenant = names::tenant(&policy.namespace, &policy.name);
    let (log_id, token) = log.tenant(pass, &tenant).await?;
    let exists = log.resource.status.is_some_and(|status| status.tenant_names.contains(&tenant));
    Ok(LogAccess {
        address: LogAddress {
            url: format!("{}/t/{tenant}/", log.server.url),
            keys: log.keys,
            log_id: Some(log_id),
            ca: log.server.ca,
        },
        token: Some(token),
        waiting_for: (!exists)
            .then(|| format!("{} has yet to make this policy's tenant; see its status", log.key)),
    })
}

pub(super) fn external_log(target: &LogTarget, inputs: &Inputs) -> Result<LogAccess, FieldError> {
    let ca =
        target.ca_from.as_ref().and_then(|ca| Some(inputs.get("spec.log.caFrom", &ca.source()?)));
    let token =
        target.token_from.as_ref().map(|token| inputs.get("spec.log.tokenFrom", &token.source()));
    let address = LogAddress {
        url: target.url.clone().unwrap_or_default(),
        keys: public_keys("spec.log.keys", &target.keys)?,
        log_id: target.log_id.clone(),
        ca: ca.transpose()?.map(|ca| ca.expose().to_owned()),
    };
    Ok(LogAccess { address, token: token.transpose()?.cloned(), waiting_for: None })
}
