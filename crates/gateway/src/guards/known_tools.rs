//! The tools that are known to exist, and the guards that match none of them.

use std::collections::BTreeSet;
use std::fmt;

use custody_protocol::upstream::{Health, Kind, Upstreams};
use custody_settings::{Settings, UnknownTool};
use custody_store::Offer;

/// Tools that upstreams offer, or once did.
#[derive(Clone, Debug, Default)]
pub struct KnownTools(pub BTreeSet<Offer>);

/// Why settings are not in force: some of their guards match no tool.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub struct UnknownTools {
    guards: Vec<UnknownTool>,
    /// The upstreams that have yet to list their tools, each with the cause.
    unanswered: Vec<String>,
}

impl KnownTools {
    /// Adds what `upstreams` offer now.
    pub fn with(mut self, upstreams: &Upstreams) -> Self {
        self.0.extend(upstreams.every_tool().iter().map(|tool| Offer {
            upstream: tool.upstream.to_string(),
            own_name: tool.own_name.to_string(),
            name: tool.name.to_string(),
        }));
        self
    }

    /// The guards of `settings` that match none of these tools, if there are any. `listings` are
    /// those of its upstreams that were asked.
    pub fn check(&self, settings: &Settings, listings: &[Health]) -> Result<(), UnknownTools> {
        let guards = settings.unknown_tools(&self.names_under(settings));
        if guards.is_empty() {
            return Ok(());
        }
        let unanswered = settings.upstreams.iter().filter_map(|upstream| {
            let cause = match listings.iter().find(|listing| listing.name == upstream.name) {
                Some(listing) => listing.problem.as_deref().filter(|_| listing.tools == 0)?,
                None => "it was not asked",
            };
            Some(format!("upstream {} has not listed its tools ({cause})", upstream.name))
        });
        Err(UnknownTools { guards, unanswered: unanswered.collect() })
    }

    /// A new prefix or alias renames a tool, and a guard that keeps the old name no longer meets it.
    fn names_under(&self, settings: &Settings) -> Vec<String> {
        let name = |offer: &Offer| {
            let upstream = settings.upstreams.iter().find(|it| it.name == offer.upstream);
            let is_built_in =
                Kind::BUILT_IN.iter().any(|it| it.name_at(&offer.upstream) == offer.name);
            let upstream = upstream.filter(|_| !is_built_in);
            upstream.map_or_else(|| offer.name.clone(), |it| it.exposed_name(&offer.own_name))
        };
        self.0.iter().map(name).collect()
    }
}

impl UnknownTools {
    /// Whether every upstream has listed its tools, so that waiting will not help.
    pub fn is_certain(&self) -> bool {
        self.unanswered.is_empty()
    }
}

impl fmt::Display for UnknownTools {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.guards.iter().try_for_each(|guard| write!(f, "{guard}; "))?;
        if self.is_certain() {
            f.write_str("correct or remove that, since it guards nothing")
        } else {
            write!(f, "but {}", self.unanswered.join(", and "))
        }
    }
}
