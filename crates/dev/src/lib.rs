//! A gateway for manifests on disk. This plays the operator's part: it resolves references, signs
//! grants and hands out tokens.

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

const POLL: Duration = Duration::from_millis(250);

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

/// What is served, and how.
pub struct Options {
    /// Manifest files, and directories of them.
    pub paths: Vec<PathBuf>,
    /// The policy to serve, if there are several.
    pub policy: Option<String>,
    /// Other addresses for upstreams, by name, since a Service's name means nothing here.
    pub upstreams: BTreeMap<String, String>,
    /// The address of the gateway's MCP endpoint.
    pub url: String,
}

/// Follows manifests on disk.
pub struct Dev {
    options: Options,
    /// Its keys and its directory.
    pub state: State,
    /// Each grant that is served, and the `mcp.json` of one that has a token.
    pub grants: BTreeMap<String, Option<PathBuf>>,
    /// A grant's time runs from here.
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

    /// Puts each edit in force, for ever. A broken one changes nothing.
    pub async fn follow(mut self, gateway: &Gateway) {
        let mut last_problem = None;
        loop {
            tokio::time::sleep(POLL).await;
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
        // Otherwise the gateway says what became of them, once it has asked the upstreams.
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
            .map_err(blame(&policy))?;
        custody_policy::check_settings(&settings).map_err(blame(&policy))?;
        let sources = cedar(&manifests, &policy).map_err(blame(&policy))?;
        let rules = Rules::compile(&sources).map_err(blame(&policy))?;
        let principal_keys = public_keys("spec.trustedPrincipalKeys", &spec.trusted_principal_keys)
            .map_err(blame(&policy))?;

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
        Ok(Snapshot {
            settings: Arc::new(settings),
            rules: Arc::new(rules),
            grants: self.roster(&manifests.grants, published)?.table().clone(),
            fallback: None,
            signing_key: None,
            retired_keys: Vec::new(),
            authenticators: Vec::new(),
            halt: None,
            fresh_until: None,
        })
    }

    /// The chosen policy, with its upstreams at the addresses that they have here.
    fn policy(&self, manifests: &Manifests) -> Result<CustodyPolicy, DevError> {
        let wanted = |it: &&CustodyPolicy| {
            self.options.policy.as_ref().is_none_or(|name| *name == it.name_any())
        };
        let mut policy = match manifests.policies.iter().filter(wanted).collect::<Vec<_>>()[..] {
            [only] => only.clone(),
            [] => {
                return Err(DevError::Manifests("the manifests hold no such CustodyPolicy".into()));
            }
            _ => {
                return Err(DevError::Manifests(
                    "there are several policies; choose one with --policy".into(),
                ));
            }
        };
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
    Ok(Sources {
        policy: text("spec.cedar", &enforced, ".cedar")?,
        candidate: cedar
            .candidate
            .as_ref()
            .map(|it| text("spec.cedar.candidate", it, ".cedar"))
            .transpose()?,
        tests: cedar.tests.as_ref().map(|it| text("spec.cedar.tests", it, ".yaml")).transpose()?,
    })
}

fn blame<K: kube::Resource<DynamicType = ()>, E: std::fmt::Display>(
    object: &K,
) -> impl Fn(E) -> DevError {
    |problem| DevError::Manifests(format!("{} {}: {problem}", K::kind(&()), object.name_any()))
}
