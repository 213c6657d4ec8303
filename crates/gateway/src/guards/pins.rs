//! Compares the tools on offer with the digests of their reviewed definitions.

use std::sync::Arc;

use custody_evidence::{Digest, Json, pattern};
use custody_protocol::upstream::{Kind, Tool, Upstreams};
use custody_settings::Settings;

/// The pins of some settings, beside what the upstreams offer now.
pub struct Pins<'a> {
    settings: &'a Settings,
    /// The pins of patterns, each of which pins the tools that it matches together.
    groups: Vec<Pin<'a>>,
}

/// A pinned digest, beside the digest of what is on offer.
#[derive(Clone, Copy)]
pub struct Pin<'a> {
    /// The tool's name, or a pattern that matches it.
    pub key: &'a str,
    pub pinned: Digest,
    pub found: Digest,
}

/// The digest that pins together those of `tools` that `pattern` matches. It changes when one of
/// them is changed, added or removed. For a single tool, it is that tool's own.
pub fn pin_of(pattern: &str, tools: &[Arc<Tool>]) -> Digest {
    let plain = tools.iter().filter(|tool| tool.kind == Kind::Tool && !tool.is_variant);
    let matching = plain.filter(|tool| pattern::matches(pattern, &tool.name));
    match matching.map(|tool| tool.digest).collect::<Vec<_>>()[..] {
        [only] => only,
        ref several => Json::from_iter(several.iter().copied()).digest(),
    }
}

impl<'a> Pins<'a> {
    pub fn new(settings: &'a Settings, upstreams: &Upstreams) -> Self {
        let patterns = settings.pins.iter().filter(|(key, _)| pattern::has_wildcard(key));
        let groups = patterns.map(|(pattern, pinned)| Pin {
            key: pattern,
            pinned: *pinned,
            found: pin_of(pattern, &upstreams.tools()),
        });
        Self { settings, groups: groups.collect() }
    }

    /// Whether `tool` is unpinned, or as it was when it was reviewed.
    pub fn accept(&self, tool: &Tool) -> bool {
        self.mismatch(tool).is_none() && !self.lacks_own_pin(tool)
    }

    /// Whether a pattern pins `tool`, although its digest covers no variant and no instructions.
    pub fn lacks_own_pin(&self, tool: &Tool) -> bool {
        (tool.is_variant || tool.kind == Kind::Instructions)
            && !self.settings.pins.contains_key(tool.name.as_str())
            && self.groups.iter().any(|group| pattern::matches(group.key, &tool.name))
    }

    /// The first of the pins that match `tool` that does not hold.
    pub fn mismatch(&self, tool: &Tool) -> Option<Pin<'a>> {
        let own = self.settings.pins.get_key_value(tool.name.as_str());
        let own = own.map(|(key, pinned)| Pin { key, pinned: *pinned, found: tool.digest });
        let groups = self.groups.iter().filter(|group| pattern::matches(group.key, &tool.name));
        own.into_iter().chain(groups.copied()).find(|pin| pin.pinned != pin.found)
    }
}
