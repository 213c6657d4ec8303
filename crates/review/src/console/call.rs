//! The page of one call.

use askama::Template;
use custody_evidence::{Json, Object};
use custody_store::Entry;
use custody_web::render;
use uuid::Uuid;

use super::Console;
use super::view::{Frame, Sign, clock, tone};
use crate::Result;
use crate::explain::{Account, plain, without_commitments};

/// The most characters of one value on a page. The receipt has the rest.
const VALUE_CHARS: usize = 20_000;

/// The label of each value that a page shows, its part of the predicate, and its member there.
const FIELDS: [(&str, &str, &str); 10] = [
    ("Principal", "principal", "id"),
    ("Agent", "agent", "id"),
    ("Caller", "caller", "id"),
    ("Model", "model", "id"),
    ("Arguments", "request", "args"),
    ("Decision", "policy", "decision"),
    ("Approval", "approval", "status"),
    ("Operation", "operation", "status"),
    ("Result", "execution", "result"),
    ("Error", "execution", "error"),
];

pub(super) struct Call<'a> {
    pub account: Account<'a>,
    pub verdict: Sign,
    /// The stem of the names of its files, where those are on offer.
    pub downloads: Option<Uuid>,
}

pub(super) struct Field {
    pub name: String,
    pub provenance: String,
    pub value: String,
}

#[derive(Template)]
#[template(path = "receipt.html")]
struct ReceiptPage<'a> {
    frame: Frame<'a>,
    call: Call<'a>,
}

impl<'a> Call<'a> {
    pub fn new(account: Account<'a>, downloads: Option<Uuid>) -> Self {
        Self { verdict: Sign::of(&account.checked), account, downloads }
    }

    pub fn tone(&self) -> &'static str {
        self.if_verified(tone(self.account.status()))
    }

    /// Nothing is coloured as a fact unless the receipt has verified.
    pub fn if_verified(&self, class: &'static str) -> &'static str {
        if self.account.checked.is_verified() { class } else { "muted" }
    }

    pub fn principal_key(&self) -> String {
        format!("{:.12}", self.account.text("principal.keyid"))
    }

    pub fn fields(&self) -> Vec<Field> {
        let predicate = &self.account.predicate;
        let facts = predicate["facts"].as_object().into_iter().flat_map(Object::iter);
        let facts = facts.map(|(name, fact)| (format!("Fact {name}"), fact, "value"));
        let fixed = FIELDS
            .into_iter()
            .map(|(name, part, member)| (name.to_owned(), &predicate[part], member));
        let field = |(name, part, member): (String, &Json, &str)| {
            let value = match without_commitments(&part[member]) {
                Json::Null => return None,
                Json::String(text) => text.to_string(),
                // Indenting would round these, and a page must show the digits that were signed.
                exact if exact.first_unsafe_integer().is_some() => exact.to_compact(),
                other => other.to_pretty(),
            };
            Some(Field {
                name,
                provenance: plain(&part["provenance"]),
                value: format!("{:.VALUE_CHARS$}", value.trim_end()),
            })
        };
        fixed.chain(facts).filter_map(field).collect()
    }
}

impl Field {
    pub fn class(&self) -> &'static str {
        ["attested", "observed"]
            .into_iter()
            .find(|known| self.provenance == *known)
            .unwrap_or("claimed")
    }
}

impl Console {
    pub(super) async fn receipt_page(&self, frame: Frame<'_>, entry: &Entry) -> Result<String> {
        let pack = self.pack(entry).await?;
        let account = Account::new(&pack, self.memory.is_some(), self.checked(entry));
        Ok(render(&ReceiptPage {
            frame,
            call: Call::new(account, entry.proof.as_ref().map(|_| entry.summary.id)),
        }))
    }
}
