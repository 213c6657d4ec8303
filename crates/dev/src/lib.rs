//! Runs a gateway for manifests on disk. It does the operator's work: it resolves references, signs
//! grants and creates tokens.

mod grants;
mod manifests;
mod state;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use custody_api::contract::{self, Containers, Published};
use custody_api::{CustodyPolicy, FieldError, public_keys};
use custody_evidence::Time;
use custody_evidence::keys::KeyError;
use custody_evidence::trust::{Role, Trust};
use custody_gateway::{Gateway, Snapshot};
use custody_plumbing::files::FileError;
use custody_plumbing::http::describe;
use custody_policy::{Rules, Sources};
use kube::ResourceExt;

use manifests::{Manifests, Texts};
pub use state::State;

const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Why manifests cannot be served.
#[derive(Debug, thiserror::Error)]
pub enum DevError {
    /// A file cannot be read or written.
    #[error(transparent)]
    File(#[from] FileError),
    /// A key of the state directory is damaged.
    #[error("{} is not a private key", .0.display())]
    Key(PathBuf, #[source] KeyError),
    /// A manifest is wrong.
    #[error("{0}")]
    Manifests(String),
}

/// The options of `custody dev`.
pub struct Options {
    /// Manifest files, and directories of them.
    pub paths: Vec<PathBuf>,
    /// The policy to serve, if there are several.
    pub policy: Option<String>,
    /// Replacement URLs for upstreams, by name, because a Service's name does not resolve outside a
    /// cluster.
    pub upstreams: BTreeMap<String, String>,
    /// The address of the gateway's MCP endpoint.
    pub url: String,
}

/// Keeps a gateway current with manifests on disk.
pub struct Dev {
    options: Options,
    /// The state directory and the keys in it.
    pub state: State,
    /// Each grant that is served, and the `mcp.json` of one that has a token.
    pub grants: BTreeMap<String, Option<PathBuf>>,
    /// The time from which every grant's `ttl` is counted.
    started: Time,
    texts: Texts,
    renew_at: Option<Time>,
}

impl Dev {
    /// Reads the manifests for the first time.
    pub fn load(options: Options, state_dir: PathBuf) -> Result<(Self, Snapshot), DevError> {
        let texts = manifests::read(&options.paths)?;
        let (state, started) = (State::open(state_dir)?, Time::now());
        let mut dev =
            Self { options, state, grants: BTreeMap::new(), started, texts, renew_at: None };
        let snapshot = dev.snapshot()?;
        Ok((dev, snapshot))
    }

    /// Applies each edit of the manifests, and never returns. An invalid edit changes nothing.
    pub async fn watch(mut self, gateway: &Gateway) {
        let mut last_problem = None;
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let problem = self.reload(gateway).err().map(|error| describe(&error));
            if let Some(problem) = problem.as_ref().filter(|_| problem != last_problem) {
                tracing::error!(
                    "NOT RELOADED, so the last good manifests stay in force: {problem}"
                );
            }
            last_problem = problem;
        }
    }

    fn reload(&mut self, gateway: &Gateway) -> Result<(), DevError> {
        let texts = manifests::read(&self.options.paths)?;
        if texts == self.texts && self.renew_at.is_none_or(|due| Time::now() < due) {
            return Ok(());
        }
        (self.texts, self.renew_at) = (texts, None);
        let (mut snapshot, before) = (self.snapshot()?, gateway.requested());
        if snapshot.settings == before.settings {
            snapshot.settings = before.settings;
        }
        let settings = snapshot.settings.clone();
        gateway.apply(snapshot).map_err(|error| DevError::Manifests(error.to_string()))?;
        // If the settings are not in force yet, the gateway logs the outcome once it has asked the
        // upstreams.
        if Arc::ptr_eq(&settings, &gateway.snapshot().settings) {
            tracing::info!("reloaded the manifests");
        }
        Ok(())
    }

    fn snapshot(&mut self) -> Result<Snapshot, DevError> {
        let manifests = Manifests::parse(&self.texts)?;
        let policy = self.policy(&manifests)?;
        let spec = &policy.spec;
        let settings = contract::settings(spec, &manifests.inputs(&policy), Containers::Local)
            .map_err(error_in(&policy))?;
        custody_policy::check_settings(&settings).map_err(error_in(&policy))?;
        let sources = cedar(&manifests, &policy).map_err(error_in(&policy))?;
        let rules = Rules::compile(&sources, &settings).map_err(error_in(&policy))?;
        let principal_keys = public_keys("spec.trustedPrincipalKeys", &spec.trusted_principal_keys)
            .map_err(error_in(&policy))?;

        let approvers = settings.approvals.iter().flat_map(|it| it.trusted_keys.clone());
        self.state.write_trust(
            Trust::default()
                .with(Role::Principal, principal_keys.clone())
                .with(Role::Approval, approvers),
        )?;
        let published = Published {
            namespace: policy.namespace().unwrap_or_default(),
            name: policy.name_any(),
            spec: spec.clone(),
            operator_keys: vec![self.state.principal_key.public()],
            principal_keys,
            ..Published::default()
        };
        let grants = self.grant_index(&manifests.grants, published)?.table().clone();
        Ok(Snapshot::new(settings, rules, Arc::unwrap_or_clone(grants)))
    }

    /// The selected policy, with the replacement URLs applied to its upstreams.
    fn policy(&self, manifests: &Manifests) -> Result<CustodyPolicy, DevError> {
        let wanted = |it: &&CustodyPolicy| {
            self.options.policy.as_ref().is_none_or(|name| *name == it.name_any())
        };
        let found = match manifests.policies.iter().filter(wanted).collect::<Vec<_>>()[..] {
            [only] => Ok(only.clone()),
            [] => Err("the manifests hold no such CustodyPolicy"),
            _ => Err("there are several policies; choose one with --policy"),
        };
        let mut policy = found.map_err(|problem| DevError::Manifests(problem.into()))?;
        for (name, url) in &self.options.upstreams {
            let upstream = policy.spec.upstreams.iter_mut().find(|upstream| upstream.name == *name);
            if !upstream.is_some_and(|upstream| upstream.set_url(url)) {
                return Err(DevError::Manifests(format!(
                    "--upstream: the policy has no upstream {name:?} with an address"
                )));
            }
        }
        Ok(policy)
    }
}

fn cedar(manifests: &Manifests, policy: &CustodyPolicy) -> Result<Sources, FieldError> {
    let cedar = &policy.spec.cedar;
    let text = |field, text, extension| manifests.text(policy, field, text, extension);
    let enforced = cedar.enforced();
    let candidate = cedar.candidate.as_ref().map(|it| text("spec.cedar.candidate", it, ".cedar"));
    Ok(Sources {
        policy: text("spec.cedar", &enforced, ".cedar")?,
        candidate: candidate.transpose()?,
        tests: cedar.tests.as_ref().map(|it| text("spec.cedar.tests", it, ".yaml")).transpose()?,
    })
}

fn error_in<K: kube::Resource<DynamicType = ()>, E: std::fmt::Display>(
    object: &K,
) -> impl Fn(E) -> DevError {
    |problem| DevError::Manifests(format!("{} {}: {problem}", K::kind(&()), object.name_any()))
}
