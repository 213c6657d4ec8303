//! The three hash chains of a run: its [`journal`], the [`spine`] of files that it wrote, and a
//! range of its producer's [`audit`] log.

pub mod audit;
pub mod journal;
pub mod spine;

use custody_evidence::{Json, Object, keywords};
use serde::Serialize;

use crate::{Input, Limits};

keywords! {
    /// Which chain some rows belong to.
    #[derive(Default)]
    Kind {
        /// A run's events.
        #[default]
        Journal = "journal",
        /// The files that a run wrote.
        Spine = "spine",
        /// Audit events, of which only the links can be checked.
        AuditLinkage = "audit_linkage",
    }
}

impl Kind {
    fn of(row: &Object) -> Option<Self> {
        let markers = [
            ("event_hash", Self::Journal),
            ("entry_hash", Self::Spine),
            ("hmac", Self::AuditLinkage),
            ("prev_hmac", Self::AuditLinkage),
        ];
        markers.into_iter().find(|(member, _)| row.get(member).is_some()).map(|(_, kind)| kind)
    }
}

/// The result of following a chain until its first broken link.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChainResult {
    /// The hash of the last good row.
    pub head: String,
    /// The position of the first bad row, and what is wrong with it.
    pub broken: Option<(usize, String)>,
}

impl ChainResult {
    /// Follows `rows` from `genesis`. Given a row and the hash before it, `step` returns its hash.
    fn walk(
        rows: &[&Object],
        genesis: &str,
        noun: &str,
        mut step: impl FnMut(usize, &Object, &str) -> Result<String, String>,
    ) -> Self {
        let mut head = genesis.to_owned();
        for (index, row) in rows.iter().enumerate() {
            match step(index, row, &head) {
                Ok(hash) => head = hash,
                Err(problem) => {
                    let broken = Some((index, format!("{noun} {index}: {problem}")));
                    return Self { head, broken };
                }
            }
        }
        Self { head, broken: None }
    }

    pub(crate) fn intact(&self) -> Result<(), String> {
        self.broken.as_ref().map_or(Ok(()), |(_, problem)| Err(problem.clone()))
    }

    pub(crate) fn divergent_index(&self) -> Option<usize> {
        self.broken.as_ref().map(|(index, _)| *index)
    }
}

/// The result of verifying a chain without a receipt.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    /// The kind of chain that the rows were checked as.
    pub kind: Kind,
    /// Whether every link holds.
    pub intact: bool,
    /// How many rows there are.
    pub entries: usize,
    /// The hash of the last good row.
    pub head: String,
    /// The position of the first bad row.
    pub divergent_index: Option<usize>,
    /// The result as a sentence.
    pub detail: String,
}

/// Walks rows given as an array or as JSON lines. Without a `kind`, the first row decides.
pub fn verify(input: Input<'_>, kind: Option<Kind>, limits: &Limits) -> Report {
    let unread = |detail| Report { kind: kind.unwrap_or_default(), detail, ..Report::default() };
    read_and_walk(input, kind, limits).unwrap_or_else(unread)
}

fn read_and_walk(input: Input<'_>, kind: Option<Kind>, limits: &Limits) -> Result<Report, String> {
    let items = input.list(limits.max_chain_entries, |text| Ok(text.lenient(limits)?.json))?;
    check_length(items.len(), limits)?;
    let rows = objects(&items).ok_or("every row must be a JSON object")?;
    let kind = kind.or_else(|| Kind::of(rows.first()?)).ok_or(
        "there is no first row with an event_hash, entry_hash or hmac to tell the kind by",
    )?;
    let walk = match kind {
        Kind::Journal => journal::walk(&rows),
        Kind::Spine => spine::walk(&rows),
        Kind::AuditLinkage => audit::walk(&rows),
    };
    Ok(Report {
        kind,
        intact: walk.broken.is_none(),
        entries: rows.len(),
        divergent_index: walk.divergent_index(),
        detail: walk.intact().err().unwrap_or_else(|| format!("{} rows link up", rows.len())),
        head: walk.head,
    })
}

pub(crate) fn check_length(rows: usize, limits: &Limits) -> Result<(), String> {
    match limits.max_chain_entries {
        max if rows > max => Err(format!(
            "a chain is longer than the limit of {max} rows; check it locally with `custody verify`"
        )),
        _ => Ok(()),
    }
}

/// The items, if all are objects.
pub(crate) fn objects(items: &[Json]) -> Option<Vec<&Object>> {
    items.iter().map(Json::as_object).collect()
}

/// Whether a member is the text `expected`. One that is missing counts as empty.
pub(crate) fn member_equals(member: Option<&Json>, expected: &str) -> bool {
    member.map_or(expected.is_empty(), |stated| stated == expected)
}
