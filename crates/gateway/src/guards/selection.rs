//! Which settings and rules are in force, when the latest ones cannot be.

use std::sync::Arc;

use custody_policy::Rules;
use custody_settings::Settings;

use super::Offers;
use crate::Snapshot;
use crate::gateway::Active;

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
pub struct Selection {
    pub requested: Snapshot,
    pub offers: Offers,
}

/// What to put in force.
pub struct Choice {
    pub snapshot: Snapshot,
    /// Whether each of its guards matches a tool. If not, it denies every call.
    pub is_confirmed: bool,
}

impl Choice {
    /// `requested` if its guards are sound, and otherwise `requested` with earlier settings and
    /// rules. Those two go together, since new rules may allow what only a new guard makes safe.
    /// Grants, stops and keys are always the requested ones.
    pub fn of(requested: &Snapshot, offers: &Offers, current: Option<&Active>) -> Self {
        let current = current.filter(|it| it.is_confirmed).map(|it| &it.snapshot);
        let is_sound = |settings: &Arc<Settings>| {
            current.is_some_and(|current| Arc::ptr_eq(&current.settings, settings))
                || offers.check(settings, &[]).is_ok()
        };
        let fallback = requested.fallback.as_ref().map(|it| (&it.settings, &it.rules));
        let mut candidates = [(&requested.settings, &requested.rules)]
            .into_iter()
            .chain(fallback)
            .chain(current.map(|it| (&it.settings, &it.rules)));
        let (mut snapshot, sound) = (requested.clone(), candidates.find(|it| is_sound(it.0)));
        match sound {
            Some((settings, rules)) => {
                (snapshot.settings, snapshot.rules) = (settings.clone(), rules.clone());
            }
            None => _ = snapshot.halt.get_or_insert_with(|| UNCONFIRMED.to_owned()),
        }
        Self { snapshot, is_confirmed: sound.is_some() }
    }
}
