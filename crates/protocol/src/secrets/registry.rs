//! The secrets that this process holds.
//!
//! There is one registry for the process, like its log: any upstream may quote the credential of
//! any other, and a child's standard error belongs to no call.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, LazyLock};

use arc_swap::ArcSwap;
use custody_evidence::{Digest, Object, Secret};
use parking_lot::Mutex;

use super::Matcher;
use super::filter::{Filter, filter_message};

/// How many sets of secrets stay masked after they were replaced, since they often remain valid.
const RETIRED_SETS: usize = 8;
/// The same for the tokens of one caller.
const RETIRED_TOKENS: usize = 2;
/// A caller's token is masked whole for that caller. For the others, masking all tokens would cost
/// too much, so the ends of the newest are masked, which makes them useless.
const RECENT_TOKENS: usize = 256;
const TOKEN_END_BYTES: usize = 64;

static REGISTRY: LazyLock<Registry> = LazyLock::new(Registry::default);

#[derive(Default)]
struct Registry {
    state: Mutex<State>,
    /// What is masked for everybody.
    matcher: ArcSwap<Matcher>,
}

#[derive(Default)]
struct State {
    shared: Sets,
    shared_matcher: Matcher,
    /// Exchanged tokens, by the hash of the caller's own.
    by_subject: HashMap<Digest, Sets>,
    token_ends: VecDeque<Secret>,
    token_ends_matcher: Matcher,
}

/// Keeps secrets masked for as long as it or a clone lives, and until newer ones displace them.
#[derive(Clone)]
#[must_use]
pub struct Registration {
    _secrets: Arc<[Secret]>,
}

/// Sets of secrets, oldest first. One is in use while a [`Registration`] shares it.
#[derive(Default)]
struct Sets(Vec<Arc<[Secret]>>);

impl Sets {
    fn add(&mut self, secrets: Vec<Secret>, keep_retired: usize) -> Registration {
        let same = self.0.iter().position(|set| **set == *secrets);
        let secrets = same.map_or_else(|| secrets.into(), |position| self.0.remove(position));
        let retired = self.0.iter().filter(|set| !is_in_use(set)).count();
        let surplus = retired.saturating_sub(keep_retired);
        self.0.extract_if(.., |set| !is_in_use(set)).take(surplus).for_each(drop);
        self.0.push(secrets.clone());
        Registration { _secrets: secrets }
    }

    fn secrets(&self) -> impl Iterator<Item = &Secret> {
        self.0.iter().flat_map(|set| set.iter())
    }
}

fn is_in_use(set: &Arc<[Secret]>) -> bool {
    Arc::strong_count(set) > 1
}

impl Registry {
    fn update(&self, change: impl FnOnce(&mut State) -> Registration) -> Registration {
        let mut state = self.state.lock();
        let registration = change(&mut state);
        self.matcher.store(Arc::new(state.shared_matcher.clone().and(&state.token_ends_matcher)));
        registration
    }
}

/// Has `secrets` masked in everything that upstreams say from now on.
pub fn register(secrets: impl Into<Vec<Secret>>) -> Registration {
    REGISTRY.update(|state| {
        let registration = state.shared.add(secrets.into(), RETIRED_SETS);
        state.shared_matcher = Matcher::compiled(state.shared.secrets());
        registration
    })
}

/// As [`register`], for secrets that the process holds for as long as it lives.
pub fn register_permanently(secrets: impl Into<Vec<Secret>>) {
    std::mem::forget(register(secrets));
}

/// As [`register`], for a token that was issued to the gateway or in exchange for `subject`.
pub(crate) fn register_token(token: &str, subject: Option<&Secret>) -> Registration {
    let Some(subject) = subject else { return register([Secret::new(token)]) };
    let end = &token[token.floor_char_boundary(token.len().saturating_sub(TOKEN_END_BYTES))..];
    REGISTRY.update(|state| {
        if state.token_ends.len() == RECENT_TOKENS {
            state.token_ends.pop_front();
        }
        state.token_ends.push_back(Secret::new(end));
        state.token_ends_matcher = Matcher::compiled(&state.token_ends);
        state.by_subject.retain(|_, sets| sets.0.iter().any(is_in_use));
        let sets = state.by_subject.entry(subject.hash()).or_default();
        sets.add(vec![Secret::new(token)], RETIRED_TOKENS)
    })
}

/// The matcher of the secrets that are registered now.
pub fn known() -> Matcher {
    Matcher::clone(&REGISTRY.matcher.load())
}

/// What has to be masked for one caller, beside the secrets that are [`known`].
#[derive(Clone, Default)]
pub(crate) struct CallerSecrets {
    presented: Matcher,
    subject: Option<Digest>,
    pub filter: Option<Arc<dyn Filter>>,
}

impl CallerSecrets {
    /// `presented` matches all that the caller authenticated with. Without it, that is `subject`.
    pub fn new(presented: Option<&Matcher>, subject: Option<&Secret>) -> Self {
        Self {
            presented: presented.cloned().unwrap_or_else(|| Matcher::new(subject)),
            subject: subject.map(Secret::hash),
            filter: None,
        }
    }

    /// Masks and filters a `message` from an upstream, and returns whether that has changed it.
    pub fn mask(&self, message: &mut Object) -> bool {
        self.matcher().mask_object(message)
            | self.filter.as_deref().is_some_and(|it| filter_message(it, message))
    }

    /// Ask for this once the answer is there, since a token may be fetched in the course of a call.
    pub fn matcher(&self) -> Matcher {
        let exchanged = self.subject.and_then(|subject| {
            Some(Matcher::new(REGISTRY.state.lock().by_subject.get(&subject)?.secrets()))
        });
        known().and(&self.presented).and(&exchanged.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_in_use_is_kept_and_only_the_newest_retired_ones_are() {
        let mut sets = Sets::default();
        let mut add = |text: &str| sets.add(vec![Secret::new(text)], 2);
        let _in_use = add("in use");
        ["a", "b", "c", "b", "d"].into_iter().for_each(|text| drop(add(text)));
        assert_eq!(
            sets.secrets().map(Secret::expose).collect::<Vec<_>>(),
            ["in use", "c", "b", "d"]
        );
    }
}
