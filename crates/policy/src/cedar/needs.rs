//! Finds the circumstances that the rules for a call read.

use custody_evidence::Json;

use super::reads::{Operand, Read};
use super::{Policy, Query};
use crate::circumstances::{HISTORY, MEMBERS, Needs, TIME, TOOL};
use crate::history::scalars;

/// The most values that one call may look for in a remembered set.
pub const MAX_LOOKUPS: usize = 1000;

impl Read {
    pub(super) fn is_of_circumstances(&self) -> bool {
        self.path.first().is_some_and(|first| MEMBERS.iter().any(|(name, _)| first == name))
    }

    /// Whether it reads this member of `context.history`, or all of that.
    fn is_of_history(&self, member: &str) -> bool {
        self.path.first().is_some_and(|it| it == HISTORY)
            && self.path.get(1).is_none_or(|it| it == member)
    }

    fn add_to(&self, needs: &mut Needs, query: &Query<'_>) {
        needs.tool |= self.path[0] == TOOL;
        needs.time |= self.path[0] == TIME;
        needs.labels |= self.is_of_history("labels");
        needs.called |= self.is_of_history("called");
        needs.counters.extend(
            self.is_of_history("counters").then(|| self.path.get(2).cloned().unwrap_or_default()),
        );
        let Some(name) = self.path.get(2).filter(|_| self.is_of_history("values")) else { return };
        let wanted = needs.values.entry(name.clone()).or_insert_with(|| Some(Vec::new()));
        if self.takes_value() {
            *wanted = wanted.take().and_then(|wanted| self.with_lookups(wanted, query));
        }
    }

    fn with_lookups(&self, mut wanted: Vec<Json>, query: &Query<'_>) -> Option<Vec<Json>> {
        for operand in self.sought.as_ref()? {
            let value = match operand {
                Operand::Path(path) => query.value_at(path).unwrap_or_default(),
                Operand::Literal(value) => value.clone(),
            };
            for (position, value) in scalars(&value).enumerate() {
                if wanted.len().max(position) >= MAX_LOOKUPS {
                    return None;
                } else if !wanted.contains(value) {
                    wanted.push(value.clone());
                }
            }
        }
        Some(wanted)
    }
}

impl Policy {
    /// Whether any rule reads a call's circumstances.
    pub fn reads_circumstances(&self) -> bool {
        self.reads_circumstances
    }

    /// Whether any rule reads `context.history.called`, which is kept only then.
    pub fn reads_called(&self) -> bool {
        self.reads_called
    }

    /// Adds what the rules for the tool of `query` read to `needs`.
    pub fn add_needs(&self, query: &Query<'_>, needs: &mut Needs) {
        if self.reads_circumstances {
            self.rules_for(query.tool)
                .of_circumstances
                .iter()
                .for_each(|read| read.add_to(needs, query));
        }
    }
}

pub(super) fn is_of_called(read: &Read) -> bool {
    read.is_of_history("called")
}
