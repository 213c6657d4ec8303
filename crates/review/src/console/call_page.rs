//! The page that explains one call.

use askama::Template;
use custody_evidence::Json;
use custody_evidence::receipt::Provenance;
use custody_evidence::receipt::field::{self, *};
use custody_store::Entry;
use custody_web::render;
use uuid::Uuid;

use super::Console;
use super::view::{Indicator, PageContext, color, format_time};
use crate::Result;
use crate::explain::{Explanation, display_text, without_commitments};

/// The most characters of one value on a page. The receipt has the rest.
const MAX_VALUE_CHARS: usize = 20_000;

/// Each member of a receipt that a page shows, with its label.
const SHOWN_MEMBERS: [(&str, Field); 10] = [
    ("Principal", PRINCIPAL_ID.untyped()),
    ("Agent", AGENT_ID.untyped()),
    ("Caller", CALLER_ID.untyped()),
    ("Model", MODEL_ID.untyped()),
    ("Arguments", ARGS),
    ("Decision", POLICY_DECISION.untyped()),
    ("Approval", APPROVAL_STATUS.untyped()),
    ("Operation", OPERATION_STATUS.untyped()),
    ("Result", RESULT),
    ("Error", EXECUTION_ERROR.untyped()),
];

pub(super) struct CallView<'a> {
    pub explanation: Explanation<'a>,
    pub verdict: Indicator,
    /// The id after which the call's downloadable files are named, if there are any.
    pub downloads: Option<Uuid>,
}

pub(super) struct RecordRow {
    pub name: String,
    pub provenance: String,
    pub value: String,
}

#[derive(Template)]
#[template(path = "receipt.html")]
struct ReceiptPage<'a> {
    context: PageContext<'a>,
    call: CallView<'a>,
}

impl<'a> CallView<'a> {
    pub fn new(explanation: Explanation<'a>, downloads: Option<Uuid>) -> Self {
        Self { verdict: Indicator::of(&explanation.checked), explanation, downloads }
    }

    pub fn color(&self) -> &'static str {
        self.if_verified(color(self.explanation.predicate().get(EXECUTION_STATUS)))
    }

    /// `class` if the receipt has verified. Otherwise nothing on the page is coloured.
    pub fn if_verified(&self, class: &'static str) -> &'static str {
        if self.explanation.checked.is_verified() { class } else { "muted" }
    }

    pub fn fields(&self) -> Vec<RecordRow> {
        let call = self.explanation.predicate();
        let fixed =
            SHOWN_MEMBERS.map(|(name, it)| (name.to_owned(), call.json(it), call.provenance(it)));
        let facts = call.facts().map(|(name, fact)| {
            (format!("Fact {name}"), fact.json(FACT_VALUE), fact.json(PROVENANCE))
        });
        let row = |(name, value, provenance): (String, &Json, &Json)| {
            let value = match without_commitments(value) {
                Json::Null => return None,
                Json::String(text) => text.to_string(),
                // Indenting would round these, and a page must show the digits that were signed.
                exact if exact.first_unsafe_integer().is_some() => exact.to_compact(),
                other => other.to_pretty(),
            };
            let value = format!("{:.MAX_VALUE_CHARS$}", value.trim_end());
            Some(RecordRow { name, provenance: display_text(provenance), value })
        };
        fixed.into_iter().chain(facts).filter_map(row).collect()
    }
}

impl RecordRow {
    pub fn class(&self) -> &'static str {
        Provenance::named(&self.provenance).unwrap_or(Provenance::Claimed).as_str()
    }
}

impl Console {
    pub(super) async fn receipt_page(
        &self,
        context: PageContext<'_>,
        entry: &Entry,
    ) -> Result<String> {
        let pack = self.pack(entry).await?;
        let explanation = Explanation::new(&pack, self.memory.is_some(), self.checked(entry));
        let call = CallView::new(explanation, entry.proof.as_ref().map(|_| entry.summary.id));
        Ok(render(&ReceiptPage { context, call }))
    }
}
