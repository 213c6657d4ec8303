//! The list of calls.

use askama::Template;
use custody_evidence::Json;
use custody_evidence::receipt::{Status, Summary};
use custody_store::{Entry, Order};
use rayon::prelude::*;

use super::Console;
use super::form::Form;
use super::timeline::Timeline;
use super::view::{Frame, Sign, clock, render, tone};
use crate::explain::Checked;
use crate::search::{Found, Row};
use crate::{Result, Unreadable};

/// How many calls a page lists, and checks.
const LISTED: usize = 50;
/// How many its chart counts.
const CHARTED: usize = 2000;
/// How many transactions and customers a line names.
const NAMED: usize = 3;

#[derive(Template)]
#[template(path = "index.html")]
struct Index<'a> {
    frame: Frame<'a>,
    form: &'a Form,
    problem: Option<String>,
    timeline: Timeline,
    /// Whether the chart leaves out older calls.
    is_partial: bool,
    lines: Vec<Line>,
    older: Option<String>,
    signs: Vec<Sign>,
    requests: Vec<Summary>,
    unreadable: Vec<Unreadable>,
}

pub(super) struct Line {
    row: Row,
    verdict: Sign,
    has_page: bool,
}

impl Line {
    fn names(&self) -> String {
        let ids = &self.row.identifiers;
        Vec::from_iter(
            ids.transactions.iter().chain(&ids.customers).take(NAMED).map(String::as_str),
        )
        .join(" ")
    }
}

impl Console {
    pub(super) fn checked(&self, entry: &Entry) -> Checked {
        match self.has_keys().then(|| self.source.verify(&self.verifier, entry)) {
            None => Checked::Unchecked,
            Some(None) => Checked::Pending,
            Some(Some(report)) => Checked::Report(Box::new(report)),
        }
    }

    pub(super) fn lines(&self, receipts: &[(Row, Entry)]) -> Vec<Line> {
        let line = |(row, entry): &(Row, Entry)| Line {
            row: row.clone(),
            verdict: Sign::of(&self.checked(entry)),
            has_page: true,
        };
        receipts.par_iter().map(line).collect()
    }

    /// One page of the calls that `form` selects.
    pub(super) async fn index(&self, frame: Frame<'_>, form: &Form) -> Result<String> {
        let search = match form.search() {
            Ok(search) => search,
            Err(error) => {
                return Ok(render(&Index {
                    problem: Some(error.to_string()),
                    ..self.blank(frame, form).await?
                }));
            }
        };
        let mut open = if form.cursor().is_none() {
            search.open_calls(&self.source).await?
        } else {
            Vec::new()
        };
        let Found { receipts, more, .. } =
            search.next(&self.source, Order::NewestFirst, form.cursor(), CHARTED).await?;
        open.retain(|open| receipts.iter().all(|(row, _)| row.receipt_id != open.receipt_id));
        let timeline =
            Timeline::of(&Vec::from_iter(open.iter().chain(receipts.iter().map(|(row, _)| row))));
        let (listed, unlisted) = receipts.split_at(LISTED.min(receipts.len()));
        let older =
            listed.last().filter(|_| !unlisted.is_empty()).map(|(_, entry)| form.beyond(entry.seq));
        let open = open.into_iter().map(|row| Line {
            has_page: row.status.is_some(),
            verdict: Sign::of(&Checked::Pending),
            row,
        });
        let lines = open.chain(self.lines(listed)).collect();
        Ok(render(&Index {
            timeline,
            is_partial: more,
            lines,
            older,
            ..self.blank(frame, form).await?
        }))
    }

    /// The page of a static export, which lists all its `lines`.
    pub(super) async fn whole_index(&self, frame: Frame<'_>, lines: Vec<Line>) -> Result<String> {
        let (timeline, form) =
            (Timeline::of(&Vec::from_iter(lines.iter().map(|line| &line.row))), Form::default());
        Ok(render(&Index { timeline, lines, ..self.blank(frame, &form).await? }))
    }

    async fn blank<'a>(&self, frame: Frame<'a>, form: &'a Form) -> Result<Index<'a>> {
        Ok(Index {
            frame,
            form,
            problem: None,
            timeline: Timeline::default(),
            is_partial: false,
            lines: Vec::new(),
            older: None,
            signs: self.signs().await?,
            requests: self.source.records().pending_requests().await?,
            unreadable: self.source.unreadable(),
        })
    }
}
