//! A case as one page.
//!
//! The page's script draws all that it shows from the signed statements that it has checked. So a
//! page is sound if its data is, and it has nothing else but a frame, a stylesheet and a script
//! that some version of this program wrote.

use askama::Template;
use askama::filters::{Html, escape};
use custody_evidence::encoding::base64;
use custody_evidence::trust::Trust;
use custody_evidence::verify::{Check, Report};
use custody_evidence::{Digest, Json};
use custody_web::{STYLESHEET, render};

use super::call::Call;
use super::view::clock;
use crate::explain::{Case, CaseCheck, plain};

const SCRIPT: &str = include_str!("../../../assets/case.js");
const DATA_START: &str = r#"<script id="case-data" type="application/json">"#;

/// The frame, and the hashes of the stylesheet and the script, of every page that has been
/// released. A line is added when one of them changes, and none is ever taken out.
const RELEASED: [(Frame, &str, &str); 3] = [
    (
        Frame::Prerendered,
        "MvbJeV8UawI70WzmAWgQbGMCQqDc9d8zVOmOk4STkv4=",
        "NHrujLGTLZRnO+smxVOJG+8Tg1DIQVAAXZjBtHr82hw=",
    ),
    (
        Frame::Scripted,
        "MvbJeV8UawI70WzmAWgQbGMCQqDc9d8zVOmOk4STkv4=",
        "eYXrgi2b56cijrO9ZzdCKi1auqZVNDpdBcsdhTalKCQ=",
    ),
    (
        Frame::Scripted,
        "/eBLTRVXSZeDQMIYjhutzmqCSs6kgui8fmbs+3Hd9uE=",
        "eYXrgi2b56cijrO9ZzdCKi1auqZVNDpdBcsdhTalKCQ=",
    ),
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Frame {
    /// The first form, which holds the console's page of the call as markup.
    Prerendered,
    Scripted,
}

/// What every frame is filled with.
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
    call: Call<'a>,
}

impl Parts<'_> {
    fn content_security_policy(&self) -> String {
        let (style, script) = (hash(self.style), hash(self.script));
        format!("default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'")
    }

    fn data(&self) -> String {
        Json::encode(self.case).to_compact().replace('<', "\\u003c")
    }

    /// The frame that goes with this stylesheet and script, if this program has ever written them.
    fn frame(&self) -> Option<Frame> {
        let (style, script) = (hash(self.style), hash(self.script));
        let released = RELEASED.iter().find(|page| (page.1, page.2) == (&*style, &*script));
        let is_current = (self.style, self.script) == (STYLESHEET, SCRIPT);
        released.map(|page| page.0).or(is_current.then_some(Frame::Scripted))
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

/// Checks the text of a case file, which `is_page` or else JSON. `independent` keys replace its own.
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
    let expected = match parts.frame() {
        Some(Frame::Scripted) => render(&Scripted { parts }),
        Some(Frame::Prerendered) => {
            let is_listed = |check: &Check| {
                let Ok(name) = escape(&check.name, Html);
                page.contains(&format!("</span>{name}<small>"))
            };
            render(&Prerendered { parts, call: Call::new(case.account(is_listed), None) })
        }
        None => return Err("its script or its style was changed, or a later custody made it"),
    };
    let is_same = expected.trim_end().lines().eq(page.trim_end().lines());
    is_same.then_some(()).ok_or("it was changed")
}

#[cfg(test)]
mod tests;
