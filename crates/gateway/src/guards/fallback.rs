//! Selects the settings and rules to enforce, which are earlier ones while the latest cannot be used.

use std::sync::Arc;

use custody_policy::Rules;
use custody_settings::Settings;

use super::KnownTools;
use crate::Snapshot;
use crate::active_config::ActiveConfig;

/// Agents read this, so it names no tool. It ends the sentence "delegation grant ...".
const UNCONFIRMED: &str = "is not served until the gateway has found every tool that its settings \
                           guard; its log says which is missing";

/// The settings and rules from before an edit, for a gateway that has not run under them.
#[derive(Clone)]
pub struct Fallback {
    /// The settings.
    pub settings: Arc<Settings>,
    /// The rules that went with them.
    pub rules: Arc<Rules>,
}

/// What the source last asked for, and what that is checked against.
pub struct SelectionInput {
    pub requested: Snapshot,
    pub offers: KnownTools,
}

/// What to put in force.
pub struct Selected {
    pub snapshot: Snapshot,
    /// Whether each of its guards matches a tool. If not, it denies every call.
    pub is_confirmed: bool,
}

impl Selected {
    /// `requested` if its guards are sound, and otherwise `requested` with earlier settings and
    /// rules. Those two go together, since new rules may allow what only a new guard makes safe.
    /// Grants, stops and keys are always the requested ones.
    pub fn of(requested: &Snapshot, offers: &KnownTools, current: Option<&ActiveConfig>) -> Self {
        let current = current.filter(|it| it.is_confirmed).map(|it| &it.snapshot);
        let has_valid_guards = |settings: &Arc<Settings>| {
            current.is_some_and(|current| Arc::ptr_eq(&current.settings, settings))
                || offers.check(settings, &[]).is_ok()
        };
        let fallback = requested.fallback.as_ref().map(|it| (&it.settings, &it.rules));
        let mut candidates = [(&requested.settings, &requested.rules)]
            .into_iter()
            .chain(fallback)
            .chain(current.map(|it| (&it.settings, &it.rules)));
        let (mut snapshot, valid) =
            (requested.clone(), candidates.find(|it| has_valid_guards(it.0)));
        match valid {
            Some((settings, rules)) => {
                (snapshot.settings, snapshot.rules) = (settings.clone(), rules.clone());
            }
            None => _ = snapshot.halt.get_or_insert_with(|| UNCONFIRMED.to_owned()),
        }
        Self { snapshot, is_confirmed: valid.is_some() }
    }
}
