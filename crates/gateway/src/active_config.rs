//! The configuration in force: a snapshot, and what is derived from its settings.

use std::sync::Arc;

use custody_evidence::{Json, PrivateKey, capture, receipt};
use custody_policy::circumstances::Zone;
use custody_policy::redact::Redactor;
use custody_policy::{ApprovalConditions, Condition, Policy};
use custody_protocol::secrets::{self, Credentials, Registration};
use custody_settings::{FieldError, Settings};

use crate::guards::Selected;
use crate::{Authenticator, Snapshot, identity};

#[derive(Clone)]
pub struct ActiveConfig {
    pub snapshot: Snapshot,
    /// Whether each guard is known to match a tool. If not, the snapshot halts every call.
    pub is_confirmed: bool,
    /// The key that signs all the statements of a call.
    pub key: Arc<PrivateKey>,
    /// The receipts' `issuer`.
    pub issuer: Json,
    pub capture_key: Option<capture::Key>,
    pub conditions: Arc<ApprovalConditions>,
    pub zone: Zone,
    pub redactor: Option<Arc<Redactor>>,
    /// Whether a condition reads any circumstances, and whether one reads `context.history.called`.
    conditions_read: (bool, bool),
    oidc: Option<Arc<dyn Authenticator>>,
    /// Keeps the keys and the settings' credentials masked in what upstreams say.
    _credentials: Registration,
}

impl ActiveConfig {
    pub fn new(selected: Selected, own_key: &Arc<PrivateKey>) -> Result<Self, FieldError> {
        let Selected { snapshot, is_confirmed } = selected;
        let key = snapshot.signing_key.as_ref().unwrap_or(own_key).clone();
        let settings = &snapshot.settings;
        settings.check()?;
        let capture_key = settings.capture_key.as_ref().map(capture::Key::parse).transpose();
        let capture_key =
            capture_key.map_err(|error| FieldError::new("capture key", error.to_string()))?;
        let oidc = identity::provider(&settings.identity)
            .map_err(|error| FieldError::new("oidc", error.to_string()))?;
        let issuer = receipt::build::issuer(key.id(), settings.strict);
        let conditions = Arc::new(ApprovalConditions::compile(settings)?);
        let any_condition =
            |reads: fn(&Policy) -> bool| conditions.all().map(Condition::as_policy).any(reads);
        let mut credentials = Credentials::of_gateway(settings);
        let keys = snapshot.retired_keys.iter().chain([&key]);
        keys.for_each(|key| credentials.add(key.to_pem().expose()));
        Ok(Self {
            _credentials: secrets::register(credentials),
            key,
            issuer: issuer.into(),
            capture_key,
            conditions_read: (
                any_condition(Policy::reads_circumstances),
                any_condition(Policy::reads_called),
            ),
            conditions,
            zone: Zone::of(settings)?,
            redactor: settings.redact.as_ref().map(Redactor::new).transpose()?.map(Arc::new),
            oidc,
            snapshot,
            is_confirmed,
        })
    }

    /// The retired keys, and then the one that signs.
    pub fn keys(&self) -> Vec<Arc<PrivateKey>> {
        self.snapshot.retired_keys.iter().chain([&self.key]).cloned().collect()
    }

    /// Everybody who may vouch for a caller.
    pub fn authenticators(&self) -> impl Iterator<Item = &Arc<dyn Authenticator>> {
        self.oidc.iter().chain(&self.snapshot.authenticators)
    }

    /// The same settings and key under a newer snapshot.
    pub fn with(&self, Selected { snapshot, is_confirmed }: Selected) -> Self {
        Self { snapshot, is_confirmed, ..self.clone() }
    }

    pub fn settings(&self) -> &Settings {
        &self.snapshot.settings
    }

    /// The enforced policy and the candidate.
    pub fn policies(&self) -> impl Iterator<Item = &Policy> {
        [&self.snapshot.rules.enforced].into_iter().chain(&self.snapshot.rules.candidate)
    }

    pub fn reads_circumstances(&self) -> bool {
        self.conditions_read.0 || self.policies().any(Policy::reads_circumstances)
    }

    pub fn reads_called(&self) -> bool {
        self.conditions_read.1 || self.policies().any(Policy::reads_called)
    }

    /// The capture of a call to `tool`. Rules that may have missed their tool are not relied on.
    pub fn capture(&self, tool: &str, is_offered: bool) -> Option<capture::Capture> {
        let rules = &self.settings().capture;
        let strictest =
            (!self.is_confirmed && !rules.0.is_empty()).then(capture::Rules::withholding_all);
        let rules = strictest.as_ref().unwrap_or(rules);
        capture::Capture::new(rules, self.capture_key.as_ref(), tool, is_offered)
    }
}
