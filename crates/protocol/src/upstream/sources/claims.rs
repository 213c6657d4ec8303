//! Remembers which upstream has listed, or linked to, which URI or prompt for each caller.
//!
//! It only saves requests and orders the attempts. Whatever it has forgotten is listed again.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use custody_evidence::Digest;
use parking_lot::Mutex;
use smol_str::SmolStr;
use tokio::time::Instant;

use super::Source;
use crate::upstream::Tool;

/// With these bounds, a caller takes at most about 100 KB for each source.
const MAX_CALLERS: usize = 128;
const MAX_KEYS: usize = 4096;
const MAX_TEMPLATES: usize = 128;
const MAX_TEMPLATE_BYTES: usize = 256;
const MAX_LINKS: usize = 256;

/// How long lists are relied on for a key that they have, and for one that they lack.
const FRESH_FOR_KNOWN: Duration = Duration::from_secs(60);
const FRESH_FOR_UNKNOWN: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Claims {
    callers: Mutex<HashMap<Digest, OfCaller>>,
    hasher: RandomState,
}

#[derive(Default)]
struct OfCaller {
    /// By the name of each source's built-in tool.
    listed: HashMap<SmolStr, Listed>,
    /// The upstream that has linked to a URI last, by the URI's hash.
    links: HashMap<u64, SmolStr>,
    last_used: Option<Instant>,
}

#[derive(Default)]
struct Listed {
    keys: HashSet<u64>,
    /// What each template has ahead of its first variable.
    template_starts: Vec<String>,
    /// When the lists were last read in full.
    read: Option<Instant>,
}

impl Listed {
    fn add(&mut self, hash: u64, key: &str) {
        if self.keys.len() < MAX_KEYS
            && self.keys.insert(hash)
            && let Some((start, _)) = key.split_once('{')
            && self.template_starts.len() < MAX_TEMPLATES
        {
            self.template_starts
                .push(start[..start.floor_char_boundary(MAX_TEMPLATE_BYTES)].into());
        }
    }

    /// How well it fits `key`: fully if it lists it, or else by the longest template that may.
    fn fit(&self, hash: u64, key: &str) -> Option<usize> {
        let templates = self.template_starts.iter().filter(|start| key.starts_with(*start));
        self.keys.contains(&hash).then_some(usize::MAX).or(templates.map(String::len).max())
    }
}

impl Claims {
    pub(super) fn add(&self, caller: Digest, tool: &Tool, key: &str) {
        let hash = self.hasher.hash_one(key);
        self.with(caller, |it| it.listed.entry(tool.name.clone()).or_default().add(hash, key));
    }

    pub(super) fn replace(&self, caller: Digest, tool: &Tool, keys: &[String]) {
        let mut listed = Listed { read: Some(Instant::now()), ..Listed::default() };
        // Templates come last, and must not be crowded out.
        keys.iter().rev().for_each(|key| listed.add(self.hasher.hash_one(key.as_str()), key));
        self.with(caller, |it| it.listed.insert(tool.name.clone(), listed));
    }

    /// Notes that the lists of `tool` could not be read, so that what is known of them stands.
    pub(super) fn keep(&self, caller: Digest, tool: &Tool) {
        let now = Some(Instant::now());
        self.with(caller, |it| it.listed.entry(tool.name.clone()).or_default().read = now);
    }

    /// Whether `tool` lists `key`, or a template that may match it.
    pub(super) fn is_claimed(&self, caller: Digest, tool: &Tool, key: &str) -> bool {
        let hash = self.hasher.hash_one(key);
        self.with(caller, |it| it.listed.get(&tool.name).and_then(|it| it.fit(hash, key)).is_some())
    }

    pub(super) fn add_links(&self, caller: Digest, upstream: &SmolStr, uris: &[&str]) {
        self.with(caller, |it| {
            if it.links.len() + uris.len() > MAX_LINKS {
                it.links.clear();
            }
            let hashes = uris.iter().take(MAX_LINKS).map(|uri| self.hasher.hash_one(uri));
            it.links.extend(hashes.map(|hash| (hash, upstream.clone())));
        });
    }

    pub(super) fn is_listed(&self, caller: Digest, tool: &Tool, key: &str) -> bool {
        let hash = self.hasher.hash_one(key);
        self.with(caller, |it| it.listed.get(&tool.name).is_some_and(|it| it.keys.contains(&hash)))
    }

    /// Whether the lists of `sources` have to be read before `key` is looked up in them.
    pub(super) fn are_stale(&self, caller: Digest, sources: &[&Source], key: &str) -> bool {
        let is_known = sources.iter().any(|source| self.is_listed(caller, &source.tool, key));
        let fresh_for = if is_known { FRESH_FOR_KNOWN } else { FRESH_FOR_UNKNOWN };
        self.with(caller, |it| {
            let read = |source: &&Source| it.listed.get(&source.tool.name)?.read;
            sources.iter().any(|source| read(source).is_none_or(|at| at.elapsed() > fresh_for))
        })
    }

    /// Those of `sources` to try for `key`, likeliest first. A link decides only among the sources
    /// that claim the key equally, so that no upstream can take over a URI by linking to it.
    pub(super) fn rank<'a>(
        &self,
        caller: Digest,
        mut sources: Vec<&'a Source>,
        key: &str,
    ) -> Vec<&'a Source> {
        let hash = self.hasher.hash_one(key);
        self.with(caller, |it| {
            let fit = |source: &Source| it.listed.get(&source.tool.name)?.fit(hash, key);
            let is_linked = |source: &Source| it.links.get(&hash) == Some(&source.tool.upstream);
            sources.sort_by_key(|source| std::cmp::Reverse((fit(source), is_linked(source))));
            match sources.first().and_then(|best| fit(best)) {
                Some(usize::MAX) => sources.truncate(1),
                Some(_) => sources.retain(|source| fit(source).is_some() || is_linked(source)),
                None => {}
            }
        });
        sources
    }

    fn with<T>(&self, caller: Digest, work: impl FnOnce(&mut OfCaller) -> T) -> T {
        let mut callers = self.callers.lock();
        if callers.len() >= MAX_CALLERS && !callers.contains_key(&caller) {
            let oldest = callers.iter().min_by_key(|(_, it)| it.last_used).map(|(key, _)| *key);
            oldest.map(|oldest| callers.remove(&oldest));
        }
        let of_caller = callers.entry(caller).or_default();
        of_caller.last_used = Some(Instant::now());
        work(of_caller)
    }
}
