//! Writes a case as one HTML page, and checks such a page.
//!
//! The page's script shows only values from the signed statements that it has verified. A page is
//! therefore valid if its data is, and if it has nothing else but a layout, a stylesheet and a script
//! that some version of this program wrote.

use askama::Template;
use askama::filters::{Html, escape};
use custody_evidence::encoding::base64;
use custody_evidence::receipt::field;
use custody_evidence::trust::Trust;
use custody_evidence::verify::{Check, Report};
use custody_evidence::{Digest, Json};
use custody_web::{STYLESHEET, render};

use super::call_page::CallView;
use super::view::format_time;
use crate::explain::{Case, CaseCheck, display_text};

const SCRIPT: &str = include_str!("../../../assets/case.js");
const DATA_START: &str = r#"<script id="case-data" type="application/json">"#;

/// The layout, and the hashes of the stylesheet and the script, of every page that has been released.
/// An entry is added when one of them changes, and none is ever removed.
const RELEASED: [(Layout, &str, &str); 3] = [
    (
        Layout::Prerendered,
        "MvbJeV8UawI70WzmAWgQbGMCQqDc9d8zVOmOk4STkv4=",
        "NHrujLGTLZRnO+smxVOJG+8Tg1DIQVAAXZjBtHr82hw=",
    ),
    (
        Layout::Scripted,
        "MvbJeV8UawI70WzmAWgQbGMCQqDc9d8zVOmOk4STkv4=",
        "eYXrgi2b56cijrO9ZzdCKi1auqZVNDpdBcsdhTalKCQ=",
    ),
    (
        Layout::Scripted,
        "/eBLTRVXSZeDQMIYjhutzmqCSs6kgui8fmbs+3Hd9uE=",
        "eYXrgi2b56cijrO9ZzdCKi1auqZVNDpdBcsdhTalKCQ=",
    ),
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Layout {
    /// The first form, which holds the console's page of the call as markup.
    Prerendered,
    Scripted,
}

/// The values that every layout is filled with.
struct Parts<'a> {
    case: &'a Case,
    style: &'a str,
    script: &'a str,
}

#[derive(Template)]
#[template(path = "case.html")]
struct Scripted<'a> {
    parts: Parts<'a>,
}

#[derive(Template)]
#[template(path = "case_prerendered.html")]
struct Prerendered<'a> {
    parts: Parts<'a>,
    call: CallView<'a>,
}

impl Parts<'_> {
    fn content_security_policy(&self) -> String {
        let (style, script) = (hash(self.style), hash(self.script));
        format!("default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'")
    }

    fn data(&self) -> String {
        Json::encode(self.case).to_compact().replace('<', "\\u003c")
    }

    /// The layout that belongs to this stylesheet and script, if this program has ever written them.
    fn layout(&self) -> Option<Layout> {
        let (style, script) = (hash(self.style), hash(self.script));
        let released = RELEASED.iter().find(|page| (page.1, page.2) == (&*style, &*script));
        let is_current = (self.style, self.script) == (STYLESHEET, SCRIPT);
        released.map(|page| page.0).or(is_current.then_some(Layout::Scripted))
    }
}

fn hash(text: &str) -> String {
    base64(Digest::of(text).0)
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    let inner = || Some(text.split_once(start)?.1.split_once(end)?.0);
    inner().unwrap_or_default()
}

/// A case as one page that needs no other file and no network.
pub fn case_page(case: &Case) -> String {
    render(&Scripted { parts: Parts { case, style: STYLESHEET, script: SCRIPT } })
}

/// Checks the text of a case file, which is HTML if `is_page` and otherwise JSON. `independent` keys
/// replace those in the file.
pub fn check_case(text: &str, is_page: bool, independent: Option<&Trust>) -> CaseCheck {
    let mut report = Report::default();
    let data = if is_page { between(text, DATA_START, "</script>") } else { text };
    let Some(case) = Case::parse(data, &mut report) else { return CaseCheck::failed(report) };
    if is_page {
        report.passes("page is exactly what its case data renders", check_page(text, &case));
    }
    case.check(independent, report)
}

/// Mail and version control may have changed the page's line ends.
fn check_page(page: &str, case: &Case) -> Result<(), &'static str> {
    let [style, script] = [("<style>", "</style>"), ("<script>", "</script>")]
        .map(|(start, end)| between(page, start, end).replace("\r\n", "\n"));
    let parts = Parts { case, style: &style, script: &script };
    let expected = match parts.layout() {
        Some(Layout::Scripted) => render(&Scripted { parts }),
        Some(Layout::Prerendered) => {
            let is_listed = |check: &Check| {
                let Ok(name) = escape(&check.name, Html);
                page.contains(&format!("</span>{name}<small>"))
            };
            render(&Prerendered { parts, call: CallView::new(case.explain(is_listed), None) })
        }
        None => return Err("its script or its style was changed, or a later custody made it"),
    };
    let is_same = expected.trim_end().lines().eq(page.trim_end().lines());
    is_same.then_some(()).ok_or("it was changed")
}

#[cfg(test)]
mod tests;
