//! The first page, which lists and charts the calls.

use askama::Template;
use custody_evidence::Json;
use custody_evidence::receipt::{Status, Summary};
use custody_store::{Entry, Order};
use custody_web::render;
use rayon::prelude::*;
use uuid::Uuid;

use super::Console;
use super::completeness::Completeness;
use super::filter_form::Form;
use super::timeline::Timeline;
use super::view::{Indicator, PageContext, color, format_time};
use crate::explain::VerifyState;
use crate::search::{Found, Row, Search};
use crate::{Result, Unreadable};

/// How many calls a page lists.
const ROWS_PER_PAGE: usize = 50;
/// How many calls a page verifies and counts in its chart.
const MAX_CHARTED_CALLS: usize = 2000;
/// How many transactions and customers a row names.
const MAX_IDS_PER_ROW: usize = 3;

#[derive(Template)]
#[template(path = "index.html")]
struct CallListPage<'a> {
    context: PageContext<'a>,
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
    indicators: Vec<Indicator>,
    requests: Vec<Summary>,
    unreadable: Vec<Unreadable>,
}

pub(super) struct Line {
    row: Row,
    verdict: Indicator,
    /// The id under which the source has the receipt, if it has one yet.
    page: Option<Uuid>,
}

impl Line {
    fn color(&self) -> &'static str {
        if self.verdict.color == "ok" { color(self.row.status) } else { "muted" }
    }

    fn names(&self) -> String {
        let ids = &self.row.identifiers;
        let names = ids.transactions.iter().chain(&ids.customers).take(MAX_IDS_PER_ROW);
        Vec::from_iter(names.map(String::as_str)).join(" ")
    }
}

impl CallListPage<'_> {
    /// Charts `lines`, and lists the first `listed` of them.
    fn show(&mut self, mut lines: Vec<Line>, listed: usize) {
        let valid = lines.iter().filter(|line| !line.verdict.is_failure());
        self.timeline = Timeline::of(valid.map(|line| &line.row));
        self.failed = lines.len() - self.timeline.total();
        lines.truncate(listed);
        self.lines = lines;
    }

    fn finish(mut self) -> String {
        let Completeness { indicator, lines } = &mut self.completeness;
        let has_failure = self.failed > 0
            || !self.unreadable.is_empty()
            || !lines.is_empty()
            || indicator.is_failure()
            || self.indicators.iter().any(Indicator::is_failure);
        if has_failure {
            self.indicators.iter_mut().chain([indicator]).for_each(Indicator::mute);
        }
        render(&self)
    }
}

impl Console {
    pub(super) fn lines(&self, receipts: &[(Row, Entry)]) -> Vec<Line> {
        let line = |(row, entry): &(Row, Entry)| Line {
            row: row.clone(),
            verdict: Indicator::of(&self.checked(entry)),
            page: Some(entry.summary.id),
        };
        receipts.par_iter().map(line).collect()
    }

    /// One page of the calls that `form` selects.
    pub(super) async fn index(
        &self,
        context: PageContext<'_>,
        form: &Form,
        completeness: impl Future<Output = Result<Completeness>>,
    ) -> Result<String> {
        let mut index = self.empty_list(context, form, completeness).await?;
        match form.search() {
            Ok(search) => self.fill(&mut index, &search).await?,
            Err(error) => index.problem = Some(error.to_string()),
        }
        Ok(index.finish())
    }

    async fn fill(&self, index: &mut CallListPage<'_>, search: &Search) -> Result<()> {
        let cursor = index.form.cursor();
        let mut open =
            if cursor.is_none() { search.open_calls(&self.source).await? } else { Vec::new() };
        let Found { receipts, more, .. } =
            search.next(&self.source, Order::NewestFirst, cursor, MAX_CHARTED_CALLS).await?;
        open.retain(|open| receipts.iter().all(|(row, _)| row.receipt_id != open.receipt_id));
        let last_listed =
            receipts.get(ROWS_PER_PAGE - 1).filter(|_| receipts.len() > ROWS_PER_PAGE);
        index.older = last_listed.map(|(_, entry)| index.form.address_after(entry.seq));
        index.is_partial = more;
        let listed = open.len() + ROWS_PER_PAGE;
        let open = open.into_iter().map(|row| Line {
            page: row.status.map(|_| row.receipt_id),
            verdict: Indicator::of(&VerifyState::Pending),
            row,
        });
        index.show(open.chain(self.lines(&receipts)).collect(), listed);
        Ok(())
    }

    /// The page of a static export, which lists all its `lines`.
    pub(super) async fn static_list(
        &self,
        context: PageContext<'_>,
        lines: Vec<Line>,
    ) -> Result<String> {
        let form = Form::default();
        let mut index =
            self.empty_list(context, &form, async { Ok(self.completeness().await) }).await?;
        index.show(lines, usize::MAX);
        Ok(index.finish())
    }

    async fn empty_list<'a>(
        &self,
        context: PageContext<'a>,
        form: &'a Form,
        completeness: impl Future<Output = Result<Completeness>>,
    ) -> Result<CallListPage<'a>> {
        let (completeness, indicators) = tokio::try_join!(completeness, self.indicators())?;
        Ok(CallListPage {
            context,
            form,
            problem: None,
            timeline: Timeline::default(),
            is_partial: false,
            failed: 0,
            lines: Vec::new(),
            older: None,
            completeness,
            indicators,
            requests: self.source.records().pending_requests().await?,
            unreadable: self.source.unreadable(),
        })
    }
}
