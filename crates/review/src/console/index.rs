//! The list of calls.

use askama::Template;
use custody_evidence::Json;
use custody_evidence::receipt::{Status, Summary};
use custody_store::{Entry, Order};
use custody_web::render;
use rayon::prelude::*;
use uuid::Uuid;

use super::Console;
use super::completeness::Completeness;
use super::form::Form;
use super::timeline::Timeline;
use super::view::{Frame, Sign, clock, tone};
use crate::explain::Checked;
use crate::search::{Found, Row, Search};
use crate::{Result, Unreadable};

/// How many calls a page lists.
const LISTED: usize = 50;
/// How many it checks, and its chart counts.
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
    /// How many calls the chart leaves out because they do not verify.
    failed: usize,
    lines: Vec<Line>,
    older: Option<String>,
    completeness: Completeness,
    signs: Vec<Sign>,
    requests: Vec<Summary>,
    unreadable: Vec<Unreadable>,
}

pub(super) struct Line {
    row: Row,
    verdict: Sign,
    /// The id under which the source has the receipt, if it has one yet.
    page: Option<Uuid>,
}

impl Line {
    fn tone(&self) -> &'static str {
        if self.verdict.tone == "ok" { tone(self.row.status) } else { "muted" }
    }

    fn names(&self) -> String {
        let ids = &self.row.identifiers;
        Vec::from_iter(
            ids.transactions.iter().chain(&ids.customers).take(NAMED).map(String::as_str),
        )
        .join(" ")
    }
}

impl Index<'_> {
    /// Charts `lines`, and lists the first `listed` of them.
    fn show(&mut self, mut lines: Vec<Line>, listed: usize) {
        let sound = lines.iter().filter(|line| !line.verdict.is_failure());
        self.timeline = Timeline::of(sound.map(|line| &line.row));
        self.failed = lines.len() - self.timeline.total();
        lines.truncate(listed);
        self.lines = lines;
    }

    fn finish(mut self) -> String {
        let has_failure = self.failed > 0
            || !self.unreadable.is_empty()
            || !self.completeness.lines.is_empty()
            || self.signs.iter().chain([&self.completeness.sign]).any(Sign::is_failure);
        if has_failure {
            self.signs.iter_mut().chain([&mut self.completeness.sign]).for_each(Sign::mute);
        }
        render(&self)
    }
}

impl Console {
    pub(super) fn lines(&self, receipts: &[(Row, Entry)]) -> Vec<Line> {
        let line = |(row, entry): &(Row, Entry)| Line {
            row: row.clone(),
            verdict: Sign::of(&self.checked(entry)),
            page: Some(entry.summary.id),
        };
        receipts.par_iter().map(line).collect()
    }

    /// One page of the calls that `form` selects.
    pub(super) async fn index(
        &self,
        frame: Frame<'_>,
        form: &Form,
        completeness: impl Future<Output = Result<Completeness>>,
    ) -> Result<String> {
        let mut index = self.blank(frame, form, completeness).await?;
        match form.search() {
            Ok(search) => self.fill(&mut index, &search).await?,
            Err(error) => index.problem = Some(error.to_string()),
        }
        Ok(index.finish())
    }

    async fn fill(&self, index: &mut Index<'_>, search: &Search) -> Result<()> {
        let cursor = index.form.cursor();
        let mut open =
            if cursor.is_none() { search.open_calls(&self.source).await? } else { Vec::new() };
        let Found { receipts, more, .. } =
            search.next(&self.source, Order::NewestFirst, cursor, CHARTED).await?;
        open.retain(|open| receipts.iter().all(|(row, _)| row.receipt_id != open.receipt_id));
        let last_listed = receipts.get(LISTED - 1).filter(|_| receipts.len() > LISTED);
        index.older = last_listed.map(|(_, entry)| index.form.beyond(entry.seq));
        index.is_partial = more;
        let listed = open.len() + LISTED;
        let open = open.into_iter().map(|row| Line {
            page: row.status.map(|_| row.receipt_id),
            verdict: Sign::of(&Checked::Pending),
            row,
        });
        index.show(open.chain(self.lines(&receipts)).collect(), listed);
        Ok(())
    }

    /// The page of a static export, which lists all its `lines`.
    pub(super) async fn whole_index(&self, frame: Frame<'_>, lines: Vec<Line>) -> Result<String> {
        let form = Form::default();
        let mut index = self.blank(frame, &form, async { Ok(self.completeness().await) }).await?;
        index.show(lines, usize::MAX);
        Ok(index.finish())
    }

    async fn blank<'a>(
        &self,
        frame: Frame<'a>,
        form: &'a Form,
        completeness: impl Future<Output = Result<Completeness>>,
    ) -> Result<Index<'a>> {
        let (completeness, signs) = tokio::try_join!(completeness, self.signs())?;
        Ok(Index {
            frame,
            form,
            problem: None,
            timeline: Timeline::default(),
            is_partial: false,
            failed: 0,
            lines: Vec::new(),
            older: None,
            completeness,
            signs,
            requests: self.source.records().pending_requests().await?,
            unreadable: self.source.unreadable(),
        })
    }
}
