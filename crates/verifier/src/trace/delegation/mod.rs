//! Verifies a chain of delegated Trust Records, from its leaf to its root.

mod report;
mod walk;

use std::collections::BTreeMap;

use custody_evidence::Json;
use serde::Deserialize;

pub use report::{BrokenLink, Classification, Hop, Report};
use report::{Finding, warning};
use walk::Records;

use crate::{Input, Limits};

/// The caller's trusted keys, credentials and limits for one chain.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Context {
    /// The digest of the record to start from. By default, the one that no other names as parent.
    pub leaf: Option<String>,
    /// The most links that a chain may have.
    pub max_depth: usize,
    /// The algorithms that links may use, of `sha256` and `sha384`.
    pub supported_digest_algorithms: Vec<String>,
    /// Data classes, least sensitive first.
    pub data_class_lattice: Vec<String>,
    /// The JWKs that may sign a root.
    pub trusted_root_keys: Vec<Json>,
    /// The delegations that were granted, by id.
    pub credentials: BTreeMap<String, Credential>,
    /// Unused: a credential is judged at the time of the hop that used it.
    pub now: Json,
}

impl Default for Context {
    fn default() -> Self {
        Self {
            leaf: None,
            max_depth: 8,
            supported_digest_algorithms: vec!["sha256".into()],
            data_class_lattice: vec![],
            trusted_root_keys: vec![],
            credentials: BTreeMap::new(),
            now: Json::Null,
        }
    }
}

/// A permission that one subject gave another to act for it.
#[derive(Clone, Debug, Deserialize)]
pub struct Credential {
    /// The subject that delegates.
    pub issuer: Option<String>,
    /// The subject that may act.
    pub holder: Option<String>,
    /// The first second in which it is valid.
    pub not_before: Option<i64>,
    /// The last second in which it is valid.
    pub not_after: Option<i64>,
}

/// Walks a set of records, given in any order as an array or as JSON lines.
pub fn verify(input: Input<'_>, context: &Context, limits: &Limits) -> Report {
    let walked = read(input, limits).and_then(|records| {
        let records = Records::index(&records);
        Ok(records.walk(records.leaf(context)?, context))
    });
    walked.unwrap_or_else(|finding| {
        let mut report = Report::default();
        report.add("", finding);
        report
    })
}

fn read(input: Input<'_>, limits: &Limits) -> Result<Vec<Json>, Finding> {
    let max = limits.max_trace_records;
    let unparseable = |problem: String| warning("records_unparseable", problem);
    let items = input.list(max, |text| text.strict(limits)).map_err(unparseable)?;
    if items.len() > max {
        return Err(warning("too_many_records", format!("there are more than {max} records")));
    }
    let record = |(index, item): (usize, &Json)| match Input::from(item).strict(limits) {
        Ok(record) if record.as_object().is_some() => Ok(record.into_owned()),
        Ok(_) => Err(warning("record_not_object", format!("record {index} is not a JSON object"))),
        Err(error) => Err(unparseable(format!("record {index}: {error}"))),
    };
    items.iter().enumerate().map(record).collect()
}
